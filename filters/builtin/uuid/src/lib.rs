//! Adds a random UUID.

use serde::Deserialize;
use uuid::Uuid;
use weir::{ConfigError, Event, Filter, Parsed, Path, Result, Verdict};
use weir_filter_common::field_or;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Config {
    field: Option<Parsed<Path>>,
    prefix: String,
    preserve_existing: Option<bool>,
}

struct Identify {
    field: Path,
    prefix: String,
    preserve_existing: bool,
}

#[weir::filter(stateless)]
impl Filter for Identify {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let preserve_existing = config.preserve_existing.unwrap_or(true);
        Ok(Identify {
            field: field_or(config.field, "id"),
            prefix: config.prefix,
            preserve_existing,
        })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        if !self.preserve_existing || event.raw_at(&self.field).is_none() {
            event.set_at(&self.field, format_args!("{}{}", self.prefix, Uuid::new_v4()))?;
        }
        Ok(Verdict::Keep)
    }
}
