use crate::arena::Arena;
use crate::bindings::source::exports::weir::plugin::polling::{self as wit, Polled};
use crate::{ConfigError, Emitter, Result, config, milliseconds, state};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::time::Duration;

/// A source that is more than a function. Put [`#[weir::source]`](macro@crate::source) on the `impl`.
pub trait Source: Sized {
    /// The children of its node in the configuration.
    type Config: DeserializeOwned;

    /// How far it has read, or `()`. weir commits it with the events and hands it back after a
    /// restart, so that nothing is missed or repeated.
    type Position: Default + Serialize + DeserializeOwned;

    /// `weir check` calls this too, so connections are made in [`Source::poll`].
    fn new(config: Self::Config) -> Result<Self, ConfigError>;

    /// Emits what is new, moves the position past it, and says how long to wait before the next
    /// poll. After an error, its events and its changes to the position and the state are undone.
    fn poll(&mut self, position: &mut Self::Position, out: &mut Emitter) -> Result<Duration>;

    /// Called at a clean stop.
    fn shutdown(&mut self) {}
}

/// Runs a [`Source`] behind the module interface.
pub struct SourceDriver<S> {
    source: S,
    /// As of the last poll that succeeded.
    position: Vec<u8>,
    arena: Arena,
}

impl<S: Source> SourceDriver<S> {
    pub fn configure(config: &[u8], position: Option<Vec<u8>>) -> Result<Self, wit::ConfigError> {
        config::build(config, |config| {
            let start = || rmp_serde::to_vec_named(&S::Position::default());
            let position = position.map_or_else(start, Ok).map_err(ConfigError::new)?;
            rmp_serde::from_slice::<S::Position>(&position).map_err(|error| {
                ConfigError::new(format_args!(
                    "this module cannot read the saved position ({error}). \
                     To start from the beginning, give the source another `id`"
                ))
            })?;
            Ok(SourceDriver { source: S::new(config)?, position, arena: Arena::default() })
        })
    }

    pub fn poll(&mut self) -> Result<Polled, String> {
        let result = self.try_poll();
        state::end_event(result.is_ok());
        result.map_err(|error| error.to_string())
    }

    fn try_poll(&mut self) -> Result<Polled> {
        self.arena.reset();
        let mut out = Emitter::new(&self.arena);
        let mut position = rmp_serde::from_slice(&self.position)?;
        let delay_milliseconds = milliseconds(self.source.poll(&mut position, &mut out)?);
        let moved = Some(rmp_serde::to_vec_named(&position)?).filter(|new| *new != self.position);
        if let Some(moved) = &moved {
            self.position.clone_from(moved);
        }
        Ok(Polled { batches: out.batches, delay_milliseconds, position: moved })
    }

    pub fn shutdown(&mut self) {
        self.source.shutdown();
    }
}
