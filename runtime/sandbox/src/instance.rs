//! One running copy of a module. After any failure it is unusable, and is dropped.

use crate::bindings::exports::weir::plugin::delivering;
use crate::bindings::exports::weir::plugin::filtering::{Passed, Traits};
use crate::bindings::weir::plugin::types::{BatchParam, BatchResult, ConfigError};
use crate::clock::Stopwatch;
use crate::host::{Host, MOST_HANDLES};
use crate::reply::{self, OVERHEAD, TOO_LARGE};
use crate::world::{Exports, Guest};
use crate::{Environment, Module, Outcome, Retry, exec};
use bytes::Bytes;
use std::sync::Arc;
use std::time::Duration;
use wasmtime::component::ResourceTableError;
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::I32Exit;
use weir_event::{Batch, Label, text};

const LARGEST_POSITION: usize = 64 << 10;

/// Why an instance could not be started.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The module refuses the option that these keys lead to.
    #[error("{message}")]
    Config { key: Vec<String>, message: String },
    /// It is of another kind.
    #[error("{0}")]
    Unfit(String),
    #[error("the module cannot start: {0}")]
    Failed(String),
}

/// How a plain program says that it has failed.
#[derive(Debug, thiserror::Error)]
#[error("it exited with a failure")]
struct Unsuccessful;

pub struct Instance {
    pub module: Arc<Module>,
    pub traits: Traits,
    /// Whether it has had no call since `configure`.
    pub is_fresh: bool,
    /// For a source: where it goes on from.
    pub position: Option<Bytes>,
    guest: Guest,
    runner: Runner,
}

struct Runner {
    store: Store<Host>,
    stopwatch: Stopwatch,
    has_timed_out: bool,
}

impl Environment {
    fn failed(&self, account: &str) {
        self.failures.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        self.log.failure(account);
    }

    /// The most that a module may return for one step.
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
        Ok(Runner { store, stopwatch, has_timed_out: false })
    }

    /// Runs guest code within its time. A failure is logged, and returned in one line.
    async fn call<T>(
        &mut self,
        call: impl AsyncFnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, String> {
        self.store.set_epoch_deadline(1);
        let result = self.stopwatch.limit(call(&mut self.store)).await;
        self.has_timed_out = result.is_none();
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
        host.environment.failed(&format!("{reason}\n{}", backtrace.unwrap_or_default()));
        Err(reason)
    }
}

/// A trap alone says little. What the language's runtime printed just before it says why.
fn describe(error: &wasmtime::Error, stderr: &[u8]) -> String {
    let cause = error.root_cause().to_string();
    // wasmtime gives some errors no type that can be named.
    let cause = if error.is::<I32Exit>() {
        "it called exit".into()
    } else if error.is::<Trap>() || error.is::<Unsuccessful>() {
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

async fn configure(
    guest: &Guest,
    store: &mut Store<Host>,
    config: &[u8],
    position: Option<&[u8]>,
) -> wasmtime::Result<Result<Traits, ConfigError>> {
    let alone = |()| Traits { stateless: false, tick_milliseconds: None };
    Ok(match guest {
        Guest::Filter(guest) => guest.call_configure(store, config).await?,
        Guest::Output(guest) => guest.call_configure(store, config).await?.map(alone),
        Guest::Source(guest) => guest.call_configure(store, config, position).await?.map(alone),
        Guest::Command(_) => Ok(Traits { stateless: true, tick_milliseconds: None }),
    })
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
        let exports = Exports::find(module, environment.world).map_err(StartError::Unfit)?;
        let mut runner = Runner::new(module, environment, muted)
            .map_err(|error| StartError::Failed(format!("{error:#}")))?;
        let position = environment.position.lock().clone();
        let started = runner.call(async |store| {
            let guest = exports.instantiate(module, store).await?;
            let traits = configure(&guest, store, &environment.config, position.as_deref()).await?;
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
        runner.store.data().gate.open();
        Ok(Instance { module: module.clone(), traits, is_fresh: true, position, guest, runner })
    }

    /// Filters batches, of which a plain program takes one. The reply may take up to `room` bytes.
    pub async fn process(&mut self, batches: &[Batch], room: usize) -> Result<Outcome, String> {
        let input = self.begin(batches);
        let Guest::Filter(guest) = &self.guest else { return self.run(&batches[0], room).await };
        let mut reply =
            self.runner.call(async |store| guest.call_process(store, &input).await).await?;
        let made = self.runner.store.data_mut().text.close().passed.into_iter();
        reply.passed.extend(made.map(|(batch, tag, entries)| Passed { batch, tag, entries }));
        self.checked(Outcome::of_call(reply, batches, self.environment().limits, room))
    }

    async fn run(&mut self, batch: &Batch, room: usize) -> Result<Outcome, String> {
        let Guest::Command(guest) = &self.guest else { unreachable!("it is used as a filter") };
        self.runner.store.data().pipes.feed(exec::input(batch, &self.environment().exec));
        let run = self.runner.call(async |store| match guest.call_run(store).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(())) => Err(Unsuccessful.into()),
            Err(error) => match error.downcast_ref() {
                Some(I32Exit(0)) => Ok(()),
                Some(I32Exit(_)) => Err(Unsuccessful.into()),
                None => Err(error),
            },
        });
        let (result, output) = (run.await, self.runner.store.data().pipes.output());
        // Whatever it did about the full pipe, that is the cause.
        let output = self.checked(output.ok_or(TOO_LARGE.into()))?;
        result?;
        let Environment { exec, limits, .. } = self.environment();
        let results = exec::results(&output, batch, exec, *limits, room / OVERHEAD);
        self.checked(results.and_then(|passed| Outcome::of_program(passed, room)))
    }

    /// Calls a filter's `tick`. Its events get this label, with their own tags.
    pub async fn tick(&mut self, last: bool, label: &Label) -> Result<Outcome, String> {
        self.begin(&[]);
        let Guest::Filter(guest) = &self.guest else { return Ok(Outcome::default()) };
        let batches = self.runner.call(async |store| guest.call_tick(store, last).await).await?;
        let made = self.runner.store.data_mut().text.close();
        self.emitted(batches, made.emitted, label)
    }

    /// Offers batches to an output.
    pub async fn deliver(&mut self, batches: &[Batch]) -> Result<Result<Outcome, Retry>, String> {
        let input = self.begin(batches);
        let Guest::Output(guest) = &self.guest else { unreachable!("it is used as an output") };
        let answer =
            self.runner.call(async |store| guest.call_deliver(store, &input).await).await?;
        self.runner.store.data_mut().text.close();
        match answer {
            delivering::Outcome::Delivered => Ok(Ok(Outcome::default())),
            delivering::Outcome::Refused(refused) => {
                self.checked(Outcome::of_refusals(refused, Vec::new(), batches)).map(Ok)
            }
            delivering::Outcome::Retry(retry) => Ok(Err(Retry {
                reason: reply::reason(&retry.reason),
                after: retry.after_milliseconds.map(|millis| Duration::from_millis(millis.into())),
            })),
        }
    }

    /// Polls a source, and moves its position. Also returns the delay that it asks for.
    pub async fn poll(&mut self, label: &Label) -> Result<(Outcome, Duration), String> {
        self.begin(&[]);
        let Guest::Source(guest) = &self.guest else { unreachable!("it is used as a source") };
        let polled = self.runner.call(async |store| guest.call_poll(store).await).await?;
        let made = self.runner.store.data_mut().text.close();
        let polled = polled.map_err(|words| reply::reason(&words))?;
        if let Some(position) = made.position.or(polled.position) {
            let fitting = Some(position).filter(|position| position.len() <= LARGEST_POSITION);
            let position =
                self.checked(fitting.ok_or("its position is larger than 64 KiB".into()))?;
            self.position = Some(position.into());
        }
        let delay = Duration::from_millis(polled.delay_milliseconds.into());
        Ok((self.emitted(polled.batches, made.emitted, label)?, delay))
    }

    /// Starts a call on these batches, and returns them as the guest takes them.
    fn begin<'a>(&mut self, batches: &'a [Batch]) -> Vec<BatchParam<'a>> {
        self.is_fresh = false;
        self.runner.store.data_mut().text.open(batches);
        batches
            .iter()
            .map(|batch| BatchParam { tag: &batch.label.tag, entries: batch.bytes() })
            .collect()
    }

    fn emitted(
        &self,
        mut batches: Vec<BatchResult>,
        from_text: Vec<(String, Vec<u8>)>,
        label: &Label,
    ) -> Result<Outcome, String> {
        batches.extend(from_text.into_iter().map(|(tag, entries)| BatchResult { tag, entries }));
        let (limits, room) = (self.environment().limits, self.environment().largest_output());
        self.checked(Outcome::of_emitted(batches, label, limits, room))
    }

    /// The processor time of its latest call.
    pub fn latest_cost(&self) -> Duration {
        self.runner.stopwatch.used
    }

    pub fn has_timed_out(&self) -> bool {
        self.runner.has_timed_out
    }

    pub fn keep_metrics(&mut self) {
        self.runner.store.data_mut().keep_metrics();
    }

    pub async fn shut_down(mut self) {
        self.runner.store.data_mut().may_change_state = false;
        let call = self.runner.call(async |store| match &self.guest {
            Guest::Filter(guest) => guest.call_shutdown(store).await,
            Guest::Output(guest) => guest.call_shutdown(store).await,
            Guest::Source(guest) => guest.call_shutdown(store).await,
            Guest::Command(_) => Ok(()),
        });
        let _ = call.await;
    }

    fn environment(&self) -> &Environment {
        &self.runner.store.data().environment
    }

    fn checked<T>(&self, outcome: Result<T, String>) -> Result<T, String> {
        let outcome =
            outcome.map_err(|why| format!("its reply is not valid: {}", text::printable(&why)));
        outcome.inspect_err(|reason| self.environment().failed(reason))
    }
}
