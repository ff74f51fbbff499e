//! Passes only so many events for each key and window of event time.

use serde::Deserialize;
use std::num::NonZero;
use std::time::Duration;
use weir::{ConfigError, Emitter, Event, Filter, List, Parsed, Path, Result, Span, Verdict};
use weir_filter_common::{Digests, Ledger, window_millis};

#[derive(Deserialize)]
struct Config {
    limit: NonZero<u64>,
    window: Option<Span>,
    #[serde(default)]
    by: List<Parsed<Path>>,
    #[serde(default)]
    excess: Excess,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Excess {
    #[default]
    Drop,
    Reject,
}

struct Throttle {
    config: Config,
    window: u64,
    /// By the window's start and a fingerprint: how many events have been passed.
    passed: Ledger,
    digests: Digests,
}

#[weir::filter]
impl Filter for Throttle {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let window = config.window.map_or(Ok(1000), window_millis)?;
        Ok(Throttle { config, window, passed: Ledger::default(), digests: Digests::default() })
    }

    fn prepare(&mut self) {
        self.passed.begin(|key, numbers| (key.len(), numbers.len()) == (24, 1));
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        let Config { limit, by, excess, .. } = &self.config;
        let (mut key, start) = ([0; 24], event.time().millis() / self.window * self.window);
        let values = by.iter().map(|path| event.get_at(path));
        key[..8].copy_from_slice(&start.to_be_bytes());
        key[8..].copy_from_slice(&self.digests.fingerprint(event, values));
        let judge = |passed: &mut [u64]| match excess {
            _ if passed[0] < limit.get() => {
                passed[0] += 1;
                Verdict::Keep
            }
            Excess::Drop => Verdict::Drop,
            Excess::Reject => Verdict::Reject(format!("its window has had {limit} events already")),
        };
        Ok(self.passed.update(&key, 1, judge, |_, _| {}))
    }

    fn finish(&mut self) -> Result<()> {
        self.passed.save()
    }

    fn tick_interval(&self) -> Option<Duration> {
        Some(Ledger::FORGET_INTERVAL)
    }

    fn tick(&mut self, _last: bool, _out: &mut Emitter) -> Result<()> {
        self.prepare();
        self.passed.forget(self.window);
        Ok(())
    }
}
