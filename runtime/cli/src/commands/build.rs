use crate::print;
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const TARGET: &str = "wasm32-wasip2";

#[derive(clap::Args)]
pub struct Build {
    /// The module's folder, which holds a Cargo.toml
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Where to put the module [default: NAME.wasm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Build {
    pub fn run(self) -> Result<()> {
        ensure!(
            self.path.join("Cargo.toml").is_file(),
            "{} has no Cargo.toml: `weir build` takes the folder of a Rust module",
            self.path.display()
        );
        let built = cargo(&self.path)?;
        let output = self.output.unwrap_or_else(|| built.file_name().unwrap_or_default().into());
        let module = std::fs::read(&built)?;
        std::fs::write(&output, &module)
            .with_context(|| format!("cannot write {}", output.display()))?;
        let size = module.len() as u64;
        print::line(format_args!("built {} ({})", output.display(), print::size(size)))
    }
}

/// Builds the package in a folder, and returns its component.
fn cargo(folder: &Path) -> Result<PathBuf> {
    let missing = "cannot run Rust's tools: install them from https://rustup.rs";
    let libraries = Command::new("rustc")
        .current_dir(folder)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()
        .context(missing)?;
    ensure!(
        Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).is_dir(),
        "Rust cannot build WebAssembly yet: run `rustup target add {TARGET}`"
    );

    // A profile of its own leaves the package's release builds alone, and keeps function names.
    let settings = ["inherits='release'", "lto=true", "codegen-units=1", "strip='debuginfo'"]
        .map(|setting| format!("profile.guest.{setting}"));
    let flags = format!("target.{TARGET}.rustflags=['-Ctarget-feature=+simd128']");
    let built = Command::new("cargo")
        .current_dir(folder)
        .args([
            "build",
            "--profile",
            "guest",
            "--target",
            TARGET,
            "--message-format",
            "json-render-diagnostics",
        ])
        .args(settings.iter().chain([&flags]).flat_map(|setting| ["--config", setting]))
        .stderr(Stdio::inherit())
        .output()
        .context(missing)?;
    ensure!(built.status.success(), "the module did not build");

    let messages = serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<serde_json::Value>()
        .flatten();
    // A workspace's other members, and dependencies, may be modules too.
    let manifest = folder.join("Cargo.toml").canonicalize()?;
    let own = messages.filter(|message| {
        let path = Path::new(message["manifest_path"].as_str().unwrap_or_default());
        let types = message["target"]["crate_types"].as_array();
        types.is_some_and(|types| types.contains(&"cdylib".into()))
            && path.canonicalize().is_ok_and(|path| path == manifest)
    });
    let files =
        own.flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
    match files
        .filter_map(|file| file.as_str().filter(|file| file.ends_with(".wasm")).map(PathBuf::from))
        .last()
    {
        Some(module) => Ok(module),
        None => bail!(
            "the package builds no module: add `crate-type = [\"cdylib\"]` under [lib] in its Cargo.toml"
        ),
    }
}
