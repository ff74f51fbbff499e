//! Numbers events from a count in its state, and logs and counts each. It refuses a `step` of 0.

use serde::Deserialize;
use weir::host::{self, Level};
use weir::{Event, Result, Verdict, state};

#[derive(Deserialize)]
struct Config {
    step: Option<std::num::NonZeroU32>,
}

#[weir::filter]
fn number(config: &Config, event: &mut Event) -> Result<Verdict> {
    let earlier =
        state::get("count").map_or(Ok(0), |text| String::from_utf8_lossy(&text).parse())?;
    let count: u32 = earlier + config.step.map_or(1, u32::from);
    state::set("count", count.to_string())?;
    host::log(Level::Info, &format!("saw {}", event.require_str("message")?));
    host::count("seen", 1);
    event.set("count", i64::from(count));
    Ok(Verdict::Keep)
}

fn main() {}
