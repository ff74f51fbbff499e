//! A node's life, from its start to its stop.

use crate::api::Role;
use crate::graph::{Graph, Member, REPLAY};
use crate::life::{Leaving, Phases, Seat, closed};
use crate::plan::{self, Plan};
use crate::ports::{self, Owner, Ports};
use crate::reload::Reloader;
use crate::sequencer::Sequencer;
use crate::uploads::Uploads;
use crate::{admin, lanes, letters, metrics, queues};
use anyhow::{Result, bail};
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_config::Config;
use weir_store::{Queue, Store};

/// `--once` gives up when something is wrong and nothing has moved for this long.
const PATIENCE: Duration = Duration::from_secs(10);
/// What a stop allows the sources, and then the outputs and modules, for finishing.
pub const GRACE: Duration = Duration::from_secs(2);

/// How long a node runs.
pub enum Mode {
    /// Until its files have been read and delivered.
    Once,
    /// Until it is stopped. It reloads at each of these signals.
    Serve(Signal),
}

/// How a run ended.
pub struct Ending {
    /// How many dead letters it made.
    pub dead_letters: u64,
}

pub struct Node {
    pub store: Store,
    pub sequencer: Sequencer,
    pub uploads: Uploads,
    pub reloader: Reloader,
    pub ports: watch::Sender<Ports>,
    pub leaving: Mutex<Vec<Leaving>>,
    graph: watch::Sender<Arc<Graph>>,
    pub started: jiff::Timestamp,
    /// Its [`Phases`].
    pub stopping: CancellationToken,
    pub draining: CancellationToken,
    pub closing: CancellationToken,
    /// The tasks that end in each of those phases.
    pub sources: TaskTracker,
    pub tickers: TaskTracker,
    pub couriers: TaskTracker,
}

/// Runs a node until `stop`, or until the end that its mode gives it.
pub async fn run(
    config: Config,
    mode: Mode,
    probe: crate::Probe,
    stop: impl Future<Output = ()>,
) -> Result<Ending> {
    let store = open(&config.data_dir).await?;
    let (mut stop, once) = (std::pin::pin!(stop), matches!(mode, Mode::Once));
    let stopped = || match once {
        true => bail!("stopped before the end of the input. The next run goes on from here"),
        false => Ok(()),
    };
    let ending = async {
        let node = tokio::select! {
            node = Node::new(config, &store) => node?,
            () = &mut stop => return stopped().map(|()| Ending { dead_letters: 0 }),
        };
        probe.attach(&node);
        let result = tokio::select! {
            result = node.work(mode) => result,
            () = stop => stopped(),
        };
        node.stop().await;
        let graph = node.graph();
        let letters = graph.members.iter().map(|member| member.stage.counts.lock().dead_letters);
        let dead_letters = letters.sum();
        result.map(|()| Ending { dead_letters })
    };
    let ending = ending.await;
    let closed = tokio::task::spawn_blocking(move || store.close()).await?;
    let ending = ending?;
    closed?;
    Ok(ending)
}

/// A command that looks at a stopped node's folder holds its lock for a moment.
async fn open(path: &Path) -> Result<Store, weir_store::Error> {
    for _ in 0..20 {
        match Store::open(path) {
            Err(weir_store::Error::Locked(_)) => sleep(Duration::from_millis(50)).await,
            result => return result,
        }
    }
    Store::open(path)
}

impl Node {
    async fn new(config: Config, store: &Store) -> Result<Arc<Node>> {
        let (sandbox, phases) = (plan::sandbox(&config)?, Phases::default());
        let config = Arc::new(config);
        let mut plan = Plan::make(&config, &sandbox, Some(store)).await?;
        let graph = Graph::build(&config, &mut plan, store, &phases, None);
        graph.claim_queues();
        let (reloader, ports, leaving) = Default::default();
        Ok(Arc::new(Node {
            store: store.clone(),
            sequencer: Sequencer::new(store.clone()),
            uploads: Uploads::new(sandbox, store.clone()),
            reloader,
            ports,
            leaving,
            graph: watch::Sender::new(Arc::new(graph)),
            started: jiff::Timestamp::now(),
            stopping: phases.stopping,
            draining: phases.draining,
            closing: phases.closing,
            sources: closed(),
            tickers: closed(),
            couriers: closed(),
        }))
    }

    /// The graph in force. A reload replaces it, so take it once for each piece of work, and keep
    /// neither it nor an index into it for longer.
    pub fn graph(&self) -> Arc<Graph> {
        self.graph.borrow().clone()
    }

    /// Tells of each new graph.
    pub fn graphs(&self) -> watch::Receiver<Arc<Graph>> {
        self.graph.subscribe()
    }

    /// A seat in the graph in force, if that has such a member.
    pub fn seat(&self, id: &str, role: Role) -> Option<Seat> {
        // No reload can come between the look at the graph and the taking of the seat.
        let graph = self.graph.borrow();
        let index = graph.index_of(id).filter(|&index| graph.members[index].role() == role)?;
        Some(Seat::new(&graph, index))
    }

    /// From now on, steps begin in this graph.
    pub fn put_in_force(&self, graph: Arc<Graph>) {
        self.graph.send_replace(graph);
    }

    pub fn phases(&self) -> Phases {
        let (stopping, draining) = (self.stopping.clone(), self.draining.clone());
        Phases { stopping, draining, closing: self.closing.clone() }
    }

    async fn work(self: &Arc<Self>, mode: Mode) -> Result<()> {
        self.start(matches!(mode, Mode::Once)).await?;
        let Mode::Serve(hangups) = mode else {
            let graph = self.graph();
            return tokio::select! {
                () = self.finish(&graph) => graph.members.iter().try_for_each(|member| match unfinished(member) {
                    Some(problem) => bail!("{}: {problem}", member.stage.id),
                    None => Ok(()),
                }),
                problem = self.stuck(&graph) => bail!("{problem}. Its events are kept for the next run"),
            };
        };
        let (server, node) = (admin::serve(self.clone())?, self.clone());
        // This one answers through the stop.
        tokio::spawn(ports::serve(self.ports.subscribe(), Owner::Metrics, move |listener| {
            metrics::serve(node.clone(), listener)
        }));
        tracing::info!("ready");
        tokio::join!(server, letters::expire(self), self.reload_at(hangups));
        Ok(())
    }

    async fn start(self: &Arc<Self>, once: bool) -> Result<()> {
        let graph = self.graph();
        let loaded = self.load_uploads(&graph);
        let (outputs, others): (Vec<_>, Vec<_>) =
            graph.members.iter().partition(|member| member.role() == Role::Output);
        outputs.iter().for_each(|member| self.launch(member));
        // An output tells old events from new by where its queue ended when it was opened.
        let _ = timeout(GRACE, join_all(outputs.iter().map(|member| member.begun()))).await;
        others.iter().for_each(|member| self.launch(member));
        letters::resume(self).await;
        queues::orphans(&self.store).iter().for_each(|orphan| tracing::warn!("{orphan}"));
        queues::tidy(&self.store, |_| false).await;
        // A module that is slow to load holds up only its own events.
        let _ = timeout(if once { Duration::MAX } else { GRACE }, loaded).await;
        if !once {
            let ports = Ports::default().for_config(&graph.config)?;
            graph.assign(&ports)?;
            self.ports.send_replace(ports);
        }
        for member in others {
            self.start_source(member, self.open(&graph.config, member, once).await?, once)?;
        }
        Ok(())
    }

    /// The queues that are being read, except those of the members that are left out.
    fn queues(&self, graph: &Graph, is_left_out: impl Fn(&Member) -> bool) -> Vec<Queue> {
        let members = graph.members.iter().filter(|member| !is_left_out(member));
        let replays = self.store.queues(REPLAY).into_iter().filter(|queue| queue.status().owned);
        members.filter_map(|member| member.queue.clone()).chain(replays).collect()
    }

    /// Waits for the end of the input, closes the filters' windows, and delivers everything.
    async fn finish(&self, graph: &Arc<Graph>) {
        self.sources.wait().await;
        self.draining.cancel();
        self.tickers.wait().await;
        let (store, queues) = (&self.store, self.queues(graph, |_| false));
        // What one filter emits may reach another, so each gets its turn after those before it.
        let mut has_emitted = true;
        while std::mem::take(&mut has_emitted) {
            store.drained(&queues).await;
            for index in 0..graph.members.len() {
                while let (true, touched) =
                    lanes::tick_once(self, Seat::new(graph, index), true).await
                {
                    has_emitted = true;
                    self.sequencer.room(touched, None).await;
                    store.drained(&queues).await;
                }
            }
        }
        store.drained(&queues).await;
    }

    /// Returns what is wrong, once nothing has moved for a while.
    async fn stuck(&self, graph: &Graph) -> String {
        let progress = || {
            graph.members.iter().map(|member| member.stage.counts.lock().events_out).sum::<u64>()
        };
        let (mut latest, mut since) = (progress(), Instant::now());
        loop {
            sleep(PATIENCE / 40).await;
            if progress() != latest {
                (latest, since) = (progress(), Instant::now());
            } else if since.elapsed() >= PATIENCE {
                let of_member =
                    |member: &Member| Some(format!("{}: {}", member.stage.id, member.problem()?));
                let of_members = || graph.members.iter().rev().find_map(of_member);
                if let Some(problem) = self.store.trouble().or_else(of_members) {
                    return problem;
                }
            }
        }
    }

    /// Ends in bounded time. Whatever has not been delivered by then stays in its queue.
    async fn stop(&self) {
        let deadline = Instant::now() + self.graph().config.shutdown_timeout;
        self.stopping.cancel();
        let _ = timeout_at(deadline.min(Instant::now() + GRACE), self.sources.wait()).await;
        self.draining.cancel();
        drop(timeout_at(deadline, self.reloader.pause()).await);
        let graph = self.graph();
        while Instant::now() < deadline && self.store.trouble().is_none() {
            let hopeful = self.queues(&graph, |member| graph.hold_up(member).is_some());
            if timeout(Duration::from_millis(50), self.store.drained(&hopeful)).await.is_ok() {
                break;
            }
        }
        self.closing.cancel();
        let filters =
            graph.members.iter().filter_map(Member::filter).map(|job| job.plugin.shut_down());
        let _ =
            timeout(GRACE, async { tokio::join!(self.couriers.wait(), join_all(filters)) }).await;
    }
}

/// What went wrong with a member in a run that has otherwise come to its end.
fn unfinished(member: &Member) -> Option<String> {
    member.stage.problem().or_else(|| member.filter()?.plugin.failed_tick())
}
