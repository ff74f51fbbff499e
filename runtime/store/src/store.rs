use crate::committer::{Committer, GATHERED};
use crate::folder::Folder;
use crate::ops::Op;
use crate::state::State;
use crate::{Error, Mark, Queue, Step, recovery, spiller};
use bytes::Bytes;
use parking_lot::{Condvar, Mutex};
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use tokio::sync::{Notify, oneshot};

/// How long to wait after a failed write.
pub(crate) const RETRY: Duration = Duration::from_millis(250);
/// Intake waits while this much is not yet committed.
const MOST_PENDING: u64 = 4 << 20;
/// The least and the most that committed batches may take in memory, and what each queue adds. An
/// output holds its batches until it syncs, so many outputs need more.
const ALLOWANCES: (u64, u64) = (12 << 20, 48 << 20);
const QUEUE_ALLOWANCE: u64 = 48 << 10;

/// One owner's keys and values.
pub type Values = BTreeMap<Bytes, Bytes>;

pub(crate) struct Shared {
    pub folder: Folder,
    pub state: Mutex<State>,
    pub wake_committer: Condvar,
    pub wake_spiller: Condvar,
    /// Rung whenever something may have made room.
    pub changes: Notify,
    pub opened: Instant,
    threads: Mutex<Option<(JoinHandle<Committer>, JoinHandle<()>)>>,
}

impl Shared {
    pub fn changed(&self, state: &State) {
        self.changes.notify_waiters();
        if spiller::has_work(state) {
            self.wake_spiller.notify_one();
        }
    }

    /// Notes whether a thread's writes work, and logs when that changes.
    pub fn report(&self, state: &mut State, thread: usize, result: io::Result<()>) {
        let was_fine = state.trouble.iter().all(Option::is_none);
        let folder = self.folder.path.display();
        state.trouble[thread] =
            result.err().map(|error| format!("cannot write to {folder}: {error}"));
        match state.trouble.iter().flatten().next() {
            Some(trouble) if was_fine => {
                tracing::error!("intake is paused until this is put right: {trouble}")
            }
            None if !was_fine => tracing::info!("{folder} takes writes again, and intake goes on"),
            _ => {}
        }
    }

    /// Waits until `check` gives a value, looking again whenever `signal` is rung.
    pub async fn until<T>(
        &self,
        signal: &Notify,
        mut check: impl FnMut(&mut State) -> Option<T>,
    ) -> T {
        loop {
            let rung = signal.notified();
            if let Some(value) = check(&mut self.state.lock()) {
                return value;
            }
            rung.await;
        }
    }
}

impl State {
    pub fn has_room(&self) -> bool {
        self.pending_size < MOST_PENDING && self.resident < self.allowance() + 2 * MOST_PENDING
    }

    /// Past this much memory for committed batches, the largest queue is spilled.
    pub fn allowance(&self) -> u64 {
        ALLOWANCES.1.min(ALLOWANCES.0 + self.queues.len() as u64 * QUEUE_ALLOWANCE)
    }

    /// The memory that committed batches take.
    pub fn committed(&self) -> u64 {
        self.resident.saturating_sub(self.pending_size)
    }
}

/// An open data folder. It must be [closed](Store::close).
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

impl Store {
    /// Creates or recovers a data folder, and locks it.
    pub fn open(path: &Path) -> Result<Store, Error> {
        let folder = Folder::open(path)?;
        let (state, journal) = recovery::recover(&folder)?;
        let (wake_committer, wake_spiller, changes, threads) = Default::default();
        let shared = Arc::new(Shared {
            folder,
            state: Mutex::new(state),
            wake_committer,
            wake_spiller,
            changes,
            threads,
            opened: Instant::now(),
        });
        let (for_committer, for_spiller) = (shared.clone(), shared.clone());
        let committer = thread::Builder::new().name("committer".into()).spawn(move || {
            let mut committer = Committer::new(journal);
            committer.run(&for_committer);
            committer
        });
        let spiller =
            thread::Builder::new().name("spiller".into()).spawn(move || spiller::run(&for_spiller));
        let failed = |cause| Error::Io { folder: path.into(), cause };
        *shared.threads.lock() = Some((committer.map_err(failed)?, spiller.map_err(failed)?));
        Ok(Store(shared))
    }

    /// Whether the path is a data folder.
    pub fn exists(path: &Path) -> bool {
        path.join("format").is_file()
    }

    /// The data folder.
    pub fn path(&self) -> &Path {
        &self.0.folder.path
    }

    /// The queue with this name, which is created if there is none.
    pub fn queue(&self, name: &str) -> Queue {
        let mut state = self.0.state.lock();
        if !state.names.contains_key(name) {
            let (queue, head) = (state.next_id, Mark::default());
            state.apply_and_journal(Op::Queue { queue, name: name.into(), head, spilled: head });
            self.0.wake_committer.notify_one();
        }
        Queue { store: self.clone(), id: state.names[name], name: name.into() }
    }

    /// The queues whose names start with the prefix, by name.
    pub fn queues(&self, prefix: &str) -> Vec<Queue> {
        let state = self.0.state.lock();
        let named =
            state.names.range(prefix.to_owned()..).take_while(|(name, _)| name.starts_with(prefix));
        named
            .map(|(name, &id)| Queue { store: self.clone(), id, name: name.as_str().into() })
            .collect()
    }

    /// The committed values of one owner.
    pub fn values(&self, space: &str) -> Values {
        self.0.state.lock().values.get(space).cloned().unwrap_or_default()
    }

    /// The spaces that have values and whose names start with the prefix.
    pub fn spaces(&self, prefix: &str) -> Vec<Arc<str>> {
        let state = self.0.state.lock();
        state.values.keys().filter(|space| space.starts_with(prefix)).cloned().collect()
    }

    /// One committed value.
    pub fn value(&self, space: &str, key: &[u8]) -> Option<Bytes> {
        self.0.state.lock().values.get(space)?.get(key).cloned()
    }

    /// Lines a step up for the next commit. This never waits: see [`Store::room`].
    pub fn submit(&self, step: Step) {
        if !step.is_empty() {
            self.line_up(step, None);
        }
    }

    /// Submits a step now. The future ends when it, and every earlier step, is durable.
    pub fn commit(&self, step: Step) -> impl Future<Output = ()> + use<> {
        let (done, committed) = oneshot::channel();
        self.line_up(step, Some(done));
        async {
            if committed.await.is_err() {
                std::future::pending().await
            }
        }
    }

    fn line_up(&self, step: Step, done: Option<oneshot::Sender<()>>) {
        let mut state = self.0.state.lock();
        if state.closing {
            return;
        }
        let is_urgent = done.is_some() || state.pending.is_empty();
        state.submit(step, done);
        if is_urgent || state.pending_size >= GATHERED {
            self.0.wake_committer.notify_one();
        }
    }

    /// Waits until there is memory for another step.
    pub async fn room(&self) {
        self.0.until(&self.0.changes, |state| state.has_room().then_some(())).await;
    }

    /// Whether batches will soon be moved out of memory, unless some are acknowledged.
    pub fn is_crowded(&self) -> bool {
        let state = self.0.state.lock();
        state.committed() > state.allowance() / 4 * 3
    }

    /// Waits until all steps are committed and these queues are empty, at one moment.
    pub async fn drained(&self, queues: &[Queue]) {
        let is_empty = |state: &State, queue: &Queue| {
            state.queues.get(&queue.id).is_none_or(|queue| queue.head == queue.tail)
        };
        let check = |state: &mut State| {
            (state.pending_size == 0 && queues.iter().all(|queue| is_empty(state, queue)))
                .then_some(())
        };
        self.0.until(&self.0.changes, check).await;
    }

    /// Why nothing can be written, if that is so.
    pub fn trouble(&self) -> Option<String> {
        self.0.state.lock().trouble.iter().flatten().next().cloned()
    }

    /// Commits what has been submitted, and saves what is only in memory. Later steps are ignored.
    pub fn close(&self) -> Result<(), Error> {
        let shared = &*self.0;
        let Some((committer, spiller)) = shared.threads.lock().take() else { return Ok(()) };
        shared.state.lock().closing = true;
        shared.wake_committer.notify_one();
        shared.wake_spiller.notify_one();
        let mut committer = committer.join().expect("the committer panicked");
        spiller.join().expect("the spiller panicked");

        let saved = [committer.finish(shared), spiller::finish(shared), committer.finish(shared)];
        // Twice, so that either file will do. On a full disk the journal stays as it is.
        for _ in 0..2 {
            let _ = committer
                .checkpoint(&mut shared.state.lock())
                .and_then(|()| committer.journal.shrink());
        }
        let [_, spilled, committed] = saved;
        spilled
            .and(committed)
            .map_err(|cause| Error::Io { folder: shared.folder.path.clone(), cause })
    }
}
