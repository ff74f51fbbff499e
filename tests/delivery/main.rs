//! The promises of docs/delivery.md and docs/outputs.md, held against the real binary.

mod disk;
mod rig;

use std::io::Read;
use std::path::{Path, PathBuf};

/// A number from the environment, for the tests that have a long form.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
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
