//! C, with the Clang and the WASI libc that Zig ships.

use super::bindings::Worlds;
use crate::job::read;
use crate::{Job, Kind, Language, sdk, tool};
use anyhow::{Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use wit_bindgen_c::Opts;

/// Clang's tools read the same file, so an editor sees the module as the build does.
const FLAGS: &str = "compile_flags.txt";
const ZIG: &str = "0.15.2";

pub static LANGUAGE: Language = Language { name: "c", extensions: &["c"], manifests: &[], build };

fn build(job: &Job) -> Result<Vec<u8>> {
    let sources = job.sources();
    ensure!(!sources.is_empty(), "there is no .c file in the folder or in its src");
    let flags = job.folder.join(FLAGS);
    let flags = if flags.is_file() { read(&flags)? } else { Vec::new() };
    let flags = String::from_utf8_lossy(&flags);
    if flags.contains(".weir/guest-sdk/c") {
        job.copy_sdk()?;
    }
    let flags = flags.trim_start_matches('\u{feff}').lines().map(str::trim);

    let zig = install_zig()?;
    let out = job.scratch.join("module.wasm");
    let mut build = compiler(&zig);
    build.current_dir(&job.folder).arg("-I").arg(job.sdk.join("include"));
    build.args(flags.filter(|flag| !flag.is_empty())).args(&sources).arg("-o").arg(&out);
    // Zig's own 16 MiB would count against the memory of each instance.
    build.arg("-Wl,-z,stack-size=1048576");
    if job.command {
        tool::run(&mut build)?;
        return Ok(without_dwarf(&read(&out)?));
    }
    let declares = |text: &str, kind: Kind| {
        let name = format!("WEIR_{}", kind.name().to_uppercase());
        text.split(&name).skip(1).any(|rest| rest.trim_start().starts_with('('))
    };
    let (kind, worlds) = (job.find_kind(declares)?, Worlds::new(job)?);
    // Otherwise the linker would name a symbol that the user has never seen.
    let texts: Vec<_> = sources.iter().map(|file| read(file)).collect::<Result<_>>()?;
    ensure!(
        job.kind.is_some() || texts.iter().any(|it| declares(&String::from_utf8_lossy(it), kind)),
        "it has no WEIR_FILTER, WEIR_OUTPUT or WEIR_SOURCE; for a plain program, use --command"
    );
    tool::run(build.arg("-mexec-model=reactor").args(compiled_sdk(job, &worlds, kind, &zig)?))?;
    worlds.component(without_dwarf(&read(&out)?), kind)
}

fn install_zig() -> Result<PathBuf> {
    tool::install(&format!("ziglang-{ZIG}"), |folder| {
        let pip = || {
            let mut command = Command::new("python3");
            command.current_dir(folder).args(["-m", "pip"]);
            command
        };
        let advice = "pip is needed to download the C compiler: install Python 3 with pip";
        tool::require(pip().arg("--version"), advice)?;
        let flags = ["install", "--only-binary=:all:", "--no-compile", "--no-user", "--target"];
        tool::output(pip().args(flags).arg(folder).arg(format!("ziglang=={ZIG}"))).map(drop)
    })
}

fn compiler(zig: &Path) -> Command {
    let mut command = Command::new(zig.join("ziglang/zig"));
    command
        .env("ZIG_GLOBAL_CACHE_DIR", zig.join("cache"))
        .env("ZIG_LOCAL_CACHE_DIR", zig.join("cache"));
    // When it optimises, Zig would also turn `assert` off, and drop the names that a backtrace shows.
    command.args([
        "cc",
        "-target",
        "wasm32-wasi",
        "-O2",
        "-UNDEBUG",
        "-g",
        "-mcpu=lime1+simd128+bulk_memory",
    ]);
    command
}

/// The objects of the SDK and its bindings for one world.
fn compiled_sdk(job: &Job, worlds: &Worlds, kind: Kind, zig: &Path) -> Result<Vec<PathBuf>> {
    let name = format!("c-sdk-{kind}-{}", Worlds::version(job, include_str!("c.rs")));
    let folder = tool::once(&name, |folder| {
        let options =
            Opts { no_object_file: true, rename_world: Some("wit".into()), ..Opts::default() };
        for (path, text) in worlds.generate(kind, options.build())? {
            sdk::write(&folder.join(path), text.as_bytes())?;
        }
        let [http, socket] = worlds.error_names()?;
        let names = format!(
            "static const char *const http_errors[] = {{{http}}};\n\
             static const char *const socket_errors[] = {{{socket}}};\n"
        );
        sdk::write(&folder.join("wit_errors.h"), names.as_bytes())?;

        let is_for_another = |name: &str| name.parse().is_ok_and(|other: Kind| other != kind);
        let own = sdk::under("guest-sdk/c/src").filter_map(|(path, _)| path.strip_suffix(".c"));
        let own = own.filter(|name| !is_for_another(name));
        let own = own.map(|name| job.sdk.join(format!("src/{name}.c")));
        tool::output(compiler(zig).current_dir(folder).args(["-c", "wit.c"]))?;
        for file in own {
            let mut compile = compiler(zig);
            compile.current_dir(folder).args(["-c", "-Wall", "-Wextra", "-Werror", "-I.", "-I"]);
            tool::output(compile.arg(job.sdk.join("include")).arg(file))?;
        }
        Ok(())
    })?;
    let files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut objects = files.collect::<Result<Vec<_>>>()?;
    objects.retain(|file| file.extension().is_some_and(|extension| extension == "o"));
    objects.sort();
    Ok(objects)
}

/// A core module without its debugging information, which is most of it and holds the build's paths.
fn without_dwarf(module: &[u8]) -> Vec<u8> {
    let mut kept = module.to_vec();
    let mut dropped = Vec::new();
    let mut start = 0;
    for payload in wasmparser::Parser::new(0).parse_all(module).flatten() {
        let Some((_, content)) = payload.as_section() else { continue };
        if matches!(&payload, wasmparser::Payload::CustomSection(it) if it.name().starts_with(".debug"))
        {
            dropped.push(start..content.end);
        }
        start = content.end;
    }
    dropped.into_iter().rev().for_each(|section| drop(kept.drain(section)));
    kept
}
