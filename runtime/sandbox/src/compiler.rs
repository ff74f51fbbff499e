//! Compilation, in a child process: a module can be built to cost the compiler without bound.

use crate::CpuMeter;
use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wasmparser::{ElementItems, ElementKind, Parser, Payload};
use weir_event::text;

/// The hidden command of this program that must call [`serve`] with its two arguments.
pub const COMMAND: &str = "compile-module";
pub(crate) const CORE_HEADER: &[u8] = b"\0asm\x01\0\0\0";
const LARGEST_RESULT: u64 = 512 << 20;
const MOST_SLOTS: usize = 20_000;

/// What one compilation may take.
#[derive(Clone, Copy, Debug)]
pub struct CompileLimits {
    /// Of processor time.
    pub time: Duration,
    pub memory: u64,
}

/// The child's side: compiles standard input to standard output.
pub fn serve(seconds: u64, memory: u64) -> Result<()> {
    let limits = [
        (Resource::Cpu, seconds),
        (Resource::Data, memory),
        (Resource::Fsize, LARGEST_RESULT),
        (Resource::Core, 0),
    ];
    for (resource, limit) in limits {
        let limit =
            rustix::process::getrlimit(resource).maximum.map_or(limit, |most| limit.min(most));
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    }
    let _ = rustix::process::nice(10);
    // The parent takes an abort for a lack of memory.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("the compiler has failed on the module: {panic}");
        std::process::exit(1);
    }));
    let mut module = Vec::new();
    std::io::stdin().read_to_end(&mut module)?;
    let invalid = "the module is not valid WebAssembly, or is cut short";
    if module.starts_with(CORE_HEADER) {
        ensure!(
            has_start(&module).context(invalid)?,
            "this is a core WebAssembly module with no `_start`, so it is neither a component nor a program: build it with `weir build`"
        );
        crate::go_heap::move_past_adapter(&mut module).context(invalid)?;
        module = adapt(&module).context("the program is not a WASI preview 1 command")?;
    }
    let compiled = crate::engine::engine()?.precompile_component(&module);
    if compiled.as_ref().is_err_and(wasmtime::Error::is::<wasmtime::OutOfMemory>) {
        // As any other allocation does that fails, which is how the parent learns of it.
        std::process::abort();
    }
    let compiled = compiled.map_err(anyhow::Error::from).context(invalid)?;
    ensure!(
        most_slots(&module).context(invalid)? <= MOST_SLOTS,
        "the module is too large: one of its parts has more than {MOST_SLOTS} imports, globals and passive table elements"
    );
    Ok(std::io::stdout().write_all(&compiled)?)
}

fn has_start(module: &[u8]) -> wasmparser::Result<bool> {
    for payload in Parser::new(0).parse_all(module) {
        if let Payload::ExportSection(exports) = payload? {
            return Ok(exports.into_iter().flatten().any(|export| export.name == "_start"));
        }
    }
    Ok(false)
}

/// Makes a component of a preview 1 command.
fn adapt(command: &[u8]) -> Result<Vec<u8>> {
    wit_component::ComponentEncoder::default()
        .module(command)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER)?
        .encode()
}

/// The most that any core module has of what each of its instances holds outside its memories
/// and tables, where no limiter sees it.
fn most_slots(component: &[u8]) -> wasmparser::Result<usize> {
    let (mut most, mut slots) = (0, 0);
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::ModuleSection { .. } => slots = 0,
            Payload::ImportSection(imports) => slots += imports.into_imports().count(),
            Payload::GlobalSection(globals) => slots += globals.count() as usize,
            Payload::ElementSection(segments) => {
                for segment in segments {
                    let segment = segment?;
                    slots += match (segment.kind, segment.items) {
                        (ElementKind::Passive, ElementItems::Functions(items)) => 1 + items.count(),
                        (ElementKind::Passive, ElementItems::Expressions(_, items)) => {
                            1 + items.count()
                        }
                        _ => 0,
                    } as usize;
                }
            }
            _ => {}
        }
        most = most.max(slots);
    }
    Ok(most)
}

/// The parent's side. Only one may run at a time, so that the time can be told apart.
pub(crate) async fn compile(
    module: Bytes,
    out: File,
    limits: CompileLimits,
    meter: Option<&CpuMeter>,
) -> Result<()> {
    let seconds = limits.time.as_secs_f64().ceil() as u64;
    let before = children_cpu_time();
    // This path names the running program even after an upgrade has replaced its file.
    let mut child = tokio::process::Command::new("/proc/self/exe")
        .args([COMMAND, &seconds.to_string(), &limits.memory.to_string()])
        .env_clear()
        // Only what the allocator has handed out must count against the limit.
        .env("MIMALLOC_ARENA_EAGER_COMMIT", "0")
        .stdin(Stdio::piped())
        .stdout(out)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot start the compiler")?;
    // If the child stops reading, its status says why.
    let _ = child.stdin.take().expect("it is piped").write_all(&module).await;
    let output = child.wait_with_output().await?;
    if let Some(meter) = meter {
        meter.charge(children_cpu_time().saturating_sub(before));
    }
    let message = String::from_utf8_lossy(&output.stderr);
    let message = text::shortened(message.trim().trim_start_matches("error: "), 500);
    match output.status.signal().and_then(Signal::from_named_raw) {
        _ if output.status.success() => Ok(()),
        None => bail!("{}", text::printable(&message)),
        Some(Signal::XFSZ) => bail!(
            "the module is too costly to compile: its code takes more than {} MiB",
            LARGEST_RESULT >> 20
        ),
        Some(Signal::KILL | Signal::XCPU) => bail!(
            "the module is too costly to compile: it takes more than {seconds} s (compile-timeout)"
        ),
        Some(_) => bail!(
            "the module is too costly to compile: it takes more than {} MiB (compile-memory)",
            limits.memory >> 20
        ),
    }
}

fn children_cpu_time() -> Duration {
    // SAFETY: `rusage` is plain numbers, and the pointer is valid for the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    duration(usage.ru_utime) + duration(usage.ru_stime)
}
