//! A data folder of format 1, as the first release left it, opens whole. `upgrade/freeze` made it.

use weir_test_support::{Ran, Scratch, json, numbers, root};

/// The stored paths are those of a node that was started so.
const RUN: [&str; 2] = ["run", "/proc/self/cwd/weir.kdl"];

/// The files get new inodes here, which weir takes for a rotation by copy.
fn unpacked() -> Scratch {
    let scratch = Scratch::new("");
    let archive = root().join("tests/delivery/upgrade/format-1.tar.gz");
    Ran::of(scratch.program("tar").args(["--no-same-owner", "-xzf"]).arg(archive)).exits(0);
    scratch.rename("in.log", "in.log.1");
    scratch.write("in.log", "");
    scratch
}

fn once(scratch: &Scratch) {
    Ran::of(scratch.command(&RUN).arg("--once")).exits(0);
}

fn line(to: &str, n: u64) -> String {
    json!({"to": to, "time": "2026-03-04T05:06:07Z", "message": "m", "n": n}).to_string() + "\n"
}

#[test]
fn its_backlogs_positions_and_the_state_of_built_in_filters_go_on() {
    let scratch = unpacked();
    // Only its position leads to this file. `dedupe` has seen 7 and 107.
    scratch.append("in.log.1", line("app", 7) + &line("app", 107) + &line("app", 151));
    scratch.append("in.log", line("app", 152) + &line("sum", 5));
    once(&scratch);

    // 100 of these were in a segment, and 50 in the journal.
    assert_eq!(numbers(&scratch.records("blocked/behind.jsonl")), Vec::from_iter(1..=152));
    // The crash tore line 150, and what had no checkpoint comes again in this copy of the file.
    let live = scratch.lines("live.jsonl");
    let whole: Vec<_> = live.iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
    assert_eq!(numbers(&whole), Vec::from_iter((1..150).chain(101..=152)));
    // The block's queue held 3 and 4, for which `throttle` had no room left.
    assert_eq!(numbers(&scratch.records("slow.jsonl")), [1, 2]);
    assert_eq!(scratch.records("sum.jsonl"), [json!({"count": 5, "n": 15})]);
    assert!(!scratch.path("weir-data/damaged").exists());
}

#[test]
fn its_dead_letters_are_listed_and_replayed() {
    let scratch = unpacked();
    let letters = scratch.dead_letters();
    let kinds: Vec<_> = letters.iter().map(|letter| &letter["kind"]).collect();
    assert_eq!(kinds, ["unparsed", "unmatched"]);
    assert_eq!(letters[0]["record"]["message"], "not JSON");
    assert_eq!(letters[1]["time"], "2026-03-04T05:06:07Z");
    assert_eq!(letters[1]["origin"]["place"], "/proc/self/cwd/in.log");

    scratch.append("weir.kdl", r#"match nowhere { output file { path "found.jsonl" } }"#);
    scratch.weir(&["dead-letters", "replay", "--kind", "unmatched"]).exits(0);
    once(&scratch);
    assert_eq!(scratch.read("found.jsonl"), line("nowhere", 1));
}

#[test]
fn its_tokens_and_an_uploaded_module_s_history_and_state_hold() {
    let scratch = unpacked();
    let node = scratch.spawn(scratch.command(&RUN)).ready();
    assert_eq!(node.stage("slow")["held"], 2);
    let with = |token: &str, words: &[&str]| {
        Ran::of(scratch.command(words).env("WEIR_TOKEN", scratch.read(token)))
    };
    with("revoked.token", &["status"]).fails("has been revoked");
    with("tenant.token", &["reload"]).fails("needs an admin token");
    let history = with("tenant.token", &["module", "history", "count"]).exits(0);
    assert!(history.contains("3b737a3c8ba4") && history.contains("current"), "{history}");

    // The archive has no module's bytes.
    scratch.add_guest("push_counter");
    with("tenant.token", &["module", "push", "count", "push_counter.wasm"]).exits(0);
    scratch.append("in.log", line("acme", 6));
    assert_eq!(scratch.await_records("acme.jsonl", 6)[5]["count"], 6);
}
