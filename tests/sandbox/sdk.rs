//! The Rust SDK.

use crate::{add_guests, assert_reasons, pipeline};
use weir_test_support::{Scratch, Value, json};

fn kit(options: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        r#"source tail {{ path "in.jsonl"; format json; tag "t" }}
        filter "./kit.wasm" id=f {{ {options} }}
        match "t" {{ output file {{ path "out.jsonl" }} }}
        match "**" {{ output file {{ path "other.jsonl"; tag-key tag }} }}"#
    ));
    add_guests(&scratch);
    scratch
}

#[test]
fn a_filter_edits_splits_retags_drops_and_rejects() {
    let odd =
        r#""big":18446744073709551615,"low":-9223372036854775808,"f":5.0,"m":{"é":[null,{}]}"#;
    let double = format!(r#"{{"n":2,"do":"double",{odd}}}"#);
    let doubled = format!(r#"{{"n":4,{odd}}}"#);
    let cases: &[(&str, &[&str])] = &[
        (&double, &[&doubled]),
        (r#"{"do":"drop"}"#, &[]),
        (r#"{"do":"nest","a":{"z":1}}"#, &[r#"{"a":{"z":1,"b":{"c":true}}}"#]),
        (r#"{"do":"split","words":"a b"}"#, &[r#"{"word":"a"}"#, r#"{"word":"b"}"#]),
        (r#"{"do":"retag","to":"new"}"#, &[]),
        (r#"{"do":"replace","item":"x","prices":[1,2],"y":1}"#, &[r#"{"item":"x","total":3}"#]),
        (r#"{"do":"merge","item":"x","prices":[4]}"#, &[r#"{"item":"x","prices":[4],"total":4}"#]),
        (r#"{"do":"reject"}"#, &[]),
        (r#"{"do":"double","n":"2"}"#, &[]),
        (r#"{"do":"nest","a":1}"#, &[]),
        (r#"{"do":"merge","item":"x","prices":[1,"2"]}"#, &[]),
        (r#"{"do":"retag","to":"a\nb"}"#, &[]),
        ("{}", &["{}"]),
    ];
    let scratch = kit("");
    scratch
        .write("in.jsonl", cases.iter().map(|(line, _)| format!("{line}\n")).collect::<String>());
    scratch.once().exits(3);
    assert_eq!(
        scratch.lines("out.jsonl"),
        cases.iter().flat_map(|case| case.1.to_vec()).collect::<Vec<_>>()
    );
    assert_eq!(scratch.records("other.jsonl"), [json!({"to": "new", "tag": "new"})]);
    assert_reasons(
        &scratch,
        &["not wanted", "`n` is text, not an integer", "not a map", "`prices.1`", "tag"],
    );
    let letter = &scratch.dead_letters()[0];
    assert_eq!(
        (&letter["kind"], &letter["record"]),
        (&json!("rejected"), &json!({"do": "reject"}))
    );
}

#[test]
fn a_filter_sets_the_time() {
    let scratch = kit("");
    scratch.write("weir.kdl", scratch.read("weir.kdl").replace(r#""out.jsonl""#, r#""%t.jsonl""#));
    scratch.feed([json!({"do": "retime"})]);
    scratch.once().exits(0);
    assert_eq!(scratch.read("1700000000250.jsonl"), "{}\n");
}

fn count(then: &str) -> Value {
    json!({"do": "count", "then": then})
}

fn counts(records: Vec<Value>) -> Vec<u64> {
    records.iter().map(|record| record["count"].as_u64().unwrap()).collect()
}

#[test]
fn state_and_counters_forget_failed_events_and_state_survives_restarts() {
    let scratch = kit("");
    scratch.feed([count("")]);
    let node = scratch.start();
    scratch.await_lines("out.jsonl", 1);
    scratch.feed(["", "panic", "", "fail", ""].map(count));
    assert_eq!(counts(scratch.await_records("out.jsonl", 4)), [1, 2, 3, 4]);
    assert_eq!(node.stage("f")["module"]["metrics"], json!({"counted": 4.0, "latest": 4.0}));
    node.stop();
    scratch.feed([count("")]);
    scratch.once().exits(0);
    assert_eq!(counts(scratch.records("out.jsonl")), [1, 2, 3, 4, 5]);
}

#[test]
fn state_is_committed_with_its_events_across_kills() {
    let scratch = kit("");
    for round in 1..=5 {
        let node = scratch.start();
        scratch.feed(vec![count(""); 20_000]);
        scratch.await_lines("out.jsonl", (round - 1) * 20_000 + 1);
        node.kill();
    }
    scratch.once().exits(0);
    assert!(counts(scratch.records("out.jsonl")).into_iter().eq(1..=100_000));
}

#[test]
fn a_tick_emits_as_time_passes_and_at_the_end_of_the_input() {
    let scratch = kit(r#"report "50ms""#);
    scratch.feed([count("")]);
    let node = scratch.start();
    assert_eq!(scratch.await_records("other.jsonl", 1), [json!({"so_far": 1, "tag": "report"})]);
    node.stop();

    let scratch = kit(r#"report "1h""#);
    scratch.feed(["", ""].map(count));
    scratch.once().exits(0);
    assert_eq!(scratch.records("other.jsonl"), [json!({"so_far": 2, "tag": "report"})]);
}

/// The view copies runs of untouched fields, so keys and counts straddle msgpack's short forms.
#[test]
fn edits_of_random_records_leave_the_other_fields_as_they_were() {
    let key = |n: usize| "k".repeat(n);
    let (from, to, gone) = (key(31), key(32), key(2));
    let scratch = pipeline(&format!(
        "filter modify {{ rename {{ {from} {to} }}; copy {{ k new }}; set {{ kkk 1 }}; remove {gone} }}"
    ));
    let mut random = fastrand::Rng::with_seed(1);
    let values = [json!(null), json!(5.0), json!(u64::MAX), json!(key(300)), json!([{"k": []}])];
    let (mut input, mut expected) = (Vec::new(), Vec::new());
    for _ in 0..2000 {
        let mut record: serde_json::Map<String, Value> = (0..random.usize(..30))
            .map(|_| (key(random.usize(..36)), random.choice(&values).unwrap().clone()))
            .collect();
        input.push(Value::from(record.clone()));
        let moved = record.shift_remove(&from).map(|value| (to.clone(), value));
        let copied = record.get("k").map(|value| ("new".into(), value.clone()));
        record.extend(moved.into_iter().chain(copied).chain([(key(3), json!(1))]));
        record.shift_remove(&gone);
        expected.push(Value::from(record).to_string());
    }
    scratch.feed(input);
    scratch.once().exits(0);
    assert!(scratch.lines("out.jsonl") == expected);
}
