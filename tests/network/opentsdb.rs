//! The built-in `opentsdb` output, against servers that misbehave on cue. `tests/interop` has the
//! real one.

use crate::http_output_peer::{Answer, Peer, Request, listener};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use weir_test_support::{Scratch, Value, json, until};

const T: u64 = 1_772_600_760_000;
const PLAIN: &str = "metric m value=v; tags host";

fn putting(port: u16, options: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source tail id=in {{ path "in.jsonl"; format json; tag web.access }}
        match "**" {{ output opentsdb id=out {{ endpoint "127.0.0.1:{port}"
            {options}
        }} }}"#
    ))
}

fn append(scratch: &Scratch, records: impl IntoIterator<Item = Value>) {
    scratch
        .append("in.jsonl", String::from_iter(records.into_iter().map(|one| format!("{one}\n"))));
}

fn at(time: u64, value: u64) -> Value {
    json!({"time": time, "v": value, "host": "a"})
}

fn points(request: &Request) -> Vec<Value> {
    request.text().parse::<Value>().unwrap().as_array().unwrap().clone()
}

/// The values of a metric by their time. It fails if two different ones were sent for one time.
fn stored(requests: &[Request], metric: &str) -> BTreeMap<u64, u64> {
    let mut stored = BTreeMap::new();
    for point in requests.iter().flat_map(points).filter(|point| point["metric"] == metric) {
        let [time, value] = ["timestamp", "value"].map(|key| point[key].as_u64().unwrap());
        assert_eq!(*stored.entry(time).or_insert(value), value, "a collision at {time}");
    }
    stored
}

/// What OpenTSDB answers to `?sync&details`, where `fault` gives a point's error.
fn details(request: &Request, fault: impl Fn(&Value) -> Option<&'static str>) -> Answer {
    let points = points(request);
    let error = |point| fault(point).map(|error| json!({"datapoint": point, "error": error}));
    let errors: Vec<_> = points.iter().filter_map(error).collect();
    let is_storage = |error: &Value| error["error"].as_str().unwrap().starts_with("Storage");
    let status = if errors.iter().all(is_storage) { 200 } else { 400 };
    let (success, failed) = (points.len() - errors.len(), errors.len());
    let body = json!({"success": success, "failed": failed, "errors": errors}).to_string();
    Answer { status, header: None, body }
}

fn willing() -> Peer {
    Peer::new(|_, request| details(request, |_| None))
}

#[test]
fn fields_become_metrics_and_tags_with_numbers_read_from_text() {
    let peer = willing();
    let options = r#"metric bytes value=bytes; metric "took.%{kind}" value="up.time"
        tags host status; tag dc value=tokyo; tag stream value="%{@tag}""#;
    let scratch = putting(peer.port, options);
    append(
        &scratch,
        [
            json!({"time": T + 250, "bytes": "9007199254740993", "up": {"time": "5.0"}, "kind": "get", "host": "東京 1", "status": 200}),
            json!({"time": T, "bytes": -7, "up": {"time": "-"}, "host": ""}),
        ],
    );
    scratch.once().exits(0);

    let [request] = &peer.requests()[..] else { panic!() };
    assert_eq!(request.line, "POST /api/put?sync&details");
    let tags = |host, status| json!({"dc": "tokyo", "host": host, "status": status, "stream": "web.access"});
    assert_eq!(
        points(request),
        [
            json!({"metric": "bytes", "timestamp": T + 250, "value": 9007199254740993u64, "tags": tags("東京_201", "200")}),
            json!({"metric": "took.get", "timestamp": T + 250, "value": 5.0, "tags": tags("東京_201", "200")}),
            json!({"metric": "bytes", "timestamp": T, "value": -7, "tags": tags("_", "_")}),
        ]
    );
}

#[test]
fn an_event_with_a_value_that_cannot_be_stored_sends_nothing_and_is_a_dead_letter() {
    let peer = willing();
    let scratch = putting(peer.port, "metric m value=v; metric n value=w; tags host");
    let faults = [
        (json!({"v": 1, "w": "12ms"}), "`w` is not a number"),
        (json!({"v": "NaN"}), "`v` is not a number"),
        (json!({"v": [1]}), "`v` is not a number"),
        (json!({"v": u64::MAX}), "too large"),
        (json!({"other": 1}), "no field `v` or `w`"),
        (json!({"v": 1, "host": "h".repeat(1 << 20)}), "longer than"),
    ];
    append(&scratch, faults.iter().map(|(record, _)| record.clone()).chain([at(T, 3)]));
    scratch.once().exits(3);
    assert_eq!(stored(&peer.requests(), "m"), [(T, 3)].into());
    let reasons = scratch.reasons();
    assert_eq!(reasons.len(), faults.len());
    for (reason, (_, words)) in reasons.iter().zip(faults) {
        assert!(reason.contains(words), "{reason}");
    }
}

#[test]
fn values_for_one_series_and_time_each_get_a_millisecond_of_their_own_across_restarts() {
    let peer = willing();
    let scratch = putting(peer.port, PLAIN);
    let mut random = fastrand::Rng::with_seed(6);
    let mut time = || T + random.u64(..70) * 1000 + [0, 0, 1, 500, 998, 999][random.usize(..6)];
    let times: Vec<_> = (0..3000).map(|_| time()).collect();
    for run in [0..1000, 1000..3000] {
        append(&scratch, run.map(|n| at(times[n], n as u64)));
        scratch.once().exits(0);
    }
    let stored = stored(&peer.requests(), "m");
    assert!(BTreeSet::from_iter(stored.values().copied()).into_iter().eq(0..3000));
    assert!(stored.iter().all(|(time, n)| time / 1000 == times[*n as usize] / 1000));
    assert!(peer.requests().iter().all(|request| request.body.len() <= 8192));
}

#[test]
fn a_second_that_is_full_makes_dead_letters_and_other_series_keep_their_times() {
    let peer = willing();
    let scratch = putting(peer.port, PLAIN);
    append(&scratch, (0..1002).map(|n| at(T + 400, n)));
    append(&scratch, [json!({"time": T + 400, "v": 400, "host": "b"})]);
    scratch.once().exits(3);
    let sent = peer.requests().iter().flat_map(points).collect::<Vec<_>>();
    let times = |host| {
        let own = sent.iter().filter(|point| point["tags"]["host"] == host);
        BTreeSet::from_iter(own.map(|point| point["timestamp"].as_u64().unwrap()))
    };
    assert_eq!((times("a"), times("b")), ((T..T + 1000).collect(), [T + 400].into()));
    assert!(matches!(&scratch.reasons()[..], [reason, _] if reason.contains("filter aggregate")));
}

#[test]
fn points_for_minutes_that_the_state_had_no_room_for_are_counted_and_logged() {
    let peer = willing();
    let scratch = putting(peer.port, &format!(r#"{PLAIN}; sandbox {{ max-state "64KiB" }}"#));
    append(&scratch, (0..2000).map(|n| at(T + n * 60_000, n)));
    scratch.once().exits(0);
    assert_eq!(stored(&peer.requests(), "m").len(), 2000);

    append(&scratch, (0..2000).map(|n| at(T + n * 60_000, n)));
    let node = scratch.start();
    let metrics =
        node.await_stage("out", |stage| stage["out"] == 2000)["module"]["metrics"].clone();
    let moved = stored(&peer.requests(), "m").len() as f64 - 2000.0;
    assert!(moved > 0.0 && metrics["shifted_points"] == moved, "{metrics}");
    assert!(metrics["unchecked_points"].as_f64().unwrap() >= 2000.0 - moved, "{metrics}");
    assert!(scratch.weir(&["module", "logs", "out"]).exits(0).contains("may collide"));
}

#[test]
fn only_refused_points_make_dead_letters_and_a_replay_doubles_nothing() {
    let is_known = Arc::new(AtomicBool::new(false));
    let known = is_known.clone();
    let peer = Peer::new(move |_, request| {
        details(request, |point| {
            (point["metric"] == "new" && !known.load(SeqCst)).then_some("Unknown metric")
        })
    });
    let scratch = putting(peer.port, "metric m value=v; metric new value=w; tags host");
    let both = json!({"time": T, "v": 2, "w": 9, "host": "a"});
    append(&scratch, [at(T, 1), both.clone(), both, at(T, 3)]);
    let node = scratch.start();
    node.await_stage("out", |stage| stage["dead_letters_kept"] == 2);
    assert!(
        scratch.reasons().iter().all(|reason| reason.contains("`new` was refused: Unknown metric"))
    );

    is_known.store(true, SeqCst);
    scratch.weir(&["dead-letters", "replay", "--all"]).exits(0);
    until("the replay", || (stored(&peer.accepted(), "new").len() == 2).then_some(()));
    assert_eq!(stored(&peer.requests(), "m"), [(T, 1), (T + 1, 2), (T + 2, 2), (T + 3, 3)].into());
}

#[test]
fn whatever_is_short_of_confirmed_storage_is_sent_again_with_the_same_times() {
    let peer = Peer::new(|number, request| {
        let answer = |status, body: &str| Answer { status, header: None, body: body.into() };
        match number {
            0 => {
                details(request, |point| (point["value"] == 1).then_some("Storage exception: down"))
            }
            1 => details(request, |_| Some("Please throttle")),
            2 => answer(200, r#"{"success":2,"failed":1,"errors":[]}"#),
            3 => answer(200, "<html>Welcome</html>"),
            4 => answer(500, ""),
            _ => answer(204, ""),
        }
    });
    let scratch = putting(peer.port, PLAIN);
    append(&scratch, (0..3).map(|n| at(T, n)));
    scratch.start().await_stage("out", |stage| stage["out"] == 3);
    assert_eq!(peer.requests().len(), 6);
    assert!(peer.requests().iter().all(|request| request.body == peer.requests()[0].body));
    assert!(scratch.dead_letters().is_empty());
}

#[test]
fn a_refusal_that_names_no_point_is_narrowed_down() {
    let peer = Peer::new(|_, request| match request.body.len() {
        2001.. => 413,
        _ if points(request).iter().any(|point| point["value"] == 77) => 400,
        _ => 204,
    });
    let scratch = putting(peer.port, PLAIN);
    append(&scratch, (0..300).map(|n| at(T + n, n)));
    scratch.once().exits(3);
    assert!(stored(&peer.accepted(), "m").into_values().eq((0..300).filter(|n| *n != 77)));
    assert!(matches!(&scratch.dead_letters()[..], [letter] if letter["record"]["v"] == 77));
}

#[test]
fn a_server_that_stops_mid_stream_and_a_kill_lose_and_double_nothing() {
    let is_failing = Arc::new(AtomicBool::new(true));
    let failing = is_failing.clone();
    let mut peer = Peer::new(move |number, request| match number >= 20 && failing.load(SeqCst) {
        true => 0.into(),
        false => details(request, |_| None),
    });
    let scratch = putting(peer.port, PLAIN);
    append(&scratch, (0..20_000).map(|n| at(T + n / 100 * 1000, n)));
    let node = scratch.start();
    peer.await_requests(21);
    peer.stop();
    node.await_stage("out", |stage| stage["problem"].is_string());
    is_failing.store(false, SeqCst);
    let before = peer.requests().len();
    peer.restart();
    peer.await_requests(before + 40);
    node.kill();

    let node = scratch.start();
    until("every point", || (stored(&peer.accepted(), "m").len() >= 20_000).then_some(()));
    node.await_stage("out", |stage| stage["held"] == 0);
    assert!(stored(&peer.requests(), "m").into_values().eq(0..20_000));
}

fn telnet() -> (TcpListener, Scratch) {
    let server = listener();
    server.set_nonblocking(true).unwrap();
    let scratch =
        putting(server.local_addr().unwrap().port(), &format!("protocol telnet; {PLAIN}"));
    (server, scratch)
}

fn accept(server: &TcpListener) -> (TcpStream, impl Iterator<Item = String> + use<>) {
    let (stream, _) = until("a connection", || server.accept().ok());
    stream.set_nonblocking(false).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    (stream.try_clone().unwrap(), BufReader::new(stream).lines().map(Result::unwrap))
}

#[test]
fn telnet_keeps_one_connection_logs_complaints_and_returns_after_a_close() {
    let (server, scratch) = telnet();
    let node = scratch.start();
    append(&scratch, [at(T, 1)]);
    let (mut stream, mut lines) = accept(&server);
    assert_eq!(lines.next().unwrap(), format!("put m {T} 1 host=a"));
    stream.write_all(b"put: unknown metric: m\n").unwrap();
    append(&scratch, [at(T, 2)]);
    assert_eq!(lines.next().unwrap(), format!("put m {} 2 host=a", T + 1));
    node.await_stage("out", |stage| stage["module"]["metrics"]["server_errors"] == 1.0);
    assert!(scratch.weir(&["module", "logs", "out"]).exits(0).contains("unknown metric: m"));

    drop((stream, lines));
    append(&scratch, [at(T + 1000, 3)]);
    assert_eq!(accept(&server).1.next().unwrap(), format!("put m {} 3 host=a", T + 1000));
}

#[test]
fn no_value_can_break_or_add_a_telnet_line_and_the_last_lines_arrive() {
    let (server, scratch) = telnet();
    let hosts = ["a\nput x 1 1 a=b", "a b=c", "a\r", "a\0", "é", "É", &"h".repeat(1010)];
    append(&scratch, hosts.map(|host| json!({"time": T, "v": 1, "host": host})));
    append(&scratch, [json!({"time": T, "v": "1\nput x 1 1 a=b", "host": "a"})]);
    append(&scratch, (0..30_000).map(|n| at(T + n, n)));
    let reader = std::thread::spawn(move || {
        let (mut stream, lines) = accept(&server);
        stream.write_all(b"put: a complaint that is still unread at the end\n").unwrap();
        lines.collect::<Vec<_>>()
    });
    scratch.once().exits(3);

    let lines = reader.join().unwrap();
    let spelled = ["a_0Aput_20x_201_201_20a_3Db", "a_20b_3Dc", "a_0D", "a_00", "_C3_A9", "_C3_89"];
    assert_eq!(lines[..6], spelled.map(|host| format!("put m {T} 1 host={host}")));
    assert!(
        lines[6..].iter().cloned().eq((0..30_000).map(|n| format!("put m {} {n} host=a", T + n)))
    );
    assert!(
        matches!(&scratch.reasons()[..], [long, _] if long.contains("1,024 bytes that telnet"))
    );
}

#[test]
fn check_refuses_what_the_server_would() {
    for (options, words) in [
        ("tags host", "`metric` is needed"),
        ("metric m; tags host", "value=bytes"),
        ("metric m value=v", "at least one tag"),
        (r#"metric "a b" value=v; tags host"#, "is not a name"),
        ("metric m value=v; metric m value=w; tags host", "given twice"),
        ("metric m value=v; tags host; tag host value=x", "given twice"),
        ("metric m value=v; tags a b c d e f g h i", "max-tags"),
        ("metric m value=v; tags 東; protocol telnet", "is not a name"),
        ("metric m value=v; tags a; protocol telnet; headers { a b }", "for HTTP"),
    ] {
        putting(1, options).weir(&["check", "weir.kdl"]).fails(words);
    }
    let scratch = putting(1, PLAIN);
    scratch.write("weir.kdl", scratch.read("weir.kdl").replace(":1\"", "\""));
    scratch.weir(&["check", "weir.kdl"]).fails("host:port");
}
