//! One use of a filter module. It fails closed: an event goes on only as the filter returned it.

use crate::instance::Instance;
use crate::{Environment, Module, Outcome, Refusal, StartError};
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, watch};
use weir_event::{Batch, Label};

/// A call carries about this much at most.
const CALL_SIZE: usize = 256 << 10;
/// How many last ticks in a row may emit without making the state smaller.
const MOST_LAST_TICKS: u32 = 100;
const BACK_OFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(30));

/// A version that has been started and configured for one filter.
pub struct Prepared(Instance);

#[derive(Clone)]
struct Version {
    module: Arc<Module>,
    /// Unknown until an instance has started.
    stateless: bool,
    tick: Option<Duration>,
}

/// What filtering some events for one step gave.
#[derive(Default)]
pub struct Run {
    pub outcome: Outcome,
    /// The changes to the module's state, which the step must commit.
    pub changes: Vec<(Bytes, Option<Bytes>)>,
    /// Rises with each run that has changes, across all filters.
    pub sequence: u64,
    /// The last other step that changed the state. This one must not commit before it.
    pub after: Option<u64>,
}

/// How many events the current version has been through, and how many it failed on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub events: u64,
    pub failed: u64,
}

#[derive(Default)]
struct Inner {
    tally: Tally,
    /// Since when the events of a failed call have been run one by one, and why it failed.
    failing: Option<(Instant, String)>,
    idle: Vec<Instance>,
    /// An event that the current version has passed.
    canary: Option<Batch>,
    suspended: Option<String>,
    /// Why the latest tick failed, if it did.
    failed_tick: Option<String>,
    last_ticks: u32,
    /// What a call may carry, where the version is too slow for [`CALL_SIZE`].
    call_size: Option<usize>,
}

pub struct Filter {
    pub environment: Arc<Environment>,
    version: watch::Sender<Option<Version>>,
    inner: Mutex<Inner>,
    slots: Semaphore,
    /// Held while a module that is not stateless runs. It has the last step that changed the state.
    turn: tokio::sync::Mutex<Option<u64>>,
}

type Turn<'a> = Option<tokio::sync::MutexGuard<'a, Option<u64>>>;

/// The failure of a call, and whether its instance was fresh.
struct Failed {
    reason: String,
    module: Arc<Module>,
    was_fresh: bool,
}

impl Filter {
    /// A filter with no version yet. Its events wait until it has one.
    pub fn new(environment: Environment) -> Filter {
        let slots = Semaphore::new(environment.settings.instances.min(64));
        let (version, inner, turn) = Default::default();
        Filter { environment: Arc::new(environment), version, inner, slots, turn }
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

    /// Why its events are waiting, if they are.
    pub fn suspension(&self) -> Option<String> {
        let suspended = self.inner.lock().suspended.clone();
        suspended.or_else(|| self.failed_tick())
    }

    /// Why its latest tick failed, if it did. What that should have emitted is still held.
    pub fn failed_tick(&self) -> Option<String> {
        self.inner.lock().failed_tick.as_ref().map(|reason| format!("its tick fails: {reason}"))
    }

    /// Whether the current version has asked for ticks.
    pub fn ticks(&self) -> bool {
        self.version.borrow().as_ref().is_some_and(|version| version.tick.is_some())
    }

    /// Waits until a tick is due.
    pub async fn tick_due(&self) {
        let mut versions = self.version.subscribe();
        let ticking = versions
            .wait_for(|version| version.as_ref().is_some_and(|version| version.tick.is_some()));
        let interval = ticking.await.ok().and_then(|version| version.as_ref()?.tick);
        let _ = tokio::time::timeout(interval.unwrap_or_default(), versions.changed()).await;
    }

    /// Filters batches for a step. While the module is suspended, this waits.
    pub async fn run(&self, batches: Vec<Batch>, step: u64) -> Run {
        let (mut outcome, mut turn) = (Outcome::default(), None);
        let mut batches = VecDeque::from(batches);
        while !batches.is_empty() {
            let (call, start) = (self.next_call(&mut batches), Instant::now());
            let Err(failed) = self.call(&call, &mut outcome, &mut turn).await else { continue };
            self.inner.lock().failing = Some((start, failed.reason.clone()));
            let refused = outcome.refused.len();
            self.sort_out(&call, failed, &mut outcome, &mut turn).await;
            let mut inner = self.inner.lock();
            inner.failing = None;
            // No event was to blame, so there were too many together.
            if outcome.refused.len() == refused && Batch::count(&call) > 1 {
                let size: usize = call.iter().map(|batch| batch.bytes().len()).sum();
                inner.call_size = Some(size / 4);
            }
        }
        self.finish(outcome, turn, step)
    }

    /// Takes the batches of one call, cutting any that is far too large. A size that has been
    /// lowered creeps back up.
    fn next_call(&self, batches: &mut VecDeque<Batch>) -> Vec<Batch> {
        let mut inner = self.inner.lock();
        let limit = inner.call_size.unwrap_or(CALL_SIZE);
        inner.call_size = Some(limit + limit / 64 + 1).filter(|&size| size < CALL_SIZE);
        inner.last_ticks = 0;
        drop(inner);
        let (mut call, mut size) = (Vec::new(), 0);
        while let Some(batch) = batches.front_mut() {
            let is_whole = batch.bytes().len() <= 2 * limit;
            let piece = if is_whole { batch.clone() } else { batch.head(limit) };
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

    /// Runs the events of a failed call one by one.
    async fn sort_out<'a>(
        &'a self,
        call: &[Batch],
        failed: Failed,
        outcome: &mut Outcome,
        turn: &mut Turn<'a>,
    ) {
        if let [event] = call
            && event.len() == 1
        {
            return self.settle(event, Err(failed), outcome, turn).await;
        }
        for event in call.iter().flat_map(Batch::singles) {
            let result = self.call(std::slice::from_ref(&event), outcome, turn).await;
            self.settle(&event, result, outcome, turn).await;
            // Each failure is short, but thousands in a row must not hold the thread.
            tokio::task::yield_now().await;
        }
    }

    /// Calls `tick` for a step. Its events get this label.
    pub async fn tick(&self, last: bool, label: &Label, step: u64) -> Run {
        let mut turn = None;
        let result = self.call_tick(last, label, &mut turn).await;
        self.inner.lock().failed_tick = result.as_ref().err().cloned();
        self.finish(result.unwrap_or_default(), turn, step)
    }

    async fn call_tick<'a>(
        &'a self,
        last: bool,
        label: &Label,
        turn: &mut Turn<'a>,
    ) -> Result<Outcome, String> {
        if self.inner.lock().last_ticks >= MOST_LAST_TICKS {
            return Err("it never stops emitting at the end of the input".into());
        }
        let (mut instance, _slot) =
            self.instance(turn).await.map_err(|(_, error)| error.to_string())?;
        let size = self.environment.state.lock().size();
        let result = instance.tick(last, label).await;
        self.end_call(instance, result.is_ok());
        let has_emitted = result.as_ref().is_ok_and(|outcome| !outcome.passed.is_empty());
        if last && has_emitted && self.environment.state.lock().size() >= size {
            self.inner.lock().last_ticks += 1;
        }
        result
    }

    /// Lets the idle instances shut down.
    pub async fn shut_down(&self) {
        let idle = std::mem::take(&mut self.inner.lock().idle);
        for instance in idle {
            instance.shut_down().await;
        }
    }

    fn finish(&self, outcome: Outcome, turn: Turn, step: u64) -> Run {
        static SEQUENCE: AtomicU64 = AtomicU64::new(0);
        let Some(mut last_writer) = turn else { return Run { outcome, ..Run::default() } };
        let changes = self.environment.state.lock().take_changes();
        let after = last_writer.filter(|&writer| writer != step);
        if !changes.is_empty() {
            *last_writer = Some(step);
        }
        Run { outcome, changes, sequence: SEQUENCE.fetch_add(1, Ordering::Relaxed), after }
    }

    /// Finds out whether an event that failed alone is to blame, and refuses it if so.
    async fn settle<'a>(
        &'a self,
        event: &Batch,
        mut result: Result<(), Failed>,
        outcome: &mut Outcome,
        turn: &mut Turn<'a>,
    ) {
        let mut delay = BACK_OFF.0;
        while let Err(Failed { reason, module, was_fresh }) = result {
            if was_fresh && self.is_current(&module) {
                match self.try_canary(&module).await {
                    Ok(()) => {
                        self.count(&module, 1, 1);
                        return outcome.refused.push(Refusal {
                            event: event.clone(),
                            rejected: false,
                            reason,
                        });
                    }
                    Err(why) => self.suspend(&module, why, &mut delay).await,
                }
            }
            // Another idle instance may be as worn as the one that failed.
            self.inner.lock().idle.retain(|instance| instance.is_fresh);
            result = self.call(std::slice::from_ref(event), outcome, turn).await;
        }
    }

    /// Runs an event that passed before, on an instance of its own and to no effect.
    async fn try_canary(&self, module: &Arc<Module>) -> Result<(), String> {
        let Some(canary) = self.inner.lock().canary.clone() else { return Ok(()) };
        let started = Instance::start_muted(module, &self.environment).await;
        let mut instance = started.map_err(|error| error.to_string())?;
        let result = instance.process(&[canary], self.environment.largest_output()).await;
        self.end_call(instance, false);
        result.map(drop).map_err(|reason| {
            format!("the module fails on an event that it passed before: {reason}")
        })
    }

    /// Waits out a back-off, or until there is another version.
    async fn suspend(&self, module: &Arc<Module>, reason: String, delay: &mut Duration) {
        let mut versions = self.version.subscribe();
        if !self.is_current(module) {
            return;
        }
        if self.inner.lock().suspended.replace(reason.clone()).is_none() {
            self.environment.log.failure(&format!("suspended, and its events wait: {reason}"));
        }
        let _ = tokio::time::timeout(*delay, versions.changed()).await;
        *delay = (*delay * 2).min(BACK_OFF.1);
    }

    fn is_current(&self, module: &Arc<Module>) -> bool {
        self.version.borrow().as_ref().is_some_and(|version| Arc::ptr_eq(&version.module, module))
    }

    /// One call on the current version, once an instance of it starts.
    async fn call<'a>(
        &'a self,
        batches: &[Batch],
        outcome: &mut Outcome,
        turn: &mut Turn<'a>,
    ) -> Result<(), Failed> {
        let mut delay = BACK_OFF.0;
        let (mut instance, _slot) = loop {
            match self.instance(turn).await {
                Ok(pair) => break pair,
                Err((module, error)) => self.suspend(&module, error.to_string(), &mut delay).await,
            }
        };
        let (module, was_fresh) = (instance.module.clone(), instance.is_fresh);
        let room = self.environment.largest_output().saturating_sub(outcome.size);
        // An event that does not grow always has room, whatever those before it have used.
        let room = room.max(batches.iter().map(|batch| 2 * batch.bytes().len() + 2048).sum());
        let result = instance.process(batches, room).await;
        self.end_call(instance, result.is_ok());
        let more = result.map_err(|reason| Failed { reason, module: module.clone(), was_fresh })?;

        let failed = more.refused.iter().filter(|refusal| !refusal.rejected).count();
        self.count(&module, Batch::count(batches), failed as u64);
        let mut inner = self.inner.lock();
        if self.is_current(&module) && more.refused.is_empty() {
            inner.canary = batches.first().map(|batch| batch.head(0).detached());
        }
        outcome.append(more);
        Ok(())
    }

    /// Notes that a version is through with some events, which shows that it is not suspended.
    fn count(&self, module: &Arc<Module>, events: u64, failed: u64) {
        let mut inner = self.inner.lock();
        if self.is_current(module) {
            inner.suspended = None;
            inner.tally.events += events;
            inner.tally.failed += failed;
        }
    }

    /// An instance of the current version, and the right to run it.
    async fn instance<'a>(
        &'a self,
        turn: &mut Turn<'a>,
    ) -> Result<(Instance, tokio::sync::SemaphorePermit<'a>), (Arc<Module>, StartError)> {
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
                *turn = Some(self.turn.lock().await);
            }
            let slot = self.slots.acquire().await.expect("the semaphore is never closed");
            let idle = {
                let mut inner = self.inner.lock();
                if !self.is_current(&module) {
                    continue;
                }
                inner.idle.pop()
            };
            let instance = match idle {
                Some(instance) => instance,
                None => Instance::start(&module, &self.environment)
                    .await
                    .map_err(|error| (module.clone(), error))?,
            };
            // A version learns its traits from its latest instance, and the turn must fit them.
            self.version.send_if_modified(|current| {
                let (current, latest) = (
                    current.as_mut().filter(|current| Arc::ptr_eq(&current.module, &module)),
                    Version::of(&instance),
                );
                current
                    .filter(|current| {
                        (current.stateless, current.tick) != (latest.stateless, latest.tick)
                    })
                    .map(|current| *current = latest)
                    .is_some()
            });
            if instance.traits.stateless || turn.is_some() {
                return Ok((instance, slot));
            }
        }
    }

    fn end_call(&self, mut instance: Instance, succeeded: bool) {
        if succeeded {
            instance.keep_metrics();
        }
        if !instance.traits.stateless {
            self.environment.state.lock().end_call(succeeded);
        }
        let mut inner = self.inner.lock();
        if succeeded && self.is_current(&instance.module) {
            inner.idle.push(instance);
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
