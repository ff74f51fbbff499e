//! A slow stateless filter runs on several instances at once.

use crate::{TAIL, assert_letters, folder, numbered};
use std::collections::HashSet;
use weir_test_support::{Scratch, json, numbers};

fn pipeline(instances: usize) -> Scratch {
    let block = format!(
        r#"match t {{
            filter "./world_slow.wasm" {{ sandbox {{ instances {instances}; timeout "60s" }} }}
            output file {{ path "out.jsonl" }}
        }}"#
    );
    folder(&format!("{TAIL}\n{block}"), &["world_slow"])
}

#[test]
fn one_file_is_shared_among_the_instances_and_keeps_its_order() {
    for instances in [1, 2] {
        let scratch = pipeline(instances);
        scratch.feed((0..8000).map(|n| json!({"n": n, "pad": "x".repeat(100)})));
        scratch.once().exits(0);
        let records = scratch.records("out.jsonl");
        assert_eq!(numbers(&records), Vec::from_iter(0..8000));
        let used: HashSet<_> = records.iter().map(|record| &record["instance"]).collect();
        assert_eq!(used.len(), instances);
    }
}

#[test]
fn a_trap_in_one_share_costs_its_event_alone() {
    let scratch = pipeline(4);
    let node = scratch.start();
    scratch.feed(numbered(0..100));
    scratch.await_lines("out.jsonl", 100);
    scratch.feed(numbered(100..1000).chain([json!({"trap": 1})]).chain(numbered(1000..3000)));
    assert_eq!(numbers(&scratch.await_records("out.jsonl", 3000)), Vec::from_iter(0..3000));
    node.stop();
    assert_letters(&scratch, &[("failed", "it was told to")]);
}
