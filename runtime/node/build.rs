//! Builds the built-in modules, and writes the list that embeds them.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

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
        "guest-sdk/rust",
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
        return Err(format!("weir's built-in filters are WebAssembly. Run `rustup target add {TARGET}`, and build again").into());
    }

    let mut names = Vec::new();
    for folder in fs::read_dir(root.join("filters/builtin"))? {
        names.push(folder?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    // The outer build has locked its own folder. Every profile shares this one, beside theirs.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let guests = out.ancestors().nth(4).unwrap_or(&out).join("guests");
    let profile = if env::var("PROFILE")? == "release" { "guest" } else { "guest-dev" };
    let status = Command::new(env::var("CARGO")?)
        .current_dir(&root)
        .args(["build", "--profile", profile, "--target", TARGET, "--target-dir"])
        .arg(&guests)
        .args(names.iter().map(|name| format!("--package=weir-filter-{name}")))
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the built-in filters did not build".into());
    }

    let entry = |name: &String| {
        let module = guests
            .join(TARGET)
            .join(profile)
            .join(format!("weir_filter_{}.wasm", name.replace('-', "_")));
        format!("({name:?}, include_bytes!({module:?})),")
    };
    Ok(fs::write(
        out.join("builtin.rs"),
        format!("&[{}]", names.iter().map(entry).collect::<String>()),
    )?)
}
