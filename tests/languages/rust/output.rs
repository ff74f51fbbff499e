//! The conformance output.

use std::sync::atomic::{AtomicBool, Ordering};
use weir::{Error, Events, Result};

#[derive(serde::Deserialize)]
struct Config {
    label: String,
}

static HAS_RETRIED: AtomicBool = AtomicBool::new(false);

#[weir::output]
fn print(config: &Config, events: &Events) -> Result<()> {
    for (index, event) in events.iter().enumerate() {
        match event.str("do") {
            Some("refuse") => events.refuse(index, "not wanted"),
            Some("retry") if !HAS_RETRIED.swap(true, Ordering::Relaxed) => {
                return Err(Error::new("not yet"));
            }
            _ => println!("{} {} {}", config.label, event.tag(), event.require_str("message")?),
        }
    }
    Ok(())
}
