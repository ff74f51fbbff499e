//! Passes a share of the events: by chance, or by a key.

use serde::Deserialize;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZero;
use weir::{ConfigError, Encode, Event, Filter, List, Parsed, Path, Result, Value, Verdict};
use weir_event::json::to_text;
use weir_filter_common::Digests;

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
    digests: Digests,
}

#[weir::filter(stateless)]
impl Filter for Sample {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        Ok(Sample { config, chance: RandomState::new(), draws: 0, digests: Digests::default() })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        let given = |path| event.raw_at(path).filter(|raw| !matches!(raw.value(), Value::Nil));
        let values = self.config.by.iter().map(|path| given(&path.0));
        let draw = if values.clone().any(|value| value.is_some()) {
            let digest = self.digests.of(|key| {
                values.for_each(|value| value.map(to_text).as_deref().encode(key));
            });
            u64::from_be_bytes(*digest.first_chunk().expect("a digest is longer"))
        } else {
            self.draws += 1;
            self.chance.hash_one(self.draws)
        };
        // With a threshold, the keys of a small sample are all in any larger one.
        let passes = draw <= u64::MAX / self.config.one_in.get();
        Ok(if passes { Verdict::Keep } else { Verdict::Drop })
    }
}
