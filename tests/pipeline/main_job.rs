//! The job that weir is made for, from end to end.

use crate::{column, nc};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use weir_test_support::{Scratch, Value, json, until};

/// The text of each file three folders down in `out`.
fn by_minute(scratch: &Scratch) -> BTreeMap<String, String> {
    let mut paths = vec![scratch.path("out")];
    for _ in 0..3 {
        let entries = paths.iter().filter_map(|path| path.read_dir().ok()).flatten();
        paths = entries.map(|entry| entry.unwrap().path()).collect();
    }
    let name = |path: &std::path::Path| {
        path.strip_prefix(scratch.path("out")).unwrap().display().to_string()
    };
    paths.iter().map(|path| (name(path), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn the_first_configuration_runs_as_written() {
    let scratch = Scratch::new(&include_str!("first.kdl").replace(":5140", ":0"));
    scratch.add_guest("redact");
    scratch.write(
        "logs/a.jsonl",
        r#"{"path":"/healthz","remote_addr":"192.0.2.7","status":200}
           {"time":"2026-03-04T05:06:07Z","path":"/a","remote_addr":"192.0.2.7","status":404}
        "#,
    );
    scratch.weir(&["check", "weir.kdl"]).exits(0);
    let minute = || {
        let now = scratch.program("date").arg("+%Y-%m-%d/%H%M").output().unwrap().stdout;
        String::from_utf8(now).unwrap().trim().to_owned()
    };
    let first_minute = minute();
    let node = scratch.spawn(scratch.command(&["run", "weir.kdl"]));
    let status = until("the node", || {
        let ran = scratch.weir(&["status", "--json", "--node", "data"]);
        (ran.code == Some(0)).then(|| serde_json::from_str::<Value>(&ran.stdout).unwrap())
    });
    let address = status["stages"].as_array().unwrap().iter().find_map(|s| s["address"].as_str());
    nc(
        address.unwrap(),
        "a\n1222\na222\n<38>Mar  4 05:06:07 web sshd[7]: for ann from 192.0.2.9\n",
    );

    let expected = r#"{"time":"2026-03-04T05:06:07Z","path":"/a","remote_addr":"192.0.2.0","status":404,"status_class":"4xx"}"#;
    assert_eq!(scratch.await_lines("out/access.jsonl", 1), [expected]);
    let text = || by_minute(&scratch).into_values().collect::<String>();
    until("three lines", || (text().lines().count() >= 3).then_some(()));
    node.stop();
    assert_eq!(text(), "a\na222\nfor ann from 192.0.2.9\n");
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    for name in by_minute(&scratch).keys() {
        let folder = name.strip_suffix(&format!("/{}.log", host.trim())).expect(name);
        assert!((&*first_minute..=&*minute()).contains(&folder), "{name}");
    }
    let line = format!("2026-03-04 05:06:07.000000000 +0000 web.access: {expected}\n");
    assert_eq!(scratch.read("weir.out"), line);
}

#[test]
fn the_first_configurations_interceptors_add_their_fields() {
    let config = include_str!("first.kdl").replace(":5140", ":0").replace("data-dir", "/-data-dir");
    let config = config.replace("%Y-%m-%d/%H%M/%{hostname}", "sys").replace("format text", "");
    let scratch = Scratch::new(&config);
    scratch.add_guest("redact");
    let node = scratch.start();
    nc(&node.address("syslog:sys"), "<38>Mar  4 05:06:07 web sshd[7]: for ann from 192.0.2.9\n");
    let records = scratch.await_records("out/sys.log", 1);
    let found = ["dc", "user", "ip", "host", "ident"].map(|key| column(&records, key)[0]);
    assert_eq!(found, ["tokyo", "ann", "192.0.2.9", "web", "sshd"]);
    assert!(records[0]["timestamp"].is_u64());
}

/// A line of an access log, and what `redact` must make of it.
fn access(seq: usize, random: &mut fastrand::Rng) -> (Value, Option<Value>) {
    let network = random.choice(["192.0.2", "198.51.100", "203.0.113"]).unwrap();
    let (status, class) = random
        .choice([(200, "2xx"), (204, "2xx"), (301, "3xx"), (499, "4xx"), (503, "5xx")])
        .unwrap();
    let path =
        random.choice(["/healthz", "/healthz/", "/café", "/商品", "/a?b=\"c\\d\"\t"]).unwrap();
    let record = json!({
        "ts": 1_772_600_767_000_000_000 + seq,
        "seq": seq,
        "remote_addr": format!("{network}.{}", random.u8(..)),
        "path": path,
        "status": status,
        "request_time": f64::from(random.u16(..5000)) / 1000.0,
        "upstream": {"path": "/healthz", "tries": [null, true, -1]},
        "user_agent": "x".repeat(random.usize(..300)),
    });
    let mut redacted = record.clone();
    redacted["remote_addr"] = json!(format!("{network}.0"));
    redacted["status_class"] = json!(class);
    (record, (path != "/healthz").then_some(redacted))
}

#[test]
fn redact_gives_exactly_the_expected_records_in_order() {
    let count = std::env::var("WEIR_TEST_LINES").map_or(50_000, |count| count.parse().unwrap());
    let lines = || {
        let mut random = fastrand::Rng::with_seed(1);
        (0..count).map(move |seq| access(seq, &mut random))
    };
    let scratch = Scratch::new(
        r#"source tail { path "in.jsonl"; format json; tag web }
           filter "./redact.wasm" match=web
           match web { output file { path "out.jsonl" } }"#,
    );
    scratch.add_guest("redact");
    let mut input = BufWriter::new(File::create(scratch.path("in.jsonl")).unwrap());
    lines().for_each(|(record, _)| writeln!(input, "{record}").unwrap());
    input.flush().unwrap();
    scratch.once().exits(0);

    let mut output = BufReader::new(File::open(scratch.path("out.jsonl")).unwrap()).lines();
    for expected in lines().filter_map(|(_, redacted)| redacted) {
        assert_eq!(output.next().expect("one more line").unwrap(), expected.to_string());
    }
    assert!(output.next().is_none());
}
