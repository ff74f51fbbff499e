//! The conformance source.

use std::time::Duration;
use weir::{Emitter, Result, Time};

#[derive(serde::Deserialize)]
struct Config {
    limit: u64,
}

#[weir::source]
fn count(config: &Config, position: &mut u64, out: &mut Emitter) -> Result<Duration> {
    if *position >= config.limit {
        return Ok(Duration::from_millis(100));
    }
    *position += 1;
    let mut event = out.event("counted", Time::now());
    event.set("n", *position);
    out.emit(event);
    Ok(Duration::from_millis(1))
}
