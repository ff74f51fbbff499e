use super::Nodes;
use crate::print::{self, row};
use anyhow::Result;
use weir_node::api::{Affected, QueueEntry, QueueOrder, Scope};

#[derive(clap::Subcommand)]
pub enum Queue {
    /// Show every queue, including those whose owner is gone
    List {
        #[command(flatten)]
        nodes: Nodes,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Move the events of a queue that has no owner to the end of another queue
    Adopt {
        /// The queue that has no owner
        id: String,
        /// The queue that gets its events
        into: String,
        #[command(flatten)]
        nodes: Nodes,
    },
    /// Delete a queue that has no owner, with its events
    Drop {
        id: String,
        #[command(flatten)]
        nodes: Nodes,
    },
}

impl Queue {
    pub async fn run(self) -> Result<()> {
        match self {
            Queue::List { nodes, json } => {
                let queues: Vec<QueueEntry> =
                    nodes.call_any("GET /v1/queues", &Scope::default()).await?;
                print::list(json, &queues, "QUEUE\tROLE\tEVENTS\tSIZE\tDROPPED\tSTATE", |queue| {
                    let state = match queue.owned {
                        None => "stopped",
                        Some(false) => "no owner",
                        Some(true) if queue.full => "full",
                        Some(true) => "in use",
                    };
                    row![
                        queue.id,
                        queue.role,
                        queue.events,
                        print::size(queue.bytes),
                        queue.dropped,
                        state
                    ]
                })
            }
            Queue::Adopt { id, into, nodes } => {
                let moved: Affected = nodes
                    .call_any("POST /v1/queues/adopt", &QueueOrder { id, into: Some(into) })
                    .await?;
                print::line(format_args!("moved {}", print::counted(moved.events, "event")))
            }
            Queue::Drop { id, nodes } => {
                let dropped: Affected =
                    nodes.call_any("POST /v1/queues/drop", &QueueOrder { id, into: None }).await?;
                print::line(format_args!("dropped {}", print::counted(dropped.events, "event")))
            }
        }
    }
}
