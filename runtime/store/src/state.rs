//! What the store holds in memory, and how operations change it. Recovery applies the same
//! operations as a commit does.

use crate::marks::{ITEM_OVERHEAD, QueueState};
use crate::ops::{Group, Op, Pending, Places};
use crate::step::Stored;
use crate::{Mark, Overflow, Policy, Step, Storage, Values};
use bytes::Bytes;
use smallvec::smallvec;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use tokio::sync::oneshot;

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
    /// Gives a queue an owner, or leaves it without one.
    pub fn set_policy(&mut self, id: u32, policy: Option<Policy>) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let was_in_memory = queue.storage() == Storage::Memory;
        queue.policy = policy;
        let storage = queue.storage();
        match storage {
            Storage::Disk => {}
            Storage::Intake => _ = self.intakes.insert(id),
            Storage::Memory => _ = self.intakes.remove(&id),
        }
        if was_in_memory == (storage == Storage::Memory) {
            return;
        }
        self.resident -= queue.resident;
        queue.items.iter_mut().for_each(|item| item.charge = item.charge_in(storage));
        queue.resident = queue.items.iter().map(|item| item.charge).sum();
        self.resident += queue.resident;
        if was_in_memory {
            // The journal does not have these, and must before it gets any that follow them.
            let mut pending = Pending::default();
            queue.items_from(queue.durable).for_each(|item| pending.write_down(id, item));
            queue.lined_up = queue.tail;
            self.line_up(pending);
        }
    }

    /// Adds to what the committer has to do.
    pub fn line_up(&mut self, pending: Pending) {
        self.pending_size += pending.size;
        self.pending.push_back(pending);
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
        self.line_up(pending);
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
