//! Options that several built-in filters take.

use jiff::tz::TimeZone;
use std::str::FromStr;
use weir::{Parsed, Path};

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
