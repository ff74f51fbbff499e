//! What an instance can reach: weir's imports, and WASI with nothing granted by default.

use crate::bindings::weir::plugin::{host, state, types};
use crate::exec::Pipes;
use crate::http::{Requests, Servers};
use crate::memory::Limiter;
use crate::metrics::{Change, Changes, Metrics};
use crate::network::{Gate, Peers, Resolver};
use crate::{Level, MemoryPool, ModuleLog, ModuleState, World};
use bytes::Bytes;
use parking_lot::Mutex;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use wasmtime::component::ResourceTable;
use wasmtime::error::Context;
use wasmtime_wasi::cli::{AsyncStdoutStream, IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};
use wasmtime_wasi::sockets::WasiSocketsCtxView;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};
use weir_config::{ExecSettings, SandboxSettings};
use weir_event::Limits;

/// Each handle may be an open file, where a folder is granted.
pub const MOST_HANDLES: usize = 256;
const LARGEST_WRITE: usize = 64 << 10;
/// How much of a line, and of a call's standard error, is held.
const HELD: usize = 1024;

/// All that one use of a module has, whichever version or instance runs.
pub struct Environment {
    pub world: World,
    pub settings: SandboxSettings,
    /// The msgpack map for `configure`.
    pub config: Vec<u8>,
    /// For a plain program.
    pub exec: ExecSettings,
    pub limits: Limits,
    pub memory: Arc<MemoryPool>,
    pub state: Mutex<ModuleState>,
    /// For a source: the one that its latest events came with.
    pub position: Mutex<Option<Bytes>>,
    pub log: Arc<ModuleLog>,
    pub metrics: Metrics,
    /// The nanoseconds of processor time that its calls have used.
    pub cpu_nanos: Arc<AtomicU64>,
    /// How many of its calls have trapped, timed out or given a bad reply.
    pub failures: AtomicU64,
    pub(crate) servers: Arc<Servers>,
    /// A trial has no network. This notes that it has asked for something that it is granted.
    pub(crate) trial: Option<Arc<AtomicBool>>,
}

impl Environment {
    /// An environment with no state, in which nothing has run. The log's lines go by `id`.
    pub fn new(
        id: &str,
        world: World,
        settings: SandboxSettings,
        config: Vec<u8>,
        limits: Limits,
    ) -> weir_config::Result<Environment> {
        Ok(Environment {
            servers: Servers::new(&settings.allow_http)?.into(),
            world,
            settings,
            config,
            exec: ExecSettings::default(),
            limits,
            memory: MemoryPool::new(u64::MAX),
            state: Mutex::default(),
            position: Mutex::default(),
            log: ModuleLog::new(id.into(), false).into(),
            metrics: Metrics::default(),
            cpu_nanos: Arc::default(),
            failures: AtomicU64::default(),
            trial: None,
        })
    }

    /// One that starts out as this is, but shares nothing with it and reaches nothing outside.
    pub(crate) fn for_trial(&self) -> Environment {
        Environment {
            world: self.world,
            settings: SandboxSettings { allow_stdout: false, ..self.settings.clone() },
            config: self.config.clone(),
            exec: self.exec.clone(),
            limits: self.limits,
            // The version in use may hold all of its tenant's memory, and must still be replaceable.
            memory: MemoryPool::new(self.memory.limit()),
            state: self.state.lock().clone().into(),
            position: self.position.lock().clone().into(),
            log: ModuleLog::new("trial".into(), false).into(),
            metrics: Metrics::default(),
            cpu_nanos: Arc::default(),
            failures: AtomicU64::default(),
            servers: self.servers.clone(),
            trial: Some(Arc::default()),
        }
    }
}

pub struct Host {
    pub environment: Arc<Environment>,
    pub limiter: Limiter,
    pub may_change_state: bool,
    pub streams: [LogStream; 2],
    pub gate: Gate,
    pub pipes: Pipes,
    pub text: crate::text::Call,
    pub requests: Requests,
    http: WasiHttpCtx,
    log: Arc<ModuleLog>,
    metrics: Changes,
    peers: Peers,
    wasi: WasiCtx,
    table: ResourceTable,
}

impl Host {
    /// Nothing that a `muted` instance logs or prints is shown.
    pub fn new(environment: &Arc<Environment>, muted: bool) -> wasmtime::Result<Host> {
        let settings = &environment.settings;
        let log = match muted {
            true => Arc::new(ModuleLog::new(String::new(), false)),
            false => environment.log.clone(),
        };
        let streams = [Level::Info, Level::Warn].map(|level| LogStream {
            log: log.clone(),
            level,
            held: Arc::default(),
        });
        let mut wasi = WasiCtx::builder();
        let gate = Gate::new(environment.trial.clone());
        let peers = Peers::grant(&settings.allow_tcp, &gate, &mut wasi);
        wasi.max_random_size(LARGEST_WRITE as u64);
        wasi.envs(&settings.env).stdout(streams[0].clone()).stderr(streams[1].clone());
        if settings.allow_stdout && !muted {
            wasi.stdout(AsyncStdoutStream::new(LARGEST_WRITE, tokio::io::stdout()));
        }
        let pipes = Pipes::new(environment.largest_output());
        if environment.world == World::Command {
            pipes.connect(wasi.arg("program").args(&environment.exec.arguments));
        }
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(LARGEST_WRITE);
        for (name, folder) in &settings.readable {
            // Guests compare the text, so `./a/` would not be found as `a`.
            let parts = Path::new(name).components().filter(|part| *part != Component::CurDir);
            let name = parts.collect::<PathBuf>().to_string_lossy().into_owned();
            wasi.preopened_dir(
                folder,
                if name.is_empty() { "." } else { &name },
                FsPerms::ReadOnly,
            )
            .with_context(|| format!("cannot open {}", folder.display()))?;
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_HANDLES);
        let limiter = Limiter::new(settings.memory, environment.memory.clone());
        Ok(Host {
            environment: environment.clone(),
            limiter,
            may_change_state: false,
            streams,
            requests: Requests::new(environment, gate.clone(), log.clone()),
            gate,
            pipes,
            text: Default::default(),
            http,
            log,
            metrics: Changes::default(),
            peers,
            wasi: wasi.build(),
            table,
        })
    }

    pub fn resolver(&mut self) -> Resolver<'_> {
        let wasi = WasiSocketsCtxView { ctx: self.wasi.sockets(), table: &mut self.table };
        Resolver { peers: &mut self.peers, wasi }
    }

    fn metric(&mut self, name: String, change: impl FnOnce(&mut Change)) {
        self.metrics.of(name).map_or_else(|why| self.log.write(Level::Warn, why), change);
    }

    /// Lets what has been counted so far take effect.
    pub fn keep_metrics(&mut self) {
        if let Err(why) = self.environment.metrics.apply(std::mem::take(&mut self.metrics)) {
            self.log.write(Level::Warn, why);
        }
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Host {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.requests, ctx: &mut self.http, table: &mut self.table }
    }
}

impl types::Host for Host {}

impl host::Host for Host {
    fn node(&mut self) -> host::NodeInfo {
        crate::node_info::NODE.clone()
    }

    fn log(&mut self, level: host::Level, message: String) {
        let level = match level {
            host::Level::Debug => Level::Debug,
            host::Level::Info => Level::Info,
            host::Level::Warn => Level::Warn,
            host::Level::Error => Level::Error,
        };
        self.log.write(level, &message);
    }

    fn count(&mut self, name: String, amount: u64) {
        self.metric(name, |change| change.add += amount as f64);
    }

    fn gauge(&mut self, name: String, value: f64) {
        self.metric(name, |change| *change = Change { set: Some(value), add: 0.0 });
    }
}

impl state::Host for Host {
    fn get(&mut self, key: Vec<u8>) -> Option<Vec<u8>> {
        self.environment.state.lock().get(&key).map(|value| value.to_vec())
    }

    fn set(&mut self, key: Vec<u8>, value: Vec<u8>) -> Result<(), String> {
        let limit = self.environment.settings.max_state;
        if !self.may_change_state {
            Err("state cannot be changed in configure or shutdown, or by a stateless module".into())
        } else if !self.environment.state.lock().change(key.into(), Some(value.into()), limit) {
            Err(format!("the module's state would be larger than its max-state of {limit} bytes"))
        } else {
            Ok(())
        }
    }

    fn delete(&mut self, key: Vec<u8>) {
        if self.may_change_state {
            self.environment.state.lock().change(key.into(), None, 0);
        }
    }

    fn scan(&mut self, start: Vec<u8>, limit: u32) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.environment.state.lock().scan(&start, limit as usize)
    }
}

#[derive(Default)]
struct Held {
    line: Vec<u8>,
    /// The end of what the current call has written.
    latest: Vec<u8>,
}

/// A standard stream that goes to the module's log.
#[derive(Clone)]
pub struct LogStream {
    log: Arc<ModuleLog>,
    level: Level,
    held: Arc<Mutex<Held>>,
}

impl LogStream {
    /// Logs any unfinished line, and returns the last that the call wrote.
    pub fn end_call(&self) -> Vec<u8> {
        let mut held = self.held.lock();
        if !held.line.is_empty() {
            self.log.write(self.level, &String::from_utf8_lossy(&std::mem::take(&mut held.line)));
        }
        std::mem::take(&mut held.latest)
    }
}

impl OutputStream for LogStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let held = &mut *self.held.lock();
        held.latest.extend_from_slice(&bytes[bytes.len().saturating_sub(HELD)..]);
        held.latest.drain(..held.latest.len().saturating_sub(HELD));
        for piece in bytes.split_inclusive(|&byte| byte == b'\n').take(LARGEST_WRITE) {
            held.line.extend(piece.iter().take((HELD + 1).saturating_sub(held.line.len())));
            if piece.ends_with(b"\n") {
                self.log.write(self.level, &String::from_utf8_lossy(&held.line));
                held.line.clear();
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(LARGEST_WRITE)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for LogStream {
    async fn ready(&mut self) {}
}

impl IsTerminal for LogStream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for LogStream {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}
