//! Builds and runs the graph of a configuration, and serves its admin API.
//!
//! A [`plan::Plan`] is a configuration with every option read and every module started. The
//! [`graph::Graph`] gives each of its members a stage and a queue. [`lanes`] are the tasks that take
//! input and make steps of it, which [`flow`] fills and [`sequencer`] puts in order.

mod admin;
pub mod api;
mod client;
mod delivery;
mod feed;
mod flow;
mod graph;
mod lanes;
mod letters;
mod metrics;
mod node;
mod plan;
mod plugins;
mod poller;
mod probe;
mod queues;
mod registry;
mod sequencer;
mod status;
mod tap;
mod tenant;
mod topology;
mod uploads;

pub use client::{Access, Client};
pub use node::{Ending, run};
pub use plan::check;
pub use probe::Probe;
pub use tap::{TapNotice, TapOrder};
pub use topology::{Topology, Vertex};
