//! Encoding, always in msgpack's shortest form.

use crate::read::ENTRY_PREFIX;
use crate::{Pen, Raw, Reader, Time, Value};
use std::borrow::Cow;
use std::fmt::{self, Write};
use std::hint::select_unpredictable;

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
        self.put_header(&mut Pen::new(out), len);
    }

    #[inline(always)]
    fn put_header(self, pen: &mut Pen, len: usize) {
        let (header, width) = self.encode(len);
        pen.put_start(&header.to_le_bytes(), width);
    }

    /// The header's bytes, with the first as the lowest, and how many they are.
    #[inline(always)]
    fn encode(self, len: usize) -> (u64, usize) {
        if len < self.short.1 {
            (u64::from(self.short.0) | len as u64, 1)
        } else if let (Some(marker), Ok(len)) = (self.byte, u8::try_from(len)) {
            (u64::from(marker) | u64::from(len) << 8, 2)
        } else if let Ok(len) = u16::try_from(len) {
            (u64::from(self.wide) | u64::from(len.swap_bytes()) << 8, 3)
        } else {
            (u64::from(self.wide + 1) | u64::from((len as u32).swap_bytes()) << 8, 5)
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
            self.close_in(1, out, start, len);
        }
    }

    /// Ends a value for whose header `left` bytes were left at `start`. If it takes more or fewer,
    /// the content is moved.
    #[inline]
    pub fn close_in(self, left: usize, out: &mut Vec<u8>, start: usize, len: usize) {
        let (header, width) = self.encode(len);
        if width != left {
            let end = out.len();
            out.extend_from_slice(&[0; 4]);
            out.copy_within(start + left..end, start + width);
            out.truncate(end + width - left);
        }
        match (&mut out[start..start + width], header.to_le_bytes()) {
            ([marker], [a, ..]) => *marker = a,
            ([marker, len], [a, b, ..]) => (*marker, *len) = (a, b),
            (wide, header) => wide.copy_from_slice(&header[..width]),
        }
    }
}

#[inline(always)]
fn marked<const N: usize>(out: &mut Vec<u8>, marker: u8, bytes: [u8; N]) {
    Pen::new(out).put_between([marker], &bytes, N, []);
}

/// Appends bytes that are usually few, for which a call to `memcpy` would be most of the cost.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    Pen::new(out).append(bytes);
}

impl Pen<'_> {
    /// Writes a msgpack string.
    #[inline(always)]
    pub fn text(&mut self, text: &str) {
        STR.put_header(self, text.len());
        self.append(text.as_bytes());
    }

    /// Writes the first `len` bytes, which are under 32, as a msgpack string.
    #[inline(always)]
    pub fn short_text(&mut self, window: &[u8; 32], len: usize) {
        self.put_between([STR.short.0 | len as u8], window, len % 32, []);
    }

    /// Writes a msgpack integer. Its size is hard to foresee, so no branch depends on it.
    #[inline(always)]
    pub fn unsigned(&mut self, number: u64) {
        let class =
            u8::from(number > 0xff) + u8::from(number > 0xffff) + u8::from(number >> 32 > 0);
        let width = 1 << class;
        let payload = (number << (64 - 8 * width)).to_be_bytes();
        let (marker, width) =
            select_unpredictable(number < 0x80, (number as u8, 0), (0xcc + class, width));
        self.put_between([marker], &payload, width, []);
    }

    /// Writes a msgpack float.
    #[inline(always)]
    pub fn float(&mut self, number: f64) {
        self.put_between([0xcb], &number.to_be_bytes(), 8, []);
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
    impl for f64: |value, out| Pen::new(out).float(*value);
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
    Pen::new(out).text(text);
}

fn formatted(out: &mut Vec<u8>, text: fmt::Arguments) {
    struct Text<'a>(&'a mut Vec<u8>);
    impl Write for Text<'_> {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            append(self.0, piece.as_bytes());
            Ok(())
        }
    }
    let start = STR.open(out);
    Text(out).write_fmt(text).expect("a Display implementation failed");
    STR.close(out, start, out.len() - start - 1);
}

#[inline(always)]
fn unsigned(out: &mut Vec<u8>, number: u64) {
    Pen::new(out).unsigned(number);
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
