//! What several built-in modules share.

mod ledger;
mod number;
mod requests;

pub use ledger::Ledger;
pub use number::Number;
pub use requests::{RequestSize, Turn, with_headers};

use jiff::tz::TimeZone;
use sha2::{Digest, Sha256};
use std::str::FromStr;
use weir::{ConfigError, Encode, Event, Parsed, Path, Span, Value};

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

/// Tells events apart by their tag and some values. Senders choose those, so they must not be
/// able to find two that get the same result.
pub fn fingerprint<'a>(
    event: &Event,
    values: impl IntoIterator<Item = Option<Value<'a>>>,
    scratch: &mut Vec<u8>,
) -> [u8; 16] {
    scratch.clear();
    event.tag().encode(scratch);
    values.into_iter().for_each(|value| value.encode(scratch));
    *Sha256::digest(scratch).first_chunk().expect("a digest has 32 bytes")
}
