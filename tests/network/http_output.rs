//! The built-in `http` output.

use crate::http_output_peer::{Answer, Peer, Request};
use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};
use tokio_rustls::rustls::{ServerConfig, pki_types::PrivateKeyDer};
use weir_test_support::{Scratch, Value, has_problem, json, json_lines, until};

fn with_url(url: &str, options: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source tail id=in {{ path "in.jsonl"; format json; time-key at; tag app }}
        match app {{ output http id=out {{ url "{url}"
            {options}
        }} }}"#
    ))
}

fn posting(peer: &Peer, options: &str) -> Scratch {
    with_url(&format!("http://127.0.0.1:{}/ingest", peer.port), options)
}

fn numbered(range: Range<u64>) -> String {
    range.map(|n| format!("{}\n", json!({"n": n, "text": "x".repeat(60)}))).collect()
}

fn numbers(requests: &[Request]) -> Vec<u64> {
    let records = requests.iter().flat_map(|request| json_lines(request.text()));
    records.map(|record| record["n"].as_u64().unwrap()).collect()
}

/// Waits until each of that many events has been accepted, and returns them as they came.
#[track_caller]
fn await_all(peer: &Peer, count: u64) -> Vec<u64> {
    until("every event", || {
        let got = numbers(&peer.accepted());
        BTreeSet::from_iter(got.clone()).into_iter().eq(0..count).then_some(got)
    })
}

#[test]
fn the_example_posts_json_lines_and_adds_a_time_only_where_there_is_none() {
    let peer = Peer::new(|_, _| 204);
    let config = include_str!("../../conf/http/weir.kdl").replace("8080", &peer.port.to_string());
    let scratch = Scratch::new(&config);
    let own = r#"{"time":1772600767,"big":18446744073709551615,"f":5.0,"s":"a\nb\"é","m":{"a":[1,null]}}"#;
    scratch.write("logs/a.jsonl", format!("{own}\n{{\"a\":1}}\n{{}}\n"));
    scratch.once().exits(0);

    let [request] = &peer.requests()[..] else { panic!("{:?}", peer.requests()) };
    assert_eq!(request.line, "POST /ingest");
    assert_eq!(request.headers["content-type"], "application/x-ndjson");
    assert!(request.text().starts_with(&format!("{own}\n{{\"a\":1,\"time\":\"20")));
    assert!(request.text().ends_with("Z\"}\n"));
    assert_eq!(json_lines(request.text())[2].as_object().unwrap().len(), 1);
}

#[test]
fn time_and_tag_go_where_they_are_told() {
    let input = "{\"at\":1772600767250,\"t\":1,\"g\":2}\n{\"at\":1772600768}\n";
    for (options, first, second) in [
        (
            "",
            json!({"at": 1772600767250u64, "t": 1, "g": 2, "time": "2026-03-04T05:06:07.25Z"}),
            json!({"at": 1772600768, "time": "2026-03-04T05:06:08Z"}),
        ),
        (
            "time-key t; tag-key g",
            json!({"at": 1772600767250u64, "t": "2026-03-04T05:06:07.25Z", "g": "app"}),
            json!({"at": 1772600768, "t": "2026-03-04T05:06:08Z", "g": "app"}),
        ),
        (
            "time-key #false",
            json!({"at": 1772600767250u64, "t": 1, "g": 2}),
            json!({"at": 1772600768}),
        ),
    ] {
        let peer = Peer::new(|_, _| 200);
        let scratch = posting(&peer, options);
        scratch.write("in.jsonl", input);
        scratch.once().exits(0);
        assert_eq!(peer.requests()[0].text(), format!("{first}\n{second}\n"), "{options}");
    }
}

#[test]
fn an_added_time_is_the_events_to_the_nanosecond() {
    let mut random = fastrand::Rng::with_seed(6);
    let times = (0..2000).map(|n| {
        let unit = 10_i32.pow(random.u32(..10));
        let nanos = random.i32(0..1_000_000_000) / unit * unit;
        jiff::Timestamp::new(1_772_600_767 + n / 5, nanos).unwrap().to_string()
    });
    let peer = Peer::new(|_, _| 200);
    let scratch = posting(&peer, "");
    scratch
        .write("in.jsonl", String::from_iter(times.map(|at| format!("{}\n", json!({"at": at})))));
    scratch.once().exits(0);
    let records: Vec<_> = peer.requests().iter().flat_map(|one| json_lines(one.text())).collect();
    assert_eq!(records.len(), 2000);
    records.iter().for_each(|record| assert_eq!(record["time"], record["at"]));
}

#[test]
fn arrays_are_gzipped_cut_to_size_and_sent_with_headers_on_one_connection() {
    let peer = Peer::new(|_, _| 202);
    let options = r#"format json-array; gzip; method put; max-request-size "4KiB"
        headers { X-Scope 7; Content-Type "text/json" }"#;
    let scratch = with_url(&format!("http://127.0.0.1:{}?a=b%20c", peer.port), options);
    scratch.write("in.jsonl", numbered(0..500));
    scratch.once().exits(0);

    let (requests, mut records) = (peer.requests(), Vec::new());
    for request in &requests {
        let headers =
            ["x-scope", "content-type", "content-encoding"].map(|name| &request.headers[name]);
        assert_eq!((&*request.line, request.connection), ("PUT /?a=b%20c", 0));
        assert_eq!(headers, ["7", "text/json", "gzip"]);
        let mut text = String::new();
        flate2::read::GzDecoder::new(&request.body[..]).read_to_string(&mut text).unwrap();
        assert!(text.len() <= 4096);
        records.extend(text.parse::<Value>().unwrap().as_array().unwrap().clone());
    }
    assert!(requests.len() < 20);
    assert!(records.iter().map(|record| record["n"].as_u64().unwrap()).eq(0..500));
}

#[test]
fn a_400_makes_dead_letters_and_a_429_is_retried() {
    let peer = Peer::new(|number, _| match number {
        0 => Answer { status: 400, header: None, body: "no such\n field".into() },
        1 => 429.into(),
        _ => 200.into(),
    });
    let scratch = posting(&peer, "");
    scratch.write("in.jsonl", numbered(0..3));
    let node = scratch.start();
    node.await_stage("out", |stage| stage["dead_letters_kept"] == 3);
    scratch.append("in.jsonl", numbered(3..5));
    assert_eq!(numbers(&peer.await_requests(3)), [0, 1, 2, 3, 4, 3, 4]);
    node.stop();

    let letters = scratch.dead_letters();
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| &letter["record"]["n"])), [0, 1, 2]);
    assert!(letters[0]["reason"].as_str().unwrap().contains("400: no such field"), "{letters:?}");
}

#[test]
fn faults_of_the_login_the_path_or_the_server_cost_no_event() {
    let statuses = [401, 403, 404, 307, 500, 0, 200];
    let peer = Peer::new(move |number, _| Answer {
        status: statuses[number],
        header: Some("Location: /elsewhere".into()),
        body: String::new(),
    });
    let scratch = posting(&peer, "");
    scratch.write("in.jsonl", numbered(0..3));
    let node = scratch.start();
    assert_eq!(await_all(&peer, 3), [0, 1, 2]);
    node.stop();
    assert!(peer.requests().iter().all(|request| request.line == "POST /ingest"));
    assert!(scratch.dead_letters().is_empty());
}

#[test]
fn retry_after_is_obeyed_in_seconds_and_as_a_date() {
    let peer = Peer::new(|number, _| {
        let later = SystemTime::now() + Duration::from_secs(4);
        let later = jiff::Timestamp::try_from(later).unwrap().strftime("%a, %d %b %Y %T GMT");
        let wait = if number == 0 { "2".into() } else { later.to_string() };
        let header = Some(format!("Retry-After: {wait}"));
        Answer { status: [429, 503, 200][number], header, body: String::new() }
    });
    let scratch = posting(&peer, "");
    scratch.write("in.jsonl", numbered(0..1));
    let _node = scratch.start();
    for pair in peer.await_requests(3).windows(2) {
        assert!(pair[1].at - pair[0].at >= Duration::from_secs(2));
    }
}

#[test]
fn after_a_413_requests_stay_smaller_and_only_an_event_too_large_alone_is_refused() {
    let peer = Peer::new(|_, request| if request.body.len() > 5000 { 413 } else { 200 });
    let scratch = posting(&peer, "");
    let large = json!({"n": 9999, "text": "y".repeat(6000)});
    scratch.write("in.jsonl", format!("{}{large}\n{}", numbered(0..300), numbered(300..600)));
    scratch.once().exits(3);

    assert!(numbers(&peer.accepted()).into_iter().eq(0..600));
    assert!(peer.requests().len() - peer.accepted().len() <= 6 && peer.accepted().len() < 40);
    assert_eq!(
        Vec::from_iter(scratch.dead_letters().iter().map(|letter| &letter["record"])),
        [&large]
    );
}

#[test]
fn a_retry_goes_on_where_the_last_attempt_stopped() {
    let peer = Peer::new(|number, _| match number {
        1 => 422,
        2 | 5 | 8 => 503,
        _ => 200,
    });
    let scratch = posting(&peer, "max-request-size 1");
    scratch.write("in.jsonl", numbered(0..10));
    scratch.once().exits(3);
    assert_eq!(numbers(&peer.accepted()), [0, 2, 3, 4, 5, 6, 7, 8, 9]);
    assert_eq!(
        Vec::from_iter(scratch.dead_letters().iter().map(|letter| &letter["record"]["n"])),
        [1]
    );
}

#[test]
fn a_server_that_stops_mid_stream_and_a_kill_lose_nothing() {
    let is_failing = Arc::new(AtomicBool::new(true));
    let failing = is_failing.clone();
    let mut peer =
        Peer::new(move |number, _| if number >= 3 && failing.load(SeqCst) { 0 } else { 200 });
    let scratch = posting(&peer, r#"max-request-size "64KiB""#);
    scratch.write("in.jsonl", numbered(0..20_000));
    let node = scratch.start();
    peer.await_requests(4);
    peer.stop();
    node.await_stage("out", has_problem("refused"));
    scratch.append("in.jsonl", numbered(20_000..40_000));
    node.kill();

    let node = scratch.start();
    is_failing.store(false, SeqCst);
    let before = peer.requests().len();
    peer.restart();
    peer.await_requests(before + 5);
    node.kill();

    let node = scratch.start();
    await_all(&peer, 40_000);
    node.await_stage("out", |stage| stage["held"] == 0 && stage["problem"].is_null());
    assert!(scratch.dead_letters().is_empty());
}

#[test]
fn thousands_of_waiting_batches_share_one_back_off_and_do_not_hold_up_a_stop() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let peer = Peer::new(move |_, _| if down.load(SeqCst) { 503 } else { 200 });
    let scratch = posting(&peer, "");
    // A change of tag starts a batch.
    scratch.write(
        "weir.kdl",
        scratch
            .read("weir.kdl")
            .replace("tag app", r#"tag "app.%{n}""#)
            .replace("match app", r#"match "app.*""#),
    );
    scratch.write("in.jsonl", numbered(0..3000));
    let node = scratch.start();
    node.await_stage("out", |stage| stage["held"] == 3000 && has_problem("503")(stage));
    let attempts = peer.await_requests(5);
    assert!(attempts.iter().all(|attempt| numbers(std::slice::from_ref(attempt))[0] == 0));
    assert!(attempts[4].at - attempts[0].at >= Duration::from_millis(400));
    node.stop();

    is_down.store(false, SeqCst);
    let _node = scratch.start();
    assert!(await_all(&peer, 3000).into_iter().eq(0..3000));
}

#[test]
fn https_needs_a_trusted_certificate_and_carries_the_secret_header() {
    let own = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "it is the provider that weir is built with")]
    let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let tls = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let tls =
        tls.unwrap().with_no_client_auth().with_single_cert(vec![own.cert.der().clone()], key);
    let peer = Peer::with_tls(Some(tls.unwrap()), |_, _| 200);
    let url = format!("https://localhost:{}/", peer.port);

    let doubting = with_url(&url, "");
    doubting.write("in.jsonl", numbered(0..3));
    doubting.start().await_stage("out", has_problem("certificate"));
    assert!(peer.requests().is_empty());

    let scratch =
        with_url(&url, r#"tls { ca "ca.pem" }; secret-header Authorization Bearer (file)"token""#);
    scratch.write("ca.pem", own.cert.pem());
    scratch.write("token", "s3cret\n");
    scratch.write("in.jsonl", numbered(0..30_000));
    scratch.once().exits(0);
    assert!(numbers(&peer.requests()).into_iter().eq(0..30_000));
    assert_eq!(peer.requests()[0].headers["authorization"], "Bearer s3cret");
}

#[test]
fn check_refuses_options_that_could_not_work() {
    let good = "http://127.0.0.1:1/";
    for (url, options, words) in [
        ("127.0.0.1:1/x", "", "http://"),
        ("http://127.0.0.1:99999/", "", "port"),
        ("http://127.0.0.1:1/a b", "", "percent-encoded"),
        (good, "method GET", "POST, PUT and PATCH"),
        (good, "format xml", "json-array"),
        (good, "gzp", "did you mean `gzip`"),
        (good, "tag-key time", "the time goes in this field"),
        (good, r#"max-request-size "lots""#, "a size"),
        (good, r#"headers { X-A "a\r\nX-B: b" }"#, "line break"),
        (good, "headers { Host other }", "only the node"),
        (good, "headers { Content-Length 1 }", "sets this header itself"),
    ] {
        with_url(url, options).weir(&["check", "weir.kdl"]).fails(words);
    }
}
