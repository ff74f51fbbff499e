//! Kills the node, and cuts its power, at random moments while its logs grow and rotate.
//!
//! `WEIR_FAULTS` is the number of faults in each test, and `WEIR_SEED` chooses them.

use crate::disk::Disk;
use crate::{content, files, unblock};
use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::Duration;
use weir_test_support::{Ran, Scratch, setting, until};

const LOGS: [&str; 2] = ["one", "two"];
const PLAIN: &str = r#"path "disk/b/all.jsonl""#;
const ROLLED: &str =
    r#"path "disk/b/%{log}/part.jsonl"; roll { size "300KiB"; }; in-use-suffix ".tmp"; gzip #true"#;

struct Rig {
    scratch: Scratch,
    disk: Option<Disk>,
    /// How many lines each log has had.
    written: [usize; 2],
    rotations: usize,
}

/// A line, which the output is to have as it is but for the field that a filter adds.
fn line(log: &str, number: usize) -> String {
    let pad = "x".repeat(number * 7919 % 600);
    format!(r#"{{"log":"{log}","n":{number},"kind":"{}","message":"{pad}""#, kind(number))
}

fn kind(number: usize) -> &'static str {
    if number % 10 == 9 { "noise" } else { "signal" }
}

impl Rig {
    fn new(second_output: &str) -> Rig {
        let scratch = Scratch::new(&format!(
            r#"data-dir "disk/data"
            source tail {{ path "logs/*.log"; format json; tag app; }}
            filter regex-filter match="app" {{ drop "noise" field=kind; }}
            match app {{
                filter static {{ fields {{ dc tokyo; }}; }}
                output file id=a {{ path "disk/a/all.jsonl"; }}
                output file id=b {{ {second_output}; }}
            }}"#
        ));
        fs::create_dir(scratch.path("disk")).unwrap();
        symlink("disk/data", scratch.path("weir-data")).unwrap();
        Rig { scratch, disk: None, written: [0; 2], rotations: 0 }
    }

    /// With a source for each log, which share a filter that numbers events in its state, and with
    /// a queue ahead of the block.
    fn with_state(self) -> Rig {
        self.scratch.add_guest("push_counter");
        let sources = r#"source tail id=one { path "logs/one.log"; format json; tag app; }
            source tail id=two { path "logs/two.log""#;
        let config = (self.scratch.read("weir.kdl"))
            .replace(r#"source tail { path "logs/*.log""#, sources)
            .replace("match app {", "filter \"./push_counter.wasm\" match=app; match app { queue");
        self.scratch.write("weir.kdl", config);
        self
    }

    fn on_disk(mut self, skipped: Option<&'static str>) -> Rig {
        self.disk = Some(Disk::new(&self.scratch, skipped));
        self
    }

    fn command(&self, once: bool) -> Command {
        let mut command = self.scratch.command(&["run", "weir.kdl"]);
        command.args(once.then_some("--once"));
        self.disk.iter().for_each(|disk| disk.attach(&mut command));
        command
    }

    /// Adds lines to a log, in two writes that part in the middle of one.
    fn write(scratch: &Scratch, written: &mut [usize; 2], log: usize, count: usize) {
        let numbers = written[log]..written[log] + count;
        let text: String = numbers.map(|number| line(LOGS[log], number) + "}\n").collect();
        for half in [&text[..text.len() / 2], &text[text.len() / 2..]] {
            scratch.append(&format!("logs/{}.log", LOGS[log]), half);
        }
        written[log] += count;
    }

    fn add(&mut self, count: usize) {
        (0..2).for_each(|log| Rig::write(&self.scratch, &mut self.written, log, count));
    }

    /// Runs the node under load until a random moment, and kills it there.
    fn crash(&mut self, rng: &mut Rng) {
        let (command, is_over, mut load) =
            (self.command(false), AtomicBool::new(false), rng.fork());
        let Rig { scratch, written, rotations, .. } = self;
        let scratch = &*scratch;
        let size = || scratch.path("disk/a/all.jsonl").metadata().map_or(0, |file| file.len());
        let (before, node) = (size(), scratch.spawn(command));
        scope(|scope| {
            scope.spawn(|| {
                // Bounded, so that a slow machine does not get more to do.
                for _ in (0..120).take_while(|_| !is_over.load(Relaxed)) {
                    let log = load.usize(..2);
                    Rig::write(scratch, written, log, load.usize(1..150));
                    if load.u8(..25) == 0 {
                        *rotations += 1;
                        let name = format!("logs/{}.log", LOGS[log]);
                        scratch.rename(&name, &format!("{name}-{rotations:06}"));
                        scratch.write(&name, "");
                    }
                    sleep(Duration::from_millis(load.u64(..16)));
                }
            });
            // These sleeps choose the moment: in the start, in the flow, or in a stop.
            let moment = rng.u8(..6);
            if moment > 0 {
                until("the output to grow", || (size() > before).then_some(()));
            }
            let longest = [150, 100, 10, 100, 700, 700][moment as usize];
            sleep(Duration::from_micros(rng.u64(..longest * 1000)));
            if moment == 1 {
                kill_process(Pid::from_child(&node.child), Signal::TERM).unwrap();
                sleep(Duration::from_millis(rng.u64(..80)));
            }
            let mut node = node;
            let ended = node.child.try_wait().unwrap();
            is_over.store(true, Relaxed);
            assert!(ended.is_none_or(|status| status.success() && moment == 1), "{ended:?}");
        });
        // The next run has something to write.
        self.add(3);
    }

    /// Delivers what is left, and says what is wrong with the outputs.
    fn verdict(&self) -> Result<(), String> {
        let ran = Ran::of(&mut self.command(true));
        if ran.code != Some(0) {
            return Err(ran.stderr);
        }
        for output in ["disk/a", "disk/b"] {
            let (mut next, mut counts) = ([0; 2], Vec::new());
            for path in files(&self.scratch.path(output)) {
                let text = content(&path);
                if !text.ends_with('\n') || !path.to_str().unwrap().ends_with(['l', 'z']) {
                    return Err(format!("{} is torn or unfinished", path.display()));
                }
                for found in text.lines() {
                    let log = usize::from(found.starts_with(r#"{"log":"two""#));
                    let mut expected = line(LOGS[log], next[log]);
                    if let Some((count, _)) =
                        found.split_once(r#""count":"#).and_then(|(_, rest)| rest.split_once(','))
                    {
                        expected += &format!(r#","count":{count}"#);
                        counts.push(count.parse::<usize>().unwrap());
                    }
                    expected += r#","dc":"tokyo"}"#;
                    if found != expected {
                        return Err(format!("{output} has {found:.60} in place of {expected:.60}"));
                    }
                    next[log] += 1 + usize::from(kind(next[log] + 1) == "noise");
                }
            }
            if next != self.written.map(|count| count + usize::from(kind(count) == "noise")) {
                return Err(format!("{output} ends at {next:?} of {:?}", self.written));
            }
            counts.sort();
            let is_counted = self.scratch.path("push_counter.wasm").exists();
            let total = self.written.iter().map(|count| count - count / 10).sum();
            if is_counted && !counts.into_iter().eq(1..=total) {
                return Err(format!("in {output}, the filter's state has skipped or gone back"));
            }
        }
        let log = self.scratch.read("weir.log") + &ran.stderr;
        let alarm = log.lines().find(|line| line.contains("damage") || line.contains("left it"));
        alarm.map_or(Ok(()), |alarm| Err(alarm.into()))
    }

    /// A file that is rotated before weir has ever seen it is not weir's to read.
    fn meet_the_logs(&mut self, count: usize) {
        self.add(count);
        let node = self.scratch.spawn(self.command(false)).ready();
        node.await_stage("a", |a| a["out"] == 2 * (count - count / 10) && a["held"] == 0);
        node.stop();
    }

    /// With `backlog`, the second output is dead for the first half, so that segments are in play.
    fn survive(mut self, backlog: bool) {
        let (seed, faults) = (setting("WEIR_SEED", 1), setting("WEIR_FAULTS", 12));
        let mut rng = Rng::with_seed(seed);
        if backlog {
            self.scratch.block("disk/b");
        }
        self.meet_the_logs(10);
        self.add(if backlog { 20_000 } else { 1 });
        for fault in 0..faults {
            if backlog && fault == faults / 2 {
                unblock(&self.scratch, "disk/b");
            }
            self.crash(&mut rng);
            // After a kill alone, what is not synced stays at risk for the next cut.
            match (&self.disk, rng.u8(..4)) {
                (None, _) | (_, 0) => {}
                (Some(disk), 1) => disk.cut_power(None),
                (Some(disk), _) => disk.cut_power(Some(&mut rng)),
            }
        }
        if let Err(fault) = self.verdict() {
            panic!("with WEIR_SEED={seed}: {fault}\n{}", self.scratch.read("weir.log"));
        }
        println!("{faults} faults, {:?} lines, {} rotations", self.written, self.rotations);
    }
}

#[test]
fn kills_lose_repeat_and_tear_nothing() {
    Rig::new(PLAIN).survive(false);
}

#[test]
fn kills_harm_neither_a_backlog_nor_rolled_files() {
    Rig::new(ROLLED).survive(true);
}

#[test]
fn power_cuts_lose_repeat_and_tear_nothing() {
    Rig::new(PLAIN).on_disk(None).survive(false);
}

#[test]
fn power_cuts_harm_neither_a_backlog_nor_rolled_files() {
    Rig::new(ROLLED).on_disk(None).survive(true);
}

/// With a small queue, a file is synced every few batches, while its writing goes on.
#[test]
fn power_cuts_harm_no_file_that_is_synced_as_it_grows() {
    Rig::new(&format!(r#"{PLAIN}; queue {{ max-size "400KiB"; }}"#)).on_disk(None).survive(false);
}

#[test]
fn a_filters_state_stays_in_step_with_the_events_of_two_sources() {
    Rig::new(PLAIN).with_state().on_disk(None).survive(false);
}

#[test]
fn the_rig_fails_when_any_kind_of_sync_is_taken_out() {
    let cut_without = |skipped| {
        let mut rig = Rig::new(PLAIN).on_disk(skipped);
        rig.scratch.block("disk/b");
        rig.meet_the_logs(100);
        rig.disk.as_ref().unwrap().cut_power(None);
        unblock(&rig.scratch, "disk/b");
        rig.verdict()
    };
    assert_eq!(cut_without(None), Ok(()));
    for (skipped, symptom) in [
        ("file:/data/journal", "is damaged"),
        ("file:/data/format", "is damaged"),
        ("file:/data/queues/", "disk/b ends at [0, 0]"),
        ("folder:/data/queues/", "disk/b ends at [0, 0]"),
        ("folder:/data", "disk/a has"),
        ("file:/a/", "torn"),
        ("folder:/a", "disk/a ends at [0, 0]"),
    ] {
        let fault = cut_without(Some(skipped)).expect_err(skipped);
        assert!(fault.contains(symptom), "{skipped}: {fault}");
    }
}
