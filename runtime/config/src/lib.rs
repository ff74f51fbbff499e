//! From a KDL file to typed settings.
//!
//! [`Config::load`] reads what is common to the whole graph: ids, patterns, queues and sandboxes.
//! Each component's own options stay a [`Node`], which a native component reads with [`Options`]
//! and a module receives as msgpack. Everything keeps its [`Place`], so any later error can show
//! the line.

mod admin;
mod component;
mod error;
mod exec;
mod file;
mod fingerprint;
mod graph;
mod metrics;
mod nesting;
mod node;
mod options;
mod sandbox;

pub use admin::{Admin, ListedToken, Role};
pub use component::{Component, Kind, QueueSettings, WhenFull, is_name};
pub use error::{Error, Errors, Place};
pub use exec::{ExecSettings, StreamFormat};
pub use graph::{Block, Config, DeadLetterSettings, Source, Tenant, TopFilter};
pub use metrics::Metrics;
pub use node::Node;
pub use options::{FromNode, Options, Size, parse_duration};
pub use sandbox::{HttpGrant, HttpOrigin, SandboxSettings};

/// The result of reading settings.
pub type Result<T> = std::result::Result<T, Error>;
