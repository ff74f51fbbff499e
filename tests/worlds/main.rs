//! Modules as outputs and sources, and plain programs as filters.

mod cores;
mod exec;
mod grants;
mod outputs;
mod server;
mod simple_pair;
mod sources;

use weir_test_support::{Scratch, Value, json};

/// Gives the lines of `in.jsonl` the tag `t`.
const TAIL: &str = r#"source tail { path "in.jsonl"; format json; tag t }"#;

/// A folder with these guests.
fn folder(config: &str, guests: &[&str]) -> Scratch {
    let scratch = Scratch::new(config);
    guests.iter().for_each(|name| scratch.add_guest(name));
    scratch
}

fn numbered(range: std::ops::Range<u64>) -> impl Iterator<Item = Value> {
    range.map(|n| json!({"n": n}))
}

/// Asserts that the dead letters are of these kinds, with these words in their reasons.
#[track_caller]
fn assert_letters(scratch: &Scratch, expected: &[(&str, &str)]) {
    let letters = scratch.dead_letters();
    let fits = |(letter, (kind, words)): (&Value, &(&str, &str))| {
        letter["kind"] == *kind && letter["reason"].as_str().unwrap().contains(words)
    };
    let all_fit = letters.len() == expected.len() && letters.iter().zip(expected).all(fits);
    assert!(all_fit, "{letters:#?} should be {expected:#?}");
}

/// Copies a module, with an empty custom section to give it another digest.
fn vary(scratch: &Scratch, from: &str, to: &str) {
    scratch.write(to, [&std::fs::read(scratch.path(from)).unwrap()[..], b"\0\x02\x01x"].concat());
}
