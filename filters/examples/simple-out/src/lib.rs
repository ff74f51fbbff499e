//! Prints each event as `simple_out: SECONDS - RECORD`.

use std::io::{Write, stdout};
use weir::{Events, Result};

#[weir::output]
fn simple_out(events: &Events) -> Result<()> {
    for event in events {
        let record = serde_json::to_string(&event)?;
        writeln!(stdout(), "simple_out: {} - {record}", event.time().seconds())?;
    }
    Ok(())
}
