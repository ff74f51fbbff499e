//! What the store holds in memory of one queue: its marks, and the batches that are not in segments.

use crate::step::Stored;
use crate::{Mark, Overflow, Policy, Storage};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::Notify;

/// Roughly what a batch in memory takes beyond its size on disk, its part in a checkpoint included.
pub const ITEM_OVERHEAD: u64 = 768;

/// A batch in memory.
#[derive(Clone)]
pub(crate) struct Item {
    pub start: Mark,
    pub stored: Arc<Stored>,
    pub since: Instant,
    /// What it adds to [`State::resident`](crate::state::State::resident).
    pub charge: u64,
}

impl Item {
    pub fn end(&self) -> Mark {
        self.stored.end(self.start)
    }

    /// A memory queue is never spilled, so it must not use up the others' room.
    pub fn charge_in(&self, storage: Storage) -> u64 {
        let size = self.end().offset - self.start.offset + ITEM_OVERHEAD;
        if storage == Storage::Memory { 0 } else { size }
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

    pub fn push(&mut self, start: Mark, stored: Arc<Stored>) -> u64 {
        let item = Item { start, stored, since: Instant::now(), charge: 0 };
        let charge = item.charge_in(self.storage());
        self.tail = item.end();
        self.items.push_back(Item { charge, ..item });
        self.resident += charge;
        charge
    }

    /// Lets go of what is acknowledged or spilled, and returns its charge.
    pub fn release(&mut self) -> u64 {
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

    pub fn acknowledge(&mut self, head: Mark) {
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
    pub fn head_within_size(&self) -> Option<Mark> {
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
