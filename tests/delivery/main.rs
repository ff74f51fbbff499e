//! The promises of docs/delivery.md and docs/outputs.md, held against the real binary.

mod backlog;
mod disk;
mod folder;
mod letters;
mod outputs;
mod queues;
mod rig;
mod upgrade;

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use weir_test_support::{Node, Scratch, Value, until};

/// Lines of 80 bytes, each with its number.
fn numbered(numbers: Range<usize>) -> String {
    let rest = ".".repeat(64);
    numbers.map(|number| format!("line {number:09} {rest}\n")).collect()
}

fn unblock(scratch: &Scratch, folder: &str) {
    std::fs::remove_file(scratch.path(folder)).unwrap();
}

/// Waits until each stage's events are accounted for, which they need not be in mid-step.
#[track_caller]
fn adds_up(node: &Node) {
    let is_balanced = |stage: &Value| {
        let counts = ["out", "dropped", "dead_letters", "held"].map(|name| &stage[name]);
        let sum = counts.into_iter().chain([&stage["other"]["lost_to_damage"]]);
        stage["in"] == sum.filter_map(Value::as_u64).sum::<u64>()
    };
    let mut latest = Value::Null;
    until("the counters to add up", || {
        let stages = node.status()["stages"].take();
        let odd = stages.as_array().unwrap().iter().find(|stage| !is_balanced(stage));
        let Some(odd) = odd else { return Some(()) };
        if *odd != std::mem::replace(&mut latest, odd.clone()) {
            println!("{odd}");
        }
        None
    });
}

/// The files below a folder, by name.
fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut all: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    all.sort();
    all
}

/// A file's text, unpacked if it is named `.gz`.
fn content(path: &Path) -> String {
    let (mut file, mut text) = (std::fs::File::open(path).unwrap(), String::new());
    match path.extension().is_some_and(|extension| extension == "gz") {
        true => flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap(),
        false => file.read_to_string(&mut text).unwrap(),
    };
    text
}
