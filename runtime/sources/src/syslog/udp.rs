//! One message in each datagram.

use super::{Sender, Syslog};
use crate::collector::Collector;
use crate::listener::{LAST_READS, Receipt, Server};
use rustix::net::sockopt;
use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use weir_event::Time;
use weir_event::format::Frame;
use weir_event::text::Decoder;

/// The kernel drops what does not fit in this, so it has to outlast a burst.
const SOCKET_BUFFER: usize = 16 << 20;
const GATHERED: usize = 128 << 10;
/// Batches that are not full are handed over this far apart, since each wakes the whole pipeline.
const PAUSE: Duration = Duration::from_millis(2);
/// A socket with a buffer of this size can be left unread for the pause.
const ROOMY: usize = 8 << 20;
const REMEMBERED_SENDERS: usize = 4096;

pub fn prepare(socket: UdpSocket) -> io::Result<UdpSocket> {
    // Only a privileged process may pass `net.core.rmem_max`.
    sockopt::set_socket_recv_buffer_size_force(&socket, SOCKET_BUFFER)
        .or_else(|_| sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER))?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

pub async fn serve(syslog: Arc<Syslog>, server: Arc<Server>, socket: UdpSocket) {
    let mut receiver = Receiver {
        syslog: &syslog,
        server: &server,
        socket: &socket,
        buffer: vec![0; 1 << 16],
        collector: syslog.collector(),
        size: 0,
        latest: None,
        others: HashMap::new(),
    };
    let is_roomy = sockopt::socket_recv_buffer_size(&socket).is_ok_and(|size| size >= ROOMY);
    let (mut watch, mut due) = (Watch { socket: &socket, registration: None }, Instant::now());
    let batches = async {
        loop {
            server.intake.intake_room(false).await;
            tokio::task::yield_now().await;
            while !receiver.gather() {
                if receiver.size == 0 {
                    watch.arrival().await;
                } else if Instant::now() >= due {
                    break;
                } else if is_roomy {
                    watch.pause_until(due).await;
                } else {
                    let _ = timeout_at(due, watch.arrival()).await;
                }
            }
            receiver.hand_over();
            due = Instant::now() + PAUSE;
        }
    };
    server.context.stop.run_until_cancelled(batches).await;
    receiver.hand_over();
    if server.context.door.has_successor() {
        return;
    }
    let deadline = Instant::now() + LAST_READS;
    loop {
        let is_full = receiver.gather();
        receiver.hand_over();
        if !is_full || Instant::now() >= deadline {
            return;
        }
    }
}

/// Waits for datagrams. While the executor watches a socket, each one wakes a thread, even if no
/// task waits for it. So the watch is ended for a pause.
struct Watch<'a> {
    socket: &'a UdpSocket,
    registration: Option<AsyncFd<BorrowedFd<'a>>>,
}

impl Watch<'_> {
    /// The socket must have been read until it was empty.
    async fn arrival(&mut self) {
        if self.registration.is_none() {
            let socket = self.socket.as_fd();
            // SAFETY: the descriptor is borrowed for as long as it is registered, so it stays open.
            let registered = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) };
            self.registration = registered.ok();
        }
        match &self.registration {
            Some(socket) => _ = socket.readable().await.map(|mut ready| ready.clear_ready()),
            // The kernel is short of memory, which may pass.
            None => sleep(PAUSE).await,
        }
    }

    async fn pause_until(&mut self, due: Instant) {
        self.registration = None;
        sleep_until(due).await;
    }
}

struct Receiver<'a> {
    syslog: &'a Syslog,
    server: &'a Server,
    socket: &'a UdpSocket,
    buffer: Vec<u8>,
    collector: Collector,
    /// About how many bytes have been gathered.
    size: usize,
    /// The sender of the latest datagram, and those before it.
    latest: Option<(SocketAddr, Sender)>,
    others: HashMap<SocketAddr, Sender>,
}

impl Receiver<'_> {
    /// Collects the datagrams that have arrived, and says whether it stopped with enough of them.
    fn gather(&mut self) -> bool {
        let (now, limit) = (Time::now(), self.syslog.max_frame_size);
        while self.size < GATHERED
            && let Ok((len, address)) = self.socket.recv_from(&mut self.buffer)
        {
            if let Some((from, other)) = self.latest.take_if(|(from, _)| *from != address) {
                self.collector.end(&other.stream);
                if self.others.len() == REMEMBERED_SENDERS {
                    self.others.clear();
                }
                self.others.insert(from, other);
            }
            let (_, sender) = self.latest.get_or_insert_with(|| {
                let known = self.others.remove(&address);
                (address, known.unwrap_or_else(|| self.syslog.sender(self.server, address, None)))
            });
            let bytes = &self.buffer[..len];
            // This spares the buffer its first several steps of growth.
            self.collector.expect(len + 512);
            let frame = Frame::of_datagram(bytes, limit);
            sender.collect(frame, &mut Decoder::new(bytes), now, &mut self.collector);
            self.size += len + 64;
        }
        self.size >= GATHERED
    }

    fn hand_over(&mut self) {
        if let Some((_, sender)) = &self.latest {
            self.collector.end(&sender.stream);
        }
        self.server.hand_over(&mut self.collector, &mut Receipt::default());
        self.size = 0;
    }
}
