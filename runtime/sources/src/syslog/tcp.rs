//! A task for each connection.

use super::{LAST_READS, Server};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use weir_event::Time;
use weir_event::format::Framer;
use weir_net::{self as net, Connection};

/// A connection's reads grow and shrink within these sizes, so that an idle one costs little.
const READ_SIZES: (usize, usize) = (2 << 10, 128 << 10);
/// At a stop, a connection that is quiet for this long has nothing more to read.
const QUIET: Duration = Duration::from_millis(20);
/// Only so many connections at a time read on in an unfinished frame of more than that size.
/// Otherwise each could make the node hold `max-frame-size`.
const LONG_FRAMES: usize = 16;
const LONG_FRAME: usize = 64 << 10;
/// A sender that has finished no frame for this long gives way to those who need its place.
const PATIENCE: Duration = Duration::from_secs(10);

/// One of the `max-connections`.
struct Seat {
    /// Since when its next frame has been awaited. Time in which weir does not read is left out.
    awaited_since: Mutex<Option<Instant>>,
    /// Makes the connection read what has arrived, and close.
    leave: CancellationToken,
}

pub async fn serve(server: Arc<Server>, listener: TcpListener) {
    let (context, most) = (&server.context, server.settings.max_connections);
    let (mut seats, turns) = (Vec::new(), Arc::new(Semaphore::new(LONG_FRAMES)));
    let mut admit = |(stream, address)| {
        if !make_room(&mut seats, &server) {
            return;
        }
        let seat = Arc::new(Seat { awaited_since: None.into(), leave: context.stop.child_token() });
        seats.push(Arc::downgrade(&seat));
        let (server, turns) = (server.clone(), turns.clone());
        context.tasks.spawn(async move { receive(&server, &seat, &turns, stream, address).await });
    };
    while let Some(connection) = context.stop.run_until_cancelled(net::accept(&listener)).await {
        admit(connection);
    }
    // Those that wait to be accepted may have sent their events already.
    for _ in 0..most {
        let Ok(connection) = timeout(Duration::from_millis(1), net::accept(&listener)).await else {
            break;
        };
        admit(connection);
    }
}

/// Whether there is a seat for one more, if need be that of the sender who has been idle longest.
fn make_room(seats: &mut Vec<Weak<Seat>>, server: &Server) -> bool {
    let (stage, most) = (&server.context.stage, server.settings.max_connections);
    if seats.len() >= most.min(seats.capacity()) {
        seats.retain(|seat| seat.strong_count() > 0);
    }
    if seats.len() < most {
        return true;
    }
    let since = |(index, seat): (usize, &Weak<Seat>)| {
        Some(((*seat.upgrade()?.awaited_since.lock().unwrap())?, index))
    };
    match seats.iter().enumerate().filter_map(since).min() {
        Some((since, index)) if since.elapsed() >= PATIENCE => {
            seats.swap_remove(index).upgrade().inspect(|seat| seat.leave.cancel());
            stage.note("displaced_connections", 1);
            true
        }
        _ => {
            if stage.note("refused_connections", 1) {
                tracing::warn!("{}: refusing connections past max-connections ({most})", stage.id);
            }
            false
        }
    }
}

async fn receive(
    server: &Server,
    seat: &Seat,
    turns: &Semaphore,
    stream: TcpStream,
    address: SocketAddr,
) {
    let (settings, stage) = (&server.settings, &server.context.stage);
    let (stream, name) = match net::open(settings.tls.as_ref(), stream).await {
        Ok(opened) => opened,
        Err(error) => {
            stage.note("failed_handshakes", 1);
            let mut warned = server.warned_of_handshake.lock().unwrap();
            if warned.is_none_or(|warned| warned.elapsed() >= Duration::from_secs(60)) {
                *warned = Some(std::time::Instant::now());
                tracing::warn!("{}: the TLS handshake with {address} failed: {error}", stage.id);
            }
            return;
        }
    };
    let (mut sender, mut collector) = (server.sender(address, name), server.collector());
    let mut framer = Framer::new(settings.max_frame_size);
    let (buffer, awaited, turn) = Default::default();
    let mut input = Input { stream, buffer, size: READ_SIZES.0, awaited, turn };
    let mut deadline = None;
    loop {
        let len = match deadline {
            Some(deadline) if Instant::now() > deadline => 0,
            Some(_) => timeout(QUIET, input.read()).await.unwrap_or(0),
            None => match seat.leave.run_until_cancelled(input.next(server, seat, turns)).await {
                Some(len) => len,
                None => {
                    deadline = Some(Instant::now() + LAST_READS);
                    continue;
                }
            },
        };
        let (mut rest, now) = (&input.buffer[..], Time::now());
        collector.expect(len + len / 2);
        // However the connection ends, what came before is kept.
        while let Some(frame) = framer.next(&mut rest, len == 0) {
            sender.collect(frame, now, &mut collector);
        }
        input.consume(input.buffer.len() - rest.len(), 2 * len);
        collector.end(&sender.stream);
        server.hand_over(&mut collector);
        if len == 0 {
            return;
        }
    }
}

/// A connection, and the unfinished frame that has been read from it.
struct Input<'a> {
    stream: Pin<Box<dyn Connection>>,
    buffer: Vec<u8>,
    /// That of the next read.
    size: usize,
    /// How long the sender has taken over this frame.
    awaited: Duration,
    /// Its turn at reading a long frame.
    turn: Option<SemaphorePermit<'a>>,
}

impl<'a> Input<'a> {
    /// How many bytes were added, which is none at the connection's end.
    async fn read(&mut self) -> usize {
        self.buffer.reserve(self.size);
        (&mut self.stream).take(self.size as u64).read_buf(&mut self.buffer).await.unwrap_or(0)
    }

    /// Reads once there is room, and gives up on a sender that takes too long.
    async fn next(&mut self, server: &Server, seat: &Seat, turns: &'a Semaphore) -> usize {
        if self.buffer.len() > LONG_FRAME && self.turn.is_none() {
            self.turn = turns.acquire().await.ok();
        }
        server.intake.intake_room(true).await;
        let start = Instant::now();
        let since = start - self.awaited;
        *seat.awaited_since.lock().unwrap() = Some(since);
        let len = loop {
            if self.turn.is_some() && since.elapsed() >= PATIENCE && turns.available_permits() == 0
            {
                server.context.stage.note("displaced_connections", 1);
                seat.leave.cancel();
            }
            let left = server
                .settings
                .idle_timeout
                .unwrap_or(Duration::MAX)
                .saturating_sub(start.elapsed());
            let holds_much = self.size > READ_SIZES.0 || self.turn.is_some();
            let wait = if holds_much { left.min(Duration::from_secs(1)) } else { left };
            match timeout(wait, self.read()).await {
                Ok(len) => break len,
                Err(_) if wait == left => break 0,
                Err(_) => self.consume(0, 0),
            }
        };
        *seat.awaited_since.lock().unwrap() = None;
        self.awaited = since.elapsed();
        len
    }

    /// Forgets the bytes of finished frames, and prepares for a read of about `size`.
    fn consume(&mut self, len: usize, size: usize) {
        if len > 0 {
            self.buffer.drain(..len);
            (self.awaited, self.turn) = (Duration::ZERO, None);
        }
        self.size = size.clamp(READ_SIZES.0, READ_SIZES.1);
        self.buffer.shrink_to(2 * (self.buffer.len() + self.size));
    }
}
