//! A module's keys and values, with the changes of a call held apart until it has succeeded.

use bytes::Bytes;
use std::collections::BTreeMap;
use std::ops::Bound;

/// What a key costs beyond its bytes and its value's.
const OVERHEAD: u64 = 128;
const LARGEST_PAGE: usize = 64 << 10;

/// For each key that has changed, what it was before.
type Earlier = BTreeMap<Bytes, Option<Bytes>>;

/// The state of one use of a module.
#[derive(Clone, Default)]
pub struct ModuleState {
    values: BTreeMap<Bytes, Bytes>,
    size: u64,
    before_call: Earlier,
    before_step: Earlier,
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
        let size = self.size - cost(&key, self.values.get(&key)) + cost(&key, value.as_ref());
        if size > limit.max(self.size) {
            return false;
        }
        let earlier = self.replace(key.clone(), value);
        note(&mut self.before_call, key, earlier, &self.values);
        true
    }

    fn replace(&mut self, key: Bytes, value: Option<Bytes>) -> Option<Bytes> {
        let earlier = self.values.remove(&key);
        self.size = self.size - cost(&key, earlier.as_ref()) + cost(&key, value.as_ref());
        self.values.extend(value.map(|value| (key, value)));
        earlier
    }

    /// Ends a call, keeping its changes or undoing them.
    pub(crate) fn end_call(&mut self, keep: bool) {
        for (key, earlier) in std::mem::take(&mut self.before_call) {
            if keep {
                note(&mut self.before_step, key, earlier, &self.values);
            } else {
                self.replace(key, earlier);
            }
        }
    }

    /// Undoes the changes that no step has taken, and says whether there were any.
    pub(crate) fn undo(&mut self) -> bool {
        let has_changes = !self.before_call.is_empty() || !self.before_step.is_empty();
        self.end_call(false);
        for (key, earlier) in std::mem::take(&mut self.before_step) {
            self.replace(key, earlier);
        }
        has_changes
    }

    /// The keys that have changed since this was last called, with their values.
    pub(crate) fn take_changes(&mut self) -> Vec<(Bytes, Option<Bytes>)> {
        let keys = std::mem::take(&mut self.before_step).into_keys();
        keys.map(|key| (key.clone(), self.values.get(&key).cloned())).collect()
    }
}

/// A key that is back where it was is forgotten, which keeps this no larger than two states.
fn note(
    changed: &mut Earlier,
    key: Bytes,
    earlier: Option<Bytes>,
    values: &BTreeMap<Bytes, Bytes>,
) {
    let earlier = changed.remove(&key).unwrap_or(earlier);
    if earlier.as_ref() != values.get(&key) {
        changed.insert(key, earlier);
    }
}
