//! Stamps each event with the present: as its time, and as a field in epoch milliseconds.

use serde::Deserialize;
use weir::{ConfigError, Event, Filter, Parsed, Path, Result, Time, Value, Verdict};
use weir_filter_common::field_or;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Config {
    field: Option<Parsed<Path>>,
    preserve_existing: bool,
}

struct Timestamp {
    field: Path,
    preserve_existing: bool,
    now: Time,
}

#[weir::filter(stateless)]
impl Filter for Timestamp {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let field = field_or(config.field, "timestamp");
        Ok(Timestamp { field, preserve_existing: config.preserve_existing, now: Time::default() })
    }

    fn prepare(&mut self) {
        self.now = Time::now();
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        if self.preserve_existing
            && let Some(existing) = event.get_at(&self.field)
        {
            event.set_time(from_millis(existing).unwrap_or(event.time()));
        } else {
            event.set_time(self.now);
            event.set_at(&self.field, self.now.millis())?;
        }
        Ok(Verdict::Keep)
    }
}

/// A number of fewer than twelve digits is no recent time in milliseconds.
fn from_millis(value: Value) -> Option<Time> {
    let millis = value.as_int().or_else(|| value.as_str()?.parse().ok())?;
    let millis = u64::try_from(millis).ok().filter(|&millis| millis >= 100_000_000_000)?;
    Time::from_millis(millis)
}
