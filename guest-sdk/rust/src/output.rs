use crate::arena::Arena;
use crate::bindings::output::exports::weir::plugin::delivering::{self as wit, Outcome, Retry};
use crate::bindings::weir::plugin::types::{Batch, Refusal};
use crate::{ConfigError, Event, Result, config, state};
use serde::de::DeserializeOwned;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use weir_record::{Entries, Time};

/// An output that is more than a function. Put [`#[weir::output]`](macro@crate::output) on the `impl`.
pub trait Output: Sized {
    /// The children of its node in the configuration.
    type Config: DeserializeOwned;

    /// `weir check` calls this too, so connections are made in [`Output::deliver`].
    fn new(config: Self::Config) -> Result<Self, ConfigError>;

    /// `Ok` says that every event is safe at its destination, but for those that it has
    /// [refused](Events::refuse). After an error, its changes to the state are undone, and weir
    /// offers the events again, with a back-off or after [`Error::retry_after`](crate::Error::retry_after).
    fn deliver(&mut self, events: &Events) -> Result<()>;

    /// Called at a clean stop.
    fn shutdown(&mut self) {}
}

/// The events of one delivery. They are known by their index, counted from 0 across all tags.
#[derive(Default)]
pub struct Events {
    /// Always valid.
    batches: Vec<Batch>,
    arena: Arena,
    refused: RefCell<BTreeMap<usize, String>>,
    confirmed: Cell<usize>,
}

impl Events {
    /// Each event, in order. A change to one is seen only by whoever holds it.
    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        self.batches().flat_map(move |(tag, entries)| {
            let mut reader = entries.reader();
            std::iter::from_fn(move || {
                let mut event = Event::new(&self.arena, tag, Time::default());
                event.load(tag, &mut reader).then_some(event)
            })
        })
    }

    /// The same events as runs that share a tag, still encoded, which is the fastest way through.
    pub fn batches(&self) -> impl Iterator<Item = (&str, Entries<'_>)> {
        // SAFETY: the batches are valid.
        self.batches.iter().map(|batch| (&*batch.tag, unsafe { Entries::trusted(&batch.entries) }))
    }

    /// Says that the destination will never take this event. It becomes a dead letter, with the
    /// first reason that it is given.
    pub fn refuse(&self, index: usize, reason: impl Display) {
        self.refused.borrow_mut().entry(index).or_insert_with(|| reason.to_string());
    }

    /// Whether the event has been refused.
    pub fn is_refused(&self, index: usize) -> bool {
        self.refused.borrow().contains_key(&index)
    }

    /// Says that the first `count` events are delivered or refused, for an output that sends them
    /// in parts. If a later part fails, the next attempt finds the number in [`Events::confirmed`].
    pub fn confirm(&self, count: usize) {
        self.confirmed.set(count.max(self.confirmed.get()));
    }

    /// How many of the first events need not be sent again. A new instance starts from 0.
    pub fn confirmed(&self) -> usize {
        self.confirmed.get()
    }

    fn refusals(&self) -> Vec<Refusal> {
        let mut refused = self.refused.take();
        let places = (0..).zip(self.batches()).flat_map(|(batch, (_, entries))| {
            (0..).zip(entries).map(move |(event, _)| (batch, event))
        });
        let mut places = places.enumerate();
        let refusals = std::iter::from_fn(|| {
            let (index, reason) = refused.pop_first()?;
            let found = places.find(|(at, _)| *at == index);
            let (_, (batch, event)) = found.expect("only an event of the delivery can be refused");
            Some(Refusal { batch, event, reason })
        });
        refusals.collect()
    }
}

impl<'a> IntoIterator for &'a Events {
    type Item = Event<'a>;
    type IntoIter = Box<dyn Iterator<Item = Event<'a>> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

/// Runs an [`Output`] behind the module interface.
pub struct OutputDriver<O> {
    output: O,
    /// The last delivery, if it failed after a part of it was confirmed.
    unfinished: Option<Events>,
}

impl<O: Output> OutputDriver<O> {
    pub fn configure(config: &[u8]) -> Result<Self, wit::ConfigError> {
        Ok(OutputDriver { output: config::build(config, O::new)?, unfinished: None })
    }

    /// # Safety
    /// The batches must be valid, as those from the host are.
    pub unsafe fn deliver(&mut self, batches: Vec<Batch>) -> Outcome {
        let is_same =
            |(old, new): (&Batch, &Batch)| old.tag == new.tag && old.entries == new.entries;
        let earlier = self.unfinished.take().filter(|earlier| {
            earlier.batches.len() <= batches.len()
                && earlier.batches.iter().zip(&batches).all(is_same)
        });
        let mut events = Events { batches, ..earlier.unwrap_or_default() };
        let result = self.output.deliver(&events);
        state::end_event(result.is_ok());
        match result {
            Ok(()) if events.refused.get_mut().is_empty() => Outcome::Delivered,
            Ok(()) => Outcome::Refused(events.refusals()),
            Err(error) => {
                let confirmed = events.confirmed();
                events.refused.get_mut().retain(|index, _| *index < confirmed);
                events.arena.reset();
                self.unfinished = (confirmed > 0).then_some(events);
                let after_milliseconds = error.after_milliseconds;
                Outcome::Retry(Retry { reason: error.to_string(), after_milliseconds })
            }
        }
    }

    pub fn shutdown(&mut self) {
        self.output.shutdown();
    }
}
