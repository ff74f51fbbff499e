//! What the property tests share.
#![allow(dead_code, reason = "each test program uses a part")]

use proptest::test_runner::{Config, RngSeed};
use weir_event::{Batch, Entry, Label, Limits, Origin, Time, json, time};

/// The same cases on every run. `PROPTEST_CASES` sets how many.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn label(tag: &str) -> Label {
    Label::new(tag.parse().unwrap(), Origin { source: "test".into(), place: String::new() }.into())
}

pub fn at(text: &str) -> Time {
    time::from_timestamp(text.parse().unwrap()).unwrap()
}

pub fn json_text(entry: Entry) -> String {
    let mut text = Vec::new();
    json::write_value(&mut entry.raw_record().reader(), &mut text);
    String::from_utf8(text).unwrap()
}

pub fn record(entry: Entry) -> serde_json::Value {
    serde_json::from_str(&json_text(entry)).unwrap()
}

/// Readers trust a batch without looking, so whatever makes one must pass the validator.
#[track_caller]
pub fn assert_valid(batch: &Batch) {
    let again = Batch::validate(batch.label.clone(), batch.bytes().clone(), Limits::default());
    assert_eq!(again.as_ref(), Ok(batch));
}
