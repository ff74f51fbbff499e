//! Python: componentize-py snapshots CPython once it has imported the module.

use crate::job::read;
use crate::{Job, Language, sdk, tool};
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::process::Command;

pub static LANGUAGE: Language = Language {
    name: "python",
    extensions: &["py"],
    manifests: &["pyproject.toml", "requirements.txt"],
    build,
};

const COMPONENTIZE: &str = "0.25.1";

fn build(job: &Job) -> Result<Vec<u8>> {
    tool::require(
        python().args(["-c", "import tomllib, pip"]),
        "Python 3.11 or later is needed, with pip: install it from https://www.python.org",
    )?;
    let main = match job.command {
        true => super::script::main_file(job, &["main", "__main__"], "__main__")?,
        false => super::script::main_file(job, &["main"], "@weir.")?,
    };
    let kind = job.find_kind(|text, kind| {
        let decorators = text.lines().filter_map(|line| line.strip_prefix('@'));
        decorators
            .map(|rest| rest.trim_start_matches("weir."))
            .any(|it| it.starts_with(kind.name()))
    })?;
    let tools = tool::install(&format!("componentize-py-{COMPONENTIZE}"), |folder| {
        tool::output(pip(folder).arg(format!("componentize-py=={COMPONENTIZE}"))).map(drop)
    })?;

    // componentize-py may write beside what it imports, so it is given copies.
    let [app, runtime, packages, environment] =
        ["app", "runtime", "packages", "env"].map(|name| job.scratch.join(name));
    copy(main.parent().unwrap_or(&job.folder), &app, job.file.is_some())?;
    copy(&job.sdk.join("entry"), &runtime, false)?;
    copy(&job.sdk.join("weir"), &runtime.join("weir"), false)?;
    // JSON's strings are Python's too.
    let stem = serde_json::to_string(&main.file_stem().unwrap_or_default().to_string_lossy())?;
    let settings = format!("MAIN = {stem}\nKIND = \"{kind}\"\n");
    sdk::write(&app.join("weir_settings.py"), settings.as_bytes())?;
    install_dependencies(job, &main, &packages)?;

    let (wit, world, entry) = match job.command {
        true => (runtime.join("wit"), "program".into(), "weir_command"),
        false => (job.wit.clone(), format!("text-{kind}"), "weir_module"),
    };
    let module = job.scratch.join("module.wasm");
    let mut componentize = python();
    // Without an empty environment, it would take packages from the machine's.
    fs::create_dir_all(environment.join("lib/site-packages"))?;
    componentize.env("PYTHONPATH", &tools).env("VIRTUAL_ENV", &environment);
    componentize.current_dir(&job.scratch).arg(tools.join("bin/componentize-py"));
    componentize.args(["--quiet", "-w", &world, "-d"]).arg(wit).args(["componentize", entry]);
    tool::output(
        componentize.args(["-p", "runtime", "-p", "app", "-p", "packages", "-o"]).arg(&module),
    )?;
    read(&module)
}

fn python() -> Command {
    Command::new("python3")
}

fn pip(target: &Path) -> Command {
    let mut pip = python();
    pip.args(["-m", "pip", "install", "--disable-pip-version-check", "--no-compile", "--target"]);
    pip.arg(target);
    pip
}

/// Installs what the script's own comment, pyproject.toml and requirements.txt ask for.
fn install_dependencies(job: &Job, main: &Path, target: &Path) -> Result<()> {
    fs::create_dir_all(target)?;
    let beside =
        |name| Some(job.folder.join(name)).filter(|path| path.is_file() && job.file.is_none());
    let mut list = python();
    list.arg(job.sdk.join("entry/requirements.py")).arg(main).args(beside("pyproject.toml"));
    let (listed, file) = (tool::output(&mut list)?, beside("requirements.txt"));
    if listed.trim().is_empty() && file.is_none() {
        return Ok(());
    }
    let own = job.scratch.join("requirements.txt");
    sdk::write(&own, listed.as_bytes())?;
    let mut pip = pip(target);
    for file in file.iter().chain([&own]) {
        pip.arg("-r").arg(file);
    }
    tool::output(pip.current_dir(&job.folder)).context("cannot install its dependencies")?;
    remove_native_code(target)
}

/// What was built for this machine cannot run in a module. Many packages then fall back to Python.
fn remove_native_code(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            remove_native_code(&path)?;
        } else if path.extension().is_some_and(|extension| extension == "so") {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Copies a module's folder. The folder of a single file may hold anything, so from there only
/// `code` is taken: Python files and packages.
fn copy(from: &Path, to: &Path, code: bool) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        let is_left_out = name.as_encoded_bytes().starts_with(b".")
            || name == "__pycache__"
            || path.extension().is_some_and(|extension| extension == "wasm")
            || path.join("pyvenv.cfg").exists()
            || to.starts_with(&path)
            // A link to a folder above would never end.
            || path.is_symlink() && path.canonicalize().is_ok_and(|it| from.starts_with(it));
        if is_left_out {
            continue;
        } else if path.is_dir() && (!code || path.join("__init__.py").exists()) {
            copy(&path, &to.join(name), false)?;
        } else if path.is_file() && (!code || path.extension().is_some_and(|it| it == "py")) {
            fs::copy(&path, to.join(name))
                .with_context(|| format!("cannot read {}", path.display()))?;
        }
    }
    Ok(())
}
