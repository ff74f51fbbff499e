//! Reads an event from an entry, and writes it back with as few copies as its edits allow.

use super::Event;
use std::mem::MaybeUninit;
use std::ops::Range;
use weir_record::write::{self, MAP};
use weir_record::{Field, Pen, Reader, Time};

pub const UNTOUCHED: Range<usize> = Range { start: usize::MAX, end: 0 };

/// The entry that an event came from.
#[derive(Clone, Copy, Default)]
pub struct Original<'a> {
    pub entry: &'a [u8],
    time: Time,
    /// Where its record starts, and the record's first field.
    pub record: usize,
    body: usize,
}

impl<'a> Event<'a> {
    /// Becomes the entry that the reader stands at, if there is one.
    #[inline(always)]
    pub(crate) fn load(&mut self, tag: &'a str, entries: &mut Reader<'a>) -> bool {
        let (mut reader, start) = (*entries, entries.rest());
        let passed = |reader: Reader| start.len() - reader.rest().len();
        let Some(time) = reader.entry() else { return false };
        let record = passed(reader);
        let count = reader.enter_map() as usize;
        let body = passed(reader);
        self.fields.clear();
        self.fields.reserve(count);
        reader = read_fields(reader, &mut self.fields.spare_capacity_mut()[..count]);
        // SAFETY: that many have just been written.
        unsafe { self.fields.set_len(count) };
        self.original = Original { entry: &start[..passed(reader)], time, record, body };
        (self.tag, self.time, self.edited) = (tag, time, false);
        (self.kept, self.touched) = (count, UNTOUCHED);
        *entries = reader;
        true
    }

    /// The entry that it came from, if it still equals that.
    #[inline(always)]
    pub(crate) fn unchanged(&self) -> Option<&'a [u8]> {
        (!self.edited && self.time == self.original.time).then_some(self.original.entry)
    }

    /// Appends the event as an entry. Neighbours that are still where they were are copied together.
    #[inline(never)]
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let mut pen = Pen::new(out);
        pen.put(write::entry_header(self.time));
        pen.aside(|out| MAP.header(out, self.fields.len()));
        let Original { entry, body, .. } = self.original;
        let (kept, new) = self.fields.split_at(self.kept);
        let end_of = |field: &Field| end_in(entry, field.value.bytes());
        let (before, rest) = kept.split_at(self.touched.start.min(kept.len()));
        let mut run = body..before.last().map_or(body, end_of);
        if !rest.is_empty() {
            let (touched, after) = rest.split_at(self.touched.end.min(kept.len()) - before.len());
            run = pen.aside(|out| write_touched(touched, entry, run, out));
            run.end = after.last().map_or(run.end, end_of);
        }
        pen.append(&entry[run]);
        for field in new {
            pen.text(field.key);
            pen.append(field.value.bytes());
        }
    }

    /// Notes that the fields at these places no longer follow on from the ones before them.
    #[inline(always)]
    pub(super) fn touch(&mut self, places: Range<usize>) {
        self.edited = true;
        if places.start < self.kept {
            self.touched = self.touched.start.min(places.start)..self.touched.end.max(places.end);
        }
    }
}

/// On its own, this loop keeps its values in registers.
#[inline(never)]
fn read_fields<'a>(mut reader: Reader<'a>, slots: &mut [MaybeUninit<Field<'a>>]) -> Reader<'a> {
    for slot in slots {
        slot.write(Field { key: reader.key(), value: reader.raw() });
    }
    reader
}

/// Where these bytes start in the entry. What an edit has written lies in the arena, and so outside.
#[inline(always)]
fn start_in(entry: &[u8], bytes: &[u8]) -> usize {
    bytes.as_ptr().addr().wrapping_sub(entry.as_ptr().addr())
}

#[inline(always)]
fn end_in(entry: &[u8], bytes: &[u8]) -> usize {
    start_in(entry, bytes).wrapping_add(bytes.len())
}

/// Writes a run of the entry's bytes and then the fields, but for a last run, which it returns.
#[inline(never)]
fn write_touched(
    fields: &[Field],
    entry: &[u8],
    mut run: Range<usize>,
    out: &mut Vec<u8>,
) -> Range<usize> {
    let mut pen = Pen::new(out);
    for field in fields {
        let (key, value) = (field.key.as_bytes(), field.value.bytes());
        let is_original = start_in(entry, key) < entry.len();
        // Only the key's header fits in a gap of two bytes, since a field takes two more.
        if !is_original || start_in(entry, key).wrapping_sub(run.end) > 2 {
            pen.append(&entry[run]);
            pen.text(field.key);
            run = if is_original { end_in(entry, key)..0 } else { 0..0 };
        }
        if is_original && start_in(entry, value) == end_in(entry, key) {
            run.end = end_in(entry, value);
        } else {
            pen.append(if is_original { &entry[run.start..end_in(entry, key)] } else { &[] });
            pen.append(value);
            run = 0..0;
        }
    }
    run
}
