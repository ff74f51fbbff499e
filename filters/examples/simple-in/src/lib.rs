//! Emits one event tagged `debug.debug` and one tagged `simple.output`, each second.

use std::time::Duration;
use weir::{Emitter, Result, Time};

#[weir::source]
fn simple_in(out: &mut Emitter) -> Result<Duration> {
    for (tag, text) in [("debug.debug", "debudebu"), ("simple.output", "simout")] {
        let mut event = out.event(tag, Time::now());
        event.set("simple", text);
        out.emit(event);
    }
    Ok(Duration::from_secs(1))
}
