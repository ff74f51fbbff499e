//! Many lines, many files, and rotation while a writer is busy.
//!
//! `WEIR_TEST_SECONDS` sets how long the writers go on.

use crate::{shell, texts};
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use weir_test_support::{Scratch, setting, until, weir};

const LINES_PER_SECOND: u64 = 50_000;

fn plain(path: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source tail id="tail" {{ path "{path}" }}
        match "**" {{ output file {{ path "out"; format text }} }}"#
    ))
}

/// 64 bytes, so that no line lies across two pages of a file.
fn line(number: u64) -> String {
    format!("{number:09} {:.<53}\n", "GET /path 200")
}

fn numbers(text: &str) -> Vec<u64> {
    let number = |text: &str| text.get(..9)?.parse().ok().filter(|&number| line(number) == text);
    text.split_inclusive('\n')
        .map(|text| number(text).unwrap_or_else(|| panic!("torn: {text}")))
        .collect()
}

/// Waits for this line to end the output, and returns all of its numbers.
fn await_end(scratch: &Scratch, last: u64) -> Vec<u64> {
    let last = line(last);
    numbers(&until("the last line", || {
        Some(scratch.read("out")).filter(|out| out.ends_with(&last))
    }))
}

/// Keeps a writer to its pace. One that is behind does not wait.
fn pace(start: Instant, written: u64) {
    let due = start + Duration::from_micros(written * 1_000_000 / LINES_PER_SECOND);
    std::thread::sleep(due.saturating_duration_since(Instant::now()));
}

#[test]
fn rename_rotation_every_second_loses_and_repeats_nothing() {
    let total = setting("WEIR_TEST_SECONDS", 5) * LINES_PER_SECOND;
    for glob in ["l/a.log", "l/a.log*"] {
        let scratch = plain(glob);
        scratch.write("l/a.log", "");
        let (node, start) = (scratch.start(), Instant::now());
        for (second, first) in (0..total).step_by(LINES_PER_SECOND as usize).enumerate() {
            // Its buffer is written when it is full, which is in the middle of a line.
            let mut file = File::options().append(true).open(scratch.path("l/a.log")).unwrap();
            let text: String = (first..first + LINES_PER_SECOND).map(line).collect();
            let mut chunks = text.as_bytes().chunks(4096).zip(0..).peekable();
            while let Some((chunk, index)) = chunks.next() {
                // As with logrotate's `create`, the writer goes on in the old file for a moment.
                if chunks.peek().is_none() {
                    for older in (1..=second).rev() {
                        scratch
                            .rename(&format!("l/a.log.{older}"), &format!("l/a.log.{}", older + 1));
                    }
                    scratch.rename("l/a.log", "l/a.log.1");
                    scratch.write("l/a.log", "");
                }
                file.write_all(chunk).unwrap();
                pace(start, first + index * 4096 / line(0).len() as u64);
            }
        }
        println!("{total} lines were written in {:?}", start.elapsed());
        await_end(&scratch, total - 1);
        node.stop();
        scratch.once().exits(0);
        assert!(numbers(&scratch.read("out")).into_iter().eq(0..total), "{glob}");
    }
}

#[test]
fn under_logrotate_s_copytruncate_every_line_that_reached_a_file_arrives_once() {
    let rotations = setting("WEIR_TEST_SECONDS", 4) * 2;
    for (glob, option) in [("l/a.log", ""), ("l/a.log*", "compress")] {
        let scratch = plain(glob);
        scratch.write("l/a.log", "");
        let rules = format!(
            r#"printf '%s\n' "$PWD/l/a.log {{" copytruncate 'rotate {rotations}' "su $(id -un) $(id -gn)" {option} '}}' > rules
            chmod 644 rules"#
        );
        shell(&scratch, &rules);
        let (node, is_over) = (scratch.start(), AtomicBool::new(false));
        let last = std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let mut file = File::options().append(true).open(scratch.path("l/a.log")).unwrap();
                let (start, mut next) = (Instant::now(), 0);
                // One write stays within a page, so that no copy ends in the middle of a line.
                while !is_over.load(Relaxed) && start.elapsed().as_secs() < 60 + rotations {
                    file.write_all(line(next).as_bytes()).unwrap();
                    next += 1;
                    pace(start, next);
                }
                next
            });
            let rotate = "sleep 0.5; PATH=$PATH:/usr/sbin logrotate --force --state state rules";
            (0..rotations).for_each(|_| shell(&scratch, rotate));
            is_over.store(true, Relaxed);
            writer.join().unwrap()
        });
        scratch.append("l/a.log", line(last));
        await_end(&scratch, last);
        node.stop();
        scratch.once().exits(0);

        let arrived = numbers(&scratch.read("out"));
        assert!(arrived.is_sorted_by(|a, b| a < b), "{glob}: a line came twice or out of order");
        shell(&scratch, "gzip -dcf l/* > kept");
        let kept = numbers(&scratch.read("kept"));
        let lost: Vec<_> =
            kept.iter().filter(|number| arrived.binary_search(number).is_err()).collect();
        assert!(lost.is_empty(), "{glob}: {} lost, from {}", lost.len(), lost[0]);
        println!("{} written, {} in the files, {} arrived", last + 1, kept.len(), arrived.len());
    }
}

#[test]
fn busy_file_starves_no_other() {
    let scratch = plain("l/*");
    scratch.write("l/a.log", (0..400_000).map(line).collect::<String>());
    scratch.write("l/z.log", line(999_999));
    scratch.once().exits(0);
    let place = numbers(&scratch.read("out")).iter().position(|&number| number == 999_999);
    assert!(place.unwrap() < 20_000, "{place:?}");
}

#[test]
fn ten_thousand_files_are_followed_with_1024_descriptors() {
    const FILES: usize = 10_000;
    let scratch = crate::tail(r#"path "l/*/*.log""#);
    let name = |file: usize| format!("l/{}/{file}.log", file % 7);
    let write = |round| {
        (0..FILES).for_each(|file| scratch.append(&name(file), format!("{round} {file:05}\n")))
    };
    let limited = || {
        let mut command = scratch.program("prlimit");
        command.arg("--nofile=1024:1024").arg(weir()).args(["run", "weir.kdl"]);
        scratch.spawn(command).ready()
    };
    write(0);
    let node = limited();
    scratch.await_lines("out", FILES);
    write(1);
    (0..FILES).step_by(3).for_each(|file| scratch.rename(&name(file), &(name(file) + ".1")));
    write(2);
    scratch.await_lines("out", 3 * FILES);
    node.kill();
    write(3);
    let node = limited();
    scratch.await_lines("out", 4 * FILES);
    node.stop();

    let mut lines = texts(&scratch.records("out"), "message");
    lines.sort_by_key(|line| line[2..].to_owned());
    let expected =
        (0..FILES).flat_map(|file| (0..4).map(move |round| format!("{round} {file:05}")));
    assert!(lines.into_iter().eq(expected));
    assert!(!scratch.read("weir.log").contains("open files"), "{}", scratch.read("weir.log"));
}
