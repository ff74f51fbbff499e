//! Submits steps in an order that the state of their filters allows.
//!
//! A step that has seen another's changes to a filter's state must not commit before it. Two steps
//! can each have seen the other's, in different filters, and then they commit as one.

use crate::detour::Detour;
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::Arc;
use tokio::sync::oneshot;
use weir_event::Batch;
use weir_sandbox::Run;
use weir_store::letters::Failure;
use weir_store::{Queue, Stage, Step, Store};

/// A step that is being made.
pub struct Work {
    pub id: u64,
    pub step: Step,
    pub detour: Detour,
    /// Whether its input would be read again if it were never committed.
    pub is_repeatable: bool,
    /// The queues that it appends to.
    touched: Vec<Queue>,
    after: Vec<u64>,
    changes: Vec<Changes>,
}

struct Changes {
    sequence: u64,
    space: Arc<str>,
    values: Vec<(Bytes, Option<Bytes>)>,
}

impl Work {
    pub fn append(&mut self, batches: Vec<Batch>, queues: &[&Queue]) {
        Batch::joined(batches)
            .into_iter()
            .for_each(|batch| self.step.append(batch, queues.iter().copied()));
        self.touched.extend(queues.iter().copied().cloned());
    }

    pub fn fail(&mut self, stage: &Stage, failures: &[Failure]) {
        stage.fail_all(failures, &mut self.step);
        if !failures.is_empty() && self.touched.last() != Some(&stage.letters) {
            self.touched.push(stage.letters.clone());
        }
    }

    /// Empties the step, if that leaves everything as it was before, and says whether it has.
    pub fn void(&mut self) -> bool {
        let is_void = self.is_repeatable && self.changes.is_empty();
        if is_void {
            (self.step, self.touched, self.after) = Default::default();
        }
        is_void
    }

    /// Takes what a run of a filter did with the state in this space.
    pub fn note_state(&mut self, space: &Arc<str>, run: &mut Run) {
        self.after.extend(run.after);
        if !run.changes.is_empty() {
            self.changes.push(Changes {
                sequence: run.sequence,
                space: space.clone(),
                values: std::mem::take(&mut run.changes),
            });
        }
    }
}

pub struct Sequencer {
    store: Store,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    next_id: u64,
    /// The steps that are being made.
    open: HashSet<u64>,
    waiting: Vec<(Work, oneshot::Sender<()>)>,
}

impl Sequencer {
    pub fn new(store: Store) -> Sequencer {
        Sequencer { store, inner: Mutex::default() }
    }

    pub fn begin(&self) -> Work {
        let mut inner = self.inner.lock();
        let id = inner.next_id;
        inner.next_id += 1;
        inner.open.insert(id);
        Work {
            id,
            step: Step::default(),
            detour: Detour::default(),
            is_repeatable: true,
            touched: Vec::new(),
            after: Vec::new(),
            changes: Vec::new(),
        }
    }

    /// Submits a step as soon as it may be, and returns the queues that it appends to.
    pub async fn submit(&self, mut work: Work) -> Vec<Queue> {
        let (touched, (sender, submitted)) =
            (std::mem::take(&mut work.touched), oneshot::channel());
        self.release(work, sender);
        let _ = submitted.await;
        touched
    }

    /// Waits until there is room for another such step. `upstream` is the queue that its input came from.
    pub async fn room(&self, touched: Vec<Queue>, upstream: Option<&Queue>) {
        // With several queues, the slowest reader would set the others' pace.
        if let ([queue], None) = (&touched[..], upstream) {
            queue.keep_pace().await;
        }
        for queue in touched {
            queue.room(upstream).await;
        }
        self.store.room().await;
    }

    fn release(&self, work: Work, sender: oneshot::Sender<()>) {
        let inner = &mut *self.inner.lock();
        inner.open.remove(&work.id);
        inner.waiting.push((work, sender));
        let mut held = HashSet::new();
        while let Some((work, _)) = inner.waiting.iter().find(|(work, _)| {
            !held.contains(&work.id)
                && work.after.iter().any(|id| inner.open.contains(id) || held.contains(id))
        }) {
            held.insert(work.id);
        }
        let (mut step, mut changes, mut senders) = (Step::default(), Vec::new(), Vec::new());
        for (mut work, sender) in inner.waiting.extract_if(.., |(work, _)| !held.contains(&work.id))
        {
            step.merge(work.step);
            changes.append(&mut work.changes);
            senders.push(sender);
        }
        changes.sort_by_key(|changes| changes.sequence);
        for Changes { space, values, .. } in changes {
            values.into_iter().for_each(|(key, value)| step.put(&space, key, value));
        }
        self.store.submit(step);
        senders.into_iter().for_each(|sender| _ = sender.send(()));
    }
}
