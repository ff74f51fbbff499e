//! Datagrams that are gathered into batches.

use crate::syslog_to_file;
use std::net::UdpSocket;

#[test]
fn datagrams_of_senders_that_take_turns_keep_their_order_and_their_peer() {
    let scratch = syslog_to_file("transport udp");
    let node = scratch.start();
    let (address, peers) = (node.address("in"), ["127.0.0.1", "127.0.0.2", "127.0.0.3"]);
    let senders = peers.map(|own| UdpSocket::bind((own, 0)).unwrap());
    // Each round fits in the smallest socket buffer.
    for round in 1..=3 {
        for n in 60 * (round - 1)..60 * round {
            senders[n / 2 % 3].send_to(n.to_string().as_bytes(), &address).unwrap();
        }
        for (n, record) in scratch.await_records("out.jsonl", 60 * round).iter().enumerate() {
            assert_eq!(record["message"], n.to_string());
            assert_eq!(record["peer"], peers[n / 2 % 3]);
        }
    }
}
