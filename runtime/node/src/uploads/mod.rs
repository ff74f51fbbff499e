//! Modules that are pushed to a running node.
//!
//! A [`Slot`] is one name of one tenant, or of the operator. It has a [`History`] of versions, and
//! any number of filters that use its current one.

mod history;
mod push;
mod trial;

use crate::api::{ModuleEntry, Pushed, Refusal};
use crate::graph::{FilterJob, Graph, Member};
use crate::node::Node;
use crate::tenant::{Share, Tenant};
use futures_util::future::join_all;
use history::History;
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use weir_event::Batch;
use weir_sandbox::{Module, ModuleLog, Sandbox};
use weir_store::Store;

pub use history::is_pushed;

/// How much of its latest input a filter keeps for trials.
const REMEMBERED: usize = 64 << 10;

/// What a filter has that uses an uploaded module.
pub struct Upload {
    name: String,
    initial: Option<PathBuf>,
    /// Its latest batches, and what they take in memory.
    recent: Mutex<(VecDeque<Batch>, usize)>,
}

impl Upload {
    pub fn new(name: &str, initial: &Option<PathBuf>) -> Upload {
        Upload { name: name.into(), initial: initial.clone(), recent: Mutex::default() }
    }

    /// Notes batches that are about to be filtered, or that wait for a version.
    pub fn remember(&self, batches: &[Batch]) {
        let cost = |batch: &Batch| batch.bytes().len() + 256;
        let (mut room, mut latest) = (REMEMBERED, Vec::new());
        for batch in batches.iter().rev() {
            let piece = batch.tail(room.saturating_sub(256));
            let Some(left) = room.checked_sub(cost(&piece)) else { break };
            latest.push(piece.detached());
            room = left;
        }
        let (recent, size) = &mut *self.recent.lock();
        recent.extend(latest.into_iter().rev());
        *size += REMEMBERED - room;
        while *size > REMEMBERED {
            *size -= recent.pop_front().as_ref().map_or(0, cost);
        }
    }
}

/// A tenant's name, or `None` for the operator, and a module's.
type Key = (Option<String>, String);

pub struct Uploads {
    sandbox: Sandbox,
    store: Store,
    /// The indexes of the members that use each name.
    uses: BTreeMap<Key, Vec<usize>>,
    /// Held while one of a tenant's modules changes, which also bounds what its pushes can cost.
    turns: BTreeMap<Option<String>, tokio::sync::Mutex<()>>,
    /// Held while modules are saved and pruned.
    saving: tokio::sync::Mutex<()>,
}

impl Uploads {
    pub fn new(sandbox: Sandbox, graph: &Graph) -> Uploads {
        let mut uses: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
        for (index, member) in graph.members.iter().enumerate() {
            if let Some(upload) = member.filter().and_then(|job| job.upload.as_ref()) {
                uses.entry((member.tenant_name().map(str::to_owned), upload.name.clone()))
                    .or_default()
                    .push(index);
            }
        }
        let turns = uses.keys().map(|(tenant, _)| (tenant.clone(), Default::default())).collect();
        Uploads { sandbox, store: graph.store.clone(), uses, turns, saving: Default::default() }
    }

    fn keys_of(&self, tenant: Option<&str>) -> impl Iterator<Item = &Key> {
        let from = self.uses.range((tenant.map(str::to_owned), String::new())..);
        from.map(|(key, _)| key).take_while(move |key| key.0.as_deref() == tenant)
    }

    /// The bytes of all the versions that a tenant has.
    pub fn size_of(&self, tenant: &str) -> u64 {
        self.keys_of(Some(tenant))
            .flat_map(|key| History::load(&self.store, key).versions)
            .map(|version| version.size)
            .sum()
    }
}

impl Node {
    pub fn slot(self: &Arc<Self>, tenant: Option<String>, name: String) -> Result<Slot, Refusal> {
        let key = (tenant, name);
        if self.uploads.uses.contains_key(&key) {
            return Ok(Slot { node: self.clone(), key });
        }
        let names: Vec<&str> = self.uploads.keys_of(key.0.as_deref()).map(|key| &*key.1).collect();
        let whose = key
            .0
            .as_ref()
            .map_or("outside the tenants".into(), |tenant| format!("of the tenant `{tenant}`"));
        let hint = if names.is_empty() {
            "name a tenant with --tenant".into()
        } else {
            format!("the names are: {}", names.join(", "))
        };
        Err(Refusal::new(404, format!("no filter {whose} is (upload){}: {hint}", key.1)))
    }

    /// The uploaded modules of one tenant, or everyone's.
    pub fn modules(self: &Arc<Self>, tenant: Option<&str>) -> Vec<ModuleEntry> {
        let keys =
            self.uploads.uses.keys().filter(|key| tenant.is_none() || key.0.as_deref() == tenant);
        keys.map(|key| Slot { node: self.clone(), key: key.clone() }.entry()).collect()
    }

    /// The logs of the filters with this name or id.
    pub fn logs(&self, tenant: Option<&str>, name: &str) -> Result<Vec<Arc<ModuleLog>>, Refusal> {
        let is_named = |member: &&Member| {
            member.kind == name && member.tenant_name() == tenant
                || member.stage.id == name && (tenant.is_none() || member.tenant_name() == tenant)
        };
        let logs: Vec<_> = self
            .graph
            .members
            .iter()
            .filter(is_named)
            .filter_map(|member| Some(member.filter()?.filter.environment.log.clone()))
            .collect();
        if logs.is_empty() {
            Err(Refusal::new(404, format!("there is no filter `{name}` here")))
        } else {
            Ok(logs)
        }
    }

    /// Starts to load every current version. The future ends when that is done.
    pub fn load_uploads(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        history::prune(&self.graph.store);
        let load =
            |key: &Key| tokio::spawn(Slot { node: self.clone(), key: key.clone() }.load_current());
        let loads = join_all(self.uploads.uses.keys().map(load));
        async { drop(loads.await) }
    }
}

/// One name that can be pushed to.
#[derive(Clone)]
pub struct Slot {
    node: Arc<Node>,
    key: Key,
}

impl Slot {
    fn members(&self) -> impl Iterator<Item = (&Member, &FilterJob, &Upload)> {
        self.node.uploads.uses[&self.key].iter().filter_map(|&index| {
            let member = &self.node.graph.members[index];
            Some((member, member.filter()?, member.filter()?.upload.as_ref()?))
        })
    }

    fn tenant(&self) -> Option<&Arc<Tenant>> {
        self.members().next()?.0.tenant.as_ref()
    }

    /// The bytes that its versions may take.
    fn room(&self) -> u64 {
        let names = self.node.uploads.keys_of(self.key.0.as_deref()).count();
        self.tenant().map_or(u64::MAX, |tenant| tenant.disk(Share::Modules, names))
    }

    fn history(&self) -> History {
        History::load(&self.node.graph.store, &self.key)
    }

    async fn turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.node.uploads.turns[&self.key.0].lock().await
    }

    pub fn entry(&self) -> ModuleEntry {
        let History { current, versions } = self.history();
        let initial =
            || Some(self.members().find_map(|(_, job, _)| job.filter.module())?.digest.clone());
        let uses = self.members().map(|(member, ..)| member.stage.id.clone()).collect();
        ModuleEntry {
            name: self.key.1.clone(),
            tenant: self.key.0.clone(),
            uses,
            digest: current.or_else(initial),
            versions,
        }
    }

    async fn compile(&self, bytes: bytes::Bytes, digest: &str) -> Result<Arc<Module>, Refusal> {
        let meter = self.tenant().map(|tenant| &tenant.meter);
        self.node
            .uploads
            .sandbox
            .load(bytes, digest.into(), meter)
            .await
            .map_err(|error| Refusal::new(422, error))
    }

    async fn load(&self, digest: &str) -> Result<Arc<Module>, Refusal> {
        let (store, wanted) = (self.node.graph.store.clone(), digest.to_owned());
        let read = move || {
            store.read_module(&wanted).ok().filter(|bytes| Module::digest_of(bytes) == wanted)
        };
        let bytes = tokio::task::spawn_blocking(read).await.ok().flatten();
        let bytes = bytes.ok_or_else(|| {
            Refusal::new(
                500,
                format!("the saved version {} is missing or damaged: push it again", &digest[..12]),
            )
        })?;
        self.compile(bytes.into(), digest).await
    }

    async fn load_current(self) {
        let _turn = self.turn().await;
        let Some(digest) = self.history().current else { return };
        let suspend = |reason: String| {
            self.members()
                .for_each(|(_, job, _)| job.filter.install_suspended(None, reason.clone()))
        };
        suspend("its current version is being loaded".into());
        match self.load(&digest).await {
            Ok(module) => self.install(&module).await,
            Err(refusal) => suspend(refusal.error),
        }
    }

    /// Each use takes the version between two of its calls.
    async fn install(&self, module: &Arc<Module>) {
        for (_, job, _) in self.members() {
            match job.filter.prepare(module).await {
                Ok(prepared) => job.filter.install(prepared),
                // The old version's memory may be all that is in the way, and this frees it.
                Err(error) => job.filter.install_suspended(Some(module.clone()), error.to_string()),
            }
        }
    }

    /// Goes back to the version that the current one replaced, or to the one whose digest starts so.
    pub async fn roll_back(&self, to: Option<&str>, who: &str) -> Result<Pushed, Refusal> {
        let _turn = self.turn().await;
        self.roll_back_in_turn(to, who).await
    }

    async fn roll_back_in_turn(&self, to: Option<&str>, who: &str) -> Result<Pushed, Refusal> {
        let mut history = self.history();
        let previous = history.current.clone();
        let digest = history.roll_back(to, who)?;
        let module = self.load(&digest).await?;
        history.save(&self.node.graph.store, &self.key).await;
        self.install(&module).await;
        tracing::info!("{who} rolled {} back to {}", history::label(&self.key), &digest[..12]);
        Ok(Pushed { digest, previous, ..Pushed::default() })
    }
}
