//! The difference between two graphs.

use super::Reloaded;
use crate::graph::{Graph, Job, Member};
use crate::life::Leaving;
use crate::positions;
use crate::starter::Swap;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::task::TaskTracker;

#[derive(Clone)]
pub struct Change {
    pub old: Arc<Graph>,
    pub new: Arc<Graph>,
    /// The indexes of the members that only the one graph has, or has in that form.
    leaving: Vec<usize>,
    arriving: Vec<usize>,
}

/// The member of the other graph that has this one's id, and so its queue and its state.
fn counterpart<'a>(member: &Member, other: &'a Graph) -> Option<&'a Member> {
    let is_alike = |other: &&Member| other.role() == member.role() && other.queue == member.queue;
    other.member(&member.stage.id).filter(is_alike)
}

/// What a member uses that no other may use at the same time.
fn resources(member: &Member, own: &Graph, other: &Graph) -> Vec<String> {
    let id = &member.stage.id;
    let mut all = vec![format!("id {id}")];
    all.extend(member.destination().map(|path| format!("path {path}")));
    // A source whose id changes goes on with the same senders, or the same files.
    if let (Job::Source { address, .. }, None) = (&member.job, counterpart(member, other)) {
        all.extend(address.get().map(|address| format!("port {address}")));
        all.extend(positions::is_default(id).then(|| "positions".to_owned()));
    }
    // A block whose id changes goes on with those of its outputs that keep theirs.
    if let (Job::Block { outputs, .. }, None) = (&member.job, counterpart(member, other)) {
        all.extend(outputs.iter().map(|&index| format!("feeds {}", own.members[index].stage.id)));
    }
    all
}

impl Change {
    pub fn new(old: Arc<Graph>, new: Arc<Graph>) -> Change {
        let only_in = |own: &Graph, other: &Graph| {
            let is_kept = |member: &Member| {
                other.member(&member.stage.id).is_some_and(|it| Arc::ptr_eq(&it.life, &member.life))
            };
            (0..own.members.len()).filter(|&index| !is_kept(&own.members[index])).collect()
        };
        Change { leaving: only_in(&old, &new), arriving: only_in(&new, &old), old, new }
    }

    pub fn leaving(&self) -> impl Iterator<Item = (usize, &Member)> {
        self.leaving.iter().map(|&index| (index, &self.old.members[index]))
    }

    pub fn arriving(&self) -> impl Iterator<Item = (usize, &Member)> {
        self.arriving.iter().map(|&index| (index, &self.new.members[index]))
    }

    /// The member that takes a leaving one's place.
    pub fn heir(&self, member: &Member) -> Option<&Member> {
        counterpart(member, &self.new)
    }

    /// The leaving members whose place none takes.
    pub fn removed(&self) -> impl Iterator<Item = &Member> {
        self.leaving().map(|(_, member)| member).filter(|member| self.heir(member).is_none())
    }

    /// The arriving members that take no other's place.
    pub fn added(&self) -> impl Iterator<Item = &Member> {
        self.arriving().map(|(_, member)| member).filter(|it| counterpart(it, &self.old).is_none())
    }

    /// Whether an arriving member writes files, and takes no other's place.
    pub fn is_new_writer(&self, member: &Member) -> bool {
        member.destination().is_some() && counterpart(member, &self.old).is_none()
    }

    /// How long each kind of waiting may take.
    pub fn patience(&self) -> Duration {
        self.new.config.shutdown_timeout.max(crate::node::GRACE)
    }

    pub fn to_leave(&self) -> impl Iterator<Item = Leaving> {
        self.leaving().map(|(index, member)| Leaving {
            graph: self.old.clone(),
            index,
            holds: resources(member, &self.old, &self.new),
        })
    }

    /// Tells each arriving member whom to wait for, of those that leave now or are leaving `still`.
    pub fn line_up(&self, still: &[Leaving]) {
        let now: Vec<Leaving> = self.to_leave().collect();
        let mut holders: HashMap<&String, Vec<&TaskTracker>> = HashMap::new();
        for leaving in still.iter().chain(&now) {
            // One that leaves before its turn has come ends at once, so its heir must wait in its place.
            let life = &leaving.member().life;
            let awaited = life.earlier.get().into_iter().flatten().filter(|it| !it.is_empty());
            for resource in &leaving.holds {
                holders.entry(resource).or_default().extend(awaited.clone().chain([&life.lanes]));
            }
        }
        for (_, member) in self.arriving() {
            let wanted = resources(member, &self.new, &self.old);
            let mut earlier: Vec<TaskTracker> = Vec::new();
            for &lanes in wanted.iter().filter_map(|resource| holders.get(resource)).flatten() {
                if !earlier.iter().any(|known| TaskTracker::ptr_eq(known, lanes)) {
                    earlier.push(lanes.clone());
                }
            }
            member.life.earlier.get_or_init(|| earlier);
        }
    }

    pub fn report(&self, swaps: &[Swap]) -> Reloaded {
        let id = |member: &Member| member.stage.id.clone();
        // One that gains or loses a queue has no counterpart, and yet it is the same stage.
        let is_in = |member: &Member, graph: &Graph| {
            graph.member(&member.stage.id).is_some_and(|other| other.role() == member.role())
        };
        let stopped = self.removed().filter(|member| !is_in(member, &self.new)).map(id).collect();
        let mut done = Reloaded { stopped, ..Reloaded::default() };
        for (_, member) in self.arriving() {
            if is_in(member, &self.old) { &mut done.restarted } else { &mut done.started }
                .push(id(member));
        }
        done.restarted.extend(swaps.iter().map(|swap| swap.id.clone()));
        done
    }
}
