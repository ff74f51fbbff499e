//! The `opentsdb` output against OpenTSDB on HBase, read back through its query API.

use crate::install::{java, maven};
use crate::server::Server;
use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;
use weir_test_support::{Ran, Scratch, Value, free_port, json, root, until};

/// The start of a minute, in epoch seconds: 2026-03-04T05:06:00Z.
const T: u64 = 1_772_600_760;

/// The port of the ZooKeeper of the HBase that all tests share.
fn storage() -> u16 {
    static STORAGE: LazyLock<(u16, Server, Scratch)> = LazyLock::new(|| {
        let (port, folder) = (free_port(), Scratch::new(""));
        let mut command = java(&maven("hbase", &["org.apache.hbase:hbase-server:2.5.10-hadoop3"]));
        for package in ["java.nio", "sun.nio.ch", "java.lang", "jdk.internal.misc"] {
            command.arg(format!("--add-opens=java.base/{package}=ALL-UNNAMED"));
        }
        command.arg(root().join("tests/interop/opentsdb.java"));
        command.arg(folder.path("data")).arg(port.to_string());
        let server = Server::spawn(command, folder.path("hbase.log"));
        (port, server.until("its tables", |server| server.log().contains("are ready")), folder)
    });
    STORAGE.0
}

const NEW_METRICS: &str = "tsd.core.auto_create_metrics=true\n";

/// A server with OpenTSDB's default settings, but for these.
fn tsd(scratch: &Scratch, port: u16, more: &str) -> Server {
    let (zookeeper, folder) = (storage(), scratch.path("tsd"));
    let folder = folder.display();
    let settings = format!(
        "tsd.network.bind=127.0.0.1\ntsd.network.port={port}\n\
         tsd.storage.hbase.zk_quorum=127.0.0.1:{zookeeper}\n\
         tsd.core.enable_ui=false\ntsd.http.staticroot={folder}\ntsd.http.cachedir={folder}\n{more}"
    );
    scratch.write("tsd/tsd.conf", settings);
    scratch.write("tsd/logback.xml", QUIET);
    // It was written for a Java that still had JAXB.
    let artifacts = ["net.opentsdb:opentsdb:2.4.1", "javax.xml.bind:jaxb-api:2.3.1"];
    let mut command = java(&maven("opentsdb", &artifacts));
    command.arg(format!("-Dlogback.configurationFile={folder}/logback.xml"));
    command.args(["net.opentsdb.tools.TSDMain", "--config", &format!("{folder}/tsd.conf")]);
    Server::spawn(command, scratch.path("tsd.log")).listening(port)
}

const QUIET: &str = r#"<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%level %msg%n</pattern></encoder>
  </appender>
  <root level="WARN"><appender-ref ref="out"/></root>
</configuration>"#;

fn get(port: u16, target: &str) -> Value {
    let mut curl = Command::new("curl");
    curl.args([
        "-sS",
        "--noproxy",
        "*",
        "--max-time",
        "60",
        &format!("http://127.0.0.1:{port}{target}"),
    ]);
    Ran::of(&mut curl).exits(0).parse().unwrap()
}

/// Each stored value by the values of its tags, joined in the order of their keys, and its time.
fn query(port: u16, metric: &str) -> BTreeMap<(String, u64), Value> {
    let answer = get(port, &format!("/api/query?start={T}&end={}&ms&m=none:{metric}", T + 3000));
    let mut points = BTreeMap::new();
    for series in answer.as_array().into_iter().flatten() {
        let tags = series["tags"].as_object().unwrap().iter();
        let tags: BTreeMap<_, _> =
            tags.map(|(key, value)| (key, value.as_str().unwrap())).collect();
        let name = Vec::from_iter(tags.into_values()).join(" ");
        for (time, value) in series["dps"].as_object().unwrap() {
            points.insert((name.clone(), time.parse().unwrap()), value.clone());
        }
    }
    points
}

fn putting(port: u16, options: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source tail {{ path "in.jsonl"; format json; tag app }}
        match app {{ output opentsdb id=out {{ endpoint "127.0.0.1:{port}"; {options} }} }}"#
    ))
}

#[test]
fn nginx_logs_come_back_as_requests_and_bytes_over_http_and_telnet() {
    let (port, home) = (free_port(), Scratch::new(""));
    let _tsd = tsd(&home, port, NEW_METRICS);
    for (protocol, prefix) in [("", "nginx"), ("protocol telnet", "telnet")] {
        let config = include_str!("../../conf/nginx-opentsdb/weir.kdl")
            .replace("4242\"", &format!("{port}\"; {protocol}"))
            .replace("\"nginx.", &format!("\"{prefix}."));
        let scratch = Scratch::new(&config);
        let (mut log, mut requests, mut bytes) = (String::new(), BTreeMap::new(), BTreeMap::new());
        for n in 0..3000 {
            let (second, host, status) =
                (n / 50, ["a.example", "b.example"][n % 2], [200, 200, 404][n % 3]);
            let time = format!("2026-03-04T14:06:{second:02}+09:00");
            let line = json!({"time": time, "host": host, "status": status.to_string(), "bytes": n.to_string()});
            log += &format!("{line}\n");
            let key = (format!("{host} {status}"), (T + second as u64 / 10 * 10) * 1000);
            *requests.entry(key.clone()).or_insert(0) += 1;
            *bytes.entry(key).or_insert(0) += n;
        }
        scratch.write("logs/access.log", log);
        scratch.once().exits(0);

        for (name, expected) in [("requests", requests), ("bytes", bytes)] {
            let read = || query(port, &format!("{prefix}.{name}"));
            // Over HTTP, weir has already been told that they are stored.
            if !protocol.is_empty() {
                until("the server's flush", || (read().len() >= expected.len()).then_some(()));
            }
            assert_eq!(read(), expected.into_iter().map(|(key, sum)| (key, json!(sum))).collect());
        }
    }
}

#[test]
fn an_unknown_metric_costs_only_its_own_events_and_odd_text_is_stored() {
    let port = free_port();
    let scratch = putting(port, r#"metric "odd.%{name}" value=v; tags host"#);
    let _tsd = tsd(&scratch, port, "");
    assert!(get(port, "/api/uid/assign?metric=odd.known")["metric"].is_object());
    let lines = [
        json!({"time": T, "name": "known", "v": "0.30000000000000004", "host": "東京 \"1\"\n"}),
        json!({"time": T, "name": "new", "v": 2, "host": "a"}),
        json!({"time": T, "name": "known", "v": i64::MAX, "host": "कि😀"}),
        json!({"time": T, "name": "known", "v": 3e-7}),
    ];
    scratch.write("in.jsonl", lines.map(|line| format!("{line}\n")).concat());
    scratch.once().exits(3);

    let expected = [
        ("東京_20_221_22_0A", json!(0.30000000000000004)),
        ("क_E0_A4_BF_F0_9F_98_80", json!(i64::MAX)),
        ("_", json!(3e-7)),
    ];
    assert_eq!(
        query(port, "odd.known"),
        expected.map(|(host, v)| ((host.into(), T * 1000), v)).into()
    );
    let [letter] = &scratch.dead_letters()[..] else { panic!() };
    assert!(letter["reason"].as_str().unwrap().contains("`odd.new` was refused: Unknown metric"));
}

#[test]
fn a_killed_server_and_a_killed_node_lose_and_double_nothing() {
    let port = free_port();
    let scratch = putting(port, "metric crash value=v; tags host");
    let server = tsd(&scratch, port, NEW_METRICS);
    // Twenty values a second, all with the same time.
    let line = |n: u64| format!("{}\n", json!({"time": T + n / 20, "v": n, "host": "a"}));
    scratch.write("in.jsonl", String::from_iter((0..10_000).map(line)));
    let node = scratch.start();
    let more_than = |count| {
        until("more points", || Some(query(port, "crash").len()).filter(|now| *now > count))
    };
    more_than(0);
    server.kill();
    scratch.append("in.jsonl", String::from_iter((10_000..15_000).map(line)));
    node.await_stage("out", |stage| stage["problem"].is_string());

    let _server = tsd(&scratch, port, NEW_METRICS);
    more_than(query(port, "crash").len().min(14_999));
    node.kill();
    let node = scratch.start();
    more_than(14_999);
    node.await_stage("out", |stage| stage["held"] == 0);
    assert!(query(port, "crash").into_values().eq((0..15_000).map(|n| json!(n))));
    assert!(scratch.dead_letters().is_empty());
}

#[test]
fn large_requests_are_stored_whether_or_not_the_server_takes_chunks() {
    let chunks = "tsd.http.request.enable_chunked=true\ntsd.http.request.max_chunk=1048576";
    for (metric, more) in [("whole", chunks), ("halved", "")] {
        let port = free_port();
        let options = format!(r#"metric {metric} value=v; tags host; max-request-size "512KiB""#);
        let scratch = putting(port, &options);
        let _tsd = tsd(&scratch, port, &format!("{NEW_METRICS}{more}"));
        let line = |n: u64| format!("{}\n", json!({"time": T + n, "v": n, "host": "a"}));
        scratch.write("in.jsonl", String::from_iter((0..2000).map(line)));
        scratch.once().exits(0);
        assert!(query(port, metric).into_values().eq((0..2000).map(|n| json!(n))), "{metric}");
    }
}
