//! Which milliseconds of each series are taken. OpenTSDB keeps one value for a series and time.

use crate::point::Point;
use std::collections::HashMap;
use weir::host::{self, Level};
use weir::{Error, Result, Time, state};
use weir_event::record::Pen;
use weir_filter_common::Digests;

const MINUTE: u64 = 60_000;
/// The key of the first and last minute of which anything has been forgotten.
const FORGOTTEN: &[u8] = b"forgotten";

/// A minute since the epoch, and a hash. In the state, its value is when it was last written, and
/// then milliseconds within that minute.
type Key = [u8; 20];

/// What one delivery reads and changes of the state.
pub struct Slots<'a> {
    digests: &'a mut Digests,
    /// For a series, the times that are taken, in order. For a dead letter, those of its points.
    changed: HashMap<Key, Vec<u16>>,
    forgotten: (u32, u32),
    shifted: u64,
    unchecked: u64,
}

/// Senders choose the names, so they must not be able to find two that get the same key.
fn key<'a>(digests: &mut Digests, time: u64, words: impl Iterator<Item = &'a str>) -> Key {
    let digest = digests.of(|text| {
        let mut pen = Pen::new(text);
        for word in words {
            pen.append(word.as_bytes());
            pen.put(*b" ");
        }
    });
    let mut key = [0; 20];
    key[..4].copy_from_slice(&((time / MINUTE) as u32).to_be_bytes());
    key[4..].copy_from_slice(&digest);
    key
}

fn minute(key: &[u8]) -> u32 {
    key.first_chunk().copied().map_or(0, u32::from_be_bytes)
}

fn series(point: &Point) -> impl Iterator<Item = &str> {
    let tags = point.tags.iter().flat_map(|(key, value)| [key, value]);
    [&point.metric].into_iter().chain(tags).map(String::as_str)
}

/// No name has a `=`, so this is never the key of a series.
fn letter_key(digests: &mut Digests, points: &[Point]) -> Key {
    let time = points[0].event_time;
    let words = points.iter().flat_map(|point| series(point).chain(["=", &point.value]));
    key(digests, time, words.chain([&*time.to_string()]))
}

fn stored(key: &Key) -> Option<Vec<u16>> {
    let times = state::get(key)?;
    Some(times.get(8..)?.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect())
}

/// Takes the first free millisecond from `wanted` on, within its second, or else the last before.
fn take(taken: &mut Vec<u16>, wanted: u16) -> Option<u16> {
    let (second, at) = (wanted - wanted % 1000, taken.partition_point(|time| *time < wanted));
    let later = (wanted..second + 1000).zip(at..).find(|(time, at)| taken.get(*at) != Some(time));
    let (time, at) = later.or_else(|| {
        let mut earlier = (second..wanted).rev().zip((0..=at).rev());
        earlier.find(|(time, at)| taken[..*at].last() != Some(time))
    })?;
    taken.insert(at, time);
    Some(time)
}

impl Slots<'_> {
    pub fn load(digests: &mut Digests) -> Slots<'_> {
        let saved = state::get(FORGOTTEN).filter(|saved| saved.len() == 8);
        let forgotten = saved.map_or((u32::MAX, 0), |saved| (minute(&saved), minute(&saved[4..])));
        Slots { digests, changed: HashMap::new(), forgotten, shifted: 0, unchecked: 0 }
    }

    fn times(&mut self, key: Key) -> &mut Vec<u16> {
        self.changed.entry(key).or_insert_with(|| stored(&key).unwrap_or_default())
    }

    /// Gives each of one event's points a time that no other value of its series has.
    pub fn assign(&mut self, points: &mut [Point]) -> Result<()> {
        let Some(&Point { event_time, .. }) = points.first() else { return Ok(()) };
        let (start, letter) = (event_time - event_time % MINUTE, letter_key(self.digests, points));
        if state::get(letter).is_some()
            && let reserved = self.times(letter)
            && let Some(rest) = reserved.len().checked_sub(points.len())
        {
            for (point, time) in points.iter_mut().zip(reserved.drain(rest..)) {
                point.time = start + u64::from(time);
            }
            return Ok(());
        }
        for point in points {
            let key = key(self.digests, event_time, series(point));
            let time = take(self.times(key), (event_time - start) as u16).ok_or_else(|| {
                Error::new(format_args!(
                    "this series of `{}` has 1,000 values in this second already: \
                     put `filter aggregate` ahead of the output",
                    point.metric
                ))
            })?;
            point.time = start + u64::from(time);
            self.shifted += u64::from(point.time != event_time);
            let (first, last) = self.forgotten;
            self.unchecked += u64::from((first..=last).contains(&minute(&key)));
        }
        Ok(())
    }

    /// Keeps the times of an event that the server refused. Some of its points may be stored, and
    /// a replay must write those over themselves.
    pub fn reserve(&mut self, points: &[Point]) {
        let times = points.iter().map(|point| (point.time % MINUTE) as u16);
        let letter = letter_key(self.digests, points);
        self.times(letter).extend(times);
    }

    pub fn save(mut self) -> Result<()> {
        let now = Time::now().millis().to_be_bytes();
        // This takes its room before anything else can.
        self.save_forgotten()?;
        for (key, times) in std::mem::take(&mut self.changed) {
            if times.is_empty() {
                state::delete(key);
                continue;
            }
            let times = times.into_iter().flat_map(u16::to_le_bytes);
            let value: Vec<u8> = now.into_iter().chain(times).collect();
            while state::set(key, &value).is_err() {
                if !self.forget_older_half() {
                    self.forget(&key);
                    break;
                }
            }
        }
        host::count("shifted_points", self.shifted);
        host::count("unchecked_points", self.unchecked);
        if self.unchecked > 0 {
            let message = format!(
                "{} points are for minutes that no longer fit in `max-state`, \
                 so they may collide with values that were sent earlier",
                self.unchecked
            );
            host::log(Level::Warn, &message);
        }
        self.save_forgotten()
    }

    /// By last use and not by event time, so that old files can be read beside live ones.
    fn forget_older_half(&mut self) -> bool {
        let entries = state::scan([]).filter(|(key, _)| key != FORGOTTEN);
        let mut ages: Vec<_> =
            entries.map(|(key, value)| (value.first_chunk::<8>().copied(), key)).collect();
        ages.sort_unstable();
        ages[..ages.len().div_ceil(2)].iter().for_each(|(_, key)| self.forget(key));
        !ages.is_empty()
    }

    fn forget(&mut self, key: &[u8]) {
        state::delete(key);
        let (first, last) = self.forgotten;
        self.forgotten = (first.min(minute(key)), last.max(minute(key)));
    }

    fn save_forgotten(&self) -> Result<()> {
        let (first, last) = self.forgotten;
        state::set(FORGOTTEN, [first.to_be_bytes(), last.to_be_bytes()].concat())
    }
}
