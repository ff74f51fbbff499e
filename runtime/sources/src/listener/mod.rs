//! What every source that senders connect to needs: a task for each connection, a limit on their
//! number, TLS, and the way into the intake queue.

mod input;
mod tags;

pub use input::{Input, LAST_READS};
pub use tags::{Tagger, Tags};

use crate::Context;
use crate::collector::Collector;
use crate::door::{Passed, Unread};
use std::fmt::Arguments;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use weir_config::{FromNode, Options, Size};
use weir_event::Limits;
use weir_net::{self as net, Connection, Tls};
use weir_store::{Mark, Queue, Step};

/// A sender that has finished no frame for this long gives way to those who need its place.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Only so many connections at a time read on in a long frame, and so many hold expanded gzip.
/// Otherwise each could make the node hold as much as the size limit allows.
const LONG_FRAMES: usize = 16;
const EXPANSIONS: usize = 4;
/// A sender that awaits an answer for less than this is taken to be idle until it has one.
const FEW_BYTES: usize = 64 << 10;

pub type Socket = Pin<Box<dyn Connection>>;

/// The options that all listeners have.
#[derive(Clone)]
pub struct Settings {
    pub tls: Option<Tls>,
    pub idle_timeout: Option<Duration>,
    max_connections: usize,
}

impl Settings {
    pub fn read(options: &mut Options) -> weir_config::Result<Settings> {
        let tls = options.get("tls")?;
        // The node opens the socket.
        net::address(options.required("listen")?)?;
        Ok(Settings {
            tls,
            idle_timeout: options.get("idle-timeout")?,
            max_connections: options
                .get("max-connections")?
                .unwrap_or((crate::open_file_limit() / 2).min(10_000)),
        })
    }
}

/// Reads the limit on a message that may hold many events.
pub fn size_option(options: &mut Options, name: &'static str) -> weir_config::Result<usize> {
    let Some(node) = options.node(name)? else { return Ok(64 << 20) };
    match Size::from_node(node)?.0 as usize {
        // A message may have to become one dead letter.
        size if size <= Limits::WIDEST.event_size => Ok(size),
        _ => Err(node.place().error(format!("`{name}` can be 256MiB at most"))),
    }
}

/// A running listener.
pub struct Server {
    pub settings: Settings,
    pub context: Context,
    pub intake: Queue,
    long_frames: Semaphore,
    expansions: Semaphore,
    /// Connections wait for room in turn, or each bit of room would wake them all.
    line: tokio::sync::Mutex<()>,
}

/// One of the `max-connections`.
struct Seat {
    /// Since when its next frame has been awaited. Time in which weir does not read is left out.
    awaited_since: Mutex<Option<Instant>>,
    leave: CancellationToken,
}

/// The other end of a connection.
pub struct Peer {
    pub server: Arc<Server>,
    pub address: SocketAddr,
    /// The name in its certificate.
    pub name: Option<String>,
    /// For a connection that an earlier listener has passed on.
    pub unread: Option<Unread>,
    seat: Arc<Seat>,
}

impl Peer {
    /// Gives the connection to the listener that takes this one's place.
    pub fn pass_on(&self, socket: Socket, unread: Unread) {
        let (address, name) = (self.address, self.name.clone());
        self.server.context.door.pass_on(Passed { socket, address, name, unread });
    }

    /// Makes the connection read what has arrived, and close.
    pub fn leave(&self) -> &CancellationToken {
        &self.seat.leave
    }

    /// Says since when the sender has kept weir waiting, if it does.
    pub fn set_awaited(&self, since: Option<Instant>) {
        *self.seat.awaited_since.lock().unwrap() = since;
    }
}

/// What has been handed over for a sender that awaits an answer.
#[derive(Clone, Copy, Default)]
pub struct Receipt {
    mark: Mark,
    size: usize,
    has_letters: bool,
}

enum Arrival {
    New((TcpStream, SocketAddr)),
    Passed(Passed),
}

/// An IPv4 sender has the same address on an IPv6 socket as on any other.
pub fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

impl Server {
    pub fn new(settings: &Settings, context: Context, intake: Queue) -> Arc<Server> {
        Arc::new(Server {
            settings: settings.clone(),
            context,
            intake,
            long_frames: Semaphore::new(LONG_FRAMES),
            expansions: Semaphore::new(EXPANSIONS),
            line: tokio::sync::Mutex::new(()),
        })
    }

    /// Runs `receive` for each connection until the stop, and returns the address that it got.
    pub fn listen<F: Future<Output = ()> + Send + 'static>(
        self: Arc<Self>,
        receive: impl Fn(Peer, Socket) -> F + Clone + Send + 'static,
    ) -> anyhow::Result<SocketAddr> {
        let listener = TcpListener::from_std(self.context.door.socket()?)?;
        let address = listener.local_addr()?;
        self.context.tasks.clone().spawn(self.accept(listener, receive));
        Ok(address)
    }

    async fn accept<F: Future<Output = ()> + Send + 'static>(
        self: Arc<Self>,
        listener: TcpListener,
        receive: impl Fn(Peer, Socket) -> F + Clone + Send + 'static,
    ) {
        let (server, stop, mut seats) = (&self, &self.context.stop, Vec::new());
        let mut admit = move |arrival| {
            if matches!(arrival, Arrival::New(_)) && !server.make_room(&mut seats) {
                return;
            }
            let seat = Arc::new(Seat { awaited_since: None.into(), leave: stop.child_token() });
            seats.push(Arc::downgrade(&seat));
            let (own, receive) = (server.clone(), receive.clone());
            server.context.tasks.spawn(async move {
                let opened = match arrival {
                    Arrival::New((stream, from)) => own.open(seat, stream, canonical(from)).await,
                    Arrival::Passed(Passed { socket, address, name, unread }) => Some((
                        Peer { server: own, address, name, unread: Some(unread), seat },
                        socket,
                    )),
                };
                if let Some((peer, socket)) = opened {
                    receive(peer, socket).await;
                }
            });
        };
        let door = &self.context.door;
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                passed = door.arrival() => admit(Arrival::Passed(passed)),
                connection = net::accept(&listener) => admit(Arrival::New(connection)),
            }
        }
        if door.has_successor() {
            return;
        }
        // Those that wait to be accepted may have sent their events already.
        for _ in 0..self.settings.max_connections {
            match timeout(Duration::from_millis(1), net::accept(&listener)).await {
                Ok(connection) => admit(Arrival::New(connection)),
                Err(_) => break,
            }
        }
    }

    async fn open(
        self: Arc<Self>,
        seat: Arc<Seat>,
        stream: TcpStream,
        address: SocketAddr,
    ) -> Option<(Peer, Socket)> {
        // An answer is small, and its sender is waiting for it.
        let _ = stream.set_nodelay(true);
        match net::open(self.settings.tls.as_ref(), stream).await {
            Ok((socket, name)) => {
                Some((Peer { server: self, address, name, unread: None, seat }, socket))
            }
            Err(error) => {
                let message = format_args!("the TLS handshake with {address} failed: {error}");
                self.warn("failed_handshakes", message);
                None
            }
        }
    }

    /// Whether there is a seat for one more, if need be that of the sender who is idle longest.
    fn make_room(&self, seats: &mut Vec<Weak<Seat>>) -> bool {
        let (stage, most) = (&self.context.stage, self.settings.max_connections);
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
                stage.note("refused_connections", 1);
                let id = &stage.id;
                tracing::warn!("{id}: refusing connections past max-connections ({most})");
                false
            }
        }
    }

    /// Counts and logs a sender's fault.
    pub fn warn(&self, counter: &str, message: Arguments) {
        self.context.stage.note(counter, 1);
        tracing::warn!("{}: {message}", self.context.stage.id);
    }

    /// Waits for the right to hold expanded gzip.
    pub async fn expansion(&self) -> SemaphorePermit<'_> {
        self.expansions.acquire().await.expect("it is never closed")
    }

    /// Queues what has been collected and ended, and adds it to the receipt.
    pub fn hand_over(&self, collector: &mut Collector, receipt: &mut Receipt) {
        receipt.size += collector.size();
        let intake = collector.take(&self.context.stage);
        if !intake.failures.is_empty() {
            let mut step = Step::default();
            self.context.stage.fail_all(&intake.failures, &mut step);
            self.intake.store().submit(step);
            receipt.has_letters = true;
        }
        if !intake.batches.is_empty() {
            self.intake.push(intake.batches);
            receipt.mark = self.intake.end();
        }
    }

    /// Hands over a part of a long message, and waits until there is memory for the next. A full
    /// queue is no reason to wait, since the rest of the message is in memory already.
    pub async fn hand_over_part(&self, collector: &mut Collector, receipt: &mut Receipt) {
        self.hand_over(collector, receipt);
        self.intake.store().room().await;
        tokio::task::yield_now().await;
    }

    /// Waits until all that is on the receipt would survive a crash.
    pub async fn secured(&self, receipt: Receipt) {
        if receipt.has_letters {
            self.intake.store().commit(Step::default()).await;
        }
        self.intake.secured(receipt.mark, receipt.size < FEW_BYTES).await;
    }
}
