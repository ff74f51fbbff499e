//! Everything that can be wrong with a configuration is found here, for `check` and `run` alike.

use crate::admin;
use crate::plugins::{BUILTIN_OUTPUTS, ModuleJob, Starter};
use crate::tenant::Tenant;
use anyhow::Context;
use rustix::fs::{Access, access};
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;
use weir_config::{Component, Config, Error, Errors, FromNode, Node};
use weir_event::Template;
use weir_sandbox::compiler::CompileLimits;
use weir_sandbox::{Sandbox, World};
use weir_sources::Source;
use weir_store::Store;

/// What an output does with its events.
pub enum Delivery {
    Queued(Arc<dyn weir_outputs::Settings>),
    /// Queued for the output's module.
    Module,
    Discard,
    /// With the template of a new tag.
    Reroute(Option<Template>),
}

/// The working parts of a configuration's components and tenants, by id.
pub struct Plan {
    pub sandbox: Sandbox,
    /// Those that are not modules.
    pub sources: HashMap<String, Source>,
    /// One that is uploaded has no version yet, unless it is on its initial one.
    pub modules: HashMap<String, ModuleJob>,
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
    let all = of_sources.chain([&config.admin.listen, &config.metrics.listen].map(|it| (it.as_ref(), false)));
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

impl Plan {
    pub async fn make(config: &Config, store: Option<&Store>) -> anyhow::Result<Plan> {
        let cache = weir_sandbox::cache_folder("compiled", Some(&config.data_dir))?;
        let limits = CompileLimits {
            time: config.admin.compile_timeout,
            memory: config.admin.compile_memory,
        };
        let mut errors = Errors::default();
        let remote = errors.keep(admin::Remote::read(&config.admin)).flatten();
        errors.keep(crate::metrics::address(config));
        find_shared_ports(config, &mut errors);
        let (sources, modules, outputs, tenants) = Default::default();
        let mut plan = Plan {
            sandbox: Sandbox::new(cache, limits)?,
            sources,
            modules,
            outputs,
            tenants,
            remote,
        };

        let mut modules = Vec::new();
        for source in &config.sources {
            let component = &source.component;
            if component.name().is_some() {
                let read = errors.keep(read_source(component, config));
                plan.sources.extend(read.map(|read| (component.id.clone(), read)));
            } else {
                errors.keep(component.refuse("queue", NO_QUEUE));
                modules.push((component, World::Source, None));
            }
            modules.extend(source.filters.iter().map(|filter| (filter, World::Filter, None)));
        }
        modules
            .extend(config.filters.iter().map(|filter| (&filter.component, World::Filter, None)));
        let mut destinations = HashMap::new();
        for block in &config.blocks {
            let tenant = block.tenant.as_ref().map(Tenant::new);
            plan.tenants.extend(tenant.clone().map(|tenant| (block.id.clone(), tenant)));
            let filters = block.filters.iter().map(|filter| (filter, World::Filter));
            let outputs = block.outputs.iter().filter(|output| is_module(output));
            let own: Vec<_> =
                filters.chain(outputs.map(|output| (output, World::Output))).collect();
            let tenant = tenant.zip(Some(own.len()));
            modules.extend(own.into_iter().map(|(own, world)| (own, world, tenant.clone())));
            for output in &block.outputs {
                let delivery = errors.keep(delivery(output, &block.id, &mut destinations));
                plan.outputs.extend(delivery.map(|delivery| (output.id.clone(), delivery)));
            }
        }
        let mut starter = Starter::new(config, store, &plan.sandbox);
        for (component, world, tenant) in modules {
            let job = errors.keep(starter.start(component, world, tenant).await);
            plan.modules.extend(job.map(|job| (component.id.clone(), job)));
        }
        errors.finish()?;
        Ok(plan)
    }
}

const NO_SANDBOX: &str = "only a module has a sandbox";
const NO_QUEUE: &str = "this source has no queue: its events wait in its input";

fn read_source(component: &Component, config: &Config) -> Result<Source, Error> {
    let source = Source::read(component, config.limits)?;
    component.refuse("sandbox", NO_SANDBOX)?;
    if matches!(source, Source::Reader(_)) {
        component.refuse("queue", NO_QUEUE)?;
    }
    Ok(source)
}

fn is_module(output: &Component) -> bool {
    output.name().is_none_or(|name| BUILTIN_OUTPUTS.iter().any(|(own, _)| *own == name))
}

fn delivery<'a>(
    output: &'a Component,
    block: &str,
    destinations: &mut HashMap<String, &'a Component>,
) -> Result<Delivery, Error> {
    if is_module(output) {
        return Ok(Delivery::Module);
    }
    output.refuse("sandbox", NO_SANDBOX)?;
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
    if let Some(first) =
        settings.destination(block).and_then(|destination| destinations.insert(destination, output))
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
