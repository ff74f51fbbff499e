//! A delivery as JSON, encoded once however it is cut into requests.

use serde::{Deserialize, Deserializer, de};
use std::cell::Cell;
use std::ops::Range;
use weir::{ConfigError, Events, Time};
use weir_event::record::write::append;
use weir_event::record::{Reader, is_same};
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
    stamp_start: Option<Vec<u8>>,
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

/// What comes before the time in its member.
fn stamp_start(key: &str) -> Vec<u8> {
    let mut start = Vec::new();
    json::write_string(key, &mut start);
    start.extend_from_slice(b":\"");
    start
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
            stamp_start: time_key.name().map(stamp_start),
            time_key,
            tag_key,
            separator,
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

    #[inline(never)]
    fn push(&mut self, tag: &str, time: Time, reader: &mut Reader) {
        let out = &mut self.text;
        let tag_key = self.tag_key.as_deref();
        let has_own_time = Cell::new(false);
        out.push(b'{');
        json::write_fields(reader, out, |key| {
            let is_time = match &self.time_key {
                TimeKey::Spare if key == "time" => {
                    has_own_time.set(true);
                    false
                }
                TimeKey::Named(name) => is_same(key.as_bytes(), name.as_bytes()),
                _ => false,
            };
            is_time || tag_key.is_some_and(|name| is_same(key.as_bytes(), name.as_bytes()))
        });
        if let Some(start) = self.stamp_start.as_ref().filter(|_| !has_own_time.get()) {
            append(out, start);
            time::write(time, out);
            out.extend_from_slice(b"\",");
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
