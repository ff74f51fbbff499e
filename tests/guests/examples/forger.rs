//! Returns what no SDK would. A batch's tag says what, and any other batch is passed on.

#![cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]

use weir::bindings::exports::weir::plugin::filtering::{ConfigError, Guest, Passed, Reply, Traits};
use weir::bindings::weir::plugin::types::{Batch, Refusal};

struct Forger;

fn entry(record: &[u8]) -> Vec<u8> {
    [b"\x92\xd7\0\0\0\0\0\0\0\0\0", record].concat()
}

fn forge(index: u32, batch: Batch, reply: &mut Reply) {
    let passed = |entries| Passed { batch: index, tag: None, entries };
    let tagged = |tag: String| Passed { tag: Some(tag), ..passed(entry(b"\x80")) };
    let refusal = |event, reason: &str| Refusal { batch: index, event, reason: reason.into() };
    let mut pass = |passed| reply.passed.push(passed);
    match &*batch.tag {
        "garbage" => pass(passed(b"\xc1 not msgpack".into())),
        "cut-short" => pass(passed(entry(b"\x81\xa1a\xa5ab"))),
        "not-a-map" => pass(passed(entry(b"\x01"))),
        "bad-text" => pass(passed(entry(b"\x81\xa1a\xa1\xff"))),
        "number-key" => pass(passed(entry(b"\x81\x01\x01"))),
        "same-keys" => pass(passed(entry(b"\x82\xa1a\x01\xa1a\x02"))),
        "false-count" => pass(passed(entry(b"\xdf\xff\xff\xff\xff"))),
        "bad-time" => pass(passed(b"\x92\xd7\0\0\0\0\0\xff\xff\xff\xff\x80".into())),
        "deep" => pass(passed(entry(&[&b"\x81\xa1a"[..], &[0x91; 1_000_000], &[1]].concat()))),
        "long" => {
            pass(passed(entry(&[&b"\x81\xa1a\xdb\0\x60\0\0"[..], &vec![0; 6 << 20]].concat())))
        }
        "huge" => pass(passed(entry(b"\x80").repeat(2 << 20))),
        "many" => (0..100_000).for_each(|_| pass(passed(entry(b"\x80")))),
        "long-tag" => pass(tagged("t".repeat(2000))),
        "escape-tag" => pass(tagged("\x1b[2J".into())),
        "no-batch" => pass(Passed { batch: 1 << 20, ..passed(entry(b"\x80")) }),
        "no-event" => reply.rejected.push(refusal(1 << 20, "")),
        "twice" => reply.failed.extend([refusal(0, ""), refusal(0, "")]),
        "long-reason" => reply.rejected.push(refusal(0, &"r".repeat(1 << 20))),
        "not-finite" => pass(passed(entry(
            b"\x83\xa1a\xcb\x7f\xf8\0\0\0\0\0\0\xa1b\xca\x7f\xc0\0\0\xa1c\xcb\xff\xf0\0\0\0\0\0\0",
        ))),
        _ => pass(passed(batch.entries)),
    }
}

impl Guest for Forger {
    fn configure(_: Vec<u8>) -> Result<Traits, ConfigError> {
        Ok(Traits { stateless: true, tick_milliseconds: None })
    }

    fn process(batches: Vec<Batch>) -> Reply {
        let mut reply = Reply { passed: Vec::new(), rejected: Vec::new(), failed: Vec::new() };
        (0..).zip(batches).for_each(|(index, batch)| forge(index, batch, &mut reply));
        reply
    }

    fn tick(_: bool) -> Vec<Batch> {
        Vec::new()
    }

    fn shutdown() {}
}

#[cfg(target_arch = "wasm32")]
weir::bindings::export!(Forger);

fn main() {}
