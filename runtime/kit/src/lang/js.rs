//! JavaScript and TypeScript: esbuild bundles the source, and componentize-qjs adds QuickJS.

use crate::job::read;
use crate::{Job, Language, sdk, tool};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

pub static LANGUAGE: Language = Language {
    name: "js",
    extensions: &["js", "ts", "mjs", "mts"],
    manifests: &["package.json"],
    build,
};

const ESBUILD: &str = "0.28.2";
const COMPONENTIZE: &str = "0.5.0";

fn build(job: &Job) -> Result<Vec<u8>> {
    ensure!(!job.command, "a plain program cannot be JavaScript: use the SDK, without --command");
    let is_recent = "process.exit(parseInt(process.versions.node) >= 20 ? 0 : 1)";
    tool::require(
        Command::new("node").args(["-e", is_recent]),
        "Node.js 20 or later is needed: install it from https://nodejs.org",
    )?;
    let main = super::script::main_file(job, &["main", "index"], "export default")?;
    let kind = job.find_kind(|text, kind| {
        ["weir.", "export default "].iter().any(|before| {
            ["(", "<"].iter().any(|after| text.contains(&format!("{before}{kind}{after}")))
        })
    })?;
    let name = format!("componentize-qjs-{COMPONENTIZE}-esbuild-{ESBUILD}");
    let tools = tool::install(&name, |folder| {
        sdk::write(&folder.join("package.json"), b"{}")?;
        let packages = [format!("componentize-qjs@{COMPONENTIZE}"), format!("esbuild@{ESBUILD}")];
        npm_install(folder, &packages)
    })?;
    if job.file.is_none() {
        prepare_package(job)?;
    }
    let module = job.scratch.join("module.wasm");
    let mut node = Command::new("node");
    node.arg(job.sdk.join("build.mjs")).args([&tools, &main]).arg(kind.name());
    tool::run(node.args([&job.wit, &module]))?;
    read(&module)
}

/// Makes a fresh clone buildable: the SDK that its tsconfig.json names, and its dependencies.
fn prepare_package(job: &Job) -> Result<()> {
    let settings = std::fs::read_to_string(job.folder.join("tsconfig.json")).unwrap_or_default();
    if settings.contains(sdk::COPY) {
        job.copy_sdk()?;
    }
    let path = job.folder.join("package.json");
    if !path.exists() {
        return Ok(());
    }
    let manifest = read(&path)?;
    let manifest: Value =
        serde_json::from_slice(manifest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&manifest))
            .with_context(|| format!("{} is not valid JSON", path.display()))?;
    // Whatever the user has installed, with any package manager, is left as it is.
    let is_installed = |name: &String| {
        job.folder.ancestors().any(|folder| folder.join("node_modules").join(name).exists())
    };
    if manifest["dependencies"].as_object().is_none_or(|all| all.keys().all(is_installed)) {
        return Ok(());
    }
    npm_install(&job.folder, &[])
}

/// Packages' install scripts are not run: what they build cannot be bundled.
fn npm_install(folder: &Path, packages: &[String]) -> Result<()> {
    tool::require(Command::new("npm").arg("--version"), "npm is needed: it comes with Node.js")?;
    let quiet = ["--ignore-scripts", "--no-audit", "--no-fund"];
    tool::output(
        Command::new("npm").current_dir(folder).arg("install").args(quiet).args(packages),
    )?;
    Ok(())
}
