//! `<filter>`.

use super::{field, kind, list, parsers, template};
use crate::dialect::{self, Dialect};
use crate::kdl::{self, Node, filter, literal, node};
use crate::section::{Origin, Section};

/// `sees_tag` is false where the tag still starts with a label.
pub fn convert(section: &Section, sees_tag: bool) -> Vec<Node> {
    let kind = kind(section);
    let converted = match kind {
        "grep" => grep(section),
        "record_transformer" => transformer(section, sees_tag),
        "parser" => parser(section),
        "stdout" => {
            section.leave_out("no filter prints events: add `output stdout` to their block");
            Some(Vec::new())
        }
        _ => None,
    };
    converted.unwrap_or_else(|| vec![section.stand_in("filter", kind)])
}

/// The field and the regex of a section with `key` and `pattern`.
pub fn condition(rule: &Section) -> Option<(String, String)> {
    let regex = dialect::regex(rule, "pattern", rule.required("pattern"), Dialect::Ruby)?;
    Some((field(rule.required("key"))?, regex))
}

fn grep(section: &Section) -> Option<Vec<Node>> {
    let mut grep = filter("regex-filter");
    // Rules to keep must all fit, and one rule to drop is enough.
    let kinds = [("regexp", "keep", "and", "or"), ("exclude", "drop", "or", "and")];
    for (name, verb, plain, other) in kinds {
        let mut rules = Vec::new();
        for key in (1..=20).map(|number| format!("{name}{number}")) {
            if let Some(text) = section.text(&key) {
                let (name, regex) = text.split_once(' ')?;
                rules.push((field(name)?, dialect::regex(section, &key, regex, Dialect::Ruby)?));
            }
        }
        for group in section.all(plain).into_iter().chain([section]) {
            for rule in group.all(name) {
                rules.push(condition(rule)?);
            }
        }
        for group in section.all(other) {
            let all: Vec<_> = group.all(name).into_iter().map(condition).collect::<Option<_>>()?;
            let Some((first, _)) = all.first() else { continue };
            if all.len() > 1 && (verb == "drop" || all.iter().any(|(field, _)| field != first)) {
                group.omit("", format!("regex-filter has no <{other}> of such <{name}> rules"));
                return None;
            }
            let each: Vec<_> = all.iter().map(|(_, regex)| format!("(?:{regex})")).collect();
            rules.push((first.clone(), each.join("|")));
        }
        let rule =
            |(field, regex): (String, String)| node(verb).arg(regex).property("field", field);
        grep = grep.with(rules.into_iter().map(rule));
    }
    Some(grep.filled().into_iter().collect())
}

fn transformer(section: &Section, sees_tag: bool) -> Option<Vec<Node>> {
    section.needless("enable_ruby", "no Ruby is run");
    let keeps_types = section.switch("auto_typecast").unwrap_or(true);
    let read = |name: &str| match name.strip_prefix("record") {
        Some(keys) if keys.starts_with('[') => field(&format!("${keys}")),
        _ => None,
    };
    let (mut copy, mut set, mut hosts) = (node("copy"), node("set"), Vec::new());
    let mut written: Vec<String> = Vec::new();
    for record in section.all("record") {
        for name in record.keys() {
            let (setting, to) = (record.setting(name)?, kdl::key(name));
            let text = &*setting.text;
            let is_fresh =
                |from: &String| !written.iter().any(|own| from.starts_with(own.as_str()));
            let placeholder = |name: &str| match name {
                "tag" if sees_tag => Some("@tag".to_owned()),
                // Fluentd reads the record as it came, and modify as it has become.
                _ => read(name).filter(is_fresh),
            };
            let whole = text.strip_prefix("${").and_then(|rest| read(rest.strip_suffix('}')?));
            let whole = whole.filter(|from| {
                keeps_types
                    && is_fresh(from)
                    && !copy.children.iter().any(|own| own.name == node(from).name)
            });
            let is_json = text.starts_with(['[', '{'])
                && serde_json::from_str::<serde_json::Value>(text).is_ok();
            let is_plain = setting.origin == Origin::Written && !is_json && !name.contains("${");
            if matches!(text, "${hostname}" | "#{Socket.gethostname}" | "#{hostname}") {
                hosts.push(filter("host").set("field", &*to));
            } else if let Origin::Variable(_) = setting.origin {
                let fields = node("fields").maybe(name, record.value(name));
                hosts.push(filter("static").set("preserve-existing", false).with([fields]));
            } else if let Some(from) = whole {
                copy = copy.set(&from, &*to);
            } else if let Some(text) = template(text, literal, placeholder).filter(|_| is_plain) {
                set = set.set(&to, text);
            } else {
                record.omit(
                    name,
                    format!("`{name}` is more than text, fields and the tag, so it needs a module"),
                );
                return None;
            }
            written.push(to);
        }
    }
    let fields =
        |key| list(section, key).iter().map(|name| field(name)).collect::<Option<Vec<_>>>();
    let (mut kept, removed) = (Vec::new(), fields("remove_keys")?);
    if section.is_on("renew_record") {
        kept = [fields("keep_keys")?, written].concat();
        kept.first()?;
    }
    // The texts are made first, since the copies may replace the fields that they read.
    let reads_later = |copy: &Node| set.children.iter().any(|own| own.name == copy.name);
    if copy.children.iter().any(reads_later) {
        section.omit("", "a field is both copied and replaced: write that as two modify filters");
        return None;
    }
    let modify = filter("modify").with(set.filled()).with(copy.filled()).filled();
    let trim = filter("modify").list("keep", kept).list("remove", removed).filled();
    Some(modify.into_iter().chain(hosts).chain(trim).collect())
}

fn parser(section: &Section) -> Option<Vec<Node>> {
    let from = field(section.required("key_name"))?;
    let into = section.text("hash_value_field").map(kdl::key);
    let parser =
        parsers::read(section, &into.as_ref().map_or(String::new(), |into| format!("{into}.")))?;
    let (keeps_others, keeps_time) = (section.is_on("reserve_data"), section.is_on("reserve_time"));
    let keeps_field = !section.is_on("remove_key_name_field") && keeps_others;
    section.needless(
        "emit_invalid_record_to_error replace_invalid_sequence",
        "text is always UTF-8, and what is dropped is kept as a dead letter",
    );
    if let Some(regex) = parser.regex {
        let compiled = regex::Regex::new(&regex).ok()?;
        let groups: Vec<_> = compiled.capture_names().flatten().map(kdl::key).collect();
        if into.is_some() || groups.is_empty() {
            return None;
        }
        let mut extractor = filter("regex-extractor").set("field", &*from).set("regex", &*regex);
        if !parser.times.is_empty() && !keeps_time {
            section.omit("", "the regex's time stays a field, and is not the event's time: parse in the source if it must be");
        }
        if keeps_others {
            if !keeps_field && !groups.contains(&from) {
                extractor = extractor.note("the field is removed whether or not it fits");
                return Some(vec![extractor, filter("modify").set("remove", from)]);
            }
            return Some(vec![extractor]);
        }
        let rule = node("keep").arg(regex).property("field", from);
        let trim = filter("modify").list("keep", groups);
        return Some(vec![filter("regex-filter").with([rule]), extractor, trim]);
    } else if parser.format == "text" {
        return None;
    }
    let mut parse = filter("parse")
        .set("format", parser.format)
        .set("field", from)
        .maybe("into", into.clone())
        .maybe("keep-field", keeps_field.then_some(true))
        .maybe("replace", (!keeps_others).then_some(true))
        .maybe("keep-time", keeps_time.then_some(true))
        .set("unparsed", if keeps_others { "keep" } else { "reject" })
        .with(parser.times);
    let mut after = parser.after;
    // Such filters cannot tell the parsed fields from those that were there.
    if keeps_others && parser.format != "json" && !after.is_empty() {
        after.clear();
        section.omit("", "the parsed fields have weir's names: rename them with modify");
    } else if keeps_others && into.is_none() {
        after.clear();
        parse = parse.note("a parsed time also stays a field, which Fluentd would remove");
    }
    Some([parse].into_iter().chain(after).collect())
}
