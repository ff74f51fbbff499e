//! The tasks that take input and make steps of it. Each makes one at a time, which keeps its order.

use crate::feed::Feed;
use crate::graph::{Job, Member, Point, REPLAY};
use crate::node::Node;
use crate::sequencer::Work;
use std::sync::Arc;
use tokio::sync::mpsc;
use weir_event::Batch;
use weir_sources::{Intake, Source};
use weir_store::letters::{Kind, Letter};
use weir_store::{Overflow, Policy, Queue, Storage};

const STEP_SIZE: usize = 256 << 10;

/// Where a source's positions are kept.
pub fn positions_space(id: &str) -> Arc<str> {
    format!("positions/{id}").into()
}

/// Takes what a source reads, until it ends.
pub async fn read(node: &Node, member: &Member, mut intakes: mpsc::Receiver<Intake>) {
    let (graph, space) = (node.graph(), positions_space(&member.stage.id));
    while let Some(mut intake) = intakes.recv().await {
        let mut work = graph.sequencer.begin();
        intake.positions.drain(..).for_each(|(key, value)| work.step.put(&space, key, value));
        intake.receipt.take().into_iter().for_each(|receipt| work.step.confirm(receipt));
        take_in(node, member, intake, &mut work).await;
        graph.sequencer.finish(work, None).await;
    }
}

async fn take_in(node: &Node, member: &Member, intake: Intake, work: &mut Work) {
    let Intake { batches, failures, .. } = intake;
    work.fail(&member.stage, &failures);
    drop(failures);
    pass_on(node, member, batches, work).await;
}

pub async fn pass_on(node: &Node, member: &Member, batches: Vec<Batch>, work: &mut Work) {
    node.graph().taps.offer(member, crate::tap::Side::Out, &batches);
    member.stage.pass_on(Batch::count(&batches), node.graph().flow(member.next, batches, work)).await;
}

/// Takes what waits in the queue of a listening source or of a block.
pub async fn drain(node: &Node, member: &Member, queue: &Queue) {
    let mut feed = Feed::new(queue, member.flush_interval, &node.draining);
    loop {
        let chunk = feed.next(STEP_SIZE).await;
        let mut work = node.graph().sequencer.begin();
        work.step.acknowledge(queue, chunk.end);
        pass_on(node, member, Batch::joined(chunk.batches), &mut work).await;
        node.graph().sequencer.finish(work, Some(queue)).await;
        tokio::task::consume_budget().await;
    }
}

/// Ticks a filter whenever its current version asks for that, until the node drains.
pub async fn tick(node: &Node, member: &Member) {
    let Some(job) = member.filter() else { return };
    while node.draining.run_until_cancelled(job.plugin.tick_due()).await.is_some() {
        tick_once(node, member, false).await;
    }
}

/// Says whether the tick gave any events.
pub async fn tick_once(node: &Node, member: &Member, last: bool) -> bool {
    let Some(job) = member.filter().filter(|job| job.plugin.ticks()) else { return false };
    let mut work = node.graph().sequencer.begin();
    let has_emitted = node.graph().tick(member, job, last, &mut work).await;
    node.graph().sequencer.finish(work, None).await;
    has_emitted
}

/// The queue of the dead letters that are on their way back into a stage.
pub fn replay_queue(node: &Node, member: &Member) -> Queue {
    let policy = Policy { storage: Storage::Disk, max_size: u64::MAX, overflow: Overflow::Wait };
    node.store.queue(&format!("{REPLAY}{}", member.stage.id)).claim(policy)
}

/// Puts dead letters back where they failed.
pub async fn replay(node: &Node, index: usize) {
    let graph = node.graph();
    let member = &graph.members[index];
    let queue = &replay_queue(node, member);
    let mut feed = Feed::new(queue, None, &node.draining);
    loop {
        let chunk = feed.next(STEP_SIZE).await;
        let mut work = node.graph().sequencer.begin();
        work.step.acknowledge(queue, chunk.end);
        let letters: Vec<Letter> = chunk.batches.iter().flat_map(Letter::all).collect();
        for alike in letters.chunk_by(|a, b| a.kind == b.kind) {
            let events = Batch::joined(alike.iter().map(|letter| letter.event.clone()).collect());
            replay_events(node, index, alike[0].kind, events, &mut work).await;
        }
        node.graph().sequencer.finish(work, Some(queue)).await;
        tokio::task::consume_budget().await;
    }
}

async fn replay_events(
    node: &Node,
    index: usize,
    kind: Kind,
    mut events: Vec<Batch>,
    work: &mut Work,
) {
    let graph = node.graph();
    let member = &graph.members[index];
    let point = match (&member.job, kind) {
        (Job::Source { source: Source::Reader(source), .. }, Kind::Unparsed) => {
            for lines in &events {
                take_in(node, member, source.parse_again(lines, &member.stage), work).await;
            }
            return;
        }
        (_, Kind::Unmatched) => Point::Top(0),
        (Job::Filter { .. } | Job::Output(_), _) => Point::Member(index),
        (Job::Block { .. }, Kind::Escaped) => Point::Outputs(index),
        _ => member.next,
    };
    let counts_itself = matches!(point, Point::Member(own) if own == index);
    let count = if counts_itself { 0 } else { Batch::count(&events) };
    member.stage.counts.lock().events_in += count;
    if kind == Kind::Looped {
        events.iter_mut().for_each(|batch| batch.label.trail.reroutes = 0);
    }
    member.stage.pass_on(count, node.graph().flow(point, events, work)).await;
}
