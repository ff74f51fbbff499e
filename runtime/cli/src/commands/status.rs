use super::Nodes;
use crate::print::{self, row, size};
use anyhow::{Result, ensure};
use weir_node::api::{self, Scope};

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    nodes: Nodes,
    /// Show only this tenant's part
    #[arg(long)]
    tenant: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let status: api::Status =
            self.nodes.call("GET /v1/status", &Scope { tenant: self.tenant }).await?;
        if self.json { print::json(&status) } else { show(&status) }?;
        ensure!(status.ready, "the node is stopping");
        Ok(())
    }
}

fn show(status: &api::Status) -> Result<()> {
    print::line(format_args!(
        "weir {}, running since {}",
        status.version,
        print::time(status.started)
    ))?;
    print::line("")?;
    let rows = status.stages.iter().map(|stage| {
        let counts = &stage.counts;
        let other = counts.other.iter().map(|(name, count)| format!("{name}={count}"));
        let metrics = stage
            .module
            .iter()
            .flat_map(|module| &module.metrics)
            .map(|(name, value)| format!("{name}={}", print::or_dash(*value)));
        let notes: Vec<String> =
            stage.address.iter().cloned().chain(other).chain(metrics).collect();
        row![
            stage.id,
            stage.role.name(),
            counts.events_in,
            counts.events_out,
            counts.dropped,
            counts.dead_letters,
            stage.held,
            notes.join(" ")
        ]
    });
    print::table("STAGE\tROLE\tIN\tOUT\tDROPPED\tDEAD\tHELD\tNOTES", rows)?;
    if !status.tenants.is_empty() {
        print::line("")?;
        let rows = status.tenants.iter().map(|tenant| {
            let of = |used, limit| format!("{} of {}", size(used), size(limit));
            row![
                tenant.name,
                format!("{:.1} s at up to {} cores", tenant.cpu_seconds, tenant.cpu),
                of(tenant.memory_bytes, tenant.memory),
                of(tenant.disk_bytes, tenant.disk)
            ]
        });
        print::table("TENANT\tCPU\tMEMORY\tDISK", rows)?;
    }
    let of_stages = status
        .stages
        .iter()
        .filter_map(|stage| Some(format!("{}: {}", stage.id, stage.problem.as_ref()?)));
    for (index, problem) in status.problems.iter().cloned().chain(of_stages).enumerate() {
        if index == 0 {
            print::line("")?;
        }
        print::line(format_args!("problem: {problem}"))?;
    }
    Ok(())
}
