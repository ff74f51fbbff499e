//! Pushes while events flow, and while the node dies.

use crate::*;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

/// The end of the output, which is too large to read again and again.
fn latest(scratch: &Scratch) -> Option<String> {
    let (file, mut end) = (std::fs::File::open(scratch.path("out.jsonl")).ok()?, [0; 64]);
    file.read_exact_at(&mut end, file.metadata().ok()?.len().checked_sub(64)?).ok()?;
    Some(String::from_utf8_lossy(&end).into())
}

/// `WEIR_PUSHES` makes it longer.
#[test]
fn a_hundred_pushes_under_load_lose_repeat_and_reorder_nothing() {
    const RATE: f64 = 50_000.0;
    /// From here on the load is a trickle, which bounds what a very slow machine has to store.
    const MOST: usize = 5_000_000;
    let pushes: usize = std::env::var("WEIR_PUSHES").map_or(100, |count| count.parse().unwrap());
    let scratch = &folder(&pipeline(r#"initial="push_one.wasm""#, ""));
    let node = scratch.start();
    let await_version = |by: usize| {
        let mark = format!(r#""by":"{by}""#);
        until("the new version's events", || latest(scratch).filter(|end| end.contains(&mark)));
    };
    let (sent, (early, late)) = std::thread::scope(|scope| {
        let pusher = scope.spawn(|| {
            await_version(1);
            let mut early = None;
            for push in 1..=pushes {
                scratch.push(["push_one.wasm", "push_two.wasm"][push % 2]).exits(0);
                await_version(push % 2 + 1);
                early = early.or((push == 20).then(|| Footprint::of(&node)));
            }
            (early.unwrap(), Footprint::of(&node))
        });
        let (start, mut sent) = (Instant::now(), 0);
        while !pusher.is_finished() {
            let due = ((start.elapsed().as_secs_f64() * RATE) as usize).min(MOST).max(sent + 1);
            scratch.append("in.log", (sent..due).map(|n| format!("{n}\n")).collect::<String>());
            sent = due;
            std::thread::sleep(Duration::from_millis(5));
        }
        eprintln!("{sent} events in {:?}", start.elapsed());
        (sent, pusher.join().unwrap())
    });
    node.await_stage("app/file", |stage| stage["out"] == sent);
    node.stop();

    let (output, mut versions) = (scratch.read("out.jsonl"), Vec::new());
    assert_eq!(output.lines().count(), sent);
    for (n, line) in output.lines().enumerate() {
        let by = line.strip_prefix(&format!(r#"{{"message":"{n}","by":"#));
        assert!(matches!(by, Some(r#""1"}"# | r#""2"}"#)), "event {n} is {line}");
        if versions.last() != Some(&by) {
            versions.push(by);
        }
    }
    assert_eq!(versions.len(), pushes + 1, "each push is one clean change of version");
    eprintln!("after 20 pushes: {early:?}\nafter {pushes}: {late:?}");
    // The allowances are for a backlog and for threads. A leak of each version would add hundreds
    // of mappings.
    assert!(late.anonymous_kib < early.anonymous_kib + (40 << 10));
    assert!(late.mappings < early.mappings + 80 && late.descriptors < early.descriptors + 10);
}

#[test]
fn a_kill_during_a_push_leaves_the_old_or_the_new_version_whole() {
    let scratch = folder(&pipeline("", ""));
    // Large, so that sending and saving them take long enough to be hit.
    scratch.pad("push_one.wasm", "1.wasm", 4 << 20);
    scratch.pad("push_two.wasm", "2.wasm", 4 << 20);
    let digests = ["1.wasm", "2.wasm"].map(|file| scratch.digest(file));
    let mut node = scratch.start();
    scratch.push("1.wasm").exits(0);
    scratch.push("2.wasm").exits(0);
    let start = Instant::now();
    scratch.push("1.wasm").exits(0);
    let (duration, mut current, mut outcomes) = (start.elapsed(), 0, [0, 0]);
    let stored = || scratch.path("weir-data/modules").read_dir().unwrap().count();
    for round in 0..=16 {
        let mut push = scratch.background("", &format!("module push edit {}.wasm", 2 - current));
        let mut spin_until = |files: usize| {
            while stored() != files && push.0.try_wait().unwrap().is_none() {
                std::thread::yield_now();
            }
        };
        match round % 4 {
            _ if round == 16 => _ = push.0.wait(),
            // While the file is being written under another name, and just after its rename.
            1 => spin_until(3),
            2 => [3, 2].into_iter().for_each(spin_until),
            _ => std::thread::sleep(duration * round / 12),
        }
        node.kill();
        let is_acknowledged = push.ended().code == Some(0);
        node = scratch.start();
        let digest = scratch.current();
        let now = digests.iter().position(|own| digest == **own).unwrap();
        assert!(now != current || !is_acknowledged, "an acknowledged push was lost");
        outcomes[usize::from(now != current)] += 1;
        current = now;
        assert_eq!(scratch.pass(&format!("round {round}"))["by"], (current + 1).to_string());
        assert_eq!(stored(), 2);
        for digest in &digests {
            assert_eq!(scratch.digest(&format!("weir-data/modules/{digest}.wasm")), *digest);
        }
    }
    eprintln!("the old and the new version stayed {outcomes:?} times");
    assert!(outcomes.iter().all(|&count| count > 0));
}

#[test]
fn pushes_at_the_same_time_leave_the_running_version_as_the_saved_one() {
    let scratch = folder(&pipeline("", ""));
    let _node = scratch.start();
    let versions = [("push_one.wasm", "1"), ("push_two.wasm", "2"), ("push_picky.wasm", "picky")];
    let push = |(file, _): &(_, _)| scratch.background("", &format!("module push edit {file}"));
    for push in versions.iter().cycle().take(9).map(push).collect::<Vec<_>>() {
        push.ended().exits(0);
    }
    let by = scratch.pass("a")["by"].clone();
    let (file, _) = versions.iter().find(|(_, own)| by == *own).unwrap();
    assert_eq!(scratch.current(), scratch.digest(file));
    assert_eq!(scratch.table("module history edit").len(), 3);
}

#[test]
fn a_push_frees_events_that_are_stuck_in_a_looping_version() {
    let scratch =
        folder(&pipeline(r#"initial="push_picky.wasm" { sandbox { timeout "500ms" } }"#, ""));
    let node = scratch.start();
    scratch.append("in.log", "spin\n".repeat(1000));
    node.await_stage(FILTER, has_problem("failing"));
    scratch.push("push_one.wasm").exits(0);
    let stage = node.await_stage(FILTER, |stage| stage["out"] != 0);
    let failed = stage["dead_letters"].as_u64().unwrap() as usize;
    assert_eq!(
        column(&scratch.await_records("out.jsonl", 1000 - failed), "by"),
        vec!["1"; 1000 - failed]
    );
}
