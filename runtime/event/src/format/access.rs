//! The common and combined access logs of nginx and Apache. A `-` is a field that is not there.

use super::{Unparsed, split_at_byte, split_quoted, split_word, unescaped};
use crate::Draft;
use std::net::IpAddr;

pub fn read(line: &str, draft: &mut Draft) -> Result<(), Unparsed> {
    fields(line, draft).ok_or(Unparsed::Mismatch("not a common or combined access log line"))
}

fn fields(line: &str, draft: &mut Draft) -> Option<()> {
    let (mut address, rest) = split_addresses(line.trim_ascii_start());
    let (mut ident, mut rest) = split_addresses(rest);
    // Debian's Apache puts the virtual host first, which moves the client to the second place.
    if ident != "-" && ident.split(',').next()?.parse::<IpAddr>().is_ok() {
        text(draft, "vhost", address, true);
        address = ident;
        (ident, rest) = split_word(rest);
    }
    // A user's name may hold spaces and brackets, but its quotes are escaped.
    let (before, rest) = split_request(rest)?;
    let bracket = before.as_bytes().windows(2).rposition(|pair| pair == b" [")?;
    let (user, time) = (&before[..bracket], &before[bracket + 2..]);
    let (request, rest) = split_quoted(rest)?;
    let (status, rest) = split_word(rest.strip_prefix(' ')?);
    let (bytes, mut rest) = split_word(rest);

    // Most lines have no escape, which spares a search of each field.
    let has_escapes = split_at_byte(line, b'\\').is_some();
    text(draft, "remote_addr", address, has_escapes);
    text(draft, "ident", ident, has_escapes);
    text(draft, "user", user, has_escapes);
    text(draft, "time", time, has_escapes);
    let (method, target) = split_word(request);
    if !method.is_empty() && !target.is_empty() && method.bytes().all(|b| b.is_ascii_uppercase()) {
        let versioned = (target.bytes().rposition(|byte| byte == b' '))
            .map(|at| (&target[..at], &target[at + 1..]))
            .filter(|(_, last)| last.starts_with("HTTP/"));
        let (path, protocol) = versioned.unwrap_or((target, "-"));
        text(draft, "method", method, false);
        text(draft, "path", path, has_escapes);
        text(draft, "protocol", protocol, has_escapes);
    } else {
        text(draft, "request", request, has_escapes);
    }
    draft.field("status", status.parse::<u16>().ok()?);
    // Apache writes `-` for an empty body.
    draft.field("bytes", if bytes == "-" { 0 } else { bytes.parse::<u64>().ok()? });
    for key in ["referer", "user_agent", "forwarded_for"] {
        let Some((value, after)) = rest.strip_prefix('"').and_then(split_quoted) else { break };
        text(draft, key, value, has_escapes);
        rest = after.trim_ascii_start();
    }
    if !rest.trim_ascii().is_empty() {
        draft.field("extra", rest);
    }
    Some(())
}

/// Splits at the first `] "`.
fn split_request(text: &str) -> Option<(&str, &str)> {
    let mut rest = text;
    loop {
        rest = split_at_byte(rest, b']')?.1;
        if let Some(request) = rest.strip_prefix(" \"") {
            return Some((&text[..text.len() - rest.len() - 1], request));
        }
    }
}

/// Splits off a word, or the list `a, b, c` that a server behind proxies logs as the client.
fn split_addresses(text: &str) -> (&str, &str) {
    let (mut word, mut rest) = split_word(text);
    let mut len = word.len();
    while word.ends_with(',') && !rest.is_empty() {
        (word, rest) = split_word(rest);
        len += 1 + word.len();
    }
    (&text[..len], rest)
}

#[inline(always)]
fn text(draft: &mut Draft, key: &str, value: &str, has_escapes: bool) {
    // Apache writes `""` for a user whose name is empty.
    if value != "-" && value != "\"\"" {
        draft.text(key, &if has_escapes { unescaped(value) } else { value.into() });
    }
}
