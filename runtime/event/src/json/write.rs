//! Msgpack to JSON.
//!
//! A float that is not finite becomes `null`. Binary becomes a string: its text if it is UTF-8,
//! and base64 otherwise. An extension becomes `{"type": …, "data": base64}`.

use super::{LONG, special};
use crate::digits;
use crate::scan::{self, WINDOW};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::borrow::Cow;
use weir_record::write::append;
use weir_record::{Pen, Raw, Reader, Token};

/// Writes the value that the reader stands at, and moves past it.
pub fn write_value(reader: &mut Reader, out: &mut Vec<u8>) {
    item(reader, &mut Pen::new(out));
    out.pop();
}

/// As [`write_value`], where that is a record.
#[inline]
pub fn write_record(reader: &mut Reader, out: &mut Vec<u8>) {
    let len = reader.enter_map();
    *reader = object(*reader, len, out);
}

/// A value as plain text: a string or UTF-8 binary without quotes, and anything else as JSON.
#[inline]
pub fn to_text(value: Raw<'_>) -> Cow<'_, str> {
    match value.reader().token() {
        Token::Str(text) => return text.into(),
        Token::Bin(bytes) if let Ok(text) = str::from_utf8(bytes) => return text.into(),
        _ => {}
    }
    let mut json = Vec::new();
    write_value(&mut value.reader(), &mut json);
    String::from_utf8(json).expect("JSON is UTF-8").into()
}

/// Writes the fields of the record that the reader stands at, each followed by a comma, except
/// those whose key is `left_out`.
#[inline]
pub fn write_fields(reader: &mut Reader, out: &mut Vec<u8>, left_out: impl Fn(&str) -> bool) {
    let len = reader.enter_map();
    fields(reader, len, out, left_out);
}

#[inline(always)]
fn fields(reader: &mut Reader, len: u32, out: &mut Vec<u8>, left_out: impl Fn(&str) -> bool) {
    let (mut local, mut pen) = (*reader, Pen::new(out));
    for _ in 0..len {
        let before = local.rest();
        let key = local.key();
        if left_out(key) {
            local.raw();
            continue;
        }
        string::<16>(before, key, local.rest(), b':', &mut pen);
        item(&mut local, &mut pen);
    }
    *reader = local;
}

/// Writes a value and a comma.
#[inline(always)]
fn item(reader: &mut Reader, pen: &mut Pen) {
    let before = reader.rest();
    if let Some(text) = reader.short_text() {
        return string::<32>(before, text, reader.rest(), b',', pen);
    }
    let mut after = *reader;
    if let Some(number @ ..100_000_000) = after.short_unsigned() {
        let (text, len) = digits::write(number);
        *reader = after;
        return pen.put_between([], &text, len, [b',']);
    }
    let before = *reader;
    *reader = pen.aside(|out| any_value(before, out));
    pen.put([b',']);
}

/// Writes the string that a reader has passed between `before` and `after`, and then `end`. `N`
/// bytes are tested and copied whatever its length, so that a short one takes no branch on that.
#[inline(always)]
fn string<const N: usize>(before: &[u8], text: &str, after: &[u8], end: u8, pen: &mut Pen) {
    let len = text.len();
    if let [0xa0..=0xbf, onward @ ..] = before
        && let Some(window) = onward.first_chunk::<N>()
        && len <= scan::first_in(window, special)
    {
        return pen.put_between([b'"'], window, len, [b'"', end]);
    }
    pen.aside(|out| any_string(&before[before.len() - after.len() - len..], len, out));
    pen.put([end]);
}

#[inline(never)]
fn any_string(mut onward: &[u8], mut left: usize, out: &mut Vec<u8>) {
    let mut pen = Pen::new(out);
    pen.put([b'"']);
    loop {
        let window = scan::window(onward);
        let found = scan::bits(&window, special);
        if left > WINDOW && found == 0 {
            pen.put(window);
            let mut len = WINDOW;
            if left > LONG {
                len += scan::copy_unmarked(&onward[len..left], special, &mut pen);
            }
            (onward, left) = (&onward[len..], left - len);
            continue;
        }
        let plain = found.trailing_zeros() as usize;
        if left <= plain {
            return pen.put_between([], &window, left, [b'"']);
        }
        let escape = &ESCAPES[usize::from(onward[plain])];
        pen.put_start(&window, plain);
        pen.put_start(escape, escape[7].into());
        (onward, left) = (&onward[plain + 1..], left - plain - 1);
    }
}

/// For each special byte, its escape, and in the last place the length of that.
static ESCAPES: [[u8; 8]; 0x60] = {
    let (mut table, mut byte, hex) = ([[0; 8]; 0x60], 0, b"0123456789abcdef");
    while byte < table.len() {
        table[byte] = match byte as u8 {
            b'"' | b'\\' => [b'\\', byte as u8, 0, 0, 0, 0, 0, 2],
            b'\n' => *b"\\n.....\x02",
            b'\r' => *b"\\r.....\x02",
            b'\t' => *b"\\t.....\x02",
            _ => [b'\\', b'u', b'0', b'0', hex[byte >> 4], hex[byte & 15], 0, 6],
        };
        byte += 1;
    }
    table
};

#[inline(never)]
fn any_value<'a>(mut reader: Reader<'a>, out: &mut Vec<u8>) -> Reader<'a> {
    match reader.token() {
        Token::Str(text) => write_string(text, out),
        Token::Map(len) => return object(reader, len, out),
        Token::Array(len) => return array(reader, len, out),
        Token::Bool(value) => Pen::new(out).append(if value { b"true" } else { b"false" }),
        Token::Int(number) => append(out, itoa::Buffer::new().format(number).as_bytes()),
        Token::BigInt(number) => append(out, itoa::Buffer::new().format(number).as_bytes()),
        Token::Float(number) if number.is_finite() => float(number, out),
        // A reader of JSON takes it as a double, so a single's shortest digits would change it.
        Token::Float32(number) if number.is_finite() => float(number.into(), out),
        Token::Bin(bytes) => binary(bytes, out),
        Token::Ext(kind, bytes) => extension(kind, bytes, out),
        _ => out.extend_from_slice(b"null"),
    }
    reader
}

#[inline(always)]
fn float(number: f64, out: &mut Vec<u8>) {
    // Most floats in logs have few digits. If 15 or fewer give this one, no other such digits do.
    let millionths = (number * 1e6 + 0.5) as i64;
    if !(100..100_000_000_000_000).contains(&millionths) || millionths as f64 / 1e6 != number {
        return append(out, zmij::Buffer::new().format_finite(number).as_bytes());
    }
    let (whole, len) = digits::write((millionths / 1_000_000) as u32);
    let fraction = digits::spread((millionths % 1_000_000) as u32) >> 16;
    let places = 8 - (fraction | 1).leading_zeros() as usize / 8;
    let mut pen = Pen::new(out);
    pen.put_between([], &whole, len, [b'.']);
    pen.put_start(&(fraction | digits::ZEROS).to_le_bytes(), places);
}

#[inline(never)]
fn object<'a>(mut reader: Reader<'a>, len: u32, out: &mut Vec<u8>) -> Reader<'a> {
    out.push(b'{');
    fields(&mut reader, len, out, |_| false);
    close(len, b'}', out);
    reader
}

#[inline(never)]
fn array<'a>(mut reader: Reader<'a>, len: u32, out: &mut Vec<u8>) -> Reader<'a> {
    out.push(b'[');
    for _ in 0..len {
        item(&mut reader, &mut Pen::new(out));
    }
    close(len, b']', out);
    reader
}

#[inline(never)]
fn binary(bytes: &[u8], out: &mut Vec<u8>) {
    match str::from_utf8(bytes) {
        Ok(text) => write_string(text, out),
        Err(_) => write_string(&BASE64_STANDARD.encode(bytes), out),
    }
}

#[cold]
fn extension(kind: i8, bytes: &[u8], out: &mut Vec<u8>) {
    let data = BASE64_STANDARD.encode(bytes);
    out.extend_from_slice(format!(r#"{{"type":{kind},"data":"{data}"}}"#).as_bytes());
}

fn close(len: u32, bracket: u8, out: &mut Vec<u8>) {
    if len > 0 {
        out.pop();
    }
    out.push(bracket);
}

/// Writes a string, in quotes.
#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    any_string(text.as_bytes(), text.len(), out);
}
