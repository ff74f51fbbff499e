//! The whole configuration.

use crate::component::{self, WHEN_FULL};
use crate::{
    Admin, Component, Errors, FromNode, Node, Options, Place, QueueSettings, Result, Size,
};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use weir_event::{Limits, Pattern, PatternSet};

/// A checked configuration, apart from each component's own options.
#[derive(Debug)]
pub struct Config {
    /// The file that it was read from.
    pub path: PathBuf,
    pub data_dir: PathBuf,
    pub limits: Limits,
    pub shutdown_timeout: Duration,
    pub dead_letters: DeadLetterSettings,
    pub admin: Admin,
    pub metrics: crate::Metrics,
    pub sources: Vec<Source>,
    pub filters: Vec<TopFilter>,
    pub blocks: Vec<Block>,
    /// The patterns of `filters`, and those of `blocks`.
    pub patterns: (PatternSet, PatternSet),
}

/// A source, with the filters that see only its events.
#[derive(Debug)]
pub struct Source {
    pub component: Component,
    pub filters: Vec<Component>,
}

/// A filter at the top level.
#[derive(Debug)]
pub struct TopFilter {
    pub component: Component,
    /// Its pattern as text.
    pub matches: String,
    pattern: Pattern,
}

/// A `match` or `tenant` block.
#[derive(Debug)]
pub struct Block {
    pub id: String,
    pub queue: Option<QueueSettings>,
    pub tenant: Option<Tenant>,
    pub filters: Vec<Component>,
    pub outputs: Vec<Component>,
    /// Its pattern as text.
    pub matches: String,
    pattern: Pattern,
    place: Place,
}

/// A tenant's name and limits.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenant {
    pub name: String,
    /// In cores.
    pub cpu: f64,
    pub memory: u64,
    pub disk: u64,
}

/// Each stage's quota of dead letters.
#[derive(Clone, Copy, Debug)]
pub struct DeadLetterSettings {
    pub max_size: u64,
    pub max_age: Option<Duration>,
}

impl Config {
    /// The id of the stage that keeps unmatched events whose source is no longer there.
    pub const ROUTER: &str = "(router)";

    /// Reads a configuration file and those that it includes.
    pub fn load(path: &Path) -> std::result::Result<Config, Errors> {
        let root = crate::file::load(path)?;
        let mut errors = Errors::default();
        let config = root.read(|options| Config::read(path, options, &mut errors));
        let config = errors.keep(config);
        errors.finish()?;
        let config = config.expect("there was no error");
        config.check()?;
        Ok(config)
    }

    fn read(path: &Path, options: &mut Options, errors: &mut Errors) -> Result<Config> {
        let sources = options
            .all(&["source"])
            .into_iter()
            .filter_map(|node| errors.keep(source(node)))
            .collect();
        let filters: Vec<_> = options
            .all(&["filter"])
            .into_iter()
            .filter_map(|node| errors.keep(top_filter(node)))
            .collect();
        let blocks: Vec<_> = options
            .all(&["match", "tenant"])
            .into_iter()
            .filter_map(|node| errors.keep(block(node)))
            .collect();
        // Includes are gone by now, but one that is misspelt should be suggested.
        options.all(&["include"]);
        let too_many = |error| options.place().error(error);
        let patterns = (
            PatternSet::new(filters.iter().map(|filter| &filter.pattern)).map_err(too_many)?,
            PatternSet::new(blocks.iter().map(|block| &block.pattern)).map_err(too_many)?,
        );
        let mut dead_letters = DeadLetterSettings { max_size: 1 << 30, max_age: None };
        options.block("dead-letters", |options| {
            dead_letters.max_size =
                options.get("max-size")?.map_or(dead_letters.max_size, |Size(size)| size);
            dead_letters.max_age = options.get("max-age")?;
            Ok(())
        })?;
        Ok(Config {
            path: path.into(),
            data_dir: options
                .get("data-dir")?
                .unwrap_or_else(|| options.place().folder().join("weir-data")),
            limits: options.block("limits", limits)?.unwrap_or_default(),
            shutdown_timeout: options.get("shutdown-timeout")?.unwrap_or(Duration::from_secs(5)),
            admin: options.get("admin")?.unwrap_or_default(),
            metrics: options.get("metrics")?.unwrap_or_default(),
            dead_letters,
            sources,
            filters,
            blocks,
            patterns,
        })
    }

    fn check(&self) -> std::result::Result<(), Errors> {
        let mut errors = Errors::default();
        for (hidden, by) in self.patterns.1.hidden() {
            let error = self.blocks[hidden].place.error("no event can reach this block");
            errors.0.push(match by.map(|by| &self.blocks[by].place) {
                Some(by) => error.help(format!(
                    "the block at {by} takes its tags first: move this one up, or put its outputs there"
                )),
                None => error.help("no tag fits its pattern and not its `exclude`"),
            });
        }
        errors.finish()?;
        // Default ids are made from their owners', so a clash of owners would be reported again
        // for all that they hold.
        let sources = self.sources.iter().map(|source| &source.component);
        let owners = sources.chain(self.filters.iter().map(|filter| &filter.component));
        let owners = owners.map(|component| (&*component.id, component.place()));
        let owners = owners.chain(self.blocks.iter().map(|block| (&*block.id, &block.place)));
        let held = self.sources.iter().flat_map(|source| &source.filters);
        let held = held
            .chain(self.blocks.iter().flat_map(|block| block.filters.iter().chain(&block.outputs)));
        let mut taken = HashMap::new();
        claim_ids(owners, &mut taken)?;
        claim_ids(held.map(|component| (&*component.id, component.place())), &mut taken)
    }
}

fn claim_ids<'a>(
    ids: impl Iterator<Item = (&'a str, &'a Place)>,
    taken: &mut HashMap<&'a str, &'a Place>,
) -> std::result::Result<(), Errors> {
    let mut errors = Errors::default();
    for (id, place) in ids {
        let whence = match taken.insert(id, place) {
            Some(first) => format!("at {first}"),
            None if id == Config::ROUTER => "by weir".into(),
            None => continue,
        };
        let error = place.error(format!("this needs an id: `{id}` is taken {whence}"));
        errors.0.push(error.help("add id=\"NAME\"; its queue, state and dead letters go by that"));
    }
    errors.finish()
}

fn limits(options: &mut Options) -> Result<Limits> {
    let mut limits = Limits::default();
    limits.event_size =
        options.get("max-event-size")?.map_or(limits.event_size, |Size(size)| size as usize);
    limits.depth = options.get("max-depth")?.unwrap_or(limits.depth);
    // A dead letter holds an event, and must itself be within the widest limits. Syslog's
    // structured data is four deep.
    if limits.event_size > Limits::WIDEST.event_size / 4
        || !(4..=Limits::WIDEST.depth).contains(&limits.depth)
    {
        return Err(options
            .place()
            .error("max-event-size is at most 64MiB, and max-depth is 4 to 1000"));
    }
    Ok(limits)
}

fn filters_of(owner: &str, nodes: &[&Node]) -> Result<Vec<Component>> {
    let filter =
        |node: &&Node| Component::read(node, |name, _| format!("{owner}/{name}"), |_| Ok(()));
    nodes.iter().map(|node| Ok(filter(node)?.0)).collect()
}

fn source(node: &Node) -> Result<Source> {
    let default_id = |name: &str, own: &Node| {
        let text = |name| String::from_node(own.member(name)?).ok();
        let transport = text("transport")
            .filter(|transport| transport != "tcp")
            .map(|transport| format!("-{transport}"));
        let tag = text("tag").map(|tag| format!(":{tag}"));
        format!("{name}{}{}", transport.unwrap_or_default(), tag.unwrap_or_default())
    };
    let filters = |options: &mut Options| {
        Ok(options.all(&["filter"]).into_iter().cloned().collect::<Vec<_>>())
    };
    let (component, filters) = Component::read(node, default_id, filters)?;
    Ok(Source {
        filters: filters_of(&component.id, &filters.iter().collect::<Vec<_>>())?,
        component,
    })
}

/// A pattern, and how it reads as text.
fn pattern(text: &Node, options: &mut Options) -> Result<(Pattern, String)> {
    let pattern: Pattern = text.parse(str::parse)?;
    Ok(match options.node("exclude")? {
        Some(excluded) => (
            pattern.excluding(excluded.parse(str::parse)?),
            format!("{} except {}", pattern_id(text)?, pattern_id(excluded)?),
        ),
        None => (pattern, pattern_id(text)?),
    })
}

/// A pattern as part of an id.
fn pattern_id(text: &Node) -> Result<String> {
    Ok(String::from_node(text)?.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn top_filter(node: &Node) -> Result<TopFilter> {
    let everything = node.with_text("**");
    let text =
        node.properties.iter().find(|property| property.name == "match").unwrap_or(&everything);
    let owner = pattern_id(text)?;
    let (component, (pattern, matches)) = Component::read(
        node,
        |name, _| format!("{name}@{owner}"),
        |options| {
            options.node("match")?;
            pattern(text, options)
        },
    )?;
    Ok(TopFilter { component, matches, pattern })
}

fn block(node: &Node) -> Result<Block> {
    let (mut first, rest) = node.split_arguments();
    rest.read(|options| {
        let (mut queue, mut tenant) = (options.get("queue")?, None);
        let (default_id, (pattern, matches)) = if node.name == "tenant" {
            let name = first.parse(component::name)?;
            let pattern = pattern(options.required("match")?, options)?;
            let queue: &mut QueueSettings = queue.get_or_insert_default();
            let limits = options.required("limits")?;
            tenant = Some(limits.read(|limits| Tenant::read(name.clone(), limits, queue))?);
            (name, pattern)
        } else {
            if first.arguments.len() != 1 {
                let texts: Vec<&str> =
                    first.arguments.iter().map(|scalar| scalar.text()).collect::<Result<_>>()?;
                first =
                    node.with_text(&if texts.is_empty() { "**".into() } else { texts.join(" ") });
            }
            (pattern_id(&first)?, pattern(&first, options)?)
        };
        let id = options.parse("id", component::id)?.unwrap_or(default_id);
        let filters = filters_of(&id, &options.all(&["filter"]))?;
        let mut outputs = Vec::new();
        for node in options.all(&["output"]) {
            let (output, ()) = Component::read(node, |name, _| format!("{id}/{name}"), |_| Ok(()))?;
            if tenant.is_some() && output.name() == Some("reroute") {
                return Err(output
                    .place()
                    .error("a tenant's events cannot leave its block, so it cannot reroute"));
            }
            outputs.push(output);
        }
        if outputs.is_empty() {
            return Err(options
                .missing("output")
                .or_help("to drop these events, write `output discard`"));
        }
        Ok(Block {
            id,
            queue,
            tenant,
            filters,
            outputs,
            matches,
            pattern,
            place: node.place.clone(),
        })
    })
}

impl Tenant {
    fn read(name: String, limits: &mut Options, queue: &mut QueueSettings) -> Result<Tenant> {
        let cpu = limits.get("cpu")?.unwrap_or(1.0);
        let memory = limits.get("memory")?.map_or(256 << 20, |Size(size)| size);
        let disk = limits.get("disk")?.map_or(1 << 30, |Size(size)| size);
        queue.when_full = limits.choice("when-full", WHEN_FULL)?.ok_or_else(|| {
            limits.missing("when-full").or_help(
                "`wait` stalls the sources that this tenant shares with others when it is full; \
                 `drop-newest` and `drop-oldest` drop its own events",
            )
        })?;
        Ok(Tenant { name, cpu, memory, disk })
    }
}
