//! A node at one moment.

use crate::api::{
    FilesStatus, ModuleStatus, QueueUse, Reloads, Role, StageStatus, Status, TenantStatus,
};
use crate::graph::{Job, Member};
use crate::node::Node;
use crate::queues;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use weir_event::text::printable;
use weir_store::Backlog;

/// A filter that has been at the same events for this long is reported.
const SLOW: Duration = Duration::from_secs(1);

/// Whether a node that has started still takes events. No stage's trouble changes that.
pub fn is_ready(node: &Node) -> bool {
    !node.stopping.is_cancelled()
}

/// The status of one tenant's part, or of the whole node.
pub fn of(node: &Node, tenant: Option<&str>) -> Status {
    let graph = node.graph();
    let members =
        graph.members.iter().filter(|member| tenant.is_none() || member.tenant_name() == tenant);
    let is_idle_router = |member: &&Member| {
        matches!(member.job, Job::Router)
            && member.stage.letters.status().events == 0
            && member.stage.counts.lock().events_in == 0
    };
    let members: Vec<&Member> = members.filter(|member| !is_idle_router(member)).collect();
    let stages: Vec<StageStatus> = members.iter().map(|member| stage(member)).collect();

    let (mut problems, record) = (Vec::new(), node.reloads());
    let reloads = Reloads {
        done: record.done,
        refused: record.refused,
        latest_refused: record.refusal.is_some(),
    };
    if tenant.is_none() {
        problems.extend(node.store.trouble().map(|trouble| format!("intake is paused: {trouble}")));
        problems.extend(queues::orphans(&node.store));
        problems.extend(record.refusal);
    }
    let tenants =
        members.chunk_by(|a, b| a.tenant_name() == b.tenant_name()).filter_map(|members| {
            let tenant = members[0].tenant.as_ref()?;
            let disk = |member: &&Member| {
                let queued: u64 = member
                    .queue
                    .iter()
                    .chain([&member.stage.letters])
                    .map(|queue| queue.status().bytes)
                    .sum();
                queued
                    + member
                        .module
                        .as_ref()
                        .map_or(0, |job| job.plugin.environment.state.lock().size())
            };
            Some(TenantStatus {
                name: tenant.limits.name.clone(),
                cpu: tenant.limits.cpu,
                cpu_seconds: tenant.meter.total().as_secs_f64(),
                memory: tenant.limits.memory,
                memory_bytes: tenant.memory.used(),
                disk: tenant.limits.disk,
                disk_bytes: members.iter().map(disk).sum::<u64>()
                    + node.uploads.size_of(&tenant.limits.name),
                failures: members
                    .iter()
                    .filter_map(|member| member.module.as_ref())
                    .map(|job| job.plugin.environment.failures.load(Relaxed))
                    .sum(),
            })
        });
    Status {
        ready: is_ready(node),
        version: env!("CARGO_PKG_VERSION").into(),
        started: node.started,
        admin_address: None,
        problems,
        reloads: tenant.is_none().then_some(reloads),
        paused: node.store.trouble().is_some(),
        stages,
        tenants: tenants.collect(),
    }
}

fn stage(member: &Member) -> StageStatus {
    let (queue, letters) = (
        member.queue.as_ref().map(|queue| queue.status()).unwrap_or_default(),
        member.stage.letters.status(),
    );
    let mut counts = member.stage.counts.lock().clone();
    counts.dropped += queue.dropped;
    let rare =
        [("lost_to_damage", queue.lost + letters.lost), ("dead_letters_dropped", letters.dropped)];
    counts.other.extend(
        rare.into_iter().filter(|(_, count)| *count > 0).map(|(name, count)| (name.into(), count)),
    );
    let module = member.module.as_ref().map(|job| {
        let environment = &job.plugin.environment;
        let metrics = environment
            .metrics
            .values()
            .into_iter()
            .map(|(name, value)| (name, value.is_finite().then_some(value)));
        ModuleStatus {
            digest: job.plugin.module().map(|module| module.digest.clone()),
            cpu_seconds: Duration::from_nanos(environment.cpu_nanos.load(Relaxed)).as_secs_f64(),
            memory_bytes: environment.memory.used(),
            state_bytes: environment.state.lock().size(),
            failures: environment.failures.load(Relaxed),
            suspended: job.plugin.suspension().is_some(),
            metrics: metrics.collect(),
            gauges: environment.metrics.gauges(),
        }
    });
    let full = || match &member.queue {
        _ if queue.full => Some("its queue is full, so what feeds it waits".to_owned()),
        // One that drops its oldest is just below its size after each drop.
        Some(own) if queue.dropped > 0 && queue.bytes >= own.max_size() / 2 => {
            Some("its queue has filled up, and `when-full` has dropped events".into())
        }
        _ => None,
    };
    let paying = || {
        let debt = member.tenant.as_ref().filter(|_| member.role() == Role::Block)?.debt();
        let seconds = debt.as_secs();
        (debt > SLOW)
            .then(|| format!("its events wait {seconds} s while its `cpu` pays for a push"))
    };
    let failing = || {
        let (since, reason) = member.filter()?.plugin.failing()?;
        (since.elapsed() > SLOW).then(|| {
            format!(
                "it has been failing for {} s, and later events wait: {reason}",
                since.elapsed().as_secs()
            )
        })
    };
    StageStatus {
        id: member.stage.id.clone(),
        role: member.role(),
        kind: member.kind.clone(),
        tenant: member.tenant_name().map(str::to_owned),
        counts,
        held: queue.events,
        dropped_in_flight: queue.dropped_in_flight,
        held_bytes: queue.bytes,
        queue: member.queue.as_ref().map(|queue| QueueUse {
            max_bytes: queue.max_size(),
            age_seconds: queue.age().as_secs_f64(),
        }),
        dead_letters_kept: letters.events,
        dead_letters_bytes: letters.bytes,
        problem: member.problem().or_else(failing).or_else(paying).or_else(full),
        address: if let Job::Source { address, .. } = &member.job {
            address.get().map(ToString::to_string)
        } else {
            None
        },
        module,
        files: member.stage.backlog.lock().as_ref().map(files),
    }
}

fn files(backlog: &Backlog) -> FilesStatus {
    let mut worst: Vec<_> =
        backlog.files.iter().map(|(path, &left)| (Reverse(left), path)).collect();
    if worst.len() > FilesStatus::MOST_LISTED {
        worst.select_nth_unstable(FilesStatus::MOST_LISTED);
        worst.truncate(FilesStatus::MOST_LISTED);
    }
    // Names that are not UTF-8 may be shown alike.
    let mut lag = BTreeMap::new();
    for (Reverse(left), path) in worst {
        *lag.entry(printable(&path.to_string_lossy()).into_owned()).or_default() += left;
    }
    FilesStatus {
        count: backlog.files.len() as u64,
        bytes_read: backlog.bytes_read,
        bytes_left: backlog.files.values().sum(),
        lag,
    }
}
