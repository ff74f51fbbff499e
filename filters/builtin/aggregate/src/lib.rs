//! Replaces events with their counts and sums, for each key and window of event time.

mod group;
mod sum;

use group::Group;
use serde::Deserialize;
use std::time::Duration;
use sum::Sum;
use weir::{ConfigError, Emitter, Error, Event, Filter, List, Parsed, Path, Result, Span, Verdict};
use weir_filter_common::{Ledger, field_or, window_millis};

/// Keeps a result within the size of any event.
const LONGEST_KEY: usize = 16 << 10;
/// About the most that one tick emits, which even a small sandbox may return.
const TICK_SIZE: usize = 4 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    window: Option<Span>,
    wait: Option<Span>,
    by: List<Parsed<Path>>,
    count: Option<Parsed<Path>>,
    sum: List<Parsed<Path>>,
}

struct Aggregate {
    window: u64,
    wait: Duration,
    by: List<Parsed<Path>>,
    sum: List<Parsed<Path>>,
    /// The end of every key.
    names: Vec<u8>,
    /// By the key of a [`Group`]: its count, and then its sums.
    open: Ledger,
    key: Vec<u8>,
    terms: Vec<Sum>,
}

/// Whether one field is the other, or holds it.
fn overlap(a: &Path, b: &Path) -> bool {
    let ((a, a_rest), (b, b_rest)) = (a.split(), b.split());
    a == b && a_rest.iter().zip(b_rest).all(|(a, b)| a == b)
}

#[weir::filter]
impl Filter for Aggregate {
    type Config = Config;

    fn new(Config { window, wait, by, count, sum }: Config) -> Result<Self, ConfigError> {
        let count = field_or(count, "count");
        let fields = by.iter().map(|path| ("by", &path.0)).chain([("count", &count)]);
        let fields: Vec<_> = fields.chain(sum.iter().map(|path| ("sum", &path.0))).collect();
        for (index, (option, path)) in fields.iter().enumerate() {
            if let Some((other, _)) = fields[..index].iter().find(|(_, own)| overlap(own, path)) {
                let message = format!("`{other}` puts something in `{path}` already");
                return Err(ConfigError::at(option, message));
            }
        }
        Ok(Aggregate {
            window: window.map_or(Ok(60_000), window_millis)?,
            wait: wait.map_or(Duration::from_secs(5), |wait| wait.0),
            names: group::names(fields.iter().map(|(_, path)| *path)),
            by,
            sum,
            open: Ledger::default(),
            key: Vec::new(),
            terms: Vec::new(),
        })
    }

    fn prepare(&mut self) {
        self.open.begin(Group::is_valid);
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        self.terms.clear();
        for path in self.sum.iter() {
            let unreadable = || Error::new(format_args!("`{}` is not a number", path.0));
            self.terms.push(Sum::of(event.get_at(path)).ok_or_else(unreadable)?);
        }
        let start = event.time().millis() / self.window * self.window;
        let values = self.by.iter().map(|path| event.get_at(path));
        group::key(start..start + self.window, event.tag(), values, &self.names, &mut self.key);
        if self.key.len() > LONGEST_KEY {
            return Err(Error::new("the values of `by` take more than 16 KiB"));
        }
        let add = |numbers: &mut [u64]| {
            numbers[0] += 1;
            for (sum, term) in numbers[1..].as_chunks_mut().0.iter_mut().zip(&self.terms) {
                *sum = Sum::from_numbers(*sum).plus(*term).to_numbers();
            }
        };
        let close_early = |key: &[u8], numbers: &[u64]| {
            event.emit(Group::of(key).result(numbers, event.blank()));
        };
        self.open.update(&self.key, 1 + self.terms.len() * Sum::NUMBERS, add, close_early);
        Ok(Verdict::Drop)
    }

    fn finish(&mut self) -> Result<()> {
        self.open.save()
    }

    fn tick_interval(&self) -> Option<Duration> {
        Some((self.wait / 2).min(Duration::from_secs(1)))
    }

    fn tick(&mut self, last: bool, out: &mut Emitter) -> Result<()> {
        let (now, mut size) = (self.open.begin(Group::is_valid), 0);
        self.open.expire(|key, numbers, used_at| {
            // A window in the past may still be filling from a backlog, and one in the future
            // must not stay for ever.
            let window = group::window(key);
            let quiet_from = window.end.clamp(used_at, used_at + (window.end - window.start));
            let is_due = u128::from(now.saturating_sub(quiet_from)) >= self.wait.as_millis().max(1);
            let closes = size < TICK_SIZE && (last || is_due);
            if closes {
                size += key.len() + 512;
                out.emit(Group::of(key).result(numbers, out.event("", Default::default())));
            }
            closes
        });
        Ok(())
    }
}
