use super::Nodes;
use crate::print;
use anyhow::Result;
use weir_node::{ReloadOrder, Reloaded};

#[derive(clap::Args)]
pub struct Reload {
    /// Go ahead even if that leaves queued events without an owner. They are kept for `weir queue
    /// adopt`
    #[arg(long)]
    force: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    nodes: Nodes,
}

impl Reload {
    pub async fn run(self) -> Result<()> {
        let order = ReloadOrder { force: self.force };
        let done: Reloaded = self.nodes.call("POST /v1/reload", &order).await?;
        if self.json {
            return print::json(&done);
        }
        for (verb, id) in done.changes() {
            print::line(format_args!("{verb:<9}  {id}"))?;
        }
        if done.changes().next().is_none() {
            print::line("reloaded, with nothing to start or stop")?;
        }
        done.notes.iter().for_each(|note| print::remark(format_args!("note: {note}")));
        Ok(())
    }
}
