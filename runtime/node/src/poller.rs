//! The lane of a source that is a module.

use crate::delivery::BackOff;
use crate::life::Lane;
use crate::module::POSITIONS;
use crate::{flow, lanes};
use std::sync::Arc;
use std::time::Duration;
use weir_event::Batch;
use weir_sandbox::Polled;

/// A source that has nothing is left alone for at least this long.
const SHORTEST_REST: Duration = Duration::from_millis(10);

/// Polls until its end or, if `once`, until the module has nothing more for now.
pub async fn run(lane: Lane, once: bool) {
    let (stage, job, end) = (&lane.stage, lane.module(), &lane.life.end);
    let (label, positions) = (flow::own_label(lane.seat().member()), Arc::from(POSITIONS));
    let mut back_off = BackOff::default();
    job.catch_up(&lane).await;
    while let Some(replaced) = end.run_until_cancelled(job.plugin.loaded()).await {
        let mut work = lane.node.sequencer.begin();
        let polled = job.plugin.poll(&label, work.id).await;
        let seat = lane.seat();
        let delay = match polled {
            Ok(Polled { mut run, delay, position }) => {
                back_off.succeeded(stage);
                work.note_state(&job.space, &mut run);
                if position.is_some() {
                    work.step.put(&positions, stage.id.clone(), position);
                }
                let count = Batch::count(&run.outcome.passed);
                stage.counts.lock().events_in += count;
                lanes::pass_on(&seat, run.outcome.passed, &mut work).await;
                let delay = if count == 0 { delay.max(SHORTEST_REST) } else { delay };
                Some(delay).filter(|delay| !once || delay.is_zero())
            }
            Err(retry) => Some(back_off.failed(stage, retry.reason)),
        };
        // A module may not be able to give the same events again.
        work.is_repeatable = false;
        let _ = lanes::finish(&lane, seat, work, None).await;
        match delay {
            None => break,
            Some(Duration::ZERO) => tokio::task::yield_now().await,
            Some(delay) => {
                end.run_until_cancelled(tokio::time::timeout(delay, replaced)).await;
            }
        }
    }
    job.plugin.shut_down().await;
}
