//! Dead letters: quotas, listing, replay and purging.

use crate::{adds_up, numbered};
use std::io::Write;
use std::net::TcpStream;
use weir_test_support::{Scratch, Value, json, json_lines, until};

const CONFIG: &str = r#"
    limits { max-event-size "1KiB"; }
    source tail id=in { path "in.log"; format json; tag "%{tag}"; }
    match good { output file id=out { path "out.log"; }; }
    match round { output reroute id=again; }
"#;

/// Two unparsed letters, one too large, two unmatched and one that has looped.
fn with_letters() -> Scratch {
    let scratch = Scratch::new(CONFIG);
    let tagged =
        ["good", "lost.a", "lost.b", "round"].map(|tag| format!("{{\"tag\":\"{tag}\"}}\n"));
    scratch.write("in.log", format!("tag=good\n{{\n{}\n{}", "x".repeat(2000), tagged.concat()));
    scratch.once().exits(3);
    scratch
}

fn run(scratch: &Scratch, arguments: &str) -> String {
    let arguments: Vec<_> = ["dead-letters"].into_iter().chain(arguments.split(' ')).collect();
    scratch.weir(&arguments).exits(0)
}

fn summary(scratch: &Scratch) -> Vec<String> {
    let group = |group: Value| format!("{} {} {}", group["stage"], group["kind"], group["count"]);
    let groups = json_lines(&run(scratch, "summary --json"));
    groups.into_iter().map(group).map(|line| line.replace('"', "")).collect()
}

#[test]
fn letters_are_listed_and_summed_up_alike_on_a_stopped_and_a_running_node() {
    let scratch = with_letters();
    let letters = scratch.dead_letters();
    let keys: Vec<_> = letters[0].as_object().unwrap().keys().collect();
    assert_eq!(
        keys,
        ["id", "kind", "reason", "stage", "origin", "failed_at", "tag", "time", "record"]
    );
    assert_eq!(letters[1]["record"], json!({"message": "tag=good"}));
    for is_running in [false, true] {
        let _node = is_running.then(|| scratch.start());
        assert_eq!(scratch.dead_letters(), letters);
        assert_eq!(
            summary(&scratch),
            ["again looped 1", "in unparsed 2", "in too-large 1", "in unmatched 2"]
        );
        for (selector, count) in [
            ("--stage in", 5),
            ("--kind unmatched", 2),
            ("--tag lost.* --stage in", 2),
            ("--tag lost.b", 1),
            ("--since 1h", 6),
            ("--since 2099-01-01T00:00:00Z", 0),
            ("--limit 3", 3),
            (&format!("--id {}", letters[2]["id"].as_str().unwrap()), 1),
        ] {
            let listed = run(&scratch, &format!("list --json {selector}"));
            assert_eq!(listed.lines().count(), count, "{selector}");
        }
        assert_eq!(run(&scratch, "list").lines().count(), 7);
    }
}

#[test]
fn a_missing_or_wrong_selector_changes_nothing() {
    let scratch = with_letters();
    for (arguments, words) in [
        (&["purge"][..], "choose dead letters"),
        (&["replay"], "choose dead letters"),
        (&["purge", "--kind", "odd"], "the kinds are"),
        (&["purge", "--stage", "odd"], "there is no stage"),
        (&["purge", "--since", "odd"], "`since` is not valid"),
        (&["purge", "--id", "odd"], "`id` is not valid"),
    ] {
        scratch.weir(&[&["dead-letters"], arguments].concat()).fails(words);
    }
    assert_eq!(scratch.dead_letters().len(), 6);
}

#[test]
fn purge_takes_the_chosen_letters_and_leaves_the_others_as_they_were() {
    let scratch = with_letters();
    let mut letters = scratch.dead_letters();
    assert_eq!(run(&scratch, "purge --kind unparsed"), "purged 2 dead letters\n");
    letters.retain(|letter| letter["kind"] != "unparsed");
    assert_eq!(scratch.dead_letters(), letters);
    let node = scratch.start();
    assert_eq!(run(&scratch, "purge --kind looped"), "purged 1 dead letter\n");
    assert_eq!(run(&scratch, "purge --all"), "purged 3 dead letters\n");
    node.kill();
    assert_eq!(scratch.dead_letters(), [] as [Value; 0]);
    let kept = crate::files(&scratch.path("weir-data"));
    let has_event =
        |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains("lost.a");
    assert!(!kept.iter().any(has_event), "a purged event is still in the data folder");
}

#[test]
fn replay_puts_letters_back_into_the_stage_that_failed() {
    for is_running in [false, true] {
        let scratch = with_letters();
        let mended = CONFIG
            .replace("format json", "format logfmt")
            .replace("match good", r#"match "good lost.a""#)
            .replace("id=again;", "id=again { tag good; };");
        scratch.write("weir.kdl", mended);
        let node = is_running.then(|| scratch.start());
        let answer = run(&scratch, "replay --all");
        assert!(
            answer.starts_with("replayed 5 dead letters; those that are too-large"),
            "{answer}"
        );
        let node = node.unwrap_or_else(|| scratch.start());
        let mut tags: Vec<_> = scratch.await_lines("out.log", 4);
        tags.sort();
        assert_eq!(
            tags,
            ["good", "good", "lost.a", "round"].map(|tag| format!(r#"{{"tag":"{tag}"}}"#))
        );
        // What fails again is a dead letter again.
        until("three letters", || (scratch.dead_letters().len() == 3).then_some(()));
        assert!(scratch.dead_letters().iter().any(|letter| letter["tag"] == "lost.b"));
        adds_up(&node);
    }
}

#[test]
fn a_replayed_event_passes_the_filter_that_failed_and_no_earlier_one() {
    let config = r#"source tail { path "in.log"; format json; tag app; }
        match app {
            filter search-replace { search "a"; replace "aa"; }
            filter "./redact.wasm" id=second
            output file { path "out.log"; }
        }"#;
    let scratch = Scratch::new(config);
    scratch.add_guest("redact");
    scratch.write("in.log", "{\"message\":\"a\"}\n");
    scratch.once().exits(3);
    assert_eq!(summary(&scratch), ["second failed 1"]);
    let mended = config
        .replace(r#""./redact.wasm" id=second"#, "static id=second { fields { ok #true; }; }");
    scratch.write("weir.kdl", mended);
    run(&scratch, "replay --stage second");
    scratch.once().exits(0);
    assert_eq!(scratch.records("out.log"), [json!({"message": "aa", "ok": true})]);
}

#[test]
fn replays_at_the_same_time_move_each_letter_once() {
    let source = r#"source tail { path "in.log"; tag app; };"#;
    let scratch = Scratch::new(&format!("{source} match other {{ output discard; }}"));
    scratch.write("in.log", numbered(0..30_000));
    scratch.once().exits(3);
    scratch.write(
        "weir.kdl",
        format!(
            r#"{source} match app {{ output file id=out {{ path "out.log"; format text; }}; }}"#
        ),
    );
    let node = scratch.start();
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| run(&scratch, "replay --all")))
    });
    scratch.await_lines("out.log", 30_000);
    node.stop();
    scratch.once().exits(0);
    assert!(scratch.read("out.log") == numbered(0..30_000));
}

#[test]
fn a_stage_at_its_quota_pauses_alone_until_its_letters_are_purged() {
    let scratch = Scratch::new(
        r#"dead-letters { max-size "10KiB"; }
        source tail id=bad { path "bad.log"; format json; tag app; }
        source tail id=good { path "good.log"; format json; tag app; }
        match app { output file id=out { path "out.log"; }; }"#,
    );
    scratch.write("bad.log", numbered(0..100));
    let node = scratch.start();
    let bad = node.await_stage("bad", |bad| bad["problem"].is_string());
    assert!(bad["problem"].as_str().unwrap().contains("quota"));
    scratch.append("bad.log", "{\"from\":\"bad\"}\n");
    scratch.append("good.log", "{\"from\":\"good\"}\n");
    node.await_stage("out", |out| out["out"] == 1);
    assert_eq!(scratch.records("out.log"), [json!({"from": "good"})]);
    assert_eq!(run(&scratch, "purge --stage bad"), "purged 100 dead letters\n");
    assert_eq!(scratch.await_records("out.log", 2)[1], json!({"from": "bad"}));
}

#[test]
fn a_network_sender_cannot_pause_its_source_with_unmatched_events() {
    let scratch = Scratch::new(
        r#"dead-letters { max-size "100KiB"; }
        source syslog id=in { listen "127.0.0.1:0"; tag "%{ident}"; }
        match good { output file { path "out.log"; format text; }; }"#,
    );
    let node = scratch.start();
    let text: String = (0..20_000).map(|n| format!("<13>1 - h lost - - - {n}\n")).collect();
    let mut stream = TcpStream::connect(node.address("in")).unwrap();
    stream.write_all((text + "<13>1 - h good - - - through\n").as_bytes()).unwrap();
    assert_eq!(scratch.await_lines("out.log", 1), ["through"]);
    let (source, letters) = (node.stage("in"), scratch.dead_letters());
    assert_eq!(letters.last().unwrap()["record"]["message"], "19999");
    assert_eq!(source["other"]["dead_letters_dropped"], 20_000 - letters.len());
    adds_up(&node);
}

#[test]
fn letters_go_at_their_max_age() {
    let scratch = with_letters();
    scratch.write("weir.kdl", format!("dead-letters {{ max-age \"1h\"; }}{CONFIG}"));
    scratch.start().stop();
    assert_eq!(scratch.dead_letters().len(), 6);
    scratch.write("weir.kdl", format!("dead-letters {{ max-age \"200ms\"; }}{CONFIG}"));
    let node = scratch.start();
    node.await_stage("in", |source| source["other"]["dead_letters_expired"] == 5);
    assert_eq!(scratch.dead_letters().len(), 0);
}
