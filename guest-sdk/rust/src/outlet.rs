//! Gathers the events that a filter passes on.

use crate::Event;
use crate::bindings::exports::weir::plugin::filtering::Passed;
use crate::bindings::weir::plugin::types::Batch;
use std::mem::take;
use std::ops::Range;
use weir_record::is_same;

/// Takes what comes of one batch, and cuts it where the tag changes.
pub struct Outlet<'a, 'p> {
    passed: &'p mut Vec<Passed>,
    index: u32,
    batch: &'a Batch,
    tag: &'a str,
    entries: Vec<u8>,
    /// Unchanged neighbours in the batch. They follow `entries`, and are copied in one go.
    unchanged: Range<usize>,
    /// The room to take at the first write.
    expected: usize,
}

impl<'a, 'p> Outlet<'a, 'p> {
    pub fn new(index: u32, batch: &'a Batch, passed: &'p mut Vec<Passed>) -> Self {
        // Usually the whole batch comes out as one, a little longer.
        let expected = batch.entries.len() / 2 * 3 + 64;
        let entries = Vec::new();
        Outlet { passed, index, batch, tag: &batch.tag, entries, unchanged: 0..0, expected }
    }

    #[inline(always)]
    pub fn pass(&mut self, event: &Event<'a>) {
        if !std::ptr::eq(event.tag(), self.tag)
            && !is_same(event.tag().as_bytes(), self.tag.as_bytes())
        {
            self.close();
            self.tag = event.tag();
        }
        let Some(entry) = event.unchanged() else {
            self.catch_up();
            return event.write(&mut self.entries);
        };
        let start = entry.as_ptr().addr() - self.batch.entries.as_ptr().addr();
        if start != self.unchanged.end {
            self.catch_up();
            self.unchanged.start = start;
        }
        self.unchanged.end = start + entry.len();
    }

    #[inline(always)]
    fn catch_up(&mut self) {
        if self.expected != 0 {
            self.entries.reserve(take(&mut self.expected));
        }
        if !self.unchanged.is_empty() {
            self.entries.extend_from_slice(&self.batch.entries[take(&mut self.unchanged)]);
        }
    }

    /// Ends the events of one tag. A batch that passes whole is left empty, for [`hand_back`].
    pub fn close(&mut self) {
        if self.entries.is_empty() && self.unchanged.is_empty() {
            return;
        }
        if !self.entries.is_empty() || self.unchanged.len() < self.batch.entries.len() {
            self.expected = 0;
            self.catch_up();
        }
        self.unchanged = 0..0;
        let tag = (self.tag != self.batch.tag).then(|| self.tag.to_owned());
        self.passed.push(Passed { batch: self.index, tag, entries: take(&mut self.entries) });
    }
}

/// Gives the batches that passed whole their own bytes, once no event borrows those.
pub fn hand_back(mut batches: Vec<Batch>, passed: &mut [Passed]) {
    for same_batch in passed.chunk_by_mut(|a, b| a.batch == b.batch) {
        let entries = &mut batches[same_batch[0].batch as usize].entries;
        // A batch of one event passes whole again with each copy that gets another tag.
        let mut whole = same_batch.iter_mut().filter(|passed| passed.entries.is_empty());
        if let Some(first) = whole.next() {
            whole.for_each(|again| again.entries = entries.clone());
            first.entries = take(entries);
        }
    }
}
