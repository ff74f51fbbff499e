//! Rates, from the differences between statuses.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;
use weir_node::api::{Role, StageStatus, Status};

/// How many values are kept for a row's sparkline, and for one of the node's.
const ROW_VALUES: usize = 40;
const NODE_VALUES: usize = 200;

/// Recent values, newest first.
#[derive(Default)]
pub struct Series(pub VecDeque<f64>);

impl Series {
    fn push(&mut self, value: f64, most: usize) {
        self.0.truncate(most - 1);
        self.0.push_front(value);
    }

    pub fn latest(&self) -> f64 {
        self.0.front().copied().unwrap_or(0.0)
    }
}

/// A stage's counts for each second.
#[derive(Default)]
pub struct Rates {
    pub events_in: Series,
    pub events_out: f64,
    pub dropped: f64,
    pub dead_letters: f64,
    /// Its module's, in cores.
    pub cpu: Series,
}

pub struct History {
    pub status: Status,
    /// When the status came.
    pub at: Instant,
    /// Why there is no newer one.
    pub absence: Option<String>,
    /// One for each of the status's stages, and for each of its tenants.
    pub rates: Vec<Rates>,
    pub tenant_cpu: Vec<f64>,
    pub events_in: Series,
    pub events_out: Series,
    pub queued: Series,
    pub dead_letters: Series,
}

/// Whether what comes out of a stage has left the node.
pub fn delivers(stage: &StageStatus) -> bool {
    stage.role == Role::Output && stage.kind != "reroute"
}

impl History {
    pub fn new(status: Status, at: Instant) -> History {
        let mut history = History {
            rates: status.stages.iter().map(|_| Rates::default()).collect(),
            tenant_cpu: vec![0.0; status.tenants.len()],
            status,
            at,
            absence: None,
            events_in: Series::default(),
            events_out: Series::default(),
            queued: Series::default(),
            dead_letters: Series::default(),
        };
        history.add_totals();
        history
    }

    pub fn stages(&self) -> impl Iterator<Item = (&StageStatus, &Rates)> {
        self.status.stages.iter().zip(&self.rates)
    }

    pub fn add(&mut self, status: Status, at: Instant) {
        let seconds = (at - self.at).as_secs_f64().max(0.001);
        // Counts start again with the node, and with a stage that a reload brings back.
        let is_same_run = status.started == self.status.started;
        let rate = |now: f64, before: f64| match is_same_run {
            true => (now - before).max(0.0) / seconds,
            false => 0.0,
        };
        let previous = std::mem::replace(&mut self.status, status);
        let stages = previous.stages.iter().zip(std::mem::take(&mut self.rates));
        let mut stages: HashMap<&str, _> = stages.map(|pair| (&*pair.0.id, pair)).collect();
        for stage in &self.status.stages {
            let (before, mut rates) =
                stages.remove(&*stage.id).unwrap_or((stage, Rates::default()));
            let of =
                |count: fn(&StageStatus) -> u64| rate(count(stage) as f64, count(before) as f64);
            let cpu = |stage: &StageStatus| stage.module.as_ref().map_or(0.0, |it| it.cpu_seconds);
            rates.events_in.push(of(|stage| stage.counts.events_in), ROW_VALUES);
            rates.events_out = of(|stage| stage.counts.events_out);
            rates.dropped = of(|stage| stage.counts.dropped);
            rates.dead_letters = of(|stage| stage.counts.dead_letters);
            rates.cpu.push(rate(cpu(stage), cpu(before)), ROW_VALUES);
            self.rates.push(rates);
        }
        let used: HashMap<&str, f64> =
            previous.tenants.iter().map(|tenant| (&*tenant.name, tenant.cpu_seconds)).collect();
        let cpu = self.status.tenants.iter().map(|tenant| {
            used.get(&*tenant.name).map_or(0.0, |&before| rate(tenant.cpu_seconds, before))
        });
        (self.tenant_cpu, self.at, self.absence) = (cpu.collect(), at, None);
        self.add_totals();
    }

    fn add_totals(&mut self) {
        // A tenant's part has no source.
        let has_source = self.status.stages.iter().any(|stage| stage.role == Role::Source);
        let entrance = if has_source { Role::Source } else { Role::Block };
        let (mut events_in, mut events_out, mut queued, mut dead_letters) = (0.0, 0.0, 0.0, 0.0);
        for (stage, rates) in self.stages() {
            events_in += if stage.role == entrance { rates.events_in.latest() } else { 0.0 };
            events_out += if delivers(stage) { rates.events_out } else { 0.0 };
            queued += stage.held as f64;
            dead_letters += rates.dead_letters;
        }
        self.events_in.push(events_in, NODE_VALUES);
        self.events_out.push(events_out, NODE_VALUES);
        self.queued.push(queued, NODE_VALUES);
        self.dead_letters.push(dead_letters, NODE_VALUES);
    }
}
