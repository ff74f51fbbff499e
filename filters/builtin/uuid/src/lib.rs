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
    /// The prefix, and then the last id.
    text: String,
    prefix_len: usize,
    preserve_existing: bool,
}

#[weir::filter(stateless)]
impl Filter for Identify {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let preserve_existing = config.preserve_existing.unwrap_or(true);
        Ok(Identify {
            field: field_or(config.field, "id"),
            prefix_len: config.prefix.len(),
            text: config.prefix,
            preserve_existing,
        })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        if !self.preserve_existing || event.raw_at(&self.field).is_none() {
            self.text.truncate(self.prefix_len);
            self.text += Uuid::new_v4().hyphenated().encode_lower(&mut Uuid::encode_buffer());
            event.set_at(&self.field, &self.text)?;
        }
        Ok(Verdict::Keep)
    }
}
