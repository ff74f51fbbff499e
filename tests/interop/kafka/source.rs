use super::broker::SHARED;
use super::{await_all, await_count, edit, numbered, numbers, reader, writer};
use weir_test_support::{Scratch, json, until};

#[test]
fn the_shortest_configuration_copies_one_topic_to_another() {
    SHARED.create("raw-logs", 1);
    SHARED.create("clean-logs", 1);
    let record = r#"{"time":"2024-05-06T07:08:09Z","big":18446744073709551615,"float":5.0}"#;
    SHARED.produce("raw-logs", [record]);
    let config = r#"
        source kafka { brokers "127.0.0.1:9092"; topic raw-logs; group weir; format json; tag "app.kafka" }
        match "**" {
            output kafka { brokers "127.0.0.1:9092"; topic clean-logs }
        }"#;
    Scratch::new(&config.replace("127.0.0.1:9092", &SHARED.plain)).once().exits(0);
    assert_eq!(SHARED.consume("clean-logs")[0]["value"], record);
}

#[test]
fn a_text_message_is_one_event_with_the_messages_time_and_its_topic_in_the_tag() {
    SHARED.create("texts", 1);
    SHARED.create("texts.more", 2);
    let time = 4_000_000_123_u64 + 1_700_000_000_000;
    let values = json!(["one\r\n", null, "", "two\n  lines", "caf\u{e9}"]);
    SHARED.produce_with("texts", json!({"values": values, "time": time}));
    SHARED.produce_with("texts.more", json!({"values": ["three"], "time": time}));
    let scratch = reader(&SHARED.plain, "texts", r#"topic texts.more; tag "in.*""#);
    scratch.once().exits(0);
    let event = |message, tag| json!({"message": message, "@time": "2023-12-31T05:20:00.123Z", "@tag": tag});
    let texts = ["one", "two\n  lines", "caf\u{fffd}"].map(|text| event(text, "in.texts"));
    let expected = [&texts[..], &[event("three", "in.texts.more")]].concat();
    assert_eq!(scratch.records("out.jsonl"), expected);
}

#[test]
fn once_goes_on_where_the_group_was_and_leaves_out_aborted_messages() {
    SHARED.create("resumed", 3);
    let scratch = reader(&SHARED.plain, "resumed", "format json");
    scratch.once().exits(0);
    SHARED.produce("resumed", numbered(0..500));
    scratch.once().exits(0);
    assert_eq!(SHARED.offsets("resumed").iter().sum::<u64>(), 500);
    for (numbers, commit) in [(900..950, false), (500..600, true)] {
        let values = Vec::from_iter(numbered(numbers));
        SHARED.produce_with("resumed", json!({"values": values, "commit": commit}));
    }
    // The offsets are the group's, so another folder will do.
    let other = reader(&SHARED.plain, "resumed", "format json");
    until("the transaction's end", || {
        other.once().exits(0);
        (other.lines("out.jsonl").len() >= 100).then_some(())
    });
    assert_eq!(await_all(&[&scratch, &other], 600), 0);
}

#[test]
fn msgpack_carries_tags_times_and_values_between_nodes() {
    SHARED.create("packed", 1);
    let edge = writer(&SHARED.plain, "packed", "format msgpack");
    edit(&edge, "tag app.log", r#"tag "app.%{kind}""#);
    let lines = [
        r#"{"kind":"a","time":"2024-05-06T07:08:09.123456789Z","big":18446744073709551615"#,
        r#"{"kind":"b","time":"2001-02-03T04:05:06Z","nested":{"float":5.0,"list":[null]}"#,
    ];
    edge.write("in.jsonl", lines.map(|line| format!("{line}}}\n")).concat());
    edge.once().exits(0);
    let bare = json!({"values": ["\u{81}\u{a1}n\u{1}"], "time": 1_700_000_000_000_u64});
    SHARED.produce_with("packed", bare);
    let worker = reader(&SHARED.plain, "packed", r#"format msgpack; tag "bare.%{n}""#);
    worker.once().exits(0);
    let expected = [
        format!(r#"{},"@time":"2024-05-06T07:08:09.123456789Z","@tag":"app.a"}}"#, lines[0]),
        format!(r#"{},"@time":"2001-02-03T04:05:06Z","@tag":"app.b"}}"#, lines[1]),
        r#"{"n":1,"@time":"2023-11-14T22:13:20Z","@tag":"bare.1"}"#.into(),
    ];
    assert_eq!(worker.lines("out.jsonl"), expected);
}

#[test]
fn a_carried_tag_outside_allow_tags_and_a_message_past_the_limit_are_dead_letters() {
    SHARED.create("tagged", 1);
    let event = |tag: u8, n: u8| vec![0x93, 0xa1, tag, 0x01, 0x81, 0xa1, b'n', n];
    let large = [&b"\x93\xa1a\x01\x81\xa1n\xdb\0\x02\0\0"[..], &[b'x'; 0x20000]].concat();
    let two = [event(b'a', 3), event(b'a', 4)].concat();
    SHARED.produce("tagged", [event(b'a', 0), event(b'b', 1), large, two, event(b'a', 2)]);
    let scratch = reader(&SHARED.plain, "tagged", "format msgpack; allow-tags a");
    scratch.append("weir.kdl", "\nlimits { max-event-size \"4KiB\"; }");
    scratch.once().exits(3);
    assert_eq!(numbers(&scratch.records("out.jsonl")), [0, 2]);
    let kinds: Vec<_> = scratch.dead_letters().iter().map(|it| it["kind"].clone()).collect();
    assert_eq!(kinds, ["rejected", "too-large", "unparsed"]);
}

#[test]
fn messages_in_another_format_are_kept_whole_and_can_be_replayed() {
    SHARED.create("mixed", 1);
    let packed = b"\x93\xa1t\xce\x66\x38\x81\xd9\x81\xa1n\x01";
    SHARED.produce("mixed", [&b"{\"n\":0}"[..], packed, b"n=2", b"\xc1"]);
    let scratch = reader(&SHARED.plain, "mixed", "format json;");
    scratch.once().exits(3);
    let letters = scratch.dead_letters();
    assert_eq!(letters.len(), 3);
    for offset in 1..4 {
        let place = format!("(mixed/0, offset {offset})");
        assert!(letters.iter().any(|it| it["reason"].as_str().unwrap().ends_with(&place)));
    }
    for (old, new, count) in [("json;", "msgpack;", 2), ("msgpack;", "logfmt;", 3)] {
        edit(&scratch, old, new);
        let node = scratch.start();
        scratch.weir(&["dead-letters", "replay", "--all"]).exits(0);
        scratch.await_lines("out.jsonl", count);
        node.stop();
    }
    let records = scratch.records("out.jsonl");
    assert_eq!(numbers(&records[..2]), [0, 1]);
    assert_eq!((&records[1]["@tag"], &records[2]["n"]), (&json!("t"), &json!("2")));
}

#[test]
fn start_end_skips_only_what_came_before_the_first_start() {
    SHARED.create("recent", 2);
    SHARED.produce("recent", numbered(100..110));
    let scratch = reader(&SHARED.plain, "recent", "format json; start end");
    let node = scratch.start();
    SHARED.await_committed("recent", 10);
    node.kill();
    SHARED.produce("recent", numbered(0..10));
    let _node = scratch.start();
    assert_eq!(await_all(&[&scratch], 10), 0);
}

#[test]
fn a_missing_topic_is_a_problem_until_it_is_there() {
    let scratch = reader(&SHARED.plain, "awaited", "format json");
    let node = scratch.start();
    node.await_problem("kafka", "Unknown topic");
    SHARED.create("awaited", 1);
    SHARED.produce("awaited", numbered(0..3));
    await_all(&[&scratch], 3);
    node.await_stage("kafka", |stage| stage["problem"].is_null());
}

#[test]
fn a_member_that_joins_or_stops_makes_nothing_repeat() {
    SHARED.create("handed", 4);
    let [first, second] = [(); 2].map(|()| reader(&SHARED.plain, "handed", "format json"));
    let node = first.start();
    SHARED.produce("handed", numbered(0..4000));
    await_count(&node, "in", 1);
    let other = second.start();
    SHARED.await_members("handed", 2);
    SHARED.produce("handed", numbered(4000..8000));
    await_count(&other, "in", 1);
    node.stop();
    SHARED.produce("handed", numbered(8000..12_000));
    assert_eq!(await_all(&[&first, &second], 12_000), 0);
}

#[test]
fn a_member_that_cannot_commit_moves_no_offset_and_does_not_hold_up_its_group() {
    const COUNT: usize = 60_000;
    SHARED.create("held", 2);
    SHARED.produce("held", numbered(0..COUNT));
    // Events wait in the first step until the module is pushed.
    let held = reader(&SHARED.plain, "held", "format json; filter (upload)gate");
    let node = held.start();
    await_count(&node, "in", 1);
    let free = reader(&SHARED.plain, "held", "format json");
    let _other = free.start();
    SHARED.await_committed("held", COUNT / 2);
    assert_eq!(SHARED.offsets("held"), [COUNT as u64 / 2]);

    held.add_guest("push_one");
    held.weir(&["module", "push", "gate", "push_one.wasm"]).exits(0);
    await_all(&[&held, &free], COUNT);
    SHARED.await_committed("held", COUNT);
}
