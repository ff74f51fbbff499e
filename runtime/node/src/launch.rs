//! Starting a member's tasks, with the node or at a reload.

use crate::delivery::{self, BackOff, Courier};
use crate::graph::{Graph, Job, Member};
use crate::life::Lane;
use crate::node::Node;
use crate::plan::Delivery;
use crate::ports::{Owner, Ports};
use crate::{lanes, poller, positions};
use anyhow::{Context as _, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use tokio::sync::mpsc;
use weir_config::Config;
use weir_sources::{Context, Intake, Reader, Source};
use weir_store::Queue;

type Intakes = mpsc::Receiver<Intake>;

impl Graph {
    /// Tells each listener its address, and gives each new one its door.
    pub fn assign(&self, ports: &Ports) -> Result<()> {
        for source in self.config.sources.iter().map(|source| &source.component) {
            let Some(port) = ports.get(&Owner::Source(source.id.clone())) else { continue };
            let member = self.member(&source.id).expect("each source is a member");
            if let Job::Source { address, .. } = &member.job {
                address.get_or_init(|| port.address);
            }
            if member.life.door.get().is_none() {
                let door = port.door(source).with_context(|| source.id.clone())?;
                member.life.door.get_or_init(|| door.into());
            }
        }
        Ok(())
    }
}

impl Node {
    /// Starts what feeds an output, ticks a filter, or reads the queue of a listener or a block.
    pub fn launch(self: &Arc<Self>, member: &Member) {
        match &member.job {
            Job::Filter { .. } if member.filter().is_some_and(|job| job.may_tick()) => {
                Lane::spawn(self, member, Some(&self.tickers), lanes::tick)
            }
            _ if member.queue.is_none() => {}
            Job::Output(Delivery::Queued(settings)) => {
                let settings = settings.clone();
                Lane::spawn(self, member, Some(&self.couriers), async move |lane| {
                    Courier { lane: &lane, settings: &settings }.run().await
                });
            }
            Job::Output(_) => Lane::spawn(self, member, Some(&self.couriers), delivery::to_module),
            _ => Lane::spawn(self, member, None, lanes::drain),
        }
    }

    /// Makes sure that something reads the member's queue of replayed dead letters.
    pub fn start_replay(self: &Arc<Self>, member: &Member) -> Queue {
        let queue = lanes::replay_queue(&self.store, member);
        if !member.life.is_replaying.swap(true, SeqCst) {
            let queue = queue.clone();
            Lane::spawn(self, member, None, |lane| lanes::replay(lane, queue));
        }
        queue
    }

    /// Starts a source that is a reader. Nothing comes of that until its intakes are taken.
    pub async fn open(
        &self,
        config: &Config,
        member: &Member,
        once: bool,
    ) -> Result<Option<Intakes>> {
        let Job::Source { source: Source::Reader(reader), .. } = &member.job else {
            return Ok(None);
        };
        let opened = self.open_reader(config, reader, context(member), once).await;
        opened.map(Some).with_context(|| member.stage.id.clone())
    }

    async fn open_reader(
        &self,
        config: &Config,
        reader: &Arc<dyn Reader>,
        context: Context,
        once: bool,
    ) -> Result<Intakes> {
        let mut sources = config.sources.iter().map(|source| &source.component);
        let positions = match sources.find(|source| source.id == context.stage.id) {
            Some(source) => positions::load(&self.store, config, source, &**reader).await,
            None => self.store.values(&positions::space(&context.stage.id)),
        };
        let reader = reader.clone();
        tokio::task::spawn_blocking(move || reader.start(context, positions, once)).await?
    }

    /// Lets a source's events in. A reader that has not been opened is, when its turn comes.
    pub fn start_source(
        self: &Arc<Self>,
        member: &Member,
        opened: Option<Intakes>,
        once: bool,
    ) -> Result<()> {
        let phase = Some(&self.sources);
        match (&member.job, opened) {
            (Job::Poller, _) => Lane::spawn(self, member, phase, move |it| poller::run(it, once)),
            (_, Some(intakes)) => {
                member.life.begun.cancel();
                Lane::spawn(self, member, phase, async |lane| lanes::read(&lane, intakes).await)
            }
            (Job::Source { source: Source::Reader(reader), .. }, None) => {
                let (reader, context) = (reader.clone(), context(member));
                Lane::spawn(self, member, phase, |lane| read_later(lane, reader, context))
            }
            (Job::Source { source: Source::Listener(listener), .. }, _) if !once => {
                let (id, connections) = (&member.stage.id, member.life.connections.clone());
                let intake = member.queue.clone().expect("a listener has a queue");
                let started = listener.clone().start(context(member), intake);
                tracing::info!("{id}: listening on {}", started.with_context(|| id.clone())?);
                self.sources.spawn(async move { connections.wait().await });
            }
            _ => {}
        }
        Ok(())
    }
}

fn context(Member { stage, life, .. }: &Member) -> Context {
    Context {
        stage: stage.clone(),
        stop: life.end.clone(),
        tasks: life.connections.clone(),
        door: life.door.get().cloned().unwrap_or_default(),
    }
}

/// For a reader that goes on from where another has stopped. It is too late to refuse the reload.
async fn read_later(lane: Lane, reader: Arc<dyn Reader>, context: Context) {
    let mut back_off = BackOff::default();
    while !lane.life.end.is_cancelled() {
        let config = lane.node.graph().config.clone();
        let opened = lane.node.open_reader(&config, &reader, context.clone(), false).await;
        drop(config);
        lane.life.begun.cancel();
        match opened {
            Ok(intakes) => return lanes::read(&lane, intakes).await,
            Err(error) => {
                let delay = back_off.failed(&lane.stage, format!("{error:#}"));
                lane.life.end.run_until_cancelled(tokio::time::sleep(delay)).await;
            }
        }
    }
}
