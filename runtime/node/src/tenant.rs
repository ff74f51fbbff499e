//! What all of a tenant's stages share.

use std::sync::Arc;
use weir_sandbox::{CpuMeter, MemoryPool};

pub struct Tenant {
    pub limits: weir_config::Tenant,
    pub meter: CpuMeter,
    pub memory: Arc<MemoryPool>,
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
}

/// Runs work within its tenant's share of the processors, if it has a tenant.
pub async fn metered<T>(tenant: Option<&Arc<Tenant>>, work: impl Future<Output = T>) -> T {
    match tenant {
        Some(tenant) => tenant.meter.run(work).await,
        None => work.await,
    }
}
