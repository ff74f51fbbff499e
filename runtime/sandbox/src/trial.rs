//! Running a version to see what it does, with no effect on the filter that it is for.

use crate::instance::Instance;
use crate::{Environment, MemoryPool, Module, Outcome, StartError};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use weir_config::SandboxSettings;
use weir_event::Batch;

/// A version with a copy of a filter's state, and a log, metrics and memory of its own.
pub struct Trial {
    module: Arc<Module>,
    environment: Arc<Environment>,
    instance: Option<Instance>,
}

impl Trial {
    pub fn new(module: Arc<Module>, real: &Environment) -> Trial {
        let settings = SandboxSettings { allow_stdout: false, ..real.settings.clone() };
        let environment = Environment {
            // The version in use may hold all of its tenant's memory, and must still be replaceable.
            memory: MemoryPool::new(real.memory.limit()),
            state: real.state.lock().clone().into(),
            ..Environment::new("trial", settings, real.config.clone(), real.limits)
        };
        Trial { module, environment: Arc::new(environment), instance: None }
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
        let room = self.environment.largest_output();
        let result = instance.process(std::slice::from_ref(event), room).await;
        self.environment.state.lock().end_call(result.is_ok());
        let outcome = result?;
        self.instance = Some(instance);
        match outcome.refused.iter().find(|refusal| !refusal.rejected) {
            Some(failure) => Err(failure.reason.clone()),
            None => Ok(outcome),
        }
    }

    /// The processor time that it has used.
    pub fn cpu_time(&self) -> Duration {
        Duration::from_nanos(self.environment.cpu_nanos.load(Ordering::Relaxed))
    }
}
