//! The task that feeds one output from its queue, and tries again for as long as it takes.

use crate::feed::Feed;
use crate::graph::Member;
use crate::node::Node;
use anyhow::Result;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use weir_outputs::{Context, Output, Settings};
use weir_sandbox::thread_cpu_time;
use weir_store::{Queue, Step};

const CHUNK_SIZE: usize = 512 << 10;
const BACK_OFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(10));

pub struct Courier<'a> {
    pub node: &'a Node,
    pub member: &'a Member,
    pub queue: &'a Queue,
    pub settings: &'a Arc<dyn Settings>,
}

impl Courier<'_> {
    /// Delivers until the node closes. `opened` is dropped once the output has been opened, or has failed to.
    pub async fn run(&self, opened: oneshot::Sender<()>) {
        let (mut delay, mut opened) = (BACK_OFF.0, Some(opened));
        while let Err(error) = self.deliver(opened.take(), &mut delay).await {
            self.member.stage.set_problem(Some(format!("{error:#}")));
            self.member.stage.note("retries", 1);
            let retry = async {
                tokio::time::sleep(delay.mul_f64(0.75 + fastrand::f64() / 4.0)).await;
                // The next output starts from what this one has committed.
                self.queue.store().commit(Step::overtaking()).await;
            };
            if self.node.closing.run_until_cancelled(retry).await.is_none() {
                return;
            }
            delay = (2 * delay).min(BACK_OFF.1);
        }
    }

    async fn deliver(
        &self,
        opened: Option<oneshot::Sender<()>>,
        delay: &mut Duration,
    ) -> Result<()> {
        let (node, stage, settings) = (self.node, &self.member.stage, self.settings.clone());
        let context = Context { stage: stage.clone(), queue: self.queue.clone() };
        let mut output = self.blocking(move || settings.open(context)).await?;
        drop(opened);
        let mut feed = Feed::new(self.queue, self.member.flush_interval, &node.draining);
        let mut is_flushed = true;
        if self.queue.status().events == 0 {
            stage.set_problem(None);
        }
        loop {
            let (due, is_caught_up) = (output.due(), feed.is_caught_up());
            let chunk = tokio::select! {
                biased;
                () = node.closing.cancelled() => return self.call(output, |output| output.close()).await.map(drop),
                () = async { tokio::time::sleep_until(due.expect("it is checked").into()).await }, if due.is_some() => None,
                chunk = feed.next(CHUNK_SIZE) => Some(chunk),
                () = node.draining.cancelled(), if !is_flushed && is_caught_up => None,
            };
            is_flushed = chunk.is_none();
            output = match chunk {
                Some(chunk) => self.call(output, |output| output.write(chunk)).await?,
                None => self.call(output, |output| output.flush()).await?,
            };
            stage.set_problem(None);
            *delay = BACK_OFF.0;
            node.closing.run_until_cancelled(stage.letters.room(None)).await;
        }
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
        let tenant = self.member.tenant.clone();
        let charged = move || {
            let Some(tenant) = tenant else { return work() };
            let (start, result) = (thread_cpu_time(), work());
            tenant.meter.charge(thread_cpu_time() - start);
            result
        };
        tokio::task::spawn_blocking(charged).await?
    }
}
