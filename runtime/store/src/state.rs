//! What the store holds in memory, and the operations that change it. Recovery applies the same
//! operations as a commit does.

use crate::step::Stored;
use crate::{Mark, Overflow, Policy, Step, Storage, Values};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::{Notify, oneshot};

/// Roughly what a batch in memory takes beyond its size on disk, its part in a checkpoint included.
const ITEM_OVERHEAD: u64 = 768;

/// The queues that a batch stands in, each with its mark there.
pub(crate) type Places = SmallVec<[(u32, Mark); 1]>;

/// One change, as the journal has it. The order of the variants and fields is the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Op {
    /// A queue exists.
    Queue {
        queue: u32,
        name: String,
        head: Mark,
        spilled: Mark,
    },
    /// The group's next batch stands at these places.
    Append {
        places: Places,
        label_len: u32,
        entries_len: u32,
        checksum: u32,
    },
    Acknowledge {
        queue: u32,
        head: Mark,
    },
    /// Everything before the mark that is still wanted is in segments.
    Spilled {
        queue: u32,
        spilled: Mark,
    },
    Remove {
        queue: u32,
    },
    Put {
        space: Arc<str>,
        key: Bytes,
        value: Option<Bytes>,
    },
    /// `drop-oldest` has moved the head.
    Drop {
        queue: u32,
        head: Mark,
    },
}

/// Operations, and a batch for each `Append` among them.
#[derive(Default)]
pub(crate) struct Group {
    pub ops: Vec<Op>,
    pub batches: Vec<Arc<Stored>>,
}

impl Group {
    pub fn append(&mut self, stored: &Arc<Stored>, places: Places) {
        let (label_len, entries_len) =
            (stored.label.len() as u32, stored.batch.bytes().len() as u32);
        self.ops.push(Op::Append { places, label_len, entries_len, checksum: stored.checksum });
        self.batches.push(stored.clone());
    }
}

/// A step that is waiting for its commit.
#[derive(Default)]
pub(crate) struct Pending {
    pub group: Group,
    /// How far the commit lets each queue's reader go.
    pub reveals: BTreeMap<u32, Mark>,
    pub size: u64,
    pub may_overtake: bool,
    pub done: Option<oneshot::Sender<()>>,
    pub receipts: Vec<oneshot::Sender<()>>,
}

/// A batch in memory.
#[derive(Clone)]
pub(crate) struct Item {
    pub start: Mark,
    pub stored: Arc<Stored>,
    pub since: Instant,
    /// What it adds to [`State::resident`].
    charge: u64,
}

impl Item {
    pub fn end(&self) -> Mark {
        self.stored.end(self.start)
    }
}

/// A queue is a stream of bytes that only grows, and these marks move along it.
#[derive(Default)]
pub(crate) struct QueueState {
    pub name: String,
    /// `None` until something in the configuration claims it.
    pub policy: Option<Policy>,
    /// Acknowledged up to here.
    pub head: Mark,
    /// In segments up to here, and in `items` from here on.
    pub spilled: Mark,
    /// Survives a crash up to here.
    pub durable: Mark,
    /// For an intake queue: given to the committer up to here.
    pub lined_up: Mark,
    /// For an intake queue: a sender is idle until it is durable up to here.
    pub hurried: Mark,
    /// Readable up to here.
    pub visible: Mark,
    /// Appended up to here.
    pub tail: Mark,
    /// Handed to the reader up to here.
    pub taken: Mark,
    pub taken_at: Option<Instant>,
    pub items: VecDeque<Item>,
    pub resident: u64,
    /// Where each segment starts.
    pub segments: VecDeque<Mark>,
    pub spills: crate::age::Spills,
    /// The full queue that this one's reader is waiting for.
    pub blocked_on: Option<u32>,
    pub dropped: u64,
    /// The numbers of dropped events that the reader had taken, and may yet acknowledge.
    pub dropped_in_flight: Vec<Range<u64>>,
    pub lost: u64,
    /// Damage has been reported up to here, so a reader that passes it again says nothing.
    pub damage_end: Mark,
    /// Held by whoever [takes a turn](crate::Queue::turn).
    pub turn: Arc<tokio::sync::Mutex<()>>,
    /// Rung when `visible` moves, and when `taken` does.
    pub revealed: Arc<Notify>,
    pub read: Arc<Notify>,
}

impl QueueState {
    pub fn storage(&self) -> Storage {
        self.policy.map_or(Storage::Disk, |policy| policy.storage)
    }

    pub fn is_full(&self, overflow: Overflow) -> bool {
        let size = self.tail.offset - self.head.offset;
        self.policy.is_some_and(|policy| {
            let overhead = if policy.storage == Storage::Memory {
                self.items.len() as u64 * ITEM_OVERHEAD
            } else {
                0
            };
            policy.overflow == overflow && size + overhead >= policy.max_size
        })
    }

    /// The items from the first one that starts at or after the mark.
    pub fn items_from(&self, mark: Mark) -> impl Iterator<Item = &Item> {
        self.items.range(self.items.partition_point(|item| item.start < mark)..)
    }

    /// Where the segment at this index ends.
    pub fn segment_end(&self, index: usize) -> Mark {
        self.segments.get(index + 1).map_or(self.spilled, |next| self.spilled.min(*next))
    }

    pub fn has_finished_segment(&self) -> bool {
        !self.segments.is_empty() && self.segment_end(0) <= self.head
    }

    fn push(&mut self, start: Mark, stored: Arc<Stored>) -> u64 {
        self.tail = stored.end(start);
        let size = self.tail.offset - start.offset + ITEM_OVERHEAD;
        let charge = if self.storage() == Storage::Memory { 0 } else { size };
        self.items.push_back(Item { start, stored, since: Instant::now(), charge });
        self.resident += charge;
        charge
    }

    /// Lets go of what is acknowledged or spilled, and returns its charge.
    fn release(&mut self) -> u64 {
        self.spills.note(self.head, self.spilled, self.items.front());
        let floor = self.head.max(self.spilled);
        (self.durable, self.visible, self.tail) =
            (self.durable.max(floor), self.visible.max(floor), self.tail.max(floor));
        let count = self.items.partition_point(|item| item.start < floor);
        let freed = self.items.drain(..count).map(|item| item.charge).sum();
        if self.items.capacity() > 64 + 4 * self.items.len() {
            self.items.shrink_to(2 * self.items.len());
        }
        self.resident -= freed;
        freed
    }

    /// Counts the events in a damaged stretch as lost, and says whether that is news.
    pub fn lose(&mut self, start: Mark, end: Mark) -> bool {
        // `drop-oldest` may have deleted a segment under the reader, which is no damage.
        let is_news = start < end && self.head.max(self.damage_end) <= start;
        if is_news {
            self.lost += end.events - start.events;
            self.damage_end = end;
        }
        is_news
    }

    fn acknowledge(&mut self, head: Mark) {
        self.head = self.head.max(head);
        self.dropped_in_flight.retain_mut(|events| {
            let delivered = head.events.clamp(events.start, events.end) - events.start;
            self.dropped -= delivered;
            events.start += delivered;
            !events.is_empty()
        });
    }

    /// The head that would bring a `drop-oldest` queue within its size: by whole segments or
    /// batches, and never past the newest batch.
    fn head_within_size(&self) -> Option<Mark> {
        let max_size = self.policy.filter(|_| self.is_full(Overflow::DropOldest))?.max_size;
        let starts = self.segments.iter().copied().chain(self.items.iter().map(|item| item.start));
        let mut head = None;
        for start in starts.filter(|start| self.head < *start && *start <= self.visible) {
            head = Some(start);
            if self.tail.offset - start.offset < max_size {
                break;
            }
        }
        head
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub queues: BTreeMap<u32, QueueState>,
    pub names: BTreeMap<String, u32>,
    pub next_id: u32,
    pub intakes: BTreeSet<u32>,
    /// Queues that have files to delete.
    pub untidy: BTreeSet<u32>,
    pub values: BTreeMap<Arc<str>, Values>,
    pub pending: VecDeque<Pending>,
    /// Of the steps that are waiting or being written.
    pub pending_size: u64,
    /// The memory that batches take, apart from those in `queue memory`.
    pub resident: u64,
    /// How many queues the latest commit with any batches added to.
    pub breadth: usize,
    /// Why the committer, and why the spiller, cannot write.
    pub trouble: [Option<String>; 2],
    pub closing: bool,
}

impl State {
    pub fn claim(&mut self, id: u32, policy: Policy) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        queue.policy = Some(policy);
        if policy.storage == Storage::Memory {
            self.intakes.remove(&id);
        }
        match policy.storage {
            Storage::Disk => {}
            Storage::Intake => _ = self.intakes.insert(id),
            // What it recovered will not be spilled, so it must not use up the others' room.
            Storage::Memory => {
                queue.items.iter_mut().for_each(|item| item.charge = 0);
                self.resident -= std::mem::take(&mut queue.resident);
            }
        }
    }

    /// Gives a step's batches their places, and lines it up for the committer.
    pub fn submit(&mut self, step: Step, done: Option<oneshot::Sender<()>>) {
        let may_overtake = step.may_overtake && step.appends.is_empty();
        let mut pending =
            Pending { may_overtake, done, receipts: step.receipts, ..Pending::default() };
        for (stored, queues) in step.appends {
            let mut places = Places::new();
            for id in queues {
                let Some((start, storage)) = self.place(id, &stored) else { continue };
                pending.reveals.insert(id, stored.end(start));
                if storage != Storage::Memory {
                    places.push((id, start));
                }
            }
            pending.size += stored.batch.bytes().len() as u64 + ITEM_OVERHEAD;
            if !places.is_empty() {
                pending.group.append(&stored, places);
            }
        }
        for op in step.ops {
            pending.size += match &op {
                Op::Put { key, value, .. } => {
                    100 + (key.len() + value.as_ref().map_or(0, Bytes::len)) as u64
                }
                _ => 100,
            };
            pending.group.ops.push(op);
        }
        self.pending_size += pending.size;
        self.pending.push_back(pending);
    }

    /// Puts a batch at a queue's tail, unless the queue drops it.
    pub fn place(&mut self, id: u32, stored: &Arc<Stored>) -> Option<(Mark, Storage)> {
        let queue = self.queues.get_mut(&id)?;
        if queue.is_full(Overflow::DropNewest) {
            queue.dropped += stored.batch.len() as u64;
            return None;
        }
        let (start, storage) = (queue.tail, queue.storage());
        self.resident += queue.push(start, stored.clone());
        Some((start, storage))
    }

    /// Lets a queue's reader go up to the mark. A `drop-oldest` queue then sheds what is over its size.
    pub fn reveal(&mut self, id: u32, mark: Mark) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        queue.visible = queue.visible.max(mark);
        queue.revealed.notify_waiters();
        let Some(head) = queue.head_within_size() else { return };
        queue.dropped += head.events - queue.head.events;
        if queue.taken > queue.head {
            queue.dropped_in_flight.push(queue.head.events..queue.taken.min(head).events);
        }
        self.apply_and_journal(Op::Drop { queue: id, head });
    }

    /// For a change that may take effect before it is durable. Applying one twice does no harm.
    pub fn apply_and_journal(&mut self, op: Op) {
        self.apply(op.clone(), None);
        self.submit(Step { ops: vec![op], ..Step::overtaking() }, None);
    }

    /// Applies operations, given the batch of each `Append`, or `None` for one that is damaged.
    pub fn apply_all(
        &mut self,
        ops: Vec<Op>,
        mut batches: impl Iterator<Item = Option<Arc<Stored>>>,
    ) {
        for op in ops {
            let batch =
                if matches!(op, Op::Append { .. }) { batches.next().flatten() } else { None };
            self.apply(op, batch);
        }
    }

    fn apply(&mut self, op: Op, batch: Option<Arc<Stored>>) {
        match op {
            Op::Queue { queue: id, name, head, spilled } => {
                self.next_id = self.next_id.max(id + 1);
                self.names.insert(name.clone(), id);
                self.queues.entry(id).or_insert(QueueState {
                    name,
                    head,
                    spilled,
                    ..QueueState::default()
                });
                self.update(id, |_| {});
            }
            Op::Append { places, .. } => {
                let Some(stored) = batch else { return };
                for (id, start) in places {
                    let Some(queue) = self.queues.get_mut(&id) else { continue };
                    // At a commit it has its place already. In recovery it has not.
                    if start >= queue.tail {
                        self.resident += queue.push(start, stored.clone());
                        queue.visible = queue.tail;
                    }
                    queue.durable = queue.durable.max(stored.end(start));
                }
            }
            Op::Acknowledge { queue, head } => self.update(queue, |queue| queue.acknowledge(head)),
            Op::Drop { queue, head } => {
                self.update(queue, |queue| queue.head = queue.head.max(head))
            }
            Op::Spilled { queue, spilled } => {
                self.update(queue, |queue| queue.spilled = queue.spilled.max(spilled))
            }
            Op::Remove { queue: id } => {
                let Some(queue) = self.queues.remove(&id) else { return };
                self.names.remove(&queue.name);
                self.intakes.remove(&id);
                self.resident -= queue.resident;
                self.untidy.insert(id);
            }
            Op::Put { space, key, value: Some(value) } => {
                _ = self.values.entry(space).or_default().insert(key, value)
            }
            Op::Put { space, key, value: None } => {
                let Some(values) = self.values.get_mut(&space) else { return };
                values.remove(&key);
                if values.is_empty() {
                    self.values.remove(&space);
                }
            }
        }
    }

    fn update(&mut self, id: u32, change: impl FnOnce(&mut QueueState)) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        change(queue);
        self.resident -= queue.release();
        if queue.has_finished_segment() {
            self.untidy.insert(id);
        }
    }

    /// The operations that build all that is durable from nothing.
    pub fn checkpoint(&self) -> Group {
        let mut group = Group::default();
        for (&id, queue) in &self.queues {
            group.ops.push(Op::Queue {
                queue: id,
                name: queue.name.clone(),
                head: queue.head,
                spilled: queue.spilled,
            });
            for item in queue.items.iter().take_while(|item| item.start < queue.durable) {
                group.append(&item.stored, smallvec![(id, item.start)]);
            }
        }
        for (space, values) in &self.values {
            let put = |(key, value): (&Bytes, &Bytes)| Op::Put {
                space: space.clone(),
                key: key.clone(),
                value: Some(value.clone()),
            };
            group.ops.extend(values.iter().map(put));
        }
        group
    }
}
