//! What all of a tenant's stages share.

use crate::api::Refusal;
use crate::node::Node;
use parking_lot::Mutex;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use weir_sandbox::{CpuMeter, MemoryPool, thread_cpu_time};

pub struct Tenant {
    pub limits: weir_config::Tenant,
    /// Everything is charged to this, and its events wait for it.
    pub meter: CpuMeter,
    pub memory: Arc<MemoryPool>,
    /// Its calls to the admin API, and its pushes, each wait only for their own kind. A module that
    /// keeps `meter` in debt for ever can then still be looked at and replaced.
    calls: CpuMeter,
    changes_paid_at: Mutex<Instant>,
    /// Held during a push or a rollback with its token.
    changing: tokio::sync::Mutex<()>,
}

/// What a tenant's `disk` is divided among.
#[derive(Clone, Copy)]
pub enum Share {
    Queue,
    Modules,
    Outputs,
    DeadLetters,
    State,
}

impl Tenant {
    pub fn new(limits: &weir_config::Tenant) -> Arc<Tenant> {
        Arc::new(Tenant {
            limits: limits.clone(),
            meter: CpuMeter::new(limits.cpu),
            memory: MemoryPool::new(limits.memory),
            calls: CpuMeter::new(limits.cpu),
            changes_paid_at: Mutex::new(Instant::now()),
            changing: Default::default(),
        })
    }

    /// The bytes that each of that many holders of a share may have.
    pub fn disk(&self, share: Share, holders: usize) -> u64 {
        let eighths = match share {
            Share::Queue => 3,
            Share::Modules => 2,
            Share::Outputs | Share::DeadLetters | Share::State => 1,
        };
        (self.limits.disk / 8 * eighths / holders.max(1) as u64).max(1)
    }

    /// The state that each of that many modules may have. It is in memory as well as on disk.
    pub fn max_state(&self, modules: usize) -> u64 {
        self.disk(Share::State, modules).min(self.limits.memory / 8 / modules.max(1) as u64)
    }

    /// How long it takes until its pushes and rollbacks are paid for.
    pub fn debt(&self) -> Duration {
        self.changes_paid_at.lock().saturating_duration_since(Instant::now())
    }
}

impl Node {
    pub fn tenant(&self, name: &str) -> Result<Arc<Tenant>, Refusal> {
        let graph = self.graph();
        let blocks = graph.blocks.iter().map(|&index| &graph.members[index]);
        blocks
            .filter_map(|block| block.tenant.as_ref())
            .find(|tenant| tenant.limits.name == name)
            .cloned()
            .ok_or_else(|| Refusal::new(404, format!("the configuration has no tenant `{name}`")))
    }
}

/// The processor time of one change of a module. Its tenant is charged when this is dropped.
pub struct Bill<'a> {
    /// It counts, and never pauses.
    pub meter: CpuMeter,
    tenant: Option<&'a Tenant>,
    _turn: Option<tokio::sync::MutexGuard<'a, ()>>,
}

impl<'a> Bill<'a> {
    /// For a change that the operator or the node makes, which does not wait.
    pub fn new(tenant: Option<&'a Tenant>) -> Bill<'a> {
        Bill { meter: CpuMeter::new(f64::MAX), tenant, _turn: None }
    }

    /// For a change that the tenant makes, once its earlier ones are over and paid for.
    pub async fn in_turn(tenant: &'a Tenant) -> Bill<'a> {
        let mut bill = Bill::new(Some(tenant));
        bill._turn = Some(tenant.changing.lock().await);
        sleep(tenant.debt()).await;
        bill
    }

    /// Runs work on a thread that may block.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let timed = || {
            let (start, result) = (thread_cpu_time(), work());
            (result, thread_cpu_time() - start)
        };
        // The task is cancelled only when the runtime ends.
        let Ok((result, used)) = tokio::task::spawn_blocking(timed).await else {
            return std::future::pending().await;
        };
        self.meter.charge(used);
        result
    }
}

impl Drop for Bill<'_> {
    fn drop(&mut self) {
        let Some(tenant) = self.tenant else { return };
        let (used, mut paid_at) = (self.meter.total(), tenant.changes_paid_at.lock());
        tenant.meter.charge(used);
        *paid_at = Instant::now().max(*paid_at) + used.div_f64(tenant.limits.cpu.max(0.001));
    }
}

/// Does the work of a call to the admin API, at the cost of the tenant whose token made it.
pub async fn attend<T>(payer: Option<Arc<Tenant>>, work: impl Future<Output = T>) -> T {
    let Some(tenant) = payer else { return work.await };
    let mut work = pin!(work);
    let charged = poll_fn(|context| {
        let (start, result) = (thread_cpu_time(), work.as_mut().poll(context));
        tenant.meter.charge(thread_cpu_time() - start);
        result
    });
    tenant.calls.run(charged).await
}

/// Runs work within its tenant's share of the processors, if it has a tenant.
pub async fn metered<T>(tenant: Option<&Arc<Tenant>>, work: impl Future<Output = T>) -> T {
    match tenant {
        Some(tenant) => tenant.meter.run(work).await,
        None => work.await,
    }
}
