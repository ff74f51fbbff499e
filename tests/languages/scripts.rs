//! What Python and JavaScript must do beyond the common suite, since they see events as text.

#[allow(dead_code)]
#[path = "../worlds/server.rs"]
mod server;

use crate::suite::{build, refuses, through};
use server::Server;
use weir_test_support::{Scratch, json, until};

macro_rules! script_conformance {
    ($language:literal) => {
        script_conformance!($language:
            options_are_read_by_their_types
            a_nested_edit_leaves_the_rest_as_it_was
            values_that_are_read_and_handed_back_keep_their_bytes
            an_event_behaves_as_a_mapping
            an_event_that_is_held_stays_readable_in_a_later_call
            a_value_that_no_event_can_hold_fails_only_its_own
            dependencies_are_bundled_and_random_numbers_differ_between_starts
            an_output_reaches_only_the_origin_that_it_is_granted
            a_mistake_in_the_source_fails_the_build_and_is_named
        );
    };
    ($language:literal: $($test:ident)*) => {
        $(#[test]
        fn $test() {
            $crate::scripts::$test($language);
        })*
    };
}

const FILTER: &str = "filter \"./mapping.wasm\" id=it";

pub fn with_module(language: &str, name: &str, config: &str) -> Scratch {
    let module = build(language, &format!("tests/languages/{language}/{name}"), &[]);
    let scratch = Scratch::new(config);
    std::os::unix::fs::symlink(module, scratch.path(&format!("{name}.wasm"))).unwrap();
    scratch
}

/// Asserts that each line becomes the lines beside it, byte for byte.
#[track_caller]
fn check(language: &str, cases: &[(&str, &str)]) {
    let scratch = with_module(language, "mapping", &through(FILTER, ""));
    scratch.feed(cases.iter().map(|(line, _)| line));
    scratch.once().exits(0);
    let expected: Vec<_> = cases.iter().flat_map(|(_, lines)| lines.lines()).collect();
    assert_eq!(scratch.lines("out.jsonl"), expected);
}

pub fn options_are_read_by_their_types(language: &str) {
    let config = |options: &str| through(&format!("{FILTER} {{\n{options}\n}}"), "");
    let options = r#"key-names a b; key-names c; limit size="2KiB" every="1m30s"; pattern "b+""#;
    let scratch = with_module(language, "mapping", &config(options));
    scratch.feed([json!({"do": "options"})]);
    scratch.once().exits(0);
    assert_eq!(scratch.records("out.jsonl"), [json!({"found": [["a", "b", "c"], 2048, 90, true]})]);
    refuses(&scratch, &config("key-name a"), "key-names");
    refuses(&scratch, &config(r#"limit size="2KiB" every="soon""#), "a duration");
    refuses(&scratch, &config(r#"limit size="2KiB""#), "`every` is needed");
}

pub fn a_nested_edit_leaves_the_rest_as_it_was(language: &str) {
    let line = r#"{"do":"nest","value":{"z":5.0,"404":1.0,"200":2,"inner":{"x":1,"big":18446744073709551615,"__proto__":{"e":1e+21},"low":-9223372036854775808},"list":[1.0,{"b":2.0,"1":"🌊"},-0.0,null]},"7":3.0}"#;
    let edited = line.replace(r#""x":1"#, r#""x":"changed""#).replace("[1.0,", r#"[1.0,"new","#);
    // As deep as an event may be, with a value that the SDK must look for.
    let (open, close) = (r#"[{"a":"#.repeat(63), "}]".repeat(63));
    let deep = format!(r#"{{"do":"read","value":{open}[9007199254740993]{close}}}"#);
    check(language, &[(line, &edited), (&deep, &deep)]);
}

pub fn values_that_are_read_and_handed_back_keep_their_bytes(language: &str) {
    // Binary, an extension, NaN with a payload and a single-precision float, in an array.
    let (exact, odd) = ("93c402ff00d5fbabcdcbfff0000000000000", "92cb7ff8000000000001ca40a00000");
    let probe = |id: &str| format!("filter \"./probe.wasm\" id={id}");
    let filters = [probe("plant"), FILTER.into(), probe("show")].join("\n");
    let scratch = with_module(language, "mapping", &through(&filters, ""));
    scratch.add_guest("probe");
    let cases =
        [("read", exact), ("read", odd), ("rebuild", exact), ("rebuild", odd), ("move", exact)];
    scratch.feed(cases.map(|(action, value)| json!({"do": action, "plant": value})));
    scratch.once().exits(0);
    let records = scratch.records("out.jsonl");
    let values = records.iter().map(|record| record.get("moved").unwrap_or(&record["value"]));
    assert_eq!(values.collect::<Vec<_>>(), cases.map(|(_, value)| value));
}

pub fn an_event_behaves_as_a_mapping(language: &str) {
    let fields: String = (0..40).map(|n| format!(",\"k{n}\":{n}")).collect();
    let rebuilt =
        r#"{"do":"rebuild","2":5.0,"1":null,"__proto__":"p","toJSON":"t","":9007199254740993}"#;
    check(
        language,
        &[
            (rebuilt, rebuilt),
            (
                r#"{"a":1,"b":null,"do":"reorder","c":5.0}"#,
                r#"{"do":"reorder","c":5.0,"a":1,"keys":["do","c","a",false]}"#,
            ),
            (
                &format!("{{\"do\":\"many\"{fields}}}"),
                &format!("{{\"do\":\"many\"{fields},\"sum\":780}}"),
            ),
            (
                r#"{"do":"copy","value":{"x":1,"y":5.0}}"#,
                "{\"do\":\"copy\",\"value\":{\"x\":1,\"y\":5.0}}\n{\"do\":\"copy\",\"value\":{\"x\":2,\"y\":5.0}}",
            ),
            (r#"{"do":"share"}"#, r#"{"do":"share","shared":{"count":1}}"#),
            (r#"{"do":"share"}"#, r#"{"do":"share","shared":{"count":2}}"#),
            (
                r#"{"do":"state","key":"é"}"#,
                r#"{"do":"state","key":"é","value":[["é",{"list":[9007199254740993]}]]}"#,
            ),
            (
                r#"{"do":"state","key":"a"}"#,
                r#"{"do":"state","key":"a","value":[["é",{"list":[9007199254740993]}]]}"#,
            ),
        ],
    );
}

pub fn an_event_that_is_held_stays_readable_in_a_later_call(language: &str) {
    let scratch = with_module(language, "mapping", &through(FILTER, "time-key at"));
    let node = scratch.start();
    let held = json!({"do": "hold", "mine": [1], "time": "2026-01-02T03:04:05Z"});
    scratch.feed([&held, &json!({"do": "nothing"})]);
    scratch.await_lines("out.jsonl", 1);
    scratch.feed([json!({"do": "release", "mine": "another's"})]);
    let mut released = scratch.await_records("out.jsonl", 2).remove(1);
    let time = released.as_object_mut().unwrap().remove("at").unwrap();
    assert!(time.as_str().unwrap().starts_with("2026-01-02T03:04:05"), "{time}");
    assert_eq!(released, held);
    node.stop();
}

pub fn a_value_that_no_event_can_hold_fails_only_its_own(language: &str) {
    let cases = [
        ("large", "more than 64 bits"),
        ("unfit", "an event cannot hold"),
        ("loop", "Error"),
        ("tag", "control characters"),
        ("nonsense", "expected"),
        ("surrogate", "half"),
    ];
    let scratch = with_module(language, "mapping", &through(FILTER, ""));
    scratch.feed([json!({"do": "share"})]);
    scratch.feed(cases.map(|(action, _)| json!({"do": action, "value": []})));
    scratch.feed([json!({"do": "share"})]);
    scratch.once().exits(3);
    // A trap would have reset the count.
    assert_eq!(scratch.records("out.jsonl")[1]["shared"]["count"], 2);
    let letters = scratch.dead_letters();
    assert_eq!(letters.len(), cases.len());
    for (letter, (_, words)) in letters.iter().zip(cases) {
        assert!(letter["reason"].as_str().unwrap().contains(words), "{letter}");
    }
    let place = if language == "js" { "(main.js:" } else { "File \"main.py\", line" };
    assert!(letters[5]["reason"].as_str().unwrap().contains(place), "{}", letters[5]);
}

pub fn dependencies_are_bundled_and_random_numbers_differ_between_starts(language: &str) {
    let scratch = with_module(language, "mapping", &through(FILTER, "time-key time"));
    for _ in 0..2 {
        let named = json!({"do": "library", "name": "Y2Fmw6lfbWVudQ==", "at": "31/12/2025"});
        scratch.feed([named, json!({"do": "random"})]);
        scratch.once().exits(0);
    }
    let records = scratch.records("out.jsonl");
    assert_eq!(records[0]["name"], "CaféMenu");
    assert!(records[0]["time"].as_str().unwrap().starts_with("2025-12-31T00:00:00"));
    assert_ne!(records[1]["value"], records[3]["value"]);
}

pub fn an_output_reaches_only_the_origin_that_it_is_granted(language: &str) {
    let (granted, other) = (Server::start(), Server::start());
    granted.seen().script.push_back("503 Busy".into());
    let output = |id: &str, url: &str| {
        let sandbox = format!("sandbox {{ allow-http {:?} }}", granted.url);
        format!("output \"./post.wasm\" id={id} {{ url {url:?}; {sandbox} }}")
    };
    let config = format!(
        "source tail {{ path \"in.jsonl\"; format json; tag app }}\nmatch {{\n{}\n{}\n}}",
        output("granted", &granted.url),
        output("other", &other.url),
    );
    let scratch = with_module(language, "post", &config);
    scratch.feed((0..100).map(|n| json!({"n": n})));
    let node = scratch.start();
    granted.awaits(0..100);
    assert_eq!(granted.seen().requests[0].headers["x-tag"], "app");
    until("the refusal", || node.stage("other").to_string().contains("allow-http").then_some(()));
    assert_eq!(other.seen().connections, 0);
}

pub fn a_mistake_in_the_source_fails_the_build_and_is_named(language: &str) {
    let (name, source, words) = match language {
        "js" => ("my filter.js", "export default () => {};\n", "export default weir.filter("),
        _ => ("my filter.py", "import weir\nimport not_installed\n", "not_installed"),
    };
    let scratch = Scratch::new("");
    scratch.write(name, source);
    scratch.weir(&["build", name]).fails(words);
}
