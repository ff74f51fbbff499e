use crate::{Invalid, Limits, Tag};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use weir_record::Entries;

/// Where events came from. No filter can change it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The id of the source, or of the filter whose tick made the events.
    pub source: String,
    /// The file or the peer; empty if there is neither.
    pub place: String,
}

/// What routing must remember about events, also across a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trail {
    /// How often they have been rerouted.
    pub reroutes: u8,
    /// The top-level filters that have seen them, by a hash of each one's id.
    pub seen: Vec<u64>,
    /// Their place among the batches of a step, for as long as only some of those are in a filter.
    #[serde(skip)]
    pub order: u32,
}

/// What the events of a batch have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub tag: Tag,
    pub origin: Arc<Origin>,
    pub trail: Trail,
}

impl Label {
    /// The label of events that have just come in.
    pub fn new(tag: Tag, origin: Arc<Origin>) -> Label {
        Label { tag, origin, trail: Trail::default() }
    }
}

/// A label and a run of entries, which are valid by construction. Clones share the bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub label: Label,
    pub(crate) bytes: Bytes,
    pub(crate) len: usize,
}

impl Batch {
    /// A batch from bytes that came from outside the process, or from a module.
    pub fn validate(label: Label, bytes: Bytes, limits: Limits) -> Result<Batch, Invalid> {
        let len = weir_record::validate(&bytes, limits)?;
        Ok(Batch { label, bytes, len })
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no event.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The encoded entries.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// A view of each event.
    pub fn entries(&self) -> Entries<'_> {
        // SAFETY: the bytes were validated, or written by a `Builder`.
        unsafe { Entries::trusted(&self.bytes) }
    }

    /// Each event as a batch of its own.
    pub fn singles(&self) -> impl Iterator<Item = Batch> {
        self.entries().map(|entry| Batch {
            label: self.label.clone(),
            bytes: self.bytes.slice_ref(entry.bytes()),
            len: 1,
        })
    }

    /// The batch without its first `count` events.
    pub fn skip(&self, count: usize) -> Batch {
        let len = self.len.saturating_sub(count);
        let skipped = match len {
            0 => self.bytes.len(),
            _ => self.entries().take(count).map(|entry| entry.bytes().len()).sum(),
        };
        Batch { label: self.label.clone(), bytes: self.bytes.slice(skipped..), len }
    }

    /// The first events that fit in `size` bytes, or the first alone if it is larger.
    pub fn head(&self, size: usize) -> Batch {
        if self.bytes.len() <= size {
            return self.clone();
        }
        let (mut end, mut len) = (0, 0);
        for entry in self.entries() {
            if len > 0 && end + entry.bytes().len() > size {
                break;
            }
            (end, len) = (end + entry.bytes().len(), len + 1);
        }
        Batch { label: self.label.clone(), bytes: self.bytes.slice(..end), len }
    }

    /// The last events that fit in `size` bytes, or the last alone if it is larger.
    pub fn tail(&self, size: usize) -> Batch {
        let (mut start, mut len) = (0, self.len);
        let mut entries = self.entries();
        while len > 1 && self.bytes.len() - start > size {
            (start, len) = (start + entries.next().map_or(0, |entry| entry.bytes().len()), len - 1);
        }
        Batch { label: self.label.clone(), bytes: self.bytes.slice(start..), len }
    }

    /// The number of events in all of the batches.
    pub fn count(batches: &[Batch]) -> u64 {
        batches.iter().map(|batch| batch.len as u64).sum()
    }

    /// The same events in the same order, with small neighbours of one label made one batch.
    pub fn joined(batches: Vec<Batch>) -> Vec<Batch> {
        let is_small = |batch: &Batch| batch.bytes.len() < 8 << 10;
        let adjoin = |a: &Batch, b: &Batch| is_small(a) && is_small(b) && a.label == b.label;
        if !batches.windows(2).any(|pair| adjoin(&pair[0], &pair[1])) {
            return batches;
        }
        let join = |run: &[Batch]| match run {
            [alone] => alone.clone(),
            _ => Batch {
                label: run[0].label.clone(),
                bytes: run.iter().map(|batch| &batch.bytes[..]).collect::<Vec<_>>().concat().into(),
                len: Batch::count(run) as usize,
            },
        };
        batches.chunk_by(adjoin).map(join).collect()
    }

    /// A copy that does not keep a larger, shared buffer alive.
    pub fn detached(&self) -> Batch {
        Batch { bytes: Bytes::copy_from_slice(&self.bytes), ..self.clone() }
    }
}
