//! RFC 3164 and the dialects around it: `TIME HOST IDENT[PID]: MESSAGE`, with any part missing.

use super::{Message, split_number};
use crate::Time;
use crate::format::split_word;
use crate::time::{self, TimeReader};
use jiff::civil::DateTime;
use jiff::tz::Offset;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

pub fn parse<'a>(line: &'a str, times: &TimeReader, now: Time) -> Message<'a> {
    let mut message = Message { text: line, ..Message::default() };
    let Some((host, time, mut rest)) = find_time(line, times, now) else {
        // With no time before it, "Error: no space" is a sentence, and only a pid marks an ident.
        if let Some((ident, pid @ Some(_), text)) = split_ident(line) {
            (message.ident, message.pid, message.text) = (Some(ident), pid, text);
        }
        return message;
    };
    (message.time, message.host) = (Some(time), host);
    // AIX puts this before the host.
    let forwarded =
        rest.strip_prefix("Message forwarded from ").and_then(|rest| rest.split_once(": "));
    let (word, after) = forwarded.unwrap_or_else(|| split_word(rest));
    if host.is_none() && is_host(word) && !after.is_empty() {
        // Cisco's ASA puts a colon after it.
        (message.host, rest) = (Some(word), after.strip_prefix(": ").unwrap_or(after));
    }
    message.text = rest;
    if let Some((ident, pid, text)) = split_ident(rest) {
        (message.ident, message.pid, message.text) = (Some(ident), pid, text);
    }
    message
}

type Stamp<'a> = Result<Time, &'a str>;

/// Cisco's devices may put counters and their own name before the time, each with a colon.
fn find_time<'a>(
    line: &'a str,
    times: &TimeReader,
    now: Time,
) -> Option<(Option<&'a str>, Stamp<'a>, &'a str)> {
    let mut rest = line.trim_ascii_start();
    let mut host = None;
    for _ in 0..4 {
        // A star or a dot marks a clock that is not synchronised.
        if let Some((time, after)) = split_time(rest.trim_start_matches(['*', '.']), times, now) {
            return Some((host, time, after.strip_prefix(':').unwrap_or(after).trim_ascii_start()));
        }
        let (word, after) = split_word(rest);
        let word = word.strip_suffix(':')?;
        if !word.bytes().all(|byte| byte.is_ascii_digit()) {
            // A name is only the host where a Cisco message follows.
            if host.is_some() || !is_host(word) || !after.contains(": %") {
                return None;
            }
            host = Some(word);
        }
        rest = after.trim_ascii_start();
    }
    None
}

fn split_time<'a>(text: &'a str, times: &TimeReader, now: Time) -> Option<(Stamp<'a>, &'a str)> {
    if text.as_bytes().get(4) == Some(&b'-') {
        let (word, rest) = split_word(text);
        if word.len() > 10 {
            return Some((Ok(times.iso(word.strip_suffix(':').unwrap_or(word))?), rest));
        }
        let (clock, rest) = split_word(rest);
        return Some((Ok(times.iso(text.get(..word.len() + 1 + clock.len())?)?), rest));
    }
    let mut year = None;
    let mut take_year = |text: &'a str| match split_number(text, 4..=4) {
        Some((found @ 1970..2100, rest)) if year.is_none() && rest.starts_with([' ', ':']) => {
            year = Some(found as i16);
            rest.trim_ascii_start()
        }
        _ => text,
    };
    let (name, rest) = split_word(take_year(text));
    let month = MONTHS.iter().position(|month| month.eq_ignore_ascii_case(name))? as i8 + 1;
    let (day, rest) = split_number(rest.trim_ascii_start(), 1..=2)?;
    let (hour, rest) = split_number(take_year(rest.strip_prefix(' ')?), 1..=2)?;
    let (minute, rest) = split_number(rest.strip_prefix(':')?, 2..=2)?;
    let (second, mut rest) = split_number(rest.strip_prefix(':')?, 2..=2)?;
    let mut nanos = 0;
    if let Some((fraction, after)) =
        rest.strip_prefix('.').and_then(|rest| split_number(rest, 1..=9))
    {
        nanos = fraction * 10u64.pow(10 - (rest.len() - after.len()) as u32);
        rest = after;
    }
    let (offset, rest) = split_zone(take_year(rest.trim_ascii_start()));
    let rest = take_year(rest);

    let second = second - u64::from(second == 60);
    let civil = |year| {
        DateTime::new(year, month, day as i8, hour as i8, minute as i8, second as i8, nanos as i32)
            .ok()
    };
    let time = match year {
        Some(year) => civil(year).and_then(|civil| times.place(civil, offset)),
        None => times.in_likeliest_year(now, offset, civil),
    };
    Some((time.ok_or(text[..text.len() - rest.len()].trim_ascii_end()), rest))
}

/// A name such as CST stands for several zones, so only UTC and offsets are taken at their word.
fn split_zone(text: &str) -> (Option<Offset>, &str) {
    let (word, rest) = split_word(text);
    let name = word.strip_suffix(':').unwrap_or(word);
    let before_cisco_message = word.ends_with(':') && rest.starts_with('%');
    if name.starts_with(['+', '-']) || matches!(name, "UTC" | "GMT") {
        time::offset(name).map_or((None, text), |offset| (Some(offset), rest))
    } else if before_cisco_message && name.bytes().all(|byte| byte.is_ascii_uppercase()) {
        (None, rest)
    } else {
        (None, text)
    }
}

fn is_host(word: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte);
    !word.is_empty() && !word.ends_with(':') && word.bytes().all(allowed)
}

/// Splits `ident[pid]: text` or `ident: text`.
fn split_ident(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (word, rest) = split_word(text);
    // Cisco's `%LINK-3-UPDOWN:` is what people search the message for.
    if word.starts_with(['%', '[', '{', ':']) {
        return None;
    }
    let name = word.strip_suffix(':');
    match name.unwrap_or(word).strip_suffix(']').and_then(|word| word.split_once('[')) {
        Some((ident, pid)) => Some((ident, Some(pid), rest)),
        None => Some((name?, None, rest)),
    }
}
