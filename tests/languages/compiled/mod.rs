//! What the Go and C SDKs do beyond the conformance suite. Each module here is written in both.

use crate::suite::{build, refuses, run, through};
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;
use weir_test_support::{Scratch, Value, json, until};

macro_rules! compiled {
    ($language:literal) => {
        compiled!($language:
            lists_sizes_and_durations_are_options_and_an_unknown_one_is_refused
            nested_fields_copies_and_scans_work
            large_events_granted_files_and_variables_work
            a_bad_value_fails_its_event_and_keeps_the_instance
            a_crash_costs_its_event_alone_and_shows_the_function
            an_output_posts_to_a_granted_origin_and_is_retried
            an_output_talks_to_a_granted_socket
            an_output_is_told_what_is_not_granted
            a_plain_program_that_buffers_its_output_is_a_filter
        );
    };
    ($language:literal: $($test:ident)*) => {
        $(#[test]
        fn $test() {
            $crate::compiled::$test($language);
        })*
    };
}

/// A folder with this configuration, and one of the modules here as `it.wasm`.
fn with(language: &str, name: &str, config: &str) -> Scratch {
    let flags: &[_] = if name == "plain" { &["--command"] } else { &[] };
    let module = build(language, &format!("tests/languages/compiled/{name}.{language}"), flags);
    let scratch = Scratch::new(config);
    std::os::unix::fs::symlink(module, scratch.path("it.wasm")).unwrap();
    scratch
}

fn extras(language: &str, options: &str) -> Scratch {
    with(language, "extras", &through(&format!("filter \"./it.wasm\" {{ {options} }}"), ""))
}

pub fn lists_sizes_and_durations_are_options_and_an_unknown_one_is_refused(language: &str) {
    for (words, expected) in [("a b", json!(["a", "b"])), ("a", json!(["a"]))] {
        let options = format!(r#"words {words}; max-size "1.5KiB"; wait "1d1h30m""#);
        let scratch = extras(language, &options);
        scratch.feed([json!({"do": "options"})]);
        scratch.once().exits(0);
        let expected = json!({"words": expected, "size": 1536, "wait": 91_800_000});
        assert_eq!(scratch.records("out.jsonl"), [expected]);
    }
    let scratch = extras(language, "");
    for (option, words) in [
        ("colour red", "unknown option `colour`: the choices are words, max-size, wait"),
        ("wait 10", "a duration is needed"),
        ("wait \"-1s\"", "a duration is needed"),
        ("max-size \"3 parsecs\"", "a size is needed"),
    ] {
        refuses(&scratch, &format!("filter \"./it.wasm\" {{\n{option}\n}}"), words);
    }
}

pub fn nested_fields_copies_and_scans_work(language: &str) {
    let scratch = extras(language, "");
    scratch.feed((0..30).map(|n| json!({"do": "store", "key": format!("k{n}")})));
    scratch.feed([json!({"do": "store", "key": "a"}), json!({"do": "scan"})]);
    scratch.feed([r#"{"do":"nest","a":{"x":5.0,"old":[1],"y":2}}"#, r#"{"do":"twin","n":1}"#]);
    scratch.once().exits(0);
    let expected = [
        r#"{"count":30,"zone":"UTC"}"#,
        r#"{"a":{"x":5.0,"y":2,"b":{"c":[1]}}}"#,
        r#"{"n":2}"#,
        r#"{"n":1}"#,
    ];
    assert_eq!(scratch.lines("out.jsonl")[31..], expected);
}

pub fn large_events_granted_files_and_variables_work(language: &str) {
    let scratch = extras(language, r#"sandbox { allow-read "data"; env SITE="tokyo" }"#);
    scratch.write("data/word", "kept");
    let large = |size| json!({"text": "x".repeat(size)});
    scratch.feed([large(700_000), json!({"do": "outside"}), large(3_000_000)]);
    scratch.once().exits(0);
    let expected = [large(700_000), json!({"file": "kept", "site": "tokyo"}), large(3_000_000)];
    assert!(scratch.records("out.jsonl") == expected);
}

pub fn a_bad_value_fails_its_event_and_keeps_the_instance(language: &str) {
    let scratch = extras(language, "");
    let bad = [json!({"do": "cut"}), json!({"do": "nest", "a": 1}), json!({"do": "twin", "n": ""})];
    scratch.feed(bad.into_iter().chain([json!({"do": "seen"})]));
    scratch.once().exits(3);
    assert_eq!(scratch.records("out.jsonl"), [json!({"seen": 4})]);
    let expected = ["a string is not UTF-8", "`a` is an integer, not a map", "`n` is text, not an"];
    let reasons = scratch.reasons();
    assert_eq!(reasons.len(), 3);
    assert!(reasons.iter().zip(expected).all(|(it, words)| it.starts_with(words)), "{reasons:?}");
}

pub fn a_crash_costs_its_event_alone_and_shows_the_function(language: &str) {
    let scratch = extras(language, "");
    scratch.feed([json!({"n": 1}), json!({"do": "crash"}), json!({"n": 2})]);
    scratch.once().exits(3);
    assert_eq!(scratch.records("out.jsonl"), [json!({"n": 1}), json!({"n": 2})]);
    let [reason] = &scratch.reasons()[..] else { panic!("one dead letter is expected") };
    assert!(reason.contains("crash") && reason.contains(&format!("extras.{language}")), "{reason}");
}

fn sender(language: &str, options: &str) -> Scratch {
    let config = format!(
        "source tail {{ path \"in.jsonl\"; format json; tag app }}\n\
         match {{ output \"./it.wasm\" id=it {{ {options} }} }}"
    );
    let scratch = with(language, "send", &config);
    scratch.write("in.jsonl", line());
    scratch
}

/// Longer than one write of WASI's.
fn line() -> String {
    let long = "x".repeat(100_000);
    format!(r#"{{"n":18446744073709551615,"f":5.0,"s":"🌊\"\n","a":[null,{{}}],"l":"{long}"}}"#)
        + "\n"
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// The next connection, and what it sends before an empty line.
fn accept(listener: &TcpListener) -> (BufReader<TcpStream>, String) {
    let (stream, _) = until("a connection", || listener.accept().ok());
    stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    let mut reader = BufReader::new(stream);
    let lines = (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let head = lines.map(|line| line + "\n").collect();
    (reader, head)
}

pub fn an_output_posts_to_a_granted_origin_and_is_retried(language: &str) {
    let (listener, port) = listen();
    let origin = format!("http://127.0.0.1:{port}");
    let options = format!(r#"url "{origin}/in?a=1#b"; sandbox {{ allow-http "{origin}" }}"#);
    let scratch = sender(language, &options);
    let node = scratch.start();
    for status in [503, 200] {
        let (mut reader, head) = accept(&listener);
        assert!(head.starts_with("POST /in?a=1 HTTP/1.1\n"), "{head}");
        assert!(head.contains("content-type: application/x-ndjson\n"), "{head}");
        assert!(head.contains(&format!("content-length: {}\n", line().len())), "{head}");
        let mut body = vec![0; line().len()];
        reader.read_exact(&mut body).unwrap();
        assert!(body == line().as_bytes());
        let rest = "X-Why: busy\r\nConnection: close\r\nContent-Length: 5\r\n\r\nlater";
        write!(reader.get_mut(), "HTTP/1.1 {status} -\r\n{rest}").unwrap();
    }
    node.await_stage("it", |stage| stage["out"] == 1);
    node.stop();
    assert!(scratch.read("weir.log").contains("503 busy later"));
}

pub fn an_output_talks_to_a_granted_socket(language: &str) {
    let (listener, port) = listen();
    let options = format!(r#"port {port}; sandbox {{ allow-tcp "127.0.0.1:{port}" }}"#);
    let scratch = sender(language, &options);
    let node = scratch.start();
    let (mut reader, lines) = accept(&listener);
    assert!(lines == line());
    reader.get_mut().write_all(b"stored\n").unwrap();
    drop(reader);
    node.await_stage("it", |stage| stage["out"] == 1);
    assert!(scratch.weir(&["module", "logs", "it"]).exits(0).contains("answer: stored"));
}

pub fn an_output_is_told_what_is_not_granted(language: &str) {
    let (listener, port) = listen();
    let url = format!("url \"http://127.0.0.1:{port}/secret\"");
    for (options, grant) in [(url, "allow-http"), (format!("port {port}"), "allow-tcp")] {
        let scratch = sender(language, &options);
        let _node = scratch.start();
        let words = format!("127.0.0.1:{port}: the sandbox's {grant} does not grant");
        until("the refusal", || scratch.read("weir.log").contains(&words).then_some(()));
        assert!(!scratch.read("weir.log").contains("secret"));
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

pub fn a_plain_program_that_buffers_its_output_is_a_filter(language: &str) {
    let scratch = with(language, "plain", &through("filter exec { module \"./it.wasm\" }", ""));
    scratch.feed((0..2000).map(|n| if n == 700 { json!({"n": "x"}) } else { json!({"n": n}) }));
    run(&scratch, &["run", "weir.kdl", "--once"]).exits(3);
    let expected: Vec<Value> =
        (0..2000).filter(|n| *n != 700).map(|n| json!({"twice": 2 * n})).collect();
    assert_eq!(scratch.records("out.jsonl"), expected);
    assert_eq!(scratch.reasons().len(), 1);
}
