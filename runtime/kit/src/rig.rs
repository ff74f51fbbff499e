//! A module in the real sandbox, with no node around it.

use crate::events;
use anyhow::{Result, anyhow, bail, ensure};
use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use weir_config::{Admin, Component, Config, Errors, SandboxSettings};
use weir_event::{Batch, Label, Limits, Tag};
use weir_sandbox::compiler::CompileLimits;
use weir_sandbox::{Environment, Module, Outcome, Plugin, Sandbox, StartError, World};

const EMPTY_MAP: u8 = 0x80;

/// A compiled module.
pub struct Compiled(Arc<Module>);

/// How a module is set up, apart from its configuration file.
pub struct Setup {
    /// Which of the configuration's modules it stands in for.
    pub id: Option<String>,
    /// Whether the configuration's grants of the network hold. They may name live servers.
    pub allow_network: bool,
    /// The tag of the samples that have none.
    pub tag: Tag,
}

impl Compiled {
    pub async fn new(bytes: Vec<u8>) -> Result<Compiled> {
        let admin = Admin::default();
        let limits = CompileLimits { time: admin.compile_timeout, memory: admin.compile_memory };
        let sandbox = Sandbox::new(weir_sandbox::cache_folder("compiled", None)?, limits)?;
        let digest = Module::digest_of(&bytes);
        Ok(Compiled(sandbox.load(bytes.into(), digest, None).await?))
    }

    pub(crate) fn world(&self) -> World {
        self.0.world()
    }

    /// Starts it with no state, in the place of a module of this configuration.
    pub(crate) async fn start(&self, config: Option<&Path>, setup: &Setup) -> Result<Rig> {
        let world = self.world();
        let config = config.map(Config::load).transpose()?;
        ensure!(config.is_some() || setup.id.is_none(), "--id needs a configuration: add --config");
        let component = config.as_ref().map(|it| choose(it, world, setup.id.as_deref()));
        let component = component.transpose()?;

        let mut settings = SandboxSettings::default();
        let mut options = vec![EMPTY_MAP];
        if let Some(component) = component {
            settings = component.sandbox.clone();
            if component.exec.is_none() {
                options = component.options.to_msgpack().map_err(Errors::from)?;
            }
        } else if matches!(world, World::Output | World::Source) {
            settings = SandboxSettings::patient();
        }
        settings.allow_stdout = false;
        let has_network = !(settings.allow_tcp.is_empty() && settings.allow_http.is_empty());
        if has_network && !setup.allow_network {
            tracing::warn!("the module's network grants are withheld: --allow-network gives them");
            settings.allow_tcp.clear();
            settings.allow_http.clear();
        }
        let limits = config.as_ref().map(|config| config.limits).unwrap_or_default();
        let mut environment =
            Environment::new("module", world, settings, options, limits).map_err(Errors::from)?;
        if let Some(exec) = component.and_then(|component| component.exec.clone()) {
            environment.exec = exec;
        }
        let started = Plugin::start(&self.0, environment).await;
        let plugin = started.map_err(|error| match (error, component) {
            (StartError::Config { key, message }, Some(component)) => {
                Errors::from(component.options.place_of(&key).error(message)).into()
            }
            (StartError::Config { message, .. }, None) => anyhow!(
                "the module needs options: {message}\ngive them in samples/weir.kdl, or with --config"
            ),
            (error, _) => error.into(),
        })?;
        Ok(Rig { plugin, world, limits, label: events::label(setup.tag.clone()) })
    }
}

/// The configuration's one module of this kind, or the one with this id.
fn choose<'a>(config: &'a Config, world: World, id: Option<&str>) -> Result<&'a Component> {
    let (sources, blocks) = (config.sources.iter(), config.blocks.iter());
    let (all, example): (Vec<&Component>, _) = match world {
        World::Source => (sources.map(|it| &it.component).collect(), "source (upload)NAME { … }"),
        World::Output => {
            (blocks.flat_map(|it| &it.outputs).collect(), "match { output (upload)NAME { … } }")
        }
        World::Filter | World::Command => {
            let is_command = matches!(world, World::Command);
            let filters = (sources.flat_map(|it| &it.filters))
                .chain(config.filters.iter().map(|it| &it.component))
                .chain(blocks.flat_map(|it| &it.filters));
            let example = match is_command {
                true => "filter exec { module (upload)NAME; … }",
                false => "filter (upload)NAME { … }",
            };
            (filters.filter(|it| it.exec.is_some() == is_command).collect(), example)
        }
    };
    let modules: Vec<_> = all.into_iter().filter(|it| it.name().is_none()).collect();
    let ids = modules.iter().map(|it| &*it.id).collect::<Vec<_>>().join(", ");
    match (&modules[..], id) {
        ([], _) => bail!("the configuration has no place for this module: write `{example}`"),
        ([only], None) => Ok(only),
        (_, None) => bail!("the configuration has several places for it: choose --id from {ids}"),
        (_, Some(id)) => (modules.iter().copied().find(|it| it.id == id))
            .ok_or_else(|| anyhow!("there is no such module as `{id}`: choose --id from {ids}")),
    }
}

/// A module that has been started.
pub(crate) struct Rig {
    pub plugin: Arc<Plugin>,
    pub world: World,
    pub limits: Limits,
    label: Label,
}

/// What became of one step's events. An output passes none on.
#[derive(Default)]
pub(crate) struct Step {
    pub outcome: Outcome,
    /// Why an output or a source is to be tried again.
    pub retry: Option<String>,
}

impl Rig {
    /// Filters or delivers the batches, or polls once.
    pub async fn step(&self, batches: Vec<Batch>) -> Result<Step> {
        // A node would wait for a suspended filter for ever. Other kinds return a retry.
        let suspended = async {
            loop {
                tokio::time::sleep(Duration::from_millis(50)).await;
                if let Some(reason) = self.plugin.suspension() {
                    return reason;
                }
            }
        };
        tokio::select! {
            biased;
            step = self.call(batches) => Ok(step),
            reason = suspended, if matches!(self.world, World::Filter | World::Command) => bail!("a node would suspend the module: {reason}"),
        }
    }

    async fn call(&self, batches: Vec<Batch>) -> Step {
        let mut step = Step::default();
        match self.world {
            World::Filter | World::Command => {
                step.outcome = self.plugin.filter(batches, 0).await.outcome;
            }
            World::Output => {
                let mut waiting = VecDeque::from(batches);
                while !waiting.is_empty() && step.retry.is_none() {
                    match self.plugin.deliver(&mut waiting, 0).await {
                        Ok(run) => step.outcome.refused.extend(run.outcome.refused),
                        Err(retry) => step.retry = Some(retry.reason),
                    }
                }
            }
            World::Source => match self.plugin.poll(&self.label, 0).await {
                Ok(polled) => step.outcome = polled.run.outcome,
                Err(retry) => step.retry = Some(retry.reason),
            },
        }
        step
    }

    /// Ends the input as `weir run --once` does, and returns what the last ticks emit.
    pub async fn finish(&self) -> Result<Vec<Batch>> {
        let mut emitted = Vec::new();
        while self.plugin.ticks() {
            let passed = self.plugin.tick(true, &self.label, 0).await.outcome.passed;
            if let Some(reason) = self.plugin.failed_tick() {
                bail!(reason);
            } else if passed.is_empty() {
                break;
            }
            emitted.extend(passed);
        }
        self.plugin.shut_down().await;
        Ok(emitted)
    }
}
