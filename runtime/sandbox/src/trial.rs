//! Running a version to see what it does, with no effect on the node or on anything outside it.

use crate::instance::Instance;
use crate::{Environment, Module, Outcome, StartError, World};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use weir_event::Batch;

/// A version with a copy of a module's state, a log, metrics and memory of its own, and no network.
pub struct Trial {
    module: Arc<Module>,
    environment: Arc<Environment>,
    instance: Option<Instance>,
}

impl Trial {
    pub fn new(module: Arc<Module>, real: &Environment) -> Trial {
        Trial { module, environment: real.for_trial().into(), instance: None }
    }

    /// Starts and configures an instance.
    pub async fn start(&mut self) -> Result<(), StartError> {
        self.instance = Some(Instance::start(&self.module, &self.environment).await?);
        Ok(())
    }

    /// Filters one event, or says why the version fails on it.
    pub async fn filter(&mut self, event: &Batch) -> Result<Outcome, String> {
        if self.instance.is_none() {
            self.start().await.map_err(|error| error.to_string())?;
        }
        let mut instance = self.instance.take().expect("one has been started");
        self.has_asked_for_network();
        let room = self.environment.largest_output();
        let result = instance.process(std::slice::from_ref(event), room).await;
        self.environment.state.lock().end_call(result.is_ok());
        let outcome = result?;
        self.instance = Some(instance).filter(|_| self.environment.world != World::Command);
        match outcome.refused.iter().find(|refusal| !refusal.rejected) {
            Some(failure) => Err(failure.reason.clone()),
            None => Ok(outcome),
        }
    }

    /// Whether the latest event needed what only the real filter can reach, which leaves its
    /// result without meaning. This answers once.
    pub fn has_asked_for_network(&self) -> bool {
        self.environment.trial.as_ref().is_some_and(|asked| asked.swap(false, Ordering::Relaxed))
    }

    /// The processor time that it has used.
    pub fn cpu_time(&self) -> Duration {
        Duration::from_nanos(self.environment.cpu_nanos.load(Ordering::Relaxed))
    }
}
