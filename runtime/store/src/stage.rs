//! What every source, filter, block and output has: an id, dead letters, and the same counters.

use crate::letters::Failure;
use crate::{Queue, Step};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use weir_event::Batch;

/// A stage's events since the node started. Those that came in are in one of the other three
/// counts or in its queue, allowing for what a filter adds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    #[serde(rename = "in")]
    pub events_in: u64,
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
    problem: Mutex<Option<String>>,
}

impl Stage {
    pub fn new(id: String, letters: Queue) -> Stage {
        Stage { id, letters, counts: Mutex::default(), problem: Mutex::default() }
    }

    /// Adds dead letters to a step.
    pub fn fail(&self, failure: &Failure, step: &mut Step) {
        self.fail_all(std::slice::from_ref(failure), step);
    }

    /// Adds the dead letters of many failures, in few batches.
    pub fn fail_all(&self, failures: &[Failure], step: &mut Step) {
        let Some(failure) = failures.last() else { return };
        let mut counts = self.counts.lock();
        let before = counts.dead_letters;
        counts.dead_letters += failures.iter().map(|it| it.events.len() as u64).sum::<u64>();
        // The first, the tenth, the hundredth and so on. Reasons stay out: they may quote events.
        if before.checked_ilog10() != counts.dead_letters.checked_ilog10() {
            let (id, total, kind) = (&self.id, counts.dead_letters, failure.kind.name());
            tracing::warn!(
                "{id}: dead letters so far: {total} ({kind}); see `weir dead-letters list`"
            );
        }
        drop(counts);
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

    /// Sets or clears the problem. The log gets its start and its end.
    pub fn set_problem(&self, problem: Option<String>) {
        let mut current = self.problem.lock();
        match (&*current, &problem) {
            (None, Some(problem)) => tracing::error!("{}: {problem}", self.id),
            (Some(_), None) => tracing::info!("{}: it works again", self.id),
            _ => {}
        }
        *current = problem;
    }
}
