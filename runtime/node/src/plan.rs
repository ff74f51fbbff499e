//! Everything that can be wrong with a configuration is found here, for `check` and `run` alike.

use crate::admin;
use crate::tenant::{Share, Tenant};
use anyhow::Context;
use bytes::Bytes;
use rustix::fs::{Access, access};
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use weir_config::{Component, Config, Error, Errors, FromNode, Kind, Node};
use weir_event::Template;
use weir_sandbox::compiler::CompileLimits;
use weir_sandbox::{
    Environment, Filter, MemoryPool, Module, ModuleLog, ModuleState, Sandbox, StartError,
};
use weir_sources::Source;
use weir_store::Store;

const BUILTIN: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));

/// What an output does with its events.
pub enum Delivery {
    Queued(Arc<dyn weir_outputs::Settings>),
    Discard,
    /// With the template of a new tag.
    Reroute(Option<Template>),
}

/// The working parts of a configuration's components and tenants, by id.
pub struct Plan {
    pub sandbox: Sandbox,
    pub sources: HashMap<String, Source>,
    /// One that is uploaded has no version yet, unless it is on its initial one.
    pub filters: HashMap<String, Filter>,
    pub outputs: HashMap<String, Delivery>,
    pub tenants: HashMap<String, Arc<Tenant>>,
    pub remote: Option<admin::Remote>,
}

/// Finds every error that a node would meet in starting. It leaves the data folder's content and
/// the ports alone, since a running node may have them.
pub async fn check(config: &Config) -> anyhow::Result<()> {
    Plan::make(config, None).await?;
    let mut errors = Errors::default();
    for (node, address, _) in listeners(config) {
        let bound = UdpSocket::bind((address.ip(), 0));
        errors.keep(
            bound.map_err(|error| {
                node.place().error(format!("cannot listen on {address}: {error}"))
            }),
        );
    }
    errors.finish()?;
    let folder = &config.data_dir;
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    // With `.`, a file in the folder's place is an error too.
    access(existing.join("."), Access::WRITE_OK | Access::EXEC_OK)
        .with_context(|| format!("cannot use {} as the data folder", folder.display()))
}

/// Each `listen` option that can be read, with its address and whether that is for UDP.
fn listeners(config: &Config) -> Vec<(&Node, SocketAddr, bool)> {
    let of_sources = config.sources.iter().map(|source| {
        let options = &source.component.options;
        let transport = options.member("transport").and_then(|node| String::from_node(node).ok());
        (options.member("listen"), transport.as_deref() == Some("udp"))
    });
    let all = of_sources.chain([(config.admin.listen.as_ref(), false)]);
    all.filter_map(|(node, is_udp)| Some((node?, weir_net::address(node?).ok()?, is_udp))).collect()
}

fn find_shared_ports(config: &Config, errors: &mut Errors) {
    // `[::]` takes IPv4 as well.
    let covers =
        |a: IpAddr, b: IpAddr| a == b || a.is_unspecified() && (a.is_ipv6() || b.is_ipv4());
    let all = listeners(config);
    for (index, &(node, own, is_udp)) in all.iter().enumerate() {
        let first = all[..index].iter().find(|(_, other, other_is_udp)| {
            (own.port(), is_udp) == (other.port(), *other_is_udp)
                && (covers(own.ip(), other.ip()) || covers(other.ip(), own.ip()))
        });
        if let Some((first, ..)) = first.filter(|_| own.port() != 0) {
            let taken = format!("port {} is taken at {}", own.port(), first.place());
            errors.keep::<()>(Err(node.place().error(taken)));
        }
    }
}

/// Where a module's state is kept.
pub fn state_space(id: &str) -> String {
    format!("state/{id}")
}

impl Plan {
    pub async fn make(config: &Config, store: Option<&Store>) -> anyhow::Result<Plan> {
        let cache = weir_sandbox::cache_folder("compiled", Some(&config.data_dir))?;
        let limits = CompileLimits {
            time: config.admin.compile_timeout,
            memory: config.admin.compile_memory,
        };
        let mut errors = Errors::default();
        let remote = errors.keep(admin::Remote::read(&config.admin)).flatten();
        find_shared_ports(config, &mut errors);
        let (sources, filters, outputs, tenants) = Default::default();
        let mut plan = Plan {
            sandbox: Sandbox::new(cache, limits)?,
            sources,
            filters,
            outputs,
            tenants,
            remote,
        };

        let mut filters = Vec::new();
        for source in &config.sources {
            let read = errors.keep(read_source(&source.component, config));
            plan.sources.extend(read.map(|read| (source.component.id.clone(), read)));
            filters.extend(source.filters.iter().map(|filter| (filter, None)));
        }
        filters.extend(config.filters.iter().map(|filter| (&filter.component, None)));
        let mut destinations = HashMap::new();
        for block in &config.blocks {
            let tenant = block.tenant.as_ref().map(Tenant::new);
            plan.tenants.extend(tenant.clone().map(|tenant| (block.id.clone(), tenant)));
            filters.extend(
                block
                    .filters
                    .iter()
                    .map(|filter| (filter, tenant.clone().zip(Some(block.filters.len())))),
            );
            for output in &block.outputs {
                let delivery = errors.keep(delivery(output, &mut destinations));
                plan.outputs.extend(delivery.map(|delivery| (output.id.clone(), delivery)));
            }
        }
        let mut starter =
            Starter { config, store, sandbox: &plan.sandbox, modules: HashMap::new() };
        for (component, tenant) in filters {
            let filter = errors.keep(starter.filter(component, tenant).await);
            plan.filters.extend(filter.map(|filter| (component.id.clone(), filter)));
        }
        errors.finish()?;
        Ok(plan)
    }
}

const NO_SANDBOX: &str = "only a module has a sandbox";

fn read_source(component: &Component, config: &Config) -> Result<Source, Error> {
    let source = Source::read(component, config.limits)?;
    component.refuse("sandbox", NO_SANDBOX)?;
    if matches!(source, Source::Reader(_)) {
        component.refuse("queue", "this source has no queue: its events wait in its input")?;
    }
    Ok(source)
}

fn delivery<'a>(
    output: &'a Component,
    destinations: &mut HashMap<String, &'a Component>,
) -> Result<Delivery, Error> {
    if output.name().is_some() {
        output.refuse("sandbox", NO_SANDBOX)?;
    }
    if matches!(output.name(), Some("discard" | "reroute")) {
        output.refuse("queue", "this output has no queue: give its block one")?;
    }
    match output.name() {
        Some("discard") => return output.options.read(|_| Ok(Delivery::Discard)),
        Some("reroute") => {
            return output
                .options
                .read(|options| options.parse("tag", str::parse).map(Delivery::Reroute));
        }
        _ => {}
    }
    let settings = weir_outputs::read(output, &["discard", "reroute"])?;
    if let Some(first) =
        settings.destination().and_then(|destination| destinations.insert(destination, output))
    {
        let error = output
            .place()
            .error(format!("two outputs cannot share a path: the other is at {}", first.place()));
        return Err(
            error.help("send both kinds of event to one block, such as match \"a.** b.**\"")
        );
    }
    Ok(Delivery::Queued(settings.into()))
}

struct Starter<'a> {
    config: &'a Config,
    store: Option<&'a Store>,
    sandbox: &'a Sandbox,
    /// By path, or by the name of a built-in.
    modules: HashMap<PathBuf, Arc<Module>>,
}

impl Starter<'_> {
    /// A tenant comes with the number of its filters.
    async fn filter(
        &mut self,
        component: &Component,
        tenant: Option<(Arc<Tenant>, usize)>,
    ) -> Result<Filter, Error> {
        let (id, mut settings) = (&component.id, component.sandbox.clone());
        if let Some((tenant, filters)) = &tenant {
            // State is in memory as well as on disk.
            let most =
                tenant.disk(Share::State, *filters).min(tenant.limits.memory / 8 / *filters as u64);
            settings.max_state = settings.max_state.min(most);
            // Its events take one way, one step at a time.
            settings.instances = 1;
        }
        let state = self.store.map(|store| store.values(&state_space(id))).unwrap_or_default();
        let filter = Filter::new(Environment {
            memory: tenant
                .as_ref()
                .map_or_else(|| MemoryPool::new(u64::MAX), |(tenant, _)| tenant.memory.clone()),
            state: ModuleState::new(state).into(),
            log: Arc::new(ModuleLog::new(id.clone(), tenant.is_none())),
            ..Environment::new(id, settings, component.options.to_msgpack()?, self.config.limits)
        });
        let module = match &component.kind {
            Kind::Named(name) => {
                let help = "a module's file is written with its path, such as \"./name.wasm\"";
                let bytes = component
                    .native("filter", BUILTIN, &[])
                    .map_err(|error| error.or_choices(help))?;
                self.load(component, Path::new(name), || Ok(Bytes::from_static(bytes))).await?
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
                let tenant = tenant.as_ref().map(|(tenant, _)| &*tenant.limits.name);
                let is_pushed =
                    self.store.is_some_and(|store| crate::uploads::is_pushed(store, tenant, name));
                let Some(path) = initial.as_ref().filter(|_| !is_pushed) else {
                    let whose =
                        tenant.map(|tenant| format!(" --tenant {tenant}")).unwrap_or_default();
                    filter.install_suspended(
                        None,
                        format!("it has no version: run `weir module push {name} FILE{whose}`"),
                    );
                    return Ok(filter);
                };
                self.load(component, path, || read(path)).await?
            }
        };
        match filter.prepare(&module).await {
            Ok(prepared) => filter.install(prepared),
            Err(StartError::Config { key, message }) => {
                return Err(component.options.place_of(&key).error(message));
            }
            Err(error) => return Err(component.place().error(error)),
        }
        Ok(filter)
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
