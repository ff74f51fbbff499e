//! Writes the list that embeds the SDKs and their templates.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// What no module is built from. Hidden folders, such as linters' caches, are left out too.
const SKIPPED: &[&str] =
    &["__pycache__", "conformance", "node_modules", "target", "test", "testdata", "tests"];
/// npm leaves its lock only where the linters have run, and the program must not depend on that.
const SKIPPED_ENDINGS: &[&str] = &["_test.go", ".wasm", "package-lock.json"];

fn main() -> io::Result<()> {
    let variable = |name| PathBuf::from(env::var_os(name).expect("Cargo sets it"));
    let root = variable("CARGO_MANIFEST_DIR").join("../..").canonicalize()?;
    let out = variable("OUT_DIR");
    println!("cargo::rerun-if-changed={}", root.join("Cargo.toml").display());
    let mut files = Vec::new();
    for input in ["Cargo.lock", "guest-sdk", "runtime/kit/samples", "wit"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
        walk(&root.join(input), &mut files)?;
    }
    files.sort();

    // The Rust SDK's manifests inherit from a workspace, so it travels with one of its own.
    let manifest = fs::read_to_string(root.join("Cargo.toml"))?;
    let inherited = manifest.split("\n[").filter(|table| table.starts_with("workspace."));
    let inherited: String = inherited.flat_map(|table| ["\n[", table]).collect();
    let workspace =
        format!("[workspace]\nresolver = \"3\"\nmembers = [\"guest-sdk/rust\"]\n{inherited}");

    let mut list = format!("&[(\"Cargo.toml\", {workspace:?}.as_bytes()),");
    for file in files {
        let name = file.strip_prefix(&root).expect("it was found there");
        write!(list, "({name:?}, include_bytes!({file:?})),").expect("it is a string");
    }
    fs::write(out.join("files.rs"), list + "]")
}

fn walk(path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if path.is_file() && !SKIPPED_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
        files.push(path.into());
    } else if path.is_dir() && !name.starts_with('.') && !SKIPPED.contains(&&*name) {
        for entry in fs::read_dir(path)? {
            walk(&entry?.path(), files)?;
        }
    }
    Ok(())
}
