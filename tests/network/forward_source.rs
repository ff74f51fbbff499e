//! `source forward`: the protocol, bad input and limits.

use crate::forward_peer::*;
use std::io::Read;
use std::net::Shutdown;
use weir_test_support::{Value, gzip, json, numbers};

#[track_caller]
fn assert_letters(letters: &[Value], expected: &[(&str, &str)]) {
    assert_eq!(letters.len(), expected.len(), "{letters:#?}");
    for (letter, (kind, words)) in letters.iter().zip(expected) {
        let reason = letter["reason"].as_str().unwrap();
        assert!(letter["kind"] == *kind && reason.contains(words), "{words}: {letter}");
    }
}

#[test]
fn every_mode_arrives_in_order_and_each_id_is_echoed_as_it_was_sent() {
    let scratch = to_file("forward", "");
    let node = scratch.start();
    let chunk = |id: &str| map([("chunk", id.into())]);
    let members = [gzip(&packed(6..7)), gzip(&packed(7..8))].concat();
    let stream = [
        pack(&list(["a".into(), event_time(), map([("n", 0.into())])])),
        pack(&list(["a".into(), event_time(), map([("n", 1.into())]), chunk("one\n")])),
        pack(&Pack::Nil),
        pack(&list(["b".into(), list([entry(2), entry(3)]), chunk("two")])),
        pack(&list(["a".into(), packed(4..5).into()])),
        // Older senders pack entries in a string.
        [&b"\x92\xa1a\xd9\x0f"[..], &packed(5..6)].concat(),
        pack(&list([
            "a".into(),
            members.into(),
            map([("compressed", "gzip".into()), ("chunk", "three".into())]),
        ])),
    ];
    let mut wire = Wire::to(&node);
    wire.0.get_ref().set_nodelay(true).unwrap();
    stream.concat().chunks(3).for_each(|piece| wire.write(piece));
    wire.0.get_ref().shutdown(Shutdown::Write).unwrap();
    let acks: Vec<_> = std::iter::from_fn(|| wire.receive()).collect();
    assert_eq!(acks, ["one\n", "two", "three"].map(|id| map([("ack", id.into())])));

    let event = |n| {
        let tag = if n == 2 || n == 3 { "b" } else { "a" };
        json!({"n": n, "tag": tag, "at": "2026-03-04T05:06:07.000000089Z"})
    };
    assert_eq!(scratch.await_records("out.jsonl", 8), (0..8).map(event).collect::<Vec<_>>());
}

#[test]
fn a_connection_that_starts_like_json_is_read_and_answered_in_json() {
    let scratch = to_file("forward", "");
    let node = scratch.start();
    let mut wire = Wire::to(&node);
    wire.write(b"[\"a\", 1772600767, {\"n\": 0}]\n[\"a\", oops]");
    wire.write(br#"["a", [[1772600767.5, {"n": 1}]], {"chunk": "id"}]"#);
    wire.0.get_ref().shutdown(Shutdown::Write).unwrap();
    let mut answer = String::new();
    wire.0.read_to_string(&mut answer).unwrap();
    assert_eq!(answer, r#"{"ack":"id"}"#);
    assert_eq!(numbers(&scratch.await_records("out.jsonl", 2)), [0, 1]);
    assert_eq!(scratch.dead_letters()[0]["record"]["msgpack"], r#"["a", oops]"#);
}

#[test]
fn what_is_acknowledged_survives_a_kill_whether_or_not_the_filters_have_taken_it() {
    for filter in ["", "filter (upload)absent"] {
        let scratch = to_file("forward", filter);
        for round in 0..3 {
            let node = scratch.start();
            let mut wire = Wire::to(&node);
            wire.deliver("a", packed(round * 30_000..(round + 1) * 30_000));
            wire.deliver("a", vec![0x01_u8]);
            node.kill();
        }
        scratch.write("weir.kdl", scratch.read("weir.kdl").replace("filter (upload)absent", ""));
        scratch.once().exits(0);
        assert!(numbers(&scratch.records("out.jsonl")).into_iter().eq(0..90_000));
        assert_eq!(scratch.dead_letters().len(), 3);
    }
}

#[test]
fn a_bad_entry_is_a_dead_letter_and_costs_its_neighbours_nothing() {
    let scratch = to_file("forward", "");
    scratch.append("weir.kdl", "\nlimits { max-event-size \"1KiB\" }");
    let node = scratch.start();
    let entries = [
        packed(0..1),
        pack(&list([event_time(), "text".into()])),
        pack(&list(["noon".into(), map([])])),
        pack(&list([event_time(), map([("a", "x".repeat(100_000).into())])])),
        b"\x92\x01\x84\xa1n\x01\x07\xa1\xe9\xa1k\x01\xa1k\x02".into(),
        packed(2..3),
        packed(3..4)[..12].into(),
    ];
    Wire::to(&node).deliver("a", entries.concat());
    let records = scratch.await_records("out.jsonl", 3);
    assert_eq!(numbers(&records), [0, 1, 2]);
    assert_eq!((&records[1]["7"], &records[1]["k"]), (&json!("\\xE9"), &json!([1, 2])));
    let expected = [
        ("unparsed", "not a map (from 127.0.0.1:"),
        ("unparsed", "time"),
        ("too-large", "max-event-size, and only its start is kept"),
        ("unparsed", "cut short"),
    ];
    assert_letters(&scratch.dead_letters(), &expected);
    let stage = node.await_stage("in", |stage| stage["out"] == 3);
    assert_eq!((&stage["in"], &stage["dead_letters"]), (&json!(7), &json!(4)));
}

#[test]
fn a_tag_outside_allow_tags_makes_dead_letters_which_a_replay_lets_in() {
    let scratch = to_file("forward", r#"allow-tags "app.** es.**"; tag "%{peer}.%{@tag}""#);
    let node = scratch.start();
    let mut wire = Wire::to(&node);
    for (tag, numbers) in [("app", 0..1), ("application", 1..3), ("es.a\nb", 3..4)] {
        wire.deliver(tag, packed(numbers));
    }
    let records = scratch.await_records("out.jsonl", 2);
    assert_eq!(numbers(&records), [0, 3]);
    assert_eq!(records[1]["tag"], "127.0.0.1.es.a_b");
    assert_letters(&scratch.dead_letters(), &[("rejected", "allow-tags"); 2]);
    scratch.weir(&["dead-letters", "replay", "--all"]).exits(0);
    assert_eq!(numbers(&scratch.await_records("out.jsonl", 4)), [0, 3, 1, 2]);
}

#[test]
fn a_message_that_cannot_be_read_gets_no_acknowledgement_and_ends_only_its_connection() {
    let scratch = to_file("forward", r#"max-message-size "1MiB""#);
    let node = scratch.start();
    let compressed = |bytes: Vec<u8>, name: &str| {
        let options = map([("compressed", name.into()), ("chunk", "id".into())]);
        pack(&list(["a".into(), bytes.into(), options]))
    };
    let cases = [
        (b"\x93\xa1a\xc6\x00\x20\x00\x00".to_vec(), ("too-large", "max-message-size")),
        (compressed(gzip(&vec![0; 8 << 20]), "gzip"), ("too-large", "max-message-size")),
        (compressed(gzip(&packed(0..9))[..30].into(), "gzip"), ("unparsed", "damaged")),
        (compressed(vec![1, 2], "zstd"), ("unparsed", "other than gzip")),
        (b"POST / HTTP/1.1\r\n\r\n".to_vec(), ("unparsed", "not the Forward protocol")),
        (b"\x16\x03\x01".to_vec(), ("unparsed", "no `tls`")),
    ];
    let mut patient = Wire::to(&node);
    for (count, (bytes, _)) in (1..).zip(&cases) {
        let mut wire = Wire::to(&node);
        wire.write(bytes);
        assert_eq!(wire.receive(), None);
        scratch.await_letters(count);
    }
    assert_letters(&scratch.dead_letters(), &cases.map(|(_, letter)| letter));
    patient.deliver("a", packed(0..1));
    assert_eq!(numbers(&scratch.await_records("out.jsonl", 1)), [0]);
}

#[test]
fn half_a_message_is_kept_unless_its_sender_will_send_it_again() {
    let scratch = to_file("forward", "");
    let node = scratch.start();
    let (mut careful, mut careless) = (Wire::to(&node), Wire::to(&node));
    careful.deliver("a", packed(0..1));
    careful.write(b"\x93\xa1a");
    careless.write(b"\x93\xa1b");
    node.stop();
    assert_letters(&scratch.dead_letters(), &[("unparsed", "in the middle of a message")]);
}

#[test]
fn nothing_is_taken_from_a_sender_that_skips_the_handshake() {
    let scratch = to_file("forward", r#"shared-key "secret""#);
    let node = scratch.start();
    let nonce = |wire: &mut Wire| wire.receive().unwrap()[1]["nonce"].to_string();
    let (mut check, mut wire) = (Wire::to(&node), Wire::to(&node));
    assert_ne!(nonce(&mut check), nonce(&mut wire));
    drop(check);
    wire.send(&list(["a".into(), packed(0..1).into(), map([("chunk", "id".into())])]));
    let pong = wire.receive().unwrap();
    assert_eq!((&pong[0], &pong[1]), (&"PONG".into(), &false.into()));
    assert_eq!(wire.receive(), None);
    let stage = node.stage("in");
    assert_eq!((&stage["in"], &stage["other"]["failed_handshakes"]), (&json!(0), &json!(1)));
}

#[test]
fn options_that_would_be_misread_are_refused() {
    for (options, words) in [
        (r#"allow-tags """#, "needs a pattern"),
        (r#"shared-key """#, "this secret is empty"),
        (r#"user name="a" password="b""#, "`shared-key` is needed"),
        (r#"tag "%{tenant}""#, "this tag can use only"),
        (r#"max-message-size "1GiB""#, "256MiB at most"),
    ] {
        to_file("forward", options).weir(&["check", "weir.kdl"]).fails(words);
    }
}
