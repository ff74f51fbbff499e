//! Listing queues, and dealing with those that an edit of the configuration has left without an owner.

use crate::admin::Target;
use crate::api::{Affected, QueueEntry, QueueOrder, Refusal};
use crate::graph::{DEAD, REPLAY};
use weir_event::Batch;
use weir_store::letters::Scan;
use weir_store::{Queue, Step, Store};

/// Each queue of events, with the role and the id of its stage.
fn all(store: &Store) -> impl Iterator<Item = (Queue, String, String)> {
    store.queues("").into_iter().filter_map(|queue| {
        let (role, id) = queue
            .name()
            .split_once('/')
            .filter(|_| ![DEAD, REPLAY].iter().any(|prefix| queue.name().starts_with(prefix)))?;
        Some((queue.clone(), role.to_owned(), id.to_owned()))
    })
}

/// A sentence on the queue of this stage, if it has events and no owner.
pub fn orphan_note(queue: &Queue, id: &str) -> Option<String> {
    let status = Some(queue.status()).filter(|status| !status.owned && status.events > 0)?;
    let advice = "see `weir queue adopt` and `weir queue drop`";
    Some(format!("{} and no owner: {advice}", describe(id, status.events)))
}

pub fn describe(id: &str, events: u64) -> String {
    format!("the queue `{id}` has {events} event{}", if events == 1 { "" } else { "s" })
}

/// A sentence for each queue that has events and no owner.
pub fn orphans(store: &Store) -> Vec<String> {
    all(store).filter_map(|(queue, _, id)| orphan_note(&queue, &id)).collect()
}

/// Deletes the queues that have no owner and no events, unless a step may yet reach their stage.
pub async fn tidy(store: &Store, is_reachable: impl Fn(&str) -> bool) {
    let is_unused = |queue: &Queue| {
        let (status, name) = (queue.status(), queue.name());
        !status.owned
            && status.bytes == 0
            && !is_reachable(name.split_once('/').map_or(name, |(_, id)| id))
    };
    let unused = store.queues("").into_iter().filter(is_unused);
    futures_util::future::join_all(unused.map(Queue::remove)).await;
}

pub fn list(target: &Target) -> Vec<QueueEntry> {
    let entry = |(queue, role, id): (Queue, _, _)| {
        let status = queue.status();
        let owned = target.node.is_some().then_some(status.owned);
        QueueEntry {
            id,
            role,
            owned,
            events: status.events,
            bytes: status.bytes,
            full: status.full,
            dropped: status.dropped,
            lost: status.lost,
        }
    };
    all(&target.store).map(entry).collect()
}

fn orphan(target: &Target, wanted: &str) -> Result<(Queue, String), Refusal> {
    let mut named: Vec<_> = all(&target.store).filter(|(_, _, id)| id == wanted).collect();
    named.sort_by_key(|(queue, ..)| queue.status().owned);
    match named.into_iter().next() {
        None => {
            Err(Refusal::new(404, format!("there is no queue `{wanted}`: see `weir queue list`")))
        }
        Some((queue, ..)) if queue.status().owned => {
            Err(Refusal::new(409, format!("the queue `{wanted}` is in use: stop the node first")))
        }
        Some((queue, role, _)) => Ok((queue, role)),
    }
}

/// A reload that is under way may have chosen a queue that it does not own yet. If that were
/// deleted, all that its stage is given would vanish.
async fn pause(target: &Target) -> Option<impl Sized> {
    Some(target.node.as_ref()?.reloader.pause().await)
}

/// Moves a queue's events to the end of another's, and deletes it.
pub async fn adopt(target: &Target, order: QueueOrder) -> Result<Affected, Refusal> {
    let paused = pause(target).await;
    // No reload deletes the queues of a graph that is held.
    let graph = target.node.as_ref().map(|node| node.graph());
    let (from, role) = orphan(target, &order.id)?;
    let wanted = order.into.ok_or_else(|| Refusal::new(400, "`into` is needed"))?;
    // Events in a source's or a block's queue have filters ahead of them, which they must not skip.
    let fitting = all(&target.store)
        .find(|(queue, own_role, id)| *id == wanted && *own_role == role && *queue != from);
    let (into, ..) = fitting.ok_or_else(|| {
        Refusal::new(
            404,
            format!("there is no other {role} queue `{wanted}`: see `weir queue list`"),
        )
    })?;
    let stage = graph.as_ref().and_then(|graph| graph.member(&wanted)).map(|member| &member.stage);
    std::mem::drop(paused);
    let turn = from.turn().await;
    let (mut scan, mut events) = (Scan::new(&from), 0);
    loop {
        target.store.room().await;
        into.below_size().await;
        // An owner that came before the commit would deliver these events as well.
        let _paused = pause(target).await;
        if from.status().owned {
            let why =
                format!("a reload has given the queue an owner, after {events} events were moved");
            return Err(Refusal::new(409, why));
        }
        let Some((batches, end)) = scan.next().await else { break };
        let (mut step, count) = (Step::default(), Batch::count(&batches));
        events += count;
        stage.inspect(|stage| stage.counts.lock().events_in += count);
        batches.into_iter().for_each(|batch| step.append(batch, [&into]));
        step.acknowledge(&from, end);
        turn.commit(step).await;
    }
    let _paused = pause(target).await;
    if !from.status().owned {
        from.remove().await;
    }
    Ok(Affected { events, note: None })
}

pub async fn drop(target: &Target, order: QueueOrder) -> Result<Affected, Refusal> {
    let _paused = pause(target).await;
    let (queue, _) = orphan(target, &order.id)?;
    let events = queue.status().events;
    queue.remove().await;
    Ok(Affected { events, note: None })
}
