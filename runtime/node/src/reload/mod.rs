//! Going over to a new configuration.
//!
//! All that can fail comes first, beside the running graph and without touching it: the plan, the
//! ports, the look at the queues. Then the new graph is put in force at one stroke, and [`retire`]
//! sees out the members that it has no place for.

mod change;
mod moves;
mod retire;

use crate::api::{Refusal, Role};
use crate::graph::{Graph, Member};
use crate::node::{GRACE, Node};
use crate::plan::{self, Draft};
use crate::ports::Ports;
use crate::starter::Swap;
use crate::{letters, queues};
use anyhow::{Context, anyhow, bail};
use change::Change;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::signal::unix::Signal;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use weir_config::{Config, Errors};
use weir_outputs::forget_written;
use weir_sources::Intake;
use weir_store::Step;

/// How long the configuration's files, and the data folder, may take to answer.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// The parser calls itself, and must get as far here as on the main thread.
const PARSER_STACK: usize = 64 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReloadOrder {
    /// Whether queued events may be left without an owner, or miss a filter that has moved.
    #[serde(default)]
    pub force: bool,
}

/// What a reload has done, by the ids of the stages.
#[derive(Default, Serialize, Deserialize)]
pub struct Reloaded {
    pub started: Vec<String>,
    pub restarted: Vec<String>,
    pub stopped: Vec<String>,
    /// What it has had to leave unfinished.
    pub notes: Vec<String>,
}

impl Reloaded {
    /// Each id, with what has been done to its stage.
    pub fn changes(&self) -> impl Iterator<Item = (&'static str, &String)> {
        [("started", &self.started), ("restarted", &self.restarted), ("stopped", &self.stopped)]
            .into_iter()
            .flat_map(|(verb, ids)| ids.iter().map(move |id| (verb, id)))
    }
}

/// A node's reloads since its start.
#[derive(Clone, Default)]
pub struct Record {
    pub done: u64,
    pub refused: u64,
    /// A sentence on the latest one, if that was refused. It starts with [`Record::REFUSED`].
    pub refusal: Option<String>,
}

impl Record {
    /// What follows this may quote the configuration.
    pub const REFUSED: &str = "the latest reload was refused, so the old configuration is in force";
}

#[derive(Default)]
pub struct Reloader {
    /// Held during a reload. It has the graphs that have been in force, and that steps or calls may
    /// still be using.
    turn: tokio::sync::Mutex<Vec<Weak<Graph>>>,
    record: Mutex<Record>,
}

impl Reloader {
    /// Waits until no reload is under way. None begins until the result is dropped.
    pub async fn pause(&self) -> impl Sized {
        self.turn.lock().await
    }
}

/// The error of a reload that only `--force` lets through.
#[derive(Debug)]
struct NeedsForce(String);

impl std::fmt::Display for NeedsForce {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NeedsForce {}

/// A reload that nothing can refuse any more.
struct Ready {
    change: Change,
    ports: Ports,
    swaps: Vec<Swap>,
    /// The new readers that wait for no other, by their indexes.
    opened: HashMap<usize, mpsc::Receiver<Intake>>,
}

impl Node {
    pub fn reloads(&self) -> Record {
        self.reloader.record.lock().clone()
    }

    /// Signals that come during a reload make one more.
    pub async fn reload_at(self: &Arc<Self>, mut hangups: Signal) {
        while hangups.recv().await.is_some() {
            // In a task of its own, since a stop must not cut it short.
            let _ =
                tokio::spawn(self.clone().reload(ReloadOrder::default(), "SIGHUP".into())).await;
        }
    }

    /// Reads the configuration's file again, and goes over to it or changes nothing.
    pub async fn reload(
        self: Arc<Self>,
        order: ReloadOrder,
        who: String,
    ) -> Result<Reloaded, Refusal> {
        let mut earlier = self.reloader.turn.lock().await;
        let ready = self.stopping.run_until_cancelled(self.prepare(order.force)).await;
        let result = match ready.ok_or_else(|| Refusal::new(503, "the node is stopping"))? {
            Ok(ready) => {
                earlier.push(Arc::downgrade(&ready.change.old));
                Ok(self.go_over(ready).await)
            }
            Err(error) => Err(error),
        };
        self.uploads.sandbox.limit(plan::compile_limits(&self.graph().config));
        self.leaving.lock().retain(|leaving| !leaving.member().life.is_over());
        earlier.retain(|graph| graph.strong_count() > 0);
        let in_use: Vec<_> = earlier.iter().filter_map(Weak::upgrade).collect();
        let tidy = async {
            letters::resume(&self).await;
            queues::tidy(&self.store, |id| in_use.iter().any(|graph| graph.member(id).is_some()))
                .await
        };
        // What was in a memory queue that has lost its owner, or is now on disk, is safe after this.
        let _ =
            timeout(GRACE, async { tokio::join!(self.store.commit(Step::default()), tidy) }).await;
        self.note(result, &who)
    }

    fn note(&self, result: anyhow::Result<Reloaded>, who: &str) -> Result<Reloaded, Refusal> {
        let mut record = self.reloader.record.lock();
        match result {
            Ok(done) => {
                (record.done, record.refusal) = (record.done + 1, None);
                let counts = [&done.started, &done.restarted, &done.stopped].map(Vec::len);
                let [started, restarted, stopped] = counts;
                tracing::info!(
                    "reloaded for {who}: {started} started, {restarted} restarted, {stopped} stopped"
                );
                done.notes.iter().for_each(|note| tracing::warn!("{note}"));
                Ok(done)
            }
            Err(error) => {
                let brief = error.downcast_ref().map_or(format!("{error:#}"), Errors::brief);
                record.refused += 1;
                record.refusal = Some(format!("{}: {brief}", Record::REFUSED));
                tracing::error!("refused a reload for {who}: {brief}");
                let status = if error.is::<NeedsForce>() { 409 } else { 422 };
                let error = format!("{error:#}");
                let outcome = "The node goes on with the configuration that it had";
                Err(Refusal::new(status, format!("{}\n{outcome}", error.trim_end())))
            }
        }
    }

    async fn prepare(self: &Arc<Self>, force: bool) -> anyhow::Result<Ready> {
        let old = self.graph();
        let config = Arc::new(load(&old.config).await?);
        // Those that have ended by now will have been committed in full.
        self.leaving.lock().retain(|leaving| !leaving.member().life.is_over());
        let committed = timeout(PATIENCE, self.store.commit(Step::overtaking())).await;
        committed.map_err(|_| anyhow!("the data folder takes no writes"))?;

        self.uploads.sandbox.limit(plan::compile_limits(&config));
        let draft = self.draft(config.clone(), old.clone()).await?;
        let mut plan =
            draft.finish(&config, &self.uploads.sandbox, Some(&self.store), Some(&old)).await?;
        let ports = self.ports.borrow().for_config(&config)?;
        let new = Graph::build(&config, &mut plan, &self.store, &self.phases(), Some(&old));
        new.assign(&ports)?;
        let change = Change::new(old, Arc::new(new));
        if !force {
            moves::check(&change).map_err(NeedsForce)?;
            retire::check_queues(&change).await.map_err(NeedsForce)?;
        }

        change.line_up(&self.leaving.lock());
        let (mut opened, mut guards) = (HashMap::new(), Vec::new());
        for (index, member) in change.arriving() {
            if member.life.earlier.get().is_some_and(Vec::is_empty)
                && self.store.trouble().is_none()
            {
                guards.push(member.life.end.clone().drop_guard());
                let intakes = timeout(PATIENCE, self.open(&config, member, false)).await;
                let late = || format!("{}: its files do not answer", member.stage.id);
                opened.extend(intakes.with_context(late)??.map(|intakes| (index, intakes)));
            }
        }
        guards.into_iter().for_each(|guard| drop(guard.disarm()));
        Ok(Ready { change, ports, swaps: plan.swaps, opened })
    }

    async fn draft(&self, config: Arc<Config>, old: Arc<Graph>) -> anyhow::Result<Draft> {
        let store = self.store.clone();
        let draft =
            tokio::task::spawn_blocking(move || Draft::new(&config, Some(&store), Some(&old)));
        let late = "a file that the configuration names, such as a certificate, does not answer";
        Ok(timeout(PATIENCE, draft).await.context(late)??)
    }

    async fn go_over(self: &Arc<Self>, ready: Ready) -> Reloaded {
        let Ready { change, ports, swaps, mut opened } = ready;
        let mut done = change.report(&swaps);
        swaps.into_iter().for_each(Swap::apply);
        let loaded = self.load_uploads(&change.new);
        change.new.claim_queues();
        for member in change.added().filter(|member| member.role() == Role::Output) {
            member.queue.iter().for_each(|queue| forget_written(&member.stage.id, queue));
        }
        self.leaving.lock().extend(change.to_leave());
        self.put_in_force(change.new.clone());
        self.ports.send_replace(ports);
        retire::begin(&change);

        // The paths of two file outputs may meet, however they are written.
        let (writers, others): (Vec<_>, Vec<_>) =
            change.arriving().partition(|(_, member)| change.is_new_writer(member));
        for (index, member) in others {
            self.launch(member);
            if let Err(error) = self.start_source(member, opened.remove(&index), false) {
                member.stage.set_problem(Some(format!("{error:#}")));
            }
        }
        done.notes = retire::finish(self, &change).await;
        writers.into_iter().for_each(|(_, member)| self.launch(member));
        let begun = join_all(change.arriving().map(|(_, member)| member.begun()));
        let _ = timeout(GRACE, async { tokio::join!(begun, loaded) }).await;
        let problem = |member: &Member| Some(format!("{}: {}", member.stage.id, member.problem()?));
        done.notes.extend(change.arriving().filter_map(|(_, member)| problem(member)));
        done
    }
}

/// The configuration's file as it is now.
async fn load(old: &Config) -> anyhow::Result<Config> {
    let (path, (sender, loaded)) = (old.path.clone(), oneshot::channel());
    let thread = std::thread::Builder::new().name("config".into()).stack_size(PARSER_STACK);
    thread.spawn(move || drop(sender.send(Config::load(&path))))?;
    let late = || format!("cannot read {}: it does not answer", old.path.display());
    let config = timeout(PATIENCE, loaded).await.with_context(late)???;
    let real = |config: &Config| config.data_dir.canonicalize().ok();
    if config.data_dir != old.data_dir && real(&config).is_none_or(|new| Some(new) != real(old)) {
        bail!(
            "`data-dir` cannot change while the node runs: stop it, move {} to {}, and start it again",
            old.data_dir.display(),
            config.data_dir.display()
        );
    }
    Ok(config)
}
