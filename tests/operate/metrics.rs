//! The `metrics` listener: health, lag, queues, and its clients.

use crate::metrics_client::{LISTEN, Scraper};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;
use weir_test_support::{Ran, Scratch, root, until};

fn scratch(config: &str) -> Scratch {
    Scratch::new(&format!("{LISTEN}\n{config}"))
}

#[test]
fn a_dead_output_and_a_tenant_in_trouble_fail_no_health_check() {
    let scratch = scratch(
        r#"source tail { path "in.log"; format json; tag "%{to}" }
        tenant acme match=acme { limits { when-full wait }; filter (upload)absent id=f; output discard }
        match "**" { output file id=out { path "dead/%{name}.log" } }"#,
    );
    scratch.block("dead");
    scratch.write("in.log", "{\"to\":\"acme\"}\n{\"to\":\"a\",\"name\":\"hunter2\"}\n");
    let node = scratch.start();
    let mut scraper = Scraper::new(&scratch);
    scraper.await_page("both problems", |page| {
        ["f", "out"].iter().all(|id| page.of(id, "weir_stage_problem") == 1.0)
    });
    assert!(node.stage("out")["problem"].as_str().unwrap().contains("hunter2"));
    assert!(!scraper.text.contains("hunter2"));
    assert_eq!(scraper.ask("GET", "/healthz"), (200, "alive\n".into()));
    assert_eq!(scraper.ask("GET", "/readyz?verbose"), (200, "ready\n".into()));
    assert_eq!(scraper.ask("HEAD", "/readyz"), (200, String::new()));
    assert_eq!(scraper.ask("GET", "/v1/status").0, 404);
    assert_eq!(scraper.ask("POST", "/metrics").0, 405);
}

#[test]
fn a_node_that_drains_is_alive_and_not_ready() {
    // The output waits for an acknowledgement that never comes, and the stop waits for it.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let scratch = scratch(&format!(
        r#"shutdown-timeout "10m"
        source tail {{ path "in.log" }}
        match "**" {{ output forward id=out {{ endpoint "{}"; timeout "10m" }} }}"#,
        silent.local_addr().unwrap()
    ));
    scratch.write("in.log", "a\n");
    let node = scratch.start();
    let scraper = Scraper::new(&scratch);
    node.await_stage("out", |out| out["held"] == 1);
    let pid = rustix::process::Pid::from_child(&node.child);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    until("the stop", || (scraper.ask("GET", "/readyz").0 == 503).then_some(()));
    assert_eq!(scraper.ask("GET", "/healthz").0, 200);
}

#[test]
fn idle_and_slow_clients_make_way_for_a_health_check() {
    let scratch = scratch(r#"match "**" { output discard }"#);
    let _node = scratch.start();
    let scraper = Scraper::new(&scratch);
    let connect = |index: usize| {
        let mut stream = TcpStream::connect(&scraper.address).unwrap();
        stream.write_all(&b"GET /met"[..index % 9]).unwrap();
        stream
    };
    let idle: Vec<TcpStream> = (0..200).map(connect).collect();
    assert_eq!(scraper.ask("GET", "/healthz").0, 200);
    let is_open = |mut stream: &TcpStream| {
        stream.set_nonblocking(true).unwrap();
        stream.read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    until("closings", || (idle.iter().filter(|it| is_open(it)).count() < 64).then_some(()));
}

#[test]
fn lag_is_told_for_the_files_that_have_the_most_whatever_their_names() {
    let scratch = scratch(
        r#"source tail id=tail { path "logs/*"; filter (upload)gate id=gate }
        match "**" { output discard }"#,
    );
    scratch.add_guest("kit");
    (0..150).for_each(|index| scratch.write(&format!("logs/a{index}"), "a\n"));
    // They come last in turn, and are more than a source reads ahead.
    let lines = format!("{}\n", "x".repeat(1023)).repeat(2048);
    for name in [&b"z\"} 1\n\\\x1b"[..], b"z\xfe", b"z\xff"] {
        let path = scratch.path("logs").join(std::ffi::OsStr::from_bytes(name));
        std::fs::write(path, &lines).unwrap();
    }
    let total = (300 + 3 * lines.len()) as f64;
    let _node = scratch.start();
    let mut scraper = Scraper::new(&scratch);
    let page = scraper.await_page("the wait", |page| page.of("gate", "weir_events_in_total") > 0.0);
    scraper.lint();
    let left = page.of("tail", "weir_tail_lag_bytes");
    assert_eq!(page.of("tail", "weir_tail_files"), 153.0);
    assert_eq!(page.of("tail", "weir_tail_read_bytes_total") + left, total);
    // Two names that are not UTF-8 have one label.
    let lags = page.all("weir_tail_file_lag_bytes", "");
    assert_eq!((lags.len(), lags.iter().sum::<f64>()), (99, left));
    assert!(page.one("weir_tail_file_lag_bytes", r#"/z\"} 1\\u000a\\\\u001b""#) > 1e6);

    scratch.append("logs/a7", "more\n");
    scraper.await_page("growth", |page| page.all("weir_tail_file_lag_bytes", "/a7\"") == [5.0]);
    scratch.weir(&["module", "push", "gate", "kit.wasm"]).exits(0);
    let page = scraper.await_page("the end", |page| page.of("tail", "weir_tail_lag_bytes") == 0.0);
    assert_eq!(page.of("tail", "weir_tail_read_bytes_total"), total + 5.0);
}

#[test]
fn a_queue_keeps_its_age_when_it_moves_to_disk() {
    let scratch = scratch(
        r#"source tail { path "in.log" }
        match "**" { output file id=out { path "dead/out.log" } }"#,
    );
    scratch.block("dead");
    let _node = scratch.start();
    let mut scraper = Scraper::new(&scratch);
    assert_eq!(scraper.scrape().of("out", "weir_queue_age_seconds"), 0.0);
    let before = Instant::now();
    scratch.write("in.log", "first\n");
    scraper.await_page("the first", |page| page.of("out", "weir_queue_events") == 1.0);
    let after = Instant::now();
    scratch.append("in.log", format!("{}\n", "x".repeat(1 << 20)).repeat(24));
    scraper.await_page("the rest", |page| page.of("out", "weir_queue_events") == 25.0);
    until("a segment", || scratch.path("weir-data/queues").read_dir().ok()?.next().map(drop));
    let least = after.elapsed().as_secs_f64();
    let age = scraper.scrape().of("out", "weir_queue_age_seconds");
    assert!((least..before.elapsed().as_secs_f64()).contains(&age), "{age} against {least}");

    std::fs::remove_file(scratch.path("dead")).unwrap();
    let page = scraper.await_page("delivery", |page| page.of("out", "weir_queue_events") == 0.0);
    assert_eq!(page.of("out", "weir_queue_age_seconds"), 0.0);
}

#[test]
fn reloads_are_counted_and_the_counters_go_on() {
    let config = |output| format!("{LISTEN}\nsource tail id=in {{ path in.log }}\n{output}");
    let scratch = Scratch::new(&config("match tail { output discard id=out }"));
    scratch.write("in.log", "a\n");
    let _node = scratch.start();
    let mut scraper = Scraper::new(&scratch);
    scraper.await_page("the event", |page| page.of("out", "weir_events_dropped_total") == 1.0);
    let mut reloads = || {
        let page = scraper.scrape();
        ["weir_reloads_total", "weir_reloads_refused_total", "weir_latest_reload_refused"]
            .map(|name| page.one(name, ""))
    };
    scratch.write("weir.kdl", config("match tail { output hunter2 }"));
    scratch.weir(&["reload"]).fails("hunter2");
    assert_eq!(reloads(), [0.0, 1.0, 1.0]);
    let more = "match tail { output discard id=out; output stdout id=new }";
    scratch.write("weir.kdl", config(more));
    scratch.weir(&["reload"]).exits(0);
    assert_eq!(reloads(), [1.0, 1.0, 0.0]);
    scratch.append("in.log", "b\n");
    let page = scraper.await_page("more", |page| page.of("new", "weir_events_out_total") == 1.0);
    assert_eq!(page.of("out", "weir_events_dropped_total"), 2.0);
}

#[test]
fn check_finds_what_is_wrong_with_the_block() {
    let cases = [
        ("metrics", "listen"),
        (r#"metrics { listen "9090" }"#, "an address and a port are needed"),
        (r#"metrics { listen "127.0.0.1:0"; lisen "x" }"#, "lisen"),
        (r#"admin { listen "127.0.0.1:9090" }; metrics { listen "127.0.0.1:9090" }"#, "is taken"),
    ];
    for (block, words) in cases {
        let scratch = Scratch::new(&format!("{block}\nmatch a {{ output discard }}"));
        scratch.weir(&["check", "weir.kdl"]).fails(words);
    }
}

#[test]
fn a_port_that_is_taken_stops_a_node_but_not_once() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let scratch = Scratch::new(&format!(
        r#"metrics {{ listen "{}" }}
        source tail {{ path "in.log" }}
        match "**" {{ output stdout }}"#,
        taken.local_addr().unwrap()
    ));
    scratch.write("in.log", "a\n");
    assert!(scratch.once().exits(0).ends_with("{\"message\":\"a\"}\n"));
    scratch.weir(&["run", "weir.kdl"]).fails("cannot listen on");
}

#[test]
fn the_alert_rules_of_the_manual_are_valid_and_use_its_metrics() {
    let manual = std::fs::read_to_string(root().join("docs/monitoring.md")).unwrap();
    let mut blocks = manual.split("```yaml\n").filter_map(|rest| rest.split("```").next());
    let rules = blocks.find(|block| block.starts_with("groups:")).unwrap();
    let scratch = Scratch::new("");
    scratch.write("rules.yml", rules);
    Ran::of(scratch.program("promtool").args(["check", "rules", "rules.yml"])).exits(0);
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("weir_")) {
        assert!(manual.contains(&format!("| `{name}` |")), "{name}");
    }
}
