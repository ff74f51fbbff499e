//! RFC 3164 and the dialects around it: `TIME HOST IDENT[PID]: MESSAGE`, with any part missing.

use super::{Message, split_number};
use crate::Time;
use crate::format::{split_at_byte, split_word};
use crate::time::{self, MONTHS, TimeReader};
use jiff::civil::DateTime;
use jiff::tz::Offset;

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
    if host.is_none()
        && let Some((host, after)) = split_host(rest)
    {
        (message.host, rest) = (Some(host).filter(|&host| host != "-"), after);
    }
    message.text = rest;
    if let Some((ident, pid, text)) = split_ident(rest.trim_ascii_start()) {
        (message.ident, message.pid, message.text) = (Some(ident), pid, text);
    }
    message
}

fn split_host(text: &str) -> Option<(&str, &str)> {
    // AIX puts this before the host.
    let forwarded =
        text.strip_prefix("Message forwarded from ").and_then(|rest| rest.split_once(": "));
    let (word, rest) = forwarded.unwrap_or_else(|| split_word(text));
    // Any word will do, such as `(none)` or a relay's `a/b`, between a time and `ident[pid]:`.
    let is_hemmed_in =
        || split_ident(text).is_none() && matches!(split_ident(rest), Some((_, Some(_), _)));
    let fits = !rest.is_empty()
        && !text.starts_with("last message repeated ")
        && (is_host(word) || is_hemmed_in());
    // Cisco's ASA puts a colon after it.
    fits.then(|| (word, rest.strip_prefix(": ").unwrap_or(rest)))
}

type Stamp<'a> = Result<Time, &'a str>;

/// Cisco's devices may put counters and their own name before the time, each with a colon.
fn find_time<'a>(
    line: &'a str,
    times: &TimeReader,
    now: Time,
) -> Option<(Option<&'a str>, Stamp<'a>, &'a str)> {
    let mut rest = line.trim_ascii_start();
    // Some devices start as RFC 5424 does, and do not go on so. Meraki's time is an epoch.
    if let Some(after) = rest.strip_prefix("1 ") {
        let (word, text) = split_word(after);
        let is_epoch =
            matches!(split_number(word, 10..=10), Some((_, rest)) if rest.starts_with('.'));
        if let Some(time) = is_epoch.then(|| times.read_text(word, now)).flatten() {
            return Some((None, Ok(time), text));
        }
        rest = after;
    }
    let mut host = None;
    for _ in 0..4 {
        // A star or a dot marks a clock that is not synchronised.
        if let Some((time, after)) = split_time(rest.trim_start_matches(['*', '.']), times, now) {
            return Some((host, time, after.strip_prefix(':').unwrap_or(after).trim_ascii_start()));
        }
        let (word, after) = split_word(rest);
        // IOS XR puts its card, such as `RP/0/RSP0/CPU0:`, right before the time.
        if let Some((card, _)) = word.split_once(':').filter(|(card, _)| card.contains("/CPU")) {
            rest = rest[card.len() + 1..].trim_ascii_start();
            continue;
        }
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
        return split_iso(text, times).map(|(time, rest)| (Ok(time), rest));
    }
    let mut year = None;
    let mut take_year = |text: &'a str| match split_number(text, 4..=4) {
        // A bare colon is not enough: `2001:db8::1` is a host.
        Some((found @ 1970..2100, rest))
            if year.is_none() && (rest.starts_with(' ') || rest.starts_with(": ")) =>
        {
            year = Some(found as i16);
            rest.trim_ascii_start()
        }
        _ => text,
    };
    let (name, rest) = match split_word(take_year(text)) {
        ("Mon" | "Tue" | "Wed" | "Thu" | "Fri" | "Sat" | "Sun", rest) => split_word(rest),
        other => other,
    };
    let folded =
        |name: &str| Some(<[u8; 3]>::try_from(name.as_bytes()).ok()?.map(|byte| byte | 0x20));
    let name = folded(name);
    let month = MONTHS.iter().position(|month| folded(month) == name)? as i8 + 1;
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

/// ISO 8601 with a clock, in one word or with spaces before the clock and the zone.
fn split_iso<'a>(text: &'a str, times: &TimeReader) -> Option<(Time, &'a str)> {
    let (mut end, mut rest) = (0, text);
    for _ in 0..if split_word(text).0.len() == 10 { 2 } else { 1 } {
        let (word, after) = split_word(rest);
        (end, rest) = (text.len() - rest.len() + word.len(), after);
    }
    let stamp = text[..end].strip_suffix(':').unwrap_or(&text[..end]);
    // ISO 8601 would also read the number in "2026-03-04 12 items" as a clock.
    if stamp.as_bytes().get(13) != Some(&b':') {
        return None;
    }
    let time = times.iso(stamp)?;
    match split_zone(rest) {
        (Some(offset), after) if !stamp[13..].contains(['Z', 'z', '+', '-']) => {
            Some((times.place(stamp.parse().ok()?, Some(offset))?, after))
        }
        (_, after) => Some((time, after)),
    }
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
    let allowed =
        |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_' | b':');
    !word.is_empty() && !word.ends_with(':') && word.bytes().all(allowed)
}

/// Splits `ident: text`, or `ident[pid]: text`, where the colon or the space may be missing.
fn split_ident(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (word, rest) = split_word(text);
    // Cisco's `%LINK-3-UPDOWN:` is what people search the message for.
    if word.starts_with(['%', '[', '{', ':']) {
        return None;
    }
    let Some((ident, bracketed)) = split_at_byte(word, b'[') else {
        return Some((word.strip_suffix(':')?, None, rest));
    };
    let (pid, after) = split_at_byte(bracketed, b']')?;
    let is_number = !pid.is_empty() && pid.bytes().all(|byte| byte.is_ascii_digit());
    let text = match after {
        ":" => rest,
        "" if is_number => rest,
        _ if is_number && after.starts_with(':') => &text[word.len() - after.len() + 1..],
        _ => return None,
    };
    Some((ident, Some(pid).filter(|pid| !pid.is_empty()), text))
}
