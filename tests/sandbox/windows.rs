//! The built-in filters that keep state: `aggregate`, `throttle` and `dedupe`.

use crate::builtin::check;
use crate::{assert_reasons, pipeline};
use std::collections::BTreeMap;
use weir_test_support::{Scratch, Value, json};

const START: u64 = 1_700_000_000;
/// Shows each result's window.
const SHOW: &str = r#"filter modify { set { at "%s" } }"#;

#[test]
fn aggregate_counts_and_sums_by_key_and_window() {
    let sum = "aggregate { wait \"1h\"; sum a }; filter modify { remove count }";
    let timed = |text: &str| text.replace('{', "{'time':1700000000,");
    check(&[
        (
            &format!(
                r#"aggregate {{ window "10s"; wait "1h"; by host s.c; count requests; sum bytes }}; {SHOW}"#
            ),
            "{'time':1700000000,'host':'a','bytes':1} | {'time':1700000010,'host':'a','bytes':2} | \
             {'time':1700000009.999,'host':'a','bytes':'4'} | {'time':1700000001,'s':{'c':200},'bytes':'-'}",
            "{'host':'a','requests':2,'bytes':5,'at':'1700000000'} | {'host':'a','requests':1,'bytes':2,'at':'1700000010'} | \
             {'s':{'c':200},'requests':1,'bytes':0,'at':'1700000000'}",
        ),
        ("aggregate", &timed("{'a':1} | {'a':2}"), "{'count':2}"),
        (sum, &timed("{'a':9223372036854775807} | {'a':2}"), "{'a':9223372036854775809}"),
        (sum, &timed("{'a':-5} | {'a':null} | {'a':2}"), "{'a':-3}"),
        (sum, &timed("{'a':0.5} | {'a':'1.5'} | {'a':3}"), "{'a':5.0}"),
        (r##"aggregate { by #""x.y""# }"##, "{'x.y':1}", "{'x.y':1,'count':1}"),
        (
            r#"aggregate id=a { by a }; filter aggregate id=b { count kinds; sum count }"#,
            &timed("{'a':1} | {'a':2} | {'a':1}"),
            "{'kinds':2,'count':3}",
        ),
    ]);
}

/// Adds events, and adds what they should come to, by window and key, to `totals`.
fn feed_random(scratch: &Scratch, seed: u64, totals: &mut BTreeMap<(String, u64), (u64, u64)>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let event = |_| {
        let (time, key, bytes) =
            (START + random.u64(..100), random.u64(..1500), random.u64(..1000));
        let total = totals.entry(((time / 10 * 10).to_string(), key)).or_default();
        *total = (total.0 + 1, total.1 + bytes);
        json!({"time": time, "key": key, "bytes": bytes})
    };
    scratch.feed((0..10_000).map(event));
}

fn totals_of(records: &[Value]) -> BTreeMap<(String, u64), (u64, u64)> {
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    for record in records {
        let number = |key: &str| record[key].as_u64().unwrap();
        let total =
            totals.entry((record["at"].as_str().unwrap().into(), number("key"))).or_default();
        *total = (total.0 + number("count"), total.1 + number("bytes"));
    }
    totals
}

fn by_key(sandbox: &str) -> Scratch {
    let options = r#"window "10s"; wait "1h"; by key; sum bytes"#;
    pipeline(&format!(
        r#"filter aggregate id=f {{ {options}; sandbox {{ timeout "60s"; {sandbox} }} }}; {SHOW}"#
    ))
}

#[test]
fn aggregate_keeps_its_windows_whole_across_stops_and_kills() {
    let (scratch, mut totals) = (by_key(""), BTreeMap::new());
    for round in 0..4 {
        let node = scratch.start();
        feed_random(&scratch, round, &mut totals);
        node.await_stage("f", |stage| stage["dropped"].as_u64() > Some(0));
        if round % 2 == 0 { node.stop() } else { node.kill() }
    }
    scratch.once().exits(0);
    scratch.once().exits(0);
    let records = scratch.records("out.jsonl");
    assert!(records.len() == totals.len() && totals_of(&records) == totals);
}

#[test]
fn aggregate_with_a_full_state_emits_parts_that_add_up() {
    for size in ["16KiB", "10B"] {
        let (scratch, mut totals) = (by_key(&format!("max-state \"{size}\"")), BTreeMap::new());
        feed_random(&scratch, 0, &mut totals);
        scratch.once().exits(0);
        let records = scratch.records("out.jsonl");
        assert!(records.len() > totals.len() && totals_of(&records) == totals);
    }
}

#[test]
fn aggregate_closes_past_and_future_windows_on_a_running_node() {
    let scratch = pipeline(r#"filter aggregate id=f { window "100ms"; wait "100ms" }"#);
    scratch.feed([json!({"time": START}), json!({"time": 4_000_000_000u64})]);
    let node = scratch.start();
    assert_eq!(scratch.await_records("out.jsonl", 2), vec![json!({"count": 1}); 2]);
    assert_eq!(node.stage("f")["module"]["state_bytes"], 0);
}

#[test]
fn aggregate_emits_an_open_window_as_it_was_counted_after_its_options_change() {
    let scratch = pipeline(r#"filter aggregate id=f { wait "1h"; by a; sum b }"#);
    let event = json!({"time": START, "a": 1, "b": 2});
    scratch.feed([event.clone()]);
    let node = scratch.start();
    node.await_stage("f", |stage| stage["dropped"] == 1);
    node.stop();
    scratch.write("weir.kdl", scratch.read("weir.kdl").replace("by a; sum b", "by b; count n"));
    scratch.feed([event]);
    scratch.once().exits(0);
    assert_eq!(
        scratch.records("out.jsonl"),
        [json!({"a": 1, "count": 1, "b": 2}), json!({"b": 2, "n": 1})]
    );
}

/// Feeds events by their second and key, each in a run of its own, and checks which pass.
#[track_caller]
fn passes(filter: &str, runs: &[&[(u64, &str, bool)]]) -> Scratch {
    let (scratch, mut expected) = (pipeline(&format!("filter {filter}")), Vec::new());
    let event = |(second, key, _): &(u64, &str, bool)| match *key {
        "" => json!({"time": START + second}),
        key => json!({"time": START + second, "key": key}),
    };
    for run in runs {
        scratch.feed(run.iter().map(event));
        expected.extend(run.iter().filter(|case| case.2).map(event));
        assert!(matches!(scratch.once().code, Some(0 | 3)));
        assert_eq!(scratch.records("out.jsonl"), expected);
    }
    scratch
}

#[test]
fn throttle_limits_each_key_in_each_window_across_restarts() {
    let first = [(0, "a", true), (1, "a", true), (2, "a", false), (2, "b", true), (10, "a", true)];
    let second = [(9, "a", false), (3, "b", true), (3, "b", false), (11, "a", true), (0, "", true)];
    assert_reasons(
        &passes(r#"throttle { limit 2; window "10s"; by key }"#, &[&first, &second]),
        &[],
    );
    let run = [(0, "a", true), (0, "b", false), (1, "a", true)];
    assert_reasons(
        &passes("throttle { limit 1; excess reject }", &[&run]),
        &["its window has had 1"],
    );
}

#[test]
fn dedupe_drops_repeats_within_its_window_across_restarts() {
    let first = [(20, "a", true), (29, "a", false), (29, "b", true), (0, "", true), (0, "", true)];
    let second = [(15, "a", false), (30, "b", false), (30, "a", true), (31, "a", false)];
    passes(r#"dedupe { window "10s"; by key }"#, &[&first, &second]);
    passes("dedupe", &[&[(0, "a", true), (0, "a", false), (1, "a", true), (0, "b", true)]]);
}

#[test]
fn dedupe_with_a_full_state_forgets_its_oldest_keys() {
    let run = [(0, "a", true), (0, "b", true), (0, "c", true), (0, "c", false), (0, "a", true)];
    passes(r#"dedupe { sandbox { max-state "320B" } }"#, &[&run]);
}

#[test]
fn each_tag_is_kept_apart() {
    for filter in ["dedupe", "throttle { limit 1 }", "aggregate"] {
        let scratch = Scratch::new(&format!(
            r#"source tail id=a {{ path "a"; format json; tag a }}
            source tail id=b {{ path "b"; format json; tag b }}
            filter {filter}
            match "*" {{ output file {{ path "%{{@tag}}.out" }} }}"#
        ));
        for name in ["a", "b"] {
            scratch.write(name, format!("{{\"time\":{START}}}\n").repeat(2));
        }
        scratch.once().exits(0);
        assert_eq!(["a.out", "b.out"].map(|name| scratch.lines(name).len()), [1, 1], "{filter}");
    }
}
