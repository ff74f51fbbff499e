//! Other programs' msgpack, made into events.
//!
//! A valid record is checked once and copied as bytes. Any other is repaired so that nothing in it
//! is lost, or else handed back whole.

use crate::time::TimeReader;
use crate::{Builder, Invalid, Record, Time, Value};
use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;
use weir_record::write::{ARRAY, MAP};
use weir_record::{Encode, Token, split_record, token};

/// The field that holds the metadata which Fluent Bit sends beside a record.
const METADATA: &str = "_metadata";
/// The seconds of the entries with which Fluent Bit starts and ends a group of events.
const GROUP_START: u32 = u32::MAX;
const GROUP_END: u32 = u32::MAX - 1;

/// Why a value gave no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("an entry is not [time, record]")]
    NotAnEntry,
    #[error("an entry's time is not one from 1970 to 2106")]
    Time,
    #[error("a map's key is an array, a map or an extension")]
    Key,
}

/// A value that gave no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bad<'a> {
    /// All of it. If it is malformed or cut short, all that follows it too.
    pub bytes: &'a [u8],
    pub fault: Fault,
}

/// How long the first value of some bytes is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Whole(usize),
    /// It goes on past the bytes.
    AtLeast(u64),
    Malformed,
}

/// Finds the end of a value that arrives in pieces, and looks at no token twice.
pub struct Scanner {
    at: usize,
    /// The values that have been announced and not yet seen.
    awaited: u64,
}

impl Default for Scanner {
    fn default() -> Scanner {
        Scanner { at: 0, awaited: 1 }
    }
}

impl Scanner {
    /// Until a value is whole, each call's bytes must start with those of the one before.
    #[inline]
    pub fn scan(&mut self, bytes: &[u8]) -> Extent {
        let (mut rest, mut awaited) = (&bytes[self.at..], self.awaited);
        while awaited > 0 {
            let before = rest;
            let children = match token(&mut rest) {
                Some(Token::Array(len)) => len.into(),
                Some(Token::Map(len)) => 2 * u64::from(len),
                Some(_) => 0,
                None => {
                    *self = Scanner { at: bytes.len() - before.len(), awaited };
                    let announced = match *before {
                        [0xc1, ..] => return Extent::Malformed,
                        [0xc6 | 0xc9 | 0xdb, a, b, c, d, ..] => u32::from_be_bytes([a, b, c, d]),
                        _ => 0,
                    };
                    let token = u64::from(announced).max(before.len() as u64);
                    return Extent::AtLeast(awaited.saturating_add(self.at as u64 + token));
                }
            };
            awaited = (awaited - 1).saturating_add(children);
        }
        *self = Scanner::default();
        Extent::Whole(bytes.len() - rest.len())
    }
}

/// Takes one whole value.
#[inline]
pub(crate) fn take<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    match Scanner::default().scan(rest) {
        Extent::Whole(len) => rest.split_off(..len),
        _ => None,
    }
}

/// Takes a string or a binary value, which senders use interchangeably.
pub(crate) fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    match token(rest)? {
        Token::Str(bytes) | Token::Bin(bytes) => Some(bytes),
        _ => None,
    }
}

/// The encoded value of a key in the map that the bytes start with.
pub(crate) fn lookup<'a>(mut map: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let Token::Map(len) = token(&mut map)? else { return None };
    let mut fields = (0..len).map_while(|_| Some((take(&mut map)?, take(&mut map)?)));
    fields.find_map(|(mut name, value)| (take_bytes(&mut name)? == key.as_bytes()).then_some(value))
}

/// Whether the bytes start with an empty map, which Fluent Bit writes with the longest header.
#[inline]
fn is_empty_map(bytes: &[u8]) -> bool {
    matches!(bytes, [0x80, ..] | [0xde, 0, 0, ..] | [0xdf, 0, 0, 0, 0, ..])
}

/// Runs a reader. After a fault, steps over the value at which it started.
#[inline(always)]
fn or_skip<'a>(
    rest: &mut &'a [u8],
    read: impl FnOnce(&mut &'a [u8]) -> Result<(), Fault>,
) -> Result<(), Bad<'a>> {
    let start = *rest;
    read(rest).map_err(|fault| {
        *rest = start;
        match take(rest) {
            Some(bytes) => Bad { bytes, fault },
            None => Bad { bytes: std::mem::take(rest), fault: Invalid::Malformed.into() },
        }
    })
}

/// Takes one value, and adds its event if it is `[time, record]` or `[[time, metadata], record]`.
#[inline]
pub fn read_entry<'a>(rest: &mut &'a [u8], now: Time, out: &mut Builder) -> Result<(), Bad<'a>> {
    or_skip(rest, |rest| {
        let Some(Token::Array(2)) = token(rest) else { return Err(Fault::NotAnEntry) };
        let mut metadata = None;
        let time = match token(rest) {
            Some(Token::Array(2)) => {
                let time = time_of(token(rest), now)?;
                metadata = Some(take(rest).ok_or(Invalid::Malformed)?);
                match time.seconds() {
                    GROUP_END if metadata.is_some_and(is_empty_map) && is_empty_map(rest) => {
                        take(rest);
                        return Ok(());
                    }
                    GROUP_START | GROUP_END => now,
                    _ => time,
                }
            }
            first => time_of(first, now)?,
        };
        add(rest, metadata, |_| time, out)
    })
}

/// Takes one value, and adds its event if it is a map.
pub fn read_record<'a>(
    rest: &mut &'a [u8],
    time: impl FnOnce(Record) -> Time,
    out: &mut Builder,
) -> Result<(), Bad<'a>> {
    or_skip(rest, |rest| add(rest, None, time, out))
}

/// A run of records and entries, which may also stand in arrays.
pub struct Values<'a> {
    rest: &'a [u8],
    /// How many items are left of the array that has been entered.
    items: u32,
}

impl<'a> Values<'a> {
    pub fn new(bytes: &'a [u8]) -> Values<'a> {
        Values { rest: bytes, items: 0 }
    }

    /// Adds the next event, if any value is left. `time` gives that of a bare record.
    pub fn read(
        &mut self,
        now: Time,
        time: impl FnOnce(Record) -> Time,
        out: &mut Builder,
    ) -> Option<Result<(), Bad<'a>>> {
        let is_map = |mut bytes: &[u8]| matches!(token(&mut bytes), Some(Token::Map(_)));
        let is_entry = |mut pair: &[u8]| !is_map(pair) && take(&mut pair).is_some() && is_map(pair);
        while self.items == 0 {
            let mut inside = self.rest;
            match token(&mut inside) {
                Some(Token::Array(len)) if len != 2 || !is_entry(inside) => {
                    (self.rest, self.items) = (inside, len)
                }
                _ if self.rest.is_empty() => return None,
                _ => self.items = 1,
            }
        }
        let result = match is_map(self.rest) {
            true => read_record(&mut self.rest, time, out),
            false => read_entry(&mut self.rest, now, out),
        };
        // An array that is cut short gives one fault, whatever length it announced.
        let is_malformed = result.is_err_and(|bad| bad.fault == Invalid::Malformed.into());
        self.items = if is_malformed { 0 } else { self.items - 1 };
        Some(result)
    }
}

/// The instant that a token stands for. Senders write 0 or nil for "now".
#[inline(always)]
pub(crate) fn time_of(token: Option<Token<&[u8]>>, now: Time) -> Result<Time, Fault> {
    match token {
        Some(Token::Ext(0, &[a, b, c, d, e, f, g, h])) => {
            Time::new(u32::from_be_bytes([a, b, c, d]).into(), u32::from_be_bytes([e, f, g, h]))
        }
        other => other.and_then(|other| other_time(other, now)),
    }
    .ok_or(Fault::Time)
}

fn other_time(token: Token<&[u8]>, now: Time) -> Option<Time> {
    let epoch = |value| TimeReader::new(jiff::tz::TimeZone::UTC).read(value, now);
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    match token {
        Token::Nil | Token::Int(0) => Some(now),
        Token::Int(seconds) => Time::new(seconds, 0).or_else(|| epoch(Value::Int(seconds))),
        Token::Float32(seconds) => other_time(Token::Float(seconds.into()), now),
        Token::Float(seconds) => epoch(Value::Float(seconds)).or_else(|| {
            let exact = std::time::Duration::try_from_secs_f64(seconds).ok()?;
            Time::new(exact.as_secs().try_into().ok()?, exact.subsec_nanos())
        }),
        // Msgpack's own timestamp, in its three sizes.
        Token::Ext(-1, bytes) => match bytes.len() {
            4 => Time::new(number(bytes) as i64, 0),
            8 => Time::new((number(bytes) & ((1 << 34) - 1)) as i64, (number(bytes) >> 34) as u32),
            12 => Time::new(number(&bytes[4..]) as i64, number(&bytes[..4]) as u32),
            _ => None,
        },
        _ => None,
    }
}

/// Takes a record, and adds its event.
#[inline(always)]
pub(crate) fn add(
    rest: &mut &[u8],
    metadata: Option<&[u8]>,
    time: impl FnOnce(Record) -> Time,
    out: &mut Builder,
) -> Result<(), Fault> {
    let limits = out.limits();
    let metadata = metadata.filter(|metadata| *metadata != [0xc0] && !is_empty_map(metadata));
    let repaired;
    let record = match split_record(rest, limits.depth, out.keys()) {
        Ok((record, after)) if metadata.is_none() => {
            *rest = after;
            record
        }
        _ => {
            let bytes = take(rest).ok_or(Invalid::Malformed)?;
            if bytes.len() + metadata.map_or(0, <[u8]>::len) > limits.entry_size() {
                return Err(Invalid::TooLarge.into());
            }
            repaired = repair_record(bytes, metadata, limits.depth)?;
            split_record(&repaired, limits.depth, out.keys())?.0
        }
    };
    Ok(out.push_raw(time(record.reader().peek_record()), record)?)
}

#[cold]
fn repair_record(
    mut bytes: &[u8],
    metadata: Option<&[u8]>,
    depth: usize,
) -> Result<Vec<u8>, Fault> {
    let Some(Token::Map(len)) = token(&mut bytes) else { return Err(Invalid::NotAMap.into()) };
    let mut fields = Fields::read(&mut bytes, len, depth)?;
    if let Some(mut metadata) = metadata {
        fields.add(METADATA.into(), &mut metadata, depth - 1)?;
    }
    let mut out = Vec::new();
    fields.write(&mut out);
    Ok(out)
}

fn repair(rest: &mut &[u8], depth: usize, out: &mut Vec<u8>) -> Result<(), Fault> {
    let start = *rest;
    match token(rest).ok_or(Invalid::Malformed)? {
        Token::Str(bytes) => text(bytes).encode(out),
        Token::Map(len) => Fields::read(rest, len, depth)?.write(out),
        Token::Array(len) => {
            let depth = depth.checked_sub(1).ok_or(Invalid::TooDeep)?;
            ARRAY.header(out, len as usize);
            (0..len).try_for_each(|_| repair(rest, depth, out))?;
        }
        _ => out.extend_from_slice(&start[..start.len() - rest.len()]),
    }
    Ok(())
}

/// The bytes as text, with `\xE9` for each that is not UTF-8. As a binary value they would get
/// past every filter that masks text.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02X}"));
        }
        text.into()
    })
}

/// A map that is being repaired.
#[derive(Default)]
struct Fields<'a> {
    /// Each key once, with where its values are in `values`.
    fields: Vec<(Cow<'a, str>, Vec<Range<usize>>)>,
    places: HashMap<Cow<'a, str>, usize>,
    values: Vec<u8>,
}

impl<'a> Fields<'a> {
    fn read(rest: &mut &'a [u8], len: u32, depth: usize) -> Result<Fields<'a>, Fault> {
        let depth = depth.checked_sub(1).ok_or(Invalid::TooDeep)?;
        let mut fields = Fields::default();
        for _ in 0..len {
            let key = match token(rest).ok_or(Invalid::Malformed)? {
                Token::Str(bytes) | Token::Bin(bytes) => text(bytes),
                Token::Nil => "null".into(),
                Token::Bool(key) => key.to_string().into(),
                Token::Int(key) => key.to_string().into(),
                Token::BigInt(key) => key.to_string().into(),
                Token::Float32(key) => format!("{key:?}").into(),
                Token::Float(key) => format!("{key:?}").into(),
                Token::Ext(..) | Token::Array(_) | Token::Map(_) => return Err(Fault::Key),
            };
            fields.add(key, rest, depth)?;
        }
        Ok(fields)
    }

    fn add(&mut self, key: Cow<'a, str>, rest: &mut &[u8], depth: usize) -> Result<(), Fault> {
        let start = self.values.len();
        repair(rest, depth, &mut self.values)?;
        let place = *self.places.entry(key.clone()).or_insert(self.fields.len());
        if place == self.fields.len() {
            self.fields.push((key, Vec::new()));
        }
        self.fields[place].1.push(start..self.values.len());
        Ok(())
    }

    /// A key that came with different values gets an array of them.
    fn write(&self, out: &mut Vec<u8>) {
        MAP.header(out, self.fields.len());
        let value = |range: &Range<usize>| &self.values[range.clone()];
        for (key, ranges) in &self.fields {
            key.encode(out);
            if ranges.iter().all(|range| value(range) == value(&ranges[0])) {
                out.extend_from_slice(value(&ranges[0]));
            } else {
                ARRAY.header(out, ranges.len());
                ranges.iter().for_each(|range| out.extend_from_slice(value(range)));
            }
        }
    }
}
