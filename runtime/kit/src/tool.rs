//! Installs and runs other people's programs.

use anyhow::{Context, Result, anyhow, ensure};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The private folder that tools, SDKs and their caches are kept in.
pub fn cache() -> Result<PathBuf> {
    Ok(weir_sandbox::cache_folder("tools", None)?.canonicalize()?)
}

/// Waits until no other process holds this name. It is held until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let path = cache()?.join(format!("{name}.lock"));
    let locked = File::create(&path).and_then(|file| file.lock().map(|()| file));
    locked.with_context(|| format!("cannot lock {}", path.display()))
}

/// The folder of this name in the cache, which `fill` has filled, now or earlier.
///
/// `fill` gets an empty folder at its final path, since virtual environments cannot be moved. One
/// process fills it while the others wait, and what an interrupted one left is thrown away.
pub fn once(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache()?.join(name);
    let complete = folder.join(".complete");
    let _lock = lock(name)?;
    if !complete.exists() {
        let cleared = if folder.exists() { fs::remove_dir_all(&folder) } else { Ok(()) };
        cleared
            .and_then(|()| fs::create_dir(&folder))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        fill(&folder)?;
        File::create(complete)?;
    }
    Ok(folder)
}

/// [`once`], for a download that is worth a word. The name must hold the tool's pinned version.
pub fn install(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    once(name, |folder| {
        tracing::info!("installing {name}, which is needed only once");
        fill(folder).with_context(|| format!("cannot install {name}"))
    })
}

/// Runs a command that shows that a language is there, and returns what it printed. `advice` names
/// the one thing to install if it is not.
pub fn require(command: &mut Command, advice: &str) -> Result<String> {
    output(command).map_err(|error| anyhow!("{advice}\n{error:#}"))
}

/// Runs a command quietly, and returns its standard output. An error holds all that it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let ran = command.stdin(Stdio::null()).output().map_err(|error| unstarted(command, error))?;
    let [stdout, stderr] = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let printed = format!("\n{stdout}{stderr}");
    ensure!(
        ran.status.success(),
        "{} failed ({}){}",
        name(command),
        ran.status,
        printed.trim_end()
    );
    Ok(stdout.into_owned())
}

/// Runs a command whose messages, such as a compiler's warnings, go to standard error as they come.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status();
    let status = status.map_err(|error| unstarted(command, error))?;
    ensure!(status.success(), "{} failed ({status})", name(command));
    Ok(())
}

fn name(command: &Command) -> String {
    let program = Path::new(command.get_program());
    format!("`{}`", program.file_name().unwrap_or_default().display())
}

fn unstarted(command: &Command, error: io::Error) -> anyhow::Error {
    anyhow!("cannot run {}: {error}", name(command))
}
