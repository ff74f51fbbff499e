//! Passes a share of the events: by chance, or by a key.

use serde::Deserialize;
use sha2::{Digest, Sha256};
use std::hash::{BuildHasher, RandomState};
use std::num::NonZero;
use weir::{ConfigError, Encode, Event, Filter, List, Parsed, Path, Result, Value, Verdict};
use weir_event::json::to_text;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Config {
    one_in: NonZero<u64>,
    #[serde(default)]
    by: List<Parsed<Path>>,
}

struct Sample {
    config: Config,
    /// Chance, as opposed to a count, cannot fall into step with events that come in a cycle.
    chance: RandomState,
    draws: u64,
    key: Vec<u8>,
}

#[weir::filter(stateless)]
impl Filter for Sample {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        Ok(Sample { config, chance: RandomState::new(), draws: 0, key: Vec::new() })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        self.key.clear();
        let mut has_key = false;
        for path in self.config.by.iter() {
            let value = event.raw_at(path).filter(|raw| !matches!(raw.value(), Value::Nil));
            has_key |= value.is_some();
            value.map(to_text).as_deref().encode(&mut self.key);
        }
        let draw = if has_key {
            let digest = Sha256::digest(&self.key);
            u64::from_be_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
        } else {
            self.draws += 1;
            self.chance.hash_one(self.draws)
        };
        // With a threshold, the keys of a small sample are all in any larger one.
        let passes = draw <= u64::MAX / self.config.one_in.get();
        Ok(if passes { Verdict::Keep } else { Verdict::Drop })
    }
}
