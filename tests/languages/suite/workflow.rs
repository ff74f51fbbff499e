use super::{build, command, run, through};
use weir_test_support::{Ran, Scratch, json};

/// Makes a module in an empty folder, and runs its test there.
fn new_and_test(scratch: &Scratch, language: &str, kind: &str) -> String {
    let name = format!("my {language} {kind}");
    run(scratch, &["new", &name, "--lang", language, "--kind", kind]).exits(0);
    // This leaves what a colleague's clone has.
    std::fs::remove_dir_all(scratch.path(&name).join(".weir")).unwrap();
    let tested = Ran::of(command(scratch, &["test"]).current_dir(scratch.path(&name)));
    assert_eq!(tested.exits(0), "ok samples/basic\n");
    name
}

pub fn a_new_filter_is_tested_built_and_pushed(language: &str) {
    let scratch = Scratch::new(&through("filter (upload)mine", ""));
    let name = new_and_test(&scratch, language, "filter");
    run(&scratch, &["build", &name, "-o", "mine.wasm"]).exits(0);
    scratch.feed([json!({"path": "/healthz"}), json!({"path": "/", "status": 404})]);
    let node = scratch.start();
    run(&scratch, &["module", "push", "mine", "mine.wasm"]).exits(0);
    let classified = json!({"path": "/", "status": 404, "status_class": "4xx"});
    assert_eq!(scratch.await_records("out.jsonl", 1), [classified]);
    node.stop();
}

pub fn a_new_output_passes_its_test(language: &str) {
    new_and_test(&Scratch::new(""), language, "output");
}

pub fn a_new_source_passes_its_test(language: &str) {
    new_and_test(&Scratch::new(""), language, "source");
}

pub fn the_redact_example_gives_the_common_records(language: &str) {
    let module = build(language, &format!("filters/examples/redact-{language}"), &[]);
    let scratch = Scratch::new(&through(&format!("filter {module:?}"), ""));
    scratch.feed([
        r#"{"remote_addr":"10.1.2.3","path":"/é","status":200,"took":5.0,"id":9007199254740993}"#,
        r#"{"remote_addr":"10.1.2.3","path":"/healthz","status":200}"#,
        r#"{"remote_addr":"::1","path":"/","status":200}"#,
        r#"{"remote_addr":"10.1.2.3","path":"/"}"#,
        r#"{"status":503,"status_class":null,"path":"/","remote_addr":"192.168.100.200"}"#,
    ]);
    scratch.once().exits(3);
    assert_eq!(
        scratch.lines("out.jsonl"),
        [
            r#"{"remote_addr":"10.1.2.0","path":"/é","status":200,"took":5.0,"id":9007199254740993,"status_class":"2xx"}"#,
            r#"{"status":503,"status_class":"5xx","path":"/","remote_addr":"192.168.100.0"}"#,
        ]
    );
    let mut letters = scratch.dead_letters();
    letters.sort_by_key(|letter| letter["kind"].to_string());
    assert_eq!(letters.iter().map(|it| &it["kind"]).collect::<Vec<_>>(), ["failed", "rejected"]);
    assert_eq!(letters[1]["reason"], "remote_addr is not an IPv4 address");
}
