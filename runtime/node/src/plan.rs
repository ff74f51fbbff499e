//! Everything that can be wrong with a configuration is found here, for `check` and `run` alike.

use crate::graph::{Graph, Job, Member};
use crate::module::ModuleJob;
use crate::starter::{BUILTIN_OUTPUTS, Owner, Starter, Swap};
use crate::tenant::Tenant;
use crate::{admin, loops, ports, positions};
use anyhow::Context;
use rustix::fs::{Access, access};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::fmt::Debug;
use std::net::UdpSocket;
use std::sync::Arc;
use weir_config::{Block, Component, Config, Error, Errors, FromNode};
use weir_event::Template;
use weir_net::Tls;
use weir_sandbox::compiler::CompileLimits;
use weir_sandbox::{Sandbox, World};
use weir_sources::Source;
use weir_store::Store;

/// What an output does with its events.
#[derive(Clone)]
pub enum Delivery {
    Queued(Arc<dyn weir_outputs::Settings>),
    /// Queued for the output's module.
    Module,
    Discard,
    /// With the template of a new tag.
    Reroute(Option<Template>),
}

/// A hash of all that decides how a member runs. A reload restarts those for which it changes.
pub type Fingerprint = [u8; 32];

/// The working parts of a configuration's components and tenants, by id. Those that a running graph
/// has unchanged are that graph's own.
#[derive(Default)]
pub struct Plan {
    /// Those that are not modules.
    pub sources: HashMap<String, Source>,
    /// One that is uploaded may have no version yet.
    pub modules: HashMap<String, Arc<ModuleJob>>,
    pub outputs: HashMap<String, Delivery>,
    pub tenants: HashMap<String, Arc<Tenant>>,
    pub fingerprints: HashMap<String, Fingerprint>,
    /// For the running modules of which only the file has changed.
    pub swaps: Vec<Swap>,
    pub admin_tls: Option<Tls>,
}

/// Finds every error that a node would meet in starting. It leaves the data folder's content and
/// the ports alone, since a running node may have them.
pub async fn check(config: &Config) -> anyhow::Result<()> {
    Plan::make(config, &sandbox(config)?, None).await?;
    let mut errors = Errors::default();
    for ports::Listen { node, address, .. } in ports::wanted(config) {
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

pub fn sandbox(config: &Config) -> anyhow::Result<Sandbox> {
    let cache = weir_sandbox::cache_folder("compiled", Some(&config.data_dir))?;
    Sandbox::new(cache, compile_limits(config))
}

pub fn compile_limits(config: &Config) -> CompileLimits {
    CompileLimits { time: config.admin.compile_timeout, memory: config.admin.compile_memory }
}

/// The id of a component that runs a module.
type Wanted = (String, World, Owner);

/// A plan whose modules have yet to be started.
pub struct Draft {
    plan: Plan,
    errors: Errors,
    modules: Vec<Wanted>,
}

struct Planner<'a> {
    config: &'a Config,
    old: Option<&'a Graph>,
    plan: Plan,
    errors: Errors,
    modules: Vec<Wanted>,
    destinations: HashMap<String, &'a Component>,
}

impl Plan {
    /// For a node that does not run yet.
    pub async fn make(
        config: &Config,
        sandbox: &Sandbox,
        store: Option<&Store>,
    ) -> anyhow::Result<Plan> {
        Draft::new(config, store, None).finish(config, sandbox, store, None).await
    }
}

impl Draft {
    /// Blocks on the files that options name.
    pub fn new(config: &Config, store: Option<&Store>, old: Option<&Graph>) -> Draft {
        let (plan, errors, modules, destinations) = Default::default();
        let mut planner = Planner { config, old, plan, errors, modules, destinations };
        planner.plan.admin_tls = planner.errors.keep(admin::tls(&config.admin)).flatten();
        planner.errors.keep(crate::metrics::address(config));
        ports::find_shared(config, &mut planner.errors);
        for source in &config.sources {
            planner.source(&source.component);
            source.filters.iter().for_each(|filter| planner.module(filter, World::Filter, None));
        }
        config.filters.iter().for_each(|it| planner.module(&it.component, World::Filter, None));
        config.blocks.iter().for_each(|block| planner.block(block));
        planner.check_readers(store);
        Draft { plan: planner.plan, errors: planner.errors, modules: planner.modules }
    }

    /// Starts the modules. It changes nothing in the `old` graph.
    pub async fn finish(
        self,
        config: &Config,
        sandbox: &Sandbox,
        store: Option<&Store>,
        old: Option<&Graph>,
    ) -> anyhow::Result<Plan> {
        let (Draft { mut plan, mut errors, modules }, components) = (self, components(config));
        let mut starter = Starter::new(config, store, sandbox, old);
        for (id, world, owner) in modules {
            let (component, fingerprint) = (components[&id], plan.fingerprints[&id]);
            let job = errors.keep(starter.start(component, world, owner, fingerprint).await);
            plan.modules.extend(job.map(|job| (id, job)));
        }
        errors.finish()?;
        Ok(Plan { swaps: starter.swaps, ..plan })
    }
}

fn components(config: &Config) -> HashMap<&String, &Component> {
    let sources = config.sources.iter().flat_map(|it| it.filters.iter().chain([&it.component]));
    let blocks = config.blocks.iter().flat_map(|block| block.filters.iter().chain(&block.outputs));
    let all = sources.chain(config.filters.iter().map(|it| &it.component)).chain(blocks);
    all.map(|component| (&component.id, component)).collect()
}

impl<'a> Planner<'a> {
    /// Notes a member's fingerprint, and returns the running member if that has the same.
    fn note(&mut self, id: &str, own: &[u8], context: impl Debug) -> Option<&'a Member> {
        let hash = Sha256::new().chain_update(format!("{context:?}")).chain_update(own);
        let fingerprint: Fingerprint = hash.finalize().into();
        self.plan.fingerprints.insert(id.into(), fingerprint);
        self.old?.member(id).filter(|member| member.fingerprint == fingerprint)
    }

    fn module(&mut self, component: &'a Component, world: World, owner: Owner) {
        let share = owner.as_ref().map(|(tenant, modules)| {
            // A tenant that has been made anew has a new meter and a new pool of memory.
            (Arc::as_ptr(tenant), tenant.max_state(*modules).min(component.sandbox.max_state))
        });
        self.note(&component.id, &component.fingerprint(), (world, self.config.limits, share));
        self.modules.push((component.id.clone(), world, owner));
    }

    fn source(&mut self, component: &'a Component) {
        if component.name().is_none() {
            self.errors.keep(component.refuse("queue", NO_QUEUE));
            return self.module(component, World::Source, None);
        }
        let address = ports::of_source(component).map(|listen| listen.address);
        let context = ("source", self.config.limits, address);
        let source = match self.note(&component.id, &component.fingerprint(), context) {
            Some(Member { job: Job::Source { source, .. }, .. }) => Some(source.clone()),
            _ => self.errors.keep(read_source(component, self.config)),
        };
        self.plan.sources.extend(source.map(|source| (component.id.clone(), source)));
    }

    fn block(&mut self, block: &'a Block) {
        let running = self.old.and_then(|old| old.member(&block.id)?.tenant.clone());
        let tenant = block.tenant.as_ref().map(|limits| {
            running.filter(|tenant| tenant.limits == *limits).unwrap_or_else(|| Tenant::new(limits))
        });
        self.plan.tenants.extend(tenant.clone().map(|tenant| (block.id.clone(), tenant)));
        let identity = tenant.as_ref().map(Arc::as_ptr);
        self.note(&block.id, &[], ("block", block.queue, identity));
        let modules = block.filters.len() + block.outputs.iter().filter(|it| is_module(it)).count();
        let owner = tenant.zip(Some(modules));
        block.filters.iter().for_each(|filter| self.module(filter, World::Filter, owner.clone()));
        for output in &block.outputs {
            let delivery = if is_module(output) {
                self.module(output, World::Output, owner.clone());
                Ok(Delivery::Module)
            } else {
                match self.note(&output.id, &output.fingerprint(), ("output", identity)) {
                    Some(Member { job: Job::Output(delivery), .. }) => Ok(delivery.clone()),
                    _ => read_output(output),
                }
            };
            let Some(delivery) = self.errors.keep(delivery) else { continue };
            if let Delivery::Queued(settings) = &delivery
                && let Some(destination) = settings.destination(&block.id)
                && let Some(first) = self.destinations.insert(destination, output)
            {
                let other = first.place();
                self.errors.keep::<()>(Err(output
                    .place()
                    .error(format!("two outputs cannot share a path: the other is at {other}"))
                    .help("send both kinds of event to one block, such as match \"a.** b.**\"")));
            }
            self.plan.outputs.insert(output.id.clone(), delivery);
        }
    }

    fn check_readers(&mut self, store: Option<&Store>) {
        let reader = |source: &'a weir_config::Source| {
            let Source::Reader(reader) = self.plan.sources.get(&source.component.id)? else {
                return None;
            };
            Some((&source.component, &**reader))
        };
        let readers: Vec<_> = self.config.sources.iter().filter_map(reader).collect();
        loops::find(self.config, &readers, &mut self.errors);
        if let Some(store) = store {
            self.errors.keep(positions::check(store, self.config, &readers));
        }
    }
}

const NO_SANDBOX: &str = "only a module has a sandbox";
const NO_QUEUE: &str = "this source has no queue: its events wait in its input";

fn read_source(component: &Component, config: &Config) -> Result<Source, Error> {
    let source = Source::read(component, config.limits)?;
    warn_of_placeholders(component);
    component.refuse("sandbox", NO_SANDBOX)?;
    if matches!(source, Source::Reader(_)) {
        component.refuse("queue", NO_QUEUE)?;
    }
    Ok(source)
}

/// Fluentd's `${name}` is plain text in a template, which is valid and hardly ever meant.
fn warn_of_placeholders(component: &Component) {
    for node in ["path", "tag", "topic"].iter().filter_map(|name| component.options.member(name)) {
        let text = String::from_node(node).unwrap_or_default();
        if text.split_once("${").is_some_and(|(_, rest)| rest.contains('}')) {
            tracing::warn!(
                "{}: `${{…}}` is taken as it stands. In a template a field is %{{name}} and the tag \
                 is %{{@tag}}; a variable is (env)\"NAME\"",
                node.place()
            );
        }
    }
}

fn is_module(output: &Component) -> bool {
    output.name().is_none_or(|name| BUILTIN_OUTPUTS.iter().any(|(own, _)| *own == name))
}

fn read_output(output: &Component) -> Result<Delivery, Error> {
    output.refuse("sandbox", NO_SANDBOX)?;
    warn_of_placeholders(output);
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
    let others = BUILTIN_OUTPUTS.iter().map(|(name, _)| *name).chain(["discard", "reroute"]);
    let settings = weir_outputs::read(output, &others.collect::<Vec<_>>())?;
    Ok(Delivery::Queued(settings.into()))
}
