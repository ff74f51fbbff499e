//! From a filter, output or source in the configuration to its running module.

use crate::api::Role;
use crate::graph::Graph;
use crate::module::{ModuleJob, POSITIONS};
use crate::plan::Fingerprint;
use crate::reload;
use crate::tenant::Tenant;
use crate::uploads::{self, Upload};
use anyhow::Context;
use bytes::Bytes;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::timeout;
use weir_config::{Component, Config, Error, Kind};
use weir_sandbox::{
    Environment, Module, ModuleLog, ModuleState, Plugin, Prepared, Sandbox, StartError, Trial,
    World,
};
use weir_store::Store;

/// Names, each with a digest and bytes. Those are never paged in if the cache has their code.
type Builtin = &'static [(&'static str, (&'static str, &'static [u8]))];

static BUILTIN_FILTERS: Builtin = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));
pub static BUILTIN_OUTPUTS: Builtin = include!(concat!(env!("OUT_DIR"), "/builtin_outputs.rs"));

/// A version that has been started, or why it has to wait.
enum Version {
    Started(Prepared),
    Suspended(Option<Arc<Module>>, String),
}

impl Version {
    fn install(self, plugin: &Plugin) {
        match self {
            Version::Started(prepared) => plugin.install(prepared),
            Version::Suspended(module, reason) => plugin.install_suspended(module, reason),
        }
    }
}

/// A new version for a running module, which takes it between two of its calls.
pub struct Swap {
    pub id: String,
    job: Arc<ModuleJob>,
    version: Version,
}

impl Swap {
    pub fn apply(self) {
        self.version.install(&self.job.plugin);
    }
}

/// A tenant, and the number of its modules.
pub type Owner = Option<(Arc<Tenant>, usize)>;

pub struct Starter<'a> {
    config: &'a Config,
    store: Option<&'a Store>,
    sandbox: &'a Sandbox,
    old: Option<&'a Graph>,
    /// By path, by digest, or by the kind and name of a built-in.
    modules: HashMap<PathBuf, Arc<Module>>,
    pub swaps: Vec<Swap>,
}

impl<'a> Starter<'a> {
    pub fn new(
        config: &'a Config,
        store: Option<&'a Store>,
        sandbox: &'a Sandbox,
        old: Option<&'a Graph>,
    ) -> Self {
        Starter { config, store, sandbox, old, modules: HashMap::new(), swaps: Vec::new() }
    }

    /// Returns the running job, if at most its file has changed.
    pub async fn start(
        &mut self,
        component: &Component,
        world: World,
        owner: Owner,
        fingerprint: Fingerprint,
    ) -> Result<Arc<ModuleJob>, Error> {
        let role = match world {
            World::Source => Role::Source,
            World::Output => Role::Output,
            _ => Role::Filter,
        };
        let member = self.old.and_then(|old| old.member(&component.id));
        let member = member.filter(|member| member.role() == role);
        let running = member.and_then(|member| member.module.as_ref());
        let tenant = owner.as_ref().map(|(tenant, _)| &*tenant.limits.name);
        let pushed = match (&component.kind, self.store) {
            (Kind::Upload { name, .. }, Some(store)) => uploads::current(store, tenant, name),
            _ => None,
        };
        if let Some(job) =
            running.filter(|_| member.is_some_and(|it| it.fingerprint == fingerprint))
            && self.keep(component, job, pushed.is_some()).await?
        {
            return Ok(job.clone());
        }

        let granted;
        let component = if world == World::Output && component.name().is_some() {
            granted = component.with_own_endpoint()?;
            &granted
        } else {
            component
        };
        let space: Arc<str> = format!("state/{}", component.id).into();
        let mut environment = self.environment(component, world, &space, &owner)?;
        if let Some(job) = running.filter(|_| member.is_some_and(|it| it.tenant_name() == tenant)) {
            environment.log = job.plugin.environment.log.clone();
            environment.cpu_nanos = job.plugin.environment.cpu_nanos.clone();
            environment.failures = job.plugin.environment.failures.load(Relaxed).into();
        }
        let plugin = Plugin::new(environment);
        let version = match (&component.kind, pushed) {
            (_, Some(digest)) => self.pushed(component, &plugin, &digest, running).await?,
            (Kind::Upload { name, initial: None }, None) => {
                let whose = tenant.map(|tenant| format!(" --tenant {tenant}")).unwrap_or_default();
                let reason =
                    format!("it has no version: run `weir module push {name} FILE{whose}`");
                Version::Suspended(None, reason)
            }
            _ => {
                let module = self.module(component, world).await?;
                let prepared = prepare(&plugin, &module, running.is_some()).await;
                prepared.map_err(|error| blame(component, error))?
            }
        };
        version.install(&plugin);
        let upload = match &component.kind {
            Kind::Upload { name, initial } => Some(Upload::new(name, initial)),
            _ => None,
        };
        let is_builtin = component.name().is_some();
        Ok(Arc::new(ModuleJob::new(plugin, space, upload, is_builtin, running.is_some())))
    }

    /// Whether a job whose options are unchanged can stay, with a swap if its file has changed.
    async fn keep(
        &mut self,
        component: &Component,
        job: &Arc<ModuleJob>,
        is_pushed: bool,
    ) -> Result<bool, Error> {
        if is_pushed || component.module_file().is_none() {
            return Ok(true);
        }
        let module = self.module(component, job.plugin.environment.world).await?;
        if job.plugin.module().is_some_and(|running| running.digest == module.digest) {
            return Ok(true);
        } else if job.is_forgetful() {
            return Ok(false);
        }
        let version = prepare(&job.plugin, &module, true).await;
        let version = version.map_err(|error| blame(component, error))?;
        self.swaps.push(Swap { id: component.id.clone(), job: job.clone(), version });
        Ok(true)
    }

    /// At the node's start, a version that has been pushed is loaded later. At a reload it is loaded
    /// now, so that it can refuse new options. A tenant's module can refuse nothing else.
    async fn pushed(
        &mut self,
        component: &Component,
        plugin: &Plugin,
        digest: &str,
        running: Option<&Arc<ModuleJob>>,
    ) -> Result<Version, Error> {
        let later = Version::Suspended(None, uploads::LOADING.into());
        let Some(store) = self.store.filter(|_| self.old.is_some()) else { return Ok(later) };
        let read = async {
            let bytes = store.read_module(digest).map_err(|error| error.to_string())?;
            let actual = Module::digest_of(&bytes);
            Ok((bytes.into(), actual))
        };
        let loaded = self.load(component, Path::new(digest), read).await;
        let Some(module) = loaded.ok().filter(|module| module.digest == digest) else {
            return Ok(later);
        };
        let is_new =
            running.is_none_or(|it| it.plugin.environment.config != plugin.environment.config);
        match prepare(plugin, &module, running.is_some()).await {
            Err(error @ StartError::Config { .. }) if is_new => Err(blame(component, error)),
            Err(error) => Ok(Version::Suspended(Some(module), error.to_string())),
            Ok(version) => Ok(version),
        }
    }

    fn environment(
        &self,
        component: &Component,
        world: World,
        space: &str,
        owner: &Owner,
    ) -> Result<Environment, Error> {
        let (id, options) = (&component.id, component.options.to_msgpack());
        // The options of `exec` are the host's.
        let (world, options) = match component.exec {
            Some(_) => (World::Command, Vec::new()),
            None => (world, options?),
        };
        let mut environment =
            Environment::new(id, world, component.sandbox.clone(), options, self.config.limits)?;
        environment.exec = component.exec.clone().unwrap_or_default();
        environment.log = ModuleLog::new(id.clone(), owner.is_none()).into();
        if let Some(store) = self.store {
            environment.state = ModuleState::new(store.values(space)).into();
            environment.position = store.value(POSITIONS, id.as_bytes()).into();
        }
        if let Some((tenant, modules)) = owner {
            let most = tenant.max_state(*modules);
            environment.settings.max_state = environment.settings.max_state.min(most);
            // Its events take one way, one step at a time.
            environment.settings.instances = 1;
            environment.memory = tenant.memory.clone();
        }
        Ok(environment)
    }

    /// A built-in, or the module in a file.
    async fn module(&mut self, component: &Component, world: World) -> Result<Arc<Module>, Error> {
        let Some(path) = component.module_file() else {
            let (role, (digest, bytes)) = match world {
                World::Output => ("output", component.native("output", BUILTIN_OUTPUTS, &[])?),
                _ => ("filter", component.native("filter", BUILTIN_FILTERS, &["exec"])?),
            };
            let key = Path::new(role).join(component.label());
            return self.load(component, &key, async { Ok((bytes.into(), digest.into())) }).await;
        };
        let patience = if self.old.is_some() { reload::PATIENCE } else { Duration::MAX };
        let module = self.load(component, path, read(path, patience)).await?;
        match &component.kind {
            Kind::File { sha256: Some(pinned), .. }
                if !pinned.eq_ignore_ascii_case(&module.digest) =>
            {
                let digest = &module.digest;
                let message = format!("the file's sha256 is {digest}, not the one given here");
                Err(component.place().error(message))
            }
            _ => Ok(module),
        }
    }

    async fn load(
        &mut self,
        component: &Component,
        key: &Path,
        read: impl Future<Output = Result<(Bytes, String), String>>,
    ) -> Result<Arc<Module>, Error> {
        if !self.modules.contains_key(key) {
            let (bytes, digest) = read.await.map_err(|error| component.place().error(error))?;
            let module = self.sandbox.load(bytes, digest, None).await;
            self.modules.insert(
                key.into(),
                module.map_err(|error| component.place().error(format!("{error:#}")))?,
            );
        }
        Ok(self.modules[key].clone())
    }
}

/// Starts a version. The one that it `replaces` may have its tenant's memory until that is done.
async fn prepare(
    plugin: &Plugin,
    module: &Arc<Module>,
    replaces: bool,
) -> Result<Version, StartError> {
    match plugin.prepare(module).await {
        Ok(prepared) => Ok(Version::Started(prepared)),
        Err(error @ StartError::Config { .. }) => Err(error),
        Err(error) if replaces && plugin.environment.memory.limit() < u64::MAX => {
            Trial::new(module.clone(), &plugin.environment).start().await?;
            Ok(Version::Suspended(Some(module.clone()), error.to_string()))
        }
        Err(error) => Err(error),
    }
}

fn blame(component: &Component, error: StartError) -> Error {
    match error {
        StartError::Config { key, message } => component.options.place_of(&key).error(message),
        error => component.place().error(error),
    }
}

/// A module's file, and its digest.
async fn read(path: &Path, patience: Duration) -> Result<(Bytes, String), String> {
    let own = path.to_owned();
    let reading = tokio::task::spawn_blocking(|| std::fs::read(own));
    let read = async {
        timeout(patience, reading)
            .await
            .context("it does not answer")??
            .map_err(anyhow::Error::from)
    };
    let bytes = read.await.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let digest = Module::digest_of(&bytes);
    Ok((bytes.into(), digest))
}
