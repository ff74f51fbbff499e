//! Rust, with Cargo and the `wasm32-wasip2` target.

use crate::job::read;
use crate::{Job, Language, sdk, tool};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

pub static LANGUAGE: Language =
    Language { name: "rust", extensions: &["rs"], manifests: &["Cargo.toml"], build };

const TARGET: &str = "wasm32-wasip2";

fn build(job: &Job) -> Result<Vec<u8>> {
    let libraries = tool::require(
        Command::new("rustc").current_dir(&job.folder).args([
            "--print",
            "target-libdir",
            "--target",
            TARGET,
        ]),
        "Rust is needed: install it from https://rustup.rs",
    )?;
    ensure!(
        Path::new(libraries.trim()).is_dir(),
        "Rust cannot build WebAssembly yet: run `rustup target add {TARGET}`"
    );
    let manifest = job.folder.join("Cargo.toml");
    if job.file.is_some() || !manifest.exists() {
        let [file] = &job.sources()[..] else {
            bail!("it has no Cargo.toml: add one, or name the file to build");
        };
        return single_file(job, file);
    }
    if String::from_utf8_lossy(&read(&manifest)?).contains(".weir/guest-sdk/rust") {
        job.copy_sdk()?;
        pin_dependencies(job, &job.folder)?;
    }
    cargo(job, &job.folder, &[])
}

/// Starts a package with the versions that the SDK was tested with. Cargo drops the unused ones.
fn pin_dependencies(job: &Job, package: &Path) -> Result<()> {
    let lock = package.join("Cargo.lock");
    if lock.exists() {
        return Ok(());
    }
    sdk::write(&lock, &read(&job.wit.with_file_name("Cargo.lock"))?)
}

/// Wraps a file in a package. All of these share one target folder, so the SDK is compiled once.
fn single_file(job: &Job, file: &Path) -> Result<Vec<u8>> {
    // JSON's strings are TOML's too.
    let quoted = |path: &Path| serde_json::to_string(path).context("its path is not UTF-8");
    let (path, sdk) = (quoted(file)?, quoted(&job.sdk)?);
    // Cargo tells packages apart by name alone here, and would take one file's build for another's.
    let name = format!("{}-{}", job.name, sdk::fingerprint([path.as_bytes()]));
    let target = if job.command {
        format!("[[bin]]\nname = \"{name}\"\npath = {path}\n")
    } else {
        format!(
            "[lib]\npath = {path}\ncrate-type = [\"cdylib\"]\n[dependencies]\n\
             serde = {{ version = \"1\", features = [\"derive\"] }}\nweir-sdk = {{ path = {sdk} }}\n"
        )
    };
    let manifest =
        format!("[workspace]\n[package]\nname = \"{name}\"\nedition = \"2024\"\n{target}");
    fs::write(job.scratch.join("Cargo.toml"), manifest)?;
    pin_dependencies(job, &job.scratch)?;
    let shared = match std::env::var_os("CARGO_TARGET_DIR") {
        Some(chosen) => std::path::absolute(chosen)?,
        None => tool::cache()?.join("rust-target"),
    };
    cargo(job, &job.scratch, &[Path::new("--target-dir"), &shared])
}

fn cargo(job: &Job, package: &Path, arguments: &[&Path]) -> Result<Vec<u8>> {
    // A profile of its own leaves the package's release builds alone, and keeps function names.
    let settings = ["inherits='release'", "lto=true", "codegen-units=1", "strip='debuginfo'"]
        .map(|setting| format!("profile.guest.{setting}"));
    let flags = format!("target.{TARGET}.rustflags=['-Ctarget-feature=+simd128']");
    let manifest = package.join("Cargo.toml").canonicalize()?;
    let built = Command::new("cargo")
        .current_dir(&job.folder)
        .args(["build", "--profile", "guest", "--target", TARGET, "--manifest-path"])
        .arg(&manifest)
        .args(["--message-format", "json-render-diagnostics"])
        .args(settings.iter().chain([&flags]).flat_map(|setting| ["--config", setting]))
        .args(arguments)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run `cargo`: install it from https://rustup.rs")?;
    ensure!(built.status.success(), "`cargo` failed ({})", built.status);

    let wanted = Value::from(if job.command { "bin" } else { "cdylib" });
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    // A workspace's other members, and dependencies, may be modules too.
    let own = messages.flatten().filter(|message| {
        let path = Path::new(message["manifest_path"].as_str().unwrap_or_default());
        message["target"]["crate_types"].as_array().is_some_and(|types| types.contains(&wanted))
            && path.canonicalize().is_ok_and(|path| path == manifest)
    });
    let files = own.flat_map(|message| message["filenames"].as_array().cloned()).flatten();
    let files = files.filter_map(|file| Some(file.as_str()?.to_owned()));
    match &files.filter(|file| file.ends_with(".wasm")).collect::<Vec<_>>()[..] {
        [module] => read(Path::new(module)),
        [] if job.command => bail!("the package builds no program: it needs a src/main.rs"),
        [] => bail!(
            "the package builds no module: add `crate-type = [\"cdylib\"]` under [lib] in its \
             Cargo.toml, or use --command for a plain program"
        ),
        _ => bail!("the package builds several programs: give each a package of its own"),
    }
}
