//! Numbers by key, held in memory and saved to the module's state once per call.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use weir::bindings::weir::plugin::state as host;
use weir::{Result, Time, state};

/// How many keys may have to go for one new one, which bounds what an event can cause.
const MOST_EVICTED: usize = 16;
/// How many keys one tick may remove, which keeps it well within its time.
const MOST_EXPIRED: usize = 20_000;

type Key = Rc<[u8]>;

struct Entry {
    numbers: Box<[u64]>,
    /// By the clock, in milliseconds: its last use, or else the start of this instance.
    used_at: u64,
    is_saved: bool,
}

/// Each key's numbers have a fixed size, and their room in the state is taken when the key is
/// new, so saving cannot fail. It writes to the host directly, which spares the reads that the
/// SDK makes to undo a change. So a filter must not return an error for an event after it has
/// called [`Ledger::update`].
#[derive(Default)]
pub struct Ledger {
    entries: HashMap<Key, Entry>,
    /// Oldest first.
    order: VecDeque<Key>,
    unsaved: Vec<Key>,
    /// The clock at the start of the call, and none before the first.
    now: Option<u64>,
    /// The size of an entry that the state is known to have no room for.
    refused_size: Option<usize>,
    /// In this call.
    evicted: u64,
}

fn encoded(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().map(|number| number.to_le_bytes()).collect::<Vec<_>>().into_flattened()
}

impl Ledger {
    /// Starts a call. The first loads the state, and clears it of the entries that are not valid:
    /// a different filter with the same id has left those.
    pub fn begin(&mut self, is_valid: impl Fn(&[u8], &[u64]) -> bool) -> u64 {
        let now = Time::now().millis();
        if self.now.replace(now).is_none() {
            for (key, value) in state::scan([]) {
                let numbers = value.as_chunks().0.iter().copied().map(u64::from_le_bytes);
                let numbers: Box<[u64]> = numbers.collect();
                if value.len() % 8 == 0 && is_valid(&key, &numbers) {
                    self.insert(&key, numbers);
                } else {
                    host::delete(&key);
                }
            }
        }
        now
    }

    fn insert(&mut self, key: &[u8], numbers: Box<[u64]>) {
        let (key, used_at) = (Key::from(key), self.now.unwrap_or_default());
        self.order.push_back(key.clone());
        self.entries.insert(key, Entry { numbers, used_at, is_saved: true });
    }

    /// Changes a key's `count` numbers, which start as zeros. If the state has no room for a new
    /// key, the oldest go to `evict`, or failing that the new one does.
    pub fn update<T>(
        &mut self,
        key: &[u8],
        count: usize,
        change: impl FnOnce(&mut [u64]) -> T,
        mut evict: impl FnMut(&[u8], &[u64]),
    ) -> T {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.used_at = self.now.unwrap_or_default();
            if std::mem::take(&mut entry.is_saved) {
                self.unsaved.push(key.into());
            }
            return change(&mut entry.numbers);
        }
        let mut numbers: Box<[u64]> = vec![0; count].into();
        let result = change(&mut numbers);
        let value = encoded(&numbers);
        let size = key.len() + value.len();
        let mut freed = 0;
        for attempt in 0.. {
            let may_fit = self.refused_size.take() != Some(size);
            if may_fit && host::set(key, &value).is_ok() {
                self.insert(key, numbers);
                // After an even swap, the state is as full as it was.
                self.refused_size = (attempt == 1 && freed == size).then_some(size);
                break;
            }
            self.evicted += 1;
            let Some(oldest) = self.order.pop_front_if(|_| attempt < MOST_EVICTED) else {
                evict(key, &numbers);
                break;
            };
            host::delete(&oldest);
            let numbers = self.entries.remove(&oldest).expect("it is in the order").numbers;
            freed = oldest.len() + size_of_val(&*numbers);
            evict(&oldest, &numbers);
        }
        result
    }

    /// Ends a call.
    pub fn save(&mut self) -> Result<()> {
        for key in self.unsaved.drain(..) {
            if let Some(entry) = self.entries.get_mut(&key) {
                entry.is_saved = true;
                host::set(&key, &encoded(&entry.numbers))?;
            }
        }
        if self.evicted > 0 {
            weir::host::count("evicted", std::mem::take(&mut self.evicted));
        }
        Ok(())
    }

    /// Offers each key, its numbers and the time of its last use, oldest first, and removes those
    /// that are taken.
    pub fn expire(&mut self, mut take: impl FnMut(&[u8], &[u64], u64) -> bool) {
        let mut removed = 0;
        self.refused_size = None;
        self.order.retain(|key| {
            let entry = &self.entries[key];
            let is_taken = removed < MOST_EXPIRED && take(key, &entry.numbers, entry.used_at);
            if is_taken {
                removed += 1;
                self.entries.remove(key);
                host::delete(key);
            }
            !is_taken
        });
    }

    /// How often to call [`Ledger::forget`].
    pub const FORGET_INTERVAL: std::time::Duration = std::time::Duration::from_secs(10);

    /// Removes the keys that have been out of use for a window, and a minute more for stragglers.
    pub fn forget(&mut self, window: u64) {
        let now = self.now.unwrap_or_default();
        self.expire(|_, _, used_at| used_at + window + 60_000 <= now);
    }
}
