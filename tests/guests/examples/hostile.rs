//! Does what an event's `do` field says, on the `with` field, and passes any other event on.

use std::hint::black_box;
use std::io::Write;
use std::time::Duration;
use std::{env, fs, net};
use weir::host::{self, Level};
use weir::{ConfigError, Emitter, Event, Filter, Result, Verdict, state};

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Hostile {
    on_configure: Option<String>,
    on_tick: Option<String>,
    on_shutdown: Option<String>,
    /// While this file exists, it panics on every event.
    broken_by: Option<String>,
    /// While this file exists, it cannot be configured.
    stalled_by: Option<String>,
}

fn exists(path: &Option<String>) -> bool {
    path.as_ref().is_some_and(|path| fs::metadata(path).is_ok())
}

#[weir::filter]
impl Filter for Hostile {
    type Config = Hostile;

    fn new(config: Hostile) -> Result<Hostile, ConfigError> {
        assert!(!exists(&config.stalled_by), "stalled");
        misbehave(config.on_configure.as_deref().unwrap_or(""), "").map_err(ConfigError::new)?;
        Ok(config)
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        assert!(!exists(&self.broken_by), "broken");
        match event.str("do") {
            Some("split") => loop {
                event.emit(event.copy());
            },
            Some(action) => event.set("got", misbehave(action, event.str("with").unwrap_or(""))?),
            None => {}
        }
        Ok(Verdict::Keep)
    }

    fn tick_interval(&self) -> Option<Duration> {
        self.on_tick.as_ref().map(|_| Duration::from_millis(50))
    }

    fn tick(&mut self, _last: bool, out: &mut Emitter) -> Result<()> {
        match self.on_tick.as_deref() {
            Some("emit") => out.emit(out.event("t", weir::Time::default())),
            action => _ = misbehave(action.unwrap_or(""), "")?,
        }
        Ok(())
    }

    fn shutdown(&mut self) {
        let _ = misbehave(self.on_shutdown.as_deref().unwrap_or(""), "");
    }
}

#[inline(never)]
fn misbehave(action: &str, with: &str) -> Result<String> {
    match action {
        "panic" => give_up(with),
        "exit" => std::process::exit(0),
        "loop" => loop {
            black_box(());
        },
        "sleep" => std::thread::sleep(Duration::from_secs(100_000)),
        "doze" => loop {
            std::thread::sleep(Duration::from_micros(1));
        },
        "work" => {
            for _ in 0..with.parse()? {
                let start = std::time::Instant::now();
                while start.elapsed() < Duration::from_millis(2) {}
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        "allocate" => loop {
            black_box(vec![1u8; 1 << 20]).leak();
        },
        "leak" => _ = black_box(vec![1u8; 1 << 20]).leak(),
        "recurse" => _ = recurse(0),
        "log" => host::log(Level::Info, with),
        "log-flood" => (0..20_000).for_each(|n| host::log(Level::Warn, &format!("flood {n:2000}"))),
        "log-huge" => host::log(Level::Info, &"x".repeat(10 << 20)),
        "print" => println!("{with}"),
        "print-flood" => std::io::stdout().write_all("flood\n".repeat(100_000).as_bytes())?,
        "complain" => eprintln!("{with}"),
        "count" => host::count(with, 1),
        "metric-flood" => (0..20_000).for_each(|n| host::count(&format!("name_{n}"), 1)),
        "state-flood" => {
            for n in 0u64.. {
                state::set(n.to_be_bytes(), [0; 1000])?;
            }
        }
        "handle-flood" => loop {
            black_box(wasi::monotonic_clock_subscription());
        },
        "open-flood" => loop {
            std::mem::forget(fs::File::open(with)?);
        },
        "random" => wasi::random_bytes(with.parse()?),
        "read" => return Ok(fs::read_to_string(with)?),
        "write" => fs::write(with, "changed")?,
        "remove" => fs::remove_file(with)?,
        "stdin" => return Ok(std::io::read_to_string(std::io::stdin())?),
        "env" => return Ok(env::vars().map(|(name, value)| format!("{name}={value};")).collect()),
        "args" => return Ok(env::args().collect()),
        "connect" => net::TcpStream::connect(with)?.write_all(b"hello\n")?,
        "listen" => _ = net::TcpListener::bind("127.0.0.1:0")?,
        "udp" => _ = net::UdpSocket::bind("127.0.0.1:0")?.send_to(b"hello\n", with)?,
        _ => {}
    }
    Ok(String::new())
}

#[inline(never)]
fn give_up(why: &str) -> ! {
    panic!("I give up{why}")
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { recurse(depth + 1).rotate_left(1) ^ depth }
}

/// Calls that the standard library does not make as they are.
#[cfg(target_arch = "wasm32")]
mod wasi {
    #[link(wasm_import_module = "wasi:clocks/monotonic-clock@0.2.0")]
    unsafe extern "C" {
        #[link_name = "subscribe-duration"]
        safe fn subscribe_duration(nanos: u64) -> u32;
    }

    #[link(wasm_import_module = "wasi:random/random@0.2.0")]
    unsafe extern "C" {
        #[link_name = "get-random-bytes"]
        safe fn get_random_bytes(count: u64, list: &mut [u32; 2]);
    }

    pub fn monotonic_clock_subscription() -> u32 {
        subscribe_duration(u64::MAX / 2)
    }

    pub fn random_bytes(count: u64) {
        get_random_bytes(count, &mut [0; 2]);
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod wasi {
    pub fn monotonic_clock_subscription() -> u32 {
        0
    }

    pub fn random_bytes(_count: u64) {}
}

fn main() {}
