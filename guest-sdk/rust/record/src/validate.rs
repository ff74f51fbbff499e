//! The check that turns untrusted bytes into a batch or a record.

use crate::read::{SCALAR_SIZES, entry_header, token};
use crate::recall::{first_bytes, words};
use crate::{KeyHash, Keys, Raw, Reader, Record, Token};
use std::fmt;

const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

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
    let rest = record(bytes, depth, keys)?;
    Ok((Raw { bytes: &bytes[..bytes.len() - rest.len()] }, rest))
}

/// Each of these returns what follows the value that it checked.
type Rest<'a> = Result<&'a [u8], Invalid>;

#[inline(always)]
fn record<'a>(mut bytes: &'a [u8], depth: usize, keys: &mut Keys) -> Rest<'a> {
    keys.clear();
    match token(&mut bytes).ok_or(Invalid::Malformed)? {
        Token::Map(len) => map(bytes, len, depth, keys),
        _ => Err(Invalid::NotAMap),
    }
}

fn map<'a>(body: &'a [u8], len: u32, depth: usize, keys: &mut Keys) -> Rest<'a> {
    let depth = depth.checked_sub(1).ok_or(Invalid::TooDeep)?;
    let mut bytes = body;
    let scope = keys.open();
    for _ in 0..len {
        bytes = key(bytes, keys)?;
        bytes = value(bytes, depth, keys)?;
    }
    if keys.close(scope) && repeats_a_key(Record { len, body: Reader { rest: body } }) {
        return Err(Invalid::RepeatedKey);
    }
    Ok(bytes)
}

#[inline(always)]
fn key<'a>(bytes: &'a [u8], keys: &mut Keys) -> Rest<'a> {
    let window = bytes.first_chunk();
    if let Some((len, &hash)) = window.and_then(|window| keys.checked.expect(window)) {
        keys.add(hash);
        return Ok(&bytes[len..]);
    }
    let mut rest = bytes;
    let Token::Str(key) = token(&mut rest).ok_or(Invalid::Malformed)? else {
        return Err(Invalid::KeyNotText);
    };
    if after_short_ascii(bytes).is_none() {
        text(key)?;
    }
    let hash = KeyHash::of(key);
    keys.add(hash);
    if let Some(window) = window {
        keys.checked.learn(window, bytes.len() - rest.len(), hash);
    }
    Ok(rest)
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
fn value<'a>(bytes: &'a [u8], depth: usize, keys: &mut Keys) -> Rest<'a> {
    if let Some(rest) = after_short_ascii(bytes) {
        return Ok(rest);
    }
    match *bytes {
        [0xd9, len, ref rest @ ..] => {
            let (content, rest) = rest.split_at_checked(len.into()).ok_or(Invalid::Malformed)?;
            text(content).map(|()| rest)
        }
        [marker, ..] if let size @ 1.. = SCALAR_SIZES[usize::from(marker)] => {
            bytes.get(size.into()..).ok_or(Invalid::Malformed)
        }
        _ => any_value(bytes, depth, keys),
    }
}

#[inline(never)]
fn any_value<'a>(mut bytes: &'a [u8], depth: usize, keys: &mut Keys) -> Rest<'a> {
    match token(&mut bytes).ok_or(Invalid::Malformed)? {
        Token::Str(content) => text(content).map(|()| bytes),
        Token::Array(len) => array(bytes, len, depth, keys),
        Token::Map(len) => map(bytes, len, depth, keys),
        _ => Ok(bytes),
    }
}

/// Steps over an ASCII string of under 32 bytes, with no branch on its length. It looks at 32
/// bytes, so it finds none near the end.
#[inline(always)]
fn after_short_ascii(bytes: &[u8]) -> Option<&[u8]> {
    let [marker @ 0xa0..=0xbf, rest @ ..] = bytes else { return None };
    let len = usize::from(*marker) - 0xa0;
    let pairs = words(rest.first_chunk::<32>()?).zip(words(first_bytes(len)));
    (pairs.fold(0, |all, (word, mask)| all | word & mask) & HIGH_BITS == 0).then(|| &rest[len..])
}

#[inline(always)]
fn text(bytes: &[u8]) -> Result<(), Invalid> {
    #[cfg(not(target_family = "wasm"))]
    use simdutf8::basic::from_utf8;
    #[cfg(target_family = "wasm")]
    use std::str::from_utf8;

    // Four pieces, which may overlap, cover a line of usual length with no branch on it.
    let is_usual_ascii = (32..=128).contains(&bytes.len()) && {
        let last = bytes.len() - 32;
        let pieces = [0, last.min(32), last.min(64), last].into_iter();
        let all = pieces.flat_map(|at| words(&bytes[at..][..32])).fold(0, |all, word| all | word);
        all & HIGH_BITS == 0
    };
    if is_usual_ascii || from_utf8(bytes).is_ok() { Ok(()) } else { Err(Invalid::NotUtf8) }
}
