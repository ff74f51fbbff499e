//! JSON to msgpack.
//!
//! A number that neither a 64-bit integer nor a finite float can hold is kept as text. Half of a
//! surrogate pair becomes U+FFFD. A bare control character in a string is taken as it is.

use super::plain_prefix;
use crate::Draft;
use crate::builder::OpenMap;
use weir_record::write::{self, ARRAY, STR};
use weir_record::{Encode, Keys};

/// Why a text is not a JSON object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not a JSON object: expected {expected} at byte {at}")]
    Syntax { expected: &'static str, at: usize },
    #[error("the JSON is nested deeper than max-depth")]
    TooDeep,
}

/// Adds the fields of a JSON object to a draft, which must be dropped after an error.
pub fn read_object<'a>(text: &str, mut draft: Draft<'a>) -> Result<Draft<'a>, Error> {
    let (out, keys, map, limits) = draft.parts();
    // The buffer is moved into the parser, so that its length can stay in a register.
    let mut parser = Parser { text, out: std::mem::take(out), keys, failure: None };
    let result = parser.document(map, limits.depth);
    *out = parser.out;
    match result {
        Some(()) => Ok(draft),
        None => Err(parser.failure.unwrap_or(Error::TooDeep)),
    }
}

/// Each method takes the offset to read at, and returns the offset after what it read.
struct Parser<'a> {
    text: &'a str,
    out: Vec<u8>,
    keys: &'a mut Keys,
    failure: Option<Error>,
}

impl<'a> Parser<'a> {
    #[cold]
    fn expected<T>(&mut self, expected: &'static str, at: usize) -> Option<T> {
        self.failure = Some(Error::Syntax { expected, at: at.min(self.text.len()) + 1 });
        None
    }

    /// The byte at an offset, or 0 past the end.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    /// The next byte that is not white space, and its offset.
    #[inline(always)]
    fn next(&self, mut at: usize) -> (u8, usize) {
        loop {
            let byte = self.byte(at);
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
                return (byte, at);
            }
            at += 1;
        }
    }

    #[inline(always)]
    fn document(&mut self, map: &mut OpenMap, depth: usize) -> Option<()> {
        let at = match self.next(0) {
            (b'{', at) => self.fields(at + 1, map, depth)?,
            (_, at) => return self.expected("`{`", at),
        };
        match self.next(at) {
            (_, at) if at == self.text.len() => Some(()),
            (_, at) => self.expected("the end of the line", at),
        }
    }

    #[inline(always)]
    fn fields(&mut self, mut at: usize, map: &mut OpenMap, depth: usize) -> Option<usize> {
        let depth = depth.checked_sub(1)?;
        if let (b'}', at) = self.next(at) {
            return Some(at + 1);
        }
        loop {
            at = match self.next(at) {
                (b'"', at) => self.string(
                    at + 1,
                    #[inline(always)]
                    |keys, key| map.note(keys, key),
                )?,
                (_, at) => return self.expected("a key in double quotes", at),
            };
            at = match self.next(at) {
                (b':', at) => self.value(at + 1, depth)?,
                (_, at) => return self.expected("`:`", at),
            };
            at = match self.next(at) {
                (b',', at) => at + 1,
                (b'}', at) => return Some(at + 1),
                (_, at) => return self.expected("`,` or `}`", at),
            };
        }
    }

    fn object(&mut self, at: usize, depth: usize) -> Option<usize> {
        let mut map = OpenMap::new(&mut self.out, self.keys);
        let at = self.fields(at, &mut map, depth)?;
        map.close(&mut self.out, self.keys);
        Some(at)
    }

    fn array(&mut self, mut at: usize, depth: usize) -> Option<usize> {
        let depth = depth.checked_sub(1)?;
        let start = ARRAY.open(&mut self.out);
        let mut len = 0;
        let mut last = self.next(at);
        while last.0 != b']' {
            at = self.value(at, depth)?;
            len += 1;
            last = self.next(at);
            if !matches!(last.0, b',' | b']') {
                return self.expected("`,` or `]`", last.1);
            }
            at = last.1 + 1;
        }
        ARRAY.close(&mut self.out, start, len);
        Some(last.1 + 1)
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Option<usize> {
        let (byte, at) = self.next(at);
        if byte == b'"' {
            return self.string(at + 1, |_, _| {});
        }
        match byte {
            b'0'..=b'9' | b'-' => self.number(at),
            b'{' => self.object(at + 1, depth),
            b'[' => self.array(at + 1, depth),
            b't' => self.word(at, b"true", true),
            b'f' => self.word(at, b"false", false),
            _ => self.word(at, b"null", ()),
        }
    }

    #[inline(always)]
    fn word(&mut self, at: usize, word: &[u8], value: impl Encode) -> Option<usize> {
        if !self.text.as_bytes()[at..].starts_with(word) {
            return self.expected("a value", at);
        }
        value.encode(&mut self.out);
        Some(at + word.len())
    }

    /// Reads a string from after its opening quote, and shows its content to `seen`.
    #[inline(always)]
    fn string(&mut self, at: usize, seen: impl FnOnce(&mut Keys, &[u8])) -> Option<usize> {
        let rest = &self.text.as_bytes()[at..];
        let len = plain_prefix(rest);
        if rest.get(len) != Some(&b'"') {
            let (end, len) = self.escaped_string(at)?;
            seen(self.keys, &self.out[self.out.len() - len..]);
            return Some(end);
        }
        STR.header(&mut self.out, len);
        match rest.first_chunk::<32>() {
            // Copying a fixed size and taking back the excess needs no branch on the length.
            Some(chunk) if len <= 32 => {
                let end = self.out.len() + len;
                self.out.extend_from_slice(chunk);
                self.out.truncate(end);
            }
            _ => write::append(&mut self.out, &rest[..len]),
        }
        seen(self.keys, &rest[..len]);
        Some(at + len + 1)
    }

    /// Also returns the length of the content.
    fn escaped_string(&mut self, mut at: usize) -> Option<(usize, usize)> {
        let bytes = self.text.as_bytes();
        let start = STR.open(&mut self.out);
        loop {
            let len = plain_prefix(&bytes[at..]);
            write::append(&mut self.out, &bytes[at..at + len]);
            at += len;
            match bytes.get(at) {
                Some(b'"') => break,
                Some(b'\\') => at = self.escape(at + 1)?,
                Some(&control) => {
                    self.out.push(control);
                    at += 1;
                }
                None => return self.expected("a closing quote", at),
            }
        }
        let len = self.out.len() - start - 1;
        STR.close(&mut self.out, start, len);
        Some((at + 1, len))
    }

    #[inline]
    fn escape(&mut self, at: usize) -> Option<usize> {
        let byte = match self.byte(at) {
            byte @ (b'"' | b'\\' | b'/') => byte,
            b'b' => 8,
            b'f' => 12,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'u' => return self.unicode(at + 1),
            _ => return self.expected("one of JSON's escapes after `\\`", at),
        };
        self.out.push(byte);
        Some(at + 1)
    }

    fn unicode(&mut self, mut at: usize) -> Option<usize> {
        let Some(mut code) = self.hex(at) else { return self.expected("four hex digits", at) };
        at += 4;
        if (0xd800..0xdc00).contains(&code)
            && self.text.as_bytes()[at..].starts_with(b"\\u")
            && let Some(low @ 0xdc00..0xe000) = self.hex(at + 2)
        {
            code = 0x1_0000 + ((code - 0xd800) << 10) + (low - 0xdc00);
            at += 6;
        }
        let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
        write::append(&mut self.out, character.encode_utf8(&mut [0; 4]).as_bytes());
        Some(at)
    }

    fn hex(&self, at: usize) -> Option<u32> {
        (at..at + 4)
            .try_fold(0, |code, at| Some(code << 4 | char::from(self.byte(at)).to_digit(16)?))
    }

    /// Reads one digit or more into `number`, which wraps around.
    #[inline(always)]
    fn digits(&mut self, start: usize, number: &mut u64) -> Option<usize> {
        let mut at = start;
        while let digit @ b'0'..=b'9' = self.byte(at) {
            *number = number.wrapping_mul(10).wrapping_add((digit - b'0').into());
            at += 1;
        }
        if at == start { self.expected("a digit", at) } else { Some(at) }
    }

    #[inline(always)]
    fn number(&mut self, start: usize) -> Option<usize> {
        let first = start + usize::from(self.byte(start) == b'-');
        let mut digits = 0;
        let point = self.digits(first, &mut digits)?;
        if self.byte(first) == b'0' && point > first + 1 {
            return self.expected("a number with no leading zero", first);
        }
        let mut at = point;
        if self.byte(at) == b'.' {
            at = self.digits(at + 1, &mut digits)?;
        }
        if self.byte(at) | 0x20 == b'e' {
            let sign = usize::from(matches!(self.byte(at + 1), b'+' | b'-'));
            at = self.digits(at + 1 + sign, &mut 0)?;
        } else if first == start && at == point && at - first <= 19 {
            digits.encode(&mut self.out);
            return Some(at);
        } else if first == start && at > point && at - first <= 16 {
            // Up to 15 digits and the power of ten are exact as floats, so the quotient is
            // correctly rounded.
            (digits as f64 / 10u64.pow((at - point - 1) as u32) as f64).encode(&mut self.out);
            return Some(at);
        }
        any_number(&self.text[start..at], at == point, &mut self.out);
        Some(at)
    }
}

fn any_number(text: &str, whole: bool, out: &mut Vec<u8>) {
    if whole && text != "-0" {
        if let Ok(number) = text.parse::<i64>() {
            return number.encode(out);
        } else if let Ok(number) = text.parse::<u64>() {
            return number.encode(out);
        }
    } else if let Some(number) = text.parse::<f64>().ok().filter(|number| number.is_finite()) {
        return number.encode(out);
    }
    text.encode(out);
}
