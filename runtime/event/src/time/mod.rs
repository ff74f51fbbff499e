//! Reading times as logs spell them, and writing them.

mod usual;

pub(crate) use usual::MONTHS;
pub use usual::write;

use crate::{Time, Value};
use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use std::ops::Range;

/// The years 2000 to 2100 in epoch seconds. In any other unit, the same digits fall outside it.
const PLAUSIBLE: Range<u64> = 946_684_800..4_102_444_800;

/// Spellings that can only be read one way, apart from those of ISO 8601. A zone may follow each.
const SPELLINGS: &[&str] = &[
    "%d/%b/%Y:%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S%.f",
    "%Y.%m.%d %H:%M:%S%.f",
    "%d-%b-%Y %H:%M:%S%.f",
    "%d %b %Y %H:%M:%S%.f",
    "%a, %d %b %Y %H:%M:%S%.f",
    "%a %b %e %H:%M:%S%.f %Y",
    "%a %b %e %H:%M:%S%.f",
    "%a %b %e %Y %H:%M:%S%.f",
    "%b %e %H:%M:%S%.f",
    "%b %e, %Y %H:%M:%S%.f",
    "%b %e, %Y %I:%M:%S%.f %p",
    "%Y-%m-%d %I:%M:%S%.f %p",
    "%Y/%m/%d %I:%M:%S%.f %p",
    "%Y/%m/%d %H:%M",
    "%Y/%m/%d",
];
/// The names of zones that RFC 2822 defines. Its readers take any other name for UTC.
const MAIL_ZONES: [&str; 10] =
    ["UT", "GMT", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];

/// The zone that `UTC`, `local`, an IANA name or an offset such as `+09:00` stands for.
pub fn zone(name: &str) -> Result<TimeZone, String> {
    match (name, offset(name)) {
        ("local", _) => Ok(TimeZone::system()),
        (_, Some(offset)) => Ok(TimeZone::fixed(offset)),
        _ => TimeZone::get(name).map_err(|_| {
            format!("`{name}` is not a time zone: write UTC, local, Asia/Tokyo or +09:00")
        }),
    }
}

/// The offset that `Z`, `UTC`, `GMT`, `+0900` or `+09:00` stands for.
pub(crate) fn offset(text: &str) -> Option<Offset> {
    if matches!(text, "Z" | "UTC" | "GMT") {
        return Some(Offset::UTC);
    }
    ["%z", "%:z"].iter().find_map(|format| BrokenDownTime::parse(format, text).ok()?.offset())
}

/// The same instant, for jiff.
#[inline]
pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::new(time.seconds().into(), time.subsec_nanos() as i32).expect("2106 is in range")
}

/// The same instant, if an event can have it.
#[inline]
pub fn from_timestamp(timestamp: Timestamp) -> Option<Time> {
    Time::new(timestamp.as_second(), timestamp.subsec_nanosecond().try_into().ok()?)
}

/// How one source's times are read.
#[derive(Clone, Debug)]
pub struct TimeReader {
    format: Option<String>,
    /// For times that name no zone.
    zone: TimeZone,
}

impl TimeReader {
    /// A reader of the common spellings.
    pub fn new(zone: TimeZone) -> TimeReader {
        TimeReader { format: None, zone }
    }

    /// A reader of one `strptime` format.
    pub fn with_format(zone: TimeZone, format: &str) -> Result<TimeReader, String> {
        let sample = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
        let written =
            jiff::fmt::strtime::format(format, &sample).map_err(|error| error.to_string())?;
        let reader = TimeReader { format: Some(format.to_owned()), zone: TimeZone::UTC };
        match reader.read_text(&written, Time::default()) {
            Some(_) => Ok(TimeReader { zone, ..reader }),
            None => Err(format!(
                "no date can be read with `{format}`: write a format like %d/%m/%Y %H:%M:%S %z"
            )),
        }
    }

    /// Reads a field's value. `now` settles a missing year.
    pub fn read(&self, value: Value, now: Time) -> Option<Time> {
        match value {
            Value::Str(text) => self.read_text(text, now),
            Value::Int(number) if self.format.is_some() => {
                self.read_text(itoa::Buffer::new().format(number), now)
            }
            Value::Int(number) => epoch(number.try_into().ok()?, ""),
            Value::Float(number) if number >= 1e15 => epoch(number as u64, ""),
            // By way of its shortest digits, so that .123 does not become .123000145.
            Value::Float(number) => epoch_text(zmij::Buffer::new().format(number)),
            _ => None,
        }
    }

    /// Reads a text. `now` settles a missing year.
    pub fn read_text(&self, text: &str, now: Time) -> Option<Time> {
        let text = text.trim_ascii();
        if let Some(format) = &self.format {
            return self.formatted(format, text, now);
        }
        let has_year_first = text.bytes().take(4).all(|byte| byte.is_ascii_digit());
        epoch_text(text)
            .or_else(|| has_year_first.then(|| self.iso(text)).flatten())
            .or_else(|| usual::access(text.as_bytes()).and_then(|(at, zone)| self.place(at, zone)))
            .or_else(|| self.spelled(text, now))
    }

    /// Reads ISO 8601, with or without an offset.
    pub(crate) fn iso(&self, text: &(impl AsRef<[u8]> + ?Sized)) -> Option<Time> {
        if let Some((civil, offset)) = usual::iso(text.as_ref()) {
            return self.place(civil, offset);
        }
        let pieces = Pieces::parse(text).ok()?;
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        self.place(civil, pieces.to_numeric_offset())
    }

    fn formatted(&self, format: &str, text: &str, now: Time) -> Option<Time> {
        // As in other libraries, a zone at the end may be written in any of its ways.
        match ["%z", "%:z", "%Z"].iter().find_map(|zone| format.strip_suffix(zone)) {
            Some(format) => {
                let (parsed, len) = BrokenDownTime::parse_prefix(format, text).ok()?;
                self.resolve(parsed, Some(text.get(len..)?), now)
            }
            None => self.resolve(BrokenDownTime::parse(format, text).ok()?, None, now),
        }
    }

    fn spelled(&self, text: &str, now: Time) -> Option<Time> {
        let text =
            text.replacen(',', ".", usize::from(text.starts_with(|c: char| c.is_ascii_digit())));
        let known = SPELLINGS.iter().find_map(|format| {
            let (mut parsed, len) = BrokenDownTime::parse_prefix(format, &text).ok()?;
            let mut words = text.get(len..)?.split_ascii_whitespace();
            let mut zone = words.next();
            // After a zone's name, `date` writes the year, and some write the offset.
            match words.next() {
                Some(year) if parsed.year().is_none() => {
                    parsed.set_year(Some(year.parse().ok()?)).ok()?
                }
                Some(offset) if offset.starts_with(['+', '-']) && zone?.len() > "PM".len() => {
                    zone = Some(offset)
                }
                _ => {}
            }
            self.resolve(parsed, zone, now)
        });
        known.or_else(|| {
            let zone = text.rsplit(' ').next()?;
            let is_known = zone.starts_with(['+', '-']) || MAIL_ZONES.contains(&zone);
            from_timestamp(is_known.then(|| jiff::fmt::rfc2822::parse(&text))?.ok()?.timestamp())
        })
    }

    fn resolve(&self, mut parsed: BrokenDownTime, zone: Option<&str>, now: Time) -> Option<Time> {
        if let Some(timestamp) = parsed.timestamp() {
            return from_timestamp(timestamp);
        }
        let civil = match parsed.year() {
            Some(_) => parsed.to_datetime().ok()?,
            None => likeliest_year(now, |year| {
                parsed.set_year(Some(year)).ok()?;
                parsed.to_datetime().ok()
            })?,
        };
        match zone.or(parsed.iana_time_zone()).filter(|_| parsed.offset().is_none()) {
            Some(name) => self.place(civil, Some(self.offset_of(name, civil)?)),
            None => self.place(civil, parsed.offset()),
        }
    }

    /// What a zone's name stands for at a wall-clock time. An abbreviation such as `CST` has
    /// several meanings, so it counts only if the reader's zone has it then.
    fn offset_of(&self, name: &str, civil: DateTime) -> Option<Offset> {
        let signed = name.strip_prefix("GMT").or(name.strip_prefix("UTC")).unwrap_or(name);
        if signed.starts_with(['+', '-']) {
            return offset(signed)
                .or_else(|| BrokenDownTime::parse("%:::z", signed).ok()?.offset());
        } else if name.contains('/') {
            let zone = TimeZone::get(name).ok()?;
            return Some(zone.to_offset(zone.to_timestamp(civil).ok()?));
        }
        offset(name).or_else(|| {
            let instants = self.zone.to_ambiguous_timestamp(civil);
            [instants.earlier(), instants.later()].into_iter().flatten().find_map(|instant| {
                let info = self.zone.to_offset_info(instant);
                (info.abbreviation() == name).then(|| info.offset())
            })
        })
    }

    /// The instant of a wall-clock time at an offset, or else in the reader's zone.
    #[inline(always)]
    pub(crate) fn place(&self, civil: DateTime, offset: Option<Offset>) -> Option<Time> {
        let timestamp = match offset {
            Some(offset) => offset.to_timestamp(civil),
            None => self.zone.to_timestamp(civil),
        };
        from_timestamp(timestamp.ok()?)
    }

    /// The instant of a wall-clock time that has no year.
    pub(crate) fn in_likeliest_year(
        &self,
        now: Time,
        offset: Option<Offset>,
        civil: impl FnMut(i16) -> Option<DateTime>,
    ) -> Option<Time> {
        self.place(likeliest_year(now, civil)?, offset)
    }
}

/// Logs are about the past, and clocks can be ahead: this takes the year that puts the date at most
/// a month after now, and less than a year before that. 29 February may have to go further, to the
/// nearest leap year.
fn likeliest_year(now: Time, mut civil: impl FnMut(i16) -> Option<DateTime>) -> Option<DateTime> {
    let now = timestamp(now);
    let latest = Offset::UTC.to_datetime(now + SignedDuration::from_hours(31 * 24));
    let year = latest.year();
    civil(year).filter(|civil| *civil <= latest).or_else(|| civil(year - 1)).or_else(|| {
        let now = Offset::UTC.to_datetime(now);
        (year - 8..=year + 8).filter_map(civil).min_by_key(|civil| civil.duration_since(now).abs())
    })
}

fn epoch_text(text: &str) -> Option<Time> {
    if !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    epoch(whole.parse().ok()?, fraction)
}

/// An epoch time in whichever unit makes it plausible.
fn epoch(whole: u64, fraction: &str) -> Option<Time> {
    let units = [1, 1_000, 1_000_000, 1_000_000_000];
    let per_second = units.into_iter().find(|unit| PLAUSIBLE.contains(&(whole / unit)))?;
    let mut worth = 1_000_000_000 / per_second;
    let mut nanos = whole * worth;
    for digit in fraction.chars() {
        worth /= 10;
        nanos += u64::from(digit.to_digit(10)?) * worth;
    }
    Time::from_nanos(nanos)
}
