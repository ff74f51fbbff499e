//! Go, with its own compiler and no other tool.

use super::bindings::Worlds;
use crate::job::read;
use crate::{Job, Kind, Language, sdk, tool};
use anyhow::{Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use wit_bindgen_go::{Format, Opts};

pub static LANGUAGE: Language =
    Language { name: "go", extensions: &["go"], manifests: &["go.mod"], build };

const ADVICE: &str = "Go 1.25 or later is needed: install it from https://go.dev/dl";
/// The Go package that the bindings are generated under.
const BINDINGS: &str = "weir/internal/wit";

fn go(folder: &Path) -> Command {
    let mut command = Command::new("go");
    command.current_dir(folder).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
    command
}

fn build(job: &Job) -> Result<Vec<u8>> {
    let found = tool::require(go(&job.folder).args(["env", "GOVERSION", "GOMOD"]), ADVICE)?;
    let (version, manifest) = found.split_once('\n').unwrap_or_default();
    let minor = version.split_once("go1.").map(|(_, rest)| rest.split(|c: char| !c.is_numeric()));
    let minor = minor.and_then(|mut parts| parts.next()?.parse::<u32>().ok());
    ensure!(minor.is_none_or(|minor| minor >= 25), "{ADVICE}, in place of {version}");

    // Outside any module, Go builds only files that are named, and has no go.mod to replace.
    let (folder, manifest) = match Path::new(manifest.trim_end()) {
        manifest if manifest.is_file() => (job.folder.clone(), manifest.to_owned()),
        _ => in_new_module(job)?,
    };
    let file = job.file.as_deref().and_then(Path::file_name);
    let package = Path::new(".").join(file.unwrap_or_default());
    let out = job.scratch.join("module.wasm");
    let mut build = go(&folder);
    build.args(["build", "-trimpath", "-buildvcs=false", "-o"]).arg(&out);
    if job.command {
        tool::run(build.arg(package))?;
        return read(&out);
    }

    let kind = job.find_kind(|text, kind| text.contains(&format!("\"weir/{kind}\"")))?;
    let worlds = Worlds::new(job)?;
    let text = read(&manifest)?;
    let is_root = manifest.parent() == Some(&job.folder);
    if is_root && String::from_utf8_lossy(&text).contains(".weir/guest-sdk/go") {
        job.copy_sdk()?;
    }
    // The module's own go.mod names an SDK for editors and `go test`. This one has the bindings.
    let own = job.scratch.join("build.mod");
    sdk::write(&own, &text)?;
    if let Ok(sums) = fs::read(manifest.with_extension("sum")) {
        sdk::write(&own.with_extension("sum"), &sums)?;
    }
    let replace = format!("-replace=weir={}", complete_sdk(job, &worlds)?.display());
    tool::output(go(&folder).args(["mod", "edit", "-require=weir@v0.0.0", &replace]).arg(&own))?;
    // The SDK takes the memory for the host's arguments from the runtime's own `sbrk`.
    build.args(["-buildmode=c-shared", "-ldflags=-checklinkname=0", "-mod=readonly", "-modfile"]);
    tool::run(build.arg(&own).arg(package).env("GOWORK", "off"))?;
    worlds.component(read(&out)?, kind)
}

/// Copies the sources to a module of their own, and returns its folder and its `go.mod`.
fn in_new_module(job: &Job) -> Result<(PathBuf, PathBuf)> {
    let folder = job.scratch.join("source");
    fs::create_dir(&folder)?;
    for file in job.sources() {
        sdk::write(&folder.join(file.file_name().unwrap_or_default()), &read(&file)?)?;
    }
    tool::output(go(&folder).args(["mod", "init", &format!("example/{}", job.name)]))?;
    let manifest = folder.join("go.mod");
    Ok((folder, manifest))
}

/// The SDK with the files of `_wasm` laid over it, and the bindings of all three worlds.
fn complete_sdk(job: &Job, worlds: &Worlds) -> Result<PathBuf> {
    let name = format!("go-sdk-{}", Worlds::version(job, include_str!("go.rs")));
    tool::once(&name, |root| {
        let own = sdk::under("guest-sdk/go")
            .filter(|(path, _)| !path.starts_with("_wasm/") && !path.starts_with("templates/"));
        for (path, content) in own.chain(sdk::under("guest-sdk/go/_wasm")) {
            sdk::write(&root.join(path), content)?;
        }
        for kind in Kind::ALL {
            let options =
                Opts { format: Format::False, pkg_name: Some(BINDINGS.into()), ..Opts::default() };
            for (path, text) in worlds.generate(kind, options.build())? {
                let (path, text) = fit(kind, &path, &text);
                sdk::write(&root.join(path), text.as_bytes())?;
            }
        }
        let [http, socket] = worlds.error_names()?;
        let names = format!(
            "package network\nvar httpErrors = []string{{{http}}}\nvar socketErrors = []string{{{socket}}}\n"
        );
        sdk::write(&root.join("network/errors.go"), names.as_bytes())
    })
}

/// Gives a generated file its place in the SDK.
///
/// The SDK's `abi` takes the place of the generator's support module, so that a build downloads
/// nothing. A world's exports join the package of that name, and call its variable `exports`: to
/// import the package is to export the world.
fn fit(kind: Kind, path: &str, text: &str) -> (String, String) {
    let text = text
        .replace("go.bytecodealliance.org/pkg/wit/runtime", "weir/internal/abi")
        .replace("go.bytecodealliance.org/pkg/wit/types", "weir/internal/abi");
    if !path.starts_with("wit_exports/") {
        return (format!("internal/wit/{path}"), text);
    }
    let package = match kind {
        Kind::Filter => "export_weir_plugin_filtering",
        Kind::Output => "export_weir_plugin_delivering",
        Kind::Source => "export_weir_plugin_polling",
    };
    let text = text
        .replace("package wit_exports", &format!("package {kind}"))
        .replace(&format!("\"{BINDINGS}/{package}\""), "")
        .replace(&format!("{package}."), "exports.");
    (format!("{kind}/exports.go"), text)
}
