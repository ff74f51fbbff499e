//! Reading a queue, from memory or from its segments.

use crate::marks::QueueState;
use crate::segment::{self, Frame};
use crate::state::State;
use crate::store::RETRY;
use crate::{Mark, Queue, Storage};
use bytes::Bytes;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::{Duration, Instant};
use weir_event::Batch;

/// To wake a reader costs as much as a hundred events. So where commits add to many queues, a reader
/// that has little to read rests between reads: this long for each such queue, and at most that long.
const REST: (Duration, Duration) = (Duration::from_micros(250), Duration::from_millis(50));
const MANY_QUEUES: usize = 8;
const LITTLE: u64 = 64 << 10;

/// Batches that follow each other in a queue. There are none if only damage was passed.
#[derive(Default)]
pub struct Chunk {
    pub batches: Vec<Batch>,
    /// The mark of each batch.
    pub starts: Vec<Mark>,
    /// The mark to acknowledge when all of them are done.
    pub end: Mark,
}

/// A place in a queue, which moves as batches are read. Reading acknowledges nothing.
pub struct Reader {
    queue: Queue,
    cursor: Mark,
}

enum Next {
    Nothing,
    InMemory(Chunk),
    /// The segment's start, unless it is missing, and its end.
    InSegment(Option<Mark>, Mark),
}

impl Reader {
    pub(crate) fn new(queue: Queue) -> Reader {
        Reader { cursor: queue.head(), queue }
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// The mark of the next batch.
    pub fn cursor(&self) -> Mark {
        self.cursor
    }

    /// Waits until there is something to read, and says since when there has been.
    pub async fn ready(&self) -> Instant {
        let (shared, signal) =
            (&self.queue.store.0, self.queue.with(|queue| queue.revealed.clone()));
        let check = |state: &mut State| {
            let queue = state.queues.get(&self.queue.id)?;
            let cursor = self.cursor.max(queue.head);
            (cursor < queue.visible).then(|| {
                queue
                    .items_from(cursor)
                    .next()
                    .filter(|item| item.start == cursor)
                    .map(|item| item.since)
            })
        };
        let since = shared.until(&signal, check).await.unwrap_or(shared.opened);
        let end = self.end_of_rest(&shared.state.lock());
        if let Some(end) = end {
            let is_over = |state: &mut State| self.end_of_rest(state).is_none().then_some(());
            let _ = tokio::time::timeout_at(end.into(), shared.until(&signal, is_over)).await;
        }
        since
    }

    fn end_of_rest(&self, state: &State) -> Option<Instant> {
        let queue = state.queues.get(&self.queue.id).filter(|_| state.breadth >= MANY_QUEUES)?;
        let is_little = queue.visible.offset.saturating_sub(self.cursor.offset)
            < LITTLE.min(queue.policy?.max_size / 8);
        let end = queue.taken_at? + REST.1.min(REST.0 * state.breadth as u32);
        (is_little && queue.storage() != Storage::Intake && end > Instant::now()).then_some(end)
    }

    /// Reads about `size` bytes, or one larger batch. `None` if there is nothing to read now.
    /// Nothing is lost if the future is dropped.
    pub async fn read(&mut self, size: usize) -> Option<Chunk> {
        loop {
            let next = {
                let mut state = self.queue.store.0.state.lock();
                let queue = state.queues.get_mut(&self.queue.id)?;
                self.cursor = self.cursor.max(queue.head);
                next(queue, self.cursor, size)
            };
            let chunk = match next {
                Next::Nothing => return None,
                Next::InMemory(chunk) => chunk,
                Next::InSegment(start, end) => {
                    let span = Span { queue: self.queue.clone(), start, cursor: self.cursor, end };
                    match tokio::task::spawn_blocking(move || span.read(size)).await.ok()? {
                        Ok(chunk) => chunk,
                        Err(error) => {
                            tracing::error!("cannot read the queue {}: {error}", self.queue.name);
                            tokio::time::sleep(20 * RETRY).await;
                            continue;
                        }
                    }
                }
            };
            self.cursor = chunk.end;
            if self.queue.with(|queue| {
                (queue.taken, queue.taken_at) = (chunk.end, Some(Instant::now()));
                queue.read.notify_waiters();
                queue.storage() == Storage::Intake
            }) {
                self.queue.store.0.changes.notify_waiters();
            }
            return Some(chunk);
        }
    }
}

fn next(queue: &mut QueueState, cursor: Mark, size: usize) -> Next {
    if cursor >= queue.visible {
        return Next::Nothing;
    }
    if cursor < queue.spilled {
        return match queue.segments.partition_point(|start| *start <= cursor).checked_sub(1) {
            Some(index) => Next::InSegment(Some(queue.segments[index]), queue.segment_end(index)),
            None => Next::InSegment(None, queue.segments.front().copied().unwrap_or(queue.spilled)),
        };
    }
    let mut chunk = Chunk { end: cursor, ..Chunk::default() };
    let mut gaps = Vec::new();
    for item in queue.items_from(cursor).take_while(|item| item.start < queue.visible) {
        if !chunk.batches.is_empty() && item.end().offset - cursor.offset > size as u64 {
            break;
        }
        if item.start > chunk.end {
            gaps.push((chunk.end, item.start));
        }
        chunk.batches.push(item.stored.batch.clone());
        chunk.starts.push(item.start);
        chunk.end = item.end();
    }
    if chunk.batches.is_empty() {
        chunk.end = queue.visible;
        gaps.push((cursor, chunk.end));
    }
    // Recovery has reported the damage that left such a gap.
    gaps.into_iter().for_each(|(start, end)| _ = queue.lose(start, end));
    Next::InMemory(chunk)
}

/// The unread part of one segment.
struct Span {
    queue: Queue,
    start: Option<Mark>,
    cursor: Mark,
    end: Mark,
}

impl Span {
    /// Up to `len` bytes from the cursor on. A file that is cut short or missing gives fewer.
    fn load(&self, len: usize) -> io::Result<Bytes> {
        let Some(start) = self.start else { return Ok(Bytes::new()) };
        let path = self.queue.store.0.folder.queue(self.queue.id).join(segment::file_name(start));
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Bytes::new()),
            file => file?,
        };
        file.seek(SeekFrom::Start(self.cursor.offset - start.offset))?;
        let len = (self.end.offset - self.cursor.offset).min(len as u64);
        let mut bytes = Vec::with_capacity(len as usize);
        file.take(len).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    fn read(&self, mut size: usize) -> io::Result<Chunk> {
        let salt = self.queue.store.0.folder.salt;
        loop {
            let bytes = self.load(size)?;
            let mut chunk = Chunk { end: self.cursor, ..Chunk::default() };
            let stop = loop {
                let rest = bytes.slice((chunk.end.offset - self.cursor.offset) as usize..);
                match segment::decode(&rest, chunk.end.offset, salt) {
                    Frame::Whole { batch, start, end } => {
                        // A small batch that waits in a later queue must not keep all this alive.
                        let is_small = batch.bytes().len() < bytes.len() / 8;
                        chunk.batches.push(if is_small { batch.detached() } else { batch });
                        chunk.starts.push(start);
                        chunk.end = end;
                    }
                    stop => break stop,
                }
            };
            match stop {
                _ if !chunk.batches.is_empty() => return Ok(chunk),
                Frame::Short(needed) if needed > size => size = needed,
                _ => return Ok(Chunk { end: self.pass_damage(salt)?, ..Chunk::default() }),
            }
        }
    }

    /// Sets aside what lies before the next whole frame, and returns that frame's mark.
    fn pass_damage(&self, salt: u32) -> io::Result<Mark> {
        let rest = self.load(usize::MAX)?;
        let resume = segment::find_whole(&rest, self.cursor.offset, salt).unwrap_or(self.end);
        if self.queue.with(|queue| queue.lose(self.cursor, resume)) {
            let lost = resume.events - self.cursor.events;
            let damaged = &rest[..rest.len().min((resume.offset - self.cursor.offset) as usize)];
            let kept =
                self.queue.store.0.folder.set_aside(
                    &format!("queue-{}-{:x}", self.queue.id, self.cursor.offset),
                    damaged,
                );
            tracing::error!(
                "the queue {} has damaged batches, which held {lost} events; {kept}",
                self.queue.name
            );
        }
        Ok(resume)
    }
}
