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
    value(reader, out);
}

/// A value as plain text: a string without its quotes, and anything else as JSON.
#[inline]
pub fn to_text(value: Raw<'_>) -> Cow<'_, str> {
    if let Token::Str(text) = value.reader().token() {
        return text.into();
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
        let key = local.key();
        if left_out(key) {
            local.raw();
            continue;
        }
        string(key, out);
        out.push(b':');
        value(&mut local, out);
        out.push(b',');
    }
    *reader = local;
}

#[inline(always)]
fn value(reader: &mut Reader, out: &mut Vec<u8>) {
    match reader.token() {
        Token::Str(text) => string(text, out),
        Token::Int(number) => append(out, itoa::Buffer::new().format(number).as_bytes()),
        Token::Float(number) if number.is_finite() => {
            append(out, zmij::Buffer::new().format_finite(number).as_bytes());
        }
        token => *reader = rare_value(token, *reader, out),
    }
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
                value(&mut reader, out);
                out.push(b',');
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
    string(text, out);
}

#[inline(always)]
fn string(text: &str, out: &mut Vec<u8>) {
    let bytes = text.as_bytes();
    out.push(b'"');
    if is_plain(bytes) {
        append(out, bytes);
    } else {
        escaped(bytes, out);
    }
    out.push(b'"');
}

/// Short strings are tested as one vector, made of their overlapping ends.
#[inline(always)]
fn is_plain(bytes: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> [u8; 16] {
        let mut chunk = [b' '; 16];
        chunk[..N].copy_from_slice(&bytes[..N]);
        chunk[N..2 * N].copy_from_slice(&bytes[bytes.len() - N..]);
        chunk
    }
    match bytes.len() {
        4..8 => special(ends::<4>(bytes)) == 0,
        8..=16 => special(ends::<8>(bytes)) == 0,
        len => plain_prefix(bytes) == len,
    }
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
