//! The check that turns untrusted bytes into a batch or a record.

use crate::read::{entry_header, token};
use crate::{Keys, Raw, Reader, Record, Token};
use std::fmt;

/// The bounds on one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most bytes in a line of input. See [`Limits::entry_size`] for the encoded event.
    pub event_size: usize,
    /// The deepest nesting, with the record itself as 1.
    pub depth: usize,
}

impl Limits {
    /// The loosest limits that a configuration can set. Stored events are within them.
    pub const WIDEST: Limits = Limits { event_size: 256 << 20, depth: 1000 };

    /// The most bytes in an encoded entry. It leaves room for keys and for fields that filters
    /// add, so that a line at the limit is still an event that they may return.
    #[inline]
    pub fn entry_size(self) -> usize {
        self.event_size + (64 << 10)
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { event_size: 4 << 20, depth: 128 }
    }
}

/// Why bytes are not valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    Malformed,
    NotAnEntry,
    NotAMap,
    KeyNotText,
    RepeatedKey,
    NotUtf8,
    TooDeep,
    TooLarge,
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Invalid::Malformed => "the msgpack is malformed or cut short",
            Invalid::NotAnEntry => "an entry is not [EventTime, record]",
            Invalid::NotAMap => "a record is not a map",
            Invalid::KeyNotText => "a map's key is not a string",
            Invalid::RepeatedKey => "a map has the same key twice",
            Invalid::NotUtf8 => "a string is not UTF-8",
            Invalid::TooDeep => "a record is nested deeper than max-depth",
            Invalid::TooLarge => "an event is larger than max-event-size",
        })
    }
}

impl std::error::Error for Invalid {}

/// Checks a run of entries, and counts them.
pub fn validate(mut bytes: &[u8], limits: Limits) -> Result<usize, Invalid> {
    let mut keys = Keys::default();
    let mut count = 0;
    while !bytes.is_empty() {
        let before = bytes.len();
        entry_header(&mut bytes).ok_or(Invalid::NotAnEntry)?;
        bytes = record(bytes, limits.depth, &mut keys)?;
        if before - bytes.len() > limits.entry_size() {
            return Err(Invalid::TooLarge);
        }
        count += 1;
    }
    Ok(count)
}

/// Checks that the bytes are exactly one record.
pub fn validate_record(bytes: &[u8], limits: Limits) -> Result<Raw<'_>, Invalid> {
    if bytes.len() > limits.entry_size() {
        return Err(Invalid::TooLarge);
    }
    match record(bytes, limits.depth, &mut Keys::default())? {
        [] => Ok(Raw { bytes }),
        _ => Err(Invalid::Malformed),
    }
}

/// Checks the record that the bytes start with, but not its size, and returns it and the rest.
#[inline]
pub fn split_record<'a>(
    bytes: &'a [u8],
    depth: usize,
    keys: &mut Keys,
) -> Result<(Raw<'a>, &'a [u8]), Invalid> {
    keys.clear();
    let rest = record(bytes, depth, keys)?;
    Ok((Raw { bytes: &bytes[..bytes.len() - rest.len()] }, rest))
}

/// Each of these returns what follows the value that it checked.
type Rest<'a> = Result<&'a [u8], Invalid>;

#[inline(always)]
fn record<'a>(mut bytes: &'a [u8], depth: usize, keys: &mut Keys) -> Rest<'a> {
    match token(&mut bytes).ok_or(Invalid::Malformed)? {
        Token::Map(len) => map(bytes, len, depth, keys),
        _ => Err(Invalid::NotAMap),
    }
}

fn map<'a>(body: &'a [u8], len: u32, depth: usize, keys: &mut Keys) -> Rest<'a> {
    let depth = depth.checked_sub(1).ok_or(Invalid::TooDeep)?;
    let mut bytes = body;
    let mut scope = keys.open();
    for _ in 0..len {
        let Token::Str(key) = token(&mut bytes).ok_or(Invalid::Malformed)? else {
            return Err(Invalid::KeyNotText);
        };
        text(key)?;
        keys.add(&mut scope, key);
        bytes = value(bytes, depth, keys)?;
    }
    if keys.close(scope) && repeats_a_key(Record { len, body: Reader { rest: body } }) {
        return Err(Invalid::RepeatedKey);
    }
    Ok(bytes)
}

#[cold]
fn repeats_a_key(record: Record) -> bool {
    let mut keys: Vec<&str> = record.fields().map(|field| field.key).collect();
    keys.sort_unstable();
    keys.windows(2).any(|pair| pair[0] == pair[1])
}

fn array<'a>(body: &'a [u8], len: u32, depth: usize, keys: &mut Keys) -> Rest<'a> {
    let depth = depth.checked_sub(1).ok_or(Invalid::TooDeep)?;
    (0..len).try_fold(body, |bytes, _| value(bytes, depth, keys))
}

#[inline(always)]
fn value<'a>(mut bytes: &'a [u8], depth: usize, keys: &mut Keys) -> Rest<'a> {
    match token(&mut bytes).ok_or(Invalid::Malformed)? {
        Token::Str(content) => text(content).map(|()| bytes),
        Token::Array(len) => array(bytes, len, depth, keys),
        Token::Map(len) => map(bytes, len, depth, keys),
        _ => Ok(bytes),
    }
}

#[inline(always)]
fn text(bytes: &[u8]) -> Result<(), Invalid> {
    // Overlapping words cover a short string without a loop over its bytes.
    let all = if let Some(last) = bytes.last_chunk() {
        let words = bytes.as_chunks().0.iter();
        words.fold(u64::from_ne_bytes(*last), |all, word| all | u64::from_ne_bytes(*word))
    } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u32::from_ne_bytes(*head) | u32::from_ne_bytes(*tail)).into()
    } else {
        bytes.iter().fold(0, |all, &byte| all | u64::from(byte))
    };
    if all & 0x8080_8080_8080_8080 == 0 || str::from_utf8(bytes).is_ok() {
        Ok(())
    } else {
        Err(Invalid::NotUtf8)
    }
}
