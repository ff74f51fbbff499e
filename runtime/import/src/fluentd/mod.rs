//! Fluentd's routing, and the kinds of value that its plugins share.
//!
//! weir has one list of blocks, so the events of a label carry its name at the start of their tag,
//! from where they enter the label until they are in one of its blocks.

mod filters;
mod monitoring;
mod outputs;
mod parsers;
mod sources;
pub mod syntax;

use crate::kdl::{self, Node, filter, node};
use crate::section::{Origin, Section, Severity};
use weir_event::{Pattern, PatternSet};

pub fn convert(root: &Section) -> Vec<Node> {
    for system in root.all("system") {
        let keys = "workers log_level suppress_* root_dir process_name emit_error_log_interval";
        system.needless(keys, "they are about Fluentd's own process");
    }
    let mut sections = Vec::new();
    for child in &root.children {
        if child.name == "worker" {
            child.is_used.set(true);
            child.note("", "weir has no workers, so this worker's rules hold for all events");
            sections.extend(&child.children);
        } else {
            sections.push(child);
        }
    }
    let named = |name: &'static str| sections.iter().copied().filter(move |own| own.name == name);
    let has_labels = named("label").any(|own| !matches!(&*own.argument, "@ERROR" | "@FLUENT_LOG"));
    let (monitors, others): (Vec<_>, Vec<_>) =
        named("source").partition(|own| monitoring::is_monitor(own));
    let mut nodes = monitoring::convert(&monitors);
    nodes.extend(others.into_iter().map(|own| sources::convert(own, has_labels)));
    let first_rule = nodes.len();
    for label in named("label") {
        label.is_used.set(true);
        match &*label.argument {
            "@ERROR" => {
                label.leave_out("failed events become dead letters: see `weir dead-letters`")
            }
            "@FLUENT_LOG" => {
                label.leave_out("weir's own log goes to standard error: collect it from there")
            }
            name => {
                nodes.extend(rules(
                    &label.children.iter().collect::<Vec<_>>(),
                    &prefix(name),
                    None,
                ));
            }
        }
    }
    nodes.extend(rules(&sections, "", has_labels.then_some("@*.**")));
    let mut has_unruled = false;
    for node in &nodes {
        node.visit(&mut |own| {
            has_unruled |= own.name == "tag" && own.entries == [outputs::UNRULED]
        });
    }
    if has_unruled {
        nodes
            .insert(first_rule, node("match").arg(outputs::UNRULED).with([kdl::output("discard")]));
    }
    nodes
}

/// What the tags of a label's events start with.
fn prefix(label: &str) -> String {
    match label {
        "@ROOT" => String::new(),
        _ => format!("@{}.", kdl::word(label.strip_prefix('@').unwrap_or(label))),
    }
}

/// The filters and blocks of one label. `foreign` fits the tags of all others.
fn rules(sections: &[&Section], prefix: &str, foreign: Option<&str>) -> Vec<Node> {
    let mut nodes: Vec<Node> = Vec::new();
    let mut blocks: Vec<(usize, Pattern, &Section)> = Vec::new();
    let mut taken: Vec<String> = foreign.into_iter().map(String::from).collect();
    // Within a block a filter sees the true tag, but it sees all of the block's events.
    let is_general = |own: &&Section| own.name != "filter" || matches!(&*own.argument, "" | "**");
    let in_blocks = !prefix.is_empty() && sections.iter().all(is_general);
    let (mut shared, mut has_filters) = (Vec::new(), false);
    for section in sections.iter().filter(|own| own.name == "filter" || own.name == "match") {
        let text = pattern(&section.argument, prefix);
        let parsed = text.parse::<Pattern>().ok().filter(|_| !text.contains("#{"));
        if parsed.is_none() {
            section.omit(
                "",
                "weir cannot read this pattern: rewrite it, with exclude= for a look-ahead",
            );
        }
        if section.name == "match" {
            let label = (!prefix.is_empty()).then(|| filter("retag").set("strip-prefix", prefix));
            let mut block = node("match").arg(&*text);
            if let Some(foreign) = foreign {
                block = block.property("exclude", foreign);
            }
            let (queue, stages) = outputs::convert(section, prefix, has_filters && !in_blocks);
            block = block.with(queue).with(label).with(shared.clone()).with(stages);
            shared.iter_mut().for_each(|filter: &mut Node| filter.remarks.clear());
            blocks.extend(parsed.map(|pattern| (nodes.len(), pattern, *section)));
            nodes.push(section.finish(block));
            taken.push(text);
            continue;
        }
        has_filters = true;
        let converted =
            section.finish_all(filters::convert(section, prefix.is_empty() || in_blocks));
        if in_blocks {
            shared.extend(converted);
            continue;
        }
        // Fluentd's filters never see what an earlier block has taken.
        nodes.extend(converted.into_iter().map(|filter| match filter.property("match", &*text) {
            filter if taken.is_empty() => filter,
            filter => filter.property("exclude", taken.join(" ")),
        }));
    }
    nodes.extend(
        shared
            .into_iter()
            .filter(|filter| !filter.remarks.is_empty())
            .map(|filter| Node { remarks: filter.remarks, ..Node::default() }),
    );
    let set = PatternSet::new(blocks.iter().map(|(_, pattern, _)| pattern));
    for index in set.map(|set| set.hidden()).unwrap_or_default().into_keys() {
        let (at, _, section) = blocks[index];
        section.omit("", "earlier blocks take all of these tags: move this one up, or delete it");
        nodes[at] = section.finish(Node { is_disabled: true, ..std::mem::take(&mut nodes[at]) });
    }
    nodes
}

fn pattern(written: &str, prefix: &str) -> String {
    let one = |part: &str| match part.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        Some(regex) if !prefix.is_empty() => {
            format!("/{}(?:{})/", regex::escape(prefix), regex.trim_start_matches('^'))
        }
        _ => format!("{prefix}{part}"),
    };
    let written = if written.is_empty() { "**" } else { written };
    written.split_whitespace().map(one).collect::<Vec<_>>().join(" ")
}

/// A plugin's type, in either spelling.
fn kind(section: &Section) -> &str {
    section.needless("@id id @log_level log_level", "weir has its own ids and one log");
    let key = if section.has("@type") { "@type" } else { "type" };
    match section.text(key) {
        Some(kind) if !kind.is_empty() && !kind.contains(char::is_whitespace) => kind,
        Some(kind) if section.setting(key).is_some_and(|own| own.origin != Origin::Written) => kind,
        _ => {
            let text = format!("<{}> needs a `@type` of one word", section.name);
            section.remark(Severity::Invalid, key, text);
            ""
        }
    }
}

fn scaled(text: &str, units: &[(char, f64)]) -> Option<f64> {
    let text = text.to_lowercase();
    let unit = units.iter().find_map(|(unit, scale)| Some((text.strip_suffix(*unit)?, *scale)));
    let (number, scale) = unit.unwrap_or((&text, 1.0));
    number
        .trim()
        .parse::<f64>()
        .ok()
        .map(|number| number * scale)
        .filter(|n| (0.0..1e18).contains(n))
}

/// A duration above zero.
fn seconds(section: &Section, key: &str) -> Option<f64> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)];
    section.parsed(key, "a time such as 10s", |text| scaled(text, &units)).filter(|n| *n > 0.0)
}

/// A size above zero.
fn bytes(section: &Section, key: &str) -> Option<u64> {
    let units = [('k', 10), ('m', 20), ('g', 30), ('t', 40)].map(|(unit, n)| (unit, 2_f64.powi(n)));
    let read = |text: &str| scaled(text.trim_end_matches(['b', 'B']).trim_end_matches('i'), &units);
    section.parsed(key, "a size such as 8m", read).map(|n| n as u64).filter(|n| *n > 0)
}

/// A JSON array, or words between commas.
fn list(section: &Section, key: &str) -> Vec<String> {
    let text = section.text(key).unwrap_or_default();
    serde_json::from_str(text).unwrap_or_else(|_| {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
    })
}

/// A key or a record accessor such as `$.a.b` or `$['a']['b']`, as a field's path.
fn field(accessor: &str) -> Option<String> {
    match (accessor.strip_prefix("$."), accessor.strip_prefix("$[")) {
        (Some(dotted), _) => (!dotted.contains('[')).then(|| dotted.into()),
        (_, Some(bracketed)) => {
            let keys = bracketed.strip_suffix(']')?.split("][").map(|quoted| {
                let name = quoted.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?;
                (!name.contains(['\'', '"'])).then(|| kdl::key(name))
            });
            Some(keys.collect::<Option<Vec<_>>>()?.join("."))
        }
        _ => Some(kdl::key(accessor)),
    }
}

/// Text with `${…}` as a template. `plain` converts what stands between those.
fn template(
    mut text: &str,
    plain: impl Fn(&str) -> String,
    placeholder: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let mut out = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let (name, after) = rest.split_once('}')?;
        out += &format!("{}%{{{}}}", plain(before), placeholder(name.trim())?);
        text = after;
    }
    Some(out + &plain(text))
}

/// The zone of a section's times.
fn zone(section: &Section) -> &str {
    let is_utc = section.is_on("utc") | (section.switch("localtime") == Some(false));
    section.text("timezone").unwrap_or(if is_utc { "UTC" } else { "local" })
}
