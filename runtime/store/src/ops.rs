//! The changes that the journal holds, and their groups.

use crate::Mark;
use crate::marks::Item;
use crate::step::Stored;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::oneshot;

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

impl Pending {
    /// Adds a batch that has its place in a queue already.
    pub fn write_down(&mut self, id: u32, item: &Item) {
        self.group.append(&item.stored, smallvec![(id, item.start)]);
        self.size += item.end().offset - item.start.offset;
    }
}
