//! A queue's batches, as soon as they are there or as a `flush-interval` gathers them.

use crate::life::Lane;
use std::time::Duration;
use tokio::time::{Instant, sleep_until};
use weir_store::{Chunk, Mark, Queue, QueueStatus, Reader};

pub struct Feed<'a> {
    reader: Reader,
    /// The lane whose `flush-interval` applies.
    lane: Option<&'a Lane>,
    /// Events before this have waited long enough.
    released: Mark,
}

impl<'a> Feed<'a> {
    /// A feed from the queue's head on.
    pub fn new(queue: &Queue, lane: Option<&'a Lane>) -> Feed<'a> {
        Feed { reader: queue.reader(), lane, released: Mark::default() }
    }

    pub fn is_caught_up(&self) -> bool {
        self.reader.cursor() >= self.reader.queue().end()
    }

    /// About `size` bytes at most. Nothing is lost if the future is dropped.
    pub async fn next(&mut self, size: usize) -> Chunk {
        loop {
            let since = self.reader.ready().await;
            if let Some(lane) = self.lane
                && let Some(interval) = lane.flush_interval
                && self.reader.cursor() >= self.released
            {
                let (queue, end) = (self.reader.queue(), Instant::from_std(since) + interval);
                // A queue that is filling up cannot gather any longer.
                let has_room = |now: QueueStatus| !now.full && now.bytes < queue.max_size() / 2;
                while Instant::now() < end && !lane.is_hurried() && has_room(queue.status()) {
                    sleep_until(end.min(Instant::now() + Duration::from_millis(50))).await;
                }
                self.released = queue.end();
            }
            if let Some(chunk) = self.reader.read(size).await {
                return chunk;
            }
        }
    }
}
