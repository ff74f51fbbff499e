//! Modules as sources.

use crate::{folder, vary};
use weir_test_support::{Scratch, has_problem, numbers};

const FILE: &str = r#""./world_source.wasm""#;

fn pipeline(module: &str, children: &str) -> Scratch {
    let config = format!(
        r#"source {module} id=s {{ {children} }}
        match t {{ output file {{ path "out.jsonl" }} }}"#
    );
    folder(&config, &["world_source", "world_output"])
}

#[track_caller]
fn assert_counts_to(scratch: &Scratch, end: u64) {
    assert_eq!(numbers(&scratch.records("out.jsonl")), Vec::from_iter(0..end));
}

#[test]
fn once_polls_to_the_end_through_the_sources_filters_and_goes_on_from_its_position() {
    let scratch = pipeline(FILE, "end 95; filter static { fields { dc tokyo } }");
    scratch.once().exits(0);
    assert_counts_to(&scratch, 95);
    scratch.write("weir.kdl", scratch.read("weir.kdl").replace("end 95", "end 200; delay 1000"));
    scratch.once().exits(0);
    assert_counts_to(&scratch, 105);
    assert!(scratch.records("out.jsonl").iter().all(|record| record["dc"] == "tokyo"));
}

#[test]
fn traps_and_kills_neither_lose_nor_repeat_an_event() {
    let scratch = pipeline(FILE, "end 3000; delay 5; trap-every 40");
    for lines in [200, 900, 1700] {
        let node = scratch.start();
        scratch.await_lines("out.jsonl", lines);
        node.kill();
    }
    let node = scratch.start();
    scratch.await_lines("out.jsonl", 3000);
    node.stop();
    assert_counts_to(&scratch, 3000);
}

#[test]
fn a_source_that_always_fails_says_why() {
    let scratch = pipeline(FILE, "end 10; trap-every 1");
    let node = scratch.start();
    assert_eq!(node.await_stage("s", has_problem("it was told to"))["out"], 0);
    node.stop();
}

#[test]
fn a_pushed_version_goes_on_where_the_one_before_has_stopped() {
    let scratch = pipeline("(upload)count", "end 100000000; delay 1");
    vary(&scratch, "world_source.wasm", "second.wasm");
    let push = |file| scratch.weir(&["module", "push", "count", file]);
    let node = scratch.start();
    node.await_stage("s", has_problem("it has no version"));
    push("world_output.wasm").fails("not a source");
    for file in ["world_source.wasm", "second.wasm"].repeat(5) {
        push(file).exits(0);
        scratch.await_lines("out.jsonl", scratch.lines("out.jsonl").len() + 20);
    }
    node.stop();
    assert_counts_to(&scratch, scratch.lines("out.jsonl").len() as u64);
}

#[test]
fn check_shows_the_line_of_an_option_that_is_refused() {
    let check = |children| pipeline(FILE, children).weir(&["check", "weir.kdl"]);
    check("\nend 0").fails("weir.kdl:2:");
    check("end 1; queue memory").fails("this source has no queue");
}
