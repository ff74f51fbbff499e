use crate::{Error, Result, de};
use bumpalo::Bump;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use weir_record::write::{self, MAP};
use weir_record::{Encode, Entries, Entry, Field, Limits, Path, Raw, Record, Time, Value};

/// Holds what edits write, for the length of one call. Since that outlives the event, a value
/// that was read stays usable while the event is changed.
#[derive(Default)]
pub(crate) struct Arena {
    bump: Bump,
    scratch: RefCell<Vec<u8>>,
}

impl Arena {
    pub fn reset(&mut self) {
        self.bump.reset();
    }

    #[inline]
    fn encode(&self, value: impl Encode) -> Raw<'_> {
        let mut scratch = self.scratch.borrow_mut();
        scratch.clear();
        value.encode(&mut scratch);
        // SAFETY: `Encode` writes one valid value.
        unsafe { Raw::trusted(self.bump.alloc_slice_copy(&scratch)) }
    }

    /// A map of fields whose keys are distinct.
    fn map(&self, fields: &[Field]) -> Raw<'_> {
        let mut bytes = Vec::new();
        MAP.header(&mut bytes, fields.len());
        for field in fields {
            field.key.encode(&mut bytes);
            field.value.encode(&mut bytes);
        }
        // SAFETY: that is one map, of strings and valid values.
        unsafe { Raw::trusted(self.bump.alloc_slice_copy(&bytes)) }
    }
}

/// One event: a tag, a time and a record.
pub struct Event<'a> {
    arena: &'a Arena,
    tag: &'a str,
    time: Time,
    fields: Vec<Field<'a>>,
    /// The entry that it came from, and whether the record still equals that one's.
    original: Option<Entry<'a>>,
    edited: bool,
    pub(crate) emitted: Vec<Event<'a>>,
}

impl<'a> Event<'a> {
    pub(crate) fn new(arena: &'a Arena, tag: &'a str, time: Time) -> Event<'a> {
        Event {
            arena,
            tag,
            time,
            fields: Vec::new(),
            original: None,
            edited: true,
            emitted: Vec::new(),
        }
    }

    /// Becomes the next of the entries, if there is one.
    #[inline]
    pub(crate) fn load(&mut self, tag: &'a str, entries: &mut Entries<'a>) -> bool {
        self.fields.clear();
        self.original = entries.next_with(|field| self.fields.push(field));
        let Some(entry) = self.original else { return false };
        (self.tag, self.time, self.edited) = (tag, entry.time, false);
        true
    }

    /// Appends the event as an entry.
    #[inline]
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&write::entry_header(self.time));
        let original = self.original.map_or(&[][..], |entry| entry.raw_record().bytes());
        if !self.edited {
            return out.extend_from_slice(original);
        }
        MAP.header(out, self.fields.len());
        // Neighbours that are still where they were are copied together. Offsets are wrapping
        // differences of addresses, so what lies in the arena gets one outside the original.
        let offset = |bytes: &[u8]| bytes.as_ptr().addr().wrapping_sub(original.as_ptr().addr());
        let mut run = 0..0;
        for field in &self.fields {
            let (key, value) = (field.key.as_bytes(), field.value.bytes());
            let (key_at, value_at) = (offset(key), offset(value));
            let in_place = value_at < original.len()
                && key_at.wrapping_add(key.len()) == value_at
                && key.len() < 32
                && original.get(key_at.wrapping_sub(1)) == Some(&(0xa0 | key.len() as u8));
            if in_place && key_at - 1 == run.end {
                run.end = value_at + value.len();
                continue;
            }
            if !run.is_empty() {
                out.extend_from_slice(&original[run]);
            }
            run = if in_place {
                key_at - 1..value_at + value.len()
            } else {
                field.key.encode(out);
                field.value.encode(out);
                0..0
            };
        }
        if !run.is_empty() {
            out.extend_from_slice(&original[run]);
        }
    }

    /// The tag that it is routed by.
    #[inline]
    pub fn tag(&self) -> &'a str {
        self.tag
    }

    /// Gives it another tag: at most 1,024 bytes, with no control characters.
    pub fn set_tag(&mut self, tag: &str) {
        self.tag = self.arena.bump.alloc_str(tag);
    }

    /// When it happened.
    #[inline]
    pub fn time(&self) -> Time {
        self.time
    }

    /// Changes its time. No field changes with it.
    #[inline]
    pub fn set_time(&mut self, time: Time) {
        self.time = time;
    }

    /// Its fields, in order.
    pub fn fields(&self) -> &[Field<'a>] {
        &self.fields
    }

    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        // Most keys differ in length or in their last byte, which saves a call to compare them.
        let last = key.as_bytes().last();
        let fits = |other: &str| {
            other.len() == key.len() && other.as_bytes().last() == last && other == key
        };
        self.fields.iter().position(|field| fits(field.key))
    }

    /// A field's value, still encoded, which is the cheapest way to copy it.
    #[inline]
    pub fn raw(&self, key: &str) -> Option<Raw<'a>> {
        self.position(key).map(|at| self.fields[at].value)
    }

    /// A field's value.
    #[inline]
    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        self.raw(key).map(Raw::value)
    }

    /// Whether it has this field.
    #[inline]
    pub fn has(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    /// A field's value, if it is text.
    #[inline]
    pub fn str(&self, key: &str) -> Option<&'a str> {
        self.get(key)?.as_str()
    }

    /// A field's value, if it is an integer.
    #[inline]
    pub fn int(&self, key: &str) -> Option<i64> {
        self.get(key)?.as_int()
    }

    /// A field's value, if it is any number.
    #[inline]
    pub fn float(&self, key: &str) -> Option<f64> {
        self.get(key)?.as_float()
    }

    /// A field's value, if it is a boolean.
    #[inline]
    pub fn bool(&self, key: &str) -> Option<bool> {
        self.get(key)?.as_bool()
    }

    /// A field's text, or an error that says what is there instead.
    #[inline]
    pub fn require_str(&self, key: &str) -> Result<&'a str> {
        self.str(key).ok_or_else(|| self.lacks(key, "text"))
    }

    /// A field's integer, or an error that says what is there instead.
    #[inline]
    pub fn require_int(&self, key: &str) -> Result<i64> {
        self.int(key).ok_or_else(|| self.lacks(key, "an integer"))
    }

    /// A field's number, or an error that says what is there instead.
    #[inline]
    pub fn require_float(&self, key: &str) -> Result<f64> {
        self.float(key).ok_or_else(|| self.lacks(key, "a number"))
    }

    #[cold]
    fn lacks(&self, key: &str, wanted: &str) -> Error {
        match self.get(key) {
            Some(value) => Error::new(format_args!("`{key}` is {}, not {wanted}", value.kind())),
            None => Error::new(format_args!("the event has no field `{key}`")),
        }
    }

    /// Sets a field. One that exists keeps its place, and a new one comes last.
    #[inline]
    pub fn set(&mut self, key: &str, value: impl Encode) {
        self.set_raw(key, self.arena.encode(value));
    }

    #[inline]
    fn set_raw(&mut self, key: &str, value: Raw<'a>) {
        match self.position(key) {
            Some(at) => self.fields[at].value = value,
            None => self.fields.push(Field { key: self.arena.bump.alloc_str(key), value }),
        }
        self.edited = true;
    }

    /// Removes a field, and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<Raw<'a>> {
        let at = self.position(key)?;
        self.edited = true;
        Some(self.fields.remove(at).value)
    }

    /// Keeps only the fields for which `keep` is true.
    pub fn retain(&mut self, keep: impl FnMut(&Field<'a>) -> bool) {
        self.fields.retain(keep);
        self.edited = true;
    }

    /// A nested field's value, still encoded.
    #[inline]
    pub fn raw_at(&self, path: &Path) -> Option<Raw<'a>> {
        let (first, rest) = path.split();
        self.raw(first)?.descend(rest)
    }

    /// A nested field's value.
    #[inline]
    pub fn get_at(&self, path: &Path) -> Option<Value<'a>> {
        self.raw_at(path).map(Raw::value)
    }

    /// Sets a nested field, making the maps on the way. It fails if something else is in the way.
    #[inline]
    pub fn set_at(&mut self, path: &Path, value: impl Encode) -> Result<()> {
        let (first, rest) = path.split();
        let mut value = self.arena.encode(value);
        if !rest.is_empty() {
            let blocked =
                || Error::new(format_args!("cannot set `{path}` inside a value that is not a map"));
            value = self.rebuilt(self.raw(first), rest, Some(value)).ok_or_else(blocked)?;
        }
        self.set_raw(first, value);
        Ok(())
    }

    /// Removes a nested field, and returns its value.
    pub fn remove_at(&mut self, path: &Path) -> Option<Raw<'a>> {
        let (first, rest) = path.split();
        if rest.is_empty() {
            return self.remove(first);
        }
        let removed = self.raw_at(path)?;
        self.set_raw(first, self.rebuilt(self.raw(first), rest, None)?);
        Some(removed)
    }

    /// A copy of a map, with the field that `keys` lead to set or removed.
    fn rebuilt(
        &self,
        map: Option<Raw<'a>>,
        keys: &[String],
        value: Option<Raw<'a>>,
    ) -> Option<Raw<'a>> {
        let (key, rest) = keys.split_first()?;
        let mut fields: Vec<Field> = match map {
            Some(map) => map.value().as_map()?.fields().collect(),
            None => Vec::new(),
        };
        let at = fields.iter().position(|field| field.key == key);
        let value = match rest {
            [] => value,
            _ => Some(self.rebuilt(at.map(|at| fields[at].value), rest, value)?),
        };
        match (at, value) {
            (Some(at), Some(value)) => fields[at].value = value,
            (None, Some(value)) => fields.push(Field { key, value }),
            (at, None) => _ = fields.remove(at?),
        }
        Some(self.arena.map(&fields))
    }

    /// The whole record, as it is now.
    pub fn record(&self) -> Record<'a> {
        self.raw_record().reader().peek_record()
    }

    fn raw_record(&self) -> Raw<'a> {
        match self.original {
            Some(entry) if !self.edited => entry.raw_record(),
            _ => self.arena.map(&self.fields),
        }
    }

    /// The record as a serde type, which may borrow its text.
    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T> {
        Ok(de::event(self.raw_record())?)
    }

    /// Replaces the whole record with a serde type that serialises as a map.
    pub fn replace(&mut self, record: &impl Serialize) -> Result<()> {
        self.fields = self.serialized(record)?.fields().collect();
        self.edited = true;
        Ok(())
    }

    /// Sets each field of a serde type that serialises as a map, and leaves the others alone.
    pub fn merge(&mut self, fields: &impl Serialize) -> Result<()> {
        for field in self.serialized(fields)?.fields() {
            self.set_raw(field.key, field.value);
        }
        Ok(())
    }

    fn serialized(&self, value: &impl Serialize) -> Result<Record<'a>> {
        let bytes = self.arena.bump.alloc_slice_copy(&rmp_serde::to_vec_named(value)?);
        Ok(weir_record::validate_record(bytes, Limits::WIDEST)?.reader().peek_record())
    }

    /// An event with this one's tag and time, and no fields.
    pub fn blank(&self) -> Event<'a> {
        Event::new(self.arena, self.tag, self.time)
    }

    /// An event with this one's tag, time and fields.
    pub fn copy(&self) -> Event<'a> {
        Event { fields: self.fields.clone(), emitted: Vec::new(), ..*self }
    }

    /// Passes on another event after this one, also if this one is dropped. Nothing is passed on
    /// if the filter fails or rejects this one.
    pub fn emit(&mut self, mut event: Event<'a>) {
        let more = std::mem::take(&mut event.emitted);
        self.emitted.push(event);
        self.emitted.extend(more);
    }
}
