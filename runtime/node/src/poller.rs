//! The lane of a source that is a module.

use crate::delivery::BackOff;
use crate::graph::Member;
use crate::node::Node;
use crate::plugins::{ModuleJob, POSITIONS};
use crate::{flow, lanes};
use std::sync::Arc;
use std::time::Duration;
use weir_event::Batch;
use weir_sandbox::Polled;

/// A source that has nothing is left alone for at least this long.
const SHORTEST_REST: Duration = Duration::from_millis(10);

/// Polls until the stop or, if `once`, until the module has nothing more for now.
pub async fn run(node: &Node, member: &Member, job: &ModuleJob, once: bool) {
    let (label, positions) = (flow::own_label(member), Arc::from(POSITIONS));
    let mut back_off = BackOff::default();
    while let Some(replaced) = node.stopping.run_until_cancelled(job.plugin.loaded()).await {
        let mut work = node.graph().sequencer.begin();
        let delay = match job.plugin.poll(&label, work.id).await {
            Ok(Polled { mut run, delay, position }) => {
                back_off.succeeded(&member.stage);
                work.note_state(&job.space, &mut run);
                if position.is_some() {
                    work.step.put(&positions, member.stage.id.clone(), position);
                }
                let count = Batch::count(&run.outcome.passed);
                member.stage.counts.lock().events_in += count;
                lanes::pass_on(node, member, run.outcome.passed, &mut work).await;
                let delay = if count == 0 { delay.max(SHORTEST_REST) } else { delay };
                Some(delay).filter(|delay| !once || delay.is_zero())
            }
            Err(retry) => Some(back_off.failed(&member.stage, retry.reason)),
        };
        node.graph().sequencer.finish(work, None).await;
        match delay {
            None => break,
            Some(Duration::ZERO) => tokio::task::yield_now().await,
            Some(delay) => {
                node.stopping.run_until_cancelled(tokio::time::timeout(delay, replaced)).await;
            }
        }
    }
    job.plugin.shut_down().await;
}
