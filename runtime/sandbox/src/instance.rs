//! One running copy of a filter. After any failure it is unusable, and is dropped.

use crate::bindings::exports::weir::plugin::filtering::{Guest, Traits};
use crate::bindings::weir::plugin::types::BatchParam;
use crate::clock::Stopwatch;
use crate::host::{Host, MOST_HANDLES};
use crate::{Environment, Module, Outcome};
use std::sync::Arc;
use wasmtime::component::ResourceTableError;
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::I32Exit;
use weir_event::{Batch, Label, text};

/// Why an instance could not be started.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The module refuses the option that these keys lead to.
    #[error("{message}")]
    Config { key: Vec<String>, message: String },
    #[error("the module cannot start: {0}")]
    Failed(String),
}

pub struct Instance {
    pub module: Arc<Module>,
    pub traits: Traits,
    /// Whether it has had no call since `configure`.
    pub is_fresh: bool,
    guest: Guest,
    runner: Runner,
}

struct Runner {
    store: Store<Host>,
    stopwatch: Stopwatch,
}

impl Environment {
    /// The most that a filter may return for one step.
    pub(crate) fn largest_output(&self) -> usize {
        let memory = self.settings.memory.min(self.memory.limit());
        (memory as usize / 4).max(self.limits.entry_size() + (1 << 20))
    }
}

impl Runner {
    fn new(
        module: &Module,
        environment: &Arc<Environment>,
        muted: bool,
    ) -> wasmtime::Result<Runner> {
        let mut store = Store::new(module.pre.engine(), Host::new(environment, muted)?);
        store.limiter(|host| &mut host.limiter);
        store.set_hostcall_fuel(environment.largest_output());
        store.set_max_component_handles(MOST_HANDLES);
        let (timeout, total) = (environment.settings.timeout, environment.cpu_nanos.clone());
        let stopwatch = Stopwatch::new(module.ticker.clone(), timeout, total);
        let wakeup = stopwatch.wakeup.clone();
        store.epoch_deadline_callback(move |_| {
            wakeup.give_way();
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        Ok(Runner { store, stopwatch })
    }

    /// Runs guest code within its time. A failure is logged, and returned in one line.
    async fn call<T>(
        &mut self,
        call: impl AsyncFnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, String> {
        self.store.set_epoch_deadline(1);
        let result = self.stopwatch.limit(call(&mut self.store)).await;
        let host = self.store.data();
        let [_, stderr] = host.streams.each_ref().map(|stream| stream.end_call());
        let (reason, backtrace) = match result {
            Some(Ok(value)) => return Ok(value),
            Some(Err(error)) => (describe(&error, &stderr), error.downcast_ref().map(frames)),
            None => {
                (format!("it took longer than its timeout of {:?}", self.stopwatch.timeout), None)
            }
        };
        let reason = text::printable(&reason).into_owned();
        host.environment.log.failure(&format!("{reason}\n{}", backtrace.unwrap_or_default()));
        Err(reason)
    }
}

/// A trap alone says little. What the language's runtime printed just before it says why.
fn describe(error: &wasmtime::Error, stderr: &[u8]) -> String {
    let cause = error.root_cause().to_string();
    // wasmtime gives some errors no type that can be named.
    let cause = if error.is::<I32Exit>() {
        "it called exit".into()
    } else if error.is::<Trap>() {
        cause
    } else if matches!(error.downcast_ref(), Some(ResourceTableError::Full))
        || cause.contains("store handle limit exceeded")
    {
        return format!("it holds more than {MOST_HANDLES} files, sockets and other handles");
    } else if cause.contains("fuel allocated for hostcalls") {
        return "it handed over more data than a quarter of its memory".into();
    } else {
        return text::shortened(&cause, 500).into_owned();
    };
    let stderr = String::from_utf8_lossy(stderr);
    let last_words = stderr.rfind("panicked at").map_or(&*stderr, |at| &stderr[at..]);
    let lines =
        last_words.lines().filter(|line| !line.is_empty() && !line.starts_with("note: run with"));
    match lines.collect::<Vec<_>>().join(" ") {
        said if said.is_empty() => cause,
        said => format!("{said} ({cause})"),
    }
}

fn frames(backtrace: &WasmBacktrace) -> String {
    let mut text = String::new();
    for (depth, frame) in backtrace.frames().iter().enumerate() {
        text += &format!("  {depth}: ");
        match frame.func_name() {
            Some(name) => {
                text += &format!(
                    "{:#}\n",
                    rustc_demangle::demangle(&text::printable(&text::shortened(name, 300)))
                )
            }
            None => text += &format!("function {}\n", frame.func_index()),
        }
    }
    text
}

impl Instance {
    /// Instantiates and configures a module.
    pub async fn start(
        module: &Arc<Module>,
        environment: &Arc<Environment>,
    ) -> Result<Instance, StartError> {
        let mut instance = Instance::new(module, environment, false).await?;
        instance.keep_metrics();
        Ok(instance)
    }

    /// The same, for an instance that must leave no trace unless it fails.
    pub async fn start_muted(
        module: &Arc<Module>,
        environment: &Arc<Environment>,
    ) -> Result<Instance, StartError> {
        Instance::new(module, environment, true).await
    }

    async fn new(
        module: &Arc<Module>,
        environment: &Arc<Environment>,
        muted: bool,
    ) -> Result<Instance, StartError> {
        let mut runner = Runner::new(module, environment, muted)
            .map_err(|error| StartError::Failed(format!("{error:#}")))?;
        let started = runner.call(async |store| {
            let guest =
                module.pre.instantiate_async(&mut *store).await?.weir_plugin_filtering().clone();
            let traits = guest.call_configure(store, &environment.config).await?;
            Ok((guest, traits))
        });
        let (guest, traits) = started.await.map_err(StartError::Failed)?;
        let traits = traits.map_err(|mut refusal| {
            refusal.key.truncate(16);
            let lines: Vec<_> = refusal
                .message
                .lines()
                .take(12)
                .map(|line| text::printable(&text::shortened(line, 300)).into_owned())
                .collect();
            StartError::Config { key: refusal.key, message: lines.join("\n") }
        })?;
        runner.store.data_mut().may_change_state = !traits.stateless;
        Ok(Instance { module: module.clone(), traits, is_fresh: true, guest, runner })
    }

    /// Filters batches. The reply may take up to `room` bytes.
    pub async fn process(&mut self, batches: &[Batch], room: usize) -> Result<Outcome, String> {
        self.is_fresh = false;
        let input: Vec<_> = batches
            .iter()
            .map(|batch| BatchParam { tag: &batch.label.tag, entries: batch.bytes() })
            .collect();
        let reply =
            self.runner.call(async |store| self.guest.call_process(store, &input).await).await?;
        self.checked(Outcome::of_call(reply, batches, self.environment().limits, room))
    }

    /// Calls `tick`. Its events get this label, with their own tags.
    pub async fn tick(&mut self, last: bool, label: &Label) -> Result<Outcome, String> {
        self.is_fresh = false;
        let batches =
            self.runner.call(async |store| self.guest.call_tick(store, last).await).await?;
        let environment = self.environment();
        self.checked(Outcome::of_tick(
            batches,
            label,
            environment.limits,
            environment.largest_output(),
        ))
    }

    pub fn keep_metrics(&mut self) {
        self.runner.store.data_mut().keep_metrics();
    }

    pub async fn shut_down(mut self) {
        self.runner.store.data_mut().may_change_state = false;
        let _ = self.runner.call(async |store| self.guest.call_shutdown(store).await).await;
    }

    fn environment(&self) -> &Environment {
        &self.runner.store.data().environment
    }

    fn checked(&self, outcome: Result<Outcome, String>) -> Result<Outcome, String> {
        let outcome =
            outcome.map_err(|why| format!("its reply is not valid: {}", text::printable(&why)));
        outcome.inspect_err(|reason| self.environment().log.failure(reason))
    }
}
