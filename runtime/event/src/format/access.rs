//! The common and combined access logs of nginx and Apache. A `-` is a field that is not there.

use super::{Unparsed, split_quoted, split_word, unescaped};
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
        text(draft, "vhost", address);
        address = ident;
        (ident, rest) = split_word(rest);
    }
    // A user's name may hold spaces and brackets, but its quotes are escaped.
    let (before, rest) = rest.split_once("] \"")?;
    let (user, time) = before.rsplit_once(" [")?;
    let (request, rest) = split_quoted(rest)?;
    let (status, rest) = split_word(rest.strip_prefix(' ')?);
    let (bytes, mut rest) = split_word(rest);

    for (key, value) in [("remote_addr", address), ("ident", ident), ("user", user), ("time", time)]
    {
        text(draft, key, value);
    }
    let (method, target) = split_word(request);
    if !method.is_empty() && !target.is_empty() && method.bytes().all(|b| b.is_ascii_uppercase()) {
        let versioned = target.rsplit_once(' ').filter(|(_, last)| last.starts_with("HTTP/"));
        let (path, protocol) = versioned.unwrap_or((target, "-"));
        for (key, value) in [("method", method), ("path", path), ("protocol", protocol)] {
            text(draft, key, value);
        }
    } else {
        text(draft, "request", request);
    }
    draft.field("status", status.parse::<u16>().ok()?);
    // Apache writes `-` for an empty body.
    draft.field("bytes", if bytes == "-" { 0 } else { bytes.parse::<u64>().ok()? });
    for key in ["referer", "user_agent", "forwarded_for"] {
        let Some((value, after)) = rest.strip_prefix('"').and_then(split_quoted) else { break };
        text(draft, key, value);
        rest = after.trim_ascii_start();
    }
    if !rest.trim_ascii().is_empty() {
        draft.field("extra", rest);
    }
    Some(())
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

fn text(draft: &mut Draft, key: &str, value: &str) {
    // Apache writes `""` for a user whose name is empty.
    if value != "-" && value != "\"\"" {
        draft.field(key, unescaped(value));
    }
}
