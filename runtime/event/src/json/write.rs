//! Msgpack to JSON.
//!
//! A float that is not finite becomes `null`. Binary becomes a string: its text if it is UTF-8,
//! and base64 otherwise. An extension becomes `{"type": …, "data": base64}`.

use super::{plain_prefix, special};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::borrow::Cow;
use weir_record::write::append;
use weir_record::{Raw, Reader, Token};

/// Writes the value that the reader stands at, and moves past it.
pub fn write_value(reader: &mut Reader, out: &mut Vec<u8>) {
    item(reader, out);
    out.pop();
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
    let Token::Map(len) = reader.token() else { panic!("the reader is not at a record") };
    fields(reader, len, out, left_out);
}

#[inline(always)]
fn fields(reader: &mut Reader, len: u32, out: &mut Vec<u8>, left_out: impl Fn(&str) -> bool) {
    let mut local = *reader;
    for _ in 0..len {
        let before = local.rest();
        let key = local.key();
        if left_out(key) {
            local.raw();
            continue;
        }
        string_in(key, (before, local), b':', out);
        item(&mut local, out);
    }
    *reader = local;
}

/// Writes a value and a comma.
#[inline(always)]
fn item(reader: &mut Reader, out: &mut Vec<u8>) {
    let before = reader.rest();
    match reader.token() {
        Token::Str(text) => return string_in(text, (before, *reader), b',', out),
        Token::Int(number) => append(out, itoa::Buffer::new().format(number).as_bytes()),
        Token::Float(number) if number.is_finite() => {
            append(out, zmij::Buffer::new().format_finite(number).as_bytes());
        }
        token => *reader = rare_value(token, *reader, out),
    }
    out.push(b',');
}

/// Writes the string that a reader has just passed, and then `end`. Whole vectors are copied and
/// tested, with whatever follows the string in its batch, so a short one takes no branch on its length.
#[inline(always)]
fn string_in(text: &str, (before, after): (&[u8], Reader), end: u8, out: &mut Vec<u8>) {
    let len = text.len();
    let padded = len / 16 * 16 + 16;
    if let Some(source) = before[before.len() - after.remaining() - len..].get(..padded) {
        out.reserve(padded + 3);
        let target = out.spare_capacity_mut().as_mut_ptr().cast::<u8>();
        let (mut at, mut found) = (0, 0);
        // SAFETY: `at + 16` never passes `padded`, the source's length, and there is room for
        // `padded + 3` bytes. The first `len + 3` of them are all written before they are counted.
        unsafe {
            target.write(b'"');
            loop {
                let chunk = source.as_ptr().add(at).cast::<[u8; 16]>().read();
                target.add(1 + at).cast::<[u8; 16]>().write(chunk);
                if len - at < 16 {
                    found |= special(chunk) & ((1 << (len - at)) - 1);
                    break;
                }
                found |= special(chunk);
                at += 16;
            }
            if found == 0 {
                target.add(1 + len).cast::<[u8; 2]>().write([b'"', end]);
                return out.set_len(out.len() + len + 3);
            }
        }
    }
    write_string(text, out);
    out.push(end);
}

fn rare_value<'a>(token: Token, mut reader: Reader<'a>, out: &mut Vec<u8>) -> Reader<'a> {
    match token {
        Token::Map(len) => {
            out.push(b'{');
            fields(&mut reader, len, out, |_| false);
            close(len, b'}', out);
        }
        Token::Array(len) => {
            out.push(b'[');
            for _ in 0..len {
                item(&mut reader, out);
            }
            close(len, b']', out);
        }
        Token::Bool(value) => append(out, if value { b"true" } else { b"false" }),
        Token::BigInt(number) => append(out, itoa::Buffer::new().format(number).as_bytes()),
        // A reader of JSON takes it as a double, so a single's shortest digits would change it.
        Token::Float32(number) if number.is_finite() => {
            append(out, zmij::Buffer::new().format_finite(f64::from(number)).as_bytes());
        }
        Token::Bin(bytes) => match str::from_utf8(bytes) {
            Ok(text) => write_string(text, out),
            Err(_) => write_string(&BASE64_STANDARD.encode(bytes), out),
        },
        Token::Ext(kind, bytes) => {
            let data = BASE64_STANDARD.encode(bytes);
            out.extend_from_slice(format!(r#"{{"type":{kind},"data":"{data}"}}"#).as_bytes());
        }
        _ => out.extend_from_slice(b"null"),
    }
    reader
}

fn close(len: u32, bracket: u8, out: &mut Vec<u8>) {
    if len > 0 {
        out.pop();
    }
    out.push(bracket);
}

/// Writes a string, in quotes.
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    escaped(text.as_bytes(), out);
    out.push(b'"');
}

fn escaped(mut bytes: &[u8], out: &mut Vec<u8>) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    loop {
        let (plain, rest) = bytes.split_at(plain_prefix(bytes));
        append(out, plain);
        let Some((&byte, rest)) = rest.split_first() else { return };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => {
                let (high, low) = (HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]);
                out.extend_from_slice(&[b'\\', b'u', b'0', b'0', high, low]);
            }
        }
        bytes = rest;
    }
}
