//! The `metrics` node.

use crate::{FromNode, Node, Result};

/// The settings of the listener for metrics and health checks.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    /// The `listen` node. It is required, so there is none only without the block.
    pub listen: Option<Node>,
}

impl FromNode for Metrics {
    fn from_node(node: &Node) -> Result<Metrics> {
        node.read(|options| Ok(Metrics { listen: Some(options.required("listen")?.clone()) }))
    }
}
