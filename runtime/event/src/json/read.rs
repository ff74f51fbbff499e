//! JSON to msgpack.
//!
//! A number that neither a 64-bit integer nor a finite float can hold is kept as text. Half of a
//! surrogate pair becomes U+FFFD. A bare control character in a string is taken as it is.

use super::{LONG, special};
use crate::builder::OpenMap;
use crate::scan::{self, Padded, WINDOW, Window};
use crate::{Draft, digits};
use weir_record::write::{ARRAY, STR};
use weir_record::{Encode, KeyHash, Keys, Pen, Recall};
use wide::u8x16;

/// Why a text is not a JSON object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not a JSON object: expected {expected} at byte {at}")]
    Syntax { expected: &'static str, at: usize },
    #[error("the JSON is nested deeper than max-depth")]
    TooDeep,
}

/// Short keys with no escapes, as they are written from after the comma through the colon.
pub(crate) type KnownKeys = Recall<Key>;

#[derive(Clone, Copy)]
pub(crate) struct Key {
    content: Window,
    len: u8,
    hash: KeyHash,
}

/// Adds the fields of a JSON object to a draft, which must be dropped after an error.
pub fn read_object<'a>(text: &str, mut draft: Draft<'a>) -> Result<Draft<'a>, Error> {
    let (out, keys, known, limits) = draft.parts();
    known.rewind();
    let room = &mut [0; 2 * WINDOW];
    let mut parser = Parser { input: Padded::new(text, room), keys, known, failure: None };
    match parser.document(limits.depth, out) {
        Some(()) => Ok(draft),
        None => Err(parser.failure.unwrap_or(Error::TooDeep)),
    }
}

/// Each method takes the offset to read at, and returns the offset after what it read. Those that
/// take a pen are inlined, and handle what is common.
struct Parser<'a> {
    input: Padded<'a>,
    keys: &'a mut Keys,
    known: &'a mut KnownKeys,
    failure: Option<Error>,
}

impl Parser<'_> {
    #[cold]
    fn expected<T>(&mut self, expected: &'static str, at: usize) -> Option<T> {
        self.failure = Some(Error::Syntax { expected, at: at.min(self.input.text().len()) + 1 });
        None
    }

    /// The byte at an offset, or 0 past the end.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.input.text().as_bytes().get(at).copied().unwrap_or(0)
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
    fn document(&mut self, depth: usize, out: &mut Vec<u8>) -> Option<()> {
        let at = match self.next(0) {
            (b'{', at) => self.fields(at + 1, depth, out)?,
            (_, at) => return self.expected("`{`", at),
        };
        match self.next(at) {
            (_, at) if at == self.input.text().len() => Some(()),
            (_, at) => self.expected("the end of the line", at),
        }
    }

    fn fields(&mut self, mut at: usize, depth: usize, out: &mut Vec<u8>) -> Option<usize> {
        let depth = depth.checked_sub(1)?;
        if let (b'}', at) = self.next(at) {
            return Some(at + 1);
        }
        let mut pen = Pen::new(out);
        loop {
            at = self.key(at, &mut pen)?;
            at = self.value(at, depth, &mut pen)?;
            at = match self.next(at) {
                (b',', at) => at + 1,
                (b'}', at) => return Some(at + 1),
                (_, at) => return self.expected("`,` or `}`", at),
            };
        }
    }

    /// Reads a key and its colon.
    #[inline(always)]
    fn key(&mut self, start: usize, pen: &mut Pen) -> Option<usize> {
        let text = self.input.at(start);
        if let Some((len, key)) = self.known.expect(text) {
            pen.short_text(&key.content, key.len.into());
            self.keys.add(key.hash);
            return Some(start + len);
        }
        let at = match self.next(start) {
            (b'"', at) => at + 1,
            (_, at) => return self.expected("a key in double quotes", at),
        };
        let Some(len) = self.short_string(at, pen) else {
            return pen.aside(|out| self.any_key(at, out));
        };
        let (end, content) = (self.colon(at + len + 1)?, self.input.at(at));
        let hash = KeyHash::of(&content[..len]);
        self.keys.add(hash);
        self.known.learn(text, end - start, Key { content: *content, len: len as u8, hash });
        Some(end)
    }

    #[inline(never)]
    fn any_key(&mut self, at: usize, out: &mut Vec<u8>) -> Option<usize> {
        let (at, len) = self.any_string(at, out)?;
        self.keys.add(KeyHash::of(&out[out.len() - len..]));
        self.colon(at)
    }

    #[inline(always)]
    fn colon(&mut self, at: usize) -> Option<usize> {
        match self.next(at) {
            (b':', at) => Some(at + 1),
            (_, at) => self.expected("`:`", at),
        }
    }

    #[inline(never)]
    fn object(&mut self, at: usize, depth: usize, out: &mut Vec<u8>) -> Option<usize> {
        let map = OpenMap::new(out, self.keys);
        let at = self.fields(at, depth, out)?;
        map.close(out, self.keys);
        Some(at)
    }

    #[inline(never)]
    fn array(&mut self, mut at: usize, depth: usize, out: &mut Vec<u8>) -> Option<usize> {
        let depth = depth.checked_sub(1)?;
        let start = ARRAY.open(out);
        let mut len = 0;
        let mut last = self.next(at);
        while last.0 != b']' {
            at = self.value(at, depth, &mut Pen::new(out))?;
            len += 1;
            last = self.next(at);
            if !matches!(last.0, b',' | b']') {
                return self.expected("`,` or `]`", last.1);
            }
            at = last.1 + 1;
        }
        ARRAY.close(out, start, len);
        Some(last.1 + 1)
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize, pen: &mut Pen) -> Option<usize> {
        let (byte, at) = self.next(at);
        if byte == b'"' {
            return match self.short_string(at + 1, pen) {
                Some(len) => Some(at + len + 2),
                None => Some(pen.aside(|out| self.any_string(at + 1, out))?.0),
            };
        } else if byte.is_ascii_digit() {
            return self.number(at, at, pen);
        }
        let (word, marker): (&[u8], u8) = match byte {
            b'-' => return pen.aside(|out| self.negative(at, out)),
            b'{' => return pen.aside(|out| self.object(at + 1, depth, out)),
            b'[' => return pen.aside(|out| self.array(at + 1, depth, out)),
            _ => match self.input.at(at) {
                [b't', b'r', b'u', b'e', ..] => (b"true", 0xc3),
                [b'f', b'a', b'l', b's', b'e', ..] => (b"false", 0xc2),
                [b'n', b'u', b'l', b'l', ..] => (b"null", 0xc0),
                _ => return self.expected("a value", at),
            },
        };
        pen.put([marker]);
        Some(at + word.len())
    }

    /// Reads a string from after its opening quote, if it has under 32 bytes and no escape, and
    /// returns its length.
    #[inline(always)]
    fn short_string(&self, at: usize, pen: &mut Pen) -> Option<usize> {
        let window = self.input.at(at);
        let quotes = scan::bits(window, |bytes| bytes.simd_eq(u8x16::splat(b'"')));
        let escapes = scan::bits(window, backslashes);
        let len = quotes.trailing_zeros() as usize;
        (quotes != 0 && escapes & (quotes ^ (quotes - 1)) == 0).then(|| {
            pen.short_text(window, len);
            len
        })
    }

    /// Reads a string from after its opening quote. Also returns the length of its content.
    #[inline(never)]
    fn any_string(&mut self, mut at: usize, out: &mut Vec<u8>) -> Option<(usize, usize)> {
        let (input, start) = (self.input, out.len());
        let mut pen = Pen::new(out);
        // The content is moved if this guess at the size of its header is wrong.
        let header = if input.text().len() - at > LONG { 3 } else { 2 };
        pen.put_start(&[0; 4], header);
        loop {
            let window = input.at(at);
            let len = scan::first_in(window, special);
            let Some(&stop) = window.get(len) else {
                pen.put(*window);
                at += WINDOW;
                if header == 3 {
                    at += scan::copy_unmarked(&input.text().as_bytes()[at..], special, &mut pen);
                }
                continue;
            };
            pen.put_start(window, len);
            at += len;
            match stop {
                b'"' => break,
                b'\\' => at = self.escapes(at, &mut pen)?,
                _ if at >= self.input.text().len() => return self.expected("a closing quote", at),
                control => {
                    pen.put([control]);
                    at += 1;
                }
            }
        }
        drop(pen);
        let len = out.len() - start - header;
        STR.close_in(header, out, start, len);
        Some((at + 1, len))
    }

    /// Reads one escape, or a run of `\u`.
    #[inline(always)]
    fn escapes(&mut self, mut at: usize, pen: &mut Pen) -> Option<usize> {
        let letter = self.byte(at + 1);
        if let byte @ 1.. = ESCAPED[usize::from(letter)] {
            pen.put([byte]);
            return Some(at + 2);
        } else if letter != b'u' {
            return self.expected("one of JSON's escapes after `\\`", at + 1);
        }
        while self.input.at(at).starts_with(b"\\u") {
            let window = self.input.at(at);
            let Some(mut code) = hex(&window[2..6]) else {
                return self.expected("four hex digits", at + 2);
            };
            at += 6;
            if (0xd800..0xdc00).contains(&code)
                && window[6..8] == *b"\\u"
                && let Some(low @ 0xdc00..0xe000) = hex(&window[8..12])
            {
                code = 0x1_0000 + ((code - 0xd800) << 10) + (low - 0xdc00);
                at += 6;
            }
            let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
            pen.append(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        Some(at)
    }

    /// Reads one digit or more into `number`, which wraps around.
    #[inline(always)]
    fn digits(&mut self, start: usize, number: &mut u64) -> Option<usize> {
        let mut at = start;
        loop {
            let (value, count) = digits::read(self.input.at(at).as_chunks().0[0]);
            *number = number.wrapping_mul(digits::POWERS[count]).wrapping_add(value);
            at += count;
            if count < 8 {
                return if at == start { self.expected("a digit", at) } else { Some(at) };
            }
        }
    }

    #[inline(never)]
    fn negative(&mut self, at: usize, out: &mut Vec<u8>) -> Option<usize> {
        self.number(at, at + 1, &mut Pen::new(out))
    }

    /// `first` is the offset after any sign.
    #[inline(always)]
    fn number(&mut self, start: usize, first: usize, pen: &mut Pen) -> Option<usize> {
        let mut number = 0;
        let point = self.digits(first, &mut number)?;
        if (self.byte(first) == b'0') & (point > first + 1) {
            return self.expected("a number with no leading zero", first);
        }
        let mut at = point;
        if self.byte(at) == b'.' {
            at = self.digits(at + 1, &mut number)?;
        }
        if self.byte(at) | 0x20 == b'e' {
            let sign = usize::from(matches!(self.byte(at + 1), b'+' | b'-'));
            at = self.digits(at + 1 + sign, &mut 0)?;
        } else if first == start && at == point && at - first <= 19 {
            pen.unsigned(number);
            return Some(at);
        } else if at > point && at - first <= 16 {
            // Up to 15 digits and the power of ten are exact as floats, so the quotient is
            // correctly rounded.
            let size = number as i64 as f64 / digits::POWERS[at - point - 1] as i64 as f64;
            pen.float(if first == start { size } else { -size });
            return Some(at);
        }
        pen.aside(|out| any_number(&self.input.text()[start..at], at == point, out));
        Some(at)
    }
}

#[inline(always)]
fn backslashes(bytes: u8x16) -> u8x16 {
    bytes.simd_eq(u8x16::splat(b'\\'))
}

/// What a letter stands for after a backslash, or 0.
static ESCAPED: [u8; 256] = {
    let (letters, bytes) = (b"\"\\/bfnrt", b"\"\\/\x08\x0c\n\r\t");
    let (mut table, mut index) = ([0; 256], 0);
    while index < letters.len() {
        table[letters[index] as usize] = bytes[index];
        index += 1;
    }
    table
};

#[inline(always)]
fn hex(digits: &[u8]) -> Option<u32> {
    // Any other byte sets the sign, which then stays.
    static VALUES: [i8; 256] = {
        let (mut table, mut byte) = ([-1; 256], 0u8);
        while byte < 128 {
            if let Some(value) = (byte as char).to_digit(16) {
                table[byte as usize] = value as i8;
            }
            byte += 1;
        }
        table
    };
    let value = |digit: &u8| i32::from(VALUES[usize::from(*digit)]);
    digits.iter().fold(0, |code, digit| code << 4 | value(digit)).try_into().ok()
}

#[inline(never)]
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
