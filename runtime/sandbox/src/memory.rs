//! Limits on memory: for one instance, and for all of a tenant's together.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use wasmtime::{ResourceLimiter, Result, bail};

/// Memory that several instances draw from.
pub struct MemoryPool {
    limit: u64,
    used: AtomicU64,
}

impl MemoryPool {
    pub fn new(limit: u64) -> Arc<MemoryPool> {
        Arc::new(MemoryPool { limit, used: AtomicU64::new(0) })
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }
}

/// Sums one instance's memories and tables. Growth past a limit traps, so that the reason is known.
pub struct Limiter {
    limit: u64,
    used: u64,
    pool: Arc<MemoryPool>,
}

impl Limiter {
    pub fn new(limit: u64, pool: Arc<MemoryPool>) -> Limiter {
        Limiter { limit, used: 0, pool }
    }

    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: u64,
    ) -> Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let more = ((desired - current) as u64).saturating_mul(unit);
        if more > self.limit - self.used {
            bail!(
                "it needs more than its {} MiB of memory",
                self.limit as f64 / f64::from(1 << 20)
            );
        }
        let take = |used: u64| used.checked_add(more).filter(|&used| used <= self.pool.limit);
        if self.pool.used.fetch_update(Relaxed, Relaxed, take).is_err() {
            bail!("it needs more memory than its tenant has left");
        }
        self.used += more;
        Ok(true)
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>() as u64)
    }

    // A language runtime with native extensions links some dozens of core modules.
    fn instances(&self) -> usize {
        128
    }

    fn tables(&self) -> usize {
        16
    }

    // Each one reserves 4 GiB of address space.
    fn memories(&self) -> usize {
        4
    }
}

impl Drop for Limiter {
    fn drop(&mut self) {
        self.pool.used.fetch_sub(self.used, Relaxed);
    }
}
