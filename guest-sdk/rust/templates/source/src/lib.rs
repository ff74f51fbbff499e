use std::time::Duration;
use weir::{Emitter, Result, Time};

/// The position is committed with the events, and survives a restart.
#[weir::source]
fn count(position: &mut u64, out: &mut Emitter) -> Result<Duration> {
    *position += 1;
    let mut event = out.event("example.count", Time::now());
    event.set("count", *position);
    out.emit(event);
    Ok(Duration::from_secs(1))
}
