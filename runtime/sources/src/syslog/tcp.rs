//! The frames of one connection.

use super::Syslog;
use crate::listener::{Input, Peer, Receipt, Socket};
use std::sync::Arc;
use weir_event::Time;
use weir_event::format::Framer;

pub async fn receive(syslog: Arc<Syslog>, peer: Peer, socket: Socket) {
    let (server, mut input) = (&peer.server, Input::new(&peer, socket, true));
    let mut sender = syslog.sender(server, peer.address, peer.name.clone());
    let (mut collector, mut framer) = (syslog.collector(), Framer::new(syslog.max_frame_size));
    loop {
        let len = input.fill().await;
        let (mut rest, now) = (&input.buffer[..], Time::now());
        collector.expect(len + len / 2);
        // However the connection ends, what came before is kept.
        while let Some(frame) = framer.next(&mut rest, len == 0) {
            sender.collect(frame, now, &mut collector);
            if collector.is_full() {
                collector.end(&sender.stream);
                server.hand_over_part(&mut collector, &mut Receipt::default()).await;
            }
        }
        input.consume(input.buffer.len() - rest.len());
        collector.end(&sender.stream);
        server.hand_over(&mut collector, &mut Receipt::default());
        if len == 0 {
            return;
        }
    }
}
