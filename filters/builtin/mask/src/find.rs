//! Finds secrets in a text.

use serde::Deserialize;
use std::net::Ipv6Addr;
use std::ops::Range;
use weir_filter_common::{ByteSet, Detail, Regex};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Email,
    Card,
    Ip,
    None,
}

/// Adds the parts of a regex's match that are secrets.
type Check = fn(&str, &mut Vec<Range<usize>>);

struct Rule {
    regex: Regex,
    check: Check,
    label: &'static str,
    /// Every secret has at least so many of these bytes, which rules most texts out at a glance.
    clue: (usize, ByteSet),
}

pub struct Finder {
    rules: Vec<Rule>,
    replace: Option<String>,
    parts: Vec<Range<usize>>,
    found: Vec<(usize, usize, &'static str)>,
    out: String,
}

impl Finder {
    pub fn new(kinds: Vec<Kind>, patterns: Vec<Regex>, replace: Option<String>) -> Finder {
        let email = r"[\w.%+'-]+(?:@|%40)[\w-]+(?:\.[\w-]+)*\.\p{L}[\w-]+";
        let known: [(Kind, &str, Check, &'static str, usize, &str); 4] = [
            (Kind::Email, email, whole, "[email]", 1, "@%"),
            (Kind::Card, "[0-9]{4,}(?:[ -][0-9]{3,})*", cards, "[card]", 13, "0123456789"),
            (Kind::Ip, r"[0-9A-Za-z.]*:[0-9A-Za-z.]*:[0-9A-Za-z.:]*", ipv6, "[ip]", 2, ":"),
            (Kind::Ip, r"[0-9]+(?:\.[0-9]+){3,}", ipv4, "[ip]", 3, "."),
        ];
        let known = known.into_iter().filter(|(kind, ..)| kinds.contains(kind));
        let known = known.map(|(_, regex, check, label, least, bytes)| {
            let regex = regex.parse().expect("it is valid");
            Rule { regex, check, label, clue: (least, bytes.bytes().collect()) }
        });
        let own = |regex| Rule { regex, check: whole, label: "[masked]", clue: (0, ByteSet::ALL) };
        let rules = known.chain(patterns.into_iter().map(own)).collect();
        Finder { rules, replace, parts: Vec::new(), found: Vec::new(), out: String::new() }
    }

    /// All rules see the text as it came, so that no replacement can hide a secret from another.
    pub fn mask(&mut self, text: &str) -> Option<&str> {
        let Finder { rules, replace, parts, found, out } = self;
        let (chunks, rest) = text.as_bytes().as_chunks::<16>();
        let mut last = [0; 16];
        last[..rest.len()].copy_from_slice(rest);
        for Rule { regex, check, label, clue: (least, bytes) } in rules {
            let count = |chunk| bytes.among(chunk).count_ones() as usize;
            if text.len() < *least {
                continue;
            }
            let mut seen = count(&last);
            let has_enough = seen >= *least;
            let is_enough = |chunk| {
                seen += count(chunk);
                seen >= *least
            };
            if !has_enough && !chunks.iter().any(is_enough) {
                continue;
            }
            regex.for_each(text, Detail::Bounds, |hit| {
                let (at, hit) = (hit.whole().start, &text[hit.whole()]);
                if !hit.is_empty() {
                    check(hit, parts);
                    found.extend(parts.drain(..).map(|it| (at + it.start, at + it.end, *label)));
                }
            });
        }
        if found.is_empty() {
            return None;
        }
        found.sort_by_key(|(start, ..)| *start);
        let mut done = 0;
        out.clear();
        for (start, end, label) in found.drain(..) {
            if start >= done {
                *out += &text[done..start];
                *out += replace.as_deref().unwrap_or(label);
            }
            done = done.max(end);
        }
        *out += &text[done..];
        Some(out)
    }
}

fn whole(text: &str, parts: &mut Vec<Range<usize>>) {
    parts.push(0..text.len());
}

/// A card's number may have other numbers beside it, so each run of groups is tried.
fn cards(text: &str, parts: &mut Vec<Range<usize>>) {
    let bytes = text.as_bytes();
    let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    let is_start = |&at: &usize| (at == 0 || !is_digit(at - 1)) && matches!(bytes[at], b'2'..=b'6');
    for start in (0..bytes.len().saturating_sub(12)).filter(is_start) {
        // Luhn's sum doubles every second digit from the end, so it is kept for both parities.
        let mut sums = [0_u32; 2];
        for (index, at) in (start..bytes.len()).filter(|&at| is_digit(at)).take(19).enumerate() {
            let digit = u32::from(bytes[at] - b'0');
            sums[index % 2] += digit;
            sums[1 - index % 2] += digit * 2 % 10 + digit / 5;
            if index >= 12 && !is_digit(at + 1) && sums[index % 2].is_multiple_of(10) {
                parts.push(start..at + 1);
            }
        }
    }
}

/// A fifth number is a port, as tcpdump writes it.
fn ipv4(text: &str, parts: &mut Vec<Range<usize>>) {
    let (mut numbers, mut len) = (text.as_bytes().split(|&byte| byte == b'.'), 3);
    for digits in numbers.by_ref().take(4) {
        let add = |sum: u8, digit: &u8| sum.checked_mul(10)?.checked_add(digit - b'0');
        if digits.iter().try_fold(0, add).is_none() {
            return;
        }
        len += digits.len();
    }
    if numbers.nth(1).is_none() {
        parts.push(0..len);
    }
}

/// An address may have `label:` before it, and a port or punctuation after it.
fn ipv6(text: &str, parts: &mut Vec<Range<usize>>) {
    // An address that is not shortened has at least six colons, unlike a time.
    let colons = text.bytes().filter(|&byte| byte == b':').count();
    if colons < 6 && !text.as_bytes().windows(2).any(|pair| pair == b"::") {
        return;
    }
    let ends = [Some(text.len()), text.rfind('.'), text.rfind(':')];
    let ends = ends.into_iter().flatten().chain(text.trim_end_matches(['.', ':']).rfind(':'));
    for end in ends {
        for start in [0, text.find(':').map_or(0, |colon| colon + 1)] {
            // Without a digit it is more likely a name, such as `a::b`.
            if let Some(part) = text.get(start..end)
                && part.contains(|letter: char| letter.is_ascii_digit())
                && part.parse::<Ipv6Addr>().is_ok()
            {
                parts.push(start..end);
            }
        }
    }
}
