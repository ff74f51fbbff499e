//! Encoding, always in msgpack's shortest form.

use crate::read::ENTRY_PREFIX;
use crate::{Raw, Reader, Time, Value};
use std::borrow::Cow;
use std::fmt;
use std::io::Write;

/// The part of an entry that comes before its record.
#[inline]
pub fn entry_header(time: Time) -> [u8; 11] {
    let mut header = [0; 11];
    header[..3].copy_from_slice(&ENTRY_PREFIX);
    header[3..7].copy_from_slice(&time.seconds.to_be_bytes());
    header[7..].copy_from_slice(&time.nanos.to_be_bytes());
    header
}

/// A kind of value whose header holds a length.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The marker that holds a short length itself, and the lengths that are short.
    short: (u8, usize),
    /// The marker for a one-byte length, if there is one.
    byte: Option<u8>,
    /// The marker for a two-byte length. The next one is for four bytes.
    wide: u8,
}

/// A string, by its length in bytes.
pub const STR: Shape = Shape { short: (0xa0, 32), byte: Some(0xd9), wide: 0xda };
/// An array, by its number of items.
pub const ARRAY: Shape = Shape { short: (0x90, 16), byte: None, wide: 0xdc };
/// A map, by its number of fields.
pub const MAP: Shape = Shape { short: (0x80, 16), byte: None, wide: 0xde };
const BIN: Shape = Shape { short: (0, 0), byte: Some(0xc4), wide: 0xc5 };
const EXT: Shape = Shape { short: (0, 0), byte: Some(0xc7), wide: 0xc8 };

impl Shape {
    /// Writes the header for a known length.
    #[inline(always)]
    pub fn header(self, out: &mut Vec<u8>, len: usize) {
        if len < self.short.1 {
            out.push(self.short.0 | len as u8);
        } else if let (Some(marker), Ok(len)) = (self.byte, u8::try_from(len)) {
            out.extend_from_slice(&[marker, len]);
        } else if let Ok(len) = u16::try_from(len) {
            marked(out, self.wide, len.to_be_bytes());
        } else {
            marked(out, self.wide + 1, (len as u32).to_be_bytes());
        }
    }

    /// Starts a value whose length is not known yet, and returns its place for [`Shape::close`].
    #[inline(always)]
    pub fn open(self, out: &mut Vec<u8>) -> usize {
        out.push(0);
        out.len() - 1
    }

    /// Ends the value that was opened at `start`.
    #[inline(always)]
    pub fn close(self, out: &mut Vec<u8>, start: usize, len: usize) {
        if len < self.short.1 {
            out[start] = self.short.0 | len as u8;
        } else {
            self.widen(out, start, len);
        }
    }

    fn widen(self, out: &mut Vec<u8>, start: usize, len: usize) {
        let end = out.len();
        self.header(out, len);
        let width = out.len() - end;
        let mut header = [0; 5];
        header[..width].copy_from_slice(&out[end..]);
        out.copy_within(start + 1..end, start + width);
        out[start..start + width].copy_from_slice(&header[..width]);
        out.pop();
    }
}

#[inline(always)]
fn marked<const N: usize>(out: &mut Vec<u8>, marker: u8, bytes: [u8; N]) {
    out.push(marker);
    out.extend_from_slice(&bytes);
}

/// Appends bytes that are usually few, for which a call to `memcpy` would be most of the cost.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    #[inline(always)]
    fn overlapping<const N: usize>(out: &mut Vec<u8>, bytes: &[u8]) {
        let start = out.len();
        out.extend_from_slice(&bytes[..N]);
        out.truncate(start + bytes.len() - N);
        out.extend_from_slice(&bytes[bytes.len() - N..]);
    }
    match bytes.len() {
        0..4 => bytes.iter().for_each(|&byte| out.push(byte)),
        4..8 => overlapping::<4>(out, bytes),
        8..16 => overlapping::<8>(out, bytes),
        16..=32 => overlapping::<16>(out, bytes),
        _ => out.extend_from_slice(bytes),
    }
}

mod sealed {
    pub trait Sealed {}
}

/// Whatever can be a field's value. The trait is sealed, since views rely on what it writes.
pub trait Encode: sealed::Sealed {
    /// Appends exactly one valid value.
    fn encode(&self, out: &mut Vec<u8>);
}

/// Bytes to be written as msgpack's binary type.
pub struct Binary<'a>(pub &'a [u8]);

macro_rules! encode {
    ($(impl$(<$param:ident>)? for $type:ty: |$value:ident, $out:ident| $body:expr;)*) => {$(
        impl$(<$param: Encode>)? sealed::Sealed for $type {}
        impl$(<$param: Encode>)? Encode for $type {
            #[inline]
            fn encode(&self, $out: &mut Vec<u8>) {
                let $value = self;
                $body
            }
        }
    )*};
}

encode! {
    impl for (): |_nil, out| out.push(0xc0);
    impl for bool: |value, out| out.push(0xc2 + u8::from(*value));
    impl for u8: |value, out| unsigned(out, (*value).into());
    impl for u16: |value, out| unsigned(out, (*value).into());
    impl for u32: |value, out| unsigned(out, (*value).into());
    impl for u64: |value, out| unsigned(out, *value);
    impl for usize: |value, out| unsigned(out, *value as u64);
    impl for i32: |value, out| signed(out, (*value).into());
    impl for i64: |value, out| signed(out, *value);
    impl for f64: |value, out| marked(out, 0xcb, value.to_be_bytes());
    impl for str: |text, out| string(out, text);
    impl for String: |text, out| string(out, text);
    impl for Cow<'_, str>: |text, out| string(out, text);
    impl for fmt::Arguments<'_>: |text, out| formatted(out, *text);
    impl for Binary<'_>: |bytes, out| sized(out, BIN, bytes.0);
    impl for Raw<'_>: |raw, out| append(out, raw.bytes);
    impl for Value<'_>: |value, out| any(out, *value);
    impl<T> for Vec<T>: |items, out| items[..].encode(out);
    impl<T> for [T]: |items, out| {
        ARRAY.header(out, items.len());
        items.iter().for_each(|item| item.encode(out))
    };
    impl<T> for Option<T>: |option, out| match option {
        Some(value) => value.encode(out),
        None => ().encode(out),
    };
}

impl<T: Encode + ?Sized> sealed::Sealed for &T {}
impl<T: Encode + ?Sized> Encode for &T {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        T::encode(self, out);
    }
}

#[inline(always)]
fn sized(out: &mut Vec<u8>, kind: Shape, bytes: &[u8]) {
    kind.header(out, bytes.len());
    append(out, bytes);
}

#[inline]
fn string(out: &mut Vec<u8>, text: &str) {
    sized(out, STR, text.as_bytes());
}

fn formatted(out: &mut Vec<u8>, text: fmt::Arguments) {
    let start = STR.open(out);
    out.write_fmt(text).expect("a Display implementation failed");
    STR.close(out, start, out.len() - start - 1);
}

#[inline(always)]
fn unsigned(out: &mut Vec<u8>, number: u64) {
    match number {
        0..0x80 => out.push(number as u8),
        0x80..0x100 => marked(out, 0xcc, [number as u8]),
        0x100..0x1_0000 => marked(out, 0xcd, (number as u16).to_be_bytes()),
        0x1_0000..0x1_0000_0000 => marked(out, 0xce, (number as u32).to_be_bytes()),
        _ => marked(out, 0xcf, number.to_be_bytes()),
    }
}

#[inline]
fn signed(out: &mut Vec<u8>, number: i64) {
    match number {
        0.. => unsigned(out, number as u64),
        -0x20..0 => out.push(number as u8),
        -0x80..-0x20 => marked(out, 0xd0, [number as u8]),
        -0x8000..-0x80 => marked(out, 0xd1, (number as i16).to_be_bytes()),
        -0x8000_0000..-0x8000 => marked(out, 0xd2, (number as i32).to_be_bytes()),
        _ => marked(out, 0xd3, number.to_be_bytes()),
    }
}

fn any(out: &mut Vec<u8>, value: Value) {
    let mut container = |kind: Shape, len: u32, values: u64, body: Reader| {
        kind.header(out, len as usize);
        out.extend_from_slice(body.after(values).since(body.rest));
    };
    match value {
        Value::Array(array) => container(ARRAY, array.len, array.len.into(), array.body),
        Value::Map(map) => container(MAP, map.len, 2 * u64::from(map.len), map.body),
        Value::Nil => ().encode(out),
        Value::Bool(value) => value.encode(out),
        Value::Int(number) => signed(out, number),
        Value::BigInt(number) => unsigned(out, number),
        Value::Float(number) => number.encode(out),
        Value::Str(text) => string(out, text),
        Value::Bin(bytes) => sized(out, BIN, bytes),
        Value::Ext(kind, bytes) => {
            match bytes.len() {
                len @ (1 | 2 | 4 | 8 | 16) => out.push(0xd4 + len.ilog2() as u8),
                len => EXT.header(out, len),
            }
            out.push(kind as u8);
            out.extend_from_slice(bytes);
        }
    }
}
