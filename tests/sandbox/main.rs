//! Filters in the sandbox: hostile ones, the built-in ones, and the Rust SDK.

mod builtin;
mod failures;
mod grants;
mod loading;
mod sdk;
mod windows;

use weir_test_support::{Scratch, Value};

/// Sends the lines of `in.jsonl` through these filters to `out.jsonl`.
fn pipeline(filters: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        r#"source tail {{ path "in.jsonl"; format json; tag "t" }}
        match "t" {{
            {filters}
            output file {{ path "out.jsonl" }}
        }}"#
    ));
    add_guests(&scratch);
    scratch
}

/// Adds the guests that the configuration names.
fn add_guests(scratch: &Scratch) {
    let config = scratch.read("weir.kdl");
    for name in ["hostile", "forger", "kit"] {
        if config.contains(&format!("./{name}.wasm")) {
            scratch.add_guest(name);
        }
    }
}

/// The hostile guest with these children, as the stage `f`.
fn hostile(children: &str) -> Scratch {
    pipeline(&format!(r#"filter "./hostile.wasm" id=f {{ {children} }}"#))
}

fn feed(scratch: &Scratch, events: impl IntoIterator<Item = Value>) {
    scratch.append(
        "in.jsonl",
        events.into_iter().map(|event| format!("{event}\n")).collect::<String>(),
    );
}

/// Asserts that the dead letters' reasons have these words, in order.
#[track_caller]
fn assert_reasons(scratch: &Scratch, expected: &[&str]) {
    let letters = scratch.dead_letters();
    let reasons: Vec<_> = letters.iter().map(|letter| letter["reason"].as_str().unwrap()).collect();
    let fits = reasons.iter().zip(expected).all(|(reason, words)| reason.contains(words));
    assert!(fits && reasons.len() == expected.len(), "{reasons:#?} should have {expected:#?}");
}

/// The most memory that a node has held, in MiB.
fn peak_memory(node: &weir_test_support::Node) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.child.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
}
