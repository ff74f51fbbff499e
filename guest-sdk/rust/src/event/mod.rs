mod entry;

use crate::arena::Arena;
use crate::{Error, Result, de};
use entry::{Original, UNTOUCHED};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use weir_record::{
    Encode, Field, Limits, Path, Raw, Record, Time, Value, is_same, validate_record,
};

/// One event: a tag, a time and a record.
pub struct Event<'a> {
    arena: &'a Arena,
    tag: &'a str,
    time: Time,
    fields: Vec<Field<'a>>,
    original: Original<'a>,
    /// Whether the record may differ from the original's.
    edited: bool,
    /// How many of the first fields may be the original's. The others are new.
    kept: usize,
    /// Holds each of those that has changed, or that follows one that has changed or gone.
    touched: Range<usize>,
    pub(crate) emitted: Vec<Event<'a>>,
}

impl<'a> Event<'a> {
    pub(crate) fn new(arena: &'a Arena, tag: &'a str, time: Time) -> Event<'a> {
        Event {
            arena,
            tag,
            time,
            fields: Vec::new(),
            original: Original::default(),
            edited: true,
            kept: 0,
            touched: UNTOUCHED,
            emitted: Vec::new(),
        }
    }

    /// The tag that it is routed by.
    #[inline]
    pub fn tag(&self) -> &'a str {
        self.tag
    }

    /// Gives it another tag: at most 1,024 bytes, with no control characters.
    pub fn set_tag(&mut self, tag: &str) {
        self.tag = self.arena.text(tag);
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
    #[inline]
    pub fn fields(&self) -> &[Field<'a>] {
        &self.fields
    }

    #[inline(always)]
    fn position(&self, key: &str) -> Option<usize> {
        position(&self.fields, key)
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

    #[inline(always)]
    fn set_raw(&mut self, key: &str, value: Raw<'a>) {
        match self.position(key) {
            Some(at) => self.replace_value(at, value),
            None => self.push(Field { key: self.arena.text(key), value }),
        }
    }

    #[inline(always)]
    fn replace_value(&mut self, at: usize, value: Raw<'a>) {
        self.fields[at].value = value;
        self.touch(at..at + 2);
    }

    #[inline(always)]
    fn push(&mut self, field: Field<'a>) {
        self.fields.push(field);
        self.edited = true;
    }

    /// Sets each field of a map, which is faster than setting them one by one. With
    /// `preserve_existing`, it only adds those that the event lacks. It fails on any other value.
    pub fn set_all(&mut self, map: Raw, preserve_existing: bool) -> Result<()> {
        // SAFETY: it is a copy of a value.
        let value = unsafe { Raw::trusted(self.arena.bytes(map.bytes())) }.value();
        let wrong = || Error::new(format_args!("a map is needed, not {}", value.kind()));
        // The map's keys are distinct, so none need be looked for among those that it adds.
        let own = self.fields.len();
        for field in value.as_map().ok_or_else(wrong)?.fields() {
            match position(&self.fields[..own], field.key) {
                Some(_) if preserve_existing => {}
                Some(at) => self.replace_value(at, field.value),
                None => self.push(field),
            }
        }
        Ok(())
    }

    /// Removes a field, and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<Raw<'a>> {
        let at = self.position(key)?;
        self.touch(at..at + 1);
        self.kept -= usize::from(at < self.kept);
        Some(self.fields.remove(at).value)
    }

    /// Keeps only the fields for which `keep` is true.
    pub fn retain(&mut self, keep: impl FnMut(&Field<'a>) -> bool) {
        let count = self.fields.len();
        self.fields.retain(keep);
        if self.fields.len() < count {
            (self.edited, self.kept, self.touched) = (true, self.fields.len(), 0..usize::MAX);
        }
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
        let at = position(&fields, key);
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
        if self.edited {
            return self.arena.map(&self.fields);
        }
        // SAFETY: an event that is not edited has been loaded, and its entry ends with its record.
        unsafe { Raw::trusted(&self.original.entry[self.original.record..]) }
    }

    /// The record as a serde type, which may borrow its text.
    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T> {
        Ok(de::event(self.raw_record())?)
    }

    /// Replaces the whole record with a serde type that serialises as a map.
    pub fn replace(&mut self, record: &impl Serialize) -> Result<()> {
        let bytes = rmp_serde::to_vec_named(record)?;
        let record = validate_record(&bytes, Limits::WIDEST)?;
        self.retain(|_| false);
        self.set_all(record, false)
    }

    /// Sets each field of a serde type that serialises as a map, and leaves the others alone.
    pub fn merge(&mut self, fields: &impl Serialize) -> Result<()> {
        self.set_all(validate_record(&rmp_serde::to_vec_named(fields)?, Limits::WIDEST)?, false)
    }

    /// An event with this one's tag and time, and no fields.
    pub fn blank(&self) -> Event<'a> {
        Event::new(self.arena, self.tag, self.time)
    }

    /// An event with this one's tag, time and fields.
    pub fn copy(&self) -> Event<'a> {
        Event {
            fields: self.fields.clone(),
            touched: self.touched.clone(),
            emitted: Vec::new(),
            ..*self
        }
    }

    /// Passes on another event after this one, also if this one is dropped. Nothing is passed on
    /// if the filter fails or rejects this one.
    pub fn emit(&mut self, mut event: Event<'a>) {
        let more = std::mem::take(&mut event.emitted);
        self.emitted.push(event);
        self.emitted.extend(more);
    }
}

#[inline(always)]
fn position(fields: &[Field], key: &str) -> Option<usize> {
    fields.iter().position(|field| is_same(key.as_bytes(), field.key.as_bytes()))
}
