//! Fluent Bit as sender and as server. `FLUENT_BIT` is the path of its binary.

use super::to_file;
use crate::server::Server;
use weir_test_support::{Scratch, Value, free_port, json};

const COUNT: usize = 20_000;
const TLS: &str = r#"tls { cert "own.pem"; key "own.key" }"#;
const SECRETS: &str = r#"shared-key "key"; user name="app" password="word""#;

fn lines() -> String {
    let line = |n| json!({"n": n, "text": "café", "time": "2026-03-04T05:06:07.5Z"}).to_string();
    (0..COUNT).map(|n| line(n) + "\n").collect()
}

/// Writes the input, and a certificate for `localhost`.
fn prepare(scratch: &Scratch) {
    let own = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    scratch.write("own.pem", own.cert.pem());
    scratch.write("own.key", own.signing_key.serialize_pem());
    scratch.write("in.jsonl", lines());
}

/// Runs it with these sections, whose lines are separated by `;`.
fn start(scratch: &Scratch, input: &str, output: &str) -> Server {
    let section = |name: &str, lines: &str| {
        let lines = lines.split(';').map(str::trim).filter(|line| !line.is_empty());
        lines.fold(format!("[{name}]\n"), |all, line| format!("{all}    {line}\n"))
    };
    let parser = "name json; format json; time_key time; time_format %Y-%m-%dT%H:%M:%S.%L%z";
    scratch.write("parsers.conf", section("PARSER", parser));
    let service = section("SERVICE", "flush 0.2; parsers_file parsers.conf");
    scratch.write("bit.conf", service + &section("INPUT", input) + &section("OUTPUT", output));
    let mut command = scratch.program(std::env::var("FLUENT_BIT").expect("FLUENT_BIT is not set"));
    command.args(["-c", "bit.conf"]);
    Server::spawn(command, scratch.path("bit.log"))
}

#[track_caller]
fn assert_all(mut records: Vec<Value>, check: impl Fn(&Value) -> bool, case: &str) {
    records.sort_by_key(|record| record["n"].as_u64());
    assert_eq!(records.len(), COUNT, "{case}");
    for (n, record) in records.iter().enumerate() {
        assert!(record["n"] == n && record["text"] == "café" && check(record), "{case}: {record}");
    }
}

const TAIL: &str = "name tail; path in.jsonl; parser json; tag app.bit; read_from_head on";

#[test]
#[ignore = "needs FLUENT_BIT"]
fn fluent_bit_delivers_to_weir() {
    let secrets = "shared_key key; self_hostname bit; username app; password word";
    let all =
        format!("{secrets}; compress gzip; require_ack_response on; tls on; tls.ca_file own.pem");
    for (own, theirs, at) in [
        ("", "", "07.5"),
        ("", "require_ack_response on; retain_metadata_in_forward_mode off", "07.5"),
        ("", "time_as_integer on", "07"),
        (r#"tag "app.bit""#, "tag app.$text", "07.5"),
        (&format!("{SECRETS}; {TLS}"), &format!("{all}; tls.vhost localhost"), "07.5"),
    ] {
        let scratch = to_file(own);
        prepare(&scratch);
        let node = scratch.start();
        let port = node.address("in").replace("127.0.0.1:", "");
        let output = format!("name forward; match *; host 127.0.0.1; port {port}; {theirs}");
        let _bit = start(&scratch, TAIL, &output);
        let records = scratch.await_records("out/app.bit.jsonl", COUNT);
        assert_all(records, |record| record["at"] == format!("2026-03-04T05:06:{at}Z"), theirs);
        assert_eq!(node.stage("in")["dead_letters"], 0);
    }
}

#[test]
#[ignore = "needs FLUENT_BIT"]
fn fluent_bit_posts_to_weir_in_each_of_its_formats() {
    for format in ["msgpack", "json", "json_stream", "json_lines; compress gzip"] {
        let scratch = to_file("time-key date");
        scratch.write("weir.kdl", scratch.read("weir.kdl").replace("forward", "http"));
        prepare(&scratch);
        let node = scratch.start();
        let port = node.address("in").replace("127.0.0.1:", "");
        let output = format!("name http; match *; host 127.0.0.1; port {port}; uri /app.bit");
        let _bit = start(&scratch, TAIL, &format!("{output}; format {format}"));
        let records = scratch.await_records("out/app.bit.jsonl", COUNT);
        assert_all(records, |record| record["at"] == "2026-03-04T05:06:07.5Z", format);
    }
}

#[test]
#[ignore = "needs FLUENT_BIT"]
fn weir_delivers_to_fluent_bit() {
    let secrets = "shared_key key; self_hostname bit; security.users app word";
    let tls = r#"tls { ca "own.pem"; server-name localhost }"#;
    for (own, theirs) in [
        ("", ""),
        ("require-ack #false", ""),
        (
            &format!("{SECRETS}; compress gzip; {tls}"),
            &format!("{secrets}; tls on; tls.crt_file own.pem; tls.key_file own.key"),
        ),
    ] {
        let port = free_port();
        let scratch = Scratch::new(&format!(
            r#"source tail {{ path "in.jsonl"; format json; tag "app.weir" }}
               match {{ output forward {{ endpoint "127.0.0.1:{port}"; {own} }} }}"#
        ));
        prepare(&scratch);
        let input = format!("name forward; listen 127.0.0.1; port {port}; {theirs}");
        let output = "name file; match app.weir; file out.txt";
        let _bit = start(&scratch, &input, output).listening(port);
        scratch.once().exits(0);
        let lines = scratch.await_lines("out.txt", COUNT);
        let events =
            lines.iter().map(|line| line.strip_prefix("app.weir: [1772600767.500000000, "));
        let records = events.map(|event| event.unwrap().trim_end_matches(']').parse().unwrap());
        assert_all(records.collect(), |_| true, own);
    }
}
