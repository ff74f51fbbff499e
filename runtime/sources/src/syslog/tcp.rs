//! The frames of one connection.

use super::Syslog;
use crate::door::Unread;
use crate::listener::{Input, Peer, Receipt, Socket};
use std::sync::Arc;
use weir_event::Time;
use weir_event::format::Framer;
use weir_event::text::Decoder;

pub async fn receive(syslog: Arc<Syslog>, mut peer: Peer, socket: Socket) {
    let Unread { bytes, framer } = peer.unread.take().unwrap_or_default();
    let (server, mut input) = (&peer.server, Input::new(&peer, socket, true));
    let mut sender = syslog.sender(server, peer.address, peer.name.clone());
    let mut framer = framer.unwrap_or_else(|| Framer::new(syslog.max_frame_size));
    let mut collector = syslog.collector();
    input.buffer = bytes;
    loop {
        let Some(len) = input.fill_or_pass().await else {
            return peer
                .pass_on(input.stream, Unread { bytes: input.buffer, framer: Some(framer) });
        };
        let (mut rest, now) = (&input.buffer[..], Time::now());
        let mut decoder = Decoder::new(rest);
        collector.expect(len + len / 2);
        // However the connection ends, what came before is kept.
        while let Some(frame) = framer.next(&mut rest, len == 0) {
            sender.collect(frame, &mut decoder, now, &mut collector);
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
