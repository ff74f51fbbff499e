//! How long a queue's events have waited. Segments hold no times, so those are kept here.

use crate::marks::Item;
use crate::{Mark, Queue};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// For each spill that is still wanted: where it starts, and when its first batch came.
#[derive(Default)]
pub(crate) struct Spills(VecDeque<(Mark, Instant)>);

impl Spills {
    /// Follows a queue's marks. `first` is its first batch in memory, before any is let go.
    pub fn note(&mut self, head: Mark, spilled: Mark, first: Option<&Item>) {
        if spilled <= head {
            return self.0.clear();
        }
        self.0.extend(first.filter(|item| item.start < spilled).map(|it| (it.start, it.since)));
        while self.0.get(1).is_some_and(|(start, _)| *start <= head) {
            self.0.pop_front();
        }
    }
}

impl Queue {
    /// How long its oldest event has waited. Those from an earlier run count from this one's start.
    pub fn age(&self) -> Duration {
        let since = self.with(|queue| match queue.spills.0.front() {
            _ if queue.spilled <= queue.head => queue.items.front().map(|item| item.since),
            Some(&(start, since)) if start <= queue.head => Some(since),
            _ => Some(self.store.0.opened),
        });
        since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}
