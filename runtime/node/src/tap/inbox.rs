//! The events that wait for a tap's reader, within its limits.

use super::{Side, TapNotice};
use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Instant;
use weir_event::Batch;

/// What an inbox holds. Its last event may take it past the size.
const MOST_EVENTS: u64 = 10_000;
const MOST_BYTES: usize = 2 << 20;

pub struct Caught {
    pub stage: Arc<str>,
    pub side: Side,
    pub batch: Batch,
}

/// How many events one side of a stage may show: up to a second's worth at once.
#[derive(Clone, Copy)]
struct Allowance {
    events: f64,
    at: Instant,
}

impl Allowance {
    fn spend(&mut self, wanted: u64, rate: f64, now: Instant) -> u64 {
        let events = rate.min(self.events + rate * (now - self.at).as_secs_f64());
        let spent = wanted.min(events as u64);
        *self = Allowance { events: events - spent as f64, at: now };
        spent
    }
}

#[derive(Default)]
pub struct Inbox {
    rate: f64,
    /// How many more events the tap is to show.
    left: u64,
    /// Each stage and side has its own, so that a busy one hides no other.
    allowances: HashMap<Arc<str>, [Allowance; 2]>,
    caught: Vec<Caught>,
    events: u64,
    bytes: usize,
    over_rate: u64,
    too_slow: u64,
}

impl Inbox {
    pub fn new(rate: Option<u32>, limit: Option<u64>) -> Inbox {
        let rate = rate.unwrap_or(u32::MAX).into();
        Inbox { rate, left: limit.unwrap_or(u64::MAX), ..Inbox::default() }
    }

    /// Keeps a copy of the first events that there is allowance and room for, and counts the rest.
    pub fn put(&mut self, stage: &str, side: Side, batches: &[Batch]) {
        let now = Instant::now();
        let known = self.allowances.get_key_value(stage).map(|(id, _)| id.clone());
        let stage = known.unwrap_or_else(|| stage.into());
        let full = [Allowance { events: self.rate, at: now }; 2];
        let allowance = &mut self.allowances.entry(stage.clone()).or_insert(full)[side as usize];
        for batch in batches {
            if self.left == 0 {
                return;
            }
            let allowed = allowance.spend(batch.len() as u64, self.rate, now);
            let (mut kept, mut size) = (0, 0);
            let most = allowed.min(self.left).min(MOST_EVENTS - self.events);
            for entry in batch.entries().take(most as usize) {
                if self.bytes + size >= MOST_BYTES {
                    break;
                }
                (kept, size) = (kept + 1, size + entry.bytes().len());
            }
            if kept > 0 {
                // A slice would keep all of the lane's buffer alive.
                let batch = batch.head(size).detached();
                self.caught.push(Caught { stage: stage.clone(), side, batch });
            }
            (self.events, self.bytes) = (self.events + kept, self.bytes + size);
            self.left -= kept;
            if self.left > 0 {
                self.over_rate += batch.len() as u64 - allowed;
                self.too_slow += allowed - kept;
            }
        }
    }

    /// Empties it, and says whether these are the last events that the tap is to show.
    pub fn take(&mut self) -> (Vec<Caught>, bool) {
        (self.events, self.bytes) = (0, 0);
        (take(&mut self.caught), self.left == 0)
    }

    /// What has been left out since this was last asked, if anything has.
    pub fn missed(&mut self) -> Option<TapNotice> {
        let (over_rate, too_slow) = (take(&mut self.over_rate), take(&mut self.too_slow));
        (over_rate + too_slow > 0).then_some(TapNotice::Missed { over_rate, too_slow })
    }
}
