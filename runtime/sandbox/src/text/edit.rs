//! A guest's text to entries. The text is hostile; the entries are validated by whoever takes them.

use super::merge::{Merger, Result, TOO_MUCH_WORK};
use super::{Call, Event};
use weir_event::record::write::entry_header;
use weir_event::record::{Array, Raw, Record, Value};
use weir_event::{Builder, Limits, Time, json};

/// How deep a record lies in the text: in a result, a list of results, `events` and an object.
const WRAPPING: usize = 4;
/// What a run of entries costs in memory beyond its bytes.
const OVERHEAD: usize = 128;
/// How often the largest output could be passed over in merging one text.
const PASSES: usize = 3;
const TOO_LARGE: &str = "it is larger than a quarter of the module's memory";

/// Parses `{"events": […]}`, and shows the array to `read`.
fn with_events(text: &str, limits: Limits, read: impl FnOnce(Array) -> Result) -> Result {
    let limits = Limits { event_size: usize::MAX / 2, depth: limits.depth + WRAPPING };
    let mut builder = Builder::new(limits);
    builder.reserve(text.len());
    let draft = json::read_object(text, builder.draft()).map_err(|error| match error {
        json::Error::TooDeep => "a record is nested deeper than max-depth",
        json::Error::Syntax { .. } => "it is not a JSON object",
    })?;
    draft.finish(Time::default()).map_err(|_| TOO_LARGE)?;
    match builder.last().and_then(|entry| entry.record().get("events")) {
        Some(Value::Array(events)) => read(events),
        _ => Err("it has no array of events"),
    }
}

/// Refuses early what cannot make one event, since merging takes memory for each key. Hex and
/// markers make a value longer than it will be.
fn within(result: Raw<'_>, limits: Limits) -> Result<Raw<'_>> {
    let fits = result.bytes().len() <= 4 * limits.entry_size();
    if fits { Ok(result) } else { Err("an event is larger than max-event-size") }
}

/// One event to be made.
#[derive(Default)]
struct Change<'a> {
    tag: Option<&'a str>,
    time: Option<Time>,
    record: Option<Raw<'a>>,
    remove: Option<Array<'a>>,
    set: Option<Record<'a>>,
}

impl<'a> Change<'a> {
    fn read(result: Raw<'a>, limits: Limits) -> Result<Change<'a>> {
        let result = within(result, limits)?;
        let mut change = Change::default();
        for field in result.value().as_map().ok_or("a result is not an object")?.fields() {
            match (field.key, field.value.value()) {
                ("tag", Value::Str(tag)) => change.tag = Some(tag),
                ("time", Value::Str(nanos)) => {
                    let time = nanos.parse().ok().and_then(Time::from_nanos);
                    change.time = Some(time.ok_or("a time is not between 1970 and 2106")?);
                }
                ("record", Value::Map(_)) => change.record = Some(field.value),
                ("remove", Value::Array(keys)) => change.remove = Some(keys),
                ("set", Value::Map(fields)) => change.set = Some(fields),
                _ => return Err("a result has an unknown key, or a value of the wrong type"),
            }
        }
        Ok(change)
    }

    fn write(&self, merger: &Merger, event: Event, out: &mut Vec<u8>) -> Result {
        out.extend_from_slice(&entry_header(self.time.unwrap_or(event.time)));
        match self.record {
            Some(record) => merger.value(record, Some({ event.record }.raw()), out),
            None => merger.patch(event, self.remove, self.set, out),
        }
    }
}

/// Adds to the size of a call's output, which `room` bounds.
fn charge(size: &mut usize, more: usize, room: usize) -> Result {
    *size += more;
    if *size > room { Err(TOO_LARGE) } else { Ok(()) }
}

impl Call {
    pub(super) fn edit(
        &mut self,
        text: &str,
        javascript: bool,
        limits: Limits,
        room: usize,
    ) -> Result {
        let Call { marker, events, made, size } = self;
        let merger = Merger { marker, javascript, allowance: (PASSES * room).into() };
        let mut originals = room;
        let mut pass = |mut event: Event, change: Change| {
            let is_same_run = made.passed.last().is_some_and(|(batch, tag, _)| {
                *batch == event.batch && tag.as_deref() == change.tag
            });
            if !is_same_run {
                charge(size, OVERHEAD + change.tag.map_or(0, str::len), room)?;
                made.passed.push((event.batch, change.tag.map(str::to_owned), Vec::new()));
            }
            // A short text can ask for many passes over a large event, however little each writes.
            // Splitting one is legitimate, so whole records are then made without the original.
            match originals.checked_sub(event.bytes.len()) {
                Some(left) => originals = left,
                None if change.record.is_some() => event = event.emptied(),
                None => return Err(TOO_MUCH_WORK),
            }
            let (.., out) = made.passed.last_mut().expect("there is a run");
            let start = out.len();
            change.write(&merger, event, out)?;
            charge(size, out.len() - start, room)
        };
        with_events(text, limits, |items| {
            let events = events.from(0);
            if items.items().len() != events.len() {
                return Err("it does not have one item for each event");
            }
            events.zip(items.items()).try_for_each(|(event, item)| match item.value() {
                Value::Nil => Ok(()),
                Value::Map(set) => {
                    within(item, limits)?;
                    pass(event, Change { set: Some(set), ..Change::default() })
                }
                Value::Array(results) => results
                    .items()
                    .try_for_each(|result| pass(event, Change::read(result, limits)?)),
                _ => Err("an item is not null, an object or an array"),
            })
        })
    }

    pub(super) fn emit(&mut self, text: &str, limits: Limits, room: usize) -> Result {
        let Call { marker, made, size, .. } = self;
        let merger = Merger { marker, javascript: false, allowance: (PASSES * room).into() };
        with_events(text, limits, |items| {
            items.items().try_for_each(|item| {
                let Change { tag: Some(tag), time: Some(time), record: Some(record), .. } =
                    Change::read(item, limits)?
                else {
                    return Err("an event lacks its tag, time or record");
                };
                if made.emitted.last().is_none_or(|(last, _)| last != tag) {
                    charge(size, OVERHEAD + tag.len(), room)?;
                    made.emitted.push((tag.to_owned(), Vec::new()));
                }
                let (_, out) = made.emitted.last_mut().expect("there is a run");
                let start = out.len();
                out.extend_from_slice(&entry_header(time));
                merger.value(record, None, out)?;
                charge(size, out.len() - start, room)
            })
        })
    }
}

impl Event<'_> {
    /// The same event with no fields, to merge a whole record with.
    fn emptied(self) -> Self {
        // SAFETY: that byte is an empty map.
        Event { record: unsafe { Raw::trusted(&[0x80]) }.reader(), ..self }
    }
}
