use super::{refuses, with_module};
use weir_test_support::json;

pub fn an_output_delivers_refuses_and_is_retried(language: &str) {
    let config = r#"source tail { path "in.jsonl"; format json; tag app }
        match { output "./output.wasm" id=it { label got; sandbox { allow-stdout } } }"#;
    let scratch = with_module(language, "output", config);
    let node = scratch.start();
    scratch.feed([json!({"do": "retry", "message": "one"})]);
    scratch.await_lines("weir.out", 1);
    scratch.feed([json!({"message": "two 🌊"}), json!({"do": "refuse"}), json!({"message": "3"})]);
    node.await_stage("it", |stage| stage["out"] == 3 && stage["dead_letters"] == 1);
    assert_eq!(scratch.await_lines("weir.out", 3), ["got app one", "got app two 🌊", "got app 3"]);
    let letters = scratch.await_letters(1);
    let letters: Vec<_> = letters.iter().map(|it| [&it["record"], &it["reason"]]).collect();
    assert_eq!(letters, [[&json!({"do": "refuse"}), &json!("not wanted")]]);
    node.stop();
    assert!(scratch.read("weir.log").contains("not yet"));
}

pub fn a_source_goes_on_from_its_position_after_a_restart(language: &str) {
    let scratch = with_module(language, "source", "");
    for limit in [3, 5] {
        let config = format!(
            r#"source "./source.wasm" {{ limit {limit} }}
            match counted {{ output file {{ path "out.jsonl" }} }}"#
        );
        scratch.write("weir.kdl", config);
        let node = scratch.start();
        scratch.await_lines("out.jsonl", limit);
        node.stop();
    }
    assert_eq!(scratch.records("out.jsonl"), [1, 2, 3, 4, 5].map(|n| json!({"n": n})));
}

pub fn an_output_and_a_source_refuse_wrong_options(language: &str) {
    let output = with_module(language, "output", "");
    refuses(&output, "match {\noutput \"./output.wasm\" {\n    label 5\n}\n}", "weir.kdl:3:");
    let source = with_module(language, "source", "");
    refuses(&source, "source \"./source.wasm\" {\n\n    limit many\n}", "weir.kdl:3:");
    refuses(&source, "source \"./source.wasm\"", "limit");
}
