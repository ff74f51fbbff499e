//! Decoding of single msgpack tokens.

use crate::{Raw, Record, Time};

/// How every entry starts: an array of two, and an eight-byte extension of type 0.
pub(crate) const ENTRY_PREFIX: [u8; 3] = [0x92, 0xd7, 0x00];
/// The bytes of an entry that come before its record.
pub(crate) const ENTRY_HEADER: usize = 11;

/// A scalar, or the header of a container.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a, Text = &'a str> {
    Nil,
    Bool(bool),
    Int(i64),
    /// An integer above `i64::MAX`.
    BigInt(u64),
    Float32(f32),
    Float(f64),
    Str(Text),
    Bin(&'a [u8]),
    Ext(i8, &'a [u8]),
    Array(u32),
    Map(u32),
}

#[inline(always)]
fn fixed<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (head, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*head)
}

/// A big-endian length of one, two or four bytes, for a `width` of 0, 1 or 2.
#[inline(always)]
fn length(bytes: &mut &[u8], width: u8) -> Option<u32> {
    Some(match width {
        0 => u8::from_be_bytes(fixed(bytes)?).into(),
        1 => u16::from_be_bytes(fixed(bytes)?).into(),
        _ => u32::from_be_bytes(fixed(bytes)?),
    })
}

#[inline(always)]
fn take<'a>(bytes: &mut &'a [u8], length: u32) -> Option<&'a [u8]> {
    let (head, rest) = bytes.split_at_checked(length as usize)?;
    *bytes = rest;
    Some(head)
}

#[inline(always)]
fn sized<'a>(bytes: &mut &'a [u8], width: u8) -> Option<&'a [u8]> {
    let length = length(bytes, width)?;
    take(bytes, length)
}

#[inline(always)]
fn extension<'a>(bytes: &mut &'a [u8], length: u32) -> Option<Token<'a, &'a [u8]>> {
    Some(Token::Ext(i8::from_be_bytes(fixed(bytes)?), take(bytes, length)?))
}

/// Takes one token off bytes that may be anything.
#[inline(always)]
pub fn token<'a>(bytes: &mut &'a [u8]) -> Option<Token<'a, &'a [u8]>> {
    let [marker] = fixed(bytes)?;
    // Most tokens are short strings, and a test is cheaper than the jump table below.
    if marker & 0xe0 == 0xa0 {
        return Some(Token::Str(take(bytes, (marker & 0x1f).into())?));
    }
    Some(match marker {
        0x00..=0x7f | 0xe0..=0xff => Token::Int((marker as i8).into()),
        0x80..=0x8f => Token::Map((marker & 0x0f).into()),
        0x90..=0x9f => Token::Array((marker & 0x0f).into()),
        0xc0 => Token::Nil,
        0xc2 | 0xc3 => Token::Bool(marker == 0xc3),
        0xc4..=0xc6 => Token::Bin(sized(bytes, marker - 0xc4)?),
        0xc7..=0xc9 => {
            let length = length(bytes, marker - 0xc7)?;
            extension(bytes, length)?
        }
        0xca => Token::Float32(f32::from_be_bytes(fixed(bytes)?)),
        0xcb => Token::Float(f64::from_be_bytes(fixed(bytes)?)),
        0xcc => Token::Int(length(bytes, 0)?.into()),
        0xcd => Token::Int(length(bytes, 1)?.into()),
        0xce => Token::Int(length(bytes, 2)?.into()),
        0xcf => {
            let number = u64::from_be_bytes(fixed(bytes)?);
            i64::try_from(number).map_or(Token::BigInt(number), Token::Int)
        }
        0xd0 => Token::Int(i8::from_be_bytes(fixed(bytes)?).into()),
        0xd1 => Token::Int(i16::from_be_bytes(fixed(bytes)?).into()),
        0xd2 => Token::Int(i32::from_be_bytes(fixed(bytes)?).into()),
        0xd3 => Token::Int(i64::from_be_bytes(fixed(bytes)?)),
        0xd4..=0xd8 => extension(bytes, 1 << (marker - 0xd4))?,
        0xd9 => Token::Str(sized(bytes, 0)?),
        0xda | 0xdb => Token::Str(sized(bytes, marker - 0xd9)?),
        0xdc | 0xdd => Token::Array(length(bytes, marker - 0xdb)?),
        0xde | 0xdf => Token::Map(length(bytes, marker - 0xdd)?),
        0xa0..=0xbf | 0xc1 => return None,
    })
}

/// Takes the header of an entry off bytes that may be anything.
#[inline(always)]
pub(crate) fn entry_header(bytes: &mut &[u8]) -> Option<Time> {
    let mut rest = bytes.strip_prefix(&ENTRY_PREFIX)?;
    let seconds = u32::from_be_bytes(fixed(&mut rest)?);
    let time = Time::new(seconds.into(), u32::from_be_bytes(fixed(&mut rest)?))?;
    *bytes = rest;
    Some(time)
}

/// By marker, the size of a nil, a boolean or a number. Anything else has 0.
pub(crate) static SCALAR_SIZES: [u8; 256] = {
    let (mut sizes, mut marker) = ([0; 256], 0);
    while marker < 256 {
        sizes[marker] = match marker {
            0x00..=0x7f | 0xe0..=0xff | 0xc0 | 0xc2 | 0xc3 => 1,
            0xcc | 0xd0 => 2,
            0xcd | 0xd1 => 3,
            0xca | 0xce | 0xd2 => 5,
            0xcb | 0xcf | 0xd3 => 9,
            _ => 0,
        };
        marker += 1;
    }
    sizes
};

const VALID: &str = "a reader stays within validated bytes";

/// Walks valid bytes token by token, for code that visits everything once.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// Empty, or whole tokens of valid bytes (an entry's header is two).
    pub(crate) rest: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Enters the next entry, and stands at its record. `None` at the end of the batch.
    #[inline(always)]
    pub fn entry(&mut self) -> Option<Time> {
        entry_header(&mut self.rest)
    }

    /// The record that the reader stands at. The reader does not move.
    #[inline(always)]
    pub fn peek_record(&self) -> Record<'a> {
        let (len, rest) = match *self.rest {
            [marker @ 0x80..=0x8f, ref rest @ ..] => ((marker & 0x0f).into(), rest),
            [0xde, a, b, ref rest @ ..] => (u16::from_be_bytes([a, b]).into(), rest),
            [0xdf, a, b, c, d, ref rest @ ..] => (u32::from_be_bytes([a, b, c, d]), rest),
            _ => panic!("the reader is not at a map"),
        };
        Record { len, body: Reader { rest } }
    }

    /// Enters the map that the reader stands at, and says how many fields it has.
    #[inline(always)]
    pub fn enter_map(&mut self) -> u32 {
        let record = self.peek_record();
        *self = record.body;
        record.len
    }

    /// The next token.
    #[inline(always)]
    pub fn token(&mut self) -> Token<'a> {
        if let Some(text) = self.short_text() {
            return Token::Str(text);
        }
        match token(&mut self.rest).expect(VALID) {
            Token::Str(text) => {
                // SAFETY: the strings of valid bytes are UTF-8.
                Token::Str(unsafe { str::from_utf8_unchecked(text) })
            }
            Token::Nil => Token::Nil,
            Token::Bool(value) => Token::Bool(value),
            Token::Int(value) => Token::Int(value),
            Token::BigInt(value) => Token::BigInt(value),
            Token::Float32(value) => Token::Float32(value),
            Token::Float(value) => Token::Float(value),
            Token::Bin(bytes) => Token::Bin(bytes),
            Token::Ext(kind, bytes) => Token::Ext(kind, bytes),
            Token::Array(len) => Token::Array(len),
            Token::Map(len) => Token::Map(len),
        }
    }

    /// The next token, which is a map's key.
    #[inline(always)]
    pub fn key(&mut self) -> &'a str {
        #[cold]
        #[inline(never)]
        fn long(mut reader: Reader<'_>) -> (&str, Reader<'_>) {
            let Token::Str(key) = reader.token() else { panic!("the reader is not at a key") };
            (key, reader)
        }
        if let [0xa0..=0xbf, ..] = self.rest
            && let Some(key) = self.short_text()
        {
            return key;
        }
        let key;
        (key, *self) = long(*self);
        key
    }

    /// Takes the next token if it is a string of under 256 bytes, as most are.
    #[inline(always)]
    pub fn short_text(&mut self) -> Option<&'a str> {
        let marker = usize::from(*self.rest.first()?);
        // SAFETY: the whole token is there, and the strings of valid bytes are UTF-8.
        unsafe {
            // Each token's place waits for the one before, so the sums here are kept short.
            let (header, size) = match marker {
                0xa0..=0xbf => (1, marker - 0x9f),
                0xd9 => (2, 2 + usize::from(*self.rest.get_unchecked(1))),
                _ => return None,
            };
            let text = self.rest.get_unchecked(header..size);
            self.rest = self.rest.get_unchecked(size..);
            Some(str::from_utf8_unchecked(text))
        }
    }

    /// Takes the next token if it is an unsigned integer of up to 32 bits, with no branch on its
    /// size. Near the end of the bytes, it takes none.
    #[inline(always)]
    pub fn short_unsigned(&mut self) -> Option<u32> {
        let word = u64::from_be_bytes(*self.rest.first_chunk()?);
        let marker = self.rest[0];
        if (marker > 0x7f) & !(0xcc..=0xce).contains(&marker) {
            return None;
        }
        let size = usize::from(SCALAR_SIZES[usize::from(marker)]);
        self.rest = &self.rest[size..];
        let marker_bits = if size == 1 { 0 } else { 0xff << 56 };
        Some(((word & !marker_bits) >> (64 - 8 * size)) as u32)
    }

    /// Steps over one whole value, and returns its bytes.
    #[inline(always)]
    pub fn raw(&mut self) -> Raw<'a> {
        let start = self.rest;
        if !self.skip_simple() {
            *self = self.after(1);
        }
        Raw { bytes: self.since(start) }
    }

    /// Steps over the next token if it is a short string, a number, a boolean or nil.
    #[inline(always)]
    fn skip_simple(&mut self) -> bool {
        if self.short_text().is_some() {
            return true;
        }
        let size = SCALAR_SIZES[usize::from(*self.rest.first().expect(VALID))];
        // SAFETY: the whole token is there.
        self.rest = unsafe { self.rest.get_unchecked(size.into()..) };
        size != 0
    }

    /// The reader as it stands after that many whole values.
    pub(crate) fn after(mut self, mut values: u64) -> Reader<'a> {
        while values != 0 {
            let children = match token(&mut self.rest).expect(VALID) {
                Token::Array(len) => len.into(),
                Token::Map(len) => 2 * u64::from(len),
                _ => 0,
            };
            values = values - 1 + children;
        }
        self
    }

    /// What the reader has passed since it stood at `start`.
    #[inline(always)]
    pub(crate) fn since(&self, start: &'a [u8]) -> &'a [u8] {
        &start[..start.len().saturating_sub(self.rest.len())]
    }

    /// The bytes that are left.
    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// How many bytes are left.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }
}
