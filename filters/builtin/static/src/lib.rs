//! Adds fixed fields.

use serde::Deserialize;
use weir::{Event, Map, Result, Verdict};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Config {
    fields: Map,
    preserve_existing: Option<bool>,
}

#[weir::filter(stateless)]
fn add_fields(config: &Config, event: &mut Event) -> Result<Verdict> {
    for field in config.fields.fields() {
        if config.preserve_existing == Some(false) || !event.has(field.key) {
            event.set(field.key, field.value);
        }
    }
    Ok(Verdict::Keep)
}
