use super::broker::{SHARED, latin1};
use super::{await_count, numbered, numbers, repeats, writer};
use weir_test_support::{Value, json};

fn values(topic: &str) -> Vec<Value> {
    SHARED.consume(topic).iter().map(|message| message["value"].clone()).collect()
}

#[test]
fn each_format_is_what_kafkas_own_client_reads() {
    let line = r#"{"message":"é","time":"2024-05-06T07:08:09.5Z"}"#;
    let msgpack = b"\x93\xa7app.log\xd7\x00\x66\x38\x81\xd9\x1d\xcd\x65\x00\
        \x82\xa7message\xa2\xc3\xa9\xa4time\xb62024-05-06T07:08:09.5Z";
    let keyed = r#"{"message":"é","time":"2024-05-06T07:08:09.5Z","tag":"app.log"}"#;
    let cases: [(&str, &[u8]); 5] = [
        ("", line.as_bytes()),
        ("format text; compression gzip", "é".as_bytes()),
        ("format msgpack; compression zstd", msgpack),
        ("tag-key tag; compression snappy", keyed.as_bytes()),
        ("compression none", line.as_bytes()),
    ];
    SHARED.create("formats", 1);
    for (options, _) in cases {
        let scratch = writer(&SHARED.plain, "formats", options);
        scratch.write("in.jsonl", line);
        scratch.once().exits(0);
    }
    assert_eq!(values("formats"), cases.map(|(_, value)| latin1(value)));
    // A message with the event's time would be past the topic's retention already.
    let year_2025 = 1_735_689_600_000;
    assert!(SHARED.consume("formats").iter().all(|it| it["time"].as_u64().unwrap() > year_2025));
}

#[test]
fn a_record_without_a_time_gets_the_events() {
    SHARED.create("timed", 1);
    let scratch = writer(&SHARED.plain, "timed", "");
    super::edit(&scratch, "format json", "format json; time-key at");
    scratch.write("in.jsonl", "{\"at\":1714979289}\n{\"at\":1714979289,\"time\":\"noon\"}\n");
    scratch.once().exits(0);
    let added = json!({"at": 1714979289, "time": "2024-05-06T07:08:09Z"});
    assert_eq!(SHARED.records("timed"), [added, json!({"at": 1714979289, "time": "noon"})]);
}

#[test]
fn a_key_keeps_its_order_in_the_partition_that_java_would_choose() {
    SHARED.create("keyed", 5);
    let scratch = writer(&SHARED.plain, "keyed", r#"key "%{user.id}""#);
    let line = |n| format!("{}\n", json!({"n": n, "user": {"id": n % 37}}));
    scratch.write("in.jsonl", (0..2000).map(line).collect::<String>());
    scratch.once().exits(0);
    let (messages, all) = (SHARED.consume("keyed"), numbers(&SHARED.records("keyed")));
    assert!(messages.iter().all(|message| message["partition"] == message["home"]));
    assert_eq!(messages.iter().filter(|message| message["key"] == "36").count(), 54);
    assert!((0..37).all(|user| all.iter().filter(|&n| n % 37 == user).is_sorted()));
    assert_eq!(repeats(all, 2000), Some(0));
}

#[test]
fn only_the_message_that_is_too_large_becomes_a_dead_letter() {
    SHARED.create_with("small", 1, json!({"max.message.bytes": 4000}));
    let scratch = writer(&SHARED.plain, "small", "compression none");
    scratch.write("in.jsonl", numbered(0..10).collect::<String>());
    scratch.append("in.jsonl", format!("{}\n", json!({"large": "x".repeat(5000)})));
    scratch.append("in.jsonl", numbered(10..20).collect::<String>());
    scratch.once().exits(3);
    assert_eq!(repeats(numbers(&SHARED.records("small")), 20), Some(0));
    let [letter] = &scratch.dead_letters()[..] else { panic!("{:?}", scratch.dead_letters()) };
    assert_eq!(
        (&letter["kind"], &letter["record"]["large"]),
        (&json!("refused"), &json!("x".repeat(5000)))
    );
    assert!(letter["reason"].as_str().unwrap().contains("too large"), "{letter}");
}

#[test]
fn a_compacted_topic_refuses_messages_without_keys() {
    SHARED.create_with("compacted", 1, json!({"cleanup.policy": "compact"}));
    let scratch = writer(&SHARED.plain, "compacted", "");
    scratch.write("in.jsonl", numbered(0..50).collect::<String>());
    scratch.once().exits(3);
    assert_eq!(scratch.dead_letters().len(), 50);
}

#[test]
fn an_event_that_names_a_wrong_topic_does_not_hold_up_the_others() {
    SHARED.create("team-a", 1);
    let scratch = writer(&SHARED.plain, "team-%{team}", "");
    let line = |(n, team)| format!("{}\n", json!({"n": n, "team": team}));
    let teams = ["a", "absent", "no good\0", "a"];
    scratch.write("in.jsonl", teams.into_iter().enumerate().map(line).collect::<String>());
    scratch.once().exits(3);
    assert_eq!(numbers(&SHARED.records("team-a")), [0, 3]);
    let refused: Vec<_> = scratch.dead_letters().iter().map(|it| it["record"].clone()).collect();
    assert_eq!(numbers(&refused), [1, 2]);
}

#[test]
fn events_wait_for_a_configured_topic_that_is_missing() {
    let scratch = writer(&SHARED.plain, "late", "");
    scratch.write("in.jsonl", numbered(0..100).collect::<String>());
    let node = scratch.start();
    node.await_problem("kafka", "Unknown topic");
    SHARED.create("late", 1);
    await_count(&node, "out", 100);
    assert_eq!(numbers(&SHARED.records("late")), Vec::from_iter(0..100));
    assert_eq!(node.stage("kafka")["dead_letters"], 0);
}
