//! A module's log: escaped, shortened, limited in rate, and kept in memory for its latest lines.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use weir_event::text;

const KEPT_BYTES: usize = 64 << 10;
const LONGEST_LINE: usize = 1024;
/// After a burst of this many lines, one more is let through every [`INTERVAL`].
const BURST: u32 = 100;
const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// One line of a module's log. Its text has no control characters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub number: u64,
    pub time: jiff::Timestamp,
    pub stage: String,
    pub level: Level,
    pub text: String,
}

/// Lets things through at a limited rate, and counts the rest.
#[derive(Default)]
struct Gate {
    paid_at: Option<Instant>,
    refused: u64,
}

impl Gate {
    /// If this may pass, how many were refused before it.
    fn pass(&mut self, cost: u32) -> Option<u64> {
        let now = Instant::now();
        let paid_at = self.paid_at.map_or(now, |paid_at| paid_at.max(now));
        if paid_at >= now + INTERVAL * BURST {
            self.refused += 1;
            return None;
        }
        self.paid_at = Some(paid_at + INTERVAL * cost);
        Some(std::mem::take(&mut self.refused))
    }
}

#[derive(Default)]
struct Inner {
    lines: VecDeque<Line>,
    size: usize,
    /// Apart, so that a module's chatter cannot hide its failures.
    guest: Gate,
    failures: Gate,
}

pub struct ModuleLog {
    stage: String,
    /// Whether lines also go to the node's log.
    echo: bool,
    inner: Mutex<Inner>,
}

impl ModuleLog {
    pub fn new(stage: String, echo: bool) -> ModuleLog {
        ModuleLog { stage, echo, inner: Mutex::default() }
    }

    /// Adds what the module wrote, a line at a time.
    pub(crate) fn write(&self, level: Level, message: &str) {
        let message = &message[..message.floor_char_boundary(BURST as usize * LONGEST_LINE)];
        let mut inner = self.inner.lock();
        for line in message.lines().filter(|line| !line.is_empty()).take(BURST as usize) {
            if let Some(refused) = inner.guest.pass(1) {
                self.push(&mut inner, level, line, refused, self.echo);
            }
        }
    }

    /// Adds weir's own account of a failure, whole or not at all. The node's log gets its first line.
    pub(crate) fn failure(&self, account: &str) {
        let mut inner = self.inner.lock();
        let Some(mut refused) = inner.failures.pass(20) else { return };
        for (index, line) in account.lines().take(40).enumerate() {
            self.push(
                &mut inner,
                Level::Error,
                line,
                std::mem::take(&mut refused),
                self.echo && index == 0,
            );
        }
    }

    fn push(&self, inner: &mut Inner, level: Level, line: &str, refused: u64, echo: bool) {
        let mut text = text::printable(&text::shortened(line, LONGEST_LINE)).into_owned();
        if refused > 0 {
            text += &format!(" [{refused} more were left out before this]");
        }
        match level {
            Level::Info if echo => tracing::info!("{}: {text}", self.stage),
            Level::Warn | Level::Error if echo => tracing::warn!("{}: {text}", self.stage),
            _ => {}
        }
        let size = |line: &Line| size_of::<Line>() + line.stage.len() + line.text.len();
        let number = inner.lines.back().map_or(0, |last| last.number + 1);
        let line =
            Line { number, time: jiff::Timestamp::now(), stage: self.stage.clone(), level, text };
        inner.size += size(&line);
        inner.lines.push_back(line);
        while inner.size > KEPT_BYTES {
            inner.size -= inner.lines.pop_front().as_ref().map_or(0, size);
        }
    }

    /// The lines that are kept, from this number on.
    pub fn lines(&self, first: u64) -> Vec<Line> {
        self.inner.lock().lines.iter().filter(|line| line.number >= first).cloned().collect()
    }
}
