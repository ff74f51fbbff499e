//! One message in each datagram.

use super::{Sender, Syslog};
use crate::collector::Collector;
use crate::listener::{LAST_READS, Receipt, Server};
use rustix::net::sockopt;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;
use tokio::net::UdpSocket;
use weir_event::Time;
use weir_event::format::Frame;

/// The kernel drops what does not fit in this, so it has to outlast a burst.
const SOCKET_BUFFER: usize = 16 << 20;
const GATHERED: usize = 128 << 10;

pub fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = std::net::UdpSocket::bind(address)?;
    // Only a privileged process may pass `net.core.rmem_max`.
    sockopt::set_socket_recv_buffer_size_force(&socket, SOCKET_BUFFER)
        .or_else(|_| sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER))?;
    socket.set_nonblocking(true)?;
    UdpSocket::from_std(socket)
}

pub async fn serve(syslog: Arc<Syslog>, server: Arc<Server>, socket: UdpSocket) {
    let (mut collector, mut buffer) = (syslog.collector(), vec![0; 1 << 16]);
    let ready = async || {
        server.intake.intake_room(false).await;
        tokio::task::yield_now().await;
        socket.readable().await
    };
    while server.context.stop.run_until_cancelled(ready()).await.is_some() {
        gather(&syslog, &server, &socket, &mut buffer, &mut collector);
    }
    let deadline = Instant::now() + LAST_READS;
    while gather(&syslog, &server, &socket, &mut buffer, &mut collector)
        && Instant::now() < deadline
    {}
}

/// Queues the datagrams that have arrived, and says whether there may be more.
fn gather(
    syslog: &Syslog,
    server: &Server,
    socket: &UdpSocket,
    buffer: &mut [u8],
    collector: &mut Collector,
) -> bool {
    let (now, limit) = (Time::now(), syslog.max_frame_size);
    let (mut latest, mut size) = (None::<(SocketAddr, Sender)>, 0);
    while size < GATHERED
        && let Ok((len, address)) = socket.try_recv_from(buffer)
    {
        if let Some((_, other)) = latest.take_if(|(other, _)| *other != address) {
            collector.end(&other.stream);
        }
        let (_, sender) =
            latest.get_or_insert_with(|| (address, syslog.sender(server, address, None)));
        sender.collect(Frame::of_datagram(&buffer[..len], limit), now, collector);
        size += len + 64;
    }
    if let Some((_, sender)) = latest {
        collector.end(&sender.stream);
    }
    server.hand_over(collector, &mut Receipt::default());
    size >= GATHERED
}
