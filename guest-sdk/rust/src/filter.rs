use crate::bindings::exports::weir::plugin::filtering::{self as wit, Passed, Reply, Traits};
use crate::bindings::weir::plugin::types::{Batch, Refusal};
use crate::event::Arena;
use crate::{ConfigError, Event, Result, de, state};
use serde::de::DeserializeOwned;
use std::time::Duration;
use weir_record::{Entries, Limits, Time};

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

/// Takes the events of a tick.
pub struct Emitter<'a> {
    arena: &'a Arena,
    batches: Vec<Batch>,
}

impl<'a> Emitter<'a> {
    /// An event with no fields, to fill and then [`emit`](Emitter::emit).
    pub fn event(&self, tag: &str, time: Time) -> Event<'a> {
        let mut event = Event::new(self.arena, "", time);
        event.set_tag(tag);
        event
    }

    /// Passes an event on.
    pub fn emit(&mut self, event: Event) {
        for event in [&event].into_iter().chain(&event.emitted) {
            if self.batches.last().is_none_or(|batch| batch.tag != event.tag()) {
                self.batches.push(Batch { tag: event.tag().to_owned(), entries: Vec::new() });
            }
            event.write(&mut self.batches.last_mut().expect("one was just added").entries);
        }
    }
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
        let config = weir_record::validate_record(config, Limits::WIDEST).map_err(ConfigError::new);
        let filter = config.and_then(de::config).and_then(F::new).map_err(ConfigError::into_wit)?;
        let interval = filter.tick_interval().map(|interval| interval.as_millis());
        let tick_milliseconds = interval.map(|millis| millis.try_into().unwrap_or(u32::MAX));
        Ok((Driver { filter, arena: Arena::default() }, Traits { stateless, tick_milliseconds }))
    }

    /// # Safety
    /// The batches must be valid, as those from the host are.
    pub unsafe fn process(&mut self, batches: &[Batch]) -> Reply {
        self.arena.reset();
        self.filter.prepare();
        state::end_event(true);
        let mut reply = Reply { passed: Vec::new(), rejected: Vec::new(), failed: Vec::new() };
        let mut event = Event::new(&self.arena, "", Time::default());
        for (index, batch) in (0..).zip(batches) {
            // SAFETY: the caller's promise.
            let mut entries = unsafe { Entries::trusted(&batch.entries) };
            let mut position = 0;
            while event.load(&batch.tag, &mut entries) {
                let refusal = |reason| Refusal { batch: index, event: position, reason };
                let verdict = self.filter.filter(&mut event);
                let goes_on = matches!(verdict, Ok(Verdict::Keep | Verdict::Drop));
                state::end_event(verdict.is_ok());
                match verdict {
                    Ok(Verdict::Keep) => pass(&event, index, batch, &mut reply.passed),
                    Ok(Verdict::Drop) => {}
                    Ok(Verdict::Reject(reason)) => reply.rejected.push(refusal(reason)),
                    Err(error) => reply.failed.push(refusal(error.to_string())),
                }
                if !event.emitted.is_empty() {
                    for emitted in event.emitted.drain(..).filter(|_| goes_on) {
                        pass(&emitted, index, batch, &mut reply.passed);
                    }
                }
                position += 1;
            }
        }
        self.filter.finish().unwrap_or_else(|error| panic!("{error}"));
        state::end_event(true);
        reply
    }

    pub fn tick(&mut self, last: bool) -> Vec<Batch> {
        self.arena.reset();
        let mut out = Emitter { arena: &self.arena, batches: Vec::new() };
        // The interface has no error for a tick, and a trap discards its changes.
        self.filter.tick(last, &mut out).unwrap_or_else(|error| panic!("the tick failed: {error}"));
        state::end_event(true);
        out.batches
    }

    pub fn shutdown(&mut self) {
        self.filter.shutdown();
    }
}

#[inline]
fn pass(event: &Event, index: u32, batch: &Batch, passed: &mut Vec<Passed>) {
    let tag = Some(event.tag()).filter(|tag| !std::ptr::eq(*tag, &*batch.tag) && *tag != batch.tag);
    let same_batch = passed.last().filter(|last| last.batch == index);
    if same_batch.is_none_or(|last| last.tag.as_deref() != tag) {
        // Usually the whole batch comes out as one, a little longer.
        let expected = if same_batch.is_none() { batch.entries.len() / 4 * 5 + 64 } else { 0 };
        passed.push(Passed {
            batch: index,
            tag: tag.map(str::to_owned),
            entries: Vec::with_capacity(expected),
        });
    }
    event.write(&mut passed.last_mut().expect("one was just added").entries);
}

/// What `#[weir::filter]` expands to.
#[doc(hidden)]
#[macro_export]
macro_rules! export_filter {
    ($filter:ty, $stateless:expr) => {
        use $crate::bindings::exports::weir::plugin::filtering as wit;

        ::std::thread_local! {
            static DRIVER: ::std::cell::RefCell<Option<$crate::Driver<$filter>>> =
                const { ::std::cell::RefCell::new(None) };
        }

        fn with_driver<T>(call: impl FnOnce(&mut $crate::Driver<$filter>) -> T) -> T {
            DRIVER.with_borrow_mut(|driver| call(driver.as_mut().expect("configure comes first")))
        }

        pub struct WeirExports;

        impl wit::Guest for WeirExports {
            fn configure(config: Vec<u8>) -> ::std::result::Result<wit::Traits, wit::ConfigError> {
                let (driver, traits) = $crate::Driver::configure(&config, $stateless)?;
                DRIVER.set(Some(driver));
                Ok(traits)
            }

            fn process(batches: Vec<wit::Batch>) -> wit::Reply {
                // SAFETY: only the host calls this, and it passes valid batches.
                with_driver(|driver| unsafe { driver.process(&batches) })
            }

            fn tick(last: bool) -> Vec<wit::Batch> {
                with_driver(|driver| driver.tick(last))
            }

            fn shutdown() {
                with_driver(|driver| driver.shutdown())
            }
        }

        #[cfg(target_arch = "wasm32")]
        $crate::bindings::export!(WeirExports);
        // Elsewhere nothing is exported, and this keeps the filter from being dead code.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() = <WeirExports as wit::Guest>::shutdown;
    };
}
