//! The few spellings that most times have, read and written at fixed offsets. Whatever these
//! readers decline is left to jiff.

use crate::{Time, digits, scan};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use weir_record::Pen;

pub(crate) const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// `2026-03-04T05:06:07`, or that with a space. A fraction, and `Z` or `+09:00`, may follow.
#[inline]
pub fn iso(text: &[u8]) -> Option<(DateTime, Option<Offset>)> {
    let (date, [b'T' | b' ', rest @ ..]) = text.split_first_chunk::<10>()? else { return None };
    let (clock, mut rest) = rest.split_first_chunk()?;
    let (month, day) =
        (fit(date.first_chunk()?, b"0000-00-")?, fit(date.last_chunk()?, b"00-00-00")?);
    let mut nanos = 0;
    if let [b'.' | b',', fraction @ ..] = rest {
        let padded = scan::padded(fraction);
        let (value, count @ 1..) = digits::read(*padded.first_chunk()?) else { return None };
        let has_ninth = count == 8 && padded[8].is_ascii_digit();
        nanos =
            value * digits::POWERS[9 - count] + u64::from(has_ninth) * u64::from(padded[8] & 15);
        rest = &fraction[count + usize::from(has_ninth)..];
    }
    let offset = match *rest {
        [] => None,
        [b'Z'] => Some(Offset::UTC),
        [sign, a, b, b':', c, d] => Some(offset(sign, [a, b, c, d])?),
        _ => return None,
    };
    let year = i16::from(month.pair(0)) * 100 + i16::from(month.pair(2));
    Some((civil((year, day.pair(3), day.pair(6)), clock, nanos as i32)?, offset))
}

/// `04/Mar/2026:05:06:07 +0900`, as web servers write it.
#[inline]
pub fn access(text: &[u8]) -> Option<(DateTime, Option<Offset>)> {
    let (date, rest) = text.split_first_chunk::<12>()?;
    let (clock, &[b' ', sign, a, b, c, d]) = rest.split_first_chunk()? else { return None };
    let [d1, d2, b'/', m1, m2, m3, b'/', y1, y2, y3, y4, b':'] = *date else { return None };
    let month = MONTHS.iter().position(|name| name.as_bytes() == [m1, m2, m3])? as i8 + 1;
    let numbers = fit(&[y1, y2, y3, y4, d1, d2, 0, 0], b"000000\0\0")?;
    let year = i16::from(numbers.pair(0)) * 100 + i16::from(numbers.pair(2));
    Some((civil((year, month, numbers.pair(4)), clock, 0)?, Some(offset(sign, [a, b, c, d])?)))
}

#[inline(always)]
fn civil((year, month, day): (i16, i8, i8), clock: &[u8; 8], nanos: i32) -> Option<DateTime> {
    let clock = fit(clock, b"00:00:00")?;
    DateTime::new(year, month, day, clock.pair(0), clock.pair(3), clock.pair(6), nanos).ok()
}

#[inline(always)]
fn offset(sign: u8, [a, b, c, d]: [u8; 4]) -> Option<Offset> {
    let numbers = fit(&[a, b, c, d, 0, 0, 0, 0], b"0000\0\0\0\0")?;
    let (hours @ ..24, minutes @ ..60) = (numbers.pair(0), numbers.pair(2)) else { return None };
    let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
    match sign {
        b'+' => Offset::from_seconds(seconds).ok(),
        b'-' => Offset::from_seconds(-seconds).ok(),
        _ => None,
    }
}

/// In each byte, the number that the two digits from there make.
#[derive(Clone, Copy)]
struct Pairs(u64);

impl Pairs {
    #[inline(always)]
    fn pair(self, at: usize) -> i8 {
        (self.0 >> (8 * at)) as i8
    }
}

/// Reads bytes that have a digit for each `0` of the pattern, and are otherwise the same as it.
#[inline(always)]
fn fit(bytes: &[u8; 8], pattern: &[u8; 8]) -> Option<Pairs> {
    let values = u64::from_le_bytes(*bytes) ^ u64::from_le_bytes(*pattern);
    // This takes a value past 9, or in any other place past 0, to the high bit.
    let headroom = u64::from_le_bytes(pattern.map(|byte| if byte == b'0' { 0x76 } else { 0x7f }));
    let fits = (values.wrapping_add(headroom) | values) & 0x8080_8080_8080_8080 == 0;
    fits.then(|| Pairs(values * 10 + (values >> 8)))
}

/// Appends RFC 3339 in UTC, with as much of a fraction as the time needs.
pub fn write(time: Time, out: &mut Vec<u8>) {
    let civil = Offset::UTC.to_datetime(super::timestamp(time));
    let text = |high: i16, middle: i8, low: i8| {
        let number = high as u32 * 10_000 + middle as u32 * 100 + low as u32;
        (digits::spread(number) | digits::ZEROS).to_le_bytes()
    };
    let [y1, y2, y3, y4, m1, m2, d1, d2] = text(civil.year(), civil.month(), civil.day());
    let [_, _, h1, h2, n1, n2, s1, s2] = text(civil.hour().into(), civil.minute(), civil.second());
    let mut pen = Pen::new(out);
    pen.put([y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, b'T']);
    pen.put([h1, h2, b':', n1, n2, b':', s1, s2]);
    if let nanos @ 1.. = time.subsec_nanos() {
        let (tenths, rest) = ((nanos / 100_000_000) as u8, digits::spread(nanos % 100_000_000));
        let places = 8 - rest.leading_zeros() as usize / 8;
        pen.put_between([b'.', b'0' + tenths], &(rest | digits::ZEROS).to_le_bytes(), places, []);
    }
    pen.put([b'Z']);
}
