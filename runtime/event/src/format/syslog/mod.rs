//! Syslog messages. Parsing never fails: what is not recognised stays in `message`.

mod bsd;
mod rfc5424;

use crate::time::TimeReader;
use crate::{Draft, Time};

/// By their numbers in RFC 5424, with the names that syslog daemons use.
const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv",
    "ftp", "ntp", "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4",
    "local5", "local6", "local7",
];
const SEVERITIES: [&str; 8] =
    ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];

#[derive(Default)]
pub struct Message<'a> {
    priority: Option<usize>,
    /// The time, or its text if that cannot be read.
    pub time: Option<Result<Time, &'a str>>,
    host: Option<&'a str>,
    ident: Option<&'a str>,
    pid: Option<&'a str>,
    msgid: Option<&'a str>,
    structured_data: Option<rfc5424::StructuredData<'a>>,
    text: &'a str,
}

impl<'a> Message<'a> {
    #[inline]
    pub fn parse(
        line: &'a str,
        needs_priority: bool,
        times: &TimeReader,
        now: Time,
    ) -> Message<'a> {
        let (priority, rest) = match split_priority(line) {
            Some((priority, rest)) => (Some(priority), rest),
            None if needs_priority => return Message { text: line, ..Message::default() },
            None => (None, line),
        };
        let message = rfc5424::parse(rest, times)
            .filter(|message| priority.is_some() || matches!(message.time, Some(Ok(_))))
            .unwrap_or_else(|| bsd::parse(rest, times, now));
        Message { priority, ..message }
    }

    #[inline]
    pub fn write(&self, peer: Option<&str>, draft: &mut Draft) {
        draft.text("message", self.text);
        if let Some(priority) = self.priority {
            draft.text("facility", FACILITIES[priority / 8]);
            draft.text("severity", SEVERITIES[priority % 8]);
        }
        optional(draft, "host", self.host.or(peer));
        optional(draft, "ident", self.ident);
        optional(draft, "pid", self.pid);
        optional(draft, "msgid", self.msgid);
        if let Some(data) = &self.structured_data {
            data.write(draft.key("structured_data"));
        }
        optional(draft, "peer", peer);
    }
}

#[inline(always)]
fn optional(draft: &mut Draft, key: &str, value: Option<&str>) {
    if let Some(value) = value {
        draft.text(key, value);
    }
}

#[inline]
fn split_priority(line: &str) -> Option<(usize, &str)> {
    let (priority, rest) = split_number(line.strip_prefix('<')?, 1..=3)?;
    Some((priority as usize, rest.strip_prefix('>').filter(|_| priority < 192)?))
}

/// Splits off the number that the text starts with, if it has an allowed count of digits.
#[inline(always)]
fn split_number(text: &str, allowed: std::ops::RangeInclusive<usize>) -> Option<(u64, &str)> {
    let (mut value, mut count) = (0, 0);
    for digit in text.bytes().take(allowed.end() + 1).take_while(u8::is_ascii_digit) {
        (value, count) = (value * 10 + u64::from(digit - b'0'), count + 1);
    }
    allowed.contains(&count).then(|| (value, &text[count..]))
}
