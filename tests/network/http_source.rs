//! `source http`, with curl as the client.

use crate::forward_peer::*;
use std::io::{BufRead, Read};
use weir_test_support::{Node, Ran, Scratch, Value, gzip, json, numbers};

/// The status, the body and the `Retry-After` of the answer.
fn curl(scratch: &Scratch, url: &str, options: &[&str], body: &[u8]) -> (u16, Value, String) {
    scratch.write("body", body);
    let mut curl = scratch.program("curl");
    curl.args(["--silent", "--show-error", "--noproxy", "*", "--data-binary", "@body", url]);
    curl.args(["--write-out", "%{http_code}\n%header{retry-after}"]).args(options);
    let text = Ran::of(&mut curl).exits(0);
    let [body, status, retry] = text.split('\n').collect::<Vec<_>>()[..] else { panic!("{text}") };
    (status.parse().unwrap(), body.parse().unwrap(), retry.into())
}

fn url(node: &Node, path: &str) -> String {
    format!("http://{}{path}", node.address("in"))
}

#[test]
fn the_example_takes_a_tag_from_the_path_and_keeps_what_it_answered_for_through_a_kill() {
    let config = include_str!("../../conf/http-source/weir.kdl");
    let scratch = Scratch::new(&config.replace("9880", "0").replace("http {", "http id=in {"));
    let node = scratch.start();
    assert_eq!(curl(&scratch, &url(&node, "/other"), &[], b"{}").0, 403);
    let lines: String = (0..50_000).map(|n| format!("{{\"n\":{n}}}\n")).collect();
    let answer = curl(&scratch, &url(&node, "/app/caf%C3%A9?x=1"), &[], lines.as_bytes());
    node.kill();
    assert_eq!((answer.0, answer.1), (200, json!({"events": 50_000, "dead_letters": 0})));
    scratch.once().exits(0);
    assert_eq!(scratch.read("out/app.café.jsonl"), lines);
}

#[test]
fn json_and_msgpack_give_the_same_events_however_they_are_laid_out() {
    let scratch = to_file("http", "");
    let node = scratch.start();
    let time = "2026-03-04T05:06:07.000000089Z";
    let [a, b] = [0, 1].map(|n| json!({"n": n, "time": time}));
    let [c, d] = [0, 1].map(|n| map([("n", n.into()), ("time", time.into())]));
    let utf16 = format!("\u{feff}{a}\r\n{b}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let msgpack = "Content-Type: application/msgpack";
    let bodies = [
        ("Content-Type: application/json", format!("{:#}", json!([a, b])).into_bytes()),
        ("Content-Type: application/x-ndjson", format!("\u{feff}{a}\r\n\r\n{b}").into()),
        ("Transfer-Encoding: chunked", format!("{a:#}{b:#}").into()),
        ("Content-Encoding: gzip", gzip(format!("{a}\n{b}\n").as_bytes())),
        ("Content-Type: text/plain", utf16),
        (msgpack, [pack(&c), pack(&d)].concat()),
        (msgpack, pack(&list([c, d]))),
        (msgpack, packed(0..2)),
        (msgpack, pack(&list([entry(0), entry(1)]))),
    ];
    for (header, body) in &bodies {
        let (status, answer, _) = curl(&scratch, &url(&node, "/"), &["-H", header], body);
        assert_eq!((status, answer), (200, json!({"events": 2, "dead_letters": 0})), "{header}");
    }
    let records = scratch.await_records("out.jsonl", 2 * bodies.len());
    assert_eq!(numbers(&records), [0, 1].repeat(bodies.len()));
    assert!(records.iter().all(|record| record["at"] == time && record["tag"] == "http"));
}

#[test]
fn a_bad_record_is_a_dead_letter_and_the_answer_says_so() {
    let scratch = to_file("http", "");
    let node = scratch.start();
    for (header, body, status, events) in [
        ("Accept: */*", &b"{\"n\":0}\n{\"n\":\n{\"n\":1}\n"[..], 200, 2),
        ("Accept: */*", b"[{\"n\":2}, 5, {\"n\":3}]", 200, 2),
        ("Accept: */*", b"hello", 400, 0),
        ("Content-Type: application/x-msgpack", b"\xdd\xff\xff\xff\xff\x81\xa1n\x04", 200, 1),
    ] {
        let (got, answer, _) = curl(&scratch, &url(&node, "/a"), &["-H", header], body);
        assert!(got == status && answer["events"] == events, "{answer}");
        assert!(answer["dead_letters"] == 1 && answer["error"].is_string(), "{answer}");
    }
    assert_eq!(numbers(&scratch.await_records("out.jsonl", 5)), [0, 1, 2, 3, 4]);
    let letters = scratch.dead_letters();
    let kept: Vec<_> = letters[..3].iter().map(|letter| &letter["record"]["message"]).collect();
    assert_eq!(kept, ["{\"n\":", "5", "hello"]);
}

#[test]
fn a_refused_request_leaves_nothing_behind() {
    let tls = r#"tls { cert "localhost.pem"; key "localhost.key" }"#;
    let scratch = to_file("http", &format!(r#"token "secret"; max-body-size "1KiB"; {tls}"#));
    certify("localhost", &[&scratch]);
    let node = scratch.start();
    let url = node.address("in").replace("127.0.0.1", "https://localhost");
    let post = |token: &str, more: [&str; 2], body: &[u8]| {
        let own = ["--ipv4", "--cacert", "localhost.pem", "--oauth2-bearer", token];
        curl(&scratch, &url, &[&own[..], &more].concat(), body).0
    };
    let (plain, long) = (["-H", "Accept: */*"], "{}\n".repeat(400).into_bytes());
    assert_eq!(post("secreT", plain, b"{}"), 401);
    assert_eq!(post("secret", ["-X", "DELETE"], b"{}"), 405);
    assert_eq!(post("secret", plain, &long), 413);
    assert_eq!(post("secret", ["-H", "Transfer-Encoding: chunked"], &long), 413);
    assert_eq!(post("secret", ["-H", "Content-Encoding: gzip"], &gzip(&long)), 413);
    assert_eq!(post("secret", ["-H", "Content-Encoding: gzip"], b"{}"), 400);
    assert_eq!(post("secret", ["-H", "Content-Encoding: br"], b"{}"), 415);
    assert_eq!(node.stage("in")["in"], 0);
    assert_eq!(post("secret", plain, b"{}"), 200);
}

#[test]
fn a_full_queue_gives_429_and_exactly_what_got_200_arrives() {
    let scratch = to_file("http", r#"queue { max-size "8KiB" }; filter (upload)absent"#);
    let node = scratch.start();
    let (url, padding) = (url(&node, "/"), "x".repeat(3000));
    let post = |n| curl(&scratch, &url, &[], json!({"n": n, "p": padding}).to_string().as_bytes());
    let answers: Vec<_> = (0..5).map(post).collect();
    assert_eq!(answers.iter().map(|it| it.0).collect::<Vec<_>>(), [200, 200, 200, 429, 429]);
    assert_eq!(answers[3].2, "1");
    node.kill();
    scratch.write("weir.kdl", scratch.read("weir.kdl").replace("filter (upload)absent", ""));
    scratch.once().exits(0);
    assert_eq!(numbers(&scratch.records("out.jsonl")), [0, 1, 2]);
}

#[test]
fn stalled_senders_hold_up_neither_others_nor_a_stop_and_half_a_body_is_not_taken() {
    let scratch = to_file("http", "");
    let node = scratch.start();
    let [mut half_head, mut half_body, mut good] = [(); 3].map(|()| Wire::to(&node));
    half_head.write(b"POST / HT");
    half_body.write(b"POST / HTTP/1.1\r\nContent-Length: 99\r\n\r\n{\"n\":9}\n");
    for n in 0..2 {
        good.write(format!("POST / HTTP/1.1\r\nContent-Length: 7\r\n\r\n{{\"n\":{n}}}").as_bytes());
        assert!((&mut good.0).lines().any(|line| line.unwrap().starts_with("{\"events\":1,")));
    }
    node.stop();
    let mut answer = String::new();
    half_body.0.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    assert_eq!(numbers(&scratch.records("out.jsonl")), [0, 1]);
}

#[test]
fn idle_timeout_closes_a_connection_between_requests_and_within_one() {
    let scratch = to_file("http", r#"idle-timeout "200ms""#);
    let node = scratch.start();
    for start in [&b""[..], b"POST / HTTP/1.1\r\nContent-Length: 99\r\n\r\n{"] {
        let mut wire = Wire::to(&node);
        wire.write(start);
        wire.0.read_to_end(&mut Vec::new()).unwrap();
    }
}

#[test]
fn a_body_of_tiny_bad_lines_takes_no_more_memory_than_a_queue_may_hold() {
    let scratch = to_file("http", "");
    let node = scratch.start();
    let before = node.peak_mebibytes();
    let (_, answer, _) = curl(&scratch, &url(&node, "/"), &[], "x\n".repeat(1 << 18).as_bytes());
    assert_eq!(answer["dead_letters"], 1 << 18);
    assert!(node.peak_mebibytes() - before < 80);
}
