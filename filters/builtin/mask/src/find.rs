//! Finds secrets in a text.

use regex::Regex;
use serde::Deserialize;
use std::net::Ipv6Addr;
use std::ops::Range;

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

pub struct Finder {
    rules: Vec<(Regex, Check, &'static str)>,
    replace: Option<String>,
}

impl Finder {
    pub fn new(kinds: Vec<Kind>, patterns: Vec<Regex>, replace: Option<String>) -> Finder {
        let email = r"[\w.%+'-]+(?:@|%40)[\w-]+(?:\.[\w-]+)*\.\p{L}[\w-]+";
        let known: [(Kind, &str, Check, &'static str); 4] = [
            (Kind::Email, email, whole, "[email]"),
            (Kind::Card, "[0-9]{4,}(?:[ -][0-9]{3,})*", cards, "[card]"),
            (Kind::Ip, r"[0-9A-Za-z.]*:[0-9A-Za-z.]*:[0-9A-Za-z.:]*", ipv6, "[ip]"),
            (Kind::Ip, r"[0-9]+(?:\.[0-9]+){3,}", ipv4, "[ip]"),
        ];
        let known = known.into_iter().filter(|(kind, ..)| kinds.contains(kind)).map(
            |(_, regex, check, label)| (Regex::new(regex).expect("it is valid"), check, label),
        );
        let own = patterns.into_iter().map(|regex| (regex, whole as Check, "[masked]"));
        Finder { rules: known.chain(own).collect(), replace }
    }

    /// All rules see the text as it came, so that no replacement can hide a secret from another.
    pub fn mask(&self, text: &str) -> Option<String> {
        let (mut found, mut parts) = (Vec::new(), Vec::new());
        for (regex, check, label) in &self.rules {
            for hit in regex.find_iter(text).filter(|hit| !hit.is_empty()) {
                check(hit.as_str(), &mut parts);
                let at = hit.start();
                found.extend(parts.drain(..).map(|part| (at + part.start, at + part.end, *label)));
            }
        }
        if found.is_empty() {
            return None;
        }
        found.sort_by_key(|(start, ..)| *start);
        let (mut out, mut done) = (String::new(), 0);
        for (start, end, label) in found {
            if start >= done {
                out += &text[done..start];
                out += self.replace.as_deref().unwrap_or(label);
            }
            done = done.max(end);
        }
        Some(out + &text[done..])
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
    for start in (0..bytes.len()).filter(is_start) {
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
    let numbers: Vec<&str> = text.splitn(6, '.').collect();
    if numbers.len() < 6 && numbers[..4].iter().all(|number| number.parse::<u8>().is_ok()) {
        parts.push(0..numbers[..4].iter().map(|number| number.len()).sum::<usize>() + 3);
    }
}

/// An address may have `label:` before it, and a port or punctuation after it.
fn ipv6(text: &str, parts: &mut Vec<Range<usize>>) {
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
