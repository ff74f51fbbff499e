//! Filters in the sandbox: hostile ones, the built-in ones, and the Rust SDK.

mod builtin;
mod failures;
mod grants;
mod loading;
mod sdk;
mod windows;

use weir_test_support::Scratch;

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

/// Asserts that the dead letters' reasons have these words, in order.
#[track_caller]
fn assert_reasons(scratch: &Scratch, expected: &[&str]) {
    let letters = scratch.dead_letters();
    let reasons: Vec<_> = letters.iter().map(|letter| letter["reason"].as_str().unwrap()).collect();
    let fits = reasons.iter().zip(expected).all(|(reason, words)| reason.contains(words));
    assert!(fits && reasons.len() == expected.len(), "{reasons:#?} should have {expected:#?}");
}
