//! Runs modules, on the assumption that they are hostile. No other crate knows wasmtime.
//!
//! A [`Sandbox`] compiles bytes into a [`Module`]. A [`Filter`] is one use of a module: it owns the
//! instances, replaces those that fail, and finds the events that are to blame. Its
//! [`Environment`] (limits, grants, state, log, metrics) outlives instances and versions alike.

mod cache;
mod clock;
pub mod compiler;
mod engine;
mod filter;
mod host;
mod instance;
mod log;
mod memory;
mod metrics;
mod network;
mod node_info;
mod reply;
mod state;
mod trial;

pub use cache::cache_folder;
pub use clock::{CpuMeter, thread_cpu_time};
pub use engine::{Digest, Module, Sandbox};
pub use filter::{Filter, Prepared, Run, Tally};
pub use host::Environment;
pub use instance::StartError;
pub use log::{Level, Line, ModuleLog};
pub use memory::MemoryPool;
pub use metrics::Metrics;
pub use reply::{Outcome, Refusal};
pub use state::ModuleState;
pub use trial::Trial;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "filter",
        exports: { default: async },
        ownership: Borrowing { duplicate_if_necessary: true },
    });
}
