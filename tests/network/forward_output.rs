//! `output forward`, against another node and against servers that misbehave.

use crate::forward_peer::*;
use std::collections::BTreeSet;
use std::net::TcpListener;
use std::ops::Range;
use weir_test_support::{Scratch, json_lines, listen, numbers, until};

fn lines(numbers: Range<u64>) -> String {
    numbers.map(|n| format!("{{\"n\":{n},\"kind\":\"k{}\"}}\n", n % 2)).collect()
}

/// A node that forwards `in.jsonl` through the output `out`, with tags that alternate.
fn sender(address: &str, options: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source tail {{ path "in.jsonl"; format json; tag "%{{kind}}" }}
           match {{ output forward id=out {{ endpoint "{address}"; {options} }} }}"#
    ))
}

fn accept(listener: &TcpListener) -> Wire {
    Wire::new(until("a connection", || listener.accept().ok()).0)
}

/// The numbers in a packed message.
fn unpack(message: &Pack) -> Vec<u64> {
    let mut bytes = message[1].as_slice().unwrap();
    let entries = std::iter::from_fn(|| rmpv::decode::read_value(&mut bytes).ok());
    let numbers: Vec<_> = entries.map(|entry| entry[1]["n"].as_u64().unwrap()).collect();
    assert_eq!(message[2]["size"].as_u64(), Some(numbers.len() as u64));
    numbers
}

fn acknowledge(wire: &mut Wire) -> Vec<u64> {
    let message = wire.receive().unwrap();
    wire.send(&map([("ack", message[2]["chunk"].clone())]));
    unpack(&message)
}

#[test]
fn nothing_is_lost_when_either_side_is_stopped_or_killed_mid_stream() {
    const ROUND: u64 = 25_000;
    let address = free_address();
    let config = |text: &str| Scratch::new(&text.replace("127.0.0.1:24224", &address));
    let far = config(include_str!("../../conf/forward/aggregator.kdl"));
    let near =
        config(&include_str!("../../conf/forward/edge.kdl").replace("edge-data", "weir-data"));
    let size = || far.path("out/app.web.jsonl").metadata().map_or(0, |file| file.len());
    let (mut client, mut server) = (near.start(), far.start());
    for round in 0..6 {
        let before = size();
        near.append("logs/a.jsonl", lines(2 * round * ROUND..(2 * round + 1) * ROUND));
        until("events to flow", || (size() > before).then_some(()));
        let more =
            || near.append("logs/a.jsonl", lines((2 * round + 1) * ROUND..(2 * round + 2) * ROUND));
        if round % 3 == 0 {
            client.kill();
            more();
            client = near.start();
        } else {
            if round % 3 == 1 {
                server.kill()
            } else {
                server.stop()
            }
            more();
            server = far.start();
        }
    }
    let last = format!("{{\"n\":{},", 12 * ROUND - 1);
    until("the backlog to drain", || far.read("out/app.web.jsonl").contains(&last).then_some(()));
    client.stop();
    server.stop();
    let (all, mut seen) = (numbers(&far.records("out/app.web.jsonl")), BTreeSet::new());
    assert!(all.iter().copied().filter(|n| seen.insert(*n)).eq(0..12 * ROUND));
    println!("{} of {} events came twice", all.len() - seen.len(), seen.len());
}

#[test]
fn tls_a_shared_key_a_user_and_gzip_go_together_and_the_certificate_makes_the_tag() {
    let far = to_file(
        "forward",
        r#"shared-key "key"; user name="a" password="1"; user name="b" password="2"
           tag "%{client_name}.%{@tag}"
           tls { cert "localhost.pem"; key "localhost.key"; client-ca "acme.pem" }"#,
    );
    let options = r#"shared-key "key"; user name="b" password="2"; compress gzip
        tls { ca "localhost.pem"; server-name localhost; cert "acme.pem"; key "acme.key" }"#;
    let near = Scratch::new("");
    ["localhost", "acme"].iter().for_each(|name| certify(name, &[&near, &far]));
    let server = far.start();
    let config = sender(&server.address("in"), options).read("weir.kdl");
    near.write(
        "in.jsonl",
        r#"{"kind":"k","client_name":"other","time":"2026-03-04T05:06:07.000000089Z"}"#,
    );
    near.append("in.jsonl", format!("\n{}", lines(0..5000)));
    for (right, wrong, words) in [
        (r#"shared-key "key""#, r#"shared-key "other""#, "the shared key is wrong"),
        (r#"password="2""#, r#"password="1""#, "the user or the password is wrong"),
        (r#"shared-key "key"; user name="b" password="2";"#, "", "asks for a `shared-key`"),
        ("server-name localhost", "server-name elsewhere", "certificate"),
    ] {
        near.write("weir.kdl", config.replace(right, wrong));
        near.start().await_problem("out", words);
    }
    assert_eq!(server.stage("in")["in"], 0);
    near.write("weir.kdl", config);
    near.once().exits(0);
    let records = far.await_records("out.jsonl", 5001);
    assert!(records[0]["tag"] == "acme.k" && records[0]["at"] == records[0]["time"]);
    assert!(numbers(&records[1..]).into_iter().eq(0..5000));
}

#[test]
fn events_are_sent_again_until_their_own_acknowledgement_comes() {
    let (listener, address) = listen();
    let near = sender(&address, "");
    near.write("in.jsonl", lines(0..1));
    let node = near.start();
    assert_eq!(unpack(&accept(&listener).receive().unwrap()), [0]);
    let mut wire = accept(&listener);
    assert_eq!(unpack(&wire.receive().unwrap()), [0]);
    wire.send(&map([("ack", "another".into())]));
    assert_eq!(node.await_problem("out", "not an acknowledgement")["out"], 0);
    assert_eq!(acknowledge(&mut accept(&listener)), [0]);
    node.await_stage("out", |stage| stage["out"] == 1 && stage["problem"].is_null());
}

#[test]
fn a_server_that_closes_after_each_message_gets_each_once() {
    let (listener, address) = listen();
    let near = sender(&address, "");
    near.write("in.jsonl", lines(0..4));
    let node = near.start();
    for n in 0..5 {
        if n == 4 {
            near.append("in.jsonl", lines(4..5));
        }
        assert_eq!(acknowledge(&mut accept(&listener)), [n]);
    }
    let stage = node.await_stage("out", |stage| stage["out"] == 5);
    assert!(stage["other"]["retries"].is_null(), "{stage}");
}

#[test]
fn a_silent_server_gives_way_to_the_next_endpoint_and_does_not_hold_up_a_stop() {
    let ((silent, first), (listener, second)) = (listen(), listen());
    let near = sender(&first, "");
    near.append("weir.kdl", "\nshutdown-timeout \"1s\"");
    near.write("in.jsonl", lines(0..1));
    let node = near.start();
    let mut held = accept(&silent);
    held.receive().unwrap();
    node.stop();

    let config = sender(&first, &format!(r#"endpoint "{second}"; timeout "1s""#));
    near.write("weir.kdl", config.read("weir.kdl"));
    let _node = near.start();
    assert_eq!(unpack(&accept(&listener).receive().unwrap()), [0]);
    assert!(near.read("weir.log").contains("no acknowledgement within 1s"));
}

#[test]
fn without_acknowledgements_a_closed_connection_is_noticed_before_the_next_write() {
    let (listener, address) = listen();
    let near = sender(&address, "require-ack #false");
    let _node = near.start();
    for n in 0..3 {
        near.append("in.jsonl", lines(n..n + 1));
        let message = accept(&listener).receive().unwrap();
        assert!(unpack(&message) == [n] && message[2]["chunk"].is_nil());
    }
}

#[test]
fn a_relay_whose_queues_are_full_stops_acknowledging_and_loses_nothing() {
    let address = free_address();
    let relay = Scratch::new(&format!(
        r#"source forward id=in {{ listen "127.0.0.1:0"; queue {{ max-size "64KiB" }} }}
           match {{ output forward {{ endpoint "{address}"; queue {{ max-size "64KiB" }} }} }}"#
    ));
    let node = relay.start();
    let mut wire = Wire::to(&node);
    let sending = std::thread::spawn(move || {
        (0..100).for_each(|part| wire.deliver("a", packed(part * 1000..(part + 1) * 1000)))
    });
    node.await_stage("in", |stage| stage["held_bytes"].as_u64() >= Some(64 << 10));
    assert!(!sending.is_finished());
    let far = to_file("forward", "");
    far.write("weir.kdl", far.read("weir.kdl").replace("127.0.0.1:0", &address));
    let _server = far.start();
    sending.join().unwrap();
    let lines = far.await_lines("out.jsonl", 100_000).join("\n");
    assert!(numbers(&json_lines(&lines)).into_iter().eq(0..100_000));
}
