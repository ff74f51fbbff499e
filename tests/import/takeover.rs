//! A tail goes on from Fluentd's `pos_file`.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};
use weir_test_support::Scratch;

/// Fluentd has read `a.log` up to its second line.
fn stopped() -> Scratch {
    let scratch = Scratch::new(
        r#"source tail { path "*.log"; start end; pos-file fluentd.pos }
        match { output file { path out; format text } }"#,
    );
    scratch.write("a.log", "one\ntwo\n");
    let path = scratch.path("a.log");
    let (name, inode) = (path.display(), path.metadata().unwrap().ino());
    let entry = |offset: u64| format!("{name}\t{offset:016x}\t{inode:016x}\n");
    scratch.write("fluentd.pos", entry(u64::MAX) + &entry(4));
    scratch
}

#[test]
fn switching_repeats_and_skips_nothing() {
    let scratch = stopped();
    scratch.write("b.log", "new\n");
    scratch.once().exits(0);
    scratch.append("a.log", "three\n");
    scratch.once().exits(0);
    let mut lines = scratch.lines("out");
    lines.sort();
    assert_eq!(lines, ["new", "three", "two"]);
}

#[test]
fn files_rotated_during_the_switch_are_finished_in_order() {
    let scratch = stopped();
    scratch.rename("a.log", "a.log.2");
    let old = std::fs::File::open(scratch.path("a.log.2")).unwrap();
    old.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    scratch.write("a.log.1", "three\n");
    scratch.write("a.log", "four\n");
    scratch.once().exits(0);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out"), ["two", "three", "four"]);
}

#[test]
fn truncated_file_is_read_from_its_start() {
    let scratch = stopped();
    scratch.write("a.log", "x\n");
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out"), ["x"]);
}

#[test]
fn damaged_pos_file_stops_the_start_and_names_its_line() {
    let scratch = stopped();
    scratch.append("fluentd.pos", "nonsense\n");
    scratch.once().fails("fluentd.pos:3");
}
