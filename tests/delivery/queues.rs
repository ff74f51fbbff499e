//! Queues: their options, back-pressure, retries, damage, stops and `weir queue`.

use crate::{adds_up, files, numbered, unblock};
use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Instant;
use weir_test_support::{Node, Scratch, Value, json, json_lines, until};

/// `in.log` goes to `live.log`, and to `dead/out.log`, which cannot be written at first.
fn with_dead_output(queue: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        r#"source tail id=in {{ path "in.log"; tag app; }}
        match app {{
            output file id=live {{ path "live.log"; format text; }}
            output file id=dead {{ path "dead/out.log"; format text; {queue} }}
        }}"#
    ));
    scratch.block("dead");
    scratch
}

/// Appends these lines in batches of their own, each of which reaches `live.log` before the next.
fn feed(scratch: &Scratch, batches: std::ops::Range<usize>, lines: usize) {
    for batch in batches {
        scratch.append("in.log", numbered(batch * lines..(batch + 1) * lines));
        scratch.await_lines("live.log", (batch + 1) * lines);
    }
}

fn segments(scratch: &Scratch) -> Vec<PathBuf> {
    files(&scratch.path("weir-data/queues"))
}

fn queues(scratch: &Scratch) -> Vec<Value> {
    json_lines(&scratch.weir(&["queue", "list", "--json"]).exits(0))
}

#[track_caller]
fn has(scratch: &Scratch, name: &str, expected: &str) {
    let found = scratch.await_lines(name, expected.lines().count()).join("\n") + "\n";
    assert!(found == expected, "{name} has {} lines: {found:.300}", found.lines().count());
}

fn send(node: &Node, text: &str) {
    TcpStream::connect(node.address("in")).unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn a_full_queue_holds_its_source_back_and_loses_nothing() {
    for queue in [r#"queue { max-size "200KiB"; }"#, r#"queue memory { max-size "200KiB"; }"#] {
        let (scratch, all) = (with_dead_output(queue), numbered(0..60_000));
        scratch.write("in.log", &all);
        let node = scratch.start();
        until("the queue to fill", || (queues(&scratch)[0]["full"] == true).then_some(()));
        let held = node.stage("dead")["held"].clone();
        node.await_stage("live", |live| live["out"] == held);
        let dead = node.stage("dead");
        assert!(dead["held"] == held && dead["held_bytes"].as_u64().unwrap() < 2 << 20, "{dead}");
        unblock(&scratch, "dead");
        has(&scratch, "dead/out.log", &all);
        has(&scratch, "live.log", &all);
        adds_up(&node);
    }
}

#[test]
fn a_full_queue_drops_the_end_that_it_is_told_to_and_counts_it() {
    for (storage, when_full) in [
        ("", "drop-newest"),
        ("", "drop-oldest"),
        ("memory", "drop-newest"),
        ("memory", "drop-oldest"),
    ] {
        let queue = format!(r#"queue {storage} {{ max-size "50KiB"; when-full {when_full}; }}"#);
        let scratch = with_dead_output(&queue);
        let node = scratch.start();
        feed(&scratch, 0..20, 100);
        let held = node.stage("dead")["held"].as_u64().unwrap() as usize;
        assert!((300..700).contains(&held), "{queue}: {held}");
        assert_eq!(node.stage("dead")["dropped"], 2000 - held);
        unblock(&scratch, "dead");
        let kept = if when_full == "drop-newest" { 0..held } else { 2000 - held..2000 };
        has(&scratch, "dead/out.log", &numbered(kept));
        adds_up(&node);
    }
}

#[test]
fn events_that_were_being_written_when_they_were_dropped_count_once() {
    let scratch = with_dead_output(r#"queue { max-size "300KiB"; when-full drop-oldest; }"#);
    unblock(&scratch, "dead");
    scratch.write("in.log", numbered(0..200_000));
    let node = scratch.start();
    node.await_stage("dead", |dead| dead["in"] == 200_000 && dead["held"] == 0);
    adds_up(&node);
    assert_eq!(node.stage("dead")["out"], scratch.lines("dead/out.log").len());
}

#[test]
fn drop_oldest_frees_the_disk_of_a_saved_backlog() {
    let scratch = with_dead_output(r#"queue { max-size "400KiB"; when-full drop-oldest; }"#);
    for run in 0..3 {
        let node = scratch.start();
        feed(&scratch, run * 10..run * 10 + 10, 300);
        node.stop();
        let size: u64 = segments(&scratch).iter().map(|path| path.metadata().unwrap().len()).sum();
        assert!((200 << 10..500 << 10).contains(&size), "{size}");
    }
    unblock(&scratch, "dead");
    scratch.once().exits(0);
    let kept = scratch.lines("dead/out.log").len();
    has(&scratch, "dead/out.log", &numbered(9000 - kept..9000));
    assert!(!scratch.read("weir.log").contains("damaged"));
}

#[test]
fn a_memory_queue_is_saved_by_a_stop_and_lost_by_a_kill() {
    let scratch = with_dead_output("queue memory");
    let node = scratch.start();
    feed(&scratch, 0..1, 10);
    node.stop();
    let node = scratch.start();
    feed(&scratch, 1..2, 10);
    node.kill();
    unblock(&scratch, "dead");
    scratch.append("in.log", numbered(20..30));
    scratch.once().exits(0);
    has(&scratch, "dead/out.log", &(numbered(0..10) + &numbered(20..30)));
    has(&scratch, "live.log", &numbered(0..30));
}

#[test]
fn flush_interval_gathers_events_until_its_end_a_stop_or_a_half_full_queue() {
    for (queue, lines, stops) in [
        (r#"flush-interval "1h""#, 10, true),
        (r#"flush-interval "300ms""#, 10, false),
        (r#"flush-interval "1h"; max-size "10KiB""#, 100, false),
    ] {
        let scratch = with_dead_output(&format!("queue {{ {queue}; }}"));
        unblock(&scratch, "dead");
        let node = scratch.start();
        feed(&scratch, 0..1, lines);
        if stops {
            node.await_stage("live", |live| live["held"] == 0);
            assert_eq!(scratch.read("dead/out.log"), "");
            node.stop();
        }
        has(&scratch, "dead/out.log", &numbered(0..lines));
    }
}

/// A block or a source whose filter has no version yet, and then the same without that filter.
fn held_and_free(config: &str) -> (Scratch, String) {
    (Scratch::new(&config.replace("FILTER", "filter (upload)late")), config.replace("FILTER", ""))
}

#[test]
fn a_blocks_queue_holds_events_ahead_of_its_filters_and_lets_other_blocks_flow() {
    let (scratch, free) = held_and_free(
        r#"source tail id=in { path "in.log"; tag app; }
        match app { output reroute id=a { tag slow; }; output reroute id=b { tag fast; }; }
        match slow id=slow {
            queue { max-size "1MiB"; }
            FILTER
            output file id=out { path "out.log"; format text; }
        }
        match fast { output file { path "live.log"; format text; }; }"#,
    );
    let node = scratch.start();
    feed(&scratch, 0..5, 10);
    assert_eq!((&node.stage("slow")["held"], &node.stage("out")["in"]), (&json!(50), &json!(0)));
    node.kill();
    // Taking the queue out of the block strands nothing.
    scratch.write("weir.kdl", free.replace(r#"queue { max-size "1MiB"; }"#, ""));
    scratch.once().exits(0);
    has(&scratch, "out.log", &numbered(0..50));
    has(&scratch, "live.log", &numbered(0..50));
}

#[test]
fn full_queues_in_a_cycle_do_not_wait_for_each_other() {
    let scratch = Scratch::new(
        r#"source tail { path "in.log"; tag a.1; }
        match "a.*" { queue { max-size "1KiB"; }; output reroute { tag "b.%{@tag}"; }; }
        match "b.a.1" { queue { max-size "1KiB"; }; output reroute { tag a.2; }; }
        match "b.a.2" { output file { path "out.log"; format text; }; }"#,
    );
    scratch.write("in.log", numbered(0..30_000));
    scratch.once().exits(0);
    has(&scratch, "out.log", &numbered(0..30_000));
}

const SYSLOG: &str = r#"shutdown-timeout "200ms"
    source syslog id=in {
        listen "127.0.0.1:0"; tag app
        queue { max-size "100KiB"; }
        FILTER
    }
    match app { output file { path "out.log"; format text; }; }"#;

#[test]
fn the_intake_queue_keeps_what_filters_have_not_finished_across_a_stop_or_a_kill() {
    let (scratch, free) = held_and_free(SYSLOG);
    let node = scratch.start();
    send(&node, &numbered(0..100));
    node.await_stage("in", |source| source["held"] == 100);
    node.stop();
    // A later start has no other commit to make, which might take these lines along.
    for line in 100..104 {
        let (node, line) = (scratch.start(), numbered(line..line + 1));
        send(&node, &line);
        until("the journal to have the line", || {
            let journal =
                scratch.read("weir-data/journal.0") + &scratch.read("weir-data/journal.1");
            journal.contains(line.trim_end()).then_some(())
        });
        node.kill();
    }
    scratch.write("weir.kdl", free);
    scratch.once().exits(0);
    has(&scratch, "out.log", &numbered(0..104));
}

#[test]
fn a_full_intake_queue_stops_the_reading_until_there_is_room() {
    let config = SYSLOG
        .replace("FILTER", "")
        .replace(r#"path "out.log";"#, r#"path "dead/out.log"; queue { max-size "100KiB"; };"#);
    let (scratch, all) = (Scratch::new(&config), numbered(0..100_000));
    scratch.block("dead");
    let node = scratch.start();
    let (mut stream, text) = (TcpStream::connect(node.address("in")).unwrap(), all.clone());
    let sender = std::thread::spawn(move || stream.write_all(text.as_bytes()).unwrap());
    until("both queues to fill", || {
        queues(&scratch).iter().all(|queue| queue["full"] == true).then_some(())
    });
    assert!(node.stage("in")["in"].as_u64().unwrap() < 50_000);
    unblock(&scratch, "dead");
    sender.join().unwrap();
    has(&scratch, "dead/out.log", &all);
    adds_up(&node);
}

#[test]
fn an_output_that_is_down_for_3000_batches_has_one_back_off_and_then_drains() {
    let config = r#"source tail { path "in.log"; format json; tag "app.%{n}"; }
        match "app.*" { output file id=dead { path "dead/out.log"; }; }"#;
    let all: String = (0..3000).map(|n| format!("{{\"n\":{n}}}\n")).collect();
    for restarts in [false, true] {
        let (scratch, start) = (Scratch::new(config), Instant::now());
        scratch.block("dead");
        scratch.write("in.log", &all);
        let mut node = scratch.start();
        let retries = |dead: &Value| dead["other"]["retries"].as_u64().unwrap_or(0);
        let dead = node.await_stage("dead", |dead| dead["held"] == 3000 && retries(dead) >= 4);
        assert!(dead["problem"].as_str().unwrap().contains("dead/out.log"), "{dead}");
        // Each wait is at least 75 ms, doubled for every earlier one, up to 7.5 s.
        let waited: u128 = (0..retries(&dead) - 1).map(|n| (75 << n).min(7500)).sum();
        assert!(waited <= start.elapsed().as_millis(), "{dead}");
        assert_eq!(scratch.read("weir.log").matches("cannot write").count(), 1);
        if restarts {
            node.stop();
            node = scratch.start();
        }
        unblock(&scratch, "dead");
        has(&scratch, "dead/out.log", &all);
        node.await_stage("dead", |dead| dead["problem"].is_null());
        adds_up(&node);
    }
}

#[test]
fn a_refusal_is_a_dead_letter_and_a_failure_is_retried() {
    let scratch = Scratch::new(
        r#"source tail { path "in.log"; tag app; }
        match app { output file id=out { path "out/%{message}"; format text; }; }"#,
    );
    fs::create_dir_all(scratch.path("out/refused")).unwrap();
    std::os::unix::fs::symlink("nowhere/busy", scratch.path("out/busy")).unwrap();
    scratch.write("in.log", "refused\nbusy\nfine\n");
    let node = scratch.start();
    node.await_stage("out", |out| out["other"]["retries"].as_u64() >= Some(2));
    unblock(&scratch, "out/busy");
    let out = node.await_stage("out", |out| out["held"] == 0);
    assert_eq!((&out["out"], &out["dead_letters"]), (&json!(2), &json!(1)));
    assert_eq!(scratch.read("out/busy") + &scratch.read("out/fine"), "busy\nfine\n");
    let [letter] = &scratch.dead_letters()[..] else { panic!("not one dead letter") };
    assert_eq!(
        (&letter["kind"], &letter["record"]["message"]),
        (&json!("refused"), &json!("refused"))
    );

    fs::remove_dir(scratch.path("out/refused")).unwrap();
    scratch.weir(&["dead-letters", "replay", "--stage", "out"]).exits(0);
    has(&scratch, "out/refused", "refused\n");
    adds_up(&node);
}

#[test]
fn once_fails_if_an_output_stays_down_or_if_it_is_stopped_and_keeps_the_events() {
    let scratch = with_dead_output("");
    scratch.write("in.log", numbered(0..10));
    let mut node = scratch.spawn(scratch.command(&["run", "weir.kdl", "--once"]));
    scratch.await_lines("live.log", 10);
    assert_eq!(node.terminate().code(), Some(1));
    let ran = scratch.once();
    assert!(ran.stderr.contains("kept for the next run"), "{ran:?}");
    ran.exits(1);
    unblock(&scratch, "dead");
    scratch.once().exits(0);
    has(&scratch, "dead/out.log", &numbered(0..10));
}

#[test]
fn a_stop_does_not_wait_for_an_output_that_hangs() {
    let scratch = with_dead_output("");
    unblock(&scratch, "dead");
    fs::create_dir(scratch.path("dead")).unwrap();
    assert!(scratch.program("mkfifo").arg("dead/out.log").status().unwrap().success());
    let node = scratch.start();
    feed(&scratch, 0..1, 10);
    node.stop();
    assert_eq!(queues(&scratch)[0]["events"], 10);
    // The pipe is in the checkpoint now, with nothing written.
    let pipe = scratch.path("dead/out.log");
    let reader = std::thread::spawn(move || fs::read_to_string(pipe).unwrap());
    scratch.once().exits(0);
    assert_eq!(reader.join().unwrap(), numbered(0..10));
}

#[test]
fn an_output_that_keeps_up_has_no_segments() {
    let scratch = with_dead_output("");
    unblock(&scratch, "dead");
    let node = scratch.start();
    for round in 1..=8 {
        scratch.append("in.log", format!("{}\n", "x".repeat(1000)).repeat(2000));
        for id in ["live", "dead"] {
            node.await_stage(id, |output| output["out"] == round * 2000);
        }
    }
    assert_eq!(scratch.path("weir-data/queues").read_dir().unwrap().count(), 0);
}

#[test]
fn a_damaged_segment_costs_only_its_damaged_batches() {
    type Harm = fn(&mut Vec<u8>);
    // Five batches of one size are in one segment. Each case names those that survive.
    let cases: [(&str, Harm, &[usize]); 7] = [
        ("two bytes cut off", |bytes| bytes.truncate(bytes.len() - 2), &[0, 1, 2, 3]),
        ("emptied", Vec::clear, &[]),
        ("a flipped byte in a header", |bytes| bytes[9] ^= 1, &[1, 2, 3, 4]),
        ("a flipped byte in an event", |bytes| bytes[2500] ^= 1, &[0, 1, 3, 4]),
        ("zeros across two batches", |bytes| bytes[1700..2500].fill(0), &[0, 3, 4]),
        ("rubbish at the end", |bytes| bytes.extend(b"\xffWS1 rubbish"), &[0, 1, 2, 3, 4]),
        ("untouched", |_| {}, &[0, 1, 2, 3, 4]),
    ];
    for (case, harm, survivors) in cases {
        let scratch = with_dead_output("");
        let node = scratch.start();
        feed(&scratch, 0..5, 10);
        node.stop();
        let [segment] = &segments(&scratch)[..] else { panic!("not one segment") };
        let mut bytes = fs::read(segment).unwrap();
        harm(&mut bytes);
        fs::write(segment, bytes).unwrap();
        fs::write(segment.with_file_name("00000000ffff0000-00000000000000ff.seg"), "").unwrap();

        scratch.append("in.log", numbered(50..60));
        let node = scratch.start();
        // Each retry passes the damage again.
        node.await_stage("dead", |dead| dead["other"]["retries"].as_u64() >= Some(2));
        unblock(&scratch, "dead");
        let kept = survivors.iter().chain(&[5]).map(|batch| numbered(batch * 10..batch * 10 + 10));
        has(&scratch, "dead/out.log", &kept.collect::<String>());
        let (lost, log) = (50 - 10 * survivors.len(), scratch.read("weir.log"));
        let counted = node.stage("dead")["other"]["lost_to_damage"].as_u64().unwrap_or(0);
        assert_eq!(counted, lost as u64, "{case}");
        let reports = usize::from(lost > 0);
        assert_eq!(log.matches(&format!("which held {lost} events")).count(), reports, "{case}");
        assert_eq!(files(&scratch.path("weir-data/damaged")).len(), reports, "{case}");
        adds_up(&node);
    }
}

#[test]
fn a_queue_without_an_owner_is_reported_and_kept_until_it_is_adopted_or_dropped() {
    for (order, is_running) in [("adopt", true), ("adopt", false), ("drop", true), ("drop", false)]
    {
        let scratch = with_dead_output("");
        let node = scratch.start();
        feed(&scratch, 0..1, 10);
        scratch.weir(&["queue", "drop", "dead"]).fails("in use");
        node.stop();
        let edited = scratch.read("weir.kdl").replace("id=dead", "id=new").replace("dead/", "");
        scratch.write("weir.kdl", edited);
        let node = scratch.start();
        assert!(node.status()["problems"][0].as_str().unwrap().contains("`dead` has 10 events"));
        assert!(scratch.weir(&["queue", "list"]).exits(0).contains("no owner"));
        let node = if is_running { Some(node) } else { (node.stop(), None).1 };
        scratch.weir(&["queue", "adopt", "dead", "nobody"]).fails("no other output queue");
        scratch.weir(&["queue", "drop", "nobody"]).fails("there is no queue");
        let (arguments, answer, expected): (&[&str], _, _) = match order {
            "adopt" => (&["queue", order, "dead", "new"], "moved 10 events\n", 0..20),
            _ => (&["queue", order, "dead"], "dropped 10 events\n", 10..20),
        };
        assert_eq!(scratch.weir(arguments).exits(0), answer);
        let node = node.unwrap_or_else(|| scratch.start());
        feed(&scratch, 1..2, 10);
        has(&scratch, "out.log", &numbered(expected));
        assert_eq!(node.status()["problems"], json!([]));
        until("its segments to go", || segments(&scratch).is_empty().then_some(()));
        adds_up(&node);
    }
}
