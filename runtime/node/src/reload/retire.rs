//! Seeing out the members that a reload changes or removes.
//!
//! One that is changed ends after its current step, and its heir goes on from the queue, positions
//! or state that it leaves. One that is removed first passes on all that it holds, by the old
//! graph. Each wait here is bounded: what is stuck ends later, and only its heir waits for that.

use super::change::Change;
use super::moves;
use crate::api::Role;
use crate::graph::{Job, Member, REPLAY};
use crate::life::Seat;
use crate::module::ModuleJob;
use crate::node::{GRACE, Node};
use crate::plan::Delivery;
use crate::{lanes, queues};
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// Waits until something holds, but no longer than this, and says whether it does.
async fn until(patience: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() >= patience {
            return false;
        }
        let pause = start.elapsed() / 10;
        sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(50))).await;
    }
    true
}

fn queued(member: &Member) -> u64 {
    member.queue.as_ref().map_or(0, |queue| queue.status().events)
}

/// Lets the queues that would lose their owners pass on what they hold now, and names those that
/// do not. One that does can be trusted with the little that comes until the new graph is in force.
pub async fn check_queues(change: &Change) -> Result<(), String> {
    let (mut behind, deadline) = (Vec::new(), Instant::now() + change.patience());
    change.removed().for_each(|member| _ = member.life.haste.send_replace(true));
    // What the other queues pass on may come to these outputs.
    for of_outputs in [false, true] {
        for member in change.removed().filter(|it| (it.role() == Role::Output) == of_outputs) {
            let Some(queue) = &member.queue else { continue };
            behind.push((member, queue, queue.head().events + queued(member)));
        }
        until(deadline.saturating_duration_since(Instant::now()), || {
            behind.retain(|(_, queue, end)| queue.head().events < *end);
            behind.iter().all(|(member, ..)| change.old.hold_up(member).is_some())
        })
        .await;
    }
    change.removed().for_each(|member| _ = member.life.haste.send_replace(false));
    let describe = |(it, ..): &(&Member, _, _)| queues::describe(&it.stage.id, queued(it));
    match behind.iter().map(describe).collect::<Vec<_>>() {
        all if all.is_empty() => Ok(()),
        all => Err(format!(
            "this would leave queued events without an owner: {}. Keep the id with id=\"…\", or let \
             them be delivered first, or run `weir reload --force` and then `weir queue adopt`",
            all.join(", and ")
        )),
    }
}

/// Whether a filter holds events that no heir would find in its state.
fn must_close(change: &Change, member: &Member) -> bool {
    let heir = change.heir(member).filter(|heir| heir.kind == member.kind);
    let job = member.filter().filter(|job| !job.is_retired());
    job.is_some_and(|job| job.is_forgetful() || job.plugin.ticks() && heir.is_none())
}

fn retire_filter(change: &Change, member: &Member) {
    if let Some(job) = member.module.as_ref().filter(|_| member.role() == Role::Filter) {
        job.retire(change.heir(member).and_then(|heir| heir.module.clone()));
    }
}

/// What is done at the moment when the new graph comes into force.
pub fn begin(change: &Change) {
    for member in &change.old.members {
        member.was_stuck.store(member.filter().is_some_and(ModuleJob::is_stuck), SeqCst);
    }
    let closes_windows = change.leaving().any(|(_, member)| must_close(change, member));
    // Events that went over halfway could be past the new place of a filter that has moved.
    let keeps_old_way = closes_windows || moves::ahead(change).next().is_some();
    for (_, member) in change.leaving() {
        let life = &member.life;
        if let Some(door) = life.door.get() {
            let doors = change.arriving().filter_map(|(_, member)| member.life.door.get());
            doors.for_each(|next| door.give_way_to(next));
        }
        if change.heir(member).is_some() || member.queue.is_none() {
            life.retire();
        } else {
            life.haste.send_replace(true);
            if member.role() == Role::Source {
                life.end.cancel();
            }
        }
        // The others stay for the steps and the last ticks that go by the old graph.
        let owner = &change.old.members[member.owner];
        let has_way_on = change.heir(member).is_some() && change.heir(owner).is_some();
        let is_stuck = member.was_stuck.load(SeqCst);
        if has_way_on && !keeps_old_way || is_stuck && !must_close(change, member) {
            retire_filter(change, member);
        }
    }
}

/// Waits for the steps that go by the old graph, and may yet reach a member that is leaving.
async fn await_steps(change: &Change, is_wanted: impl Fn(&Member) -> bool) {
    let members = &change.old.members;
    let wanted = change.leaving().filter(|(_, member)| is_wanted(member));
    let mut owners: HashSet<usize> = wanted.map(|(_, member)| member.owner).collect();
    if owners.is_empty() {
        return;
    }
    // Only a block that does not reroute keeps its events to itself.
    let spreads = |member: &&Member| match member.job {
        Job::Block { .. } => false,
        Job::Output(Delivery::Reroute(_)) => true,
        _ => !matches!(members[member.owner].job, Job::Block { .. }),
    };
    owners.extend(members.iter().filter(spreads).map(|member| member.owner));
    let reaches = |member: &Member| member.steps.load(SeqCst) > 0 && owners.contains(&member.owner);
    until(GRACE, || !members.iter().any(reaches)).await;
}

/// Waits until the removed outputs, or the other removed members, have passed on what they can.
/// Says whether that was in time.
async fn await_queues(change: &Change, of_outputs: bool) -> bool {
    let is_done = |member: &Member| queued(member) == 0 || change.old.hold_up(member).is_some();
    let members: Vec<_> =
        change.removed().filter(|it| (it.role() == Role::Output) == of_outputs).collect();
    until(change.patience(), || members.iter().all(|member| is_done(member))).await
}

/// As at the end of the input, each filter gets its turn after those before it.
async fn close_windows(node: Arc<Node>, change: Change) {
    let closing: Vec<_> = change.leaving().filter(|(_, it)| must_close(&change, it)).collect();
    // A backlog that is left behind must not use up the windows' time too.
    let (mut has_emitted, mut keeps_up) = (true, await_queues(&change, false).await);
    while std::mem::take(&mut has_emitted) {
        for &(index, _) in &closing {
            while lanes::tick_once(&node, Seat::new(&change.old, index), true).await.0 {
                has_emitted = true;
                keeps_up = keeps_up && await_queues(&change, false).await;
                node.store.room().await;
            }
        }
    }
}

/// Returns a sentence for each thing that it has had to leave unfinished.
pub async fn finish(node: &Arc<Node>, change: &Change) -> Vec<String> {
    let is_removed = |member: &Member| change.heir(member).is_none();
    let is_silent = |member: &Member| match member.queue {
        Some(_) => member.life.connections.is_empty(),
        None => member.life.is_over(),
    };
    until(GRACE, || change.removed().filter(|it| it.role() == Role::Source).all(is_silent)).await;
    await_steps(change, |it| is_removed(it) || it.filter().is_some_and(|job| !job.is_retired()))
        .await;
    // A step cannot be dropped halfway. Those of this task end when their filters are retired.
    let closing = tokio::spawn(close_windows(node.clone(), change.clone()));
    let is_closed = timeout(2 * change.patience(), closing).await.is_ok();
    let mut notes = Vec::new();
    for (_, member) in change.leaving().filter(|(_, member)| member.role() != Role::Output) {
        if must_close(change, member) && (!is_closed || member.problem().is_some()) {
            let id = &member.stage.id;
            notes.push(format!("{id}: it has not closed its windows. Its state is kept by its id"));
        }
        member.life.retire();
        retire_filter(change, member);
    }

    await_steps(change, |it| is_removed(it) && it.queue.is_some()).await;
    await_queues(change, true).await;
    change.leaving().for_each(|(_, member)| member.life.retire());
    let members = || change.leaving().map(|(_, member)| member);
    until(change.patience(), || members().all(|it| it.life.is_over() || it.problem().is_some()))
        .await;
    members().for_each(Member::abandon);
    until(GRACE, || members().all(|member| member.life.is_over())).await;

    for member in members() {
        let id = &member.stage.id;
        if !member.life.is_over() {
            notes.push(format!("{id}: the old one is still at work, and ends when that is done"));
        }
        if change.new.member(id).is_none() {
            member.stage.letters.release();
            let name = format!("{REPLAY}{id}");
            node.store
                .queues(&name)
                .iter()
                .filter(|it| it.name() == name)
                .for_each(|it| it.release());
        }
        if let Some(queue) = member.queue.as_ref().filter(|_| is_removed(member)) {
            queue.release();
            notes.extend(queues::orphan_note(queue, id));
        }
    }
    notes
}
