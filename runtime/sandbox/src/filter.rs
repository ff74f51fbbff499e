//! A module as a filter. It fails closed: an event goes on only as the filter returned it.

use crate::instance::Instance;
use crate::plugin::{Failed, Turn, size_of, take};
use crate::{Module, Outcome, Plugin, Refusal, Run, World, exec};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};
use weir_event::{Batch, Label};

/// A call carries about this much at most.
const CALL_SIZE: usize = 256 << 10;
/// How many last ticks in a row may emit without making the state smaller.
const MOST_LAST_TICKS: u32 = 100;
const BACK_OFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(30));
/// A version that takes longer for a byte is spread over the cores. For a quicker one, waking
/// another thread would add too much to the cost.
const SLOW: Duration = Duration::from_nanos(10);
/// No call is made shorter than this for the sake of another core.
const SHORTEST_SHARE: Duration = Duration::from_millis(1);

impl Plugin {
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
    pub async fn filter(self: &Arc<Self>, mut batches: Vec<Batch>, step: u64) -> Run {
        if self.environment.world == World::Command {
            batches = exec::gathered(batches);
        }
        batches.retain(|batch| !batch.is_empty());
        let (mut outcome, mut turn) = (Outcome::default(), None);
        let mut batches = VecDeque::from(batches);
        self.inner.lock().last_ticks = 0;
        while !batches.is_empty() {
            let (calls, side_by_side) = self.next_calls(&mut batches);
            let begin = |call: &Vec<Batch>| {
                let (own, module, call) = (self.clone(), side_by_side.clone()?, call.clone());
                let room = self.room(&call, &outcome);
                let task = async move { own.call_aside(&module, &call, room).await };
                Some(wasmtime_wasi::runtime::spawn(task))
            };
            let (begun, start): (Vec<_>, _) = (calls.iter().map(begin).collect(), Instant::now());
            for (call, task) in calls.iter().zip(begun) {
                let early = if let Some(task) = task { task.await } else { None };
                // No event may go through an older version than the one before it did.
                let is_current =
                    |_: &_| side_by_side.as_ref().is_some_and(|own| self.is_current(own));
                let result = match early.filter(is_current) {
                    Some(result) => result.map(|more| outcome.append(more)),
                    None => self.call(call, &mut outcome, &mut turn).await,
                };
                if let Err(failed) = result {
                    self.inner.lock().failing = Some((start, failed.reason.clone()));
                    self.sort_out(call, failed, &mut outcome, &mut turn).await;
                    self.inner.lock().failing = None;
                }
            }
        }
        self.finish(outcome, turn, step)
    }

    /// Takes the batches of the next call. Or it takes those of several, and then also returns the
    /// version that may run them side by side.
    fn next_calls(&self, batches: &mut VecDeque<Batch>) -> (Vec<Vec<Batch>>, Option<Arc<Module>>) {
        let limit = self.call_size(CALL_SIZE);
        let (time, bytes) = self.inner.lock().pace;
        let per_byte = time / bytes.clamp(1, u32::MAX as usize) as u32;
        let version = self.version.borrow().clone();
        let version = version.filter(|version| version.stateless && per_byte > SLOW);
        let size = size_of(batches.make_contiguous()).min(64 * CALL_SIZE);
        let shares = (per_byte * size as u32).as_nanos() / SHORTEST_SHARE.as_nanos();
        let most = version.as_ref().map_or(1, |_| self.environment.settings.instances);
        let shares = (shares as usize).clamp(1, most);

        let mut calls = Vec::new();
        for left in (1..=shares).rev() {
            let Some(first) = batches.front() else { break };
            calls.push(match (self.environment.world, size_of(batches.as_slices().0) / left) {
                (World::Command, _) if first.bytes().len() <= 2 * limit => {
                    batches.pop_front().into_iter().collect()
                }
                (World::Command, _) => take_one(batches, limit),
                (_, share) if left > 1 && share < limit => take(batches, share, share),
                _ => take(batches, limit, 2 * limit),
            });
        }
        let side_by_side = version.filter(|_| calls.len() > 1).map(|version| version.module);
        (calls, side_by_side)
    }

    /// Runs the events of a failed call again: one by one or, since each run of a plain program
    /// starts it anew, by halves.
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
        let halves = |batch: &Batch| {
            let first = batch.head(batch.bytes().len() / 2);
            [batch.skip(first.len()), first]
        };
        // The next is at the end.
        let mut parts: Vec<Batch> = match self.environment.world {
            World::Command => halves(&call[0]).into(),
            _ => {
                call.iter().flat_map(Batch::singles).collect::<Vec<_>>().into_iter().rev().collect()
            }
        };
        let refused = outcome.refused.len();
        while let Some(part) = parts.pop() {
            match self.call(std::slice::from_ref(&part), outcome, turn).await {
                Err(_) if part.len() > 1 => parts.extend(halves(&part)),
                result => self.settle(&part, result, outcome, turn).await,
            }
            // Each failure is short, but thousands in a row must not hold the thread.
            tokio::task::yield_now().await;
        }
        // No event was to blame, so there were too many together.
        if outcome.refused.len() == refused {
            self.inner.lock().call_size = Some(size_of(call) / 4);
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
        self.end_call(instance, result.is_ok(), result.is_ok());
        let has_emitted = result.as_ref().is_ok_and(|outcome| !outcome.passed.is_empty());
        if last && has_emitted && self.environment.state.lock().size() >= size {
            self.inner.lock().last_ticks += 1;
        }
        result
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
        self.end_call(instance, false, false);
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
        self.note_suspension(module, &reason);
        let _ = tokio::time::timeout(*delay, versions.changed()).await;
        *delay = (*delay * 2).min(BACK_OFF.1);
    }

    /// The most that a call may return, after this much for the same step.
    fn room(&self, batches: &[Batch], outcome: &Outcome) -> usize {
        let room = self.environment.largest_output().saturating_sub(outcome.size);
        // An event that does not grow always has room, whatever those before it have used.
        room.max(batches.iter().map(|batch| 2 * batch.bytes().len() + 2048).sum())
    }

    /// One call on the current version, once an instance of it starts.
    async fn call<'a>(
        &'a self,
        batches: &[Batch],
        outcome: &mut Outcome,
        turn: &mut Turn<'a>,
    ) -> Result<(), Failed> {
        let mut delay = BACK_OFF.0;
        let (instance, _slot) = loop {
            match self.instance(turn).await {
                Ok(pair) => break pair,
                Err((module, error)) => self.suspend(&module, error.to_string(), &mut delay).await,
            }
        };
        let more = self.call_on(instance, batches, self.room(batches, outcome)).await?;
        outcome.append(more);
        Ok(())
    }

    /// A call that needs no turn, unless this version is gone or turns out to need one.
    async fn call_aside(
        &self,
        module: &Arc<Module>,
        batches: &[Batch],
        room: usize,
    ) -> Option<Result<Outcome, Failed>> {
        let taken = self.instance_of(module).await.ok()?;
        let (instance, _slot) = taken.filter(|(instance, _)| instance.traits.stateless)?;
        Some(self.call_on(instance, batches, room).await)
    }

    async fn call_on(
        &self,
        mut instance: Instance,
        batches: &[Batch],
        room: usize,
    ) -> Result<Outcome, Failed> {
        let (module, was_fresh) = (instance.module.clone(), instance.is_fresh);
        let result = instance.process(batches, room).await;
        let cost = instance.latest_cost();
        self.end_call(instance, result.is_ok(), result.is_ok());
        let more = result.map_err(|reason| Failed { reason, module: module.clone(), was_fresh })?;

        let failed = more.refused.iter().filter(|refusal| !refusal.rejected).count();
        self.count(&module, Batch::count(batches), failed as u64);
        let mut inner = self.inner.lock();
        if self.is_current(&module) {
            inner.pace = (inner.pace.0 / 2 + cost, inner.pace.1 / 2 + size_of(batches));
            if more.refused.is_empty() {
                inner.canary = batches.first().map(|batch| batch.head(0).detached());
            }
        }
        Ok(more)
    }
}

/// Takes the start of the first batch, which is larger than `limit`.
fn take_one(batches: &mut VecDeque<Batch>, limit: usize) -> Vec<Batch> {
    let piece = batches[0].head(limit);
    batches[0] = batches[0].skip(piece.len());
    batches.pop_front_if(|batch| batch.is_empty());
    vec![piece]
}
