//! Where JSON values end, found without parsing them.

use crate::{scan, text};
use wide::u8x16;

/// Follows the brackets of a text that may arrive in pieces, and never goes back.
#[derive(Default)]
pub struct Scanner {
    at: usize,
    depth: usize,
    in_string: bool,
}

impl Scanner {
    /// The length up to and including the first bracket that leaves none open, or the first comma
    /// outside brackets. Until there is one, each call's bytes must start with the last call's.
    pub fn scan(&mut self, bytes: &[u8]) -> Option<usize> {
        while let Some(rest @ [_, ..]) = bytes.get(self.at..) {
            let window = scan::window(rest);
            let find = |byte| scan::bits(&window, |bytes| bytes.simd_eq(u8x16::splat(byte)));
            // A step ends at a backslash, since that changes what the next byte means.
            let len = (find(b'\\').trailing_zeros() as usize).min(rest.len());
            let counted = ((1u64 << len) - 1) as u32;
            // Each bit becomes the parity of the quotes up to it.
            let parity =
                [1, 2, 4, 8, 16].iter().fold(find(b'"') & counted, |bits, by| bits ^ bits << by);
            let quoted = if self.in_string { !parity } else { parity };
            let brackets = scan::bits(&window, |bytes| {
                let curly = bytes | u8x16::splat(b'[' ^ b'{');
                curly.simd_eq(u8x16::splat(b'{')) | curly.simd_eq(u8x16::splat(b'}'))
            });
            // Inside brackets, a comma ends nothing.
            let commas = if self.depth == 0 { find(b',') } else { 0 };
            let mut marks = (brackets | commas) & !quoted & counted;
            while marks != 0 {
                let at = marks.trailing_zeros() as usize;
                marks &= marks - 1;
                match rest[at] {
                    b'[' | b'{' => self.depth += 1,
                    b']' | b'}' if self.depth > 1 => self.depth -= 1,
                    b',' if self.depth > 0 => {}
                    _ => return Some(std::mem::take(self).at + at + 1),
                }
            }
            self.in_string = quoted >> 31 == 1;
            self.at += len;
            if window.get(len) == Some(&b'\\') {
                self.at += 1 + usize::from(self.in_string);
            }
        }
        None
    }
}

/// Takes an object or an array.
fn container<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let len = rest.starts_with(['{', '[']).then(|| Scanner::default().scan(rest.as_bytes()))??;
    let (value, after) = rest.split_at(len);
    *rest = after.trim_ascii_start();
    Some(value)
}

/// The texts that should each be a record: a run of objects and arrays of objects, laid out in any
/// way. A text that is no such run is taken line by line, so that a bad line costs no other.
pub fn records(text: &str) -> Box<dyn Iterator<Item = &str> + Send + '_> {
    let mut rest = text.trim_ascii();
    let mut trial = rest;
    while container(&mut trial).is_some() {}
    if trial.is_empty() {
        return Box::new(std::iter::from_fn(move || container(&mut rest)).flat_map(items));
    }
    Box::new(text::lines(rest))
}

/// The items of an array, or else the value itself.
fn items(value: &str) -> impl Iterator<Item = &str> {
    let mut rest = value.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(value);
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let item;
        (item, rest) =
            rest.split_at(Scanner::default().scan(rest.as_bytes()).unwrap_or(rest.len()));
        Some(item.strip_suffix(',').unwrap_or(item).trim_ascii())
    })
    .filter(|item| !item.is_empty())
}
