//! A member's running module, and how its state passes to the one that a reload puts in its place.

use crate::life::{Lane, closed};
use crate::uploads::Upload;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_event::{Batch, Label};
use weir_sandbox::{ModuleState, Plugin, Run};

/// Where the position of each source that is a module is kept, by its id.
pub const POSITIONS: &str = "module-positions";

/// What a member has that runs a module.
pub struct ModuleJob {
    pub plugin: Arc<Plugin>,
    /// Where its state is kept.
    pub space: Arc<str>,
    pub upload: Option<Upload>,
    is_builtin: bool,
    /// For a filter: cancelled once it has the state of any that it replaces, and once a reload has
    /// taken it out. With the calls that are under way.
    inherited: CancellationToken,
    retired: CancellationToken,
    calls: TaskTracker,
}

impl ModuleJob {
    /// A filter that `is_heir` takes no calls until the one that it replaces is retired.
    pub fn new(
        plugin: Arc<Plugin>,
        space: Arc<str>,
        upload: Option<Upload>,
        is_builtin: bool,
        is_heir: bool,
    ) -> ModuleJob {
        let (inherited, retired) = (CancellationToken::new(), CancellationToken::new());
        if !is_heir {
            inherited.cancel();
        }
        ModuleJob { plugin, space, upload, is_builtin, inherited, retired, calls: closed() }
    }

    /// None if it is retired first, and then nothing has come of it.
    pub async fn filter(&self, batches: &[Batch], step: u64) -> Option<Run> {
        self.call(self.plugin.filter(batches.to_vec(), step)).await
    }

    /// None if it is retired first.
    pub async fn tick(&self, last: bool, label: &Label, step: u64) -> Option<Run> {
        self.call(self.plugin.tick(last, label, step)).await
    }

    async fn call(&self, call: impl Future<Output = Run>) -> Option<Run> {
        let _under_way = self.calls.token();
        let call = async {
            self.inherited.cancelled().await;
            call.await
        };
        self.retired.run_until_cancelled(call).await
    }

    /// Whether this version or a later one may ask for ticks.
    pub fn may_tick(&self) -> bool {
        !self.is_builtin || self.plugin.ticks()
    }

    /// Whether it may hold events in its own memory, which only a last tick brings out.
    pub fn is_forgetful(&self) -> bool {
        self.plugin.ticks() && self.plugin.environment.state.lock().size() == 0
    }

    /// Whether events that come to it have to wait for something other than its work.
    pub fn is_stuck(&self) -> bool {
        self.plugin.suspension().is_some() || self.plugin.failing().is_some()
    }

    pub fn is_retired(&self) -> bool {
        self.retired.is_cancelled()
    }

    /// Breaks off a filter's calls, and then gives its state to its heir.
    pub fn retire(self: &Arc<Self>, heir: Option<Arc<ModuleJob>>) {
        if self.is_retired() {
            return;
        }
        self.retired.cancel();
        let old = self.clone();
        tokio::spawn(async move {
            old.calls.wait().await;
            old.inherited.cancelled().await;
            if let Some(heir) = heir {
                heir.plugin.take_over(&old.plugin).await;
                heir.inherited.cancel();
            }
            old.plugin.shut_down().await;
        });
    }

    /// For a source or an output that a reload has started: reads what has been committed since.
    pub async fn catch_up(&self, lane: &Lane) {
        if lane.life.earlier.get().is_none_or(Vec::is_empty) {
            return;
        }
        let (store, environment) = (&lane.node.store, &self.plugin.environment);
        let state = ModuleState::new(store.values(&self.space));
        let size = state.size() + std::mem::replace(&mut *environment.state.lock(), state).size();
        *environment.position.lock() = store.value(POSITIONS, lane.stage.id.as_bytes());
        // The instance that was made for the check may have read the older state.
        if size > 0 {
            self.plugin.shut_down().await;
        }
    }
}
