use super::{refuses, through, with_module};
use weir_test_support::{Scratch, Value, json, json_lines, until};

const FILTER: &str = r#"filter "./filter.wasm" id=it { label "héllo 🌊" }"#;

fn pipeline(language: &str) -> Scratch {
    with_module(language, "filter", &through(FILTER, ""))
}

fn doing(what: &str) -> Value {
    json!({"do": what})
}

pub fn options_arrive_and_a_wrong_one_is_shown_at_its_line(language: &str) {
    let scratch = pipeline(language);
    scratch.feed([doing("label")]);
    scratch.once().exits(0);
    assert_eq!(scratch.records("out.jsonl"), [json!({"do": "label", "label": "héllo 🌊"})]);
    refuses(&scratch, "filter \"./filter.wasm\" {\n    tick \"1s\"\n    label 5\n}", "weir.kdl:3:");
    refuses(&scratch, "filter \"./filter.wasm\"", "label");
}

pub fn events_are_dropped_edited_split_retagged_and_retimed_in_order(language: &str) {
    let scratch = with_module(language, "filter", &through(FILTER, "tag-key tag; time-key at"));
    let time = "2026-03-04T05:06:07.123456789Z";
    let events = [
        doing("drop"),
        json!({"do": "edit", "gone": 1, "status": 200, "last": true}),
        json!({"do": "split", "items": ["a", "b"]}),
        json!({"do": "split", "items": []}),
        doing("retag"),
        doing("time"),
        doing("nothing"),
    ];
    let timed = events.map(|mut event| {
        event["time"] = time.into();
        event
    });
    scratch.feed(timed);
    scratch.once().exits(0);

    let summary = |mut record: Value| {
        let fields = record.as_object_mut().unwrap();
        fields.shift_remove("time");
        let [tag, at] = ["tag", "at"].map(|key| fields.shift_remove(key).unwrap());
        format!("{} {} {record}", tag.as_str().unwrap(), at.as_str().unwrap())
    };
    let later = "2026-03-04T05:06:08.12345679Z";
    assert_eq!(
        scratch.records("out.jsonl").into_iter().map(summary).collect::<Vec<_>>(),
        [
            format!(r#"app {time} {{"do":"edit","status":"changed","last":true}}"#),
            format!(r#"app {time} {{"item":"a"}}"#),
            format!(r#"app {time} {{"item":"b"}}"#),
            format!(r#"new.app {time} {{"do":"retag"}}"#),
            format!(r#"app {later} {{"do":"time","seconds":1772600767,"nanoseconds":123456789}}"#),
            format!(r#"app {time} {{"do":"nothing"}}"#),
        ]
    );
}

pub fn a_rejected_or_failed_event_alone_becomes_a_dead_letter(language: &str) {
    let scratch = pipeline(language);
    scratch.feed(["global", "reject", "global", "fail", "global"].map(doing));
    scratch.once().exits(3);
    // A trap would have cost the instance, and the count with it.
    assert_eq!(scratch.records("out.jsonl"), [1, 3, 5].map(|n| json!({"do": "global", "seen": n})));
    let letters = scratch.dead_letters();
    let of_kind = |kind: &str| letters.iter().find(|letter| letter["kind"] == kind).unwrap();
    assert_eq!(letters.len(), 2);
    assert_eq!(of_kind("rejected")["record"], doing("reject"));
    assert_eq!(of_kind("rejected")["reason"], "not wanted");
    assert_eq!(of_kind("failed")["record"], doing("fail"));
    assert!(of_kind("failed")["reason"].as_str().unwrap().contains("boom"), "{letters:?}");
}

pub fn state_survives_a_restart_and_a_failed_event_leaves_none(language: &str) {
    let scratch = pipeline(language);
    scratch.feed(["fail", "state", "fail", "state", "fail"].map(doing));
    scratch.once().exits(3);
    scratch.feed([doing("state")]);
    scratch.once().exits(0);
    assert_eq!(scratch.records("out.jsonl"), [1, 2, 3].map(|n| json!({"do": "state", "total": n})));
}

pub fn ticks_emit_while_running_and_at_the_end_of_the_input(language: &str) {
    let every = |interval: &str| {
        let filter = format!("filter \"./filter.wasm\" {{ label x; tick \"{interval}\" }}");
        through(&filter, "tag-key tag")
    };
    let scratch = with_module(language, "filter", &every("1h"));
    scratch.feed([doing("arm")]);
    scratch.once().exits(0);
    scratch.write("weir.kdl", every("20ms"));
    let node = scratch.start();
    scratch.feed([doing("arm")]);
    let ticks = [true, false].map(|last| json!({"last": last, "tag": "ticked"}));
    assert_eq!(scratch.await_records("out.jsonl", 2), ticks);
    node.stop();
}

pub fn log_print_and_counters_reach_the_node_and_not_the_data(language: &str) {
    let scratch = pipeline(language);
    scratch.feed(["log", "log"].map(doing));
    let node = scratch.start();
    assert_eq!(scratch.await_records("out.jsonl", 2), ["log", "log"].map(doing));
    assert_eq!(node.stage("it")["module"]["metrics"], json!({"greetings": 4.0, "level": 1.5}));
    let log = json_lines(&scratch.weir(&["module", "logs", "it", "--json"]).exits(0));
    let count = |level: &str, text: &str| {
        log.iter().filter(|line| line["level"] == level && line["text"] == text).count()
    };
    assert_eq!(
        (count("warn", "logged"), count("info", "printed"), log.len()),
        (2, 2, 4),
        "{log:?}"
    );
    node.stop();
    assert_eq!(scratch.read("weir.out"), "");
}

pub fn untouched_json_comes_out_as_it_went_in(language: &str) {
    let many: String = (0..40).map(|n| format!("\"k{}\":{n},", 40 - n)).collect();
    let deep = format!("{}1.0{}", "[{\"a\":".repeat(40), "}]".repeat(40));
    let fields = [
        r#""max":18446744073709551615,"min":-9223372036854775808,"odd":9007199254740993"#.into(),
        r#""five":5.0,"zero":-0.0,"tenth":0.1,"time":1772600767123456789"#.into(),
        r#""text":"👩‍👩‍👧 é \"q\" \\ \n \u0000","🌊":"","":null"#.into(),
        r#""z":1,"10":2,"a":{"2":[],"1":{},"y":[5.0,null,false]},"2":3"#.into(),
        r#""__proto__":{"a":1},"constructor":2,"length":3"#.into(),
        format!(r#"{many}"deep":{deep},"long":"{}""#, "x".repeat(70_000)),
    ];
    let scratch = pipeline(language);
    let mut expected = vec!["{}".to_owned()];
    scratch.feed(["{}"]);
    for fields in fields {
        let [kept, open] = [format!("{{{fields}}}"), format!(r#"{{{fields},"do":"label""#)];
        scratch.feed([&kept, &format!("{open}}}")]);
        expected.extend([kept, format!(r#"{open},"label":"héllo 🌊"}}"#)]);
    }
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out.jsonl"), expected);
}

pub fn untouched_msgpack_keeps_its_bytes(language: &str) {
    let values = [
        "c40400ff80c1",       // binary
        "c4026869",           // binary that could be text
        "c400",               // no bytes
        "ca3dcccccd",         // a single-precision float
        "cb7ff8000000000001", // NaN, with a payload
        "cbfff0000000000000", // minus infinity
        "d30000000000000001", // 1, in more bytes than it needs
        "d90161",             // and text
        "d505abcd",           // an extension
        "82a162c401ffa16192ca40a00000cfffffffffffffffff",
    ];
    let probe = |id: &str| format!("filter \"./probe.wasm\" id={id}");
    let filters = [probe("plant"), FILTER.replace("héllo 🌊", "x"), probe("show")].join("\n");
    let scratch = with_module(language, "filter", &through(&filters, ""));
    scratch.add_guest("probe");
    let mut expected = Vec::new();
    for value in values {
        scratch.feed([json!({"plant": value}), json!({"plant": value, "do": "label"})]);
        expected.push(json!({"value": value}));
        expected.push(json!({"do": "a56c6162656c", "value": value, "label": "a178"}));
    }
    scratch.once().exits(0);
    assert_eq!(scratch.records("out.jsonl"), expected);
}

pub fn large_integers_are_read_exactly(language: &str) {
    let numbers =
        [0, -1, (1 << 53) - 1, 1 << 53, (1 << 53) + 2, -(1 << 53) - 2, i64::MAX - 1, i64::MIN];
    let scratch = pipeline(language);
    scratch.feed(numbers.map(|n| json!({"do": "big", "n": n})));
    scratch.once().exits(0);
    let expected = numbers.map(|n| json!({"do": "big", "n": n, "next": n + 1}));
    assert_eq!(scratch.records("out.jsonl"), expected);
}

/// The first half of the events lets a garbage collector settle. `WEIR_TEST_EVENTS` says how many
/// there are in all.
pub fn memory_is_flat_and_a_global_counter_is_never_reset(language: &str) {
    const CHUNK: u64 = 10_000;
    let total = std::env::var("WEIR_TEST_EVENTS").map_or(200_000, |count| count.parse().unwrap());
    let chunks = (total / CHUNK).max(2);
    let config = format!(
        r#"source tail {{ path "bulk.jsonl"; format json; tag bulk }}
        match bulk {{ output discard }}
        {}"#,
        through(FILTER, "")
    );
    let scratch = with_module(language, "filter", &config);
    let node = scratch.start();
    let mut halfway = 0;
    let memory = || node.stage("it")["module"]["memory_bytes"].as_u64().unwrap();
    for chunk in 1..=chunks {
        let line = |n| format!("{{\"do\":\"label\",\"n\":{n},\"text\":\"{n:0>150}\"}}\n");
        scratch.append(
            "bulk.jsonl",
            ((chunk - 1) * CHUNK..chunk * CHUNK).map(line).collect::<String>(),
        );
        if chunk % 10 == 0 || chunk == chunks / 2 || chunk == chunks {
            until("the events", || (node.stage("it")["out"] == chunk * CHUNK).then_some(()));
        }
        if chunk == chunks / 2 {
            halfway = memory();
        }
    }
    let end = memory();
    println!("{language}: {halfway} bytes halfway, {end} after {} events", chunks * CHUNK);
    // In the second half, even a small run's events are larger than this allowance.
    assert!(halfway > 0 && end <= halfway + (8 << 20), "it grew from {halfway} to {end} bytes");
    scratch.feed([doing("global")]);
    assert_eq!(scratch.await_records("out.jsonl", 1)[0]["seen"], chunks * CHUNK + 1);
    node.stop();
}
