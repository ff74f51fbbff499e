//! Moving in from Fluentd and Flume, and the filters that such configurations need.

mod filters;
mod fluentd;
mod flume;
mod takeover;

use weir_test_support::Scratch;

/// Imports `old.conf` as `weir.kdl`, and returns what was said about it.
#[track_caller]
fn import(scratch: &Scratch, config: &str) -> String {
    scratch.write("old.conf", config);
    let ran = scratch.weir(&["import", "old.conf"]);
    let remarks = ran.stderr.clone();
    scratch.write("weir.kdl", ran.exits(0));
    remarks
}

/// The lines of `old.conf` that the remarks name.
fn omissions(remarks: &str) -> Vec<usize> {
    let line = |remark: &str| remark.strip_prefix("old.conf:")?.split(':').next()?.parse().ok();
    let mut lines: Vec<usize> = remarks.lines().filter_map(line).collect();
    lines.sort();
    lines
}

#[track_caller]
fn check(scratch: &Scratch) {
    scratch.weir(&["check", "weir.kdl"]).exits(0);
}
