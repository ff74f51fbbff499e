//! `<parse>`, and the `format` that came before it.

use super::{kind, zone};
use crate::dialect::{self, Dialect};
use crate::kdl::{self, Node, Value, filter, node};
use crate::section::Section;

/// How lines are read.
pub struct Parser {
    pub format: &'static str,
    pub regex: Option<String>,
    pub first_line: Option<String>,
    /// The options for the time, where there is one.
    pub times: Vec<Node>,
    /// The filters that make the record Fluentd's.
    pub after: Vec<Node>,
}

/// `within` starts the path of each parsed field. `None` comes with a remark.
pub fn read(plugin: &Section, within: &str) -> Option<Parser> {
    let (section, name) = match plugin.child("parse") {
        Some(parse) => (parse, kind(parse)),
        None => (plugin, plugin.text("format").unwrap_or_default()),
    };
    let regex = |key: &str, text: &str| dialect::regex(section, key, text, Dialect::Ruby);
    let path = |name: &str| format!("{within}{}", kdl::key(name));
    let rename = |pairs: &[(&str, &str)]| {
        node("rename").with(pairs.iter().map(|(from, to)| node(&path(from)).arg(path(to))))
    };
    let defaults = |names: &[&str], value: Value| {
        let set = node("set").with(names.iter().map(|name| node(&path(name)).arg(value.clone())));
        filter("modify").set("preserve-existing", true).with([set])
    };
    let (mut pattern, mut first_line, mut after) = (None, None, Vec::new());
    let (mut modify, mut removed) = (filter("modify"), Vec::new());
    let format = match name {
        "json" => "json",
        "none" => {
            let key = section.text("message_key").filter(|key| *key != "message");
            modify = modify.with(key.map(|key| rename(&[("message", key)])));
            "text"
        }
        "syslog" => {
            section.needless(
                "message_format with_priority parser_type time_format rfc5424_time_format",
                "weir recognises each kind of syslog",
            );
            "syslog"
        }
        "nginx" | "apache" | "apache2" => {
            let mut names = vec![("status", "code"), ("bytes", "size"), ("user_agent", "agent")];
            removed.push(path("protocol"));
            if name == "nginx" {
                names.extend([("remote_addr", "remote"), ("ident", "host")]);
                names.push(("forwarded_for", "http_x_forwarded_for"));
            } else {
                names.push(("remote_addr", "host"));
                removed.push(path("ident"));
            }
            modify = modify.with([rename(&names)]);
            if name != "apache2" {
                let text = |name| node(&path(name)).arg(format!("%{{{}}}", path(name)));
                modify = modify.with([node("set").with(["code", "size"].map(text))]);
            }
            let absent = if name == "apache2" { Value::null() } else { "-".into() };
            after.push(defaults(&["host", "user", "referer", "agent"], absent));
            section.note(
                "",
                "a size of `-` is 0, and a line of the common format has `referer` and `agent` too",
            );
            if name == "nginx" { "nginx" } else { "apache" }
        }
        "multiline" => {
            let Some(start) = section.text("format_firstline") else {
                section.omit("", "multiline needs a `format_firstline` here: write one");
                return None;
            };
            first_line = Some(regex("format_firstline", start)?);
            let parts = (1..=20).filter_map(|number| section.text(&format!("format{number}")));
            let bare = parts.map(|part| {
                part.strip_prefix('/').and_then(|part| part.strip_suffix('/')).unwrap_or(part)
            });
            pattern = Some(regex("format1", &format!("/{}/m", bare.collect::<String>()))?);
            "regex"
        }
        "regexp" => {
            pattern = Some(regex("expression", section.required("expression"))?);
            "regex"
        }
        _ if name.starts_with('/') => {
            pattern = Some(regex("format", name)?);
            "regex"
        }
        _ => {
            section.omit(
                "format",
                format!("weir has no parser `{name}`: write a regex for these lines, or a module"),
            );
            return None;
        }
    };

    let mut times = Node::default();
    let key = section.text("time_key").unwrap_or("time");
    let has_group = |regex: &String| regex.contains(&format!("(?<{key}>"));
    if format == "syslog" {
        times = times.set("time-zone", zone(section));
    } else if format != "text" && pattern.as_ref().is_none_or(has_group) {
        let written = section.text("time_format").filter(|format| *format != "%iso8601");
        let time_format = written.and_then(dialect::ruby_time);
        if written.is_some() && time_format.is_none() {
            section.omit("time_format", "weir cannot read this `time_format`: write a `time-format`, unless the times are of a common spelling");
        }
        section.needless("time_type", "weir recognises epoch times");
        times = times.set("time-key", key).maybe("time-format", time_format);
        times = times.set("time-zone", zone(section));
        if !section.is_on("keep_time_key") {
            removed.push(path(key));
        }
    }
    after.splice(0..0, modify.list("remove", removed).filled());
    Some(Parser { format, regex: pattern, first_line, times: times.children, after })
}
