//! Writing entries, so that the result is valid without a second look.

use crate::json::KnownKeys;
use crate::{Batch, Entry, Invalid, Label, Limits, Record, Tag, Time};
use bytes::Bytes;
use std::collections::HashMap;
use weir_record::write::{self, MAP};
use weir_record::{Encode, KeyHash, KeyScope, Keys, Pen, Raw};

/// Collects entries, and cuts them into batches.
pub struct Builder {
    bytes: Vec<u8>,
    len: usize,
    last_start: usize,
    /// Each batch's label, and the bytes and the entries that come before it.
    cuts: Vec<(Label, usize, usize)>,
    keys: Keys,
    known: KnownKeys,
    limits: Limits,
}

impl Builder {
    pub fn new(limits: Limits) -> Builder {
        let (bytes, cuts, keys, known) = Default::default();
        Builder { bytes, len: 0, last_start: 0, cuts, keys, known, limits }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Makes room for about that many more bytes.
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The size of the entries in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Adds an entry of another batch.
    pub fn push(&mut self, entry: Entry) {
        self.last_start = self.bytes.len();
        self.bytes.extend_from_slice(entry.bytes());
        self.len += 1;
    }

    /// Adds a record as it is.
    pub fn push_record(&mut self, time: Time, record: Record) {
        self.last_start = self.bytes.len();
        self.bytes.extend_from_slice(&write::entry_header(time));
        crate::Value::Map(record).encode(&mut self.bytes);
        self.len += 1;
    }

    /// Adds a record that has passed every check but that of its size.
    #[inline]
    pub fn push_raw(&mut self, time: Time, record: Raw) -> Result<(), Invalid> {
        let header = write::entry_header(time);
        if !matches!(record.bytes(), [0x80..=0x8f | 0xde | 0xdf, ..]) {
            return Err(Invalid::NotAMap);
        } else if header.len() + record.bytes().len() > self.limits.entry_size() {
            return Err(Invalid::TooLarge);
        }
        self.last_start = self.bytes.len();
        self.bytes.extend_from_slice(&header);
        self.bytes.extend_from_slice(record.bytes());
        self.len += 1;
        Ok(())
    }

    /// Room for a check of keys, between entries.
    pub fn keys(&mut self) -> &mut Keys {
        &mut self.keys
    }

    /// Starts an entry. It is discarded unless it is finished.
    #[inline]
    pub fn draft(&mut self) -> Draft<'_> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&write::entry_header(Time::default()));
        self.keys.clear();
        let map = OpenMap::new(&mut self.bytes, &self.keys);
        Draft { builder: self, start, map }
    }

    /// The newest entry.
    #[inline]
    pub fn last(&self) -> Option<Entry<'_>> {
        // SAFETY: only finished entries are left in the buffer, and the last starts there.
        unsafe { Entry::trusted(&self.bytes[self.last_start..]) }
    }

    /// Gives the newest entry a tag. Unless the one before has the same, it starts a new batch,
    /// whose label is otherwise like this one.
    pub fn tag_last(&mut self, tag: &str, like: &Label) {
        if self.cuts.last().is_none_or(|(label, ..)| *label.tag != *tag) {
            let label = Label {
                tag: Tag::lossy(tag),
                origin: like.origin.clone(),
                trail: like.trail.clone(),
            };
            self.cuts.push((label, self.last_start, self.len - 1));
        }
    }

    /// Discards all the entries.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.cuts.clear();
        (self.len, self.last_start) = (0, 0);
    }

    /// Takes all the entries as one batch.
    pub fn finish(&mut self, label: Label) -> Batch {
        // Queues account for a batch by its length. After a copy, the buffer serves the next.
        let is_roomy = self.bytes.capacity() > self.size() + self.size() / 2;
        let bytes = if is_roomy { self.bytes.clone() } else { std::mem::take(&mut self.bytes) };
        let len = self.len;
        self.clear();
        Batch { label, bytes: Bytes::from(bytes), len }
    }

    /// Takes the entries as batches, divided by their tags. Each must have been given one.
    pub fn finish_cut(&mut self, batches: &mut Vec<Batch>) {
        let mut cuts = std::mem::take(&mut self.cuts).into_iter().peekable();
        let Some((label, ..)) = cuts.peek() else { return };
        let whole = self.finish(label.clone());
        while let Some((label, start, before)) = cuts.next() {
            let (end, through) =
                cuts.peek().map_or((whole.bytes.len(), whole.len), |next| (next.1, next.2));
            let batch =
                Batch { label, bytes: whole.bytes.slice(start..end), len: through - before };
            // A small batch that waits in a queue must not keep its neighbours' bytes alive.
            batches.push(if batch.len == whole.len { batch } else { batch.detached() });
        }
    }
}

/// A map that is being written, and that keeps the last of any repeated keys.
#[derive(Clone, Copy)]
pub(crate) struct OpenMap {
    start: usize,
    scope: KeyScope,
}

impl OpenMap {
    #[inline(always)]
    pub fn new(out: &mut Vec<u8>, keys: &Keys) -> OpenMap {
        OpenMap { start: MAP.open(out), scope: keys.open() }
    }

    #[inline(always)]
    pub fn close(self, out: &mut Vec<u8>, keys: &mut Keys) {
        MAP.close(out, self.start, keys.count(self.scope));
        if keys.close(self.scope) {
            keep_last_values(out, self.start);
        }
    }
}

/// Rewrites the map at the end of `out` so that each key has its first place and its last value.
#[cold]
fn keep_last_values(out: &mut Vec<u8>, start: usize) {
    let written = out.split_off(start);
    // SAFETY: the map is whole and its strings are UTF-8; repeated keys do not trouble a reader.
    let map = unsafe { Raw::trusted(&written) }.reader().peek_record();
    let mut values: HashMap<_, _> = map.fields().map(|field| (field.key, field.value)).collect();
    MAP.header(out, values.len());
    for field in map.fields() {
        if let Some(value) = values.remove(field.key) {
            field.key.encode(out);
            value.encode(out);
        }
    }
}

/// An entry that is being written.
pub struct Draft<'a> {
    builder: &'a mut Builder,
    start: usize,
    map: OpenMap,
}

impl Draft<'_> {
    /// Adds a field. A later value for the same key replaces this one.
    #[inline(always)]
    pub fn field(&mut self, key: &str, value: impl Encode) {
        let out = self.key(key);
        value.encode(out);
    }

    /// As [`Draft::field`], but all inlined, for the parsers.
    #[inline(always)]
    pub(crate) fn text(&mut self, key: &str, value: &str) {
        self.builder.keys.add(KeyHash::of(key.as_bytes()));
        let mut pen = Pen::new(&mut self.builder.bytes);
        pen.text(key);
        pen.text(value);
    }

    /// Adds a key, whose value the caller must write.
    #[inline(always)]
    pub(crate) fn key(&mut self, key: &str) -> &mut Vec<u8> {
        self.builder.keys.add(KeyHash::of(key.as_bytes()));
        Pen::new(&mut self.builder.bytes).text(key);
        &mut self.builder.bytes
    }

    /// What a parser needs to write fields itself.
    #[inline]
    pub(crate) fn parts(&mut self) -> (&mut Vec<u8>, &mut Keys, &mut KnownKeys, Limits) {
        let Builder { bytes, keys, known, limits, .. } = self.builder;
        (bytes, keys, known, *limits)
    }

    /// Ends the entry.
    #[inline]
    pub fn finish(self, time: Time) -> Result<(), Invalid> {
        self.finish_by(None, |_| time)
    }

    /// Ends the entry, with a time that is chosen from the value of `key`.
    #[inline]
    pub fn finish_by(
        mut self,
        key: Option<&str>,
        time: impl FnOnce(Option<crate::Value>) -> Time,
    ) -> Result<(), Invalid> {
        let builder = &mut *self.builder;
        let key = key.filter(|key| builder.keys.may_hold(self.map.scope, key.as_bytes()));
        self.map.close(&mut builder.bytes, &mut builder.keys);
        if builder.bytes.len() - self.start > builder.limits.entry_size() {
            return Err(Invalid::TooLarge);
        }
        // SAFETY: the map was closed just now, and is the last thing in the buffer.
        let record = unsafe { Raw::trusted(&builder.bytes[self.map.start..]) };
        let time = time(key.and_then(|key| record.reader().peek_record().get(key)));
        builder.bytes[self.start..self.map.start].copy_from_slice(&write::entry_header(time));
        builder.last_start = self.start;
        builder.len += 1;
        self.start = builder.bytes.len();
        Ok(())
    }
}

impl Drop for Draft<'_> {
    #[inline]
    fn drop(&mut self) {
        self.builder.bytes.truncate(self.start);
    }
}
