//! What every source, filter, block and output has: an id, dead letters, and the same counters.

use crate::letters::Failure;
use crate::{Queue, Step};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use weir_event::Batch;

/// A stage's events since the node started. Those that came in or were added are in one of the
/// other three counts or in its queue. No count ever falls, which a scraper would take for a restart.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    #[serde(rename = "in")]
    pub events_in: u64,
    /// What a filter has returned beyond what it was given.
    #[serde(default)]
    pub added: u64,
    #[serde(rename = "out")]
    pub events_out: u64,
    /// On purpose.
    pub dropped: u64,
    pub dead_letters: u64,
    /// What only some stages count, such as `unreadable_times`.
    pub other: BTreeMap<String, u64>,
}

pub struct Stage {
    pub id: String,
    pub letters: Queue,
    pub counts: Mutex<Counts>,
    /// For a source that reads files.
    pub backlog: Mutex<Option<Backlog>>,
    /// The events that it has passed on in a step that may yet bring them back.
    passing: Mutex<u64>,
    problem: Mutex<Option<String>>,
}

/// How far a source has got with its files.
#[derive(Default)]
pub struct Backlog {
    /// Since the node started.
    pub bytes_read: u64,
    /// The bytes that each file has left.
    pub files: HashMap<OsString, u64>,
}

impl Stage {
    pub fn new(id: String, letters: Queue) -> Stage {
        let (counts, backlog, passing, problem) = Default::default();
        Stage { id, letters, counts, backlog, passing, problem }
    }

    /// Sends events on their way, and then counts as passed on those that were not [taken back].
    ///
    /// [taken back]: Stage::take_back
    pub async fn pass_on(&self, count: u64, way: impl Future<Output = ()>) {
        *self.passing.lock() += count;
        way.await;
        let passed = self.take_passing(count);
        self.counts.lock().events_out += passed;
    }

    /// Notes events that come back to be its dead letters. Those that left in an earlier step come
    /// in anew.
    pub fn take_back(&self, count: u64) {
        let own = self.take_passing(count);
        self.counts.lock().events_in += count - own;
    }

    fn take_passing(&self, most: u64) -> u64 {
        let mut passing = self.passing.lock();
        let taken = most.min(*passing);
        *passing -= taken;
        taken
    }

    /// Counts what a filter made of the events that it was `given`, apart from the dead letters.
    /// Nothing ties a result to its event, so one step's drops and additions cancel out.
    pub fn count_filtered(&self, given: u64, passed: u64, refused: u64) {
        let mut counts = self.counts.lock();
        counts.events_out += passed;
        counts.dropped += given.saturating_sub(passed + refused);
        counts.added += (passed + refused).saturating_sub(given);
    }

    /// Adds dead letters to a step.
    pub fn fail(&self, failure: &Failure, step: &mut Step) {
        self.fail_all(std::slice::from_ref(failure), step);
    }

    /// Adds the dead letters of many failures, in few batches.
    pub fn fail_all(&self, failures: &[Failure], step: &mut Step) {
        let Some(failure) = failures.last() else { return };
        let mut counts = self.counts.lock();
        counts.dead_letters += failures.iter().map(|it| it.events.len() as u64).sum::<u64>();
        let (id, total, kind) = (&self.id, counts.dead_letters, failure.kind.name());
        drop(counts);
        // Reasons stay out: they may quote events.
        tracing::warn!("{id}: dead letters so far: {total} ({kind}); see `weir dead-letters list`");
        for some in failures.chunks(64) {
            let letters = Batch::joined(some.iter().map(Failure::letters).collect());
            letters.into_iter().for_each(|batch| step.append(batch, [&self.letters]));
        }
    }

    /// Adds to one of the other counts, and says whether that was its start.
    pub fn note(&self, name: &str, amount: u64) -> bool {
        if amount == 0 {
            return false;
        }
        let mut counts = self.counts.lock();
        let total = counts.other.entry(name.to_owned()).or_default();
        *total += amount;
        *total == amount
    }

    /// Why the stage cannot do its work, if that is so.
    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    /// Sets or clears the problem. The log hears of it each time, and of its end.
    pub fn set_problem(&self, problem: Option<String>) {
        let mut current = self.problem.lock();
        match (&*current, &problem) {
            (_, Some(problem)) => tracing::error!("{}: {problem}", self.id),
            (Some(_), None) => tracing::info!(ends_problem = true, "{}: it works again", self.id),
            _ => {}
        }
        *current = problem;
    }
}
