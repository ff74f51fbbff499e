//! One use of a module: its current version, and the instances of that. What is done with them is
//! in [`filter`](crate::filter), [`output`](crate::output) and [`source`](crate::source).

use crate::instance::Instance;
use crate::{Environment, Module, Outcome, StartError, World};
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use weir_event::Batch;

/// A version that has been started and configured for one use.
pub struct Prepared(Instance);

#[derive(Clone)]
pub(crate) struct Version {
    pub module: Arc<Module>,
    /// Unknown until an instance has started.
    pub stateless: bool,
    pub tick: Option<Duration>,
}

/// What a module has done for one step.
#[derive(Default)]
pub struct Run {
    pub outcome: Outcome,
    /// The changes to the module's state, which the step must commit.
    pub changes: Vec<(Bytes, Option<Bytes>)>,
    /// Rises with each run that has changes, across all modules.
    pub sequence: u64,
    /// The last other step that changed the state. This one must not commit before it.
    pub after: Option<u64>,
}

/// Why an output has not delivered, or a source has not been polled.
#[derive(Debug)]
pub struct Retry {
    pub reason: String,
    /// How long the module asks to be left alone.
    pub after: Option<Duration>,
}

impl From<String> for Retry {
    fn from(reason: String) -> Retry {
        Retry { reason, after: None }
    }
}

/// How many events the current version has been through, and how many it failed on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub events: u64,
    pub failed: u64,
}

/// What is known about the current version.
#[derive(Default)]
pub(crate) struct Inner {
    pub tally: Tally,
    has_run: bool,
    /// Since when the events of a failed call have been sorted out, and why it failed.
    pub failing: Option<(Instant, String)>,
    pub idle: Vec<Instance>,
    /// An event that it has passed.
    pub canary: Option<Batch>,
    pub suspended: Option<String>,
    /// Why the latest tick failed, if it did.
    pub failed_tick: Option<String>,
    pub last_ticks: u32,
    /// What a call may carry, where that has been lowered.
    pub call_size: Option<usize>,
    /// The processor time and the bytes of its calls, with the latest counting most.
    pub pace: (Duration, usize),
}

pub struct Plugin {
    pub environment: Arc<Environment>,
    pub(crate) version: watch::Sender<Option<Version>>,
    pub(crate) inner: Mutex<Inner>,
    slots: Semaphore,
    /// Held while a module that is not stateless runs. It has the last step that changed the state.
    turn: tokio::sync::Mutex<Option<u64>>,
}

pub(crate) type Turn<'a> = Option<tokio::sync::MutexGuard<'a, Option<u64>>>;

/// The failure of a call, and whether its instance was fresh.
pub(crate) struct Failed {
    pub reason: String,
    pub module: Arc<Module>,
    pub was_fresh: bool,
}

pub(crate) fn size_of(batches: &[Batch]) -> usize {
    batches.iter().map(|batch| batch.bytes().len()).sum()
}

/// Takes batches of about `limit` bytes in all, cutting any that is larger than `whole`.
pub(crate) fn take(batches: &mut VecDeque<Batch>, limit: usize, whole: usize) -> Vec<Batch> {
    let (mut call, mut size) = (Vec::new(), 0);
    while let Some(batch) = batches.front_mut() {
        let piece = if batch.bytes().len() <= whole { batch.clone() } else { batch.head(limit) };
        size += piece.bytes().len();
        if size > limit && !call.is_empty() {
            break;
        }
        *batch = batch.skip(piece.len());
        batches.pop_front_if(|batch| batch.is_empty());
        call.extend(Some(piece).filter(|piece| !piece.is_empty()));
    }
    call
}

impl Plugin {
    /// One with no version yet. Its events wait until it has one.
    pub fn new(environment: Environment) -> Arc<Plugin> {
        let slots = Semaphore::new(environment.settings.instances.min(64));
        let (version, inner, turn) = Default::default();
        Arc::new(Plugin { environment: Arc::new(environment), version, inner, slots, turn })
    }

    /// One that runs this module.
    pub async fn start(
        module: &Arc<Module>,
        environment: Environment,
    ) -> Result<Arc<Plugin>, StartError> {
        let plugin = Plugin::new(environment);
        plugin.install(plugin.prepare(module).await?);
        Ok(plugin)
    }

    /// Starts a version, without putting it to use.
    pub async fn prepare(&self, module: &Arc<Module>) -> Result<Prepared, StartError> {
        Instance::start(module, &self.environment).await.map(Prepared)
    }

    /// Uses this version from the next call on.
    pub fn install(&self, Prepared(instance): Prepared) {
        let mut inner = self.inner.lock();
        self.version.send_replace(Some(Version::of(&instance)));
        *inner = Inner { idle: vec![instance], ..Inner::default() };
    }

    /// Uses a version that could not be started. It is tried again when there are events.
    pub fn install_suspended(&self, module: Option<Arc<Module>>, reason: String) {
        let mut inner = self.inner.lock();
        self.version.send_replace(module.map(|module| Version {
            module,
            stateless: false,
            tick: None,
        }));
        *inner = Inner { suspended: Some(reason), ..Inner::default() };
    }

    /// The current version.
    pub fn module(&self) -> Option<Arc<Module>> {
        self.version.borrow().as_ref().map(|version| version.module.clone())
    }

    /// Since when it has been sorting out a failure, and what that is.
    pub fn failing(&self) -> Option<(Instant, String)> {
        self.inner.lock().failing.clone()
    }

    pub fn tally(&self) -> Tally {
        self.inner.lock().tally
    }

    /// Whether the current version has had a call, whatever came of it.
    pub fn has_run(&self) -> bool {
        self.inner.lock().has_run
    }

    /// Why its events are waiting, if they are.
    pub fn suspension(&self) -> Option<String> {
        let suspended = self.inner.lock().suspended.clone();
        suspended.or_else(|| self.failed_tick())
    }

    /// Why its latest tick failed, if it did. What that should have emitted is still held.
    pub fn failed_tick(&self) -> Option<String> {
        self.inner.lock().failed_tick.as_ref().map(|reason| format!("its tick fails: {reason}"))
    }

    /// Waits until it has a version. The future that it gives ends when that is replaced.
    pub async fn loaded(&self) -> impl Future<Output = ()> + use<> {
        let mut versions = self.version.subscribe();
        drop(versions.wait_for(Option::is_some).await);
        async move { drop(versions.changed().await) }
    }

    /// Goes on from the state of one that takes no more calls. No call may have been made yet.
    pub async fn take_over(&self, old: &Plugin) {
        let (theirs, mut ours) = (old.take_turn().await, self.turn.lock().await);
        let state = std::mem::take(&mut *old.environment.state.lock());
        let earlier = std::mem::replace(&mut *self.environment.state.lock(), state);
        *ours = *theirs;
        // An instance may have read the state as it started.
        if earlier.size() + self.environment.state.lock().size() > 0 {
            self.inner.lock().idle.clear();
        }
    }

    /// A run that was dropped halfway counts for nothing.
    async fn take_turn(&self) -> tokio::sync::MutexGuard<'_, Option<u64>> {
        let turn = self.turn.lock().await;
        if self.environment.state.lock().undo() {
            self.inner.lock().idle.clear();
        }
        turn
    }

    /// Lets the idle instances shut down.
    pub async fn shut_down(&self) {
        let idle = std::mem::take(&mut self.inner.lock().idle);
        for instance in idle {
            instance.shut_down().await;
        }
    }

    pub(crate) fn finish(&self, outcome: Outcome, turn: Turn, step: u64) -> Run {
        static SEQUENCE: AtomicU64 = AtomicU64::new(0);
        let Some(mut last_writer) = turn else { return Run { outcome, ..Run::default() } };
        let changes = self.environment.state.lock().take_changes();
        let after = last_writer.filter(|&writer| writer != step);
        if !changes.is_empty() {
            *last_writer = Some(step);
        }
        Run { outcome, changes, sequence: SEQUENCE.fetch_add(1, Ordering::Relaxed), after }
    }

    /// What a call may carry, of the `most` that is usual. A size that has been lowered creeps back up.
    pub(crate) fn call_size(&self, most: usize) -> usize {
        let mut inner = self.inner.lock();
        let limit = inner.call_size.unwrap_or(most);
        inner.call_size = Some(limit + limit / 64 + 1).filter(|&size| size < most);
        limit
    }

    /// Notes why a version's events wait, unless it has been replaced.
    pub(crate) fn note_suspension(&self, module: &Arc<Module>, reason: &str) {
        let mut inner = self.inner.lock();
        if self.is_current(module) && inner.suspended.replace(reason.into()).is_none() {
            self.environment.log.failure(&format!("suspended, and its events wait: {reason}"));
        }
    }

    pub(crate) fn is_current(&self, module: &Arc<Module>) -> bool {
        self.version.borrow().as_ref().is_some_and(|version| Arc::ptr_eq(&version.module, module))
    }

    /// Notes that a version is through with some events, which shows that it is not suspended.
    pub(crate) fn count(&self, module: &Arc<Module>, events: u64, failed: u64) {
        let mut inner = self.inner.lock();
        if self.is_current(module) {
            inner.suspended = None;
            inner.tally.events += events;
            inner.tally.failed += failed;
        }
    }

    /// An instance of the current version, and the right to run it.
    pub(crate) async fn instance<'a>(
        &'a self,
        turn: &mut Turn<'a>,
    ) -> Result<(Instance, SemaphorePermit<'a>), (Arc<Module>, StartError)> {
        loop {
            let version = self
                .version
                .subscribe()
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|version| version.clone());
            let Version { module, stateless, .. } = version.expect("the sender is alive");
            if !stateless && turn.is_none() {
                *turn = Some(self.take_turn().await);
            }
            let taken = self.instance_of(&module).await.map_err(|error| (module.clone(), error))?;
            if let Some(taken) = taken.filter(|(own, _)| own.traits.stateless || turn.is_some()) {
                return Ok(taken);
            }
        }
    }

    /// An instance of this version and a slot for it, unless the version has been replaced.
    pub(crate) async fn instance_of(
        &self,
        module: &Arc<Module>,
    ) -> Result<Option<(Instance, SemaphorePermit<'_>)>, StartError> {
        let slot = self.slots.acquire().await.expect("the semaphore is never closed");
        let idle = {
            let mut inner = self.inner.lock();
            if !self.is_current(module) {
                return Ok(None);
            }
            inner.idle.pop()
        };
        // A source may have moved on since its new version was prepared.
        let instance = match idle.filter(|idle| idle.position == *self.environment.position.lock())
        {
            Some(instance) => instance,
            None => Instance::start(module, &self.environment).await?,
        };
        // A version learns its traits from its latest instance, and the turn must fit them.
        self.version.send_if_modified(|current| {
            let (current, latest) = (
                current.as_mut().filter(|current| Arc::ptr_eq(&current.module, module)),
                Version::of(&instance),
            );
            current
                .filter(|current| {
                    (current.stateless, current.tick) != (latest.stateless, latest.tick)
                })
                .map(|current| *current = latest)
                .is_some()
        });
        Ok(Some((instance, slot)))
    }

    /// Keeps or undoes a call's changes to the state, and keeps its instance if that is `healthy`.
    pub(crate) fn end_call(&self, mut instance: Instance, healthy: bool, keeps_changes: bool) {
        if healthy {
            instance.keep_metrics();
        }
        if !instance.traits.stateless {
            self.environment.state.lock().end_call(keeps_changes);
        }
        let mut inner = self.inner.lock();
        if self.is_current(&instance.module) {
            inner.has_run = true;
            if healthy && self.environment.world != World::Command {
                inner.idle.push(instance);
            }
        }
    }
}

impl Version {
    fn of(instance: &Instance) -> Version {
        let tick = instance
            .traits
            .tick_milliseconds
            .map(|millis| Duration::from_millis(millis.max(10).into()));
        Version { module: instance.module.clone(), stateless: instance.traits.stateless, tick }
    }
}
