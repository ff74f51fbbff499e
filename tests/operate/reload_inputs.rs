//! Reloads of listeners and tails.

use crate::reload::{Reloading, TO_FILE, is_open};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use weir_test_support::*;

fn tagged(source: &str) -> String {
    format!("{source}\nmatch \"**\" {{ output file {{ path \"out.jsonl\"; tag-key tag }} }}")
}

#[test]
fn a_forward_connection_takes_up_new_options_but_does_not_outlive_a_key() {
    let config =
        |options| tagged(&format!(r#"source forward id=in {{ listen "127.0.0.1:0"; {options} }}"#));
    let scratch = Scratch::new(&config(""));
    let node = scratch.start();
    let mut stream = TcpStream::connect(node.address("in")).unwrap();
    stream.write_all(br#"["a", 1800000000, {"n": 1}]["a", 1800000000, {"#).unwrap();
    scratch.await_lines("out.jsonl", 1);
    assert_eq!(scratch.reload(&config("tag b")), ["restarted in"]);
    stream.write_all(br#""n": 2}]"#).unwrap();
    assert_eq!(scratch.column("out.jsonl", "tag", 2), ["a", "b"]);
    assert!(is_open(&mut stream));
    scratch.reload(&config("shared-key secret"));
    until("the connection to end", || (!is_open(&mut stream)).then_some(()));
}

#[test]
fn an_http_connection_stays_and_its_next_request_meets_the_new_options() {
    let config =
        |options| tagged(&format!(r#"source http id=in {{ listen "127.0.0.1:0"; {options} }}"#));
    let scratch = Scratch::new(&config(""));
    let node = scratch.start();
    let mut stream = TcpStream::connect(node.address("in")).unwrap();
    let (start, rest) = "POST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}".split_at(10);
    let mut exchange = |text: String| {
        stream.write_all(text.as_bytes()).unwrap();
        let (mut answer, mut byte) = (Vec::new(), [0]);
        while !answer.ends_with(b"}\n") {
            stream.read_exact(&mut byte).unwrap();
            answer.extend(byte);
        }
        String::from_utf8_lossy(&answer[9..12]).into_owned()
    };
    assert_eq!(exchange([start, rest, start].concat()), "200");
    scratch.reload(&config("tag b"));
    assert_eq!(exchange(rest.into()), "200");
    scratch.reload(&config("token secret"));
    assert_eq!(exchange([start, rest].concat()), "401");
    assert_eq!(scratch.column("out.jsonl", "tag", 2), ["a", "b"]);
}

#[test]
fn a_udp_listener_keeps_its_socket() {
    let config = |tag| {
        tagged(&format!(r#"source syslog {{ listen "127.0.0.1:0"; transport udp; tag {tag} }}"#))
    };
    let scratch = Scratch::new(&config("a"));
    let node = scratch.start();
    let (address, socket) = (node.address("syslog-udp:a"), UdpSocket::bind("127.0.0.1:0").unwrap());
    scratch.reload(&config("b"));
    socket.send_to(b"one", address).unwrap();
    assert_eq!(scratch.column("out.jsonl", "tag", 1), ["b"]);
}

#[test]
fn a_renewed_certificate_serves_new_connections_and_the_old_ones_stay() {
    let tls = r#"tls { cert "server.pem"; key "server.key" }"#;
    let config = tagged(&format!(r#"source syslog {{ listen "127.0.0.1:0"; {tls} }}"#));
    let scratch = Scratch::new(&config);
    let renew = || {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        scratch.write("server.pem", made.cert.pem());
        scratch.write("server.key", made.signing_key.serialize_pem());
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(weir_net::crypto());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
    };
    let first = renew();
    let node = scratch.start();
    let connect = |trust| {
        let client = ClientConnection::new(trust, "localhost".try_into().unwrap()).unwrap();
        StreamOwned::new(client, TcpStream::connect(node.address("syslog")).unwrap())
    };
    let mut old = connect(first);
    old.write_all(b"one\n").unwrap();
    scratch.await_lines("out.jsonl", 1);
    let second = renew();
    assert_eq!(scratch.reload(&config), ["restarted syslog"]);
    old.write_all(b"two\n").unwrap();
    scratch.await_lines("out.jsonl", 2);
    let mut new = connect(second);
    new.write_all(b"three\n").unwrap();
    assert_eq!(scratch.column("out.jsonl", "message", 3), ["one", "two", "three"]);
}

#[test]
fn the_admin_and_metrics_listeners_come_and_go() {
    let base = tagged(r#"source tail { path "in.log" }"#);
    let scratch = Scratch::new(&base);
    let node = scratch.start();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let metrics = taken.local_addr().unwrap().to_string();
    let both =
        format!("{base}\nadmin {{ listen \"127.0.0.1:0\" }}\nmetrics {{ listen \"{metrics}\" }}");
    scratch.try_reload(&both, &[]).fails(&format!("metrics: cannot listen on {metrics}"));
    assert!(node.status()["admin_address"].is_null());
    drop(taken);
    scratch.reload(&both);
    let admin = node.status()["admin_address"].as_str().unwrap().to_owned();
    let get = |address: &str, path: &str| {
        let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: weir\r\n\r\n").ok()?;
        stream.read_to_string(&mut answer).ok()?;
        Some(answer.get(9..12)?.to_owned())
    };
    assert_eq!(get(&metrics, "/readyz").unwrap(), "200");
    assert_eq!(get(&admin, "/v1/status").unwrap(), "401");
    let token = scratch.weir(&["token", "create", "--admin"]).exits(0);
    scratch.write("weir.kdl", &base);
    let mut remote = scratch.command(&["reload", "--node", &format!("http://{admin}")]);
    Ran::of(remote.env("WEIR_TOKEN", token)).exits(0);
    until("the ports to close", || get(&metrics, "/").or(get(&admin, "/")).is_none().then_some(()));
}

#[test]
fn a_value_from_a_file_is_read_again() {
    let config =
        tagged(r#"source tail { path "in.log"; filter static { fields { dc (file)"dc" } } }"#);
    let scratch = Scratch::new(&config);
    scratch.write("dc", "tokyo");
    let _node = scratch.start();
    scratch.write("dc", "osaka");
    assert_eq!(scratch.reload(&config), ["restarted tail/static"]);
    scratch.append("in.log", "one\n");
    assert_eq!(scratch.column("out.jsonl", "dc", 1), ["osaka"]);
}

#[test]
fn a_tail_whose_tag_changes_between_runs_goes_on_from_its_positions() {
    let tail = |id: &str, tag: &str| format!("source tail {id} {{ path \"in.log\"; tag {tag} }}\n");
    let scratch = Scratch::new("");
    let run = |sources: String| {
        scratch.write("weir.kdl", tagged(&sources));
        scratch.once()
    };
    for tag in ["a", "b", "a"] {
        scratch.append("in.log", "line\n");
        run(tail("", tag)).exits(0);
    }
    assert_eq!(scratch.column("out.jsonl", "tag", 3), ["a", "b", "a"]);
    run(tail("", "c") + &tail("", "d")).fails("write id=\"tail:a\"");
    run(tail("id=\"tail:a\"", "c") + &tail("", "d")).exits(0);
    assert_eq!(scratch.column("out.jsonl", "tag", 6)[3..], ["d", "d", "d"]);
}

#[test]
fn a_tail_that_would_read_its_own_events_is_refused() {
    let check = |config: String| Scratch::new(&config).weir(&["check", "weir.kdl"]);
    let tail = |options: &str| format!("source tail {{ {options} }}\n");
    let to =
        |tag: &str, path: &str| format!("match \"{tag}\" {{ output file {{ path {path} }} }}\n");
    for looping in [
        tail(r#"path "logs/*"; format json"#) + &to("**", r#""logs/out.jsonl""#),
        tail(r#"path "**/*.log"; tag "app.*""#) + &to("app.**", r#""out/%Y/%{host}.log""#),
        tail(r#"path "*.log"; filter host"#) + &to("**", r#""a.log"; roll { count 5 }"#),
        tail(r#"path "*.log""#)
            + "match \"tail.**\" { output reroute { tag b } }\n"
            + &to("b", "b.log"),
        tail("path a; tag a") + &tail("path b; tag b") + &to("a", "b") + &to("b", "a"),
    ] {
        check(looping).fails("would read its own events again");
    }
    check(tail(r#"path "**/*""#) + "match { output discard }").fails("own data folder");
    for working in [
        tail("path a; tag a") + &tail("path b; tag b") + &to("a", "b") + &to("b", "c"),
        tail(r#"path "*.log"; exclude "out.log""#) + &to("**", "out.log"),
        tail(r#"path "*.log"; filter regex-filter { drop "^[{]" }"#) + &to("**", "out.log"),
        tail(r#"path "*.log"; tag "*""#) + &to("**.out.log", "x") + &to("**", "out.log"),
        tail(r#"path "**/*"; exclude "weir-data/**" "out.jsonl""#)
            + &format!("match {{ {TO_FILE} }}"),
    ] {
        check(working).exits(0);
    }
}

#[test]
fn a_configuration_that_would_overflow_the_parser_leaves_the_node_running() {
    let base = tagged(r#"source tail { path "in.log" }"#) + "\n";
    let scratch = Scratch::new(&base);
    let node = scratch.start();
    for (piece, words) in [
        ("a {", "nested too deeply"),
        ("a /-{", "nested too deeply"),
        ("}", "has no `{`"),
        ("12:00 [a] log\n", "not valid KDL"),
        ("/*", "has no `*/`"),
    ] {
        scratch.try_reload(&(base.clone() + &piece.repeat(20_000)), &[]).fails(words);
        scratch.weir(&["check", "weir.kdl"]).fails(words);
    }
    let deepest = format!("filter static {{ {}{} }}", "a {".repeat(127), "}".repeat(127));
    scratch.try_reload(&(base.clone() + &deepest), &[]).fails("goes on with");
    scratch.reload(&format!("{base}/* {} */", "/a/b".repeat(50_000)));
    node.stop();
}
