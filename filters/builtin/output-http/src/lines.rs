//! A delivery as JSON, encoded once however it is cut into requests.

use serde::{Deserialize, Deserializer, de};
use std::cell::Cell;
use std::ops::Range;
use weir::{ConfigError, Events, Time};
use weir_event::record::Reader;
use weir_event::{json, time};

/// Where the event's time goes.
#[derive(Default)]
pub enum TimeKey {
    /// In `time`, unless the record has that field.
    #[default]
    Spare,
    /// In this field, in place of the record's own.
    Named(String),
    Nowhere,
}

impl<'de> Deserialize<'de> for TimeKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Name(String),
            Switch(bool),
        }
        match Written::deserialize(deserializer) {
            Ok(Written::Name(name)) => Ok(TimeKey::Named(name)),
            Ok(Written::Switch(false)) => Ok(TimeKey::Nowhere),
            _ => Err(de::Error::custom("a field's name is needed here, or #false for none")),
        }
    }
}

impl TimeKey {
    fn name(&self) -> Option<&str> {
        match self {
            TimeKey::Spare => Some("time"),
            TimeKey::Named(name) => Some(name),
            TimeKey::Nowhere => None,
        }
    }
}

pub struct Lines {
    time_key: TimeKey,
    tag_key: Option<String>,
    separator: u8,
    stamp: Stamp,
    /// Each event's object, and then the separator.
    text: Vec<u8>,
    /// Where each event starts in the text, and where the last one ends.
    bounds: Vec<usize>,
}

fn member(key: &str, value: &str, out: &mut Vec<u8>) {
    json::write_string(key, out);
    out.push(b':');
    json::write_string(value, out);
    out.push(b',');
}

/// Writes the time's member. Neighbours mostly share their second, so that part is kept.
#[derive(Default)]
struct Stamp {
    second: Option<u32>,
    /// Up to the fraction.
    start: Vec<u8>,
}

impl Stamp {
    const END: &[u8] = b"Z\",";

    #[inline]
    fn write(&mut self, key: &str, time: Time, out: &mut Vec<u8>) {
        if self.second.replace(time.seconds()) != Some(time.seconds()) {
            self.start.clear();
            let text = format!("{:.0}", time::timestamp(time));
            member(key, &text, &mut self.start);
            self.start.truncate(self.start.len() - Stamp::END.len());
        }
        out.extend_from_slice(&self.start);
        let mut nanos = time.subsec_nanos();
        if nanos != 0 {
            out.push(b'.');
        }
        while nanos != 0 {
            out.push(b'0' + (nanos / 100_000_000) as u8);
            nanos = nanos % 100_000_000 * 10;
        }
        out.extend_from_slice(Stamp::END);
    }
}

impl Lines {
    pub fn new(
        time_key: TimeKey,
        tag_key: Option<String>,
        separator: u8,
    ) -> Result<Lines, ConfigError> {
        if tag_key.is_some() && tag_key.as_deref() == time_key.name() {
            return Err(ConfigError::at("tag-key", "the time goes in this field already"));
        }
        Ok(Lines {
            time_key,
            tag_key,
            separator,
            stamp: Stamp::default(),
            text: vec![],
            bounds: vec![0],
        })
    }

    pub fn encode(&mut self, events: &Events) {
        self.text.clear();
        self.bounds.truncate(1);
        for (tag, entries) in events.batches() {
            let mut reader = entries.reader();
            while let Some(time) = reader.entry() {
                self.push(tag, time, &mut reader);
            }
        }
    }

    #[inline]
    fn push(&mut self, tag: &str, time: Time, reader: &mut Reader) {
        let out = &mut self.text;
        let (time_key, tag_key) = (self.time_key.name(), self.tag_key.as_deref());
        let has_own_time = Cell::new(false);
        out.push(b'{');
        json::write_fields(reader, out, |key| {
            let is_time = match &self.time_key {
                TimeKey::Spare if key == "time" => {
                    has_own_time.set(true);
                    false
                }
                TimeKey::Named(name) => key == name,
                _ => false,
            };
            is_time || Some(key) == tag_key
        });
        if let Some(key) = time_key.filter(|_| !has_own_time.get()) {
            self.stamp.write(key, time, out);
        }
        if let Some(key) = tag_key {
            member(key, tag, out);
        }
        out.pop_if(|last| *last == b',');
        out.extend_from_slice(&[b'}', self.separator]);
        self.bounds.push(out.len());
    }

    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The events from `first` on that fit in `size` bytes, but at least one, and their text.
    pub fn part(&self, first: usize, size: usize) -> (Range<usize>, &[u8]) {
        let start = self.bounds[first];
        let fitting = self.bounds[first + 1..].partition_point(|end| end - start <= size);
        let end = first + fitting.max(1);
        (first..end, &self.text[start..self.bounds[end]])
    }
}
