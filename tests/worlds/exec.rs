//! Plain programs as filters.

use crate::{TAIL, assert_letters, folder, numbered};
use weir_test_support::{Scratch, has_problem, json, numbers, root, until};

const PROGRAM: &str = r#"module "./world_program.wasm""#;

/// To `out.jsonl` through `filter exec` with these children, with the time and tag as `@` and `#`.
fn pipeline(children: &str) -> Scratch {
    let block = format!(
        r##"match t {{
            filter exec {{ {children} }}
            output file {{ path "out.jsonl"; time-key "@"; tag-key "#" }}
        }}"##
    );
    let scratch = folder(&format!("{TAIL}\n{block}"), &["world_program", "push_one"]);
    scratch.write("copy.wasm", wat::parse_str(include_str!("copy.wat")).unwrap());
    scratch
}

const TIMES: [&str; 3] =
    ["2026-03-04T05:06:07Z", "2026-03-04T05:06:07.25Z", "2026-03-04T05:06:07.123456789Z"];

fn feed_times(scratch: &Scratch) {
    scratch.feed(TIMES.map(|time| json!({"time": time, "text": "a\tb\nc\\d é", "big": u64::MAX})));
}

/// The nanoseconds of each event's time.
fn fractions(scratch: &Scratch) -> Vec<i32> {
    let time = |record: &weir_test_support::Value| {
        let time: jiff::Timestamp = record["@"].as_str().unwrap().parse().unwrap();
        assert_eq!(time.as_second(), 1772600767);
        time.subsec_nanosecond()
    };
    scratch.records("out.jsonl").iter().map(time).collect()
}

#[test]
fn the_plain_program_configuration_runs() {
    let scratch = folder(&std::fs::read_to_string(root().join("conf/exec.kdl")).unwrap(), &[]);
    std::fs::copy(weir_test_support::guest("world_program"), scratch.path("stream_filter.wasm"))
        .unwrap();
    // This program needs to be told to write msgpack.
    let config = scratch.read("weir.kdl").replace("time-key time", "time-key time; args pack");
    scratch.write("weir.kdl", config);
    scratch.write("logs/a.jsonl", format!("{}\n", json!({"time": TIMES[1], "n": 1})));
    let line = r#"{"line":"{\"n\":1,\"time\":1772600767.25}"}"#;
    assert_eq!(
        scratch.once().exits(0),
        format!("2026-03-04 05:06:07.250000000 +0000 fuga: {line}\n")
    );
}

#[test]
fn values_times_and_tags_come_back_from_both_previews_in_every_format() {
    for module in [PROGRAM, r#"module "./copy.wasm""#] {
        for format in ["json", "msgpack", "tsv; in-keys text at big to; out-keys text at big to"] {
            let name = format.split(';').next().unwrap();
            let scratch = pipeline(&format!(
                "{module}; time-key at; tag-key to; in-format {name}; out-format {format}"
            ));
            feed_times(&scratch);
            scratch.once().exits(0);
            assert_eq!(fractions(&scratch), [0, 250_000_000, 123_456_789], "{format}");
            let record = &scratch.records("out.jsonl")[0];
            let big = if name == "tsv" { json!(u64::MAX.to_string()) } else { json!(u64::MAX) };
            assert_eq!((&record["text"], &record["big"]), (&json!("a\tb\nc\\d é"), &big));
            assert!(record["#"] == "t" && record.get("at").or(record.get("to")).is_none());
        }
    }
}

#[test]
fn a_program_can_set_the_time_and_tag_and_otherwise_they_are_the_batchs() {
    let scratch = pipeline(&format!(r#"{PROGRAM}; time-key at; args replace ".25" ".5""#));
    feed_times(&scratch);
    scratch.once().exits(0);
    assert_eq!(fractions(&scratch), [0, 500_000_000, 123_456_789]);

    let scratch = pipeline(&format!(r#"{PROGRAM}; tag-key to; args replace "\"t\"" "\"u\"""#));
    feed_times(&scratch);
    scratch.once().exits(0);
    assert_eq!(fractions(&scratch), [0; 3]);
    assert!(scratch.records("out.jsonl").iter().all(|record| record["#"] == "u"));
}

#[test]
fn a_failed_batch_is_halved_down_to_the_events_that_are_to_blame() {
    let scratch = pipeline(&format!(r#"{PROGRAM}; sandbox {{ memory "32MiB"; timeout "500ms" }}"#));
    for (at, word) in (0..).step_by(4).zip(["fail", "garble", "spin"]) {
        scratch.feed(numbered(at..at + 4).chain([json!({"do": word})]));
    }
    scratch.feed(numbered(12..20));
    scratch.once().exits(3);
    assert_eq!(numbers(&scratch.records("out.jsonl")), Vec::from_iter(0..20));
    assert_letters(
        &scratch,
        &[
            ("failed", "it was told to fail (it exited with a failure)"),
            ("failed", "in the line \"not a record\""),
            ("failed", "longer than its timeout"),
        ],
    );
}

#[test]
fn output_past_the_limit_is_a_failure_even_if_the_program_ignores_that() {
    let scratch = pipeline(&format!(r#"{PROGRAM}; sandbox {{ memory "32MiB"; timeout "60s" }}"#));
    scratch.feed([json!({"do": "flood"})]);
    scratch.once().exits(3);
    assert_letters(&scratch, &[("failed", "larger than a quarter")]);
}

#[test]
fn pushes_under_load_lose_nothing() {
    let scratch = pipeline(r#"module (upload)program; args replace "\"old\"" "\"new\"""#);
    let push = |file| scratch.weir(&["module", "push", "program", file]);
    let node = scratch.start();
    node.await_stage("t/exec", has_problem("it has no version"));
    push("push_one.wasm").fails("not a plain program");
    let mut next = 0;
    for (file, word) in [("world_program.wasm", "new"), ("copy.wasm", "old")].repeat(2) {
        std::thread::scope(|scope| {
            let pushing = scope.spawn(|| push(file).exits(0));
            until("the push", || {
                scratch.feed((next..next + 20).map(|n| json!({"n": n, "by": "old"})));
                next += 20;
                pushing.is_finished().then_some(())
            });
        });
        scratch.feed([json!({"n": next, "by": "old"})]);
        next += 1;
        assert_eq!(scratch.await_records("out.jsonl", next as usize).last().unwrap()["by"], word);
    }
    assert!(scratch.weir(&["module", "logs", "program"]).exits(0).contains("bytes"));
    node.stop();
    assert_eq!(numbers(&scratch.records("out.jsonl")), Vec::from_iter(0..next));
}

#[test]
fn check_says_what_is_wrong() {
    for (children, words) in [
        ("", "`module` is needed"),
        ("module cat", "takes a file"),
        (r#"module "./push_one.wasm""#, "not a plain program"),
        (r#"module "./copy.wasm" sha256=abc"#, "sha256 is"),
        (r#"module "./copy.wasm"; in-format tsv"#, "`in-keys` is needed"),
        (r#"module "./copy.wasm"; out-keys a"#, "only for `out-format tsv`"),
        (r#"module "./copy.wasm"; in-fromat json"#, "did you mean `in-format`"),
        (r#"module "./copy.wasm"; sandbox { allow-stdout }"#, "carries its events"),
    ] {
        pipeline(children).weir(&["check", "weir.kdl"]).fails(words);
    }
    let scratch = folder(r#"filter "./world_program.wasm""#, &["world_program"]);
    scratch.weir(&["check", "weir.kdl"]).fails("runs under `filter exec`");
}
