//! The key of the events that are counted together. It names its own fields, so a window that is
//! open while the configuration changes is still emitted as it was counted.
//!
//! It is the window's start and end, in big-endian milliseconds, and then a record: the tag, the
//! values of `by`, and the names of those fields, of the count and of the sums.

use crate::sum::Sum;
use std::ops::Range;
use weir::{Encode, Event, Path, Raw, Time, Value};
use weir_record::write::{ARRAY, MAP};
use weir_record::{Limits, validate_record};

pub fn names<'a>(fields: impl Iterator<Item = &'a Path>) -> Vec<u8> {
    let mut out = Vec::new();
    "n".encode(&mut out);
    fields.map(Path::to_string).collect::<Vec<_>>().encode(&mut out);
    out
}

pub fn key<'a>(
    window: Range<u64>,
    tag: &str,
    values: impl ExactSizeIterator<Item = Option<Value<'a>>>,
    names: &[u8],
    out: &mut Vec<u8>,
) {
    out.clear();
    out.extend_from_slice([window.start, window.end].map(u64::to_be_bytes).as_flattened());
    MAP.header(out, 3);
    "t".encode(out);
    tag.encode(out);
    "v".encode(out);
    ARRAY.header(out, values.len());
    values.for_each(|value| value.encode(out));
    out.extend_from_slice(names);
}

pub fn window(key: &[u8]) -> Range<u64> {
    let times = key.as_chunks().0;
    u64::from_be_bytes(times[0])..u64::from_be_bytes(times[1])
}

pub struct Group<'a> {
    start: Time,
    tag: &'a str,
    values: Vec<Raw<'a>>,
    fields: Vec<Path>,
}

impl<'a> Group<'a> {
    fn read(key: &'a [u8]) -> Option<Group<'a>> {
        let record = validate_record(key.get(16..)?, Limits::WIDEST).ok()?.value().as_map()?;
        let items = |name| match record.get(name)? {
            Value::Array(array) => Some(array.items()),
            _ => None,
        };
        let fields = items("n")?.map(|name| name.value().as_str()?.parse().ok());
        Some(Group {
            start: Time::from_millis(window(key).start)?,
            tag: record.get("t")?.as_str()?,
            values: items("v")?.collect(),
            fields: fields.collect::<Option<_>>()?,
        })
    }

    pub fn is_valid(key: &[u8], numbers: &[u64]) -> bool {
        let sums = |group: Group| group.fields.len().checked_sub(group.values.len() + 1);
        Group::read(key).and_then(sums).is_some_and(|sums| numbers.len() == 1 + sums * Sum::NUMBERS)
    }

    pub fn of(key: &'a [u8]) -> Group<'a> {
        Group::read(key).expect("only valid keys are loaded")
    }

    /// Makes a blank event into the group's result.
    pub fn result<'e>(&self, numbers: &[u64], mut event: Event<'e>) -> Event<'e> {
        event.set_tag(self.tag);
        event.set_time(self.start);
        let sums = numbers[1..].as_chunks().0.iter().map(|sum| Sum::from_numbers(*sum).value());
        let values = self.values.iter().map(|raw| raw.value());
        let values = values.chain([Value::BigInt(numbers[0])]).chain(sums);
        for (field, value) in self.fields.iter().zip(values) {
            if !matches!(value, Value::Nil) {
                event.set_at(field, value).expect("no field holds another");
            }
        }
        event
    }
}
