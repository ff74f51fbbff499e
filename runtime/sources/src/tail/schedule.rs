//! When to scan next. However many files there are, scans take a small share of the time.

use rustix::time::{ClockId, clock_gettime};
use std::time::{Duration, Instant};

/// How many times its own length passes after a scan: before a hint may bring the next, before the
/// next is due, and before that is so where scans find nothing that inotify would not have told.
const HINTED: u32 = 4;
const BUSY: u32 = 40;
const IDLE: u32 = 400;
const SHORTEST_REST: Duration = Duration::from_millis(2);
/// inotify does not see everything, such as another machine's writes.
const LONGEST_IDLE_REST: Duration = Duration::from_secs(10);

pub struct Schedule {
    interval: Duration,
    pub due: Instant,
    allowed: Instant,
    /// Between [`BUSY`] and [`IDLE`].
    factor: u32,
}

/// The start of a scan, by the clock and in processor time.
pub struct Start(Instant, Duration);

impl Start {
    pub fn now() -> Start {
        Start(Instant::now(), clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default())
    }
}

impl Schedule {
    pub fn new(interval: Duration) -> Schedule {
        Schedule { interval, due: Instant::now(), allowed: Instant::now(), factor: BUSY }
    }

    /// Brings the next scan as early as is allowed.
    pub fn hurry(&mut self) {
        (self.due, self.factor) = (self.due.min(self.allowed), BUSY / 2);
    }

    /// Notes the end of a scan. An `idle` one found nothing, in folders that are all watched.
    pub fn scanned(&mut self, start: Start, idle: bool) {
        let Start(now, cpu) = Start::now();
        let took = now - start.0;
        self.allowed = now + SHORTEST_REST.max(HINTED * took);
        self.due = now + self.rest(took, cpu - start.1, idle);
    }

    fn rest(&mut self, took: Duration, cpu: Duration, idle: bool) -> Duration {
        self.factor = if idle { IDLE.min(2 * self.factor) } else { BUSY };
        self.interval.max(BUSY * took).max(LONGEST_IDLE_REST.min(self.factor * cpu))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scans_of_many_quiet_files_grow_rare_until_something_happens() {
        let mut schedule = Schedule::new(Duration::from_millis(250));
        let mut rest = |millis, idle| {
            let took = Duration::from_millis(millis);
            schedule.rest(took, took, idle).as_millis()
        };
        assert_eq!([true; 5].map(|idle| rest(5, idle)), [400, 800, 1600, 2000, 2000]);
        assert_eq!([0, 100, 500].map(|millis| rest(millis, true)), [250, 10_000, 20_000]);
        assert_eq!(rest(5, false), 250);
    }
}
