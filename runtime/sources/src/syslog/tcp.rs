//! A task for each connection.

use super::{LAST_READS, Server};
use crate::net;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use weir_event::Time;
use weir_event::format::Framer;

/// A connection's reads grow and shrink within these sizes, so that an idle one costs little.
const READ_SIZES: (usize, usize) = (2 << 10, 128 << 10);
/// At a stop, a connection that is quiet for this long has nothing more to read.
const QUIET: Duration = Duration::from_millis(20);

pub async fn serve(server: Arc<Server>, listener: TcpListener) {
    let (context, most) = (&server.context, server.settings.max_connections);
    let slots = Arc::new(Semaphore::new(most.min(Semaphore::MAX_PERMITS)));
    let admit = |(stream, address)| {
        let Ok(slot) = slots.clone().try_acquire_owned() else {
            if context.stage.note("refused_connections", 1) {
                tracing::warn!(
                    "{}: refusing connections past max-connections ({most})",
                    context.stage.id
                );
            }
            return;
        };
        let server = server.clone();
        context.tasks.spawn(async move {
            receive(&server, stream, address).await;
            drop(slot);
        });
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

async fn receive(server: &Server, stream: TcpStream, address: SocketAddr) {
    let (settings, stage, stop) = (&server.settings, &server.context.stage, &server.context.stop);
    let (mut stream, name) = match net::open(settings.tls.as_ref(), stream).await {
        Ok(opened) => opened,
        Err(error) if stage.note("failed_handshakes", 1) => {
            return tracing::warn!(
                "{}: the TLS handshake with {address} failed: {error}",
                stage.id
            );
        }
        Err(_) => return,
    };
    let (mut sender, mut collector) = (server.sender(address, name), server.collector());
    let mut framer = Framer::new(settings.max_frame_size);
    let (mut buffer, mut size, mut deadline) = (Vec::new(), READ_SIZES.0, None);
    let mut stopped = std::pin::pin!(stop.cancelled());
    loop {
        buffer.shrink_to(2 * (buffer.len() + size));
        buffer.reserve(size);
        let mut limited = (&mut stream).take(size as u64);
        let read = match deadline {
            Some(deadline) if Instant::now() > deadline => None,
            Some(_) => timeout(QUIET, limited.read_buf(&mut buffer)).await.ok(),
            None => tokio::select! {
                biased;
                () = &mut stopped => {
                    deadline = Some(Instant::now() + LAST_READS);
                    continue;
                }
                read = async {
                    server.intake.intake_room(true).await;
                    tokio::select! {
                        read = limited.read_buf(&mut buffer) => Some(read),
                        () = idle(settings.idle_timeout) => None,
                    }
                } => read,
            },
        };
        // However the connection ends, what came before is kept.
        let len = read.and_then(Result::ok).unwrap_or(0);
        size = (2 * len).clamp(READ_SIZES.0, READ_SIZES.1);

        let (mut rest, now) = (&buffer[..], Time::now());
        collector.expect(len + len / 2);
        while let Some(frame) = framer.next(&mut rest, len == 0) {
            sender.collect(frame, now, &mut collector);
        }
        buffer.drain(..buffer.len() - rest.len());
        collector.end(&sender.stream);
        server.hand_over(&mut collector);
        if len == 0 {
            return;
        }
    }
}

async fn idle(limit: Option<Duration>) {
    match limit {
        Some(limit) => sleep(limit).await,
        None => std::future::pending().await,
    }
}
