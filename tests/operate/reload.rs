//! Reloads: what is refused, what restarts, and what becomes of queued events.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use weir_test_support::*;

pub trait Reloading {
    /// Writes the configuration, and runs `weir reload` with these options.
    fn try_reload(&self, config: &str, options: &[&str]) -> Ran;
    /// What a reload that succeeds prints, as `verb id`.
    fn reload(&self, config: &str) -> Vec<String>;
    /// One field of each of a file's records, once it has that many.
    fn column(&self, file: &str, field: &str, count: usize) -> Vec<Value>;
}

impl Reloading for Scratch {
    fn try_reload(&self, config: &str, options: &[&str]) -> Ran {
        self.write("weir.kdl", config);
        self.weir(&[&["reload"], options].concat())
    }

    #[track_caller]
    fn reload(&self, config: &str) -> Vec<String> {
        let printed = self.try_reload(config, &[]).exits(0);
        let lines = printed.lines().filter(|line| !line.starts_with("reloaded"));
        lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    #[track_caller]
    fn column(&self, file: &str, field: &str, count: usize) -> Vec<Value> {
        self.await_records(file, count).iter().map(|record| record[field].clone()).collect()
    }
}

/// From `in.log` to a block with this content.
pub fn piped(block: &str) -> String {
    format!("source tail {{ path \"in.log\"; tag app }}\nmatch app {{\n{block}\n}}\n")
}

pub const TO_FILE: &str = r#"output file { path "out.jsonl" }"#;

pub fn is_open(stream: &mut TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    let read = stream.read(&mut [0]);
    stream.set_nonblocking(false).unwrap();
    read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn hang_up(scratch: &Scratch, node: &Node) {
    Ran::of(scratch.program("sh").args(["-c", &format!("kill -HUP {}", node.child.id())])).exits(0);
}

/// Sets its flag when it is dropped, so that a failed test ends its threads.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Each round changes other parts than the one before.
fn busy_config(round: usize) -> String {
    let (a, b, c, d) = (round / 2, round / 3, round / 5, round / 7);
    let extra = [r#"output file id=extra { path "extra.jsonl" }"#, ""][b % 2];
    let tenant = format!(
        r#"tenant t{c} match="copy" {{
            limits {{ when-full wait }}
            output file {{ path "copy.jsonl" }}
        }}"#
    );
    format!(
        r#"source tail {{ path "in.log"; tag "file.{d}"; poll-interval "{}ms" }}
        source syslog {{
            listen "127.0.0.1:0"; tag "sys.{c}"; idle-timeout "{}h"
            filter static {{ fields {{ round {a} }} }}
        }}
        filter "./push_counter.wasm" match="file.** sys.**" {{ sandbox {{ timeout "{}s" }} }}
        match "file.** sys.**" {{
            filter "./version.wasm"
            filter static {{ fields {{ other {b} }} }}
            output file {{ path "out.jsonl"; max-open-files {} }}
            output reroute {{ tag copy }}
            {extra}
        }}
        {tenant}"#,
        100 + a,
        1 + b,
        60 + round,
        10 + a,
    )
}

#[test]
fn fifty_reloads_under_load_lose_and_repeat_nothing_and_drop_no_connection() {
    let scratch = Scratch::new(&busy_config(0));
    scratch.add_guest("push_counter");
    let put = |name| std::fs::copy(guest(name), scratch.path("version.wasm")).unwrap();
    put("push_one");
    let node = scratch.start();
    let (address, is_over) = (node.address("syslog:sys.0"), AtomicBool::new(false));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let faults = [
        "match {".to_owned(),
        r#"filter regex-filter { drop "(" }"#.into(),
        r#"filter "./missing.wasm""#.into(),
        format!(r#"source http {{ listen "{}" }}"#, taken.local_addr().unwrap()),
    ];
    // Pieces end in the middle of lines, so that reloads meet unfinished ones.
    let send = |name: &str, sink: &mut dyn FnMut(&[u8])| {
        let mut count = 0;
        while !is_over.load(Relaxed) && count < 200_000 {
            let text: String = (count..count + 20).map(|n| format!("{name} {n}\n")).collect();
            for piece in text.as_bytes().chunks(text.len() / 2 + 3) {
                sink(piece);
                std::thread::sleep(Duration::from_millis(4));
            }
            count += 20;
        }
        (name.to_owned(), count)
    };
    let over_syslog = |name| {
        let mut stream = TcpStream::connect(&address).unwrap();
        let sent = send(name, &mut |bytes| stream.write_all(bytes).unwrap());
        assert!(is_open(&mut stream));
        sent
    };
    let sent = std::thread::scope(|scope| {
        let senders = [
            scope.spawn(|| send("file", &mut |bytes| scratch.append("in.log", bytes))),
            scope.spawn(|| over_syslog("one")),
            scope.spawn(|| over_syslog("two")),
        ];
        let finish = Finish(&is_over);
        for round in 1..=50 {
            put(["push_one", "push_two"][round / 4 % 2]);
            match round % 6 {
                0 => scratch
                    .try_reload(&(busy_config(round) + "\n" + &faults[round / 6 % 4]), &[])
                    .fails("goes on with the configuration that it had"),
                _ => assert_ne!(scratch.reload(&busy_config(round)).len(), 0),
            }
        }
        drop(finish);
        senders.map(|sender| sender.join().unwrap())
    });
    let total: usize = sent.iter().map(|(_, count)| count).sum();
    println!("{total} events");
    scratch.await_lines("out.jsonl", total);
    scratch.await_lines("copy.jsonl", total);
    assert_eq!(node.status()["problems"], json!([]));
    assert_eq!(node.stage("file.** sys.**/static")["in"], total);
    node.stop();
    assert_eq!(scratch.dead_letters(), [] as [Value; 0]);
    for file in ["out.jsonl", "copy.jsonl"] {
        let records = scratch.records(file);
        for (name, count) in &sent {
            let messages = records.iter().map(|record| record["message"].as_str().unwrap());
            let own = messages.filter_map(|message| message.strip_prefix(name.as_str()));
            let numbers = own.map(|number| number.trim().parse::<usize>().unwrap());
            assert!(numbers.eq(0..*count), "{file} has not each line of `{name}` once, in order");
        }
        let is_filtered = |record: &Value| {
            record["other"].is_u64() && matches!(record["by"].as_str(), Some("1" | "2"))
        };
        assert!(records.iter().all(is_filtered));
        let mut counts: Vec<_> = records.iter().map(|it| it["count"].as_u64().unwrap()).collect();
        counts.sort();
        assert!(counts.into_iter().eq(1..=total as u64), "the state has slipped");
    }
}

#[test]
fn only_what_has_changed_restarts() {
    let config = |comment: &str, more: &str| {
        let rolled = r#"output file { path "out/a.jsonl"; in-use-suffix ".tmp" }"#;
        format!("{comment}\n{}", piped(&format!("filter host\n{rolled}\n{more}")))
    };
    let scratch = Scratch::new(&config("", "output discard"));
    let node = scratch.start();
    scratch.append("in.log", "one\n");
    node.await_stage("app/file", |stage| stage["out"] == 1);
    assert_eq!(scratch.reload(&config("// moved down\n\n", "output discard")), [""; 0]);
    assert_eq!(
        scratch.reload(&config("", TO_FILE.replace("file", "file id=b").as_str())),
        ["started b", "stopped app/discard"]
    );
    scratch.append("in.log", "two\n");
    assert_eq!(scratch.column("out.jsonl", "message", 1), ["two"]);
    node.await_stage("app/file", |stage| stage["out"] == 2);
    assert_eq!(node.stage("app/host")["in"], 2);
    let files = || std::fs::read_dir(scratch.path("out")).unwrap().map(|it| it.unwrap().path());
    assert_eq!(files().map(|it| it.extension().unwrap().to_owned()).collect::<Vec<_>>(), ["tmp"]);

    let changed = config("", "").replace("a.jsonl", "b.jsonl");
    let done = json_lines(&scratch.try_reload(&changed, &["--json"]).exits(0));
    assert_eq!(
        done,
        [json!({"started": [], "restarted": ["app/file"], "stopped": ["b"], "notes": []})]
    );
    assert!(files().all(|file| file.extension().unwrap() == "jsonl"));
}

#[test]
fn a_block_that_gains_a_queue_is_said_to_restart() {
    let scratch = Scratch::new(&piped(TO_FILE));
    let _node = scratch.start();
    assert_eq!(scratch.reload(&piped(&format!("queue\n{TO_FILE}"))), ["restarted app"]);
}

#[test]
fn a_signal_amid_several_reloads_loses_and_repeats_nothing() {
    let config = |round: usize| {
        piped(&format!(
            r#"filter regex-filter {{ drop "none {round}" }}
            output file {{ path "out.log"; format text; max-open-files {} }}"#,
            10 + round
        ))
    };
    let scratch = Scratch::new(&config(0));
    for round in 0..8 {
        let node = scratch.start();
        let lines = (round * 1000..(round + 1) * 1000).map(|number| format!("{number}\n"));
        scratch.append("in.log", lines.collect::<String>());
        scratch.write("weir.kdl", config(round + 1));
        let reload =
            || scratch.command(&["reload"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let (mut quitter, mut other) = (reload().unwrap(), reload().unwrap());
        hang_up(&scratch, &node);
        // This only moves the signal to another part of the reloads.
        std::thread::sleep(Duration::from_millis(3 * round as u64));
        quitter.kill().unwrap();
        if round % 2 == 0 {
            node.kill()
        } else {
            node.stop()
        }
        quitter.wait().unwrap();
        other.wait().unwrap();
    }
    scratch.once().exits(0);
    assert!(scratch.read("out.log") == scratch.read("in.log"));
}

#[test]
fn a_refused_hangup_shows_in_the_status_until_a_reload_succeeds() {
    let scratch = Scratch::new(&piped(TO_FILE));
    let node = scratch.start();
    scratch.write("weir.kdl", piped("output fiel"));
    hang_up(&scratch, &node);
    let problem = until("the refusal", || node.status()["problems"][0].as_str().map(str::to_owned));
    assert!(problem.contains("weir.kdl:3: unknown output `fiel`"), "{problem}");
    let token = scratch.weir(&["token", "create", "--admin", "--read-only"]).exits(0);
    let seen = Ran::of(scratch.command(&["status"]).env("WEIR_TOKEN", token.trim())).exits(0);
    assert!(seen.contains("reload was refused") && !seen.contains("fiel"), "{seen}");
    scratch.append("in.log", "one\n");
    scratch.await_lines("out.jsonl", 1);

    scratch.try_reload(&(piped(TO_FILE) + "data-dir other"), &[]).fails("`data-dir` cannot change");
    assert!(!scratch.path("other").exists());
    scratch.write("weir.kdl", piped(r#"output file { path "new.jsonl" }"#));
    hang_up(&scratch, &node);
    until("the reload", || (node.status()["problems"] == json!([])).then_some(()));
    scratch.append("in.log", "two\n");
    assert_eq!(scratch.column("new.jsonl", "message", 1), ["two"]);
}

#[test]
fn queued_events_lose_their_owner_only_by_force() {
    let dead = r#"output file id=dead { path "blocked/out.jsonl"; queue { max-size "1KiB" } }"#;
    let scratch = Scratch::new(&piped(dead));
    scratch.write("blocked", "");
    let node = scratch.start();
    scratch.append("in.log", "x".repeat(2000) + "\n");
    node.await_stage("dead", |stage| stage["held"] == 1 && stage["problem"].is_string());
    scratch.try_reload(&piped(TO_FILE), &[]).fails("the queue `dead` has 1 event");
    assert_eq!(node.stage("dead")["held"], 1);

    let forced = scratch.try_reload(&piped(TO_FILE), &["--force"]);
    assert!(forced.stderr.contains("`dead` has 1 event and no owner"), "{forced:?}");
    forced.exits(0);
    // The source was waiting for room in that queue.
    scratch.append("in.log", "later\n");
    assert_eq!(scratch.column("out.jsonl", "message", 1), ["later"]);
    scratch.weir(&["queue", "adopt", "dead", "app/file"]).exits(0);
    assert_eq!(scratch.await_lines("out.jsonl", 2).len(), 2);
}

#[test]
fn an_adoption_ends_when_a_reload_gives_the_queue_its_owner_back() {
    let output = |id: &str, queue: &str| {
        format!("output file id={id} {{ path \"{id}/out.jsonl\"; queue {{ {queue} }} }}\n")
    };
    let (old, new) = (output("old", ""), output("new", r#"max-size "1KiB""#));
    let scratch = Scratch::new(&piped(&old));
    ["old", "new"].iter().for_each(|folder| scratch.block(folder));
    let node = scratch.start();
    scratch.append("in.log", (0..3000).map(|n| format!("{n:01000}\n")).collect::<String>());
    node.await_stage("old", |stage| stage["held"] == 3000);
    scratch.try_reload(&piped(&new), &["--force"]).exits(0);
    std::thread::scope(|scope| {
        let adoption = scope.spawn(|| scratch.weir(&["queue", "adopt", "old", "new"]));
        node.await_stage("new", |stage| stage["held"] != 0);
        scratch.reload(&piped(&(old + &new)));
        ["old", "new"].iter().for_each(|it| std::fs::remove_file(scratch.path(it)).unwrap());
        adoption.join().unwrap().fails("has given the queue an owner");
    });
    for id in ["old", "new"] {
        node.await_stage(id, |stage| stage["held"] == 0);
    }
    let records = [scratch.records("new/out.jsonl"), scratch.records("old/out.jsonl")].concat();
    let number = |record: &Value| record["message"].as_str().unwrap().parse::<usize>().unwrap();
    assert!(records.iter().map(number).eq(0..3000));
}

#[test]
fn events_that_a_removed_block_would_hand_to_a_dead_output_need_force_too() {
    let block = r#"queue { flush-interval "1h" }; output file { path "blocked/out.jsonl" }"#;
    let scratch = Scratch::new(&piped(block));
    scratch.write("blocked", "");
    let node = scratch.start();
    scratch.append("in.log", "one\n");
    node.await_stage("app", |stage| stage["held"] == 1);
    let renamed = piped(TO_FILE).replace("match app", "match other");
    scratch.try_reload(&renamed, &[]).fails("the queue `app/file` has 1 event");
}

#[test]
fn a_removed_output_that_works_delivers_what_it_has_gathered() {
    let scratch =
        Scratch::new(&piped(&TO_FILE.replace('}', r#"; queue { flush-interval "1h" } }"#)));
    let node = scratch.start();
    scratch.append("in.log", "one\n");
    node.await_stage("app/file", |stage| stage["held"] == 1);
    assert_eq!(
        scratch.reload(&piped("output discard")),
        ["started app/discard", "stopped app/file"]
    );
    assert_eq!(scratch.lines("out.jsonl").len(), 1);
}

#[test]
fn a_file_output_whose_id_comes_back_skips_nothing() {
    let config = |output: &str| piped(&format!("filter host\n{output}"));
    let scratch = Scratch::new(&config(TO_FILE));
    let node = scratch.start();
    scratch.append("in.log", "one\ntwo\n");
    scratch.await_lines("out.jsonl", 2);
    // A writer that is stuck in a pipe keeps the next one of that path from opening.
    Ran::of(scratch.program("mkfifo").arg("pipe")).exits(0);
    let to_pipe = |id| config(&format!(r#"output file id={id} {{ path "pipe"; format text }}"#));
    scratch.reload(&to_pipe("other"));
    let line = "x".repeat(300_000) + "\n";
    scratch.append("in.log", &line);
    let mut pipe = std::fs::File::open(scratch.path("pipe")).unwrap();
    pipe.read_exact(&mut [0]).unwrap();
    let back = to_pipe("\"app/file\"") + r#"shutdown-timeout "1s""#;
    scratch.try_reload(&back, &["--force"]).exits(0);
    scratch.append("in.log", "3\n4\n5\n");
    node.await_stage("app/file", |stage| stage["held"] == 3);
    let _writer = std::fs::File::options().write(true).open(scratch.path("pipe")).unwrap();
    let mut rest = vec![0; line.len() - 1 + 2];
    pipe.read_exact(&mut rest).unwrap();
    assert_eq!(rest[line.len() - 1..], *b"3\n");
}

#[test]
fn a_block_whose_pattern_changes_keeps_the_order_of_its_output() {
    const OUTPUT: &str = r#"output file id=out { path "out.log"; format text }"#;
    let scratch = Scratch::new(&piped(&format!(r#"queue {{ flush-interval "1h" }}; {OUTPUT}"#)));
    let lines =
        |numbers: std::ops::Range<usize>| numbers.map(|n| format!("{n}\n")).collect::<String>();
    scratch.write("in.log", lines(0..100_000));
    let (node, is_over) = (scratch.start(), AtomicBool::new(false));
    node.await_stage("app", |stage| stage["held"] == 100_000);
    let total = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let mut count = 100_000;
            while !is_over.load(Relaxed) {
                scratch.append("in.log", lines(count..count + 1));
                count += 1;
                std::thread::sleep(Duration::from_millis(1));
            }
            count
        });
        let _finish = Finish(&is_over);
        let wider = piped(OUTPUT).replace("match app", "match app more");
        scratch.try_reload(&(wider + r#"shutdown-timeout "1m""#), &["--force"]).exits(0);
        is_over.store(true, Relaxed);
        sender.join().unwrap()
    });
    scratch.await_lines("out.log", total);
    assert!(scratch.read("out.log") == lines(0..total));
}

#[test]
fn a_memory_queue_that_loses_its_owner_or_goes_to_disk_outlives_a_crash() {
    let dead = |id: &str, queue: &str| {
        format!("output file id={id} {{ path \"blocked/{id}.jsonl\"; queue {queue} }}\n")
    };
    let scratch = Scratch::new(&piped(&(dead("removed", "memory") + &dead("moved", "memory"))));
    scratch.write("blocked", "");
    let node = scratch.start();
    scratch.append("in.log", "one\ntwo\n");
    node.await_stage("removed", |stage| stage["held"] == 2 && stage["problem"].is_string());
    scratch.try_reload(&piped(&dead("moved", "disk")), &["--force"]).exits(0);
    node.kill();
    std::fs::remove_file(scratch.path("blocked")).unwrap();
    scratch.write("weir.kdl", piped(&(dead("removed", "disk") + &dead("moved", "disk"))));
    scratch.once().exits(0);
    for file in ["blocked/removed.jsonl", "blocked/moved.jsonl"] {
        assert_eq!(scratch.lines(file).len(), 2);
    }
}

#[test]
fn a_queue_that_a_reload_is_about_to_take_cannot_be_dropped() {
    let back = r#"output file id=back { path "blocked/out.jsonl" }"#;
    let pipe = r#"output file id=pipe { path "pipe"; format text; queue { flush-interval "1h" } }"#;
    let scratch = Scratch::new(&piped(back));
    scratch.write("blocked", "");
    Ran::of(scratch.program("mkfifo").arg("pipe")).exits(0);
    let node = scratch.start();
    scratch.append("in.log", "one\n");
    node.await_stage("back", |stage| stage["held"] == 1);
    scratch.try_reload(&piped(pipe), &["--force"]).exits(0);
    std::fs::remove_file(scratch.path("blocked")).unwrap();
    let mut reader =
        std::fs::File::options().read(true).write(true).open(scratch.path("pipe")).unwrap();
    scratch.append("in.log", "x".repeat(300_000) + "\n");
    node.await_stage("pipe", |stage| stage["held"] == 1);
    std::thread::scope(|scope| {
        // It waits for the output that it removes, until the pipe has been read.
        scope.spawn(|| scratch.reload(&(piped(back) + r#"shutdown-timeout "1m""#)));
        reader.read_exact(&mut [0]).unwrap();
        let dropping = scope.spawn(|| scratch.weir(&["queue", "drop", "back"]));
        // This only gives that command a chance to come in the middle of the reload.
        node.status();
        node.status();
        reader.read_exact(&mut vec![0; 300_000]).unwrap();
        dropping.join().unwrap().fails("is in use");
    });
    scratch.append("in.log", "two\n");
    assert_eq!(scratch.column("blocked/out.jsonl", "message", 2), ["one", "two"]);
}

#[test]
fn a_replay_that_a_reload_crosses_is_finished() {
    let config = |format: &str, interval: &str| {
        format!(
            r#"source tail id=a {{ path "a.log"; format {format} }}
            source tail id=b {{ path "b.log"; format {format}; poll-interval "{interval}" }}
            match {{ output file {{ path "out.jsonl" }} }}"#
        )
    };
    let scratch = Scratch::new(&config("json", "1s"));
    scratch.write("a.log", "many\n".repeat(100_000));
    scratch.write("b.log", "last\n");
    let node = scratch.start();
    node.await_stage("a", |stage| stage["dead_letters_kept"] == 100_000);
    node.await_stage("b", |stage| stage["dead_letters_kept"] == 1);
    scratch.reload(&config("text", "1s"));
    std::thread::scope(|scope| {
        scope.spawn(|| scratch.weir(&["dead-letters", "replay", "--all"]).exits(0));
        node.await_stage("a", |stage| stage["dead_letters_kept"] != 100_000);
        assert_eq!(scratch.reload(&config("text", "2s")), ["restarted b"]);
    });
    scratch.await_lines("out.jsonl", 100_001);
}

#[test]
fn a_stuck_writer_keeps_its_file_to_itself_and_does_not_hold_up_the_reload() {
    let config =
        |id: &str| piped(&format!(r#"output file id={id} {{ path "pipe"; format text }}"#));
    let patient = |config: String| config + r#"shutdown-timeout "1s""#;
    let scratch = Scratch::new(&config("old"));
    Ran::of(scratch.program("mkfifo").arg("pipe")).exits(0);
    let node = scratch.start();
    let line = "x".repeat(300_000) + "\n";
    scratch.append("in.log", &line);
    let mut pipe = std::fs::File::open(scratch.path("pipe")).unwrap();
    pipe.read_exact(&mut [0]).unwrap();
    let forced = scratch.try_reload(&patient(config("new")), &["--force"]);
    assert!(forced.stderr.contains("old: the old one is still at work"), "{forced:?}");
    scratch.append("in.log", "later\n");
    let waiting = node.await_stage("new", |it| it["held"] == 1 && it["problem"].is_string());
    assert!(waiting["problem"].as_str().unwrap().contains("waits for what it replaces"));
    // This keeps the pipe from ending between its two writers.
    let _writer = std::fs::File::options().write(true).open(scratch.path("pipe")).unwrap();
    let mut rest = vec![0; line.len() - 1 + 6];
    pipe.read_exact(&mut rest).unwrap();
    assert!(rest == (line[1..].to_owned() + "later\n").as_bytes());
}

#[test]
#[cfg(feature = "kafka")]
fn an_output_that_waits_for_kafka_is_replaced_with_its_queue() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let brokers = silent.local_addr().unwrap();
    let scratch =
        Scratch::new(&piped(&format!(r#"output kafka id=out {{ brokers "{brokers}"; topic t }}"#)));
    let node = scratch.start();
    scratch.append("in.log", "one\n");
    node.await_stage("out", |stage| stage["problem"].is_string());
    assert_eq!(scratch.reload(&piped(&TO_FILE.replace("file", "file id=out"))), ["restarted out"]);
    assert_eq!(scratch.column("out.jsonl", "message", 1), ["one"]);
    node.await_stage("out", |stage| stage["problem"].is_null() && stage["held"] == 0);
}

#[test]
fn descriptors_threads_and_queues_do_not_pile_up() {
    let scratch = Scratch::new(&busy_config(0));
    scratch.add_guest("push_counter");
    std::fs::copy(guest("push_one"), scratch.path("version.wasm")).unwrap();
    let node = scratch.start();
    let entries =
        |folder| std::fs::read_dir(format!("/proc/{}/{folder}", node.child.id())).unwrap();
    let is_tail = |task: &std::io::Result<std::fs::DirEntry>| {
        let name = std::fs::read_to_string(task.as_ref().unwrap().path().join("comm"));
        name.is_ok_and(|name| name.trim() == "tail")
    };
    let queues = || scratch.weir(&["queue", "list", "--json"]).exits(0).lines().count();
    let before = (entries("fd").count(), queues());
    for round in (1..30).chain([0, 0]) {
        scratch.reload(&busy_config(round));
    }
    until("all to be as it was", || (entries("fd").count() <= before.0).then_some(()));
    assert_eq!((entries("task").filter(is_tail).count(), queues()), (1, before.1));
}
