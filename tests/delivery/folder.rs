//! The data folder's lock, mode and version, and damage to its journal.

use crate::{files, numbered, unblock};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use weir_test_support::Scratch;

const CONFIG: &str = r#"source tail { path "in.log"; tag app; }
    match app { output file id=out { path "out/a.log"; format text; }; }"#;

#[test]
fn a_second_node_is_locked_out() {
    let scratch = Scratch::new(CONFIG);
    let node = scratch.start();
    scratch.once().fails("another weir is using the data folder");
    assert_eq!(node.status()["ready"], true);
    node.kill();
    scratch.once().exits(0);
}

#[test]
fn only_its_user_can_read_it() {
    let scratch = Scratch::new(CONFIG);
    // As a package or a volume leaves it.
    fs::create_dir(scratch.path("weir-data")).unwrap();
    scratch.write("in.log", "one\n");
    scratch.block("out");
    let node = scratch.start();
    node.await_stage("out", |out| out["held"] == 1);
    node.stop();
    let all = files(&scratch.path("weir-data"));
    assert!(all.iter().any(|path| path.extension().is_some_and(|it| it == "seg")));
    for path in all.iter().flat_map(|path| [path, path.parent().unwrap()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_format_that_is_newer_or_unreadable_is_refused_and_left_alone() {
    for (format, words) in [
        (Some("weir 2 00000000\n"), "needs a newer weir"),
        (Some("weir 2\n"), "needs a newer weir"),
        (Some("weir 1\n"), "is unreadable"),
        (Some(""), "is unreadable"),
        (None, "is gone"),
    ] {
        let scratch = Scratch::new(CONFIG);
        scratch.once().exits(0);
        fs::remove_file(scratch.path("weir-data/format")).unwrap();
        format.inspect(|text| scratch.write("weir-data/format", text));
        let journal = scratch.read("weir-data/journal.0");
        scratch.once().fails(words);
        assert!(scratch.read("weir-data/journal.0") == journal);
    }
}

#[test]
fn either_journal_file_will_do_after_a_clean_stop() {
    for name in ["weir-data/journal.0", "weir-data/journal.1"] {
        let scratch = Scratch::new(CONFIG);
        scratch.write("in.log", "one\n");
        scratch.once().exits(0);
        fs::remove_file(scratch.path(name)).unwrap();
        scratch.append("in.log", "two\n");
        scratch.once().exits(0);
        assert_eq!(scratch.read("out/a.log"), "one\ntwo\n");
    }
}

#[test]
fn a_flipped_byte_in_the_journal_costs_one_batch_and_is_reported() {
    let scratch = Scratch::new(CONFIG);
    scratch.block("out");
    let node = scratch.start();
    for batch in 1..=3 {
        scratch.append("in.log", numbered(batch - 1..batch));
        weir_test_support::until("a commit", || {
            scratch
                .read("weir-data/journal.0")
                .contains(numbered(batch - 1..batch).trim_end())
                .then_some(())
        });
    }
    node.kill();
    let mut bytes = fs::read(scratch.path("weir-data/journal.0")).unwrap();
    let second = numbered(1..2);
    let at = bytes.windows(40).position(|window| *window == second.as_bytes()[..40]).unwrap();
    bytes[at] ^= 1;
    scratch.write("weir-data/journal.0", bytes);
    unblock(&scratch, "out");
    let node = scratch.start();
    let out = node.await_stage("out", |out| out["held"] == 0 && out["out"] == 2);
    assert_eq!(out["other"]["lost_to_damage"], 1);
    assert_eq!(scratch.read("out/a.log"), numbered(0..1) + &numbered(2..3));
    assert!(scratch.read("weir.log").contains("in the journal are damaged"));
}
