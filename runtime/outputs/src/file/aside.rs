//! One piece of work at a time on another thread, such as a sync that writing need not wait for.

use anyhow::Result;
use std::sync::mpsc::{Receiver, sync_channel};

#[derive(Default)]
pub struct Aside(Option<Receiver<Result<()>>>);

impl Aside {
    /// The work before this must have been [finished](Aside::finish).
    pub fn start(&mut self, work: impl FnOnce() -> Result<()> + Send + 'static) {
        let (sender, receiver) = sync_channel(1);
        tokio::task::spawn_blocking(move || sender.send(work()));
        self.0 = Some(receiver);
    }

    /// Waits for the work, if there is any, and returns its error.
    pub fn finish(&mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), |receiver| receiver.recv()?)
    }
}

/// The output that takes over must find all that this one has done.
impl Drop for Aside {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
