//! Operating a node: reloads, metrics, the live views, the packages and the manual.

mod graph;
mod guide;
mod install;
mod log;
mod metrics;
mod metrics_client;
mod metrics_counters;
mod progress;
mod reference;
mod reference_options;
mod reference_pages;
mod reload;
mod reload_inputs;
mod reload_modules;
mod reload_walk;
mod tap;
mod top;
mod top_terminal;
