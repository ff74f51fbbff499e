//! Limits on time: for one call, and for a tenant's share of the processors.

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until};
use wasmtime::Engine;

/// The longest that a guest holds a thread.
const TICK: Duration = Duration::from_millis(5);
/// How far a tenant that has been idle may run ahead of its share.
const BURST: Duration = Duration::from_millis(200);

/// The processor time that this thread has used.
pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Advances the engine's epoch while any guest runs, and sleeps otherwise.
pub struct Ticker {
    running: Arc<AtomicUsize>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: &Engine) -> std::io::Result<Arc<Ticker>> {
        let running = Arc::new(AtomicUsize::new(0));
        let (engine, count) = (engine.weak(), running.clone());
        let thread = thread::Builder::new().name("ticker".into()).spawn(move || {
            while let Some(engine) = engine.upgrade() {
                engine.increment_epoch();
                drop(engine);
                if count.load(SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
            }
        })?;
        Ok(Arc::new(Ticker { running, thread: thread.thread().clone() }))
    }

    fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        self.running.fetch_add(1, SeqCst);
        self.thread.unpark();
        let result = work();
        self.running.fetch_sub(1, SeqCst);
        result
    }
}

/// Notes when a call could go on, which may be long before it gets a processor.
#[derive(Default)]
pub struct Wakeup(Mutex<(Option<Instant>, Option<Waker>)>);

impl Wakeup {
    /// The guest gives way at a tick, so it could go on at once.
    pub fn give_way(&self) {
        self.0.lock().0.get_or_insert_with(Instant::now);
    }
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.give_way();
        let task = self.0.lock().1.take();
        task.into_iter().for_each(Waker::wake);
    }
}

/// Times the calls into one instance.
pub struct Stopwatch {
    ticker: Arc<Ticker>,
    pub timeout: Duration,
    pub wakeup: Arc<Wakeup>,
    /// The nanoseconds of processor time that all of a module's instances have used.
    total: Arc<AtomicU64>,
    /// The processor time of the latest call.
    pub used: Duration,
}

impl Stopwatch {
    pub fn new(ticker: Arc<Ticker>, timeout: Duration, total: Arc<AtomicU64>) -> Stopwatch {
        Stopwatch { ticker, timeout, wakeup: Arc::default(), total, used: Duration::ZERO }
    }

    /// Runs a call, unless it uses up its time. Running and sleeping count; queueing does not.
    pub async fn limit<T>(&mut self, call: impl Future<Output = T>) -> Option<T> {
        self.used = Duration::ZERO;
        let (mut call, mut alarm) = (pin!(call), pin!(None));
        let waker = Waker::from(self.wakeup.clone());
        let (mut spent, mut waiting_since) = (Duration::ZERO, None::<Instant>);
        poll_fn(|context| {
            let (woken_at, _) = std::mem::replace(
                &mut *self.wakeup.0.lock(),
                (None, Some(context.waker().clone())),
            );
            if let Some(since) = waiting_since {
                spent += woken_at.unwrap_or_else(Instant::now).duration_since(since);
            }
            let start = thread_cpu_time();
            let result =
                self.ticker.during(|| call.as_mut().poll(&mut Context::from_waker(&waker)));
            let used = thread_cpu_time() - start;
            self.total.fetch_add(used.as_nanos() as u64, Relaxed);
            self.used += used;
            spent += used;
            if result.is_ready() {
                return result.map(Some);
            } else if spent >= self.timeout {
                return Poll::Ready(None);
            }
            waiting_since = Some(Instant::now());
            if self.wakeup.0.lock().0.is_some() {
                return Poll::Pending;
            }
            alarm.set(Some(sleep(self.timeout - spent)));
            alarm.as_mut().as_pin_mut().expect("it was just set").poll(context).map(|()| None)
        })
        .await
    }
}

/// A share of the processors. Time is charged after it is used, and a debt is slept off.
pub struct CpuMeter {
    cores: f64,
    /// When the share will have covered all that has been charged.
    paid_at: Mutex<Instant>,
    total: AtomicU64,
}

impl CpuMeter {
    pub fn new(cores: f64) -> CpuMeter {
        CpuMeter {
            cores: cores.max(0.001),
            paid_at: Mutex::new(Instant::now()),
            total: AtomicU64::new(0),
        }
    }

    pub fn charge(&self, used: Duration) {
        self.total.fetch_add(used.as_nanos() as u64, Relaxed);
        let mut paid_at = self.paid_at.lock();
        *paid_at = Instant::now().max(*paid_at) + used.div_f64(self.cores);
    }

    /// All that has been charged.
    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.total.load(Relaxed))
    }

    /// When work may go on, if not now.
    fn paused_until(&self) -> Option<Instant> {
        self.paid_at.lock().checked_sub(BURST).filter(|until| *until > Instant::now())
    }

    /// Runs a future within the share.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let mut pause = pin!(None);
        poll_fn(|context| {
            if let Some(until) = self.paused_until() {
                pause.set(Some(sleep_until(until)));
                std::task::ready!(
                    pause.as_mut().as_pin_mut().expect("it was just set").poll(context)
                );
            }
            let start = thread_cpu_time();
            let result = work.as_mut().poll(context);
            self.charge(thread_cpu_time() - start);
            result
        })
        .await
    }
}
