//! Flume's interceptors.

use super::{kind, words};
use crate::dialect::{self, Dialect};
use crate::kdl::{self, Node, filter, node};
use crate::section::Section;

pub fn convert(section: &Section) -> Vec<Node> {
    let kind = kind(section);
    let filters = filters(section, kind.trim_end_matches("interceptor"));
    section.finish_all(filters.unwrap_or_else(|| vec![section.stand_in("filter", &kind)]))
}

fn filters(section: &Section, kind: &str) -> Option<Vec<Node>> {
    let regex = |key: &str, text: &str| dialect::regex(section, key, text, Dialect::Java);
    let preserving = |name: &str, default: bool| {
        filter(name).set("preserve-existing", section.switch("preserveExisting").unwrap_or(default))
    };
    let field = |key: &str, default: &'static str| kdl::key(section.text(key).unwrap_or(default));
    Some(vec![match kind {
        "timestamp" => {
            preserving("timestamp", false).set("field", field("headerName", "timestamp"))
        }
        "host" => preserving("host", false)
            .set("field", field("hostHeader", "host"))
            .set("use-ip", section.switch("useIP").unwrap_or(true))
            .note("the node's own name or first address, where Flume asks the resolver"),
        "static" => {
            let value = section.value("value").unwrap_or("value".into());
            preserving("static", true)
                .with([node("fields").set(section.text("key").unwrap_or("key"), value)])
        }
        "uuid" => preserving("uuid", true)
            .set("field", field("headerName", "id"))
            .maybe("prefix", section.value("prefix")),
        "regex_filter" | "regexfiltering" => {
            let verb = if section.is_on("excludeEvents") { "drop" } else { "keep" };
            filter("regex-filter").set(verb, regex("regex", section.text("regex").unwrap_or(".*"))?)
        }
        "search_replace" | "searchandreplace" => {
            let search = regex("searchPattern", section.text("searchPattern")?)?;
            let groups = regex::Regex::new(&search).ok()?.captures_len();
            let read = |text: &str| dialect::java_replacement(text, groups);
            let replace = section.parsed(
                "replaceString",
                "text in which each `$` starts a group or is escaped",
                read,
            );
            let replace = replace.unwrap_or_default();
            filter("search-replace").set("search", search).set("replace", replace)
        }
        "remove_header" | "removeheader" => {
            let separator = section.text("fromListSeparator").unwrap_or(r"\s*,\s*");
            let separator = regex::Regex::new(&regex("fromListSeparator", separator)?).ok()?;
            let listed = separator.split(section.text("fromList").unwrap_or_default());
            let names = listed.chain(section.text("withName")).filter(|name| !name.is_empty());
            let names: Vec<_> = names.filter(|name| *name != "message").map(kdl::key).collect();
            let matching = match section.text("matching") {
                Some(text) => Some(regex("matching", text)?),
                None => None,
            };
            // The body is a field here, and must stay.
            let takes_body = |own: &String| {
                regex::Regex::new(&format!("^(?:{own})$")).is_ok_and(|own| own.is_match("message"))
            };
            if matching.as_ref().is_some_and(takes_body) {
                section.omit("matching", "this would remove `message` too: use modify's `keep`");
                return None;
            }
            filter("modify").list("remove", names).maybe("remove-matching", matching)
        }
        "regex_extractor" | "regexextractor" => {
            return extractor(section, regex("regex", section.text("regex")?)?);
        }
        _ => return None,
    }])
}

fn extractor(section: &Section, regex: String) -> Option<Vec<Node>> {
    let groups = regex::Regex::new(&regex).ok()?.captures_len() - 1;
    let (mut names, mut dates) = (Vec::new(), node("dates"));
    for serializer in words(section, "serializers").into_iter().take(groups) {
        let key = |name: &str| format!("serializers.{serializer}.{name}");
        let (name, kind) = (section.text(&key("name"))?, section.text(&key("type")));
        if kind.is_some_and(|kind| kind.ends_with("MillisSerializer")) {
            dates = dates.set(name, dialect::joda_time(section.text(&key("pattern"))?)?);
        } else if kind
            .is_some_and(|kind| kind != "DEFAULT" && !kind.ends_with("PassThroughSerializer"))
        {
            return None;
        }
        names.push(name);
    }
    if names.is_empty() {
        section.omit("regex", r"the regex has no group with a serializer. In a properties file, `\d` is written `\\d`");
        return None;
    } else if names.contains(&"message") {
        section
            .omit("serializers", "a header `message` would replace the body: give it another name");
        return None;
    }
    let time = names.contains(&"timestamp").then(|| {
        filter("timestamp")
            .set("preserve-existing", true)
            .note("the header becomes the event's time")
    });
    let zone = (!dates.children.is_empty()).then_some("local");
    let extractor = filter("regex-extractor").set("regex", regex).list("names", names);
    Some(
        [extractor.with(dates.filled()).maybe("time-zone", zone)].into_iter().chain(time).collect(),
    )
}
