//! The tasks that take input and make steps of it. Each makes one at a time, which keeps its order,
//! and each step goes by the graph that is in force when it begins.

use crate::detour;
use crate::feed::Feed;
use crate::graph::{Job, Member, Point, REPLAY};
use crate::life::{Lane, Seat};
use crate::node::Node;
use crate::sequencer::Work;
use crate::tap::Side;
use std::ops::ControlFlow;
use tokio::sync::mpsc;
use weir_event::Batch;
use weir_sources::{Intake, Source};
use weir_store::letters::{Kind, Letter};
use weir_store::{Overflow, Policy, Queue, Storage, Store};

const STEP_SIZE: usize = 256 << 10;

/// Takes what a source reads, until it ends.
pub async fn read(lane: &Lane, mut intakes: mpsc::Receiver<Intake>) {
    let space = crate::positions::space(&lane.stage.id);
    while let Some(mut intake) = intakes.recv().await {
        let (seat, mut work) = (lane.seat(), lane.node.sequencer.begin());
        // If the reload that removed this source is over, its graph may be long out of date.
        work.detour.is_overdue = lane.life.abandoned.is_cancelled();
        intake.positions.drain(..).for_each(|(key, value)| work.step.put(&space, key, value));
        intake.receipt.take().into_iter().for_each(|receipt| work.step.confirm(receipt));
        take_in(&seat, intake, &mut work).await;
        if finish(lane, seat, work, None).await.is_break() {
            return;
        }
    }
}

async fn take_in(seat: &Seat, intake: Intake, work: &mut Work) {
    let Intake { batches, failures, .. } = intake;
    work.fail(&seat.member().stage, &failures);
    drop(failures);
    pass_on(seat, batches, work).await;
}

pub async fn pass_on(seat: &Seat, batches: Vec<Batch>, work: &mut Work) {
    let (graph, member) = (&seat.graph, seat.member());
    graph.taps.offer(member, Side::Out, &batches);
    member.stage.pass_on(Batch::count(&batches), graph.flow(member.next, batches, work)).await;
}

/// Submits a step, and waits until there is room for another. `upstream` is the queue that its
/// input came from. It breaks if the lane's member is gone, and the step has left its input unread.
pub async fn finish(
    lane: &Lane,
    seat: Seat,
    mut work: Work,
    upstream: Option<&Queue>,
) -> ControlFlow<()> {
    let way = detour::follow(&lane.node, seat, &mut work).await;
    // Nothing would start a lane again whose member stays.
    let is_void = way.is_stranded() && lane.is_leaving() && work.void();
    if is_void {
        way.give_back();
    } else {
        way.keep_stranded(&mut work);
    }
    let touched = lane.node.sequencer.submit(work).await;
    drop(way);
    lane.life.retired.run_until_cancelled(lane.node.sequencer.room(touched, upstream)).await;
    if is_void { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// Takes what waits in the queue of a listening source or of a block.
pub async fn drain(lane: Lane) {
    let (queue, retired) = (lane.queue(), &lane.life.retired);
    let mut feed = Feed::new(queue, Some(&lane));
    while let Some(chunk) = retired.run_until_cancelled(feed.next(STEP_SIZE)).await {
        if !feed.is_caught_up() {
            let_others_run();
        }
        let (seat, mut work) = (lane.seat(), lane.node.sequencer.begin());
        work.step.acknowledge(queue, chunk.end);
        pass_on(&seat, Batch::joined(chunk.batches), &mut work).await;
        if finish(&lane, seat, work, Some(queue)).await.is_break() {
            return;
        }
        tokio::task::consume_budget().await;
    }
}

/// Tokio keeps the task that was woken last, here the queue's writer, for the thread that woke it.
/// Another task takes that place, so that the writer can run on another core during a long step.
fn let_others_run() {
    tokio::spawn(async {});
}

/// Ticks a filter whenever its current version asks for that, until the node drains.
pub async fn tick(lane: Lane) {
    let (end, plugin) = (&lane.life.end, &lane.module().plugin);
    while end.run_until_cancelled(plugin.tick_due()).await.is_some() {
        let seat = lane.seat();
        // A reload may have put another filter in its place since.
        if end.is_cancelled() {
            return;
        }
        let (_, touched) = tick_once(&lane.node, seat, false).await;
        lane.life.retired.run_until_cancelled(lane.node.sequencer.room(touched, None)).await;
    }
}

/// Says whether the tick gave any events, and which queues it has added to.
pub async fn tick_once(node: &Node, seat: Seat, last: bool) -> (bool, Vec<Queue>) {
    let member = seat.member();
    let Some(job) = member.filter().filter(|job| job.plugin.ticks()) else {
        return Default::default();
    };
    let mut work = node.sequencer.begin();
    let has_emitted = seat.graph.tick(member, job, last, &mut work).await;
    let way = detour::follow(node, seat, &mut work).await;
    way.keep_stranded(&mut work);
    (has_emitted, node.sequencer.submit(work).await)
}

/// The queue of the dead letters that are on their way back into a stage.
pub fn replay_queue(store: &Store, member: &Member) -> Queue {
    let policy = Policy { storage: Storage::Disk, max_size: u64::MAX, overflow: Overflow::Wait };
    store.queue(&format!("{REPLAY}{}", member.stage.id)).claim(policy)
}

/// Puts dead letters back where they failed.
pub async fn replay(lane: Lane, queue: Queue) {
    let mut feed = Feed::new(&queue, None);
    while let Some(chunk) = lane.life.retired.run_until_cancelled(feed.next(STEP_SIZE)).await {
        let (seat, mut work) = (lane.seat(), lane.node.sequencer.begin());
        work.step.acknowledge(&queue, chunk.end);
        let letters: Vec<Letter> = chunk.batches.iter().flat_map(Letter::all).collect();
        for alike in letters.chunk_by(|a, b| a.kind == b.kind) {
            let events = Batch::joined(alike.iter().map(|letter| letter.event.clone()).collect());
            replay_events(&seat, alike[0].kind, events, &mut work).await;
        }
        if finish(&lane, seat, work, Some(&queue)).await.is_break() {
            return;
        }
        tokio::task::consume_budget().await;
    }
}

async fn replay_events(seat: &Seat, kind: Kind, mut events: Vec<Batch>, work: &mut Work) {
    let (index, member) = (seat.index, seat.member());
    let point = match (&member.job, kind) {
        (Job::Source { source: Source::Reader(source), .. }, Kind::Unparsed) => {
            for lines in &events {
                take_in(seat, source.parse_again(lines, &member.stage), work).await;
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
    member.stage.pass_on(count, seat.graph.flow(point, events, work)).await;
}
