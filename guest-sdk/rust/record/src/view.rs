//! Borrowed views of valid bytes.

use crate::keys::is_same;
use crate::read::ENTRY_HEADER;
use crate::{Path, Reader, Time, Token};
use std::fmt;

/// The entries of a batch.
#[derive(Clone)]
pub struct Entries<'a> {
    reader: Reader<'a>,
}

impl<'a> Entries<'a> {
    /// Views bytes without checking them.
    ///
    /// # Safety
    /// [`validate`](crate::validate) must accept them, under some limits.
    #[inline]
    pub unsafe fn trusted(bytes: &'a [u8]) -> Entries<'a> {
        Entries { reader: Reader { rest: bytes } }
    }

    /// A reader that stands at the next entry.
    #[inline]
    pub fn reader(&self) -> Reader<'a> {
        self.reader
    }

    /// The next entry, with each of its fields shown to `visit` on the way to its end.
    #[inline(always)]
    pub fn next_with(&mut self, mut visit: impl FnMut(Field<'a>)) -> Option<Entry<'a>> {
        let start = self.reader.rest;
        let time = self.reader.entry()?;
        let mut fields = self.reader.peek_record().fields();
        for field in fields.by_ref() {
            visit(field);
        }
        self.reader = fields.reader;
        Some(Entry { time, bytes: self.reader.since(start) })
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        self.next_with(|_| {})
    }
}

/// One event's time and record.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub time: Time,
    bytes: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Views bytes without checking them. `None` if there are none.
    ///
    /// # Safety
    /// They must be a valid batch of at most one entry.
    #[inline]
    pub unsafe fn trusted(bytes: &'a [u8]) -> Option<Entry<'a>> {
        Some(Entry { time: Reader { rest: bytes }.entry()?, bytes })
    }

    /// The whole entry, as it is encoded.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The record, as it is encoded.
    #[inline]
    pub fn raw_record(&self) -> Raw<'a> {
        Raw { bytes: &self.bytes[ENTRY_HEADER..] }
    }

    /// The record.
    #[inline]
    pub fn record(&self) -> Record<'a> {
        self.raw_record().reader().peek_record()
    }
}

/// The bytes of exactly one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a> {
    pub(crate) bytes: &'a [u8],
}

impl<'a> Raw<'a> {
    /// Views bytes without checking them.
    ///
    /// # Safety
    /// They must be one value of a valid record, such as [`Encode`](crate::Encode) writes.
    #[inline]
    pub unsafe fn trusted(bytes: &'a [u8]) -> Raw<'a> {
        Raw { bytes }
    }

    /// The value, as it is encoded.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// A reader that stands at the value.
    #[inline]
    pub fn reader(self) -> Reader<'a> {
        Reader { rest: self.bytes }
    }

    /// Decodes the value. A container's content stays encoded.
    #[inline(always)]
    pub fn value(self) -> Value<'a> {
        self.reader().short_text().map_or_else(|| self.any_value(), Value::Str)
    }

    #[inline]
    fn any_value(self) -> Value<'a> {
        let mut body = self.reader();
        match body.token() {
            Token::Nil => Value::Nil,
            Token::Bool(value) => Value::Bool(value),
            Token::Int(value) => Value::Int(value),
            Token::BigInt(value) => Value::BigInt(value),
            Token::Float32(value) => Value::Float(value.into()),
            Token::Float(value) => Value::Float(value),
            Token::Str(text) => Value::Str(text),
            Token::Bin(bytes) => Value::Bin(bytes),
            Token::Ext(kind, bytes) => Value::Ext(kind, bytes),
            Token::Array(len) => Value::Array(Array { len, body }),
            Token::Map(len) => Value::Map(Record { len, body }),
        }
    }

    /// The value that `keys` lead to, through nested maps.
    #[inline]
    pub fn descend(self, keys: &[String]) -> Option<Raw<'a>> {
        keys.iter().try_fold(self, |raw, key| raw.value().as_map()?.raw(key))
    }
}

/// A field's value.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Nil,
    Bool(bool),
    Int(i64),
    /// An integer above `i64::MAX`.
    BigInt(u64),
    Float(f64),
    Str(&'a str),
    Bin(&'a [u8]),
    Ext(i8, &'a [u8]),
    Array(Array<'a>),
    Map(Record<'a>),
}

impl<'a> Value<'a> {
    /// The text, if this is a string, or binary that is UTF-8: JSON shows that as text too.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        match self {
            Value::Str(text) => Some(text),
            Value::Bin(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The number, if this is an integer that fits.
    #[inline]
    pub fn as_int(self) -> Option<i64> {
        if let Value::Int(number) = self { Some(number) } else { None }
    }

    /// The nearest float, if this is any number.
    #[inline]
    pub fn as_float(self) -> Option<f64> {
        match self {
            Value::Int(number) => Some(number as f64),
            Value::BigInt(number) => Some(number as f64),
            Value::Float(number) => Some(number),
            _ => None,
        }
    }

    /// The truth value, if this is a boolean.
    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        if let Value::Bool(value) = self { Some(value) } else { None }
    }

    /// The nested record, if this is a map.
    #[inline]
    pub fn as_map(self) -> Option<Record<'a>> {
        if let Value::Map(record) = self { Some(record) } else { None }
    }

    /// What kind of value this is, in words for a message.
    pub fn kind(self) -> &'static str {
        match self {
            Value::Nil => "null",
            Value::Bool(_) => "a boolean",
            Value::Int(_) => "an integer",
            Value::BigInt(_) => "an integer above 2^63",
            Value::Float(_) => "a float",
            Value::Str(_) => "text",
            Value::Bin(_) | Value::Ext(..) => "binary",
            Value::Array(_) => "an array",
            Value::Map(_) => "a map",
        }
    }
}

/// The items of an array.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    pub(crate) len: u32,
    pub(crate) body: Reader<'a>,
}

impl<'a> Array<'a> {
    /// Each item, still encoded.
    pub fn items(self) -> impl ExactSizeIterator<Item = Raw<'a>> {
        let mut reader = self.body;
        (0..self.len).map(move |_| reader.raw())
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.items().map(Raw::value)).finish()
    }
}

/// A map from distinct string keys to values, in order.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub(crate) len: u32,
    pub(crate) body: Reader<'a>,
}

impl<'a> Record<'a> {
    /// The fields, in order.
    #[inline]
    pub fn fields(self) -> Fields<'a> {
        Fields { left: self.len, reader: self.body }
    }

    /// A field's value, still encoded.
    #[inline]
    pub fn raw(self, key: &str) -> Option<Raw<'a>> {
        let mut reader = self.body;
        for _ in 0..self.len {
            if is_same(reader.key().as_bytes(), key.as_bytes()) {
                return Some(reader.raw());
            }
            reader.raw();
        }
        None
    }

    /// A field's value.
    #[inline]
    pub fn get(self, key: &str) -> Option<Value<'a>> {
        self.raw(key).map(Raw::value)
    }

    /// The value that a path leads to, still encoded.
    #[inline]
    pub fn raw_at(self, path: &Path) -> Option<Raw<'a>> {
        let (first, rest) = path.split();
        self.raw(first)?.descend(rest)
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.fields().map(|field| (field.key, field.value.value()))).finish()
    }
}

/// A key and its value.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub key: &'a str,
    pub value: Raw<'a>,
}

/// The fields of a [`Record`].
#[derive(Clone)]
pub struct Fields<'a> {
    left: u32,
    reader: Reader<'a>,
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        self.left = self.left.checked_sub(1)?;
        Some(Field { key: self.reader.key(), value: self.reader.raw() })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left as usize, Some(self.left as usize))
    }
}

impl ExactSizeIterator for Fields<'_> {}
