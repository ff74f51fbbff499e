//! Modules as outputs.

use crate::server::{HANG_UP, SILENCE, Server};
use crate::{TAIL, assert_letters, folder, numbered};
use std::time::Duration;
use weir_test_support::{Scratch, has_problem, json, until};

const GUESTS: &[&str] = &["world_output", "world_broken", "world_source"];
const FILE: &str = r#""./world_output.wasm""#;

/// The output `o`, which is granted the server.
fn output(module: &str, server: &Server, sandbox: &str) -> String {
    let url = &server.url;
    format!(
        r#"output {module} id=o {{ url "{url}"; sandbox {{ allow-http "{url}"; {sandbox} }} }}"#
    )
}

fn pipeline(module: &str, server: &Server, sandbox: &str) -> Scratch {
    folder(&format!("{TAIL}\nmatch t {{ {} }}", output(module, server, sandbox)), GUESTS)
}

#[test]
fn events_arrive_in_order_on_one_connection_and_state_survives_a_restart() {
    let server = Server::start();
    let scratch = pipeline(FILE, &server, "");
    scratch.feed(numbered(0..100_000));
    scratch.once().exits(0);
    assert!(server.seen().requests.len() > 1);
    assert_eq!(server.seen().connections, 1);
    scratch.feed(numbered(100_000..100_001));
    scratch.once().exits(0);
    server.awaits(0..100_001);
    assert_eq!(server.seen().requests.last().unwrap().headers["x-before"], "100000");
}

#[test]
fn a_retry_offers_the_same_events_after_the_wait_that_it_asks_for_and_leaves_no_state() {
    let server = Server::start();
    server.seen().script =
        ["500 No", HANG_UP, "429 Wait\r\nretry-after: 2"].map(String::from).into();
    let scratch = pipeline(FILE, &server, "");
    scratch.feed(numbered(0..3));
    let node = scratch.start();
    let stage = node.await_stage("o", |stage| stage["out"] == 3);
    assert_eq!((&stage["other"]["retries"], &stage["problem"]), (&json!(3), &json!(null)));
    assert!(stage["module"]["digest"].is_string(), "{stage}");
    let requests = server.seen().requests.clone();
    assert_eq!(requests.len(), 4);
    assert!(requests.iter().all(|it| it.body == "0\n1\n2" && it.headers["x-before"] == "0"));
    assert!(requests[3].at - requests[2].at >= Duration::from_secs(2));
}

#[test]
fn nothing_is_lost_while_the_server_is_away_and_the_node_is_killed_or_stopped() {
    let server = Server::start();
    let scratch = pipeline(FILE, &server, r#"timeout "1s""#);
    scratch.feed(numbered(0..10));
    let node = scratch.start();
    node.await_stage("o", |stage| stage["out"] == 10 && stage["held"] == 0);
    server.seen().otherwise = Some(SILENCE);
    scratch.feed(numbered(10..1000));
    node.await_stage("o", |stage| stage["problem"].is_string() && stage["held"] == 990);
    node.stop();

    server.seen().otherwise = Some("503 Away");
    let node = scratch.start();
    node.await_stage("o", has_problem("503"));
    node.kill();
    scratch.once().fails("Its events are kept");

    server.seen().otherwise = None;
    scratch.once().exits(0);
    server.awaits(0..1000);
}

#[test]
fn refused_events_are_dead_letters_that_can_be_replayed() {
    let server = Server::start();
    let scratch = pipeline(FILE, &server, "");
    let probe = json!({"do": "GET", "with": server.url});
    server.seen().script = ["404 No", "200 OK", "410 Gone"].map(String::from).into();
    scratch.feed(numbered(0..1).chain([probe.clone()]).chain(numbered(1..2)));
    scratch.once().exits(3);
    assert_letters(&scratch, &[("refused", "status 404")]);
    assert_eq!(scratch.dead_letters()[0]["record"], probe);
    scratch.weir(&["dead-letters", "replay", "--all"]).exits(0);
    scratch.once().exits(3);
    assert_letters(&scratch, &[("refused", "status 410")]);
    server.awaits(0..2);
}

#[test]
fn an_event_that_traps_the_module_is_a_dead_letter_once_a_later_one_is_delivered() {
    let server = Server::start();
    let scratch = pipeline(FILE, &server, "");
    let trap = || [json!({"do": "trap"})];
    scratch.feed(numbered(0..500).chain(trap()).chain(trap()).chain(numbered(500..1000)));
    scratch.feed(trap());
    let node = scratch.start();
    server.awaits(0..1000);
    node.await_stage("o", has_problem("it was told to"));
    scratch.feed(numbered(1000..1001));
    let stage = node.await_stage("o", |stage| stage["out"] == 1001 && stage["held"] == 0);
    assert_eq!((&stage["in"], &stage["dead_letters"]), (&json!(1004), &json!(3)));
    server.awaits(0..1001);
    assert_letters(&scratch, &[("failed", "it was told to"); 3]);
}

#[test]
fn events_wait_for_a_first_version_and_through_a_broken_one() {
    let server = Server::start();
    let scratch = pipeline("(upload)post", &server, "");
    let push = |rest: &[&str]| scratch.weir(&[&["module", "push", "post"], rest].concat());
    scratch.feed(numbered(0..100));
    let node = scratch.start();
    node.await_stage("o", |stage| has_problem("it has no version")(stage) && stage["held"] == 100);
    push(&["world_source.wasm"]).fails("not an output");
    push(&["world_broken.wasm"]).exits(0);
    node.await_stage("o", has_problem("this version is broken"));
    assert!(scratch.weir(&["module", "logs", "post"]).exits(0).contains("this version is broken"));
    // It has asked for its server each time that it was configured.
    assert_eq!(server.seen().connections, 0);

    push(&["world_output.wasm"]).exits(0);
    server.awaits(0..100);
    let mut next = 100;
    std::thread::scope(|scope| {
        let pushing = scope.spawn(|| push(&["world_broken.wasm", "--probation", "1h"]));
        until("the probation to end", || {
            scratch.feed(numbered(next..next + 1));
            next += 1;
            pushing.is_finished().then_some(())
        });
        pushing.join().unwrap().fails("It has been rolled back");
    });
    server.awaits(0..next);
    assert_letters(&scratch, &[]);
}

#[test]
fn a_tenant_pushes_its_own_output_which_draws_on_its_memory() {
    let server = Server::start();
    let block = format!(
        r#"tenant acme match=t {{ limits {{ memory "64MiB"; when-full wait }}; {} }}"#,
        output("(upload)post", &server, "")
    );
    let scratch = folder(&format!("{TAIL}\n{block}"), GUESTS);
    scratch.feed(numbered(0..100));
    let node = scratch.start();
    let token = scratch.weir(&["token", "create", "--tenant", "acme"]).exits(0);
    let mut push = scratch.command(&["module", "push", "post", "world_output.wasm"]);
    weir_test_support::Ran::of(push.env("WEIR_TOKEN", token.trim())).exits(0);
    server.awaits(0..100);
    let tenant = &node.status()["tenants"][0];
    assert!(tenant["memory_bytes"].as_u64() > Some(0), "{tenant}");
}

#[test]
fn check_finds_a_wrong_kind_option_or_grant_and_reaches_no_server() {
    let server = Server::start();
    let check = |output: &str| {
        folder(&format!("match t {{ {output} }}"), GUESTS).weir(&["check", "weir.kdl"])
    };
    check(&output(r#""./world_broken.wasm""#, &server, "")).exits(0);
    assert_eq!(server.seen().connections, 0);
    check(r#"output "./world_source.wasm""#).fails("not an output: it exports weir:plugin/polling");
    check(r#"filter "./world_output.wasm"; output discard"#).fails("so it is an output");
    check(r#"output "./world_output.wasm" { url "ftp://a" }"#).fails("starts with http://");
    for (grant, words) in [
        (r#""http://localhost/path""#, "an origin with no path"),
        (r#""http://a@localhost""#, "an origin with no path"),
        (r#""http://localhost" "HTTP://Localhost:80/""#, "granted twice"),
        (r#""http://localhost" { tls }"#, "https://"),
        (r#""https://localhost" { tls { ca "absent.pem" } }"#, "absent.pem"),
        (r#""http://localhost" { secret-header key }"#, "a name and a value"),
        (r#""http://localhost" { secret-header host a }"#, "no header of this name"),
        (r#""http://localhost" { secret-header key "a\nb: c" }"#, "a line break"),
    ] {
        check(&output(FILE, &server, &format!("allow-http {grant}"))).fails(words);
    }
}
