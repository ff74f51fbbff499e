//! Runs modules, on the assumption that they are hostile. No other crate knows wasmtime.
//!
//! A [`Sandbox`] compiles bytes into a [`Module`]. A [`Plugin`] is one use of a module, as a filter,
//! an output or a source: it owns the instances, replaces those that fail, and finds the events that
//! are to blame. Its [`Environment`] (limits, grants, state, log, metrics) outlives instances and
//! versions alike.

mod cache;
mod clock;
pub mod compiler;
mod engine;
mod exec;
mod filter;
mod go_heap;
mod host;
mod http;
mod instance;
mod log;
mod memory;
mod metrics;
mod network;
mod node_info;
mod output;
mod plugin;
mod reply;
mod source;
mod state;
mod text;
mod trial;
mod world;

pub use cache::cache_folder;
pub use clock::{CpuMeter, thread_cpu_time};
pub use engine::{Digest, Module, Sandbox};
pub use host::Environment;
pub use instance::StartError;
pub use log::{Level, Line, ModuleLog};
pub use memory::MemoryPool;
pub use metrics::Metrics;
pub use plugin::{Plugin, Prepared, Retry, Run, Tally};
pub use reply::{Outcome, Refusal};
pub use source::Polled;
pub use state::ModuleState;
pub use trial::Trial;
pub use world::World;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        inline: "
            package weir:runtime;

            world any {
                include weir:plugin/filter@1.0.0;
                include weir:plugin/output@1.0.0;
                include weir:plugin/source@1.0.0;
            }
        ",
        exports: { default: async },
        ownership: Borrowing { duplicate_if_necessary: true },
    });
}
