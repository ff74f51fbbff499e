//! The figures of the process, under the names that all of Prometheus's clients use.

use super::page::Page;
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;
use std::{fmt, fs};

pub fn add(page: &mut Page, started: jiff::Timestamp) -> fmt::Result {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name: &str| -> Option<f64> {
        let rest = status.lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse().ok()
    };
    let bytes = |name| field(name).map(|kibibytes| kibibytes * 1024.0);
    let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).ok();
    let open = fs::read_dir("/proc/self/fd").ok().map(|all| all.count() as f64);
    let most_open = getrlimit(Resource::Nofile).current.map(|limit| limit as f64);
    let started = started.as_duration().as_secs_f64();
    [
        ("process_cpu_seconds_total", "Processor time used.", cpu.map(|it| it.as_secs_f64())),
        ("process_resident_memory_bytes", "Memory in use.", bytes("VmRSS:")),
        ("process_virtual_memory_bytes", "Address space, most of it reserved.", bytes("VmSize:")),
        ("process_threads", "Threads.", field("Threads:")),
        ("process_open_fds", "Open files and sockets.", open),
        ("process_max_fds", "The limit on open files and sockets.", most_open),
        ("process_start_time_seconds", "When the node started.", Some(started)),
    ]
    .into_iter()
    .try_for_each(|(name, help, value)| page.add_one(name, help, value))
}
