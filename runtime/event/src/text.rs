//! Other people's text, made fit for a terminal or a message.

use std::borrow::Cow;
use std::fmt::Write;

pub(crate) fn has_control(text: &str) -> bool {
    // With no early exit, this is done by vectors.
    let is_plain = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..0x7f));
    !is_plain && text.contains(char::is_control)
}

/// The text with control characters as `\u001b`, which keeps JSON valid and equal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !has_control(text) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        if character.is_control() {
            let _ = write!(out, "\\u{:04x}", u32::from(character));
        } else {
            out.push(character);
        }
    }
    Cow::Owned(out)
}

/// At most `limit` bytes of the text, and an ellipsis if there was more.
pub fn shortened(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}…", &text[..text.floor_char_boundary(limit)]))
}

/// As [`str::lines`], with a quicker search.
pub fn lines(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || match memchr::memchr(b'\n', rest.as_bytes()) {
        Some(end) => {
            let line = &rest[..end];
            rest = &rest[end + 1..];
            Some(line.strip_suffix('\r').unwrap_or(line))
        }
        None => Some(std::mem::take(&mut rest)).filter(|last| !last.is_empty()),
    })
}

/// The bytes as text, with U+FFFD for what is not UTF-8.
#[inline]
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Gives the lines of a buffer as [`lossy`] does, but checks many at once, which costs far less.
pub struct Decoder<'a> {
    buffer: &'a [u8],
    /// A part of the buffer that is UTF-8.
    checked: &'a str,
    /// The offset up to which it has been looked at.
    end: usize,
}

impl<'a> Decoder<'a> {
    /// So much stays in the fastest cache until it is parsed.
    const STEP: usize = 16 << 10;

    pub fn new(buffer: &'a [u8]) -> Decoder<'a> {
        Decoder { buffer, checked: "", end: 0 }
    }

    /// Any bytes will do. It is quick for parts of the buffer that come in order.
    #[inline]
    pub fn lossy<'b>(&mut self, line: &'b [u8]) -> Cow<'b, str>
    where
        'a: 'b,
    {
        let within = |checked: &'a str| {
            let start = line.as_ptr().addr().checked_sub(checked.as_ptr().addr())?;
            checked.get(start..start.checked_add(line.len())?)
        };
        match within(self.checked).or_else(|| within(self.check_from(line)?)) {
            Some(text) => Cow::Borrowed(text),
            None => lossy(line),
        }
    }

    /// Each call gets past `end`, so bytes that are not UTF-8 are not looked at again and again.
    fn check_from(&mut self, line: &[u8]) -> Option<&'a str> {
        let start = line.as_ptr().addr().checked_sub(self.buffer.as_ptr().addr())?;
        let rest = self.buffer.get(start..).filter(|_| start + line.len() > self.end)?;
        if line.len() > Self::STEP / 4 {
            return None;
        }
        let mut len = rest.len().min(Self::STEP);
        self.end = start + len;
        // The last character may be cut short.
        let is_start = |at: &usize| rest[*at] & 0xc0 != 0x80;
        if let Some(last) = (len.saturating_sub(4)..len).rfind(is_start) {
            len = last + usize::from(rest[last].is_ascii());
        }
        self.checked = simdutf8::basic::from_utf8(&rest[..len]).ok()?;
        Some(self.checked)
    }
}
