//! A look at a node from inside its process, since under `--once` it has no admin socket.

use crate::api::Status;
use crate::node::Node;
use crate::status;
use std::sync::{Arc, OnceLock, Weak};

#[derive(Clone, Default)]
pub struct Probe(Arc<OnceLock<Weak<Node>>>);

impl Probe {
    pub(crate) fn attach(&self, node: &Arc<Node>) {
        self.0.get_or_init(|| Arc::downgrade(node));
    }

    /// There is none while the node's modules are starting, or after its end.
    pub fn status(&self) -> Option<Status> {
        Some(status::of(&*self.0.get()?.upgrade()?, None))
    }
}
