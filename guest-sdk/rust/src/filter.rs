use crate::arena::Arena;
use crate::bindings::exports::weir::plugin::filtering::{self as wit, Reply, Traits};
use crate::bindings::weir::plugin::types::{Batch, Refusal};
use crate::outlet::{Outlet, hand_back};
use crate::{ConfigError, Emitter, Event, Result, config, milliseconds, state};
use serde::de::DeserializeOwned;
use std::time::Duration;
use weir_record::{Entries, Time};

/// What becomes of an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It goes on, with any changes.
    Keep,
    /// It is dropped on purpose.
    Drop,
    /// It becomes a dead letter with this reason, as it was before the filter.
    Reject(String),
}

/// A filter that is more than a function. Put [`#[weir::filter]`](macro@crate::filter) on the `impl`.
pub trait Filter: Sized {
    /// The children of its node in the configuration.
    type Config: DeserializeOwned;

    fn new(config: Self::Config) -> Result<Self, ConfigError>;

    /// Called before each group of events, for work that they can share, such as reading the clock.
    fn prepare(&mut self) {}

    fn filter(&mut self, event: &mut Event) -> Result<Verdict>;

    /// Called after each group of events, to save in one go what they have changed. After an
    /// error, the group is run again one event at a time.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// How often [`Filter::tick`] should be called.
    fn tick_interval(&self) -> Option<Duration> {
        None
    }

    /// Emits events as time passes. `last` means that no more input will come; it is then called
    /// until it emits nothing. After an error, its events and state changes are discarded.
    fn tick(&mut self, _last: bool, _out: &mut Emitter) -> Result<()> {
        Ok(())
    }

    /// Called at a clean stop.
    fn shutdown(&mut self) {}
}

/// Runs a [`Filter`] behind the module interface.
pub struct Driver<F> {
    filter: F,
    arena: Arena,
}

impl<F: Filter> Driver<F> {
    pub fn configure(
        config: &[u8],
        stateless: bool,
    ) -> Result<(Driver<F>, Traits), wit::ConfigError> {
        let filter = config::build(config, F::new)?;
        let tick_milliseconds = filter.tick_interval().map(milliseconds);
        Ok((Driver { filter, arena: Arena::default() }, Traits { stateless, tick_milliseconds }))
    }

    /// # Safety
    /// The batches must be valid, as those from the host are.
    pub unsafe fn process(&mut self, batches: Vec<Batch>) -> Reply {
        self.arena.reset();
        self.filter.prepare();
        state::end_event(true);
        let mut reply = Reply { passed: Vec::new(), rejected: Vec::new(), failed: Vec::new() };
        let mut event = Event::new(&self.arena, "", Time::default());
        for (index, batch) in (0..).zip(&batches) {
            // SAFETY: the caller's promise.
            let mut reader = unsafe { Entries::trusted(&batch.entries) }.reader();
            let mut outlet = Outlet::new(index, batch, &mut reply.passed);
            let mut position = 0;
            while event.load(&batch.tag, &mut reader) {
                let refusal = |reason| Refusal { batch: index, event: position, reason };
                let verdict = self.filter.filter(&mut event);
                let goes_on = matches!(verdict, Ok(Verdict::Keep | Verdict::Drop));
                state::end_event(verdict.is_ok());
                match verdict {
                    Ok(Verdict::Keep) => outlet.pass(&event),
                    Ok(Verdict::Drop) => {}
                    Ok(Verdict::Reject(reason)) => reply.rejected.push(refusal(reason)),
                    Err(error) => reply.failed.push(refusal(error.to_string())),
                }
                if !event.emitted.is_empty() {
                    pass_emitted(&mut event, goes_on, &mut outlet);
                }
                position += 1;
            }
            outlet.close();
        }
        hand_back(batches, &mut reply.passed);
        self.filter.finish().unwrap_or_else(|error| panic!("{error}"));
        state::end_event(true);
        reply
    }

    pub fn tick(&mut self, last: bool) -> Vec<Batch> {
        self.arena.reset();
        let mut out = Emitter::new(&self.arena);
        // The interface has no error for a tick, and a trap discards its changes.
        self.filter.tick(last, &mut out).unwrap_or_else(|error| panic!("the tick failed: {error}"));
        state::end_event(true);
        out.batches
    }

    pub fn shutdown(&mut self) {
        self.filter.shutdown();
    }
}

#[inline(never)]
fn pass_emitted<'a>(event: &mut Event<'a>, goes_on: bool, outlet: &mut Outlet<'a, '_>) {
    event.emitted.drain(..).filter(|_| goes_on).for_each(|emitted| outlet.pass(&emitted));
}
