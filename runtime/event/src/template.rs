//! Text with `%{field}`, `%{@tag}` and Flume's time escapes.

use crate::{Time, json, time};
use jiff::ZonedDateTime;
use jiff::tz::TimeZone;
use std::fmt::Write;
use std::str::FromStr;
use std::time::Duration;
use weir_record::{Path, Raw, Value};

/// What the rendered text is for, which decides what a field's value may do in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    Text,
    /// A value stays within one part of the path, and cannot make it `.` or `..`.
    Path,
}

#[derive(Clone, Debug)]
enum Piece {
    Literal(String),
    Field(Path),
    Tag,
    Millis,
    /// A `strftime` format, and what it gave for [`Template::second`].
    Clock(&'static str, String),
}

/// A parsed template.
#[derive(Clone, Debug)]
pub struct Template {
    pieces: Vec<Piece>,
    zone: TimeZone,
    rounding: Option<Rounding>,
    second: Option<u32>,
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Template, String> {
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = match rest.strip_prefix('%') {
                Some(escape) => parse_escape(escape)?,
                None => {
                    let (literal, rest) = rest.split_at(rest.find('%').unwrap_or(rest.len()));
                    (Piece::Literal(literal.to_owned()), rest)
                }
            };
            match (pieces.last_mut(), piece) {
                (Some(Piece::Literal(text)), Piece::Literal(more)) => text.push_str(&more),
                (_, piece) => pieces.push(piece),
            }
        }
        Ok(Template { pieces, zone: TimeZone::UTC, rounding: None, second: None })
    }
}

fn parse_escape(text: &str) -> Result<(Piece, &str), String> {
    if let Some(field) = text.strip_prefix('{') {
        let mut is_quoted = false;
        let is_end = |character| {
            is_quoted ^= character == '"';
            character == '}' && !is_quoted
        };
        return match field.split_once(is_end).ok_or("a `%{` has no `}`")? {
            ("@tag", rest) => Ok((Piece::Tag, rest)),
            (path, rest) => Ok((Piece::Field(path.parse()?), rest)),
        };
    }
    let mut characters = text.chars();
    let format = match characters.next() {
        Some('%') => return Ok((Piece::Literal("%".into()), characters.as_str())),
        Some('t') => return Ok((Piece::Millis, characters.as_str())),
        Some('c') => "%a %b %-d %H:%M:%S %Y",
        Some('D') => "%m/%d/%y",
        Some('n') => "%-m",
        Some('e') => "%-d",
        Some('k') => "%-H",
        Some('l') => "%-I",
        letter => ["%Y", "%y", "%m", "%d", "%H", "%I", "%M", "%S", "%j"]
            .into_iter()
            .chain(["%a", "%A", "%b", "%B", "%p", "%z", "%s"])
            .find(|format| letter.is_some_and(|letter| format.ends_with(letter)))
            .ok_or_else(|| {
                let letter = letter.map(String::from).unwrap_or_default();
                format!("`%{letter}` is not an escape: write %% for a percent sign")
            })?,
    };
    Ok((Piece::Clock(format, String::new()), characters.as_str()))
}

impl Template {
    /// The template with its time escapes in a zone other than UTC, and rounded down.
    pub fn with_clock(self, zone: TimeZone, rounding: Option<Rounding>) -> Template {
        Template { zone, rounding, second: None, ..self }
    }

    /// The text, if it is the same for every event.
    pub fn literal(&self) -> Option<&str> {
        match &self.pieces[..] {
            [] => Some(""),
            [Piece::Literal(text)] => Some(text),
            _ => None,
        }
    }

    /// Whether it has `%{@tag}`.
    pub fn uses_tag(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Tag))
    }

    /// Whether it has a field or the tag, as opposed to only times.
    pub fn uses_fields(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Tag | Piece::Field(_)))
    }

    /// Appends the text for one event, and returns how many fields were missing.
    pub fn render<'a>(
        &mut self,
        (tag, time): (&str, Time),
        field: impl Fn(&Path) -> Option<Raw<'a>>,
        destination: Destination,
        out: &mut String,
    ) -> u64 {
        if self.second != Some(time.seconds()) {
            self.set_clock(time);
        }
        let mut missing = 0;
        for piece in &self.pieces {
            match piece {
                Piece::Literal(text) | Piece::Clock(_, text) => out.push_str(text),
                Piece::Millis => out.push_str(itoa::Buffer::new().format(time.millis())),
                Piece::Tag => destination.push(tag, out),
                Piece::Field(path) => {
                    match field(path).filter(|raw| !matches!(raw.value(), Value::Nil)) {
                        Some(raw) => destination.push(&json::to_text(raw), out),
                        None => {
                            missing += 1;
                            out.push('_');
                        }
                    }
                }
            }
        }
        missing
    }

    fn set_clock(&mut self, time: Time) {
        self.second = Some(time.seconds());
        let mut zoned = None;
        for piece in &mut self.pieces {
            let Piece::Clock(format, text) = piece else { continue };
            let zoned = zoned.get_or_insert_with(|| {
                let exact = time::timestamp(time).to_zoned_datetime(self.zone.clone());
                self.rounding.map_or(exact.clone(), |rounding| rounding.floor(&exact))
            });
            text.clear();
            let _ = write!(text, "{}", zoned.strftime(*format));
        }
    }
}

impl Destination {
    fn push(self, value: &str, out: &mut String) {
        if self == Destination::Text {
            return out.push_str(value);
        }
        if value.is_empty() {
            return out.push('_');
        }
        let is_plain = |byte| matches!(byte, b' '..0x7f) && !matches!(byte, b'/' | b'\\' | b'%');
        if value.bytes().all(is_plain) && !value.starts_with('.') {
            return out.push_str(value);
        }
        for (at, character) in value.char_indices() {
            if matches!(character, '/' | '\\' | '%')
                || character.is_control()
                || (at, character) == (0, '.')
            {
                for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                    let _ = write!(out, "%{byte:02X}");
                }
            } else {
                out.push(character);
            }
        }
    }
}

/// A step to round time escapes down to. As in Flume, it restarts with each minute, hour or day.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    step: i64,
    cycle: i64,
}

impl Rounding {
    pub fn new(step: Duration) -> Result<Rounding, &'static str> {
        let whole = step.subsec_nanos() == 0;
        let step = step.as_secs().try_into().unwrap_or(i64::MAX);
        [(1, 60), (60, 3_600), (3_600, 86_400)]
            .into_iter()
            .find(|&(unit, cycle)| whole && step % unit == 0 && (1..=cycle).contains(&step))
            .map(|(_, cycle)| Rounding { step, cycle })
            .ok_or("round takes 1 to 60 seconds, 1 to 60 minutes, or 1 to 24 hours")
    }

    fn floor(self, time: &ZonedDateTime) -> ZonedDateTime {
        let clock = time.time().duration_since(jiff::civil::Time::midnight()).as_secs();
        let excess = jiff::SignedDuration::from_secs(clock % self.cycle % self.step);
        let floored = time.with().time(time.time().wrapping_sub(excess)).build();
        floored.unwrap_or_else(|_| time.clone())
    }
}
