//! `source kafka` and `output kafka`.

mod broker;
mod config;
mod fleet;
mod outages;
mod output;
mod security;
mod source;

use std::ops::Range;
use weir_test_support::{Node, Scratch, Value, until};

/// A node that sends `in.jsonl` to a topic. Its output has the id `kafka`.
fn writer(brokers: &str, topic: &str, more: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source tail {{ path "in.jsonl"; format json; tag app.log; }}
        match "**" {{ output kafka id=kafka {{ brokers "{brokers}"; topic "{topic}"; {more} }}; }}"#
    ))
}

/// A node that copies a topic to `out.jsonl`, in the group of that name. Its source is `kafka`.
fn reader(brokers: &str, topic: &str, more: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source kafka id=kafka {{ brokers "{brokers}"; topic {topic}; group {topic}; {more} }}
        match "**" {{ output file {{ path "out.jsonl"; tag-key "@tag"; time-key "@time"; }}; }}"#
    ))
}

fn edit(scratch: &Scratch, old: &str, new: &str) {
    let config = scratch.read("weir.kdl");
    assert!(config.contains(old), "{config}");
    scratch.write("weir.kdl", config.replace(old, new));
}

/// A JSON line for each number.
fn numbered(numbers: Range<usize>) -> impl Iterator<Item = String> {
    numbers.map(|n| format!("{{\"n\":{n}}}\n"))
}

fn numbers(records: &[Value]) -> Vec<usize> {
    records.iter().map(|record| record["n"].as_u64().unwrap() as usize).collect()
}

/// How many of the numbers are repeats, if none below `count` is missing.
fn repeats(mut numbers: Vec<usize>, count: usize) -> Option<usize> {
    let all = numbers.len();
    numbers.sort_unstable();
    numbers.dedup();
    numbers.into_iter().eq(0..count).then(|| all - count)
}

/// Waits until the readers' files have every number, and returns how many are repeats.
#[track_caller]
fn await_all(readers: &[&Scratch], count: usize) -> usize {
    let number = |line: &str| line.strip_prefix("{\"n\":")?.split_once(',')?.0.parse().ok();
    until(&format!("all {count} events"), || {
        let text: String = readers.iter().map(|reader| reader.read("out.jsonl")).collect();
        repeats(text.lines().filter_map(number).collect(), count)
    })
}

#[track_caller]
fn await_count(node: &Node, name: &str, least: usize) {
    node.await_stage("kafka", |stage| stage[name].as_u64().unwrap() >= least as u64);
}
