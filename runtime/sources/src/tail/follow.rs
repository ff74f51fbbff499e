//! The thread that gives each file its turn.

use super::Tail;
use super::chain::{self, Chain, Chains, Changes, Next, Tools};
use super::content;
use super::lines::Lines;
use super::part::{Part, READ_SIZE};
use super::scan::Scan;
use super::schedule::{Schedule, Start};
use super::takeover::PosFile;
use super::watch::{Hint, Watcher};
use crate::{Context, Intake};
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use weir_store::{Backlog, Values};

/// The key that is saved at a source's first start. No name is empty.
const STARTED: Bytes = Bytes::new();
/// After the files have run dry, lines gather for this long, so that a steady writer's make few steps.
const GATHERING: Duration = Duration::from_millis(2);

struct Follower<'a> {
    context: Context,
    tools: Tools<'a>,
    chains: Chains,
    changes: Changes,
    watcher: Watcher,
    /// The name that each watched file belongs to.
    owners: HashMap<PathBuf, PathBuf>,
    /// The names that want a turn now, and those that want one at some time.
    ready: BTreeSet<PathBuf>,
    timers: BTreeMap<PathBuf, Instant>,
    /// No timer is earlier, so they need no look until then.
    earliest: Option<Instant>,
    latest_turn: PathBuf,
    schedule: Schedule,
    is_unsettled: bool,
    problem: Option<String>,
}

/// Returns once the first scan is over, so that `start end` misses nothing that is written later.
pub fn start(
    tail: Arc<Tail>,
    context: Context,
    positions: &Values,
    once: bool,
) -> anyhow::Result<mpsc::Receiver<Intake>> {
    let mut changes = Changes::new();
    let chains = chain::restore(positions, &tail, &context.stage.id, &mut changes)?;
    let is_first = !positions.contains_key(&STARTED);
    let pos_file = tail.pos_file.as_deref().filter(|_| is_first).map(PosFile::read);
    let pos_file = pos_file.transpose()?.flatten();
    let ((sender, receiver), (scanned, first_scan)) =
        (mpsc::channel(4), std::sync::mpsc::channel::<()>());
    let runtime = Handle::current();
    std::thread::Builder::new().name("tail".into()).spawn(move || {
        let (owners, ready, timers, earliest, latest_turn, problem) = Default::default();
        let tools = Tools {
            tail: &tail,
            lines: Lines::new(&tail),
            buffer: Vec::new(),
            once,
            bytes_read: 0,
        };
        let watcher = Watcher::new(tail.watches && !once);
        let mut follower = Follower {
            context,
            tools,
            chains,
            changes,
            watcher,
            owners,
            ready,
            timers,
            latest_turn,
            problem,
            earliest,
            schedule: Schedule::new(tail.poll_interval),
            is_unsettled: false,
        };
        follower.begin(is_first, pos_file);
        drop(scanned);
        let _runtime = runtime.enter();
        follower.run(&sender);
    })?;
    let _ = first_scan.recv();
    Ok(receiver)
}

impl Follower<'_> {
    fn begin(&mut self, is_first: bool, pos_file: Option<PosFile>) {
        self.scan();
        if self.chains.is_empty() && self.context.stage.problem().is_none() {
            let globs: Vec<&str> = self.tools.tail.globs.iter().map(|glob| glob.as_str()).collect();
            tracing::warn!("{}: no file fits {} yet", self.context.stage.id, globs.join(" or "));
        }
        if !is_first {
            return;
        }
        self.changes.push((STARTED, Some(Bytes::new())));
        if let Some(pos_file) = pos_file {
            pos_file.apply(&mut self.chains, &self.context.stage.id);
            for (name, chain) in &mut self.chains {
                chain.save(name, &mut self.changes);
            }
            return self.scan();
        }
        for (name, chain) in self.chains.iter_mut().filter(|_| self.tools.tail.start_at_end) {
            for part in &mut chain.parts {
                if let Err(error) = part.skip_to_end(&self.tools.lines) {
                    tracing::warn!(
                        "{}: cannot find the end of {}: {error}",
                        self.context.stage.id,
                        name.display()
                    );
                }
                part.content = None;
            }
            chain.save(name, &mut self.changes);
        }
        self.report();
    }

    fn run(&mut self, sender: &mpsc::Sender<Intake>) {
        while !self.context.stop.is_cancelled() {
            self.take_turns();
            let has_read = self.tools.lines.size() > 0;
            if (has_read || !self.changes.is_empty()) && !self.send(sender) {
                return;
            }
            let mut wait = Duration::ZERO;
            if self.ready.is_empty() {
                if self.tools.once && self.timers.is_empty() && !self.is_unsettled {
                    return self
                        .context
                        .stage
                        .set_problem(self.problem.take().or(self.context.stage.problem()));
                } else if has_read && !self.tools.once {
                    std::thread::sleep(GATHERING);
                }
                let due = self.earliest.into_iter().fold(self.schedule.due, Instant::min);
                wait =
                    due.saturating_duration_since(Instant::now()).min(Duration::from_millis(250));
            }
            self.heed(wait);
        }
    }

    /// Waits for hints, and does what they and the clock ask for.
    fn heed(&mut self, wait: Duration) {
        let (was_ready, mut is_hinted) = (self.ready.len(), false);
        self.watcher.wait(wait, |hint| {
            is_hinted = true;
            match hint {
                Hint::Written(path) => self.ready.extend(self.owners.get(path).cloned()),
                Hint::Rearranged => self.schedule.hurry(),
            }
        });
        // Writes to other files in the same folders must not keep this thread spinning.
        if is_hinted && !wait.is_zero() && self.ready.len() == was_ready {
            std::thread::sleep(GATHERING);
        }
        let now = Instant::now();
        if self.earliest.is_some_and(|earliest| earliest <= now) {
            let expired = self.timers.extract_if(.., |_, due| *due <= now);
            self.ready.extend(expired.map(|(name, _)| name));
            self.earliest = self.timers.values().copied().min();
        }
        if self.schedule.due <= now {
            self.scan();
        }
    }

    /// Reads a step's worth, going round the names in order so that none starves another.
    fn take_turns(&mut self) {
        for _ in 0..1024 {
            let later = self
                .ready
                .range::<Path, _>((Bound::Excluded(&*self.latest_turn), Bound::Unbounded));
            let Some(name) = later.chain(&self.ready).next().cloned() else { break };
            self.ready.remove(&name);
            let Some(chain) = self.chains.get_mut(&name) else { continue };
            match chain.turn(&name, &mut self.tools) {
                Ok(Next::Now) => _ = self.ready.insert(name.clone()),
                Ok(Next::At(due)) => {
                    self.timers.insert(name.clone(), due);
                    self.earliest = self.earliest.into_iter().chain([due]).min();
                }
                Ok(Next::Later) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.is_unsettled = true;
                    self.schedule.hurry();
                }
                Err(error) => self.problem = Some(content::unreadable(&name, &error)),
            }
            chain.save(&name, &mut self.changes);
            if let Some(backlog) = &mut *self.context.stage.backlog.lock() {
                backlog.bytes_read += std::mem::take(&mut self.tools.bytes_read);
                note_left(backlog, &name, chain);
            }
            self.latest_turn = name;
            if self.tools.lines.size() >= READ_SIZE / 2 {
                break;
            }
        }
        if self.tools.buffer.len() > 2 * READ_SIZE {
            self.tools.buffer = Vec::new();
        }
    }

    /// Hands over what has been read. While there is no room for it, rotation is still followed.
    fn send(&mut self, sender: &mpsc::Sender<Intake>) -> bool {
        let positions = std::mem::take(&mut self.changes);
        let intake = Intake { positions, ..self.tools.lines.take(&self.context.stage) };
        let mut reserve = std::pin::pin!(sender.reserve());
        loop {
            match Handle::current()
                .block_on(tokio::time::timeout(Duration::from_millis(50), &mut reserve))
            {
                Ok(permit) => return permit.map(|permit| permit.send(intake)).is_ok(),
                Err(_) => self.heed(Duration::ZERO),
            }
        }
    }

    fn scan(&mut self) {
        let (start, stage, tail) = (Start::now(), &self.context.stage, self.tools.tail);
        let scan = Scan::run(
            tail,
            &stage.id,
            self.tools.once,
            &mut self.chains,
            &mut self.tools.lines,
            &mut self.changes,
        );
        self.is_unsettled = !scan.unsettled.is_empty();
        stage.set_problem(scan.problem.or(self.problem.take()));

        let mut is_rearranged = self.owners.is_empty();
        self.chains.retain(|name, chain| {
            is_rearranged |= chain.is_spent() || chain.parts.iter().any(|part| !part.is_saved);
            chain.save(name, &mut self.changes);
            if chain.parts.iter().any(Part::has_unread)
                || chain.has_work() && !self.timers.contains_key(name)
            {
                self.ready.insert(name.clone());
            }
            !chain.is_spent()
        });
        if is_rearranged {
            self.watch();
        }
        self.report();
        let is_idle = self.watcher.is_complete && self.ready.is_empty() && !is_rearranged;
        self.schedule.scanned(start, is_idle);
        if self.is_unsettled {
            self.schedule.hurry();
        }
    }

    /// Tells the stage what each file has left.
    fn report(&self) {
        let mut backlog = self.context.stage.backlog.lock();
        let backlog = backlog.get_or_insert_default();
        self.chains.iter().for_each(|(name, chain)| note_left(backlog, name, chain));
        if backlog.files.len() > self.chains.len() {
            backlog.files.retain(|name, _| self.chains.contains_key(Path::new(name)));
        }
    }

    fn watch(&mut self) {
        self.owners.clear();
        for (name, chain) in &self.chains {
            let paths = chain
                .parts
                .iter()
                .filter_map(|part| part.path())
                .chain(chain.memory.link.as_ref().map(Path::new));
            self.owners.extend(paths.map(|path| (path.to_owned(), name.clone())));
        }
        let is_plain = |folder: &&Path| !folder.to_string_lossy().contains(['*', '?', '[']);
        let bases = self
            .tools
            .tail
            .globs
            .iter()
            .filter_map(|glob| Path::new(glob.as_str()).ancestors().skip(1).find(is_plain));
        let folders: HashSet<&Path> =
            self.owners.keys().filter_map(|path| path.parent()).chain(bases).collect();
        self.watcher.watch(folders);
    }
}

fn note_left(backlog: &mut Backlog, name: &Path, chain: &Chain) {
    match backlog.files.get_mut(name.as_os_str()) {
        Some(left) => *left = chain.left(),
        None => _ = backlog.files.insert(name.into(), chain.left()),
    }
}
