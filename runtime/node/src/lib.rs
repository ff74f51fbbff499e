//! Builds and runs the graph of a configuration, and serves its admin API.
//!
//! A [`plan::Plan`] is a configuration with every option read and every module started. The
//! [`graph::Graph`] gives each of its members a stage and a queue. [`lanes`] are the tasks that take
//! input and make steps of it, which [`flow`] fills and [`sequencer`] puts in order.
//! A [`reload`] makes a new plan and graph, which share with the old ones all that has not changed.

mod admin;
pub mod api;
mod client;
mod delivery;
mod detour;
mod feed;
mod flow;
mod graph;
mod lanes;
mod launch;
mod letters;
mod life;
mod loops;
mod metrics;
mod module;
mod node;
mod plan;
mod poller;
mod ports;
mod positions;
mod probe;
mod queues;
mod registry;
mod reload;
mod sequencer;
mod starter;
mod status;
mod tap;
mod tenant;
mod topology;
mod uploads;

pub use client::{Access, Client};
pub use node::{Ending, Mode, run};
pub use plan::check;
pub use probe::Probe;
pub use reload::{ReloadOrder, Reloaded};
pub use tap::{TapNotice, TapOrder};
pub use topology::{Topology, Vertex};
