//! Drops an event that repeats one that was passed within a window of its time.

use serde::Deserialize;
use std::time::Duration;
use weir::{ConfigError, Emitter, Event, Filter, List, Parsed, Path, Result, Span, Value, Verdict};
use weir_filter_common::{Digests, Ledger, window_millis};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    window: Option<Span>,
    by: List<Parsed<Path>>,
}

struct Dedupe {
    window: u64,
    by: List<Parsed<Path>>,
    /// By fingerprint: one more than the time of the last event that was passed.
    passed: Ledger,
    digests: Digests,
}

#[weir::filter]
impl Filter for Dedupe {
    type Config = Config;

    fn new(Config { window, by }: Config) -> Result<Self, ConfigError> {
        let window = window.map_or(Ok(60_000), window_millis)?;
        Ok(Dedupe { window, by, passed: Ledger::default(), digests: Digests::default() })
    }

    fn prepare(&mut self) {
        self.passed.begin(|key, numbers| (key.len(), numbers.len()) == (16, 1));
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        let values = self.by.iter().map(|path| event.get_at(path));
        let key = if self.by.is_empty() {
            self.digests.fingerprint(event, [Some(Value::Map(event.record()))])
        } else if values.clone().all(|value| matches!(value, None | Some(Value::Nil))) {
            return Ok(Verdict::Keep);
        } else {
            self.digests.fingerprint(event, values)
        };
        let time = event.time().millis() + 1;
        let judge = |passed: &mut [u64]| {
            if passed[0] != 0 && passed[0].abs_diff(time) < self.window {
                return Verdict::Drop;
            }
            passed[0] = time;
            Verdict::Keep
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
