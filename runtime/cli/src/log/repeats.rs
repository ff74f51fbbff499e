//! Which lines repeat a problem that has just been told, and how many of those there were.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};
use weir_event::text::shortened;

/// How often one problem is told.
const INTERVAL: Duration = Duration::from_secs(60);
/// How many problems are told apart: from one place in the code about one stage, and in all. Any
/// others count as one, so that text from outside can fill neither the log nor the memory.
const MOST_WORDINGS: usize = 20;
const MOST_PROBLEMS: usize = 2048;
const LONGEST_KEPT: usize = 2048;

#[derive(Debug, PartialEq)]
pub struct Line {
    pub time: jiff::Timestamp,
    pub level: tracing::Level,
    pub text: String,
    /// How many like it have not been shown, and will not be.
    pub held_back: u64,
}

/// The hashes of a line's place and stage, and of its wording.
type Key = (u64, u64);

struct Problem {
    told: Instant,
    /// The latest line that has been held back since.
    latest: Option<Line>,
}

pub struct Repeats {
    problems: BTreeMap<Key, Problem>,
    /// When those that had passed were last forgotten.
    swept: Option<Instant>,
}

impl Repeats {
    pub const fn new() -> Repeats {
        Repeats { problems: BTreeMap::new(), swept: None }
    }

    /// Gives the line back if it is to be shown. `place` is where the code has it.
    pub fn admit(&mut self, place: &str, mut line: Line, now: Instant) -> Option<Line> {
        if self.swept.is_none_or(|swept| now >= swept + INTERVAL / 60) {
            self.problems.retain(|_, it| it.latest.is_some() || now < it.told + INTERVAL);
            self.swept = Some(now);
        }
        let key = self.key(place, &line.text);
        let Some(problem) = self.problems.get_mut(&key) else {
            self.problems.insert(key, Problem { told: now, latest: None });
            return Some(line);
        };
        line.held_back = problem.latest.take().map_or(0, |before| before.held_back + 1);
        if now >= problem.told + INTERVAL {
            problem.told = now;
            return Some(line);
        }
        line.text = shortened(&line.text, LONGEST_KEPT).into_owned();
        problem.latest = Some(line);
        None
    }

    /// Numbers such as ports, offsets and counts do not make another problem.
    fn key(&self, place: &str, text: &str) -> Key {
        let (stage, wording) = split(text);
        let mut hasher = DefaultHasher::new();
        (place, stage).hash(&mut hasher);
        let subject = hasher.finish();
        let words = wording.split(|c: char| c.is_ascii_digit()).filter(|it| !it.is_empty());
        words.for_each(|words| words.hash(&mut hasher));
        let key = (subject, hasher.finish());
        if self.problems.contains_key(&key) {
            key
        } else if self.problems.range((subject, 0)..=(subject, u64::MAX)).count() >= MOST_WORDINGS
            && (self.problems.len() < MOST_PROBLEMS || self.problems.contains_key(&(subject, 0)))
        {
            (subject, 0)
        } else if self.problems.len() < MOST_PROBLEMS {
            key
        } else {
            (0, 0)
        }
    }

    /// When to look for due lines next, if any is held back. None that comes later is due sooner.
    pub fn next_due(&self) -> Option<Instant> {
        let is_holding = self.problems.values().any(|problem| problem.latest.is_some());
        let dues = self.problems.values().map(|problem| problem.told + INTERVAL);
        dues.min().filter(|_| is_holding)
    }

    /// The latest line of each problem that has been held back for long enough.
    pub fn take_due(&mut self, now: Instant) -> Vec<Line> {
        let mut lines = Vec::new();
        self.problems.retain(|_, problem| {
            if now < problem.told + INTERVAL {
                return true;
            }
            problem.told = now;
            problem.latest.take().map(|latest| lines.push(latest)).is_some()
        });
        lines.sort_by_key(|line| line.time);
        lines
    }

    /// What has been held back about this line's stage, whether or not it is due.
    pub fn take_kin(&mut self, line: &Line) -> Vec<Line> {
        let is_kin = |other: &mut Line| split(&other.text).0 == split(&line.text).0;
        self.problems.values_mut().filter_map(|problem| problem.latest.take_if(is_kin)).collect()
    }

    pub fn take_all(&mut self) -> Vec<Line> {
        self.take_due(Instant::now() + INTERVAL)
    }
}

/// A line starts with its stage's id and a colon, if it is about one.
fn split(text: &str) -> (&str, &str) {
    text.split_once(": ").unwrap_or(("", text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(text: &str, held_back: u64) -> Line {
        Line { time: <_>::default(), level: tracing::Level::WARN, text: text.into(), held_back }
    }

    #[test]
    fn a_lasting_problem_is_told_once_a_minute_with_its_count() {
        let (mut repeats, start, mut shown) = (Repeats::new(), Instant::now(), Vec::new());
        for second in 0..150 {
            let now = start + Duration::from_secs(second);
            shown.extend(repeats.admit("here", line(&format!("a: try {second}"), 0), now));
        }
        assert_eq!(repeats.next_due(), Some(start + 3 * INTERVAL));
        assert_eq!(repeats.take_due(start + Duration::from_secs(179)), []);
        shown.extend(repeats.take_due(start + 3 * INTERVAL));
        let expected = [("a: try 0", 0), ("a: try 60", 59), ("a: try 120", 59), ("a: try 149", 28)];
        assert_eq!(shown, expected.map(|(text, count)| line(text, count)));
        assert_eq!(repeats.next_due(), None);
    }

    #[test]
    fn other_stages_and_other_words_are_other_problems() {
        let (mut repeats, now) = (Repeats::new(), Instant::now());
        for text in ["tenant1: refused", "tenant2: refused", "tenant1: timed out"] {
            assert_eq!(repeats.admit("here", line(text, 0), now), Some(line(text, 0)));
        }
    }

    #[test]
    fn a_flood_of_different_lines_is_bounded_and_all_counted() {
        let mut random = fastrand::Rng::with_seed(1);
        for (stages, most) in [(1, MOST_WORDINGS + 1), (100_000, MOST_PROBLEMS + 1)] {
            let (mut repeats, now, mut shown) = (Repeats::new(), Instant::now(), Vec::new());
            for _ in 0..10_000 {
                let word: String = (0..8).map(|_| random.alphabetic()).collect();
                let text = format!("{}: {word}", random.u32(..stages));
                shown.extend(repeats.admit("here", line(&text, 0), now));
            }
            assert_eq!((shown.len(), repeats.problems.len()), (most, most));
            shown.extend(repeats.take_all());
            assert_eq!(shown.iter().map(|line| 1 + line.held_back).sum::<u64>(), 10_000);
        }
    }
}
