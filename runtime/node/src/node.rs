//! A node's life, from its start to its stop.

use crate::delivery::Courier;
use crate::graph::{Graph, Job, Member, REPLAY};
use crate::plan::{Delivery, Plan};
use crate::plugins::ModuleJob;
use crate::tenant::metered;
use crate::uploads::Uploads;
use crate::{admin, delivery, lanes, letters, poller, queues};
use anyhow::{Context as _, Result, bail};
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_config::Config;
use weir_sources::{Context, Source};
use weir_store::{Queue, Store};

/// `--once` gives up when something is wrong and nothing has moved for this long.
const PATIENCE: Duration = Duration::from_secs(10);
/// What a stop allows the sources, and then the outputs and modules, for finishing.
const GRACE: Duration = Duration::from_secs(2);

/// How a run ended.
pub struct Ending {
    /// How many dead letters it made.
    pub dead_letters: u64,
}

pub struct Node {
    pub store: Store,
    graph: watch::Sender<Arc<Graph>>,
    pub uploads: Uploads,
    pub started: jiff::Timestamp,
    /// The three phases of a stop: sources end, queues drain, and outputs close.
    pub stopping: CancellationToken,
    pub draining: CancellationToken,
    pub closing: CancellationToken,
    /// The tasks that end in each of those phases.
    sources: TaskTracker,
    tickers: TaskTracker,
    couriers: TaskTracker,
    /// The members that have a lane for replays.
    replaying: Mutex<HashSet<usize>>,
}

/// Runs a node until `stop`, or, if `once`, until its files have been read and delivered.
pub async fn run(
    config: Config,
    once: bool,
    probe: crate::Probe,
    stop: impl Future<Output = ()>,
) -> Result<Ending> {
    let (store, config) = (open(&config.data_dir).await?, Arc::new(config));
    let mut stop = std::pin::pin!(stop);
    let stopped = || match once {
        true => bail!("stopped before the end of the input. The next run goes on from here"),
        false => Ok(()),
    };
    let ending = async {
        let mut plan = tokio::select! {
            plan = Plan::make(&config, Some(&store)) => plan?,
            () = &mut stop => return stopped().map(|()| Ending { dead_letters: 0 }),
        };
        let graph = Graph::build(&config, &mut plan, store.clone());
        let (stopping, draining, closing, sources, tickers, couriers, replaying) =
            Default::default();
        let (uploads, started) = (Uploads::new(plan.sandbox, &graph), jiff::Timestamp::now());
        let node = Arc::new(Node {
            store: store.clone(),
            graph: watch::Sender::new(Arc::new(graph)),
            uploads,
            started,
            stopping,
            draining,
            closing,
            sources,
            tickers,
            couriers,
            replaying,
        });
        probe.attach(&node);
        let result = tokio::select! {
            result = node.work(plan.remote, once) => result,
            () = stop => stopped(),
        };
        node.stop().await;
        result.map(|()| Ending {
            dead_letters: node
                .graph()
                .members
                .iter()
                .map(|member| member.stage.counts.lock().dead_letters)
                .sum(),
        })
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
    /// The graph in force. A reload replaces it, so take it once for each piece of work, and keep
    /// neither it nor an index into it for longer.
    pub fn graph(&self) -> Arc<Graph> {
        self.graph.borrow().clone()
    }

    /// Tells of each new graph.
    pub fn graphs(&self) -> watch::Receiver<Arc<Graph>> {
        self.graph.subscribe()
    }

    /// Starts a lane of one member, at its tenant's cost.
    fn spawn<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        index: usize,
        tracker: Option<&TaskTracker>,
        lane: impl FnOnce(Arc<Node>) -> F,
    ) {
        let (tenant, token, lane) = (
            self.graph().members[index].tenant.clone(),
            tracker.map(TaskTracker::token),
            lane(self.clone()),
        );
        tokio::spawn(async move {
            metered(tenant.as_ref(), Box::pin(lane)).await;
            drop(token);
        });
    }

    /// Makes sure that something reads the member's queue of replayed dead letters.
    pub fn start_replay(self: &Arc<Self>, index: usize) -> Queue {
        if self.replaying.lock().insert(index) {
            self.spawn(index, None, async move |node| lanes::replay(&node, index).await);
        }
        lanes::replay_queue(self, &self.graph().members[index])
    }

    async fn work(self: &Arc<Self>, remote: Option<admin::Remote>, once: bool) -> Result<()> {
        let loaded = self.load_uploads();
        self.start_lanes().await;
        letters::resume(self).await;
        queues::tidy(&self.store).await;
        // A module that is slow to load holds up only its own events.
        let _ = timeout(if once { Duration::MAX } else { GRACE }, loaded).await;
        if once {
            self.start_sources(true)?;
            return tokio::select! {
                () = self.finish() => self.graph().members.iter().try_for_each(|member| match unfinished(member) {
                    Some(problem) => bail!("{}: {problem}", member.stage.id),
                    None => Ok(()),
                }),
                problem = self.stuck() => bail!("{problem}. Its events are kept for the next run"),
            };
        }
        let remote = remote.map(admin::Remote::listen).transpose()?;
        self.start_sources(false)?;
        let server = admin::serve(self.clone(), remote)?;
        if let Some(address) = crate::metrics::address(&self.graph().config)? {
            let listener = weir_net::listen(address).context("metrics")?;
            tokio::spawn(crate::metrics::serve(self.clone(), listener));
        }
        tracing::info!("ready");
        tokio::join!(server, letters::expire(self));
        Ok(())
    }

    async fn start_lanes(self: &Arc<Self>) {
        let mut outputs = Vec::new();
        for (index, member) in self.graph().members.iter().enumerate() {
            match &member.job {
                Job::Filter { .. } if may_tick(module_of(member)) => {
                    self.spawn(index, Some(&self.tickers), async move |node| {
                        lanes::tick(&node, &node.graph().members[index]).await
                    });
                }
                _ if member.queue.is_none() => {}
                Job::Output(Delivery::Module) => {
                    self.spawn(index, Some(&self.couriers), async move |node| {
                        let graph = node.graph();
                        let member = &graph.members[index];
                        delivery::to_module(&node, member, queue_of(member), module_of(member))
                            .await
                    });
                }
                Job::Output(Delivery::Queued(settings)) => {
                    let ((sender, opened), settings) = (oneshot::channel(), settings.clone());
                    outputs.push(opened);
                    self.spawn(index, Some(&self.couriers), async move |node| {
                        let graph = node.graph();
                        let member = &graph.members[index];
                        Courier {
                            node: &node,
                            member,
                            queue: queue_of(member),
                            settings: &settings,
                        }
                        .run(sender)
                        .await;
                    });
                }
                _ => {}
            }
        }
        // An output tells old events from new by where its queue ended when it was opened.
        let _ = timeout(GRACE, join_all(outputs)).await;
        for (index, member) in self.graph().members.iter().enumerate() {
            if member.queue.is_some() && !matches!(member.job, Job::Output(_)) {
                self.spawn(index, None, async move |node| {
                    let graph = node.graph();
                    let member = &graph.members[index];
                    lanes::drain(&node, member, queue_of(member)).await;
                });
            }
        }
    }

    fn start_sources(self: &Arc<Self>, once: bool) -> Result<()> {
        for (index, member) in self.graph().members.iter().enumerate() {
            if let Job::Poller = member.job {
                self.spawn(index, Some(&self.sources), async move |node| {
                    let graph = node.graph();
                    let member = &graph.members[index];
                    poller::run(&node, member, module_of(member), once).await
                });
            }
            let Job::Source { source, address } = &member.job else { continue };
            let context = Context {
                stage: member.stage.clone(),
                stop: self.stopping.clone(),
                tasks: self.sources.clone(),
            };
            let id = || member.stage.id.clone();
            match source.clone() {
                Source::Listener(_) if once => {}
                Source::Listener(source) => {
                    let bound = source.start(context, queue_of(member).clone()).with_context(id)?;
                    tracing::info!(
                        "{}: listening on {}",
                        member.stage.id,
                        address.get_or_init(|| bound)
                    );
                }
                Source::Reader(source) => {
                    let positions = self.store.values(&lanes::positions_space(&member.stage.id));
                    let intakes = source.start(context, positions, once).with_context(id)?;
                    self.spawn(index, Some(&self.sources), async move |node| {
                        lanes::read(&node, &node.graph().members[index], intakes).await
                    });
                }
            }
        }
        Ok(())
    }

    /// The queues that are being read, except those of the members that are left out.
    fn queues(&self, is_left_out: impl Fn(&Member) -> bool) -> Vec<Queue> {
        let graph = self.graph();
        let own = graph
            .members
            .iter()
            .filter(|member| !is_left_out(member))
            .filter_map(|member| member.queue.clone());
        own.chain(self.store.queues(REPLAY).into_iter().filter(|queue| queue.status().owned))
            .collect()
    }

    /// Waits for the end of the input, closes the filters' windows, and delivers everything.
    async fn finish(&self) {
        ended(&self.sources).await;
        self.draining.cancel();
        ended(&self.tickers).await;
        let (store, queues) = (&self.store, self.queues(|_| false));
        // What one filter emits may reach another, so each gets its turn after those before it.
        let mut has_emitted = true;
        while std::mem::take(&mut has_emitted) {
            store.drained(&queues).await;
            for member in &self.graph().members {
                while lanes::tick_once(self, member, true).await {
                    has_emitted = true;
                    store.drained(&queues).await;
                }
            }
        }
        store.drained(&queues).await;
    }

    /// Returns what is wrong, once nothing has moved for a while.
    async fn stuck(&self) -> String {
        let progress = || {
            self.graph()
                .members
                .iter()
                .map(|member| member.stage.counts.lock().events_out)
                .sum::<u64>()
        };
        let (mut latest, mut since) = (progress(), Instant::now());
        loop {
            sleep(PATIENCE / 40).await;
            if progress() != latest {
                (latest, since) = (progress(), Instant::now());
            } else if since.elapsed() >= PATIENCE {
                let of_member =
                    |member: &Member| Some(format!("{}: {}", member.stage.id, member.problem()?));
                if let Some(problem) = self
                    .store
                    .trouble()
                    .or_else(|| self.graph().members.iter().rev().find_map(of_member))
                {
                    return problem;
                }
            }
        }
    }

    /// Ends in bounded time. Whatever has not been delivered by then stays in its queue.
    async fn stop(&self) {
        let deadline = Instant::now() + self.graph().config.shutdown_timeout;
        self.stopping.cancel();
        let _ = timeout_at(deadline.min(Instant::now() + GRACE), ended(&self.sources)).await;
        self.draining.cancel();
        while Instant::now() < deadline && self.store.trouble().is_none() {
            let hopeful = self.queues(|member| self.is_held_up(member));
            if timeout(Duration::from_millis(50), self.store.drained(&hopeful)).await.is_ok() {
                break;
            }
        }
        self.closing.cancel();
        let graph = self.graph();
        let filters =
            graph.members.iter().filter_map(Member::filter).map(|job| job.plugin.shut_down());
        let _ =
            timeout(GRACE, async { tokio::join!(ended(&self.couriers), join_all(filters)) }).await;
    }

    /// Whether a member, or one of its own filters, has a problem.
    fn is_held_up(&self, member: &Member) -> bool {
        let graph = self.graph();
        let next = |member: &&Member| match member.next {
            crate::graph::Point::Member(index) => Some(&graph.members[index]),
            _ => None,
        };
        std::iter::successors(Some(member), next).any(|member| member.problem().is_some())
    }
}

/// What went wrong with a member in a run that has otherwise come to its end.
fn unfinished(member: &Member) -> Option<String> {
    member.stage.problem().or_else(|| member.filter()?.plugin.failed_tick())
}

fn may_tick(filter: &ModuleJob) -> bool {
    filter.upload.is_some() || filter.plugin.ticks()
}

fn module_of(member: &Member) -> &ModuleJob {
    member.module.as_ref().expect("this kind of member has a module")
}

fn queue_of(member: &Member) -> &Queue {
    member.queue.as_ref().expect("this kind of member has a queue")
}

async fn ended(tasks: &TaskTracker) {
    tasks.close();
    tasks.wait().await;
}
