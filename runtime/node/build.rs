//! Builds the built-in modules, and writes the lists that embed them.

use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

const TARGET: &str = "wasm32-wasip2";

fn main() -> ExitCode {
    let Err(error) = build() else { return ExitCode::SUCCESS };
    println!("cargo::error={error}");
    ExitCode::FAILURE
}

fn build() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    for input in [
        "Cargo.toml",
        "wit",
        "guest-sdk/rust/Cargo.toml",
        "guest-sdk/rust/macros",
        "guest-sdk/rust/record/src",
        "guest-sdk/rust/src",
        "filters/builtin",
        "filters/common",
        "runtime/event/src",
    ] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    let libraries = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?;
    if !Path::new(String::from_utf8(libraries.stdout)?.trim()).is_dir() {
        return Err(format!("weir's built-in modules are WebAssembly. Run `rustup target add {TARGET}`, and build again").into());
    }

    // The folder `output-NAME` holds the output NAME, and any other holds a filter.
    let mut modules = Vec::new();
    for folder in fs::read_dir(root.join("filters/builtin"))? {
        let folder = folder?.file_name().to_string_lossy().into_owned();
        modules.push(match folder.strip_prefix("output-") {
            Some(name) => ("output", name.to_owned()),
            None => ("filter", folder),
        });
    }
    modules.sort();
    // The outer build has locked its own folder. Every profile shares this one, beside theirs.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut guests = out.ancestors().nth(4).unwrap_or(&out).join("guests");
    // `cargo install --git` marks its checkout, and names it after the commit. Cargo assumes that
    // files there never change, so it would take another commit's modules for this one's.
    if root.join(".cargo-ok").exists() {
        guests.extend(root.file_name());
    }
    let profile = if env::var("PROFILE")? == "release" { "guest" } else { "guest-dev" };
    let status = Command::new(env::var("CARGO")?)
        .current_dir(&root)
        .args(["build", "--profile", profile, "--target", TARGET, "--target-dir"])
        .arg(&guests)
        .args(modules.iter().map(|(kind, name)| format!("--package=weir-{kind}-{name}")))
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the built-in modules did not build".into());
    }

    let built = guests.join(TARGET).join(profile);
    for (wanted, list) in [("filter", "builtin.rs"), ("output", "builtin_outputs.rs")] {
        let entries = modules.iter().filter(|(kind, _)| *kind == wanted).map(|(kind, name)| {
            let module = built.join(format!("weir_{kind}_{}.wasm", name.replace('-', "_")));
            let digest = hex::encode(Sha256::digest(fs::read(&module)?));
            Ok(format!("({name:?}, ({digest:?}, include_bytes!({module:?}))),"))
        });
        fs::write(out.join(list), format!("&[{}]", entries.collect::<io::Result<String>>()?))?;
    }
    Ok(())
}
