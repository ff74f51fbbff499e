//! The kinds of module, and the exports that make each.

use crate::Module;
use crate::bindings::exports::weir::plugin::{delivering, filtering, polling};
use crate::host::Host;
use wasmtime::Store;
use wasmtime_wasi::p2::bindings::exports::wasi::cli::run;

/// What a module is used as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum World {
    Filter,
    Output,
    Source,
    /// A plain program, under `filter exec`.
    Command,
}

impl World {
    pub fn name(self) -> &'static str {
        ["filter", "output", "source", "program"][self as usize]
    }

    fn with_article(self) -> &'static str {
        ["a filter", "an output", "a source", "a plain program"][self as usize]
    }

    fn interface(self) -> &'static str {
        ["weir:plugin/filtering", "weir:plugin/delivering", "weir:plugin/polling", "wasi:cli/run"]
            [self as usize]
    }

    /// The worlds of a component with these exports. One that has a world of weir's is no plain
    /// program, even if its language has given it a `main`: that would drop every event.
    pub(crate) fn all_of(exports: &[String]) -> Vec<World> {
        let is_exported = |world: &World| {
            exports.iter().any(|name| name.split('@').next() == Some(world.interface()))
        };
        let own: Vec<_> =
            [World::Filter, World::Output, World::Source].into_iter().filter(is_exported).collect();
        if own.is_empty() {
            [World::Command].into_iter().filter(is_exported).collect()
        } else {
            own
        }
    }
}

/// Where a module has the functions of one world.
pub enum Exports {
    Filter(filtering::GuestIndices),
    Output(delivering::GuestIndices),
    Source(polling::GuestIndices),
    Command(run::GuestIndices),
}

/// Those functions in one instance.
pub enum Guest {
    Filter(filtering::Guest),
    Output(delivering::Guest),
    Source(polling::Guest),
    Command(run::Guest),
}

impl Exports {
    pub fn find(module: &Module, world: World) -> Result<Exports, String> {
        if !module.worlds.contains(&world) {
            let own = module.world();
            return Err(format!(
                "this component is not {}: it exports {}, so it is {}{}",
                world.with_article(),
                own.interface(),
                own.with_article(),
                if own == World::Command { ", which runs under `filter exec`" } else { "" }
            ));
        }
        let exports = match world {
            World::Filter => filtering::GuestIndices::new(&module.pre).map(Exports::Filter),
            World::Output => delivering::GuestIndices::new(&module.pre).map(Exports::Output),
            World::Source => polling::GuestIndices::new(&module.pre).map(Exports::Source),
            World::Command => run::GuestIndices::new(&module.pre).map(Exports::Command),
        };
        exports.map_err(|error| {
            format!("the module does not fit weir's {} interface: {error:#}", world.name())
        })
    }

    pub async fn instantiate(
        &self,
        module: &Module,
        store: &mut Store<Host>,
    ) -> wasmtime::Result<Guest> {
        let instance = &module.pre.instantiate_async(&mut *store).await?;
        match self {
            Exports::Filter(indices) => indices.load(store, instance).map(Guest::Filter),
            Exports::Output(indices) => indices.load(store, instance).map(Guest::Output),
            Exports::Source(indices) => indices.load(store, instance).map(Guest::Source),
            Exports::Command(indices) => indices.load(store, instance).map(Guest::Command),
        }
    }
}
