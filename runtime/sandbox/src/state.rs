//! A module's keys and values, with the changes of a call held apart until it has succeeded.

use bytes::Bytes;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, hash_map};
use std::ops::Bound;

/// What a key costs beyond its bytes and its value's.
const OVERHEAD: u64 = 128;
const LARGEST_PAGE: usize = 64 << 10;

/// For each key that has changed, what it was before and what it is now.
type Changes = HashMap<Bytes, [Option<Bytes>; 2]>;

/// The state of one use of a module.
#[derive(Clone, Default)]
pub struct ModuleState {
    values: BTreeMap<Bytes, Bytes>,
    size: u64,
    in_call: Changes,
    in_step: Changes,
}

fn cost(key: &[u8], value: Option<&Bytes>) -> u64 {
    value.map_or(0, |value| OVERHEAD + (key.len() + value.len()) as u64)
}

impl ModuleState {
    pub fn new(values: BTreeMap<Bytes, Bytes>) -> ModuleState {
        let size = values.iter().map(|(key, value)| cost(key, Some(value))).sum();
        ModuleState { values, size, ..ModuleState::default() }
    }

    /// What it counts for against `max-state`.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<&Bytes> {
        self.values.get(key)
    }

    pub(crate) fn scan(&self, start: &[u8], limit: usize) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut size = 0;
        let page =
            self.values.range::<[u8], _>((Bound::Included(start), Bound::Unbounded)).take(limit);
        let page = page.take_while(|(key, value)| {
            let has_room = size < LARGEST_PAGE;
            size += key.len() + value.len();
            has_room
        });
        page.map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
    }

    /// Sets or removes a key, unless that makes the state grow past the limit.
    pub(crate) fn change(&mut self, key: Bytes, value: Option<Bytes>, limit: u64) -> bool {
        let most = limit.max(self.size);
        let earlier = self.replace(&key, value.clone());
        let fits = self.size <= most;
        if fits {
            note(&mut self.in_call, key, [earlier, value]);
        } else {
            self.replace(&key, earlier);
        }
        fits
    }

    fn replace(&mut self, key: &Bytes, value: Option<Bytes>) -> Option<Bytes> {
        self.size += cost(key, value.as_ref());
        let earlier = match (self.values.entry(key.clone()), value) {
            (Entry::Occupied(mut entry), Some(value)) => Some(entry.insert(value)),
            (Entry::Occupied(entry), None) => Some(entry.remove()),
            (Entry::Vacant(entry), value) => value.map(|value| entry.insert(value)).and(None),
        };
        self.size -= cost(key, earlier.as_ref());
        earlier
    }

    /// Ends a call, keeping its changes or undoing them.
    pub(crate) fn end_call(&mut self, keep: bool) {
        let changes = std::mem::take(&mut self.in_call);
        if !keep {
            self.take_back(changes);
        } else if self.in_step.is_empty() {
            self.in_step = changes;
        } else {
            changes.into_iter().for_each(|(key, change)| note(&mut self.in_step, key, change));
        }
    }

    fn take_back(&mut self, changes: Changes) {
        changes.into_iter().for_each(|(key, [earlier, _])| drop(self.replace(&key, earlier)));
    }

    /// Undoes the changes that no step has taken, and says whether there were any.
    pub(crate) fn undo(&mut self) -> bool {
        let has_changes = !self.in_call.is_empty() || !self.in_step.is_empty();
        self.end_call(false);
        let changes = std::mem::take(&mut self.in_step);
        self.take_back(changes);
        has_changes
    }

    /// The keys that have changed since this was last called, with their values.
    pub(crate) fn take_changes(&mut self) -> Vec<(Bytes, Option<Bytes>)> {
        std::mem::take(&mut self.in_step).into_iter().map(|(key, [_, now])| (key, now)).collect()
    }
}

/// A key that is back where it was is forgotten, which keeps this no larger than two states.
fn note(changes: &mut Changes, key: Bytes, [earlier, now]: [Option<Bytes>; 2]) {
    match changes.entry(key) {
        hash_map::Entry::Occupied(entry) if entry.get()[0] == now => drop(entry.remove()),
        hash_map::Entry::Occupied(mut entry) => entry.get_mut()[1] = now,
        hash_map::Entry::Vacant(_) if earlier == now => {}
        hash_map::Entry::Vacant(entry) => _ = entry.insert([earlier, now]),
    }
}
