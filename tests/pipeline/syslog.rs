//! What senders send, over TCP and UDP.

use crate::{column, feed, nc, send, syslog_to_file};
use std::io::Write;
use std::net::UdpSocket;
use std::process::Command;
use weir_test_support::{Scratch, Value, json};

fn without(record: &Value, keys: &[&str]) -> Value {
    let mut record = record.clone();
    record.as_object_mut().unwrap().retain(|key, _| !keys.contains(&&**key));
    record
}

#[test]
fn logger_is_understood_in_both_formats_both_framings_and_both_transports() {
    for transport in ["tcp", "udp"] {
        let scratch = syslog_to_file(&format!(r#"transport {transport}; tag "sys.%{{ident}}""#));
        let node = scratch.start();
        let (address, mut count) = (node.address("in"), 0);
        for format in ["--rfc3164", "--rfc5424=notq"] {
            for framing in [None, Some("--octet-count")] {
                let mut logger = scratch.program("logger");
                logger.args(["-n", "127.0.0.1", "-P", address.rsplit_once(':').unwrap().1]);
                logger.arg(format!("--{transport}")).arg(format).args(framing);
                logger.args(["-t", "app", "--id=42", "-p", "auth.warning", "--msgid", "ID7"]);
                feed(
                    logger.args(["--sd-id", "zoo@1", "--sd-param", r#"a="b \] c""#]),
                    "12 é: a\ntwo\n",
                );
                count += 2;
                let records = scratch.await_records("out.jsonl", count);
                for (record, message) in records[count - 2..].iter().zip(["12 é: a", "two"]) {
                    let mut expected = json!({
                        "message": message, "facility": "auth", "severity": "warning",
                        "ident": "app", "pid": "42", "peer": "127.0.0.1", "tag": "sys.app",
                    });
                    if format != "--rfc3164" {
                        expected["msgid"] = json!("ID7");
                        expected["structured_data"] = json!({"zoo@1": {"a": "b ] c"}});
                    }
                    assert_eq!(without(record, &["time", "host"]), expected, "{logger:?}");
                    assert_ne!(record["host"], record["peer"]);
                }
            }
        }
        assert_eq!(node.stage("in")["other"]["unreadable_times"], Value::Null);
    }
}

#[test]
fn pythons_handler_is_understood() {
    let scratch = syslog_to_file("");
    let node = scratch.start();
    let script = format!(
        "import logging, logging.handlers as h, socket\n\
         address = ('127.0.0.1', {})\n\
         logging.root.addHandler(h.SysLogHandler(address, socktype=socket.SOCK_STREAM))\n\
         logging.error('Error: one'); logging.warning('two')",
        node.address("in").rsplit_once(':').unwrap().1
    );
    feed(&mut Command::new("python3"), &script);
    let records = scratch.await_records("out.jsonl", 2);
    assert_eq!(column(&records, "message"), ["Error: one", "two"]);
    assert_eq!(column(&records, "severity"), ["err", "warning"]);
}

#[test]
fn a_missing_host_is_the_peer_and_a_missing_time_is_that_of_receipt() {
    let scratch = syslog_to_file(r#"time-zone "+09:00""#);
    let node = scratch.start();
    let started = node.status()["started"].as_str().unwrap().to_owned();
    nc(
        &node.address("in"),
        "<189>42: Mar  4 05:06:07.089: %LINK-3-UPDOWN: up\n\
         <30>Mar  4 05:06:07 ntpd[7]: ok\n\
         <30>Feb 29 12:00:00 h a: leap\n\
         disk is full\n\
         <13>1 - h.example.com app - - - hi\n\
         <13>1 2026-13-45T00:00:00Z h - - - - no such day\n",
    );
    let records = scratch.await_records("out.jsonl", 6);
    let expected = [
        json!({"message": "%LINK-3-UPDOWN: up", "facility": "local7", "severity": "notice", "host": "127.0.0.1"}),
        json!({"message": "ok", "facility": "daemon", "severity": "info", "host": "127.0.0.1", "ident": "ntpd", "pid": "7"}),
        json!({"message": "leap", "facility": "daemon", "severity": "info", "host": "h", "ident": "a"}),
        json!({"message": "disk is full", "host": "127.0.0.1"}),
        json!({"message": "hi", "facility": "user", "severity": "notice", "host": "h.example.com", "ident": "app"}),
        json!({"message": "no such day", "facility": "user", "severity": "notice", "host": "h"}),
    ];
    for (record, expected) in records.iter().zip(expected) {
        assert_eq!(without(record, &["time", "tag", "peer"]), expected);
    }
    let times = column(&records, "time");
    let without_year: Vec<&str> = times[..3].iter().map(|time| &time[5..]).collect();
    assert_eq!(without_year, ["03-03T20:06:07.089Z", "03-03T20:06:07Z", "02-29T03:00:00Z"]);
    assert!(times[3..].iter().all(|time| time[..19] >= started[..19]), "{times:?}");
    assert_eq!(node.stage("in")["other"]["unreadable_times"], 1);
}

#[test]
fn framings_mix_on_one_connection_and_the_last_line_needs_no_end() {
    let stream = b"7 <13>a\nb5 <13>c2026-03-04 a\n1222\n\r\n \n<13>caf\xe9\r\n6 <13>d\n\xef\xbb\xbf<13>e\0<13>last";
    let expected = ["a\nb", "c", "2026-03-04 a", "1222", "caf\u{fffd}", "d", "e", "last"];
    for piece in [stream.len(), 1] {
        let scratch = syslog_to_file("");
        let node = scratch.start();
        let mut connection = send(&node, "");
        connection.set_nodelay(true).unwrap();
        stream.chunks(piece).for_each(|piece| connection.write_all(piece).unwrap());
        drop(connection);
        assert_eq!(column(&scratch.await_records("out.jsonl", 8), "message"), expected);
    }
}

#[test]
fn a_datagram_is_one_message_whatever_it_holds() {
    let scratch = syslog_to_file("transport udp");
    let node = scratch.start();
    let (address, long) = (node.address("in"), "x".repeat(65_000));
    let senders = ["127.0.0.1:0", "127.0.0.2:0"].map(|own| UdpSocket::bind(own).unwrap());
    for (sender, datagram) in [(0, "<13>a\nb\n"), (1, ""), (1, "c\0"), (0, &long)] {
        senders[sender].send_to(datagram.as_bytes(), &address).unwrap();
    }
    let records = scratch.await_records("out.jsonl", 3);
    assert_eq!(column(&records, "message"), ["a\nb", "c", &long]);
    assert_eq!(column(&records, "peer"), ["127.0.0.1", "127.0.0.2", "127.0.0.1"]);
}

#[test]
fn many_senders_each_keep_their_order() {
    let scratch = syslog_to_file(r#"tag "sys.%{ident}""#);
    let node = scratch.start();
    std::thread::scope(|scope| {
        for sender in 0..20 {
            let mut stream = send(&node, "");
            let lines: String =
                (0..2000).map(|n| format!("<13>1 - - s{sender} - - - {n}\n")).collect();
            scope.spawn(move || stream.write_all(lines.as_bytes()).unwrap());
        }
    });
    let mut next = [0; 20];
    for record in scratch.await_records("out.jsonl", 40_000) {
        let sender: usize = record["tag"].as_str().unwrap()[5..].parse().unwrap();
        assert_eq!(record["message"], next[sender].to_string());
        next[sender] += 1;
    }
    assert_eq!(next, [2000; 20]);
}

#[test]
fn a_clean_stop_keeps_what_open_connections_have_sent() {
    let scratch = syslog_to_file("");
    let node = scratch.start();
    let _open = send(&node, "whole\nunfinished");
    scratch.await_lines("out.jsonl", 1);
    node.stop();
    scratch.once().exits(0);
    assert_eq!(column(&scratch.records("out.jsonl"), "message"), ["whole", "unfinished"]);
}

#[test]
fn a_sender_cannot_stall_its_source_with_unmatched_events() {
    let scratch = Scratch::new(
        r#"dead-letters { max-size "64KiB" }
           source syslog id=in { listen "127.0.0.1:0"; tag "%{ident}" }
           match good { output file { path "out.jsonl" } }"#,
    );
    let node = scratch.start();
    let unmatched: String = (0..20_000).map(|n| format!("<13>1 - - t{n} - - - a\n")).collect();
    send(&node, unmatched + "<13>1 - - good - - - b\n");
    assert_eq!(column(&scratch.await_records("out.jsonl", 1), "message"), ["b"]);
    let stage = node.await_stage("in", |stage| stage["dead_letters"] == 20_000);
    assert!(stage["dead_letters_kept"].as_u64().unwrap() < 20_000);
}
