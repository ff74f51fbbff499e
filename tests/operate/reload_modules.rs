//! Reloads of modules and tenants.

use crate::reload::{Reloading, TO_FILE, piped};
use weir_test_support::*;

#[test]
fn a_module_whose_file_has_changed_is_swapped_and_the_others_keep_their_instances() {
    let config =
        piped(&format!("filter \"./edit.wasm\"\nfilter \"./tenant_rogue.wasm\"\n{TO_FILE}"));
    let scratch = Scratch::new(&config);
    let put = |name| std::fs::copy(guest(name), scratch.path("edit.wasm")).unwrap();
    put("push_one");
    scratch.add_guest("tenant_rogue");
    let node = scratch.start();
    scratch.append("in.log", "hold 20\n");
    scratch.await_lines("out.jsonl", 1);
    put("push_one");
    assert_eq!(scratch.reload(&config), [""; 0]);
    scratch.write("edit.wasm", "half a file");
    scratch.try_reload(&config, &[]).fails("not a WebAssembly component");
    put("push_two");
    assert_eq!(scratch.reload(&config), ["restarted app/edit"]);
    scratch.append("in.log", "two\n");
    assert_eq!(scratch.column("out.jsonl", "by", 2), ["1", "2"]);
    assert!(node.stage("app/tenant_rogue")["module"]["memory_bytes"].as_u64().unwrap() > 20 << 20);
}

#[test]
fn a_changed_filter_keeps_its_windows_and_a_removed_one_closes_them() {
    let config =
        |wait| piped(&format!(r#"filter aggregate {{ window "365d"; wait "{wait}" }}; {TO_FILE}"#));
    let scratch = Scratch::new(&config("1h"));
    let node = scratch.start();
    scratch.append("in.log", "a\nb\n");
    node.await_stage("app/aggregate", |stage| stage["dropped"] == 2);
    assert_eq!(scratch.reload(&config("2h")), ["restarted app/aggregate"]);
    scratch.append("in.log", "c\n");
    node.await_stage("app/aggregate", |stage| stage["dropped"] == 3);
    // Its block and its output go with it.
    scratch.reload(&piped("output discard").replace("match app", "match \"**\""));
    assert_eq!(scratch.records("out.jsonl"), [json!({"count": 3})]);
}

#[test]
fn events_at_a_filter_that_is_stuck_go_on_through_the_new_filters() {
    let config =
        |middle: &str| piped(&format!("filter \"./push_counter.wasm\"\n{middle}\n{TO_FILE}"));
    let scratch = Scratch::new(&config("filter (upload)never"));
    ["push_counter", "push_one", "tenant_rogue"].iter().for_each(|name| scratch.add_guest(name));
    let node = scratch.start();
    scratch.append("in.log", "loop\nloop\n");
    node.await_stage("app/never", |stage| stage["in"] == 2);
    scratch.reload(&config(r#"filter "./tenant_rogue.wasm" { sandbox { timeout "1h" } }"#));
    node.await_stage("app/tenant_rogue", |stage| stage["in"] == 2);
    scratch.reload(&config(r#"filter "./push_one.wasm""#));
    let record = |count| json!({"message": "loop", "count": count, "by": "1"});
    assert_eq!(scratch.await_records("out.jsonl", 2), [record(1), record(2)]);
    assert_eq!(scratch.dead_letters().len(), 0);
}

#[test]
fn events_that_wait_out_a_reload_go_on_by_the_new_configuration() {
    const WAIT: &str = "filter (upload)edit id=wait";
    const COUNT: &str = r#"filter "./push_counter.wasm""#;
    // The stuck filter stands in the source, at the top level, in a block, and in another block.
    for (source, top, block, other) in
        [(WAIT, "", "", ""), ("", WAIT, "", ""), ("", "", WAIT, ""), ("", "", "", WAIT)]
    {
        let config = |own: &str, added: &str, output: &str| {
            format!(
                r#"source tail {{ path "in.log"; format json; tag "%{{to}}"
                    {source}
                    {own}
                }}
                {top}
                match other {{
                    {other}
                    output discard
                }}
                match app {{
                    {COUNT}
                    {block}
                    {added}
                    output file id={output} {{ path "{output}.jsonl" }}
                }}"#
            )
        };
        let scratch = Scratch::new(&config("", "", "old"));
        ["push_counter", "push_one"].iter().for_each(|name| scratch.add_guest(name));
        let line = |to| json!({"to": to, "message": "bob@example.com"}).to_string() + "\n";
        scratch.write("in.log", line("other") + &line("app") + &line("app"));
        let node = scratch.start();
        node.await_stage("wait", |stage| stage["in"] != 0);
        scratch.reload(&config("", "", "between"));
        let (own, added) = if source == WAIT { ("filter mask", "") } else { ("", "filter mask") };
        scratch.reload(&config(own, added, "new"));
        scratch.weir(&["module", "push", "edit", "push_one.wasm"]).exits(0);
        assert_eq!(scratch.column("new.jsonl", "count", 2), [1, 2]);
        assert!(!scratch.read("new.jsonl").contains("bob@"), "{}", scratch.read("new.jsonl"));
        assert_eq!(node.status()["problems"], json!([]));
        let stuck = node.stage("wait");
        assert_eq!(stuck["in"], stuck["out"]);
    }
}

#[test]
fn waiting_events_pass_another_filter_that_has_taken_the_id_of_one_behind_them() {
    let config = |filters: &str| piped(&format!("{filters}\n{TO_FILE}"));
    let scratch = Scratch::new(&config("filter host id=first; filter (upload)never"));
    let node = scratch.start();
    scratch.append("in.log", "bob@example.com\n");
    node.await_stage("app/never", |stage| stage["in"] == 1);
    scratch.reload(&config("filter mask id=first"));
    assert!(!scratch.await_lines("out.jsonl", 1)[0].contains("bob@"));
}

#[test]
fn waiting_events_pass_a_top_level_filter_that_has_taken_the_id_of_one_behind_them() {
    let config = |filters: &str| format!("{filters}\n{}", piped(TO_FILE));
    let scratch = Scratch::new(&config("filter host id=first; filter (upload)never id=never"));
    let node = scratch.start();
    scratch.append("in.log", "bob@example.com\n");
    node.await_stage("never", |stage| stage["in"] == 1);
    scratch.reload(&config("filter mask id=first"));
    assert!(!scratch.await_lines("out.jsonl", 1)[0].contains("bob@"));
}

#[test]
fn a_source_goes_on_after_the_block_that_held_its_events_has_got_a_queue_and_gone() {
    let scratch = Scratch::new(&piped(&format!("filter (upload)never; {TO_FILE}")));
    let node = scratch.start();
    scratch.append("in.log", "one\n");
    node.await_stage("app/never", |stage| stage["in"] == 1);
    scratch.reload(&piped(&format!("queue disk; filter (upload)other; {TO_FILE}")));
    node.await_stage("app/other", |stage| stage["in"] == 1);
    scratch.reload(&piped(TO_FILE).replace("match app", "match \"**\""));
    scratch.append("in.log", "two\n");
    assert_eq!(scratch.column("out.jsonl", "message", 2), ["one", "two"]);
}

#[test]
fn a_stuck_tail_that_is_renamed_and_then_changed_repeats_nothing() {
    let config = |tag: &str, poll: &str, filter: &str| {
        format!(
            r#"shutdown-timeout "1s"
            source tail {{ path "in.log"; tag {tag}; poll-interval "{poll}" }}
            {filter}
            match {{ {TO_FILE} }}"#
        )
    };
    const STUCK: &str = "filter (upload)never id=never";
    let scratch = Scratch::new(&config("a", "20ms", STUCK));
    let node = scratch.start();
    scratch.append("in.log", "one\n");
    node.await_stage("never", |stage| stage["in"] == 1);
    scratch.reload(&config("b", "20ms", STUCK));
    scratch.reload(&config("b", "30ms", STUCK));
    scratch.reload(&config("b", "30ms", ""));
    scratch.append("in.log", "two\n");
    assert_eq!(scratch.column("out.jsonl", "message", 2), ["one", "two"]);
}

#[test]
fn a_filter_moves_ahead_of_waiting_events_only_by_force() {
    for holder in [r#"queue { flush-interval "1h" }"#, "filter (upload)never"] {
        let config = |top: &str, own: &str| {
            format!("{top}\n{}", piped(&format!("{holder}; {own}\n{TO_FILE}")))
        };
        let scratch = Scratch::new(&config("", "filter mask"));
        let _node = scratch.start();
        scratch.try_reload(&config("filter mask", ""), &[]).fails("moves `app/mask` ahead");
        scratch.try_reload(&config("filter mask", ""), &["--force"]).exits(0);
        scratch.reload(&config("", "filter mask"));
        scratch.reload(&config("filter mask", "filter mask"));
        scratch.reload(&config("filter mask", ""));
    }
}

#[test]
fn a_source_that_is_a_module_goes_on_from_its_position() {
    let config = |end| {
        format!("source \"./world_source.wasm\" {{ end {end}; delay 1 }}\nmatch t {{ {TO_FILE} }}")
    };
    let scratch = Scratch::new(&config(500));
    scratch.add_guest("world_source");
    let _node = scratch.start();
    for end in [1000, 1500, 2000] {
        assert_eq!(scratch.reload(&config(end)), ["restarted world_source"]);
    }
    assert_eq!(scratch.column("out.jsonl", "n", 2000), (0..2000).collect::<Vec<_>>());
}

fn tenant(name: &str, limits: &str, options: &str) -> String {
    format!(
        r#"tenant {name} match="{name}" {{
            limits {{ when-full wait; {limits} }}
            filter (upload)edit {{ {options} }}
            output file {{ path "../{name}.jsonl" }}
        }}"#
    )
}

const TENANTS: &str = r#"source tail { path "in.log"; format json; tag "%{to}" }
    include "tenants/*.kdl"
    match "**" { output file { path "others.jsonl" } }"#;

fn send(scratch: &Scratch, to: &str) {
    scratch.append("in.log", json!({"to": to, "message": "m"}).to_string() + "\n");
}

#[test]
fn a_tenant_comes_and_changes_with_its_modules_and_tokens() {
    let scratch = Scratch::new(TENANTS);
    scratch.add_guest("push_counter");
    let _node = scratch.start();
    scratch.write("tenants/a.kdl", tenant("a", "", ""));
    assert_eq!(scratch.reload(TENANTS), ["started a", "started a/edit", "started a/file"]);
    let token = |options: &[&str]| scratch.weir(&[&["token", "create"], options].concat()).exits(0);
    let (own, reader) = (token(&["--tenant", "a"]), token(&["--admin", "--read-only"]));
    let with =
        |token: &str, words: &[&str]| Ran::of(scratch.command(words).env("WEIR_TOKEN", token));
    with(&own, &["reload"]).fails("needs an admin token");
    with(&reader, &["reload"]).fails("read-only");
    send(&scratch, "a");
    with(&own, &["module", "push", "edit", "push_counter.wasm"]).exits(0);
    scratch.await_lines("a.jsonl", 1);

    scratch.write("tenants/a.kdl", tenant("a", "", "step 0"));
    scratch.try_reload(TENANTS, &[]).fails("a.kdl:3");
    scratch.write("tenants/a.kdl", tenant("a", "cpu 2", "step 10"));
    assert_eq!(scratch.reload(TENANTS).len(), 3);
    send(&scratch, "a");
    assert_eq!(scratch.column("a.jsonl", "count", 2), [1, 11]);
    scratch.write("tenants/a.kdl", tenant("a", "cpu 2", ""));
    assert_eq!(scratch.reload(TENANTS), ["restarted a/edit"]);
    scratch.add_guest("push_one");
    with(&own, &["module", "push", "edit", "push_one.wasm"]).exits(0);
    send(&scratch, "a");
    assert_eq!(scratch.column("a.jsonl", "by", 3)[2], "1");

    std::fs::remove_file(scratch.path("tenants/a.kdl")).unwrap();
    assert_eq!(scratch.reload(TENANTS), ["stopped a", "stopped a/edit", "stopped a/file"]);
    with(&own, &["status"]).fails("no tenant `a`");
}

#[test]
fn the_waiting_events_of_a_removed_tenant_stay_in_its_queue() {
    let scratch = Scratch::new(TENANTS);
    scratch.add_guest("push_one");
    scratch.write("tenants/a.kdl", tenant("a", "", ""));
    let node = scratch.start();
    send(&scratch, "a");
    node.await_stage("a/edit", |stage| stage["in"] == 1);
    scratch.rename("tenants/a.kdl", "a.kdl");
    scratch.try_reload(TENANTS, &[]).fails("--force");
    scratch.try_reload(TENANTS, &["--force"]).exits(0);
    scratch.rename("a.kdl", "tenants/a.kdl");
    scratch.reload(TENANTS);
    scratch.weir(&["module", "push", "edit", "push_one.wasm", "--tenant", "a"]).exits(0);
    node.await_stage("a/file", |stage| stage["out"] == 1);
    node.stop();
    assert_eq!(scratch.column("a.jsonl", "by", 1), ["1"]);
    assert_eq!((scratch.read("others.jsonl").len(), scratch.dead_letters().len()), (0, 0));
}
