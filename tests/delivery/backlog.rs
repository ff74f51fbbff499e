//! A long outage, and a disk that is really full.

use crate::{adds_up, files, numbered, unblock};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use std::time::Instant;
use weir_test_support::{Node, Ran, Scratch, setting, until};

/// The size of one of [`numbered`]'s lines.
const LINE: u64 = 80;

#[track_caller]
fn has_all(scratch: &Scratch, name: &str, count: usize) {
    let mut lines = BufReader::new(File::open(scratch.path(name)).unwrap()).lines();
    for number in 0..count {
        assert_eq!(lines.next().unwrap().unwrap(), numbered(number..number + 1).trim_end());
    }
    assert!(lines.next().is_none());
}

/// `WEIR_BACKLOG_MB` is its size. The figures are printed.
#[test]
fn a_dead_outputs_backlog_takes_no_memory_delays_no_other_and_drains_whole() {
    const ROUND: usize = 250_000;
    let rounds = (setting("WEIR_BACKLOG_MB", 160) * 1_000_000 / LINE) as usize / ROUND;
    let scratch = Scratch::new(
        r#"source tail { path "in.log"; tag app; }
        match app {
            output file id=live { path "live.log"; format text; }
            output file id=dead { path "dead/out.log"; format text; }
        }"#,
    );
    scratch.block("dead");
    let node = scratch.start();
    for round in 0..rounds {
        scratch.append("in.log", numbered(round * ROUND..(round + 1) * ROUND));
        node.await_stage("live", |live| live["out"] == (round + 1) * ROUND);
    }
    let (count, dead, filling) = (rounds * ROUND, node.stage("dead"), node.peak_mebibytes());
    assert_eq!(dead["held"], count);
    node.kill();

    let start = Instant::now();
    let node = scratch.start();
    let restart = start.elapsed();
    unblock(&scratch, "dead");
    for round in 1..=rounds {
        node.await_stage("dead", |dead| dead["out"].as_u64() >= Some((round * ROUND) as u64));
    }
    until("the segments to go", || {
        files(&scratch.path("weir-data/queues")).is_empty().then_some(())
    });
    let (drain, draining) = (start.elapsed(), node.peak_mebibytes());
    println!(
        "{} bytes queued in {filling} MiB; ready after {restart:?}; drained after {drain:?} in {draining} MiB",
        dead["held_bytes"]
    );
    assert!(filling < 100 && draining < 100, "{filling} and {draining} MiB");
    has_all(&scratch, "live.log", count);
    has_all(&scratch, "dead/out.log", count);
}

/// Runs the calling test again in a mount namespace of its own, unless this is that run.
fn has_run_in_a_namespace() -> bool {
    if std::env::var_os("WEIR_IN_NAMESPACE").is_some() {
        return false;
    }
    let mut unshare = Command::new("unshare");
    unshare.arg("-Urm").arg(std::env::current_exe().unwrap()).env("WEIR_IN_NAMESPACE", "1");
    let report =
        Ran::of(unshare.args(["--exact", std::thread::current().name().unwrap()])).exits(0);
    assert!(report.contains("1 passed"), "{report}");
    true
}

/// The folder `small`, on a file system of its own.
struct SmallDisk<'a>(&'a Scratch);

impl SmallDisk<'_> {
    fn new<'a>(scratch: &'a Scratch, size: &str) -> SmallDisk<'a> {
        fs::create_dir(scratch.path("small")).unwrap();
        let mut mount = scratch.program("mount");
        Ran::of(mount.args(["-t", "tmpfs", "-o", &format!("size={size}"), "none", "small"]))
            .exits(0);
        SmallDisk(scratch)
    }

    /// Takes up all the room but for a few pages, so that the next large write is a short one.
    fn fill(&self) {
        let mut ballast = File::create(self.0.path("small/ballast")).unwrap();
        while ballast.write_all(&[1; 4096]).is_ok() {}
        ballast.set_len(ballast.metadata().unwrap().len() - 3 * 4096).unwrap();
    }

    fn free(&self) {
        fs::remove_file(self.0.path("small/ballast")).unwrap();
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        let _ = self.0.program("umount").args(["-l", "small"]).status();
    }
}

fn on_small_disk(outputs: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        r#"data-dir "small/data"
        source tail id=in {{ path "in.log"; tag app; }}
        match app {{ {outputs} }}"#
    ));
    std::os::unix::fs::symlink("small/data", scratch.path("weir-data")).unwrap();
    scratch
}

fn await_pause(node: &Node) {
    until("intake to pause", || {
        let problems = node.status()["problems"].to_string();
        (problems.contains("intake is paused") && problems.contains("No space left")).then_some(())
    });
}

#[test]
fn a_full_disk_pauses_intake_which_resumes_by_itself_and_loses_nothing() {
    if has_run_in_a_namespace() {
        return;
    }
    for ending in ["none", "stop", "kill"] {
        let scratch = on_small_disk(
            r#"output file id=near { path "small/out.log"; format text; }
            output file id=far { path "out.log"; format text; }"#,
        );
        let disk = SmallDisk::new(&scratch, "160m");
        let mut node = scratch.start();
        scratch.append("in.log", numbered(0..10));
        node.await_stage("near", |near| near["out"] == 10);
        disk.fill();
        scratch.append("in.log", numbered(10..200_000));
        await_pause(&node);
        assert!(node.stage("in")["in"].as_u64().unwrap() < 200_000);
        if ending != "none" {
            if ending == "stop" {
                assert!(node.terminate().success());
            }
            node.kill();
            node = scratch.start();
            await_pause(&node);
        }
        disk.free();
        for id in ["near", "far"] {
            let name = if id == "near" { "small/out.log" } else { "out.log" };
            scratch.await_lines(name, 200_000);
            node.await_stage(id, |output| output["held"] == 0);
            has_all(&scratch, name, 200_000);
        }
        assert_eq!(node.status()["problems"].to_string(), "[]");
        assert!(scratch.read("weir.log").contains("intake goes on"));
        adds_up(&node);
    }
}

#[test]
fn a_disk_that_a_backlog_has_filled_is_freed_by_its_outputs_return() {
    if has_run_in_a_namespace() {
        return;
    }
    for (size, restarts) in [("100m", true), ("30m", false), ("8m", false), ("8m", true)] {
        // This output has no timer, whose checkpoint could get a stalled journal going.
        let scratch =
            on_small_disk(r#"output file { path "dead/out"; format text; roll { age "1h"; }; }"#);
        let _disk = SmallDisk::new(&scratch, size);
        let count = size.trim_end_matches('m').parse::<usize>().unwrap() * 12_000;
        scratch.block("dead");
        scratch.write("in.log", numbered(0..count));
        let mut node = scratch.start();
        await_pause(&node);
        if restarts {
            node.kill();
            node = scratch.start();
        }
        unblock(&scratch, "dead");
        let file = until("the backlog to drain", || {
            let file = files(&scratch.path("dead")).pop();
            file.filter(|file| file.metadata().unwrap().len() >= count as u64 * LINE)
        });
        node.stop();
        has_all(&scratch, file.to_str().unwrap(), count);
    }
}

#[test]
fn a_stop_fails_if_a_memory_queue_cannot_be_saved() {
    if has_run_in_a_namespace() {
        return;
    }
    let scratch = on_small_disk(r#"output file id=out { path "dead/out"; queue memory; }"#);
    let disk = SmallDisk::new(&scratch, "8m");
    scratch.block("dead");
    scratch.write("in.log", numbered(0..1000));
    let mut node = scratch.start();
    node.await_stage("out", |out| out["held"] == 1000 && out["problem"].is_string());
    disk.fill();
    assert_eq!(node.terminate().code(), Some(1));
    assert!(scratch.read("weir.log").contains("1000 events of the queue output/out are lost"));
}
