//! Each tab's columns and rows.

use super::history::{History, Rates, Series, delivers};
use super::units;
use crate::print;
use ratatui::style::Color;
use std::cmp::Ordering;
use std::collections::HashMap;
use weir_node::api::{Role, StageStatus};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Stages,
    Tenants,
    Modules,
    Problems,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Text,
    Number,
    Sparkline,
}

pub struct Column {
    pub title: &'static str,
    pub shape: Shape,
    /// With none, it shares what the others leave.
    pub width: Option<u16>,
    /// The narrowest terminal that shows it.
    from: u16,
}

impl Column {
    pub fn is_sortable(&self) -> bool {
        self.shape != Shape::Sparkline
    }
}

const fn name(title: &'static str) -> Column {
    Column { title, shape: Shape::Text, width: None, from: 0 }
}

const fn text(title: &'static str, width: u16, from: u16) -> Column {
    Column { title, shape: Shape::Text, width: Some(width), from }
}

const fn number(title: &'static str, width: u16, from: u16) -> Column {
    Column { title, shape: Shape::Number, width: Some(width), from }
}

const TREND: Column = Column { title: "TREND", shape: Shape::Sparkline, width: None, from: 70 };

const STAGES: &[Column] = &[
    name("STAGE"),
    text("ROLE", 6, 100),
    text("KIND", 12, 140),
    number("IN/S", 5, 0),
    number("OUT/S", 5, 0),
    TREND,
    number("IN", 5, 116),
    number("OUT", 5, 116),
    number("DROP", 5, 50),
    number("DEAD", 5, 50),
    number("QUEUE", 5, 0),
    number("SIZE", 6, 108),
    number("AGE", 4, 60),
    number("UNREAD", 6, 78),
];
const TENANTS: &[Column] = &[
    name("TENANT"),
    number("IN/S", 5, 0),
    number("OUT/S", 5, 0),
    TREND,
    number("CPU", 5, 0),
    number("MEMORY", 6, 50),
    number("DISK", 6, 60),
    number("DROP", 5, 78),
    number("DEAD", 5, 78),
    number("QUEUE", 5, 50),
    number("AGE", 4, 90),
];
const MODULES: &[Column] = &[
    name("STAGE"),
    text("MODULE", 14, 100),
    text("VERSION", 8, 78),
    number("IN/S", 5, 0),
    number("CPU", 5, 0),
    TREND,
    number("MEMORY", 6, 0),
    number("STATE", 6, 60),
    number("FAILS", 5, 50),
    number("DEAD", 5, 90),
];
const PROBLEMS: &[Column] = &[text("STAGE", 24, 0), name("PROBLEM")];

pub enum Cell<'a> {
    Text(&'a str),
    /// With the way to write it, and its colour. Zero is shown as a dot.
    Number(f64, fn(f64) -> String, Color),
    Sparkline(&'a Series),
}

impl Cell<'_> {
    /// Names from A, and numbers from the largest.
    pub fn order(&self, other: &Cell) -> Ordering {
        match (self, other) {
            (Cell::Text(own), Cell::Text(other)) => own.cmp(other),
            (Cell::Number(own, ..), Cell::Number(other, ..)) => other.total_cmp(own),
            _ => Ordering::Equal,
        }
    }
}

pub struct Row<'a> {
    /// One for each of the tab's columns.
    pub cells: Vec<Cell<'a>>,
    pub role: Role,
    pub problem: Option<&'a str>,
    /// What is said of it while it is selected.
    pub details: Box<dyn Fn() -> Vec<String> + 'a>,
}

impl Row<'_> {
    /// Whether any of its texts holds these words, which are in lower case.
    pub fn has(&self, words: &str) -> bool {
        let holds =
            |cell: &Cell| matches!(cell, Cell::Text(it) if it.to_lowercase().contains(words));
        words.is_empty() || self.cells.iter().any(holds)
    }
}

impl Tab {
    pub const ALL: [Tab; 4] = [Tab::Stages, Tab::Tenants, Tab::Modules, Tab::Problems];

    pub fn title(self) -> &'static str {
        ["Stages", "Tenants", "Modules", "Problems"][self as usize]
    }

    /// Those that a terminal of this width shows, each with its place among a row's cells.
    pub fn columns(self, width: u16) -> impl Iterator<Item = (usize, &'static Column)> {
        let all = [STAGES, TENANTS, MODULES, PROBLEMS][self as usize];
        all.iter().enumerate().filter(move |(_, column)| column.from <= width)
    }

    pub fn rows(self, history: &History) -> Vec<Row<'_>> {
        match self {
            Tab::Stages => history.stages().map(stage).collect(),
            Tab::Tenants => tenants(history),
            Tab::Modules => history.stages().filter_map(module).collect(),
            Tab::Problems => problems(history),
        }
    }
}

fn plain(value: f64) -> Cell<'static> {
    Cell::Number(value, units::count, Color::Reset)
}

fn bytes(value: u64) -> Cell<'static> {
    Cell::Number(value as f64, units::size, Color::Reset)
}

/// A total, which has this colour while it grows.
fn growing(total: u64, rate: f64, colour: Color) -> Cell<'static> {
    Cell::Number(total as f64, units::count, if rate > 0.0 { colour } else { Color::Reset })
}

fn age(seconds: f64) -> Cell<'static> {
    Cell::Number(seconds, units::span, if seconds >= 10.0 { Color::Yellow } else { Color::Reset })
}

fn waited(stage: &StageStatus) -> f64 {
    stage.queue.as_ref().map_or(0.0, |queue| queue.age_seconds)
}

/// A use, coloured as it nears its limit.
fn limited(used: f64, limit: f64, write: fn(f64) -> String) -> Cell<'static> {
    let colour = match used / limit {
        0.9.. => Color::Red,
        0.7.. => Color::Yellow,
        _ => Color::Reset,
    };
    Cell::Number(used, write, colour)
}

fn stage<'a>((stage, rates): (&'a StageStatus, &'a Rates)) -> Row<'a> {
    let counts = &stage.counts;
    let cells = vec![
        Cell::Text(&stage.id),
        Cell::Text(stage.role.name()),
        Cell::Text(&stage.kind),
        plain(rates.events_in.latest()),
        plain(rates.events_out),
        Cell::Sparkline(&rates.events_in),
        plain(counts.events_in as f64),
        plain(counts.events_out as f64),
        growing(counts.dropped, rates.dropped, Color::Yellow),
        growing(stage.dead_letters_kept, rates.dead_letters, Color::Red),
        plain(stage.held as f64),
        bytes(stage.held_bytes),
        age(waited(stage)),
        bytes(stage.files.as_ref().map_or(0, |files| files.bytes_left)),
    ];
    let details = move || {
        let mut details = vec![format!("{} {}", stage.role.name(), stage.kind)];
        details.extend(stage.address.as_ref().map(|address| format!("on {address}")));
        details.push(format!("{} in, {} out", counts.events_in, counts.events_out));
        let held = || format!("{} queued", units::size(stage.held_bytes as f64));
        details.extend((stage.held > 0).then(held));
        details.extend(counts.other.iter().map(|(name, count)| format!("{name} {count}")));
        details
    };
    Row { cells, role: stage.role, problem: stage.problem.as_deref(), details: Box::new(details) }
}

fn tenants(history: &History) -> Vec<Row<'_>> {
    let mut parts: HashMap<&str, Vec<(&StageStatus, &Rates)>> = HashMap::new();
    for pair in history.stages() {
        if let Some(name) = &pair.0.tenant {
            parts.entry(name).or_default().push(pair);
        }
    }
    let all = history.status.tenants.iter().zip(&history.tenant_cpu);
    all.filter_map(|(tenant, &cpu)| {
        let own = parts.get(&*tenant.name)?;
        let (_, block) = own.iter().find(|(stage, _)| stage.role == Role::Block)?;
        let total = |count: fn(&StageStatus) -> u64| own.iter().map(|it| count(it.0)).sum::<u64>();
        let rate = |rate: fn(&Rates) -> f64| own.iter().map(|it| rate(it.1)).sum::<f64>();
        let outputs = own.iter().filter(|(stage, _)| delivers(stage));
        let cells = vec![
            Cell::Text(&tenant.name),
            plain(block.events_in.latest()),
            plain(outputs.map(|(_, rates)| rates.events_out).sum()),
            Cell::Sparkline(&block.events_in),
            limited(cpu, tenant.cpu, units::percent),
            limited(tenant.memory_bytes as f64, tenant.memory as f64, units::size),
            limited(tenant.disk_bytes as f64, tenant.disk as f64, units::size),
            growing(total(|it| it.counts.dropped), rate(|it| it.dropped), Color::Yellow),
            growing(total(|it| it.dead_letters_kept), rate(|it| it.dead_letters), Color::Red),
            plain(total(|it| it.held) as f64),
            age(own.iter().map(|(stage, _)| waited(stage)).fold(0.0, f64::max)),
        ];
        let details = move || {
            let of = |what, used: u64, limit: u64| {
                format!("{what} {} of {}", units::size(used as f64), units::size(limit as f64))
            };
            vec![
                format!("cpu {} of {}", units::percent(cpu), units::percent(tenant.cpu)),
                of("memory", tenant.memory_bytes, tenant.memory),
                of("disk", tenant.disk_bytes, tenant.disk),
            ]
        };
        let problem = own.iter().find_map(|(stage, _)| stage.problem.as_deref());
        Some(Row { cells, role: Role::Block, problem, details: Box::new(details) })
    })
    .collect()
}

fn module<'a>((stage, rates): (&'a StageStatus, &'a Rates)) -> Option<Row<'a>> {
    let module = stage.module.as_ref()?;
    let version = module.digest.as_deref().map_or("none", print::short);
    let cells = vec![
        Cell::Text(&stage.id),
        Cell::Text(&stage.kind),
        Cell::Text(version.get(..8).unwrap_or(version)),
        plain(rates.events_in.latest()),
        Cell::Number(rates.cpu.latest(), units::percent, Color::Reset),
        Cell::Sparkline(&rates.cpu),
        bytes(module.memory_bytes),
        bytes(module.state_bytes),
        Cell::Number(module.failures as f64, units::count, Color::Red),
        growing(stage.dead_letters_kept, rates.dead_letters, Color::Red),
    ];
    let details = move || {
        let own = module.metrics.iter().map(|(name, it)| format!("{name} {}", print::or_dash(*it)));
        let usual = [format!("version {version}"), format!("{:.1} s of cpu", module.cpu_seconds)];
        usual.into_iter().chain(own).collect()
    };
    let problem = stage.problem.as_deref();
    Some(Row { cells, role: stage.role, problem, details: Box::new(details) })
}

fn problems(history: &History) -> Vec<Row<'_>> {
    let status = &history.status;
    let of_node = status.problems.iter().map(|problem| ("(node)", problem));
    let of_stages = status.stages.iter().filter_map(|it| Some((&*it.id, it.problem.as_ref()?)));
    let rows = of_node.chain(of_stages).map(|(id, problem)| Row {
        cells: vec![Cell::Text(id), Cell::Text(problem)],
        role: Role::Block,
        problem: Some(problem),
        details: Box::new(Vec::new),
    });
    rows.collect()
}
