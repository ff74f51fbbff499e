//! weir's own metrics, each read off a [`Status`]. docs/monitoring.md lists them.

use super::page::{Labels, Page};
use crate::api::{FilesStatus, ModuleStatus, Reloads, StageStatus, Status, TenantStatus};
use std::fmt;

/// A metric's name, its help, and its value for one `T`.
type Family<T> = (&'static str, &'static str, fn(&T) -> f64);

/// Those of a stage's `other` counts that every stage reports, under names of their own.
const LOST: &str = "lost_to_damage";
const RETRIES: &str = "retries";

const NODE: &[Family<Status>] = &[
    ("weir_ready", "1 until the node is stopping.", |it| it.ready.into()),
    ("weir_intake_paused", "1 while the data folder takes no writes.", |it| it.paused.into()),
    ("weir_node_problems", "Problems that are not one stage's.", |it| it.problems.len() as f64),
];

const RELOADS: &[Family<Reloads>] = &[
    ("weir_reloads_total", "Reloads that took effect.", |it| it.done as f64),
    ("weir_reloads_refused_total", "Reloads that were refused.", |it| it.refused as f64),
    ("weir_latest_reload_refused", "1 if the latest was refused.", |it| it.latest_refused.into()),
];

const STAGE: &[Family<StageStatus>] = &[
    ("weir_events_in_total", "Events that came in.", |it| it.counts.events_in as f64),
    ("weir_events_added_total", "Events that a filter added.", |it| it.counts.added as f64),
    ("weir_events_out_total", "Events passed on or delivered.", |it| it.counts.events_out as f64),
    ("weir_events_dropped_total", "Events dropped on purpose.", |it| {
        // A counter must not fall, so those that may yet be delivered count as held.
        (it.counts.dropped - it.dropped_in_flight) as f64
    }),
    ("weir_events_lost_total", "Events in damaged batches.", |it| other(it, LOST)),
    ("weir_dead_letters_total", "Dead letters made.", |it| it.counts.dead_letters as f64),
    ("weir_dead_letters_kept", "Dead letters on disk.", |it| it.dead_letters_kept as f64),
    ("weir_dead_letters_kept_bytes", "Their size.", |it| it.dead_letters_bytes as f64),
    ("weir_retries_total", "Failed attempts to deliver or to poll.", |it| other(it, RETRIES)),
    ("weir_stage_problem", "1 while the stage has a problem.", |it| it.problem.is_some().into()),
    ("weir_queue_events", "Events held in the stage's queue.", |it| {
        (it.held + it.dropped_in_flight) as f64
    }),
];

const QUEUE: &[Family<StageStatus>] = &[
    ("weir_queue_bytes", "The size of the queue.", |it| it.held_bytes as f64),
    ("weir_queue_max_bytes", "The size at which the queue is full.", |it| {
        it.queue.as_ref().map_or(0.0, |queue| queue.max_bytes as f64)
    }),
    ("weir_queue_age_seconds", "How long the oldest event has waited.", |it| {
        it.queue.as_ref().map_or(0.0, |queue| queue.age_seconds)
    }),
];

const TAIL: &[Family<FilesStatus>] = &[
    ("weir_tail_files", "Files that are followed.", |it| it.count as f64),
    ("weir_tail_read_bytes_total", "Bytes read from them.", |it| it.bytes_read as f64),
    ("weir_tail_lag_bytes", "Bytes left to read in all of them.", |it| it.bytes_left as f64),
];

const MODULE: &[Family<ModuleStatus>] = &[
    ("weir_module_cpu_seconds_total", "Processor time of its calls.", |it| it.cpu_seconds),
    ("weir_module_memory_bytes", "Memory of its instances.", |it| it.memory_bytes as f64),
    ("weir_module_state_bytes", "The size of its state.", |it| it.state_bytes as f64),
    ("weir_module_failures_total", "Traps, time-outs and bad replies.", |it| it.failures as f64),
    ("weir_module_suspended", "1 while its events wait for it to work.", |it| it.suspended.into()),
];

const TENANT: &[Family<TenantStatus>] = &[
    ("weir_tenant_cpu_seconds_total", "Processor time charged to it.", |it| it.cpu_seconds),
    ("weir_tenant_cpu_max_cores", "Its cpu limit.", |it| it.cpu),
    ("weir_tenant_memory_bytes", "Memory of its modules.", |it| it.memory_bytes as f64),
    ("weir_tenant_memory_max_bytes", "Its memory limit.", |it| it.memory as f64),
    ("weir_tenant_disk_bytes", "Disk space that it uses.", |it| it.disk_bytes as f64),
    ("weir_tenant_disk_max_bytes", "Its disk limit.", |it| it.disk as f64),
    ("weir_tenant_failures_total", "Failures of its modules.", |it| it.failures as f64),
];

pub fn add(page: &mut Page, status: &Status) -> fmt::Result {
    page.add("weir_build_info", "The version.", [(vec![("version", &*status.version)], 1.0)])?;
    add_all(page, NODE, &[(Labels::new(), status)])?;
    if let Some(reloads) = &status.reloads {
        add_all(page, RELOADS, &[(Labels::new(), reloads)])?;
    }

    let stages = parts(status, Some);
    add_all(page, STAGE, &stages)?;
    let others = stages.iter().flat_map(|(labels, stage)| {
        let rest = stage.counts.other.iter().filter(|(name, _)| *name != LOST && *name != RETRIES);
        rest.map(move |(name, &count)| (with(labels, "name", name), count as f64))
    });
    page.add("weir_stage_other_total", "What only some stages count.", others)?;
    add_all(page, QUEUE, &parts(status, |stage| stage.queue.is_some().then_some(stage)))?;

    let tails = parts(status, |stage| stage.files.as_ref());
    add_all(page, TAIL, &tails)?;
    let lags = tails.iter().flat_map(|(labels, files)| {
        files.lag.iter().map(move |(path, &left)| (with(labels, "path", path), left as f64))
    });
    page.add("weir_tail_file_lag_bytes", "Bytes left, for the files that have the most.", lags)?;

    add_modules(page, &parts(status, |stage| stage.module.as_ref()))?;
    let tenants = status.tenants.iter().map(|tenant| (vec![("tenant", &*tenant.name)], tenant));
    add_all(page, TENANT, &tenants.collect::<Vec<_>>())
}

fn add_modules(page: &mut Page, modules: &[(Labels, &ModuleStatus)]) -> fmt::Result {
    add_all(page, MODULE, modules)?;
    let versions = modules.iter().filter_map(|(labels, module)| {
        Some((with(labels, "digest", module.digest.as_ref()?), 1.0))
    });
    page.add("weir_module_info", "The version in use.", versions)?;
    // A module's names are labels, so that none can pose as a metric of weir's or of another module's.
    let own = |are_gauges: bool| {
        modules.iter().flat_map(move |(labels, module)| {
            let all = module.metrics.iter();
            all.filter(move |(name, _)| module.gauges.contains(*name) == are_gauges)
                .filter_map(move |(name, value)| Some((with(labels, "name", name), (*value)?)))
        })
    };
    page.add("weir_module_own_total", "A module's own counters.", own(false))?;
    page.add("weir_module_own_value", "A module's own gauges.", own(true))
}

fn add_all<T>(page: &mut Page, families: &[Family<T>], items: &[(Labels, &T)]) -> fmt::Result {
    families.iter().try_for_each(|(name, help, value)| {
        page.add(name, help, items.iter().map(|(labels, item)| (labels.clone(), value(*item))))
    })
}

/// A part of each stage that has one, with the stage's labels.
fn parts<'a, T>(
    status: &'a Status,
    part: impl Fn(&'a StageStatus) -> Option<&'a T>,
) -> Vec<(Labels<'a>, &'a T)> {
    let labelled = |stage: &'a StageStatus| {
        let part = part(stage)?;
        let mut labels =
            vec![("stage", &*stage.id), ("role", stage.role.name()), ("kind", &*stage.kind)];
        labels.extend(stage.tenant.as_deref().map(|tenant| ("tenant", tenant)));
        Some((labels, part))
    };
    status.stages.iter().filter_map(labelled).collect()
}

fn with<'a>(labels: &Labels<'a>, name: &'static str, value: &'a str) -> Labels<'a> {
    labels.iter().copied().chain([(name, value)]).collect()
}

fn other(stage: &StageStatus, name: &str) -> f64 {
    stage.counts.other.get(name).map_or(0.0, |&count| count as f64)
}
