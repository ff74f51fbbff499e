//! Modules that are pushed to a running node.
//!
//! A [`Slot`] is one name of one tenant, or of the operator. It has a [`History`] of versions, and
//! any number of filters, outputs and sources that use its current one.

mod history;
mod probation;
mod push;
mod start;
mod trial;

use crate::admin::Caller;
use crate::api::{ModuleEntry, PushOrder, Pushed, Refusal};
use crate::graph::Member;
use crate::module::ModuleJob;
use crate::node::Node;
use crate::tenant::{Bill, Share, Tenant};
use bytes::Bytes;
use history::History;
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use weir_event::Batch;
use weir_sandbox::{Module, ModuleLog, Sandbox};
use weir_store::Store;

pub use history::current;

pub const LOADING: &str = "its current version is being loaded";

/// How much of its latest input a filter keeps for trials. The latest event is kept whatever its size.
const REMEMBERED: usize = 64 << 10;

/// What a member has that uses an uploaded module.
pub struct Upload {
    name: String,
    initial: Option<PathBuf>,
    /// A filter's latest batches, and what they take in memory.
    recent: Mutex<(VecDeque<Batch>, usize)>,
}

impl Upload {
    pub fn new(name: &str, initial: &Option<PathBuf>) -> Upload {
        Upload { name: name.into(), initial: initial.clone(), recent: Mutex::default() }
    }

    /// Notes batches that are about to be filtered, or that wait for a version.
    pub fn remember(&self, batches: &[Batch]) {
        let cost = |batch: &Batch| batch.bytes().len() + 256;
        let (mut added, mut latest) = (0, Vec::new());
        for batch in batches.iter().rev().filter(|batch| !batch.is_empty()) {
            let piece = batch.tail(REMEMBERED.saturating_sub(added + 256));
            if added > 0 && added + cost(&piece) > REMEMBERED {
                break;
            }
            added += cost(&piece);
            latest.push(piece.detached());
            if piece.len() < batch.len() {
                break;
            }
        }
        let (recent, size) = &mut *self.recent.lock();
        recent.extend(latest.into_iter().rev());
        *size += added;
        // The oldest batch stays while the rest would not be enough.
        while let Some(oldest) =
            recent.front().map(cost).filter(|oldest| *size - oldest >= REMEMBERED)
        {
            *size -= oldest;
            recent.pop_front();
        }
    }
}

/// A tenant's name, or `None` for the operator, and a module's.
type Key = (Option<String>, String);

/// A member that uses a name.
#[derive(Clone)]
struct Use {
    id: String,
    tenant: Option<Arc<Tenant>>,
    job: Arc<ModuleJob>,
}

impl Use {
    fn upload(&self) -> &Upload {
        self.job.upload.as_ref().expect("its module is an uploaded one")
    }
}

/// It lasts for as long as the configuration has the name, so a push reaches what a reload adds.
#[derive(Default)]
struct Uses {
    members: Mutex<Vec<Use>>,
    /// The digest and the size of its `initial` version, which has been saved as a way back.
    initial: Mutex<Option<(String, usize)>>,
    /// Held while its current version changes.
    turn: tokio::sync::Mutex<()>,
}

pub struct Uploads {
    pub sandbox: Sandbox,
    store: Store,
    uses: Mutex<BTreeMap<Key, Arc<Uses>>>,
    /// Held while modules are saved and pruned.
    saving: tokio::sync::Mutex<()>,
}

impl Uploads {
    pub fn new(sandbox: Sandbox, store: Store) -> Uploads {
        Uploads { sandbox, store, uses: Mutex::default(), saving: Default::default() }
    }

    fn keys_of(&self, tenant: Option<&str>) -> Vec<Key> {
        let uses = self.uses.lock();
        let from = uses.range((tenant.map(str::to_owned), String::new())..);
        from.map(|(key, _)| key.clone()).take_while(|key| key.0.as_deref() == tenant).collect()
    }

    /// The digests of the initial versions that no history has yet.
    fn initials(&self) -> HashSet<String> {
        let uses = self.uses.lock();
        let unpushed = uses
            .iter()
            .filter(|((tenant, name), _)| current(&self.store, tenant.as_deref(), name).is_none());
        unpushed.filter_map(|(_, uses)| Some(uses.initial.lock().clone()?.0)).collect()
    }

    /// The bytes of all the versions that a tenant has.
    pub fn size_of(&self, tenant: &str) -> u64 {
        self.keys_of(Some(tenant))
            .iter()
            .flat_map(|key| History::load(&self.store, key).versions)
            .map(|version| version.size)
            .sum()
    }
}

impl Node {
    pub fn slot(self: &Arc<Self>, tenant: Option<String>, name: String) -> Result<Slot, Refusal> {
        let key = (tenant, name);
        let uses = self.uploads.uses.lock().get(&key).cloned();
        if let Some(uses) = uses {
            return Ok(Slot::new(self, key, uses));
        }
        let names = self.uploads.keys_of(key.0.as_deref());
        let names: Vec<&str> = names.iter().map(|key| &*key.1).collect();
        let whose = key
            .0
            .as_ref()
            .map_or("outside the tenants".into(), |tenant| format!("of the tenant `{tenant}`"));
        let hint = match &names[..] {
            [] if key.0.is_none() && !self.uploads.uses.lock().is_empty() => {
                "name a tenant with --tenant".into()
            }
            [] => "the configuration must name it before it can be pushed".into(),
            names => format!("the names are: {}", names.join(", ")),
        };
        Err(Refusal::new(
            404,
            format!("no filter, output or source {whose} is (upload){}: {hint}", key.1),
        ))
    }

    /// The uploaded modules of one tenant, or everyone's.
    pub fn modules(self: &Arc<Self>, tenant: Option<&str>) -> Vec<ModuleEntry> {
        let slots = self.slots().into_iter();
        let slots = slots.filter(|slot| tenant.is_none() || slot.key.0.as_deref() == tenant);
        slots.map(|slot| slot.entry()).collect()
    }

    fn slots(self: &Arc<Self>) -> Vec<Slot> {
        let all = self.uploads.uses.lock();
        all.iter().map(|(key, uses)| Slot::new(self, key.clone(), uses.clone())).collect()
    }

    /// The logs of the modules with this name or id.
    pub fn logs(&self, tenant: Option<&str>, name: &str) -> Result<Vec<Arc<ModuleLog>>, Refusal> {
        let is_named = |member: &&Member| {
            let upload = member.module.as_ref().and_then(|job| job.upload.as_ref());
            upload.map_or(&member.kind, |upload| &upload.name) == name
                && member.tenant_name() == tenant
                || member.stage.id == name && (tenant.is_none() || member.tenant_name() == tenant)
        };
        let logs: Vec<_> = self
            .graph()
            .members
            .iter()
            .filter(is_named)
            .filter_map(|member| Some(member.module.as_ref()?.plugin.environment.log.clone()))
            .collect();
        if logs.is_empty() {
            Err(Refusal::new(404, format!("there is no module `{name}` here")))
        } else {
            Ok(logs)
        }
    }
}

/// One name that can be pushed to.
#[derive(Clone)]
pub struct Slot {
    node: Arc<Node>,
    key: Key,
    uses: Arc<Uses>,
    tenant: Option<Arc<Tenant>>,
}

impl Slot {
    fn new(node: &Arc<Node>, key: Key, uses: Arc<Uses>) -> Slot {
        let tenant = uses.members.lock().first().and_then(|first| first.tenant.clone());
        Slot { node: node.clone(), key, uses, tenant }
    }

    fn members(&self) -> std::vec::IntoIter<Use> {
        self.uses.members.lock().clone().into_iter()
    }

    fn tenant(&self) -> Option<&Tenant> {
        self.tenant.as_deref()
    }

    /// The operator does not wait for what a tenant owes.
    async fn bill(&self, caller: &Caller) -> Bill<'_> {
        match self.tenant() {
            Some(tenant) if caller.tenant.is_some() => Bill::in_turn(tenant).await,
            tenant => Bill::new(tenant),
        }
    }

    /// The bytes that its versions may take.
    fn room(&self) -> u64 {
        let names = self.node.uploads.keys_of(self.key.0.as_deref()).len();
        self.tenant().map_or(u64::MAX, |tenant| tenant.disk(Share::Modules, names))
    }

    /// The bytes that one version may take.
    fn max_size(&self) -> u64 {
        self.room().min(self.node.graph().config.admin.max_upload_size)
    }

    fn history(&self) -> History {
        History::load(&self.node.store, &self.key)
    }

    async fn turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.uses.turn.lock().await
    }

    pub fn entry(&self) -> ModuleEntry {
        let History { current, versions } = self.history();
        let initial = || Some(self.members().find_map(|it| it.job.plugin.module())?.digest.clone());
        let uses = self.members().map(|it| it.id).collect();
        ModuleEntry {
            name: self.key.1.clone(),
            tenant: self.key.0.clone(),
            uses,
            digest: current.or_else(initial),
            max_size: self.max_size(),
            versions,
        }
    }

    async fn compile(
        &self,
        bytes: Bytes,
        digest: &str,
        bill: &Bill<'_>,
    ) -> Result<Arc<Module>, Refusal> {
        let loaded = self.node.uploads.sandbox.load(bytes, digest.into(), Some(&bill.meter)).await;
        loaded.map_err(|error| Refusal::new(422, error))
    }

    async fn load(&self, digest: &str, bill: &Bill<'_>) -> Result<Arc<Module>, Refusal> {
        let (store, wanted) = (self.node.store.clone(), digest.to_owned());
        let read = move || {
            store.read_module(&wanted).ok().filter(|bytes| Module::digest_of(bytes) == wanted)
        };
        let bytes = bill.blocking(read).await.ok_or_else(|| {
            Refusal::new(
                500,
                format!("the saved version {} is missing or damaged: push it again", &digest[..12]),
            )
        })?;
        self.compile(bytes.into(), digest, bill).await
    }

    /// Each of the uses takes the version between two of its calls.
    async fn install(module: &Arc<Module>, uses: Vec<Use>) {
        let (mut all, mut unstarted) = (Vec::new(), Vec::new());
        for Use { job, .. } in &uses {
            all.push((&job.plugin, job.plugin.prepare(module).await));
        }
        for (plugin, prepared) in all {
            match prepared {
                Ok(prepared) => plugin.install(prepared),
                Err(error) => {
                    plugin.install_suspended(Some(module.clone()), error.to_string());
                    unstarted.push(plugin);
                }
            }
        }
        // The old version's memory may be all that was in the way, and that is free now.
        for plugin in unstarted {
            if let Ok(prepared) = plugin.prepare(module).await {
                plugin.install(prepared);
            }
        }
    }

    /// Goes back to the version that the current one replaced, or to the one whose digest starts so.
    pub async fn roll_back(self, to: Option<String>, caller: Caller) -> Result<Pushed, Refusal> {
        let bill = self.bill(&caller).await;
        let _turn = self.turn().await;
        caller.check_again()?;
        bill.meter.run(self.roll_back_in_turn(to.as_deref(), &caller.name, &bill)).await
    }

    async fn roll_back_in_turn(
        &self,
        to: Option<&str>,
        who: &str,
        bill: &Bill<'_>,
    ) -> Result<Pushed, Refusal> {
        let mut history = self.history();
        let previous = history.current.clone();
        let digest = history.roll_back(to, who)?;
        let module = self.load(&digest, bill).await?;
        let mut pushed = Pushed { digest, previous, ..Pushed::default() };
        // The configuration may have changed since that version ran.
        self.try_out(&module, &PushOrder { force: true, ..PushOrder::default() }, &mut pushed)
            .await?;
        history.save(&self.node.store, &self.key).await;
        Slot::install(&module, self.members().collect()).await;
        tracing::info!(
            "{who} rolled {} back to {}",
            history::label(&self.key),
            &pushed.digest[..12]
        );
        Ok(pushed)
    }
}
