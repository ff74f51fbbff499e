//! The tail source, its formats and their values, through the real binary.

mod files;
mod formats;
mod joining;
mod load;
mod properties;
mod rotation;
mod times;
mod values;

use weir_test_support::{Ran, Scratch, Value, weir};

/// A source `tail` with these options. Its records go to `out`, and to `full` with their time and
/// tag as `@time` and `@tag`.
fn config(options: &str) -> String {
    format!(
        r#"source tail id="tail" {{
            {options}
        }}
        match "**" {{
            output file id="out" {{ path "out" }}
            output file id="full" {{ path "full"; time-key "@time"; tag-key "@tag" }}
        }}
        "#
    )
}

fn tail(options: &str) -> Scratch {
    Scratch::new(&config(options))
}

/// Reads this content as `a.log` with `--once`, which must end with that status.
#[track_caller]
fn read(options: &str, content: impl AsRef<[u8]>, status: i32) -> Scratch {
    let scratch = tail(&format!("path \"a.log\"; {options}"));
    scratch.write("a.log", content);
    scratch.once().exits(status);
    scratch
}

fn texts(records: &[Value], key: &str) -> Vec<String> {
    records.iter().map(|record| record[key].as_str().unwrap_or("(none)").to_owned()).collect()
}

fn messages(scratch: &Scratch) -> Vec<String> {
    texts(&scratch.records("out"), "message")
}

#[track_caller]
fn await_messages(scratch: &Scratch, count: usize) -> Vec<String> {
    texts(&scratch.await_records("out", count), "message")
}

#[track_caller]
fn shell(scratch: &Scratch, script: &str) {
    Ran::of(scratch.program("sh").args(["-ec", script])).exits(0);
}

/// `weir run` as a user for whom permissions hold, which they do not for root as it is.
fn unprivileged(scratch: &Scratch) -> std::process::Command {
    let mut command = scratch.program("setpriv");
    if rustix::process::geteuid().is_root() {
        command.arg("--bounding-set=-dac_override,-dac_read_search");
    }
    command.arg(weir()).args(["run", "weir.kdl"]);
    command
}
