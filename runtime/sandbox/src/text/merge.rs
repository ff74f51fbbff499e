//! Writes a guest's values over an event's own, so that what it left alone keeps its bytes.

use super::Event;
use std::cell::Cell;
use std::collections::HashMap;
use weir_event::record::write::{ARRAY, Binary, MAP};
use weir_event::record::{Array, Encode, Field, Raw, Reader, Record, Token, Value};

/// Up to this many fields are searched one by one.
const FEW: usize = 12;

pub const TOO_MUCH_WORK: &str = "it repeats or nests too much data for one call";

pub type Result<T = ()> = std::result::Result<T, &'static str>;

/// Fields that are looked up by key, in time that does not grow with their number.
#[derive(Default)]
struct Lookup<'a> {
    fields: Vec<(&'a str, Option<Raw<'a>>)>,
    places: Option<HashMap<&'a str, usize>>,
}

impl<'a> Lookup<'a> {
    fn of(fields: impl Iterator<Item = (&'a str, Raw<'a>)>) -> Lookup<'a> {
        let fields: Vec<_> = fields.map(|(key, value)| (key, Some(value))).collect();
        let places = (fields.len() > FEW)
            .then(|| fields.iter().enumerate().map(|(place, (key, _))| (*key, place)).collect());
        Lookup { fields, places }
    }

    fn take(&mut self, key: &str) -> Option<Raw<'a>> {
        let place = match &self.places {
            Some(places) => *places.get(key)?,
            None => self.fields.iter().position(|(other, _)| *other == key)?,
        };
        self.fields[place].1.take()
    }
}

fn pairs(record: Record<'_>) -> impl Iterator<Item = (&str, Raw<'_>)> {
    record.fields().map(|Field { key, value }| (key, value))
}

pub struct Merger<'a> {
    pub marker: &'a str,
    /// The guest cannot tell 5 from 5.0, and sorts keys of digits first.
    pub javascript: bool,
    /// How many more bytes it may pass over. Each level of nesting passes over its content again,
    /// and the guest cannot be interrupted meanwhile.
    pub allowance: Cell<usize>,
}

impl Merger<'_> {
    /// Takes from the allowance, if it has that much.
    fn spend(&self, bytes: usize) -> bool {
        self.allowance.get().checked_sub(bytes).map(|left| self.allowance.set(left)).is_some()
    }

    /// Writes an event's record without the keys in `remove`, and then with the fields in `set`. A field that
    /// it still has keeps its place.
    pub fn patch(
        &self,
        Event { record: mut old, bytes, .. }: Event,
        remove: Option<Array>,
        set: Option<Record>,
        out: &mut Vec<u8>,
    ) -> Result {
        let Token::Map(old_len) = old.token() else { return Err("a record is not a map") };
        let keys = remove.into_iter().flat_map(Array::items);
        let mut remove = Lookup::of(keys.filter_map(|key| Some((key.value().as_str()?, key))));
        let mut set = set.map(|set| Lookup::of(pairs(set))).unwrap_or_default();
        let (start, mut len) = (MAP.open(out), 0);
        // Neighbours that stay as they are, up to the reader, are copied together.
        let at = |reader: &Reader| bytes.len() - reader.rest().len();
        let mut copied = at(&old);
        for _ in 0..old_len {
            let before = at(&old);
            let (key, value) = (old.key(), old.raw());
            let is_removed = remove.take(key).is_some();
            let new = if is_removed { None } else { set.take(key) };
            if is_removed || new.is_some() {
                out.extend_from_slice(&bytes[copied..before]);
                copied = at(&old);
            }
            if let Some(new) = new {
                key.encode(out);
                self.value(new, Some(value), out)?;
            }
            len += usize::from(!is_removed);
        }
        out.extend_from_slice(&bytes[copied..at(&old)]);
        for (key, new) in set.fields {
            let Some(new) = new else { continue };
            key.encode(out);
            self.value(new, None, out)?;
            len += 1;
        }
        MAP.close(out, start, len);
        Ok(())
    }

    /// Writes a value in place of `old`.
    pub fn value(&self, new: Raw, old: Option<Raw>, out: &mut Vec<u8>) -> Result {
        let (start, size) = (out.len(), new.bytes().len() + old.map_or(0, |old| old.bytes().len()));
        match new.value() {
            _ if old == Some(new) => {
                new.encode(out);
                return Ok(());
            }
            Value::Map(_) | Value::Array(_) if !self.spend(size) => return Err(TOO_MUCH_WORK),
            Value::Map(new) => return self.map(new, old.and_then(|old| old.value().as_map()), out),
            Value::Array(new) => return self.array(new, old, out),
            Value::Str(text) if text.starts_with(self.marker) => {
                unmark(&text[self.marker.len()..], out).ok_or("a marked value is malformed")?;
            }
            _ => new.encode(out),
        }
        // SAFETY: one valid value has just been written there.
        let written = unsafe { Raw::trusted(&out[start..]) };
        if let Some(old) = old.filter(|old| self.is_same(written.value(), old.value())) {
            out.truncate(start);
            old.encode(out);
        }
        Ok(())
    }

    fn is_same(&self, new: Value, old: Value) -> bool {
        match (new, old) {
            (Value::Int(new), Value::Int(old)) => new == old,
            (Value::Int(new), Value::Float(old)) => {
                self.javascript && new.unsigned_abs() < 1 << 53 && new as f64 == old
            }
            (Value::Float(new), Value::Float(old)) => {
                new.to_bits() == old.to_bits() || new.is_nan() && old.is_nan()
            }
            (Value::Str(new), Value::Str(old)) => new == old,
            (Value::Bin(new), Value::Bin(old)) => new == old,
            _ => false,
        }
    }

    fn map(&self, new: Record, old: Option<Record>, out: &mut Vec<u8>) -> Result {
        MAP.header(out, new.fields().len());
        let mut field = |key: &str, new, old| {
            key.encode(out);
            self.value(new, old, out)
        };
        let is_digits = |key: &str| !key.is_empty() && key.bytes().all(|b| b.is_ascii_digit());
        let was_reordered =
            |old: &Record| self.javascript && old.fields().any(|field| is_digits(field.key));
        if let Some(old) = old.filter(was_reordered) {
            let mut new = Lookup::of(pairs(new));
            for (key, old) in pairs(old) {
                new.take(key).map_or(Ok(()), |new| field(key, new, Some(old)))?;
            }
            let mut added = new.fields.into_iter().filter_map(|(key, new)| Some((key, new?)));
            return added.try_for_each(|(key, new)| field(key, new, None));
        }
        let mut old = old.map(|old| Lookup::of(pairs(old))).unwrap_or_default();
        pairs(new).try_for_each(|(key, new)| field(key, new, old.take(key)))
    }

    fn array(&self, new: Array, old: Option<Raw>, out: &mut Vec<u8>) -> Result {
        let len = new.items().len();
        ARRAY.header(out, len);
        let Some(Value::Array(old)) = old.map(Raw::value) else {
            return new.items().try_for_each(|item| self.value(item, None, out));
        };
        // Where items were added or removed, those that follow are paired from the end.
        let old_len = old.items().len();
        let alike = new.items().zip(old.items()).take_while(|(new, old)| self.is_alike(*new, *old));
        let head = if len == old_len { len } else { alike.count() };
        let added = std::iter::repeat_n(None, len.saturating_sub(old_len));
        let tail = old.items().skip(head + old_len.saturating_sub(len)).map(Some);
        let paired = old.items().take(head).map(Some).chain(added).chain(tail);
        new.items().zip(paired).try_for_each(|(item, old)| self.value(item, old, out))
    }

    /// Whether an item is probably the old one, judged without looking inside maps and arrays
    /// further than their first level. A wrong guess only loses a float's or a key's spelling.
    fn is_alike(&self, new: Raw, old: Raw) -> bool {
        let shallow = |new: Raw, old: Raw| match (new.value(), old.value()) {
            (Value::Map(_), Value::Map(_)) | (Value::Array(_), Value::Array(_)) => true,
            (Value::Str(text), _) if text.starts_with(self.marker) => true,
            (new_value, old_value) => new == old || self.is_same(new_value, old_value),
        };
        match (new.value(), old.value()) {
            (Value::Map(new), Value::Map(old)) => {
                let mut old = Lookup::of(pairs(old));
                pairs(new).all(|(key, new)| old.take(key).is_none_or(|old| shallow(new, old)))
            }
            (Value::Array(new), Value::Array(old)) => {
                new.items().zip(old.items()).all(|(new, old)| shallow(new, old))
            }
            _ => shallow(new, old),
        }
    }
}

/// Writes the value that the text after a marker stands for.
fn unmark(text: &str, out: &mut Vec<u8>) -> Option<()> {
    match text.split_at_checked(1)? {
        ("i", digits) if digits.starts_with('-') => digits.parse::<i64>().ok()?.encode(out),
        ("i", digits) => digits.parse::<u64>().ok()?.encode(out),
        ("f", number) => number.parse::<f64>().ok()?.encode(out),
        ("b", digits) => Binary(&hex::decode(digits).ok()?).encode(out),
        ("x", digits) => {
            let bytes = hex::decode(digits).ok()?;
            let (kind, data) = bytes.split_first()?;
            Value::Ext(*kind as i8, data).encode(out);
        }
        _ => return None,
    }
    Some(())
}
