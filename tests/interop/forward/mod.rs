//! The Forward protocol against the fluent-logger libraries, and against Fluent Bit.

mod fluent_bit;

use crate::install::installed;
use std::fs;
use std::process::Command;
use weir_test_support::{Ran, Scratch, json};

const COUNT: usize = 100;

fn to_file(options: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source forward id=in {{ listen "127.0.0.1:0"; allow-tags "app.**"; {options} }}
           match {{ output file {{ path "out/%{{@tag}}.jsonl"; time-key at }} }}"#
    ))
}

/// Runs a client, which sends the same events under each of these tags. A tag starts with how
/// precise its times are.
fn check(mut client: Command, options: &str, key: Option<&str>, tags: &[&str]) {
    let scratch = to_file(options);
    let node = scratch.start();
    client.args(node.address("in").split(':')).arg(COUNT.to_string()).args(key);
    Ran::of(&mut client).exits(0);
    for tag in tags {
        let at = if tag.starts_with("nanos") { "07.5" } else { "07" };
        let at = format!("2026-03-04T05:06:{at}Z");
        let event =
            |n| json!({"n": n, "text": "café", "more": [1.5, null, {"ok": true}], "at": at});
        let records = scratch.await_records(&format!("out/app.{tag}.jsonl"), COUNT);
        assert_eq!(records, (0..COUNT).map(event).collect::<Vec<_>>(), "{tag}");
    }
    assert_eq!(node.stage("in")["dead_letters"], 0);
}

#[test]
fn pythons_fluent_logger_delivers() {
    let pins = ["fluent-logger==0.11.1", "msgpack==1.2.4"];
    let folder = installed("fluent-python", &pins.join(" "), |folder| {
        Ran::of(Command::new("python3").args(["-m", "venv"]).arg(folder)).exits(0);
        Ran::of(Command::new(folder.join("bin/pip")).arg("install").args(pins)).exits(0);
    });
    let mut client = Command::new(folder.join("bin/python"));
    client.args(["-c", include_str!("client.py")]);
    check(client, "", None, &["seconds", "nanos"]);
}

#[test]
fn gos_fluent_logger_delivers() {
    let (pin, source) =
        ("github.com/fluent/fluent-logger-golang@v1.10.2", include_str!("client.go"));
    let folder = installed("fluent-go", &[pin, source].concat(), |folder| {
        fs::write(folder.join("client.go"), source).unwrap();
        for arguments in
            [&["mod", "init", "client"][..], &["get", pin], &["build", "-mod=mod"], &["vet"]]
        {
            Ran::of(Command::new("go").current_dir(folder).args(arguments)).exits(0);
        }
    });
    let tags = ["seconds", "seconds-json", "nanos", "nanos-async"];
    check(Command::new(folder.join("client")), "", None, &tags);
}

#[test]
fn nodes_fluent_loggers_deliver_in_every_mode_after_the_handshake() {
    let pins = [
        "@fluent-org/logger@1.0.10",
        "@msgpack/msgpack@2.8.0",
        "fluent-logger@3.4.1",
        "msgpack-lite@0.1.26",
    ];
    let folder = installed("fluent-node", &pins.join(" "), |folder| {
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--prefix"]).arg(folder).args(pins);
        Ran::of(&mut npm).exits(0);
    });
    fs::write(folder.join("client.cjs"), include_str!("client.cjs")).unwrap();
    let mut client = Command::new("node");
    client.arg(folder.join("client.cjs"));
    let tags = [
        "nanos-Message",
        "nanos-Forward",
        "nanos-PackedForward",
        "nanos-CompressedPackedForward",
        "seconds-Message",
        "seconds-PackedForward",
        "seconds-CompressedPackedForward",
    ];
    check(client, r#"shared-key "key"; user name="app" password="word""#, Some("key"), &tags);
}
