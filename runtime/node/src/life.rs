//! What outlasts a graph: a member's tasks, for as long as no reload changes it.

use crate::api::Role;
use crate::graph::{Graph, Member};
use crate::module::ModuleJob;
use crate::node::Node;
use crate::tenant::{Tenant, metered};
use futures_util::future::join_all;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_sources::Door;
use weir_store::{Queue, Stage, Step};

/// A member that has waited this long for the one that it replaces says so.
const SLOW: Duration = Duration::from_secs(1);

/// The three phases of a stop: sources end, queues drain, and outputs close.
#[derive(Default)]
pub struct Phases {
    pub stopping: CancellationToken,
    pub draining: CancellationToken,
    pub closing: CancellationToken,
}

pub struct Life {
    /// Ends its source, its ticks or its deliveries: at a reload, or in its phase of a stop.
    pub end: CancellationToken,
    /// Ends the reading of its queues too. Only a reload does that.
    pub retired: CancellationToken,
    /// Ends a delivery that is under way.
    pub abandoned: CancellationToken,
    /// Cancelled once a native output has been opened, or a reader started, or that has failed.
    pub begun: CancellationToken,
    /// While true, its queue gathers nothing.
    pub haste: watch::Sender<bool>,
    pub lanes: TaskTracker,
    /// A listener's connections, and its use of its port.
    pub connections: TaskTracker,
    pub door: OnceLock<Arc<Door>>,
    pub is_replaying: AtomicBool,
    /// If a reload has started it: the lanes that must end before its own begin.
    pub earlier: OnceLock<Vec<TaskTracker>>,
}

impl Life {
    pub fn new(role: Role, phases: &Phases) -> Life {
        let phase = match role {
            Role::Source => &phases.stopping,
            Role::Filter | Role::Block => &phases.draining,
            Role::Output => &phases.closing,
        };
        let (retired, begun, haste, door, is_replaying, earlier) = Default::default();
        let (end, abandoned) = (phase.child_token(), phases.closing.child_token());
        let (lanes, connections) = (closed(), closed());
        Life {
            end,
            retired,
            abandoned,
            begun,
            haste,
            lanes,
            connections,
            door,
            is_replaying,
            earlier,
        }
    }

    /// Ends each of its lanes after the step that it is at.
    pub fn retire(&self) {
        self.end.cancel();
        self.retired.cancel();
    }

    pub fn is_over(&self) -> bool {
        self.lanes.is_empty() && self.connections.is_empty()
    }
}

/// A tracker whose `wait` ends whenever it is empty.
pub fn closed() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}

/// A member that a reload has taken out, and whose tasks may not have ended yet.
pub struct Leaving {
    pub graph: Arc<Graph>,
    pub index: usize,
    /// What no other member may use until they have.
    pub holds: Vec<String>,
}

impl Leaving {
    pub fn member(&self) -> &Member {
        &self.graph.members[self.index]
    }
}

/// A member in the graph that one step goes by. A reload waits for the seats in the old graph.
pub struct Seat {
    pub graph: Arc<Graph>,
    pub index: usize,
}

impl Seat {
    pub fn new(graph: &Arc<Graph>, index: usize) -> Seat {
        graph.members[index].steps.fetch_add(1, SeqCst);
        Seat { graph: graph.clone(), index }
    }

    pub fn member(&self) -> &Member {
        &self.graph.members[self.index]
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.member().steps.fetch_sub(1, SeqCst);
    }
}

/// What one of a member's tasks has between its steps. That is no graph, which would keep the
/// modules of an old one alive.
pub struct Lane {
    pub node: Arc<Node>,
    pub life: Arc<Life>,
    pub stage: Arc<Stage>,
    pub tenant: Option<Arc<Tenant>>,
    pub flush_interval: Option<Duration>,
    role: Role,
    queue: Option<Queue>,
    module: Option<Arc<ModuleJob>>,
}

impl Lane {
    /// Starts a task of a member, at its tenant's cost. A stop waits for it in the given phase.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        node: &Arc<Node>,
        member: &Member,
        phase: Option<&TaskTracker>,
        run: impl FnOnce(Lane) -> F + Send + 'static,
    ) {
        let lane = Lane {
            node: node.clone(),
            life: member.life.clone(),
            stage: member.stage.clone(),
            tenant: member.tenant.clone(),
            flush_interval: member.flush_interval,
            role: member.role(),
            queue: member.queue.clone(),
            module: member.module.clone(),
        };
        let tokens = (member.life.lanes.token(), phase.map(TaskTracker::token));
        tokio::spawn(async move {
            if lane.life.retired.run_until_cancelled(lane.await_turn()).await.is_some() {
                metered(lane.tenant.clone().as_ref(), Box::pin(run(lane))).await;
            }
            drop(tokens);
        });
    }

    /// Waits until those that it replaces have ended, and what they did is committed.
    async fn await_turn(&self) {
        let Some(earlier) = self.life.earlier.get() else { return };
        let mut ended = pin!(join_all(earlier.iter().map(TaskTracker::wait)));
        if timeout(SLOW, &mut ended).await.is_err() {
            let problem = "it waits for what it replaces, which has not finished yet";
            self.stage.set_problem(Some(problem.into()));
            ended.await;
        }
        // An output must be able to empty its queue while the disk is full.
        let step = if self.role == Role::Output { Step::overtaking() } else { Step::default() };
        self.node.store.commit(step).await;
        self.stage.set_problem(None);
    }

    /// Its member in the current graph or, if that has none, in the last graph that had.
    pub fn seat(&self) -> Seat {
        self.node.seat(&self.stage.id, self.role).unwrap_or_else(|| {
            let leaving = self.node.leaving.lock();
            let own = leaving.iter().find(|it| Arc::ptr_eq(&it.member().life, &self.life));
            let own = own.expect("a member is leaving until its lanes have ended");
            Seat::new(&own.graph, own.index)
        })
    }

    /// Whether a reload has changed or removed its member.
    pub fn is_leaving(&self) -> bool {
        let graph = self.node.graph();
        graph.member(&self.stage.id).is_none_or(|member| !Arc::ptr_eq(&member.life, &self.life))
    }

    pub fn queue(&self) -> &Queue {
        self.queue.as_ref().expect("this kind of member has a queue")
    }

    pub fn module(&self) -> &ModuleJob {
        self.module.as_ref().expect("this kind of member has a module")
    }

    /// Whether its queue is to be emptied without delay.
    pub fn is_hurried(&self) -> bool {
        self.node.draining.is_cancelled() || *self.life.haste.borrow()
    }

    /// Waits until that is so.
    pub async fn hurried(&self) {
        let mut haste = self.life.haste.subscribe();
        self.node.draining.run_until_cancelled(haste.wait_for(|haste| *haste)).await;
    }
}
