//! Every kind of stage has the same counters, and they add up.

use crate::metrics_client::{LISTEN, Page, Scraper, request};
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use weir_test_support::{Node, Scratch, Value, json, root, until};

/// The names of a stage's counts in `weir status --json`, and in the metrics.
const COUNTS: [(&str, &str); 6] = [
    ("in", "weir_events_in_total"),
    ("added", "weir_events_added_total"),
    ("out", "weir_events_out_total"),
    ("dropped", "weir_events_dropped_total"),
    ("dead_letters", "weir_dead_letters_total"),
    ("held", "weir_queue_events"),
];

fn counts(page: &Page, id: &str) -> [u64; 6] {
    COUNTS.map(|(_, name)| page.of(id, name) as u64)
}

/// Waits until these stages have these [`COUNTS`], every stage's add up, and `weir status` agrees.
#[track_caller]
fn settle(node: &Node, scraper: &mut Scraper, expected: &[(&str, [u64; 6])]) -> Page {
    let mut told = String::new();
    let page = until("the counters to add up", || {
        let (page, status) = (scraper.scrape(), node.status());
        let fault = |stage: &Value| {
            let id = stage["id"].as_str().unwrap();
            let own @ [came, added, out, dropped, dead, held] = counts(&page, id);
            let lost = page.of(id, "weir_events_lost_total") as u64;
            let is_right = came + added == out + dropped + dead + held + lost
                && own == COUNTS.map(|(name, _)| stage[name].as_u64().unwrap())
                && expected.iter().all(|(other, counts)| *other != id || *counts == own);
            (!is_right).then(|| format!("{id}: {own:?}\n"))
        };
        let faults: String =
            status["stages"].as_array().unwrap().iter().filter_map(fault).collect();
        if faults != told {
            println!("{faults}");
            told = faults;
        }
        told.is_empty().then_some(page)
    });
    expected.iter().for_each(|(id, own)| assert_eq!(counts(&page, id), *own));
    scraper.lint();
    page
}

/// A web server that gives these statuses to its first requests, and ends.
fn web_server(statuses: &'static [u16]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for (status, stream) in statuses.iter().zip(listener.incoming()) {
            let (mut stream, mut line) = (BufReader::new(stream.unwrap()), String::new());
            let mut length = 0;
            while line != "\r\n" {
                line.clear();
                assert_ne!(stream.read_line(&mut line).unwrap(), 0);
                if let Some(text) = line.to_lowercase().strip_prefix("content-length:") {
                    length = text.trim().parse().unwrap();
                }
            }
            stream.read_exact(&mut vec![0; length]).unwrap();
            let headers = "content-length: 0\r\nconnection: close";
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n").unwrap();
        }
    });
    address
}

const EVERY_KIND: &str = r#"
    source tail id=tail { path "in.log"; format json; tag "%{way}" }
    source "./world_source.wasm" id=poller { end 25 }
    source syslog id=syslog {
        listen "127.0.0.1:0"
        tag t
        filter regex-filter id=interceptor { drop "noise" }
    }
    filter "./kit.wasm" id=splitter match=split
    match t id=plain { output discard id=discard; output stdout id=stdout }
    match split { output file id=revived { path "revived/out.log" } }
    match judge id=queued { queue; filter "./kit.wasm" id=judge; output file { path "judged.log" } }
    match tick { filter "./kit.wasm" id=ticker { report "50ms" }; output discard }
    match exec id=exec-block { filter exec id=exec { module "./world_program.wasm" }; output discard }
    match loop id=loop-block { output reroute id=loop }
    match late id=late-block { queue; output reroute id=late { tag nowhere } }
    match far { output forward id=forward { endpoint "FAR" } }
    match web { output http id=accepted { url "http://ACCEPTS/" } }
    match bad { output http id=refused { url "http://REFUSES/" } }
    match full {
        output file id=newest { path "dead/a"; queue { max-size "4KiB"; when-full drop-newest } }
        output file id=oldest { path "dead/b"; queue { max-size "4KiB"; when-full drop-oldest } }
        output file id=memory { path "dead/c"; queue memory }
    }
    tenant acme match=acme {
        limits { when-full wait }
        filter "./kit.wasm" id=own
        output file id=kept { path "acme.log" }
    }
"#;

#[test]
fn counters_add_up_after_drops_splits_failures_and_retries() {
    let far = Scratch::new(&format!(
        r#"{LISTEN}
        source forward id=forward {{ listen "127.0.0.1:0"; allow-tags other }}
        source http id=http {{ listen "127.0.0.1:0" }}
        match "**" {{ output discard }}"#
    ));
    let far_node = far.start();
    let config = EVERY_KIND
        .replace("FAR", &far_node.address("forward"))
        .replace("ACCEPTS", &web_server(&[503, 503, 200]))
        .replace("REFUSES", &web_server(&[400]));
    let scratch = Scratch::new(&(config + LISTEN));
    ["kit", "world_source", "world_program"].into_iter().for_each(|name| scratch.add_guest(name));
    ["revived", "dead"].into_iter().for_each(|folder| scratch.block(folder));
    let events = [
        (10, json!({"way": "split", "do": "split", "words": "a b c"})),
        (4, json!({"way": "judge", "do": "drop"})),
        (3, json!({"way": "judge", "do": "reject"})),
        (2, json!({"way": "judge", "do": "count", "then": "panic"})),
        (5, json!({"way": "judge", "do": "count"})),
        (1, json!({"way": "tick", "do": "count"})),
        (3, json!({"way": "exec"})),
        (1, json!({"way": "exec", "do": "fail"})),
        (2, json!({"way": "loop"})),
        (3, json!({"way": "late"})),
        (6, json!({"way": "nowhere"})),
        (4, json!({"way": "far"})),
        (1, json!({"way": "web"})),
        (1, json!({"way": "bad"})),
        (3, json!({"way": "acme"})),
        (2, json!({"way": "acme", "do": "retag", "to": "judge"})),
        (2, json!("hunter2 is not an object")),
    ];
    scratch
        .write("in.log", events.map(|(count, event)| format!("{event}\n").repeat(count)).concat());
    let node = scratch.start();
    let mut scraper = Scraper::new(&scratch);
    let mut syslog = TcpStream::connect(node.address("syslog")).unwrap();
    syslog.write_all(b"<13>noise\n<13>news\n<13>noise\n").unwrap();
    for round in 1..=4 {
        let event = json!({"way": "full", "padding": "x".repeat(3000)});
        scratch.append("in.log", format!("{event}\n"));
        scraper
            .await_page("the event", |page| page.of("memory", "weir_queue_events") == round as f64);
    }

    scraper.await_page("retries", |page| page.of("revived", "weir_retries_total") >= 2.0);
    let page = settle(
        &node,
        &mut scraper,
        &[
            // The three late ones have been out, and have come back.
            ("tail", [60, 0, 49, 0, 11, 0]),
            ("poller", [25, 0, 25, 0, 0, 0]),
            ("syslog", [3, 0, 3, 0, 0, 0]),
            ("interceptor", [3, 0, 1, 2, 0, 0]),
            ("splitter", [10, 20, 30, 0, 0, 0]),
            ("plain", [26, 0, 26, 0, 0, 0]),
            ("discard", [26, 0, 0, 26, 0, 0]),
            ("stdout", [26, 0, 26, 0, 0, 0]),
            ("revived", [30, 0, 0, 0, 0, 30]),
            ("queued", [14, 0, 14, 0, 0, 0]),
            ("judge", [14, 0, 5, 4, 5, 0]),
            ("ticker", [1, 1, 2, 0, 0, 0]),
            ("exec", [4, 0, 3, 0, 1, 0]),
            ("loop", [16, 0, 14, 0, 2, 0]),
            ("late", [3, 0, 3, 0, 0, 0]),
            ("forward", [4, 0, 4, 0, 0, 0]),
            ("accepted", [1, 0, 1, 0, 0, 0]),
            ("refused", [1, 0, 0, 0, 1, 0]),
            ("newest", [4, 0, 0, 2, 0, 2]),
            ("memory", [4, 0, 0, 0, 0, 4]),
            ("acme", [5, 0, 3, 0, 2, 0]),
            ("kept", [3, 0, 3, 0, 0, 0]),
        ],
    );
    assert_eq!(page.of("accepted", "weir_retries_total"), 2.0);
    assert!(page.of("oldest", "weir_events_dropped_total") > 0.0);
    assert!(page.of("judge", "weir_module_failures_total") >= 2.0);
    assert!(page.of("judge", "weir_module_cpu_seconds_total") > 0.0);
    assert_eq!(page.of("judge", "weir_module_own_total"), 5.0);
    assert_eq!(page.of("judge", "weir_module_own_value"), 5.0);
    assert!(page.one("weir_tenant_cpu_seconds_total", "tenant=\"acme\"") > 0.0);
    assert_eq!(page.one("weir_events_in_total", "\"file\",tenant=\"acme\""), 3.0);
    assert!(!scraper.text.contains("hunter2") && !scraper.text.contains("not wanted"));

    // The same events fail again, and are counted again.
    std::fs::remove_file(scratch.path("revived")).unwrap();
    for stage in ["tail", "judge", "acme"] {
        scratch.weir(&["dead-letters", "replay", "--stage", stage]).exits(0);
    }
    let replayed = [
        ("revived", [30, 0, 30, 0, 0, 0]),
        ("tail", [71, 0, 49, 0, 22, 0]),
        ("judge", [19, 0, 5, 4, 10, 0]),
        ("acme", [7, 0, 3, 0, 4, 0]),
    ];
    settle(&node, &mut scraper, &replayed);

    assert_eq!(request(&far_node.address("http"), "POST", "/a", "{}\n{}\n").0 / 100, 2);
    let received = [("forward", [4, 0, 0, 0, 4, 0]), ("http", [2, 0, 2, 0, 0, 0])];
    let mut far_scraper = Scraper::new(&far);
    settle(&far_node, &mut far_scraper, &received);

    // A stage that has another count shows that metric too.
    scratch.append("in.log", "{}\n");
    scraper.await_page("a count", |page| !page.all("weir_stage_other_total", "").is_empty());
    scraper.lint();
    let served = scraper.text.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let served: BTreeSet<&str> = served.map(|line| line.split(' ').next().unwrap()).collect();
    let manual = std::fs::read_to_string(root().join("docs/monitoring.md")).unwrap();
    let listed = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let listed = listed.filter(|name| name.starts_with("weir_") || name.starts_with("process_"));
    assert_eq!(served, listed.collect());
}

#[test]
fn no_counter_falls_when_events_that_have_waited_turn_out_to_fit_no_block() {
    let scratch = Scratch::new(&format!(
        r#"{LISTEN}
        source tail id=tail {{ path "in.log"; filter (upload)gate id=gate }}
        match other {{ output discard }}"#
    ));
    scratch.add_guest("kit");
    scratch.write("in.log", "a\nb\nc\n");
    let node = scratch.start();
    let mut scraper = Scraper::new(&scratch);
    let page = scraper.await_page("the wait", |page| page.of("gate", "weir_events_in_total") > 0.0);
    assert_eq!(page.of("gate", "weir_module_suspended"), 1.0);
    scratch.weir(&["module", "push", "gate", "kit.wasm"]).exits(0);
    settle(&node, &mut scraper, &[("tail", [3, 0, 0, 0, 3, 0]), ("gate", [3, 0, 3, 0, 0, 0])]);
}
