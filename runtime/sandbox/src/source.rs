//! A module as a source.

use crate::{Plugin, Retry, Run};
use bytes::Bytes;
use std::time::Duration;
use weir_event::{Batch, Label};

/// What one poll gave.
pub struct Polled {
    pub run: Run,
    /// How long the module asks to be left alone.
    pub delay: Duration,
    /// Its new position, if it has moved. The step must commit it.
    pub position: Option<Bytes>,
}

impl Plugin {
    /// Polls for a step. Its events get this label, with their own tags. After any error, the next
    /// poll is made on a new instance, which starts from the position that the step before has.
    pub async fn poll(&self, label: &Label, step: u64) -> Result<Polled, Retry> {
        let mut turn = None;
        let (mut instance, _slot) = self.instance(&mut turn).await.map_err(|(module, error)| {
            self.note_suspension(&module, &error.to_string());
            error.to_string()
        })?;
        let module = instance.module.clone();
        let result = instance.poll(label).await;
        let position = instance.position.clone();
        self.end_call(instance, result.is_ok(), result.is_ok());
        let (outcome, delay) =
            result.inspect_err(|reason| self.note_suspension(&module, reason))?;
        self.count(&module, Batch::count(&outcome.passed), 0);
        let earlier = std::mem::replace(&mut *self.environment.position.lock(), position.clone());
        let position = position.filter(|position| Some(position) != earlier.as_ref());
        Ok(Polled { run: self.finish(outcome, turn, step), delay, position })
    }
}
