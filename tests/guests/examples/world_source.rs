//! Emits the numbers below `end`, ten at a poll. With `trap-every`, each instance traps in that poll.

use serde::Deserialize;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use weir::{Emitter, Result, Time};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Config {
    end: NonZeroU64,
    trap_every: Option<u64>,
    #[serde(default)]
    delay: u64,
}

#[weir::source]
fn count(config: &Config, position: &mut u64, out: &mut Emitter) -> Result<Duration> {
    static POLLS: AtomicU64 = AtomicU64::new(1);
    for n in (*position..config.end.get()).take(10) {
        let mut event = out.event("t", Time::now());
        event.set("n", n);
        out.emit(event);
        *position = n + 1;
    }
    assert_ne!(Some(POLLS.fetch_add(1, Relaxed)), config.trap_every, "it was told to");
    Ok(Duration::from_millis(config.delay))
}

fn main() {}
