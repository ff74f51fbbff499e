//! Filters that a reload moves to an earlier part of the way. Events that are between the two places
//! would pass neither, though both configurations have the filter.

use super::change::Change;
use crate::api::Role;
use crate::graph::{Graph, Member};
use crate::module::ModuleJob;
use std::collections::HashSet;

/// Where a kind of filter stands: the id of its source or block, and none at the top level.
#[derive(PartialEq, Eq, Hash)]
struct Place<'a> {
    /// How far along the way that is.
    level: u8,
    owner: Option<&'a str>,
    kind: &'a str,
}

fn places(graph: &Graph) -> impl Iterator<Item = (Place<'_>, &Member)> {
    graph.members.iter().filter(|member| member.role() == Role::Filter).map(|filter| {
        let owner = &graph.members[filter.owner];
        let (level, owner) = match owner.role() {
            Role::Source => (0, Some(&*owner.stage.id)),
            Role::Filter => (1, None),
            _ => (2, Some(&*owner.stage.id)),
        };
        (Place { level, owner, kind: &filter.kind }, filter)
    })
}

/// The filters that only the one graph has in their places.
fn only_in<'a>(own: &'a Graph, other: &'a Graph) -> Vec<(Place<'a>, &'a Member)> {
    let others: HashSet<Place> = places(other).map(|(place, _)| place).collect();
    places(own).filter(|(place, _)| !others.contains(place)).collect()
}

/// The old filters whose kind leaves its place, and comes to an earlier one.
pub fn ahead(change: &Change) -> impl Iterator<Item = &Member> {
    let added = only_in(&change.new, &change.old);
    only_in(&change.old, &change.new).into_iter().filter_map(move |(old, filter)| {
        added.iter().any(|(new, _)| new.kind == old.kind && new.level < old.level).then_some(filter)
    })
}

/// Refuses a move past events that cannot finish by the old configuration.
pub fn check(change: &Change) -> Result<(), String> {
    let members = &change.old.members;
    for filter in ahead(change) {
        let owner = &members[filter.owner];
        let is_stuck = |other: &&Member| {
            // One in a block without a queue holds up the step's events for other blocks too.
            let holder = &members[other.owner];
            let is_between = other.owner == filter.owner
                || holder.role() != Role::Source && holder.queue.is_none();
            is_between && other.filter().is_some_and(ModuleJob::is_stuck)
        };
        // A block that is removed passes on its queue through its old filters.
        let has_queue = owner.queue.is_some() && change.new.member(&owner.stage.id).is_some();
        let place = match members.iter().find(is_stuck) {
            Some(stuck) => format!("at `{}`", stuck.stage.id),
            None if has_queue => format!("in the queue of `{}`", owner.stage.id),
            None => continue,
        };
        return Err(format!(
            "this moves `{}` ahead of the events that wait {place}, so they would miss it. Add the \
             new filter in one reload and remove the old one once they are through, or run `weir \
             reload --force`",
            filter.stage.id
        ));
    }
    Ok(())
}
