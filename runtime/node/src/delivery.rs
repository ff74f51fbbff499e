//! The task that feeds one output from its queue, and tries again for as long as it takes.

use crate::feed::Feed;
use crate::flow;
use crate::life::Lane;
use anyhow::Result;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use weir_event::Batch;
use weir_outputs::{Context, Output, Settings};
use weir_sandbox::{Plugin, Retry, thread_cpu_time};
use weir_store::letters::Kind;
use weir_store::{Stage, Step};

const CHUNK_SIZE: usize = 512 << 10;
const BACK_OFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(10));

/// The longest wait that a module can ask for.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The growing delay between the tries of a stage that fails.
#[derive(Default)]
pub struct BackOff(Duration);

impl BackOff {
    /// Reports a failure, and says how long to wait.
    pub fn failed(&mut self, stage: &Stage, reason: String) -> Duration {
        stage.set_problem(Some(reason));
        stage.note("retries", 1);
        self.0 = (2 * self.0).clamp(BACK_OFF.0, BACK_OFF.1);
        self.0.mul_f64(0.75 + fastrand::f64() / 4.0)
    }

    pub fn succeeded(&mut self, stage: &Stage) {
        stage.set_problem(None);
        self.0 = Duration::ZERO;
    }
}

/// Feeds an output that is a module, until its end.
pub async fn to_module(lane: Lane) {
    let (stage, life, queue, job) = (&lane.stage, &lane.life, lane.queue(), lane.module());
    let (mut feed, mut back_off) = (Feed::new(queue, Some(&lane)), BackOff::default());
    job.catch_up(&lane).await;
    // What has been read is acknowledged as a whole, with all that follows from it.
    let (mut waiting, mut end, mut taken) = (VecDeque::new(), queue.head(), 0);
    let (mut step, mut refused) = (Step::overtaking(), Vec::new());
    loop {
        // Its heir would repeat the part that has been delivered.
        let is_halfway = !waiting.is_empty() && back_off.0.is_zero();
        let last = if is_halfway { &life.abandoned } else { &life.end };
        let Some(replaced) = last.run_until_cancelled(job.plugin.loaded()).await else { break };
        // Only later events can show that those which break the module are to blame.
        let is_short = Batch::count(waiting.make_contiguous()) < Plugin::MOST_SUSPECTS as u64
            && job.plugin.suspension().is_some();
        if waiting.is_empty() || is_short && !feed.is_caught_up() {
            let next = feed.next(Plugin::DELIVERY_SIZE);
            let Some(chunk) = life.end.run_until_cancelled(next).await else { break };
            (end, taken) = (chunk.end, taken + Batch::count(&chunk.batches));
            waiting.extend(Batch::joined(chunk.batches));
        }
        if !waiting.is_empty() {
            match job.plugin.deliver(&mut waiting, 0).await {
                Ok(mut run) => {
                    back_off.succeeded(stage);
                    refused.append(&mut run.outcome.refused);
                    run.changes
                        .into_iter()
                        .for_each(|(key, value)| step.put(&job.space, key, value));
                }
                Err(Retry { reason, after }) => {
                    let delay = match after {
                        // It is under way, and only needs another call's time.
                        Some(Duration::ZERO) => Duration::ZERO,
                        _ => back_off.failed(stage, reason),
                    };
                    let delay = after.map_or(delay, |own| own.clamp(BACK_OFF.0, LONGEST_WAIT));
                    last.run_until_cancelled(tokio::time::timeout(delay, replaced)).await;
                }
            }
        }
        if !waiting.is_empty() {
            continue;
        }
        let mut step = std::mem::replace(&mut step, Step::overtaking());
        step.acknowledge(queue, end);
        stage.counts.lock().events_out += std::mem::take(&mut taken) - refused.len() as u64;
        if refused.is_empty() {
            queue.store().submit(step);
        } else {
            stage
                .fail_all(&flow::failures(&std::mem::take(&mut refused), Kind::Refused), &mut step);
            // The next acknowledgement must not overtake these dead letters.
            queue.store().commit(step).await;
            life.end.run_until_cancelled(stage.letters.room(None)).await;
        }
        tokio::task::consume_budget().await;
    }
    job.plugin.shut_down().await;
}

/// Feeds a native output.
pub struct Courier<'a> {
    pub lane: &'a Lane,
    pub settings: &'a Arc<dyn Settings>,
}

impl Courier<'_> {
    /// Delivers until its end.
    pub async fn run(&self) {
        let mut back_off = BackOff::default();
        while let Err(error) = self.deliver(&mut back_off).await {
            let delay = back_off.failed(&self.lane.stage, format!("{error:#}"));
            let retry = async {
                tokio::time::sleep(delay).await;
                // The next output starts from what this one has committed.
                self.lane.queue().store().commit(Step::overtaking()).await;
            };
            if self.lane.life.end.run_until_cancelled(retry).await.is_none() {
                return;
            }
        }
    }

    async fn deliver(&self, back_off: &mut BackOff) -> Result<()> {
        let (life, stage, settings) = (&self.lane.life, &self.lane.stage, self.settings.clone());
        let context = Context { stage: stage.clone(), queue: self.lane.queue().clone() };
        let opened = self.blocking(move || settings.open(context)).await;
        life.begun.cancel();
        let mut output = opened?;
        let mut feed = Feed::new(self.lane.queue(), Some(self.lane));
        let mut is_flushed = true;
        if self.lane.queue().status().events == 0 {
            stage.set_problem(None);
        }
        loop {
            let (due, is_caught_up) = (output.due(), feed.is_caught_up());
            let chunk = tokio::select! {
                biased;
                () = life.end.cancelled() => break,
                () = async { tokio::time::sleep_until(due.expect("it is checked").into()).await }, if due.is_some() => None,
                chunk = feed.next(CHUNK_SIZE) => Some(chunk),
                () = self.lane.hurried(), if !is_flushed && is_caught_up => None,
            };
            is_flushed = chunk.is_none();
            output = match chunk {
                Some(chunk) => self.call(output, |output| output.write(chunk)).await?,
                None => self.call(output, |output| output.flush()).await?,
            };
            back_off.succeeded(stage);
            life.end.run_until_cancelled(stage.letters.room(None)).await;
        }
        // Dropping an output may block too.
        self.blocking(move || output.close()).await
    }

    async fn call(
        &self,
        mut output: Box<dyn Output>,
        call: impl FnOnce(&mut dyn Output) -> Result<()> + Send + 'static,
    ) -> Result<Box<dyn Output>> {
        self.blocking(move || call(&mut *output).map(|()| output)).await
    }

    /// Runs work on a thread that may block, at the tenant's cost.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let tenant = self.lane.tenant.clone();
        let charged = move || {
            let Some(tenant) = tenant else { return work() };
            let (start, result) = (thread_cpu_time(), work());
            tenant.meter.charge(thread_cpu_time() - start);
            result
        };
        tokio::task::spawn_blocking(charged).await?
    }
}
