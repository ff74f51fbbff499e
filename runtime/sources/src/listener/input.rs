//! Reading from a sender that may be slow, idle or endless.

use super::{PATIENCE, Peer};
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout, timeout_at};

/// At a stop, what has already arrived is read for at most this long.
pub const LAST_READS: Duration = Duration::from_secs(1);
/// At a stop, a connection that is quiet for this long has nothing more to read.
const QUIET: Duration = Duration::from_millis(20);
/// A connection's reads grow and shrink within these sizes.
const READ_SIZES: (usize, usize) = (2 << 10, 128 << 10);
/// Past this size, an unfinished frame needs a turn.
const LONG_FRAME: usize = 64 << 10;

/// A connection, and what has been read from it and not yet consumed.
pub struct Input<'a, R> {
    pub stream: R,
    pub buffer: Vec<u8>,
    /// Whether each read waits for room in the intake queue.
    pub is_paced: bool,
    peer: &'a Peer,
    /// That of the next read.
    size: usize,
    /// How long the sender has taken over this frame.
    awaited: Duration,
    /// Its turn at reading a long frame.
    turn: Option<SemaphorePermit<'a>>,
    /// The end of its last reads, once it has been told to leave.
    deadline: Option<Instant>,
}

impl<'a, R: AsyncRead + Unpin> Input<'a, R> {
    pub fn new(peer: &'a Peer, stream: R, is_paced: bool) -> Input<'a, R> {
        let (buffer, awaited, turn, deadline) = Default::default();
        Input { stream, buffer, is_paced, peer, size: READ_SIZES.0, awaited, turn, deadline }
    }

    /// Adds to the buffer, and returns how many bytes. That is none when the connection has ended,
    /// or when weir ends it.
    pub async fn fill(&mut self) -> usize {
        self.read_more(false).await.unwrap_or(0)
    }

    /// As `fill`, or `None` if the connection is to be [passed on](Peer::pass_on).
    pub async fn fill_or_pass(&mut self) -> Option<usize> {
        self.read_more(true).await
    }

    async fn read_more(&mut self, may_pass: bool) -> Option<usize> {
        let peer = self.peer;
        let len = loop {
            match self.deadline {
                Some(deadline) if Instant::now() > deadline => break 0,
                // Its listener is only being replaced, so it may finish its request.
                Some(deadline) if peer.server.context.door.passes_on() => {
                    break timeout_at(deadline, self.read()).await.unwrap_or(0);
                }
                Some(_) => break timeout(QUIET, self.read()).await.unwrap_or(0),
                None => match peer.leave().run_until_cancelled(self.read_in_turn()).await {
                    Some(len) => break len,
                    None if may_pass && peer.server.context.door.passes_on() => return None,
                    None => self.deadline = Some(Instant::now() + LAST_READS),
                },
            }
        };
        self.size = (2 * len).clamp(READ_SIZES.0, READ_SIZES.1);
        Some(len)
    }

    /// Forgets the bytes of finished frames.
    pub fn consume(&mut self, len: usize) {
        if len > 0 {
            self.buffer.drain(..len);
            (self.awaited, self.turn) = (Duration::ZERO, None);
        }
        self.release();
    }

    /// A connection that waits holds no room to read into, so all share the same few, warm buffers.
    fn release(&mut self) {
        self.buffer.shrink_to(2 * self.buffer.len());
    }

    async fn read(&mut self) -> usize {
        let read = poll_fn(|context| {
            self.buffer.reserve(self.size);
            let mut limited = (&mut self.stream).take(self.size as u64);
            let polled = pin!(limited.read_buf(&mut self.buffer)).poll(context);
            if polled.is_pending() {
                self.release();
            }
            polled
        });
        read.await.unwrap_or(0)
    }

    /// Reads once there is room, and gives up on a sender that takes too long.
    async fn read_in_turn(&mut self) -> usize {
        let (peer, server) = (self.peer, &*self.peer.server);
        let turns = &server.long_frames;
        if self.buffer.len() > LONG_FRAME && self.turn.is_none() {
            self.turn = turns.acquire().await.ok();
        }
        if self.is_paced {
            let _first = server.line.lock().await;
            server.intake.intake_room(true).await;
        }
        let start = Instant::now();
        let since = start - self.awaited;
        peer.set_awaited(Some(since));
        let len = loop {
            if self.turn.is_some() && since.elapsed() >= PATIENCE && turns.available_permits() == 0
            {
                server.context.stage.note("displaced_connections", 1);
                peer.leave().cancel();
            }
            let left = server.settings.idle_timeout.unwrap_or(Duration::MAX);
            let left = left.saturating_sub(start.elapsed());
            let wait = if self.turn.is_some() { left.min(Duration::from_secs(1)) } else { left };
            match timeout(wait, self.read()).await {
                Ok(len) => break len,
                Err(_) if wait == left => break 0,
                Err(_) => {}
            }
        };
        peer.set_awaited(None);
        self.awaited = since.elapsed();
        len
    }
}
