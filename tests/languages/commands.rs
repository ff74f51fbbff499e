//! `weir new`, `build`, `test` and `bench`, apart from what the suite does in each language.

use crate::suite::{build, command, run, through, with_module};
use std::fs;
use weir_test_support::{Ran, Scratch, json, json_lines, root};

const OPTIONS: &str = "filter (upload)it { label x; tick \"1h\" }";
const TIME: &str = r#""time":"2026-01-01T00:00:00Z""#;

/// The conformance filter, with these events as its one sample.
fn sampled(events: &str) -> Scratch {
    let scratch = with_module("rust", "filter", "");
    scratch.write("samples/weir.kdl", OPTIONS);
    scratch.write("samples/a.jsonl", events);
    scratch
}

fn test(scratch: &Scratch, flags: &[&str]) -> Ran {
    scratch.weir(&[&["test", "filter.wasm"], flags].concat())
}

#[test]
fn a_difference_is_shown_by_field_and_update_accepts_it() {
    let scratch = sampled("{\"a\":1}\n{\"do\":\"label\",\"took\":5.0}\n");
    assert!(test(&scratch, &[]).exits(1).contains("there is no samples/a.expected yet"));
    assert_eq!(test(&scratch, &["--update"]).exits(0), "updated samples/a\n");
    assert_eq!(test(&scratch, &[]).exits(0), "ok samples/a\n");

    scratch.write("samples/a.kdl", "filter (upload)it { label y }");
    scratch.write("samples/a.jsonl", "{\"a\":1}\n{\"do\":\"label\",\"took\":5}\n");
    let line = |rest| format!(r#"{{"tag":"test",{TIME},"record":{{"do":"label","took":{rest}}}}}"#);
    assert_eq!(
        test(&scratch, &[]).exits(1).lines().collect::<Vec<_>>(),
        [
            "FAILED samples/a",
            "samples/a.expected:2",
            &format!("- {}", line(r#"5.0,"label":"x""#)),
            &format!("+ {}", line(r#"5,"label":"y""#)),
            "    record.took: expected 5.0, got 5",
            r#"    record.label: expected "x", got "y""#,
        ]
    );
    test(&scratch, &["--update", "--ignore", "took", "--ignore", "label"]).exits(0);
    assert_eq!(scratch.records("samples/a.expected")[1]["record"], json!({"do": "label"}));
}

#[test]
fn a_time_from_the_sample_is_never_written_as_now() {
    let scratch = sampled("");
    let seconds = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    // One of these falls within the run, whenever that is.
    let events = (seconds..seconds + 300).map(|time| json!({"time": time}).to_string() + "\n");
    scratch.write("samples/a.jsonl", events.collect::<String>());
    test(&scratch, &["--update"]).exits(0);
    let results = scratch.records("samples/a.expected");
    assert_eq!(results.len(), 300);
    assert!(results.iter().all(|result| result["time"] != "now"));
}

#[test]
fn the_order_of_keys_counts_and_how_a_file_was_saved_does_not() {
    let scratch = sampled("\u{feff}{\"a\": 1, \"b\": \"é\"}\r\n\r\n");
    let expect = |record: &str| {
        let line = format!("\u{feff}\r\n{{\"tag\": \"test\", {TIME}, \"record\": {record}}}\r\n");
        scratch.write("samples/a.expected", line);
        test(&scratch, &[])
    };
    expect(r#"{ "a": 1, "b": "\u00e9" }"#).exits(0);
    assert!(
        expect(r#"{"b":"é","a":1}"#).exits(1).contains("record: its keys are in another order")
    );
    scratch.write("samples/a.expected", "");
    assert!(test(&scratch, &[]).exits(1).contains("a.expected:1\n+ {"));
}

#[test]
fn results_hold_last_ticks_and_dead_letters_and_the_log_goes_to_standard_error() {
    let events =
        ["fail", "reject", "drop", "log", "arm"].map(|what| json!({"do": what}).to_string());
    let scratch = sampled(&events.join("\n"));
    let ran = test(&scratch, &["--update", "--tag", "t"]);
    for words in ["an event failed: boom", "warn: logged", "metric: greetings = 2"] {
        assert!(ran.stderr.contains(words), "{ran:?}");
    }
    assert_eq!(
        scratch.lines("samples/a.expected"),
        [
            format!(r#"{{"tag":"t",{TIME},"record":{{"do":"log"}}}}"#),
            r#"{"tag":"ticked","time":"now","record":{"last":true}}"#.into(),
            format!(r#"{{"kind":"failed","tag":"t",{TIME},"record":{{"do":"fail"}}}}"#),
            format!(
                r#"{{"kind":"rejected","reason":"not wanted","tag":"t",{TIME},"record":{{"do":"reject"}}}}"#
            ),
        ]
    );
}

#[test]
fn dead_letters_serve_as_input_with_the_nodes_own_configuration() {
    let filters =
        "filter \"./filter.wasm\" id=one { label x }\nfilter (upload)b id=two { label y }";
    let scratch = with_module("rust", "filter", &through(filters.lines().next().unwrap(), ""));
    let time = "2026-03-04T05:06:07.123456789Z";
    let record = json!({"do": "reject", "time": time, "id": u64::MAX});
    scratch.feed([&record]);
    scratch.once().exits(3);
    let letters = scratch.weir(&["dead-letters", "list", "--json"]).exits(0);
    scratch.write("letters", letters.replace("\"reject\"", "\"label\""));
    scratch.write("weir.kdl", through(filters, ""));

    let piped = |flags: &[&str]| {
        let mut test = scratch.command(&["test", "filter.wasm", "-i", "-", "-c", "weir.kdl"]);
        Ran::of(test.args(flags).stdin(fs::File::open(scratch.path("letters")).unwrap()))
    };
    piped(&[]).fails("choose --id from one, two");
    let record = json!({"do": "label", "time": time, "id": u64::MAX, "label": "y"});
    let event = json!({"tag": "app", "time": time, "record": record});
    assert_eq!(json_lines(&piped(&["--id", "two"]).exits(0)), [event]);
}

#[test]
fn a_log_file_is_read_as_text_and_a_large_sample_keeps_its_order() {
    let scratch = sampled("");
    let messages: Vec<_> = (0..20_000).map(|n| format!("line number {n} of the file")).collect();
    scratch.write("big.log", messages.join("\n"));
    let results = json_lines(&test(&scratch, &["--input", "big.log"]).exits(0));
    assert!(results.iter().map(|result| &result["record"]["message"]).eq(&messages));
}

#[test]
fn what_is_wrong_with_a_sample_is_named() {
    let scratch = sampled("");
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(200), "]".repeat(200));
    for (events, words) in [
        (&b"\n"[..], "samples/a.jsonl has no events"),
        (b"{}\n\n{\"a\":", "samples/a.jsonl: line 3"),
        (b"\xff\xfe{\0}\0", "UTF-16"),
        (br#"{"tag":"a","time":"soon","record":{}}"#, "line 1: its time cannot be read"),
        (deep.as_bytes(), "line 1"),
    ] {
        scratch.write("samples/a.jsonl", events);
        test(&scratch, &[]).fails(words);
    }
    scratch.write("samples/a.jsonl", r#"{"do":"fail"}"#);
    test(&scratch, &["--input", "samples/a.jsonl"]).fails("the module failed");
    scratch.write("samples/weir.kdl", "filter (upload)it {\n    label 5\n}");
    test(&scratch, &[]).fails("samples/weir.kdl:2:");
    scratch.write("samples/weir.kdl", "filter timestamp");
    test(&scratch, &[]).fails("no place for this module");
    fs::remove_file(scratch.path("samples/weir.kdl")).unwrap();
    test(&scratch, &[]).fails("give them in samples/weir.kdl");
    scratch.rename("samples/a.jsonl", "samples/a.expected");
    test(&scratch, &[]).fails("samples/a.expected has no events");
    fs::remove_dir_all(scratch.path("samples")).unwrap();
    test(&scratch, &[]).fails("there are no sample events");
    scratch.weir(&["test", "weir.kdl"]).fails("not a WebAssembly");
}

#[test]
fn an_output_is_tested_on_what_it_prints_refuses_and_retries() {
    let scratch = with_module("rust", "output", "");
    let grants = "sandbox { allow-stdout; allow-tcp \"127.0.0.1:1\" }";
    scratch.write(
        "samples/weir.kdl",
        format!("match {{ output (upload)it {{ label x; {grants} }} }}"),
    );
    scratch.write("samples/a.jsonl", "{\"message\":\"hi\"}\n{\"do\":\"refuse\"}");
    scratch.write("samples/b.jsonl", "{\"do\":\"retry\"}");
    let ran = scratch.weir(&["test", "output.wasm", "--update"]);
    assert!(
        ran.stderr.contains("grants are withheld") && ran.stderr.contains("not yet"),
        "{ran:?}"
    );
    assert_eq!(ran.exits(0), "updated samples/a\nupdated samples/b\n");
    let refused = format!(
        r#"{{"kind":"refused","reason":"not wanted","tag":"test",{TIME},"record":{{"do":"refuse"}}}}"#
    );
    assert_eq!(
        scratch.lines("samples/a.expected"),
        [r#"{"delivered":1}"#, &refused, r#"{"printed":"x test hi"}"#]
    );
    assert_eq!(scratch.records("samples/b.expected"), [json!({"kind": "retry"})]);
}

#[test]
fn a_source_is_polled_as_often_as_asked() {
    let scratch = with_module("rust", "source", "");
    scratch.write("samples/many.kdl", "source (upload)it { limit 100 }");
    scratch.weir(&["test", "source.wasm", "--update", "--polls", "2"]).exits(0);
    let polled = [1, 2].map(|n| json!({"tag": "counted", "time": "now", "record": {"n": n}}));
    assert_eq!(scratch.records("samples/many.expected"), polled);
}

#[test]
fn a_plain_program_is_built_and_tested_with_its_arguments() {
    let module = build("rust", "tests/languages/rust/command.rs", &["--command"]);
    let scratch = Scratch::new("filter exec { module (upload)it; args noise }");
    scratch.feed(["secret", "noise"].map(|word| json!({"word": word})));
    let words = |flags: &[&str]| {
        let mut test = scratch.command(&["test", "--input", "in.jsonl"]);
        let results = json_lines(&Ran::of(test.arg(&module).args(flags)).exits(0));
        results.iter().map(|result| result["record"]["word"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(words(&[]), ["noise"]);
    assert_eq!(words(&["--config", "weir.kdl"]), ["secret"]);
}

#[test]
fn bench_counts_what_became_of_the_events() {
    let scratch = sampled("{}\n{\"do\":\"drop\"}\n{\"do\":\"reject\"}\n{}");
    let bench = ["bench", "filter.wasm", "--duration", "1ms"];
    let measured = &json_lines(&scratch.weir(&[&bench[..], &["--json"]].concat()).exits(0))[0];
    let [events, passed, dead] =
        ["events", "passed", "dead_letters"].map(|key| measured[key].as_u64().unwrap());
    assert!(events > 1000 && events == 2 * passed && events == 4 * dead, "{measured}");
    assert!(measured["events_per_cpu_second"].as_f64() > Some(0.0));
    assert!(measured["memory_bytes"].as_u64() > Some(0));
    assert!(scratch.weir(&bench).exits(0).contains("\nsamples/a "));
}

#[test]
fn source_is_pushed_and_a_compilers_error_changes_nothing() {
    let scratch = Scratch::new(&through("filter (upload)it", ""));
    let example = root().join("filters/examples/redact-rust/src/lib.rs");
    scratch.write("my \"it\".rs", fs::read(example).unwrap());
    let node = scratch.start();
    let push = |name| run(&scratch, &["module", "push", name, "my \"it\".rs"]);
    push("it").exits(0);
    scratch.append("my \"it\".rs", "const WRONG: u8 = \"text\";");
    push("it").fails("mismatched types");
    let unknown = push("other");
    assert!(unknown.code == Some(1) && !unknown.stderr.contains("mismatched"), "{unknown:?}");
    scratch.feed([json!({"remote_addr": "10.1.2.3", "status": 404})]);
    assert_eq!(scratch.await_records("out.jsonl", 1)[0]["remote_addr"], "10.1.2.0");
    node.stop();
}

#[test]
fn new_overwrites_nothing_and_leaves_git_no_path_of_this_machine() {
    let scratch = Scratch::new("");
    scratch.write("taken/src/lib.rs", "mine");
    scratch.weir(&["new", "taken", "--lang", "rust"]).fails("src/lib.rs exists already");
    assert!(!scratch.path("taken/Cargo.toml").exists());
    scratch.weir(&["new", "x", "--lang", "cobol"]).fails("the languages are");

    for language in ["rust", "python", "js", "go", "c"] {
        scratch.weir(&["new", language, "--lang", language]).exits(0);
    }
    let git = |arguments: &[&str]| Ran::of(scratch.program("git").args(arguments)).exits(0);
    git(&["init", "--quiet"]);
    let files = git(&["ls-files", "--others", "--exclude-standard"]);
    assert!(files.contains("rust/samples/basic.expected") && !files.contains(".weir"), "{files}");
    for text in files.lines().map(|file| scratch.read(file)) {
        let is_local = |path: &std::path::Path| text.contains(path.to_str().unwrap());
        assert!(!is_local(&root()) && !is_local(&scratch.path("")) && !text.contains("{{name}}"));
    }
}

#[test]
fn build_says_what_is_missing() {
    let scratch = Scratch::new("");
    scratch.weir(&["build", "nowhere"]).fails("cannot read nowhere");
    scratch.weir(&["build"]).fails("found no source in .");
    scratch.write("a.rs", "");
    scratch.write("b.py", "");
    scratch.weir(&["build"]).fails("choose with --lang");
    scratch.weir(&["build", "a.rs", "-o", "a.rs"]).fails("-o takes a file");
    Ran::of(scratch.command(&["build", "a.rs"]).env("PATH", "")).fails("https://rustup.rs");
    run(&scratch, &["build", "--lang", "rust"]).fails("declares no filter, output or source");
    let source = root().join("tests/languages/rust/source.rs");
    Ran::of(command(&scratch, &["build", "--kind", "output"]).arg(source)).fails("kind is source");
    let library = root().join("guest-sdk/rust/record");
    Ran::of(command(&scratch, &["build"]).arg(library)).fails("cdylib");
}

#[test]
fn builds_at_once_share_one_sdk_and_an_interrupted_install_is_done_again() {
    let scratch = Scratch::new("");
    scratch.write("a.rs", "");
    // Without a compiler, a build ends right after it has unpacked its SDK.
    let build = || {
        let mut build = scratch.command(&["build", "a.rs"]);
        Ran::of(build.env("PATH", "").env("WEIR_CACHE_DIR", "cache")).fails("rustup");
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(build))));
    let entries = fs::read_dir(scratch.path("cache/tools")).unwrap().map(|it| it.unwrap().path());
    let [sdk] = &entries.filter(|path| path.is_dir()).collect::<Vec<_>>()[..] else { panic!() };
    fs::remove_file(sdk.join(".complete")).unwrap();
    fs::write(sdk.join("wit/plugin.wit"), "cut sho").unwrap();
    build();
    assert!(fs::read_to_string(sdk.join("wit/plugin.wit")).unwrap().contains("world filter"));
}
