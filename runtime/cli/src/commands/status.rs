use super::Nodes;
use crate::print::{self, row, size};
use anyhow::{Context, Result, ensure};
use std::time::Duration;
use weir_node::api::{self, Scope};

/// This is a health check, so a node that hangs must not hang it.
const PATIENCE: Duration = Duration::from_secs(30);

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
        let scope = Scope { tenant: self.tenant };
        let answer =
            tokio::time::timeout(PATIENCE, self.nodes.call("GET /v1/status", &scope)).await;
        let status: api::Status = answer.ok().context("the node does not answer")??;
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
    if let Some(address) = &status.admin_address {
        print::line(format_args!("admin API on {address}"))?;
    }
    print::line("")?;
    let rows = status.stages.iter().map(|stage| {
        let counts = &stage.counts;
        let other = counts.other.iter().map(|(name, count)| format!("{name}={count}"));
        let metrics = stage
            .module
            .iter()
            .flat_map(|module| &module.metrics)
            .map(|(name, value)| format!("{name}={}", print::or_dash(*value)));
        let kept = (stage.dead_letters_kept != counts.dead_letters)
            .then(|| format!("dead_letters_kept={}", stage.dead_letters_kept));
        let figures = [
            ("added", counts.added),
            ("failures", stage.module.as_ref().map_or(0, |module| module.failures)),
            ("bytes_left", stage.files.as_ref().map_or(0, |files| files.bytes_left)),
            ("age_seconds", stage.queue.as_ref().map_or(0, |queue| queue.age_seconds as u64)),
        ];
        let figures = figures.into_iter().filter(|(_, value)| *value > 0);
        let figures = figures.map(|(name, value)| format!("{name}={value}"));
        let notes = stage.address.iter().cloned().chain(figures).chain(kept).chain(other);
        let notes: Vec<String> = notes.chain(metrics).collect();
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
