//! Adds the node's name or address.

use serde::Deserialize;
use weir::{ConfigError, Event, Filter, Parsed, Path, Result, Verdict};
use weir_filter_common::field_or;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Config {
    field: Option<Parsed<Path>>,
    use_ip: bool,
    preserve_existing: bool,
}

struct Host {
    field: Path,
    value: String,
    preserve_existing: bool,
}

#[weir::filter(stateless)]
impl Filter for Host {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let node = weir::host::node();
        Ok(Host {
            field: field_or(config.field, "hostname"),
            value: if config.use_ip { node.address } else { node.name },
            preserve_existing: config.preserve_existing,
        })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        if !self.preserve_existing || event.raw_at(&self.field).is_none() {
            event.set_at(&self.field, &self.value)?;
        }
        Ok(Verdict::Keep)
    }
}
