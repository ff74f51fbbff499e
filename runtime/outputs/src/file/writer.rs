//! Sorts events into their files, and makes the checkpoints.

use super::aside::Aside;
use super::layout::Layout;
use super::medium::{Backing, Medium};
use super::target::{Target, cannot_write};
use crate::{Context, Output};
use anyhow::{Context as _, Result, anyhow};
use bytes::Bytes;
use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};
use weir_event::{Batch, Destination, text};
use weir_store::letters::{Failure, Kind};
use weir_store::{Chunk, Mark, Queue, Step};

/// The key of the count of events that are done. The other keys are rendered paths.
const DONE: Bytes = Bytes::new();
/// What has been written is synced and acknowledged after this long, or at this size.
const LINGER: Duration = Duration::from_millis(500);
const UNSYNCED: u64 = 2 << 20;
/// Or at this size, where its batches would otherwise be written to the queue's own files.
const WORTH_A_SYNC: u64 = 96 << 10;
/// Past this many files, open or not, the half that was used longest ago is let go.
const MOST_FILES: usize = 4096;

/// A place between two of the queue's events.
#[derive(Clone, Copy)]
struct Progress {
    /// The start of the batch that the next event is in.
    batch: Mark,
    /// How many events are before it.
    events: u64,
}

pub struct Writer<M: Medium> {
    /// The checkpoint that is under way. It comes first, so that it ends before the files are let go.
    aside: Aside,
    medium: M,
    layout: Layout,
    context: Context,
    space: Arc<str>,
    targets: HashMap<String, Target<M::File>>,
    /// The keys of the targets that have pending lines, and of those that have been let go.
    waiting: Vec<String>,
    gone: Vec<String>,
    open_files: usize,
    /// Events from here on came after the start, so they cannot be in a file yet.
    recovery_end: Option<u64>,
    /// How far events are in the targets' pending lines, in the files, and in a checkpoint.
    rendered: Progress,
    written: Progress,
    saved: Progress,
    /// What has become of the events in each of those two stretches.
    rendered_fates: Fates,
    written_fates: Fates,
    unsaved_since: Option<Instant>,
}

#[derive(Default)]
struct Fates {
    delivered: u64,
    refused: Vec<Failure>,
}

impl<M: Medium> Writer<M> {
    pub fn open(medium: M, layout: Layout, context: Context) -> Result<Writer<M>> {
        let (queue, space) = (&context.queue, space(M::NAME, &context.stage.id));
        let mut values = queue.store().values(&space);
        let done = values
            .remove(&DONE)
            .and_then(|done| postcard::from_bytes::<u64>(&done).ok())
            .unwrap_or(0);
        // A queue that was dropped, or that was in memory at a crash, counts from further back.
        let (head, end) = (queue.head(), queue.end().events);
        let start = Progress { batch: head, events: done.min(end).max(head.events) };
        if done > start.events {
            // Before anything can fail: by the next try, that many new events may have come.
            let mut step = Step::overtaking();
            step.put(&space, DONE, Some(postcard::to_stdvec(&start.events)?.into()));
            tokio::runtime::Handle::current().block_on(queue.store().commit(step));
        }
        let (mut keys, mut intents) = (Vec::new(), Vec::new());
        for (key, value) in values {
            keys.push(text::lossy(&key).into_owned());
            let intent = postcard::from_bytes(&value);
            intents.push(intent.context("what was saved of a file is unreadable")?);
        }
        let recovered = medium.recover(keys.iter().map(String::as_str).zip(intents).collect())?;
        let targets = keys.into_iter().zip(recovered).collect();
        let (waiting, gone, rendered_fates, written_fates) = Default::default();
        let mut writer = Writer {
            aside: Aside::default(),
            medium,
            layout,
            context,
            space,
            targets,
            waiting,
            gone,
            open_files: 0,
            recovery_end: Some(end),
            rendered: start,
            written: start,
            saved: start,
            rendered_fates,
            written_fates,
            unsaved_since: None,
        };
        if writer.targets.values().any(|target| target.intent.is_complete) {
            writer.checkpoint(true)?;
        }
        writer.end_recovery()?;
        Ok(writer)
    }

    fn render(&mut self, batch: &Batch, start: Mark, path: &mut String) -> Result<()> {
        let done = self.rendered.events.saturating_sub(start.events) as usize;
        self.rendered = Progress { batch: start, events: self.rendered.events.max(start.events) };
        self.end_recovery()?;
        let (batch, mut missing) = (batch.skip(done), 0);
        let (tag, mut reader) = (&*batch.label.tag, batch.entries().reader());
        let is_literal = self.layout.path.literal().is_some();
        loop {
            let before = reader.rest().len();
            let Some(time) = reader.entry() else { break };
            path.clear();
            let record = reader.peek_record();
            missing += self.layout.path.render(
                (tag, time),
                |field| record.raw_at(field),
                Destination::Path,
                path,
            );
            M::fit(path);
            if self.layout.rolling.is_some()
                && self.targets.get(path).is_some_and(|target| self.layout.is_full(target))
            {
                self.write_pending()?;
                self.complete(|key, _| key == path)?;
            }
            if !self.targets.contains_key(path)
                && let Err(reason) = self.add_target(path)?
            {
                let event = batch.tail(before).head(0).detached();
                self.rendered_fates.refused.push(Failure {
                    events: event,
                    kind: Kind::Refused,
                    reason,
                });
                self.rendered.events += 1;
                reader.raw();
                continue;
            }
            let target = self.targets.get_mut(path).expect("it was just added");
            if target.pending_events == 0 {
                self.waiting.push(path.clone());
                target.pending.reserve(if is_literal { before + before / 4 } else { 0 });
            }
            let mut next = Some(time);
            while let Some(time) = next {
                self.layout.format.write(tag, time, &mut reader, &mut target.pending);
                target.pending_events += 1;
                self.rendered.events += 1;
                self.rendered_fates.delivered += 1;
                next =
                    if is_literal && !self.layout.is_full(target) { reader.entry() } else { None };
            }
        }
        self.context.stage.note("missing_fields", missing);
        Ok(())
    }

    /// The inner error is the fault of the event that led to this path.
    fn add_target(&mut self, key: &str) -> Result<Result<(), String>> {
        if self.targets.len() >= MOST_FILES {
            let mut times: Vec<Instant> = self.targets.values().map(|target| target.used).collect();
            self.write_pending()?;
            let median = *times.select_nth_unstable(MOST_FILES / 2).1;
            self.complete(|_, target| target.used <= median)?;
        }
        let path = self.medium.resolve(key);
        let error = match self.medium.begin(&path, self.layout.rolling.as_ref()) {
            Ok(target) => {
                self.targets.insert(key.to_owned(), target);
                return Ok(Ok(()));
            }
            Err(error) => error,
        };
        let reason = format!("{}: {error}", cannot_write(&path));
        // Only what fields add to the path can be their fault. A folder that is not there yet is not.
        let is_collision = matches!(
            error.kind(),
            ErrorKind::ResourceBusy
                | ErrorKind::IsADirectory
                | ErrorKind::NotADirectory
                | ErrorKind::InvalidFilename
        );
        if is_collision
            && self.layout.path.uses_fields()
            && self.medium.is_folder(&self.medium.resolve(self.layout.fixed_folder()))
        {
            Ok(Err(reason))
        } else {
            Err(anyhow!(reason))
        }
    }

    /// Once the events from before the start are through, whatever else is in a file is not ours.
    fn end_recovery(&mut self) -> Result<()> {
        if self.recovery_end.take_if(|end| *end <= self.rendered.events).is_none() {
            return Ok(());
        }
        self.write_pending()?;
        for target in self.targets.values_mut().filter(|target| target.is_ahead()) {
            target.start_afresh().with_context(|| target.failed())?;
            target.is_announced = false;
            report_foreign(&self.context, target);
        }
        Ok(())
    }

    fn write_pending(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        for key in &waiting {
            let target = self.targets.get_mut(key).expect("a target with pending lines is kept");
            if target.is_disturbed() {
                target.is_announced = false;
                if target.start_afresh().with_context(|| target.failed())? {
                    report_foreign(&self.context, target);
                }
            }
        }
        if waiting.iter().any(|key| !self.targets[key].is_announced) {
            self.checkpoint(true)?;
        }
        for key in &waiting {
            if !self.targets[key].file.is_open() {
                self.make_room()?;
            }
            let target = self.targets.get_mut(key).expect("a target with pending lines is kept");
            if target.write().with_context(|| target.failed())? {
                report_foreign(&self.context, target);
            }
        }
        self.written = self.rendered;
        self.written_fates.delivered += std::mem::take(&mut self.rendered_fates.delivered);
        self.written_fates.refused.append(&mut self.rendered_fates.refused);
        self.unsaved_since.get_or_insert_with(Instant::now);
        Ok(())
    }

    /// Makes sure that one more file may be opened, by closing the half that was used longest ago.
    fn make_room(&mut self) -> Result<()> {
        if self.open_files >= self.layout.max_open_files {
            let mut open: Vec<_> =
                self.targets.values_mut().filter(|target| target.file.is_open()).collect();
            open.sort_by_key(|target| std::cmp::Reverse(target.used));
            self.open_files = open.len().min(self.layout.max_open_files / 2);
            for target in &mut open[self.open_files..] {
                target.close().with_context(|| target.failed())?;
            }
        }
        self.open_files += 1;
        Ok(())
    }

    /// Makes a checkpoint after which the chosen files are finished and let go. No lines may be pending.
    fn complete(&mut self, is_chosen: impl Fn(&str, &Target<M::File>) -> bool) -> Result<()> {
        // One that is ahead holds events that are still to come again.
        for (_, target) in self
            .targets
            .iter_mut()
            .filter(|(key, target)| is_chosen(key, target) && !target.is_ahead())
        {
            (target.intent.is_complete, target.is_saved) = (true, false);
        }
        self.checkpoint(false)
    }

    fn unsaved(&mut self) -> (&M, Vec<&mut Target<M::File>>) {
        (&self.medium, self.targets.values_mut().filter(|target| !target.is_saved).collect())
    }

    /// The step that commits the files as they are, and what has become of the events in them.
    /// The files must be synced before it is submitted.
    fn save(&mut self) -> Result<(Step, Fates)> {
        let mut step = Step::overtaking();
        self.gone.drain(..).for_each(|key| step.put(&self.space, key, None));
        for (key, target) in self.targets.iter_mut().filter(|(_, target)| !target.is_saved) {
            step.put(&self.space, key.clone(), Some(postcard::to_stdvec(&target.intent)?.into()));
            (target.is_announced, target.is_saved) = (true, true);
        }
        step.put(&self.space, DONE, Some(postcard::to_stdvec(&self.written.events)?.into()));
        step.acknowledge(&self.context.queue, self.written.batch);
        self.saved = self.written;
        Ok((step, std::mem::take(&mut self.written_fates)))
    }

    /// Makes a checkpoint while writing goes on, unless something must wait for it.
    fn checkpoint_aside(&mut self) -> Result<()> {
        let is_plain = |target: &Target<_>| target.is_announced && !target.intent.is_complete;
        if !self.written_fates.refused.is_empty() || !self.targets.values().all(is_plain) {
            return self.checkpoint(false);
        }
        self.aside.finish()?;
        let (medium, unsaved) = self.unsaved();
        let sync = medium.begin_sync(unsaved)?;
        let ((step, fates), Context { stage, queue, .. }) = (self.save()?, self.context.clone());
        self.aside.start(move || {
            sync()?;
            stage.counts.lock().events_out += fates.delivered;
            queue.store().submit(step);
            Ok(())
        });
        // A flush must follow even if no more events come, or a failure would go unseen.
        self.unsaved_since = Some(Instant::now());
        Ok(())
    }

    /// Commits the files as they are, with the events that are in them.
    fn checkpoint(&mut self, must_wait: bool) -> Result<()> {
        self.aside.finish()?;
        let (medium, unsaved) = self.unsaved();
        medium.sync(unsaved)?;
        let (mut step, fates) = self.save()?;
        let Context { stage, queue, .. } = &self.context;
        stage.fail_all(&fates.refused, &mut step);
        stage.counts.lock().events_out += fates.delivered;
        let moves =
            |target: &Target<_>| target.intent.is_complete && target.intent.finish.is_some();
        if must_wait || !fates.refused.is_empty() || self.targets.values().any(moves) {
            tokio::runtime::Handle::current().block_on(queue.store().commit(step));
        } else {
            queue.store().submit(step);
        }
        self.unsaved_since = None;

        let complete = self.targets.extract_if(|_, target| target.intent.is_complete);
        let (keys, complete): (Vec<_>, Vec<_>) = complete.unzip();
        if !keys.is_empty() {
            self.medium.finish(complete)?;
            self.gone.extend(keys);
            self.unsaved_since = Some(Instant::now());
        }
        Ok(())
    }
}

/// For an output that comes into a running node: forgets how many events of its queue have been
/// written to files, if that queue is empty. The count may be that of a deleted queue, and the
/// output, which opens later, would skip as many new events as had come by then.
pub fn forget_written(id: &str, queue: &Queue) {
    let mut step = Step::overtaking();
    // Each medium's name, also of one that this build lacks.
    for space in ["file", "hdfs"].map(|medium| space(medium, id)) {
        if queue.status().events == 0 && queue.store().value(&space, &DONE).is_some() {
            step.put(&space, DONE, None);
        }
    }
    queue.store().submit(step);
}

/// Where an output keeps its checkpoints.
fn space(medium: &str, id: &str) -> Arc<str> {
    format!("{medium}/{id}").into()
}

fn report_foreign<F>(context: &Context, target: &Target<F>) {
    context.stage.note("foreign_writes", 1);
    let path = target.intent.path.to_string_lossy();
    tracing::warn!(
        "{}: {} does not end as weir left it; going on in a new line",
        context.stage.id,
        text::printable(&path)
    );
}

impl<M: Medium> Output for Writer<M> {
    fn write(&mut self, chunk: Chunk) -> Result<()> {
        let mut path = String::new();
        for (batch, start) in chunk.batches.iter().zip(chunk.starts) {
            self.render(batch, start, &mut path)?;
        }
        self.rendered =
            Progress { batch: chunk.end, events: self.rendered.events.max(chunk.end.events) };
        self.write_pending()?;
        self.end_recovery()?;
        let unsynced = self.written.batch.offset - self.saved.batch.offset;
        if unsynced >= UNSYNCED.min(self.context.queue.max_size() / 4) {
            self.checkpoint_aside()?;
        } else if unsynced >= WORTH_A_SYNC && self.context.queue.store().is_crowded() {
            self.checkpoint(false)?;
        }
        Ok(())
    }

    fn due(&self) -> Option<Instant> {
        match self.unsaved_since {
            Some(since) => Some(since + LINGER),
            None => self
                .targets
                .values()
                .filter(|target| !target.is_ahead())
                .filter_map(|target| self.layout.end_of(target))
                .min(),
        }
    }

    fn flush(&mut self) -> Result<()> {
        let layout = self.layout.clone();
        self.complete(|_, target| layout.end_of(target).is_some_and(|end| end <= Instant::now()))
    }

    fn close(&mut self) -> Result<()> {
        self.complete(|_, _| true)?;
        self.checkpoint(false)
    }
}
