//! Choosing dead letters, to list, count, replay or purge them.

use crate::admin::Target;
use crate::api::{Affected, LetterGroup, Refusal, Selector};
use crate::graph::{DEAD, REPLAY};
use crate::node::Node;
use jiff::Timestamp;
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::mpsc;
use weir_event::time::{self, TimeReader};
use weir_event::{Pattern, PatternSet, Time, json};
use weir_store::Queue;
use weir_store::letters::{self, Kind, Letter, Scan};

/// A selector that has been checked.
pub struct Choice {
    /// Each stage's id, and its dead letters.
    stages: Vec<(String, Queue)>,
    kind: Option<Kind>,
    tag: Option<PatternSet>,
    since: Time,
    ids: Vec<u64>,
    limit: usize,
    is_explicit: bool,
}

fn invalid(option: &str, why: impl std::fmt::Display) -> Refusal {
    Refusal::new(400, format!("`{option}` is not valid: {why}"))
}

fn before_now(age: Duration) -> Time {
    Time::from_nanos(Time::now().nanos().saturating_sub(age.as_nanos() as u64)).unwrap_or_default()
}

impl Choice {
    pub fn new(target: &Target, selector: Selector) -> Result<Choice, Refusal> {
        let Selector { tenant, stage, kind, tag, since, id, all, limit } = selector;
        let is_explicit = all
            || [&tenant, &stage, &kind, &tag, &since, &id].iter().any(|option| option.is_some());
        let graph =
            tenant.as_ref().map(|_| target.running().map(|node| node.graph())).transpose()?;
        let is_visible = |id: &str| {
            graph.as_ref().is_none_or(|graph| {
                graph
                    .index_of(id)
                    .is_some_and(|index| graph.members[index].tenant_name() == tenant.as_deref())
            })
        };
        let stages = target
            .store
            .queues(DEAD)
            .into_iter()
            .map(|queue| (queue.name()[DEAD.len()..].to_owned(), queue));
        let stages: Vec<_> = stages
            .filter(|(id, _)| is_visible(id) && stage.as_ref().is_none_or(|stage| stage == id))
            .collect();
        if let Some(stage) = stage.filter(|_| stages.is_empty()) {
            return Err(Refusal::new(
                404,
                format!("there is no stage `{stage}`: see `weir dead-letters summary`"),
            ));
        }
        let since = since.map(|text| {
            let instant =
                || TimeReader::new(jiff::tz::TimeZone::system()).read_text(&text, Time::now());
            let since = weir_config::parse_duration(&text).map(before_now).or_else(instant);
            since.ok_or_else(|| {
                invalid(
                    "since",
                    "write a duration such as 2h, or a time such as 2026-03-04T05:06:07Z",
                )
            })
        });
        let ids = id
            .iter()
            .flat_map(|ids| ids.split(','))
            .map(|id| u64::from_str_radix(id, 16).map_err(|error| invalid("id", error)));
        let tag =
            tag.map(|text| text.parse::<Pattern>().and_then(|pattern| PatternSet::new([&pattern])));
        Ok(Choice {
            stages,
            kind: kind.map(|kind| kind.parse()).transpose().map_err(|why| invalid("kind", why))?,
            tag: tag.transpose().map_err(|why| invalid("tag", why))?,
            since: since.transpose()?.unwrap_or_default(),
            ids: ids.collect::<Result<_, _>>()?,
            limit: limit.unwrap_or(usize::MAX),
            is_explicit,
        })
    }

    fn takes(&self, letter: &Letter) -> bool {
        self.kind.is_none_or(|kind| kind == letter.kind)
            && letter.failed_at >= self.since
            && (self.ids.is_empty() || self.ids.contains(&letter.id))
            && self
                .tag
                .as_ref()
                .is_none_or(|pattern| !pattern.matches(&letter.event.label.tag).is_empty())
    }

    /// Sends the letters as JSON lines, for as long as someone listens.
    pub async fn list(mut self, out: mpsc::Sender<Vec<u8>>) {
        for (stage, queue) in std::mem::take(&mut self.stages) {
            let mut scan = Scan::new(&queue);
            while let Some((batches, _)) = scan.next().await {
                let mut lines = Vec::new();
                let chosen =
                    batches.iter().flat_map(Letter::all).filter(|letter| self.takes(letter));
                self.limit -= chosen
                    .take(self.limit)
                    .map(|letter| write(&letter, &stage, &mut lines))
                    .count();
                if out.send(lines).await.is_err() || self.limit == 0 {
                    return;
                }
            }
        }
    }

    pub async fn summarise(self) -> Vec<LetterGroup> {
        let mut groups = BTreeMap::new();
        for (stage, queue) in &self.stages {
            let mut scan = Scan::new(queue);
            while let Some((batches, _)) = scan.next().await {
                for letter in
                    batches.iter().flat_map(Letter::all).filter(|letter| self.takes(letter))
                {
                    let at = time::timestamp(letter.failed_at);
                    let group = groups.entry((stage, letter.kind)).or_insert_with(|| LetterGroup {
                        stage: stage.clone(),
                        kind: letter.kind.name().into(),
                        count: 0,
                        oldest: at,
                        newest: Timestamp::MIN,
                        reason: None,
                    });
                    (group.count, group.oldest) = (group.count + 1, group.oldest.min(at));
                    if at > group.newest {
                        (group.newest, group.reason) = (at, Some(letter.reason.to_owned()));
                    }
                }
                tokio::task::yield_now().await;
            }
        }
        groups.into_values().collect()
    }

    fn explicit(&self) -> Result<(), Refusal> {
        if self.is_explicit {
            Ok(())
        } else {
            Err(Refusal::new(
                400,
                "choose dead letters by stage, kind, tag, since or id, or ask for all",
            ))
        }
    }

    pub async fn purge(self) -> Result<Affected, Refusal> {
        self.explicit()?;
        let mut events = 0;
        for (_, queue) in &self.stages {
            events += letters::sweep(queue, |letter| self.takes(letter), None).await;
        }
        Ok(Affected { events, note: None })
    }

    /// Moves letters to their stages' replay queues. A stopped node reads those at its next start.
    pub async fn replay(self, target: &Target) -> Result<Affected, Refusal> {
        self.explicit()?;
        let (mut events, mut notes, has_cut) = (0, Vec::new(), AtomicU64::new(0));
        for (stage, queue) in self.stages.iter().filter(|(_, queue)| queue.status().events > 0) {
            // No reload deletes the queues of a graph that is held.
            let running = target.node.as_ref().map(|node| (node, node.graph()));
            let into = match running.as_ref().map(|(node, graph)| (node, graph.member(stage))) {
                None => target.store.queue(&format!("{REPLAY}{stage}")),
                Some((node, Some(member))) => node.start_replay(member),
                Some((_, None)) => {
                    notes.push(format!(
                        "those of `{stage}` stay, since the configuration has no such stage"
                    ));
                    continue;
                }
            };
            let is_whole = |letter: &Letter| {
                letter.kind != Kind::TooLarge || has_cut.fetch_add(1, Relaxed) == u64::MAX
            };
            events +=
                letters::sweep(queue, |letter| self.takes(letter) && is_whole(letter), Some(&into))
                    .await;
        }
        // A reload may have ended the reading of a queue at a moment when that was empty.
        if let Some(node) = &target.node {
            resume(node).await;
        }
        notes.extend(
            (has_cut.into_inner() > 0)
                .then(|| "those that are too-large stay, since only their start is kept".into()),
        );
        notes.extend(target.node.is_none().then(|| "the node takes them at its next start".into()));
        Ok(Affected { events, note: Some(notes.join("; ")).filter(|note| !note.is_empty()) })
    }
}

fn write(letter: &Letter, stage: &str, out: &mut Vec<u8>) {
    let (label, Some(entry)) = (&letter.event.label, letter.event.entries().next()) else { return };
    let head = serde_json::json!({
        "id": format!("{:x}", letter.id),
        "kind": letter.kind,
        "reason": letter.reason,
        "stage": stage,
        "origin": label.origin,
        "failed_at": time::timestamp(letter.failed_at),
        "tag": label.tag,
        "time": time::timestamp(entry.time),
    });
    let _ = write!(out, "{head}");
    out.pop();
    out.extend_from_slice(b",\"record\":");
    json::write_value(&mut entry.raw_record().reader(), out);
    out.extend_from_slice(b"}\n");
}

/// Goes on with the replays that were under way, or were ordered while the node was stopped.
pub async fn resume(node: &Arc<Node>) {
    let (store, graph) = (&node.store, node.graph());
    for queue in store.queues(REPLAY).into_iter().filter(|queue| queue.status().events > 0) {
        let stage = &queue.name()[REPLAY.len()..];
        let is_leaving = node.leaving.lock().iter().any(|it| it.member().stage.id == stage);
        match graph.member(stage) {
            Some(member) => drop(node.start_replay(member)),
            None if is_leaving => {}
            None => drop(
                letters::sweep(&queue, |_| true, Some(&store.queue(&format!("{DEAD}{stage}"))))
                    .await,
            ),
        }
    }
}

/// Deletes dead letters as they pass their `max-age`.
pub async fn expire(node: &Node) {
    let mut graphs = node.graphs();
    loop {
        let age = graphs.borrow_and_update().config.dead_letters.max_age;
        let mut pause = Duration::MAX;
        if let Some(age) = age {
            for queue in node.store.queues(DEAD).iter().filter(|queue| queue.status().events > 0) {
                let expired = letters::expire(queue, before_now(age)).await;
                let graph = node.graph();
                let keeper = graph.keeper(&queue.name()[DEAD.len()..]);
                keeper.stage.note("dead_letters_expired", expired);
            }
            pause = (age / 10).clamp(Duration::from_millis(100), Duration::from_secs(60));
        }
        let _ = tokio::time::timeout(pause, graphs.changed()).await;
    }
}
