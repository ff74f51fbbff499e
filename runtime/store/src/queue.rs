use crate::marks::QueueState;
use crate::ops::Op;
use crate::state::State;
use crate::step::Stored;
use crate::{Reader, Step, Store};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedMutexGuard;
use weir_event::Batch;

/// A paced sender waits while this much of its intake is neither taken nor written down.
const INTAKE_AHEAD: u64 = 512 << 10;
/// A reader that is this far behind can soon catch up.
const WITHIN_REACH: Range<u64> = 2 << 20..64 << 20;
/// A reader is busy if it has read this lately, which allows for a sync or a request.
const LATELY: Duration = Duration::from_millis(100);
/// After each step, a writer waits this long at most for a busy reader.
const PATIENCE: Duration = Duration::from_millis(10);

/// A place in a queue: how many bytes and events have been appended before it, ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub offset: u64,
    pub events: u64,
}

/// When a queue's batches are written down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Before its reader sees them.
    Disk,
    /// If they are not acknowledged within 100 ms.
    Intake,
    /// At a clean stop.
    Memory,
}

/// What a full queue does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    Wait,
    DropNewest,
    DropOldest,
}

/// How a queue's owner wants it kept.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub storage: Storage,
    pub max_size: u64,
    pub overflow: Overflow,
}

/// A queue at one moment. The last two count from the node's start.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct QueueStatus {
    pub owned: bool,
    pub full: bool,
    pub events: u64,
    pub bytes: u64,
    /// Events that `when-full` dropped.
    pub dropped: u64,
    /// Those of them that the reader still has, and may yet deliver.
    pub dropped_in_flight: u64,
    /// Events that were in damaged batches.
    pub lost: u64,
}

/// A handle to a queue, which has any number of writers and one owner that reads it.
#[derive(Clone)]
pub struct Queue {
    pub(crate) store: Store,
    pub(crate) id: u32,
    pub(crate) name: Arc<str>,
}

/// See [`Queue::turn`].
pub struct Turn {
    store: Store,
    guard: Arc<OwnedMutexGuard<()>>,
}

impl Turn {
    /// Commits a step. The turn lasts until it is durable, even if the caller gives up.
    pub async fn commit(&self, step: Step) {
        let (committed, guard) = (self.store.commit(step), self.guard.clone());
        let _ = tokio::spawn(async move {
            committed.await;
            drop(guard);
        })
        .await;
    }
}

impl PartialEq for Queue {
    fn eq(&self, other: &Queue) -> bool {
        self.id == other.id
    }
}

impl Queue {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn with<T: Default>(&self, read: impl FnOnce(&mut QueueState) -> T) -> T {
        self.store.0.state.lock().queues.get_mut(&self.id).map(read).unwrap_or_default()
    }

    /// Takes the queue as its owner.
    pub fn claim(self, policy: Policy) -> Queue {
        self.set_policy(Some(policy));
        self
    }

    /// Leaves the queue without an owner, and so without a size. It keeps its events.
    pub fn release(&self) {
        self.with(|queue| queue.blocked_on = None);
        self.set_policy(None);
    }

    fn set_policy(&self, policy: Option<Policy>) {
        let shared = &self.store.0;
        let mut state = shared.state.lock();
        state.set_policy(self.id, policy);
        shared.wake_committer.notify_one();
        shared.changed(&state);
    }

    /// A reader that starts at the first event that is not acknowledged.
    pub fn reader(&self) -> Reader {
        // What an earlier reader took and never acknowledged was not delivered.
        self.with(|queue| {
            queue.taken = queue.head;
            queue.dropped_in_flight.clear();
        });
        Reader::new(self.clone())
    }

    /// Waits for the sole right to move events out of a queue that has no reader of its own. Two
    /// who did that at once would each move the same events.
    pub async fn turn(&self) -> Turn {
        let guard = self.with(|queue| queue.turn.clone()).lock_owned().await;
        Turn { store: self.store.clone(), guard: Arc::new(guard) }
    }

    /// The mark after the last batch that can be read.
    pub fn end(&self) -> Mark {
        self.with(|queue| queue.visible)
    }

    /// The mark of the first batch that is not acknowledged.
    pub fn head(&self) -> Mark {
        self.with(|queue| queue.head)
    }

    /// The size at which it is full.
    pub fn max_size(&self) -> u64 {
        self.with(|queue| queue.policy).map_or(u64::MAX, |policy| policy.max_size)
    }

    pub fn status(&self) -> QueueStatus {
        self.with(|queue| QueueStatus {
            owned: queue.policy.is_some(),
            full: queue.is_full(Overflow::Wait),
            events: queue.tail.events - queue.head.events,
            bytes: queue.tail.offset - queue.head.offset,
            dropped: queue.dropped,
            dropped_in_flight: queue.dropped_in_flight.iter().map(|it| it.end - it.start).sum(),
            lost: queue.lost,
        })
    }

    /// Appends batches outside any step, where the reader sees them at once. This is for intake
    /// and memory queues.
    pub fn push(&self, batches: impl IntoIterator<Item = Batch>) {
        let stored: Vec<_> =
            batches.into_iter().map(|batch| Arc::new(Stored::new(batch))).collect();
        let shared = &self.store.0;
        let mut state = shared.state.lock();
        // The committer is waiting for any earlier batch that it has not been given yet.
        let timer_is_set = state
            .queues
            .get(&self.id)
            .is_some_and(|queue| queue.tail > queue.lined_up.max(queue.durable));
        stored.iter().for_each(|stored| _ = state.place(self.id, stored));
        let tail = state.queues.get(&self.id).map(|queue| queue.tail).unwrap_or_default();
        state.reveal(self.id, tail);
        if !timer_is_set {
            shared.wake_committer.notify_one();
        }
        if crate::spiller::has_work(&state) {
            shared.wake_spiller.notify_one();
        }
    }

    /// Waits until all that was pushed before the mark would survive a crash: it is written down
    /// here, or the step that took it is committed. With `hurry`, no commit gathers until then.
    pub async fn secured(&self, mark: Mark, hurry: bool) {
        let shared = &self.store.0;
        if hurry {
            self.with(|queue| queue.hurried = queue.hurried.max(mark));
            shared.wake_committer.notify_one();
        }
        let check = |state: &mut State| (state.queues.get(&self.id)?.durable >= mark).then_some(());
        shared.until(&shared.changes, check).await;
    }

    /// Waits until more may be [pushed](Queue::push). A `paced` sender, one that can wait, is also
    /// kept from running ahead of a reader that is keeping up, which would only cost disk writes.
    pub async fn intake_room(&self, paced: bool) {
        let check = |state: &mut State| {
            let queue = state.queues.get(&self.id)?;
            let ahead =
                queue.tail.offset - queue.taken.max(queue.lined_up).max(queue.durable).offset;
            let waits = queue.is_full(Overflow::Wait)
                || paced && queue.storage() == Storage::Intake && ahead > INTAKE_AHEAD;
            (state.has_room() && !waits).then_some(())
        };
        self.store.0.until(&self.store.0.changes, check).await;
    }

    /// Waits while the queue is full. A writer that reads the queue `upstream` does not wait if
    /// this queue's reader is, however indirectly, waiting for that one: neither would ever move.
    pub async fn room(&self, upstream: Option<&Queue>) {
        let upstream = upstream.map(|queue| queue.id);
        let check = |state: &mut State| {
            let is_full =
                state.queues.get(&self.id).is_some_and(|queue| queue.is_full(Overflow::Wait));
            let mut chain =
                std::iter::successors(Some(self.id), |id| state.queues.get(id)?.blocked_on);
            let waits = is_full && !chain.any(|id| Some(id) == upstream);
            if let Some(upstream) = upstream.and_then(|id| state.queues.get_mut(&id)) {
                upstream.blocked_on = waits.then_some(self.id);
            }
            (!waits).then_some(())
        };
        self.store.0.until(&self.store.0.changes, check).await;
    }

    /// Gives a busy reader a moment to catch up. Outrunning it would get no event there sooner, and
    /// each would be written and read once more. One that is dead or far behind is not waited for.
    pub async fn keep_pace(&self) {
        let check = |state: &mut State| {
            let is_catching_up = state.queues.get(&self.id).is_some_and(|queue| {
                WITHIN_REACH.contains(&queue.visible.offset.saturating_sub(queue.taken.offset))
                    && queue.taken_at.is_some_and(|time| time.elapsed() < LATELY)
            });
            (!is_catching_up).then_some(())
        };
        let signal = self.with(|queue| queue.read.clone());
        let _ = tokio::time::timeout(PATIENCE, self.store.0.until(&signal, check)).await;
    }

    /// Waits until the queue is within its size, whatever it does when it is full.
    pub async fn below_size(&self) {
        let check = |state: &mut State| {
            let queue = state.queues.get(&self.id)?;
            queue.policy.is_none_or(|policy| !queue.is_full(policy.overflow)).then_some(())
        };
        self.store.0.until(&self.store.0.changes, check).await;
    }

    /// Deletes the queue and all that it holds.
    pub async fn remove(self) {
        self.store
            .commit(Step { ops: vec![Op::Remove { queue: self.id }], ..Step::overtaking() })
            .await;
    }
}
