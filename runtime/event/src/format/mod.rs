//! Log formats. Each is a pure function from a line to a record; [`Joiner`] comes before them,
//! for records that span lines, and [`Framer`] finds the lines in a syslog stream.

mod access;
mod frame;
mod join;
mod logfmt;
mod syslog;

pub use frame::{Frame, Framer};
pub use join::{Container, Held, Joined, Joiner, Multiline, Rule};

use crate::time::TimeReader;
use crate::{Builder, Draft, Invalid, Record, Time, Value, json, scan, text};
use regex::{CaptureLocations, Regex};
use std::borrow::Cow;

/// How a line becomes a record.
#[derive(Clone, Debug)]
pub enum Format {
    Text,
    Json,
    Logfmt,
    /// The common and combined access logs of nginx and Apache.
    Access,
    /// A field for each named group.
    Regex(Regex),
    /// Syslog as daemons write it to files, where the priority is usually left out.
    SyslogFile,
    /// Syslog as it is sent, where a line with no priority is plain text.
    SyslogWire,
}

/// Why a line gave no event.
#[derive(Debug, thiserror::Error)]
pub enum Unparsed {
    #[error(transparent)]
    Json(#[from] json::Error),
    #[error(transparent)]
    Limit(#[from] Invalid),
    #[error("{0}")]
    Mismatch(&'static str),
}

/// What is known about a line, apart from its text.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The event's time, unless the line has one.
    pub now: Time,
    /// Fields to add, which replace any of the same name.
    pub fields: &'a [(&'a str, &'a str)],
    /// Syslog's `host`, where the line has none.
    pub peer: Option<&'a str>,
}

/// The times that could not be read since this was last taken.
#[derive(Clone, Debug, Default)]
pub struct UnreadableTimes {
    pub count: u64,
    /// The first of them.
    pub example: String,
}

impl UnreadableTimes {
    /// Reads a field's value, if there is one, and notes it if it is no time.
    #[inline]
    fn read(&mut self, times: &TimeReader, value: Option<Value>, now: Time) -> Option<Time> {
        let value = value?;
        times.read(value, now).or_else(|| {
            self.note(value);
            None
        })
    }

    #[cold]
    fn note(&mut self, value: Value) {
        if self.count == 0 {
            let shown = value.as_str().map_or_else(|| format!("{value:?}"), str::to_owned);
            self.example = text::shortened(&shown, 80).into_owned();
        }
        self.count += 1;
    }
}

/// A format, with its settings.
#[derive(Clone, Debug)]
pub struct Parser {
    format: Format,
    time_key: String,
    times: TimeReader,
    /// Room for the groups of a regex.
    groups: Option<CaptureLocations>,
    pub unreadable_times: UnreadableTimes,
}

impl Parser {
    pub fn new(format: Format, time_key: String, times: TimeReader) -> Parser {
        Parser {
            format,
            time_key,
            times,
            groups: None,
            unreadable_times: UnreadableTimes::default(),
        }
    }

    /// Adds the line's event to the builder, or adds nothing.
    pub fn parse(
        &mut self,
        line: &str,
        context: Context,
        out: &mut Builder,
    ) -> Result<(), Unparsed> {
        let mut draft = out.draft();
        let mut time_key = Some(&*self.time_key);
        let mut time = context.now;
        match &self.format {
            Format::Text => {
                draft.text("message", line);
                time_key = None;
            }
            Format::Json => draft = json::read_object(line, draft)?,
            Format::Logfmt => logfmt::read(line, &mut draft)?,
            Format::Access => access::read(line, &mut draft)?,
            Format::Regex(regex) => {
                let groups = self.groups.get_or_insert_with(|| regex.capture_locations());
                read_groups(regex, groups, line, &mut draft)?
            }
            Format::SyslogFile | Format::SyslogWire => {
                let wire = matches!(self.format, Format::SyslogWire);
                let message = syslog::Message::parse(line, wire, &self.times, context.now);
                message.write(context.peer, &mut draft);
                match message.time {
                    Some(Ok(sent)) => time = sent,
                    Some(Err(text)) => self.unreadable_times.note(Value::Str(text)),
                    None => {}
                }
                time_key = None;
            }
        }
        for (key, value) in context.fields {
            draft.field(key, value);
        }
        Ok(draft.finish_by(time_key, |value| {
            self.unreadable_times.read(&self.times, value, context.now).unwrap_or(time)
        })?)
    }

    /// The time of a record that needed no parsing.
    pub fn time_of(&mut self, record: Record, now: Time) -> Time {
        self.unreadable_times.read(&self.times, record.get(&self.time_key), now).unwrap_or(now)
    }
}

fn read_groups(
    regex: &Regex,
    groups: &mut CaptureLocations,
    line: &str,
    draft: &mut Draft,
) -> Result<(), Unparsed> {
    regex
        .captures_read(groups, line)
        .ok_or(Unparsed::Mismatch("the line does not fit the regex"))?;
    for (index, name) in regex.capture_names().enumerate() {
        if let (Some(name), Some((start, end))) = (name, groups.get(index)) {
            draft.field(name, &line[start..end]);
        }
    }
    Ok(())
}

/// Splits what follows an opening quote at the closing one, stepping over backslash escapes.
#[inline]
fn split_quoted(text: &str) -> Option<(&str, &str)> {
    let mut at = 0;
    loop {
        at += scan::first_of(text.as_bytes().get(at..)?, *b"\"\\");
        if *text.as_bytes().get(at)? == b'"' {
            return Some((&text[..at], &text[at + 1..]));
        }
        at += 2;
    }
}

/// Splits at the first of an ASCII character.
#[inline(always)]
fn split_at_byte(text: &str, byte: u8) -> Option<(&str, &str)> {
    let at = scan::first_of(text, [byte]);
    (at < text.len()).then(|| (&text[..at], &text[at + 1..]))
}

/// Splits at the first space.
#[inline(always)]
fn split_word(text: &str) -> (&str, &str) {
    split_at_byte(text, b' ').unwrap_or((text, ""))
}

/// Undoes C-style escapes. If they spell bytes that are not UTF-8, the text stays as it is.
#[inline(always)]
fn unescaped(text: &str) -> Cow<'_, str> {
    if split_at_byte(text, b'\\').is_none() { text.into() } else { undo_escapes(text) }
}

fn undo_escapes(text: &str) -> Cow<'_, str> {
    let mut out = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some((plain, escape)) = split_at_byte(rest, b'\\') {
        out.extend_from_slice(plain.as_bytes());
        let hex = |len: usize| {
            let mut digits = escape.get(1..=len)?.chars();
            digits.try_fold(0, |code, digit| Some(code << 4 | digit.to_digit(16)?))
        };
        let (byte, len) = match escape.as_bytes().first() {
            Some(&byte @ (b'"' | b'\\')) => (byte, 1),
            Some(b'n') => (b'\n', 1),
            Some(b'r') => (b'\r', 1),
            Some(b't') => (b'\t', 1),
            Some(b'x') if let Some(byte) = hex(2) => (byte as u8, 3),
            Some(b'u') if let Some(character) = hex(4).and_then(char::from_u32) => {
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                rest = &escape[5..];
                continue;
            }
            _ => (b'\\', 0),
        };
        out.push(byte);
        rest = &escape[len..];
    }
    out.extend_from_slice(rest.as_bytes());
    String::from_utf8(out).map_or(text.into(), Into::into)
}
