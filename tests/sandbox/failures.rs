//! What a misbehaving filter costs.

use crate::{add_guests, assert_reasons, hostile, pipeline};
use weir_test_support::{Scratch, Value, json, json_lines};

fn good(numbers: std::ops::Range<u64>) -> Vec<Value> {
    numbers.map(|n| json!({"n": n})).collect()
}

fn module_log(scratch: &Scratch) -> Vec<String> {
    let lines = json_lines(&scratch.weir(&["module", "logs", "f", "--json"]).exits(0));
    lines.iter().map(|line| line["text"].as_str().unwrap().to_owned()).collect()
}

/// Runs each action between good events, and checks that it costs that event alone.
fn each_costs_one_event(sandbox: &str, cases: &[(&str, &str, &str)]) {
    let scratch = hostile(&format!("sandbox {{ memory \"32MiB\"; {sandbox} }}"));
    let bad: Vec<_> =
        cases.iter().map(|(action, with, _)| json!({"do": action, "with": with})).collect();
    for (n, event) in (0..).zip(&bad) {
        scratch.feed(good(10 * n..10 * n + 10).into_iter().chain([event.clone()]));
    }
    let count = 10 * cases.len() as u64 + 10;
    scratch.feed(good(count - 10..count));
    let node = scratch.start();
    assert_eq!(scratch.await_records("out.jsonl", count as usize), good(0..count));
    assert!(node.peak_mebibytes() < 160, "{} MiB", node.peak_mebibytes());
    node.stop();
    assert_reasons(&scratch, &cases.iter().map(|case| case.2).collect::<Vec<_>>());
    let letters = scratch.dead_letters();
    assert!(letters.iter().all(|letter| letter["kind"] == "failed" && letter["stage"] == "f"));
    assert!(letters.iter().map(|letter| &letter["record"]).eq(&bad));
}

#[test]
fn an_event_that_takes_too_long_costs_only_itself() {
    let late = "longer than its timeout of 300ms";
    each_costs_one_event(
        r#"timeout "300ms""#,
        &[("loop", "", late), ("sleep", "", late), ("doze", "", late)],
    );
}

#[test]
fn an_event_that_traps_or_takes_too_much_costs_only_itself() {
    each_costs_one_event(
        r#"timeout "60s"; max-state "1MiB"; allow-read ".""#,
        &[
            ("panic", "", "I give up"),
            ("exit", "", "it called exit"),
            ("allocate", "", "more than its 32 MiB of memory"),
            ("split", "", "more than its 32 MiB of memory"),
            ("recurse", "", "call stack exhausted"),
            ("log-huge", "", "more data than a quarter of its memory"),
            ("state-flood", "", "larger than its max-state"),
            ("handle-flood", "", "more than 256 files, sockets and other handles"),
            ("open-flood", "weir.kdl", "more than 256 files, sockets and other handles"),
            ("random", "1000000", "exceeds limit 65536"),
        ],
    );
}

#[test]
fn a_forged_reply_costs_only_its_event() {
    let invalid = "its reply is not valid";
    let mut cases = [
        "garbage",
        "cut-short",
        "not-a-map",
        "bad-text",
        "number-key",
        "same-keys",
        "false-count",
        "bad-time",
        "deep",
        "long",
        "long-tag",
        "escape-tag",
        "no-batch",
        "no-event",
        "twice",
    ]
    .map(|tag| (tag, invalid))
    .to_vec();
    cases.extend([("huge", "a quarter of"), ("many", "a quarter of"), ("long-reason", "rrr…")]);
    let scratch = Scratch::new(
        r#"source tail { path "in.jsonl"; format json; tag "in" }
        match "in" { output reroute { tag "%{do}" } }
        match "**" {
            filter "./forger.wasm" { sandbox { memory "64MiB"; timeout "60s" } }
            output file { path "out.jsonl" }
        }"#,
    );
    add_guests(&scratch);
    for (n, (tag, _)) in cases.iter().enumerate() {
        scratch.feed([json!({"do": tag}), json!({"n": n})]);
    }
    scratch.once().exits(3);
    assert_eq!(scratch.records("out.jsonl"), good(0..cases.len() as u64));
    assert_reasons(&scratch, &cases.iter().map(|case| case.1).collect::<Vec<_>>());
    let letters = scratch.dead_letters();
    assert!(letters.iter().all(|letter| letter["reason"].as_str().unwrap().len() < 2100));
}

#[test]
fn good_events_pass_after_thousands_of_panics() {
    let scratch = hostile("");
    scratch
        .feed(good(0..1).into_iter().chain(vec![json!({"do": "panic"}); 2000]).chain(good(1..100)));
    let ran = scratch.once();
    assert!(ran.stderr.lines().count() < 2000, "the log is not limited");
    ran.exits(3);
    assert_eq!(scratch.records("out.jsonl"), good(0..100));
    assert_eq!(scratch.dead_letters().len(), 2000);
}

#[test]
fn a_leak_is_blamed_on_no_event() {
    let scratch = hostile(r#"sandbox { memory "16MiB"; timeout "60s" }"#);
    scratch.feed((0..200).map(|n| json!({"do": "leak", "n": n})));
    scratch.once().exits(0);
    assert!(
        scratch.records("out.jsonl").iter().map(|record| record["n"].as_u64().unwrap()).eq(0..200)
    );
}

#[test]
fn events_that_are_too_slow_only_together_all_pass() {
    let scratch = hostile(r#"sandbox { timeout "1s" }"#);
    scratch.feed((0..500).map(|n| json!({"do": "work", "with": "1", "n": n})));
    let ran = scratch.once();
    assert!(ran.stderr.contains("longer than its timeout"), "{ran:#?}");
    ran.exits(0);
    let records = scratch.records("out.jsonl");
    assert!(records.iter().map(|record| record["n"].as_u64().unwrap()).eq(0..500));
}

#[test]
fn waiting_for_a_share_of_the_processors_does_not_count_against_the_timeout() {
    let scratch = Scratch::new(
        r#"source tail { path "in.jsonl"; format json; tag "t" }
        tenant slow match="t" {
            limits { cpu 0.02; memory "64MiB"; disk "64MiB"; when-full wait }
            filter "./hostile.wasm"
            output file { path "out.jsonl" }
        }"#,
    );
    add_guests(&scratch);
    scratch.feed([json!({"do": "work", "with": "50"})]);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out.jsonl").len(), 1);
}

#[test]
fn a_loop_holds_up_neither_other_sources_nor_status_nor_a_stop() {
    let scratch = Scratch::new(
        r#"source tail id=a { path "in.jsonl"; format json; tag "a"
            filter "./hostile.wasm" id=f { sandbox { timeout "1s" } }
        }
        source tail id=b { path "other.jsonl"; format json; tag "b"; filter static { fields { } } }
        match "**" { output file { path "out.jsonl" } }"#,
    );
    add_guests(&scratch);
    scratch.feed(vec![json!({"do": "loop"}); 1000]);
    let node = scratch.start();
    node.await_stage("f", |stage| {
        stage["problem"].as_str().is_some_and(|text| text.contains("timeout"))
    });
    scratch.write("other.jsonl", "{\"n\":0}\n");
    assert_eq!(scratch.await_records("out.jsonl", 1), good(0..1));
    node.stop();

    scratch.write("weir.kdl", scratch.read("weir.kdl").replace(r#"filter "./hostile"#, "// "));
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out.jsonl").len() + scratch.dead_letters().len(), 1001);
}

#[test]
fn a_module_that_hangs_in_shutdown_does_not_hold_up_a_stop() {
    for action in ["loop", "sleep"] {
        hostile(&format!(r#"on-shutdown {action}; sandbox {{ timeout "1h" }}"#)).start().stop();
    }
}

#[test]
fn a_module_that_misbehaves_in_configure_is_refused() {
    for (action, timeout, words) in [
        ("loop", "300ms", "longer than its timeout"),
        ("sleep", "300ms", "longer than its timeout"),
        ("allocate", "60s", "more than its 16 MiB"),
        ("panic", "60s", "I give up"),
        ("state-flood", "60s", "state cannot be changed in configure"),
    ] {
        let options =
            format!(r#"on-configure {action}; sandbox {{ memory "16MiB"; timeout "{timeout}" }}"#);
        hostile(&options).weir(&["check", "weir.kdl"]).fails(words);
    }
}

#[test]
fn a_broken_module_is_suspended_and_its_events_wait() {
    for (option, words) in [("broken-by", "passed before"), ("stalled-by", "cannot start")] {
        let scratch = hostile(&format!(r#"{option} "flag"; sandbox {{ allow-read "." }}"#));
        scratch.feed(good(0..1));
        let node = scratch.start();
        scratch.await_lines("out.jsonl", 1);
        scratch.write("flag", "");
        scratch.feed([json!({"do": "panic"})].into_iter().chain(good(1..50)));
        node.await_stage("f", |stage| {
            stage["problem"].as_str().is_some_and(|text| text.contains(words))
        });
        assert_eq!((scratch.lines("out.jsonl").len(), scratch.dead_letters().len()), (1, 0));

        std::fs::remove_file(scratch.path("flag")).unwrap();
        assert_eq!(scratch.await_records("out.jsonl", 50), good(0..50));
        node.await_stage("f", |stage| stage["problem"].is_null());
        assert_reasons(&scratch, &["I give up"]);
    }
}

#[test]
fn a_failing_or_endless_tick_is_reported_and_events_still_pass() {
    for (action, words) in [("panic", "I give up"), ("loop", "timeout"), ("emit", "never stops")] {
        let scratch = hostile(&format!(r#"on-tick {action}; sandbox {{ timeout "300ms" }}"#));
        scratch.feed(good(0..5));
        scratch.once().fails(words);
        let records = scratch.records("out.jsonl").into_iter();
        assert_eq!(records.filter(|record| *record != json!({})).collect::<Vec<_>>(), good(0..5));
    }
}

#[test]
fn floods_of_log_lines_and_metric_names_are_bounded() {
    let scratch = hostile(r#"sandbox { timeout "60s" }"#);
    scratch.feed(["log-flood", "print-flood", "metric-flood"].map(|action| json!({"do": action})));
    scratch.feed([json!({"do": "panic"})]);
    let start = std::time::Instant::now();
    let node = scratch.start();
    let stage = node.await_stage("f", |stage| stage["dead_letters_kept"] == 1);
    assert_eq!(stage["module"]["metrics"].as_object().unwrap().len(), 100);
    let log = module_log(&scratch);
    assert!(log.iter().all(|line| line.len() < 1100) && log.concat().len() <= 64 << 10);
    assert!(log.iter().any(|line| line.contains("hostile::give_up")), "no backtrace: {log:#?}");
    assert!(scratch.lines("weir.log").len() as u64 <= 130 + 11 * start.elapsed().as_secs());
}

#[test]
fn terminal_escapes_reach_no_terminal() {
    let scratch = hostile("");
    let escape = "\u{1b}[2J\u{9b}0m\r\u{7}";
    let actions = ["log", "print", "complain", "count", "panic"];
    scratch.feed(actions.map(|action| json!({"do": action, "with": escape})));
    let node = scratch.start();
    let stage = node.await_stage("f", |stage| stage["dead_letters_kept"] == 1);
    assert_eq!(stage["module"]["metrics"], json!({}));
    let commands: [&[&str]; 3] = [&["module", "logs", "f"], &["dead-letters", "list"], &["status"]];
    let shown = commands.map(|command| scratch.weir(command).exits(0)).concat();
    node.stop();
    for text in [shown, scratch.read("weir.log")] {
        assert!(text.contains("\\u001b[2J"), "{text}");
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    assert_eq!(scratch.read("weir.out"), "");
}

#[test]
fn a_long_string_and_zero_bytes_pass_under_default_limits() {
    let scratch = pipeline(r#"filter "./kit.wasm"; filter static { fields { z 0 } }"#);
    let texts = ["x".repeat(1 << 20), "\0".into(), "y".repeat((4 << 20) - 100), "".into()];
    scratch.feed(texts.iter().map(|text| json!({"n": 0, "text": text})));
    scratch.once().exits(0);
    assert!(
        scratch.records("out.jsonl") == texts.map(|text| json!({"n": 0, "text": text, "z": 0}))
    );
}

#[test]
fn memory_stays_flat_over_ten_million_events() {
    let scratch = Scratch::new(
        r#"source tail { path "in.jsonl"; format json; tag "t" }
        match "t" { filter static id=f { fields { b 2 }; sandbox { memory "16MiB" } }; output discard }"#,
    );
    let (node, million) = (scratch.start(), "{\"a\":1}\n".repeat(1_000_000));
    let peaks: Vec<u64> = (1..=10)
        .map(|round| {
            scratch.append("in.jsonl", &million);
            let total = Some(round * 1_000_000);
            let stage = node.await_stage("f", |stage| stage["out"].as_u64() >= total);
            assert_eq!(stage["out"].as_u64(), total);
            node.peak_mebibytes()
        })
        .collect();
    assert!(peaks[9] <= peaks[1] + 16, "{peaks:?}");
    assert_eq!(module_log(&scratch), [""; 0]);
}
