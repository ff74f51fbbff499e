use crate::ops::Op;
use crate::{Mark, Queue, segment};
use bytes::Bytes;
use smallvec::SmallVec;
use std::sync::Arc;
use tokio::sync::oneshot;
use weir_event::{Batch, Limits};

/// A batch with what the journal and the segments need to write it.
#[derive(Debug)]
pub(crate) struct Stored {
    pub batch: Batch,
    pub label: Vec<u8>,
    /// Of the label and then the entries.
    pub checksum: u32,
}

impl Stored {
    pub fn new(batch: Batch) -> Stored {
        let label = postcard::to_extend(&batch.label, Vec::with_capacity(128));
        let label = label.expect("a label is plain data");
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&label);
        hasher.update(batch.bytes());
        Stored { checksum: hasher.finalize(), batch, label }
    }

    /// Reads a label and entries back, unless they are damaged.
    pub fn decode(body: Bytes, label_len: usize, checksum: u32) -> Option<Stored> {
        let label = body.get(..label_len).filter(|_| crc32fast::hash(&body) == checksum)?;
        let batch = Batch::validate(
            postcard::from_bytes(label).ok()?,
            body.slice(label_len..),
            Limits::WIDEST,
        );
        Some(Stored { batch: batch.ok()?, label: label.to_vec(), checksum })
    }

    /// The mark after this batch, in a queue where it stands at `start`.
    pub fn end(&self, start: Mark) -> Mark {
        let size = segment::HEADER + self.label.len() + self.batch.bytes().len();
        Mark { offset: start.offset + size as u64, events: start.events + self.batch.len() as u64 }
    }
}

/// Changes that become durable together or not at all. Steps commit in the order of submission.
#[derive(Default)]
pub struct Step {
    pub(crate) appends: Vec<(Arc<Stored>, SmallVec<[u32; 4]>)>,
    pub(crate) ops: Vec<Op>,
    pub(crate) may_overtake: bool,
    pub(crate) receipts: Vec<oneshot::Sender<()>>,
}

impl Step {
    /// A step whose author has no earlier step with appends waiting. If it has none either, it
    /// commits while a full disk holds up the rest, so that queues can still drain.
    pub fn overtaking() -> Step {
        Step { may_overtake: true, ..Step::default() }
    }

    /// Appends a batch to each of the queues. It is journalled once.
    pub fn append<'a>(&mut self, batch: Batch, queues: impl IntoIterator<Item = &'a Queue>) {
        let queues: SmallVec<_> = queues.into_iter().map(|queue| queue.id).collect();
        if !batch.is_empty() && !queues.is_empty() {
            self.appends.push((Arc::new(Stored::new(batch)), queues));
        }
    }

    /// Removes everything before the mark from a queue.
    pub fn acknowledge(&mut self, queue: &Queue, head: Mark) {
        self.ops.push(Op::Acknowledge { queue: queue.id, head });
    }

    /// Sets a value, or removes it. Each owner has a `space` of keys.
    pub fn put(&mut self, space: &Arc<str>, key: impl Into<Bytes>, value: Option<Bytes>) {
        self.ops.push(Op::Put { space: space.clone(), key: key.into(), value });
    }

    /// Asks for word once the step is durable. It does not hurry the commit.
    pub fn confirm(&mut self, receipt: oneshot::Sender<()>) {
        self.receipts.push(receipt);
    }

    /// Adds all of another step, after what this one has.
    pub fn merge(&mut self, mut other: Step) {
        self.appends.append(&mut other.appends);
        self.ops.append(&mut other.ops);
        self.receipts.append(&mut other.receipts);
    }

    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.appends.is_empty() && self.ops.is_empty() && self.receipts.is_empty()
    }
}
