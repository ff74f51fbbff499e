//! A class of characters, and runs of them in a text.

use crate::ByteSet;
use regex_syntax::hir::ClassUnicode;

pub struct Class {
    /// The bytes that its characters may have.
    pub bytes: ByteSet,
    /// The bytes that belong to it without being decoded.
    certain: ByteSet,
    /// Its characters past ASCII that `certain` does not stand for, in order.
    ranges: Box<[(char, char)]>,
}

impl Class {
    /// Unless `is_counted`, [`Class::run`] may count a character once for each of its bytes.
    pub fn new(class: &ClassUnicode, is_counted: bool) -> Class {
        let ranges = class.ranges().iter().map(|range| (range.start(), range.end()));
        let ascii =
            ranges.clone().flat_map(|(start, end)| (start..=end).take_while(char::is_ascii));
        let ascii: ByteSet = ascii.map(|character| character as u8).collect();
        let ranges: Box<[_]> = ranges.filter(|(_, end)| !end.is_ascii()).collect();
        let bytes = ascii | ranges.first().map(|_| 0x80).into_iter().collect();
        match *ranges {
            [(..='\u{80}', char::MAX)] if !is_counted => {
                Class { bytes, certain: bytes, ranges: Box::default() }
            }
            _ => Class { bytes, certain: ascii, ranges },
        }
    }

    /// The most bytes that one of its characters takes.
    pub fn widest(&self) -> usize {
        if self.bytes.contains(0x80) { 4 } else { 1 }
    }

    /// Where the longest run from `at` ends, of at most `most` characters, and how many it has.
    #[inline(always)]
    pub fn run(&self, text: &str, at: usize, most: usize) -> (usize, usize) {
        let bytes = text.as_bytes();
        // A vector's worth past the limit keeps a short run on the fast way.
        let seen = &bytes[..bytes.len().min(at.saturating_add(most).saturating_add(16))];
        let count = (self.certain.find(false, seen, at) - at).min(most);
        match bytes.get(at + count) {
            Some(0x80..) if !self.ranges.is_empty() => self.run_on(text, at + count, count, most),
            _ => (at + count, count),
        }
    }

    #[inline(never)]
    fn run_on(&self, text: &str, mut at: usize, mut count: usize, most: usize) -> (usize, usize) {
        // Neighbours are mostly of one script.
        let mut range = self.ranges[0];
        for character in text[at..].chars().take(most - count) {
            if character.is_ascii() {
                if !self.certain.contains(character as u8) {
                    break;
                }
            } else if !(range.0..=range.1).contains(&character) {
                let next = self.ranges.partition_point(|(_, end)| *end < character);
                match self.ranges.get(next) {
                    Some(&found) if found.0 <= character => range = found,
                    _ => break,
                }
            }
            (at, count) = (at + character.len_utf8(), count + 1);
        }
        (at, count)
    }
}
