//! Runs a real server on loopback, for no longer than the tests run.

use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use std::fs::{self, File};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

/// Long enough for a JVM to start on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);

/// A child process. It is killed when this is dropped, or else when the test program ends.
pub struct Server {
    child: Child,
    log: PathBuf,
}

impl Server {
    /// Starts the command, with both of its output streams appended to `log`.
    pub fn spawn(mut command: Command, log: PathBuf) -> Server {
        type Order = (Command, mpsc::Sender<std::io::Result<Child>>);
        // The kernel sends the signal when the parent *thread* ends, so one that lasts is parent.
        static PARENT: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
            let (sender, orders) = mpsc::channel::<Order>();
            std::thread::spawn(move || {
                for (mut command, answer) in orders {
                    answer.send(command.spawn()).unwrap();
                }
            });
            sender
        });
        let file = File::options().create(true).append(true).open(&log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let program = command.get_program().display().to_string();
        let (answer, child) = mpsc::channel();
        PARENT.send((command, answer)).unwrap();
        let child = child.recv().unwrap().unwrap_or_else(|error| {
            panic!("cannot start {program}, which scripts/interop installs: {error}")
        });
        Server { child, log }
    }

    /// What it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits until `check` holds, and fails at once if the server ends.
    #[track_caller]
    pub fn until(mut self, what: &str, mut check: impl FnMut(&Server) -> bool) -> Server {
        let start = Instant::now();
        while !check(&self) {
            assert_eq!(self.child.try_wait().unwrap(), None, "the server ended before {what}");
            assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
            std::thread::sleep(Duration::from_millis(100));
        }
        self
    }

    /// Waits until it accepts connections on this loopback port.
    #[track_caller]
    pub fn listening(self, port: u16) -> Server {
        self.until("it listened", |_| TcpStream::connect(("127.0.0.1", port)).is_ok())
    }

    /// Sends a signal, such as `Signal::STOP` for a server that hangs.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, and waits for its end.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        weir_test_support::until("the server to stop", || self.child.try_wait().unwrap());
    }

    /// `kill -9`.
    pub fn kill(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(60)..].join("\n");
            eprintln!("--- the end of {}\n{last}", self.log.display());
        }
    }
}
