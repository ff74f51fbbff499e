//! The thread that makes groups of steps durable.

use crate::journal::Journal;
use crate::ops::{Group, Op, Pending};
use crate::state::State;
use crate::store::{RETRY, Shared};
use parking_lot::MutexGuard;
use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

/// Under load, steps gather for this long, or until they reach [`GATHERED`].
const INTERVAL: Duration = Duration::from_millis(4);
pub const GATHERED: u64 = 1 << 20;
const LARGEST_GROUP: u64 = 4 << 20;
/// How long an intake queue's reader has before a batch is written down.
pub const INTAKE_DELAY: Duration = Duration::from_millis(100);

type Guard<'a> = MutexGuard<'a, State>;

pub struct Committer {
    pub journal: Journal,
    last_start: Instant,
    /// After a failure, only steps that may overtake are tried before this.
    retry_at: Option<Instant>,
    /// The operations that created queues in the latest commit. The next one repeats them, so that
    /// damage to one commit cannot cost a whole queue.
    created: Group,
}

impl Committer {
    pub fn new(journal: Journal) -> Committer {
        Committer { journal, last_start: Instant::now(), retry_at: None, created: Group::default() }
    }

    /// Commits until the store closes.
    pub fn run(&mut self, shared: &Shared) {
        let mut state = shared.state.lock();
        while !state.closing {
            let now = Instant::now();
            let intake_due = persist_intakes(&mut state, now);
            let blocked_until = self.retry_at.filter(|retry_at| now < *retry_at);
            let due = match blocked_until {
                _ if state.pending.is_empty() => None,
                Some(until) if !state.pending.iter().any(|step| step.may_overtake) => Some(until),
                None if state.pending_size >= GATHERED
                    || is_hurried(&state)
                    || state.pending.iter().any(|step| step.done.is_some()) =>
                {
                    Some(now)
                }
                _ => Some(self.last_start + INTERVAL),
            };
            match due.into_iter().chain(intake_due).min() {
                None => shared.wake_committer.wait(&mut state),
                Some(due) if due > now => _ = shared.wake_committer.wait_until(&mut state, due),
                Some(_) if blocked_until.is_some() => {
                    if self.commit_overtaking(shared, &mut state).is_err() {
                        MutexGuard::unlocked(&mut state, || std::thread::sleep(RETRY));
                    } else if state.pending.is_empty() {
                        self.retry_at = None;
                        shared.report(&mut state, 0, Ok(()));
                    }
                }
                Some(_) => {
                    let result = self.commit_oldest(shared, &mut state);
                    self.retry_at = result.is_err().then(|| Instant::now() + RETRY);
                    shared.report(&mut state, 0, result);
                }
            }
        }
    }

    /// Commits all that is left, once the store is closing. On a full disk, steps with batches
    /// are left out: their input has not been acknowledged, so the next start makes them again.
    pub fn finish(&mut self, shared: &Shared) -> io::Result<()> {
        let mut state = shared.state.lock();
        persist_intakes(&mut state, Instant::now() + INTAKE_DELAY);
        while !state.pending.is_empty() {
            if self.commit_oldest(shared, &mut state).is_err() {
                return self.commit_overtaking(shared, &mut state);
            }
        }
        Ok(())
    }

    fn commit_overtaking(&mut self, shared: &Shared, state: &mut Guard) -> io::Result<()> {
        let (overtaking, rest) = state.pending.drain(..).partition(|step| step.may_overtake);
        state.pending = rest;
        self.commit(shared, state, overtaking.into())
    }

    fn commit_oldest(&mut self, shared: &Shared, state: &mut Guard) -> io::Result<()> {
        if self.journal.is_long() {
            self.checkpoint(state)?;
        }
        let mut size = 0;
        let fitting = state.pending.iter().take_while(|step| {
            size += step.size;
            size <= LARGEST_GROUP
        });
        let count = fitting.count().max(1);
        loop {
            let steps = state.pending.drain(..count).collect();
            let result = self.commit(shared, state, steps);
            // The other file may have room where the disk has none.
            if result.is_ok() || !self.journal.may_gain_room() || self.checkpoint(state).is_err() {
                return result;
            }
        }
    }

    pub fn checkpoint(&mut self, state: &mut Guard) -> io::Result<()> {
        let group = state.checkpoint();
        MutexGuard::unlocked(state, || self.journal.checkpoint(&group))
    }

    /// Writes and applies the steps, or puts them back.
    fn commit(
        &mut self,
        shared: &Shared,
        state: &mut Guard,
        steps: Vec<Pending>,
    ) -> io::Result<()> {
        self.last_start = Instant::now();
        let groups = || steps.iter().map(|step| &step.group);
        let mut written = Ok(());
        if groups().any(|group| !group.ops.is_empty()) {
            let exists =
                |op: &Op| matches!(op, Op::Queue { queue, .. } if state.queues.contains_key(queue));
            self.created.ops.retain(exists);
            let all: Vec<&Group> = [&self.created].into_iter().chain(groups()).collect();
            written = MutexGuard::unlocked(state, || self.journal.commit(&all));
            if written.is_ok() {
                let ops = groups().flat_map(|group| &group.ops);
                self.created.ops =
                    ops.filter(|op| matches!(op, Op::Queue { .. })).cloned().collect();
            }
        }
        if written.is_err() {
            steps.into_iter().rev().for_each(|step| state.pending.push_front(step));
            return written;
        }
        let mut reveals = BTreeMap::new();
        for step in steps {
            state.pending_size -= step.size;
            state.apply_all(step.group.ops, step.group.batches.into_iter().map(Some));
            reveals.extend(step.reveals);
            step.done.into_iter().chain(step.receipts).for_each(|done| _ = done.send(()));
        }
        if !reveals.is_empty() {
            state.breadth = reveals.len();
        }
        reveals.into_iter().for_each(|(id, mark)| state.reveal(id, mark));
        shared.changed(state);
        Ok(())
    }
}

fn is_hurried(state: &State) -> bool {
    let mut intakes = state.intakes.iter().filter_map(|id| state.queues.get(id));
    intakes.any(|queue| queue.durable < queue.hurried)
}

/// Lines up the batches that have waited too long in intake queues, and says when the next will.
fn persist_intakes(state: &mut State, now: Instant) -> Option<Instant> {
    let mut next = None;
    let mut pending = Pending::default();
    for id in &state.intakes {
        let Some(queue) = state.queues.get_mut(id) else { continue };
        let mut lined_up = queue.lined_up.max(queue.durable);
        // Behind a backlog, there is no chance of finishing in time.
        let delay = if queue.head < lined_up { Duration::ZERO } else { INTAKE_DELAY };
        for item in queue.items_from(lined_up) {
            if item.since + delay > now {
                next = next.into_iter().chain([item.since + delay]).min();
                break;
            }
            pending.write_down(*id, item);
            lined_up = item.end();
        }
        queue.lined_up = lined_up;
    }
    if !pending.group.ops.is_empty() {
        state.line_up(pending);
    }
    next
}
