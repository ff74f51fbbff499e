//! A Flume agent. The body is the field `message`, headers are fields, and a channel is a tag.

mod interceptors;
pub mod properties;
mod sinks;
mod sources;

use crate::kdl::{self, Node, filter, node, output};
use crate::section::{Section, Severity};

pub fn convert(agent: &Section) -> Vec<Node> {
    let [sources, channels, sinks, groups] =
        ["sources", "channels", "sinks", "sinkgroups"].map(|kind| listed(agent, kind));
    let (mut nodes, mut blocks) = (Vec::new(), Vec::new());
    for section in sources {
        let (tag, selector) = select(section, &mut blocks);
        let source = sources::convert(section, &tag).property("id", kdl::word(&section.argument));
        let filters = listed(section, "interceptors").into_iter().flat_map(interceptors::convert);
        nodes.push(section.finish(source.with(filters).with(selector)));
    }
    nodes.extend(blocks);
    let priority = |sink: &&Section| {
        let key = format!("processor.priority.{}", sink.argument);
        groups.iter().find_map(|group| group.text(&key)?.parse::<i64>().ok())
    };
    for channel in channels {
        let name = &*channel.argument;
        let mut own: Vec<_> =
            sinks.iter().copied().filter(|sink| sink.text("channel") == Some(name)).collect();
        own.sort_by_key(|sink| std::cmp::Reverse(priority(sink)));
        match &*kind(channel) {
            "memory" | "file" | "spillablememory" | "jdbc" => {
                channel.needless("*", "events wait in the output's queue, which holds 4 GiB on disk");
            }
            other => channel.leave_out(format!("a disk queue takes the place of this `{other}` channel: if others use it, add a source or an output for them")),
        }
        let mut block = node("match").arg(kdl::word(name));
        for (index, sink) in own.iter().enumerate() {
            if index > 0 {
                sink.omit("", "the sinks of a channel share its events, but each output would get them all: choose one");
            }
            block
                .children
                .push(sink.finish(Node { is_disabled: index > 0, ..sinks::convert(sink) }));
        }
        if own.is_empty() {
            channel.omit("", "no sink takes this channel's events: add an output");
        }
        nodes.push(channel.finish(block));
    }
    for sink in sinks.iter().filter(|sink| sink.settings.iter().any(|own| !own.is_used.get())) {
        sink.leave_out(format!(
            "the sink `{}` has none of the agent's channels: give it one, and import again",
            sink.argument
        ));
    }
    for group in groups {
        group.leave_out("weir retries an output for ever, and has no sink groups: keep one sink for each channel");
    }
    nodes
}

/// The components that Flume would start, in their order.
fn listed<'a>(parent: &'a Section, kind: &str) -> Vec<&'a Section> {
    let (names, all) = (words(parent, kind), parent.all(kind));
    for unlisted in all.iter().filter(|own| !names.contains(&&*own.argument)) {
        let name = &unlisted.argument;
        unlisted.leave_out(format!(
            "`{name}` is not listed in `{kind}`, so Flume ignores it: list it, or delete it"
        ));
    }
    let find = |name: &str| {
        let found = all.iter().copied().find(|own| own.argument == name);
        if found.is_none() {
            parent.omit(kind, format!("`{name}` is listed in `{kind}`, but has no properties: describe it, or take it off"));
        }
        found
    };
    names.into_iter().filter_map(find).collect()
}

fn words<'a>(section: &'a Section, key: &str) -> Vec<&'a str> {
    section.text(key).unwrap_or_default().split_whitespace().collect()
}

/// A component's type: an alias in lower case, or one of Flume's own classes by its bare name.
fn kind(section: &Section) -> String {
    let kind = section.required("type");
    if kind.contains(char::is_whitespace) {
        let text =
            format!("`{kind}` is no type: a comment needs a line of its own, which starts with #");
        section.remark(Severity::Invalid, "type", text);
    }
    match kind.strip_prefix("org.apache.flume.") {
        Some(class) => {
            class.trim_end_matches("$Builder").rsplit('.').next().unwrap_or(class).to_lowercase()
        }
        None if kind.contains('.') => kind.into(),
        None => kind.to_lowercase(),
    }
    .trim_end_matches("channel")
    .into()
}

/// The tag that leads to a source's channels, and the filter that chooses another.
fn select(source: &Section, blocks: &mut Vec<Node>) -> (String, Option<Node>) {
    let mut tag = |channels: Vec<&str>| {
        let names: Vec<String> = channels.into_iter().map(kdl::word).collect();
        if let [only] = &names[..] {
            return only.clone();
        }
        let tag = format!("copy.{}", names.join("."));
        let copies = names.iter().map(|name| output("reroute").set("tag", &**name));
        let block = node("match").arg(&*tag).with(copies);
        if !names.is_empty() && blocks.iter().all(|known| known.entries != block.entries) {
            blocks.push(block);
        }
        if names.is_empty() { "no.channel".into() } else { tag }
    };
    source.required("channels");
    let all = words(source, "channels");
    match &*source.text("selector.type").unwrap_or("replicating").to_lowercase() {
        "replicating" => {
            source.needless("selector.optional", "a full queue makes the source wait");
            (tag(all), None)
        }
        "multiplexing" => {
            let header =
                kdl::key(source.text("selector.header").unwrap_or("flume.selector.header"));
            let keys = source.keys();
            let values = keys.iter().filter_map(|key| {
                key.strip_prefix("selector.mapping.").or(key.strip_prefix("selector.optional."))
            });
            let mut retag = filter("retag");
            for value in values.collect::<std::collections::BTreeSet<_>>() {
                let mut channels = words(source, &format!("selector.mapping.{value}"));
                if channels.is_empty() {
                    channels = words(source, "selector.default");
                }
                channels.extend(words(source, &format!("selector.optional.{value}")));
                channels.sort();
                channels.dedup();
                let rule = node("when").arg(format!("^{}$", regex::escape(value)));
                retag =
                    retag.with([rule.property("field", &*header).property("tag", tag(channels))]);
            }
            (tag(words(source, "selector.default")), retag.filled())
        }
        other => {
            source.omit("selector.type", format!("weir has no selector `{other}`: choose the tags in a retag filter, in place of ./selector.wasm"));
            (tag(all), Some(filter("./selector.wasm")))
        }
    }
}
