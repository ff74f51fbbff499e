//! What several built-in modules share.

mod byte_set;
mod digests;
mod ledger;
mod number;
mod regex;
mod requests;

pub use byte_set::ByteSet;
pub use digests::Digests;
pub use ledger::Ledger;
pub use number::Number;
pub use regex::{Detail, Groups, Regex};
pub use requests::{RequestSize, Turn, with_headers};

use jiff::tz::TimeZone;
use std::str::FromStr;
use weir::{ConfigError, Parsed, Path, Span};

/// The `field` option, or the top-level field that is its default.
pub fn field_or(field: Option<Parsed<Path>>, default: &str) -> Path {
    field.map_or_else(|| Path::key(default), |field| field.0)
}

/// The `time-zone` option. A module has no zone of its own, so `local` is the node's.
pub struct Zone(pub TimeZone);

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Zone, String> {
        match name {
            "local" => weir_event::time::zone(&weir::host::node().time_zone).map(Zone),
            name => weir_event::time::zone(name).map(Zone),
        }
    }
}

/// The `window` option, in milliseconds.
pub fn window_millis(Span(window): Span) -> Result<u64, ConfigError> {
    let fits = window.subsec_nanos() % 1_000_000 == 0 && window.as_secs() <= 366 * 86_400;
    let rule = || ConfigError::at("window", "a window is whole milliseconds, and at most 366 days");
    fits.then_some(window.as_millis() as u64).ok_or_else(rule)
}
