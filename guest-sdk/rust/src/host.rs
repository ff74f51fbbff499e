//! The node that the module runs in. Standard output and error go to the module's log too.

pub use crate::bindings::weir::plugin::host::{Level, NodeInfo, count, gauge, log, node};
