//! From a filter, output or source in the configuration to its running module.

use crate::tenant::{Share, Tenant};
use crate::uploads::Upload;
use bytes::Bytes;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use weir_config::{Component, Config, Error, Kind};
use weir_sandbox::{
    Environment, Module, ModuleLog, ModuleState, Plugin, Sandbox, StartError, World,
};
use weir_store::Store;

type Builtin = &'static [(&'static str, &'static [u8])];

const BUILTIN_FILTERS: Builtin = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));
pub const BUILTIN_OUTPUTS: Builtin = include!(concat!(env!("OUT_DIR"), "/builtin_outputs.rs"));

/// Where the position of each source that is a module is kept, by its id.
pub const POSITIONS: &str = "module-positions";

/// What a member has that runs a module.
pub struct ModuleJob {
    pub plugin: Arc<Plugin>,
    /// Where its state is kept.
    pub space: Arc<str>,
    pub upload: Option<Upload>,
}

/// A tenant, and the number of its modules.
type Owner = Option<(Arc<Tenant>, usize)>;

pub struct Starter<'a> {
    config: &'a Config,
    store: Option<&'a Store>,
    sandbox: &'a Sandbox,
    /// By path, or by the kind and name of a built-in.
    modules: HashMap<PathBuf, Arc<Module>>,
}

impl<'a> Starter<'a> {
    pub fn new(config: &'a Config, store: Option<&'a Store>, sandbox: &'a Sandbox) -> Self {
        Starter { config, store, sandbox, modules: HashMap::new() }
    }

    pub async fn start(
        &mut self,
        component: &Component,
        world: World,
        owner: Owner,
    ) -> Result<ModuleJob, Error> {
        let granted;
        let component = if world == World::Output && component.name().is_some() {
            granted = component.with_own_endpoint()?;
            &granted
        } else {
            component
        };
        let space: Arc<str> = format!("state/{}", component.id).into();
        let plugin = Plugin::new(self.environment(component, world, &space, &owner)?);
        let tenant = owner.as_ref().map(|(tenant, _)| &*tenant.limits.name);
        if let Some(module) = self.first_version(component, &plugin, tenant).await? {
            plugin.install(plugin.prepare(&module).await.map_err(|error| match error {
                StartError::Config { key, message } => {
                    component.options.place_of(&key).error(message)
                }
                error => component.place().error(error),
            })?);
        }
        let upload = match &component.kind {
            Kind::Upload { name, initial } => Some(Upload::new(name, initial)),
            _ => None,
        };
        Ok(ModuleJob { plugin, space, upload })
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
            // State is in memory as well as on disk.
            let most =
                tenant.disk(Share::State, *modules).min(tenant.limits.memory / 8 / *modules as u64);
            environment.settings.max_state = environment.settings.max_state.min(most);
            // Its events take one way, one step at a time.
            environment.settings.instances = 1;
            environment.memory = tenant.memory.clone();
        }
        Ok(environment)
    }

    /// None if the version is one that is pushed, and then the plugin says so.
    async fn first_version(
        &mut self,
        component: &Component,
        plugin: &Plugin,
        tenant: Option<&str>,
    ) -> Result<Option<Arc<Module>>, Error> {
        let module = match &component.kind {
            Kind::Named(name) => {
                let (role, bytes) = match plugin.environment.world {
                    World::Output => ("output", component.native("output", BUILTIN_OUTPUTS, &[])?),
                    _ => ("filter", component.native("filter", BUILTIN_FILTERS, &["exec"])?),
                };
                let key = Path::new(role).join(name);
                self.load(component, &key, || Ok(Bytes::from_static(bytes))).await?
            }
            Kind::File { path, sha256 } => {
                let module = self.load(component, path, || read(path)).await?;
                if sha256
                    .as_ref()
                    .is_some_and(|pinned| !pinned.eq_ignore_ascii_case(&module.digest))
                {
                    return Err(component.place().error(format!(
                        "the file's sha256 is {}, not the one given here",
                        module.digest
                    )));
                }
                module
            }
            Kind::Upload { name, initial } => {
                let is_pushed =
                    self.store.is_some_and(|store| crate::uploads::is_pushed(store, tenant, name));
                let Some(path) = initial.as_ref().filter(|_| !is_pushed) else {
                    let whose =
                        tenant.map(|tenant| format!(" --tenant {tenant}")).unwrap_or_default();
                    plugin.install_suspended(
                        None,
                        format!("it has no version: run `weir module push {name} FILE{whose}`"),
                    );
                    return Ok(None);
                };
                self.load(component, path, || read(path)).await?
            }
        };
        Ok(Some(module))
    }

    async fn load(
        &mut self,
        component: &Component,
        key: &Path,
        read: impl FnOnce() -> Result<Bytes, String>,
    ) -> Result<Arc<Module>, Error> {
        if !self.modules.contains_key(key) {
            let bytes = read().map_err(|error| component.place().error(error))?;
            let digest = Module::digest_of(&bytes);
            let module = self.sandbox.load(bytes, digest, None).await;
            self.modules.insert(
                key.into(),
                module.map_err(|error| component.place().error(format!("{error:#}")))?,
            );
        }
        Ok(self.modules[key].clone())
    }
}

fn read(path: &Path) -> Result<Bytes, String> {
    std::fs::read(path)
        .map(Bytes::from)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))
}
