//! Replaces every match of a regex in one field.

use serde::Deserialize;
use weir::{ConfigError, Event, Filter, Parsed, Path, Result, Verdict};
use weir_event::json::to_text;
use weir_filter_common::{Detail, Regex, field_or};

#[derive(Deserialize)]
struct Config {
    search: Parsed<Regex>,
    #[serde(default)]
    replace: String,
    field: Option<Parsed<Path>>,
}

struct SearchReplace {
    search: Regex,
    replace: Replacement,
    field: Path,
    out: String,
}

/// Text, and the groups that go into it.
struct Replacement {
    text: String,
    /// Each group's place in the text, and its index.
    groups: Vec<(usize, usize)>,
}

#[weir::filter(stateless)]
impl Filter for SearchReplace {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let Config { search: Parsed(search), replace, field } = config;
        let replace = Replacement::new(&replace, search.names()).map_err(|name| {
            let message = format!(
                "there is no group `{name}`: write ${{1}}x before a letter, and $$ for a dollar sign"
            );
            ConfigError::at("replace", message)
        })?;
        Ok(SearchReplace { search, replace, field: field_or(field, "message"), out: String::new() })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        let SearchReplace { search, replace, field, out } = self;
        let Some(text) = event.raw_at(field).map(to_text) else { return Ok(Verdict::Keep) };
        let detail = if replace.groups.is_empty() { Detail::Bounds } else { Detail::Groups };
        let mut done = None;
        out.clear();
        search.for_each(&text, detail, |found| {
            let whole = found.whole();
            out.push_str(&text[done.replace(whole.end).unwrap_or(0)..whole.start]);
            let mut written = 0;
            for &(place, index) in &replace.groups {
                out.push_str(&replace.text[written..place]);
                out.push_str(found.get(index).map_or("", |group| &text[group]));
                written = place;
            }
            out.push_str(&replace.text[written..]);
        });
        if let Some(done) = done {
            out.push_str(&text[done..]);
            event.set_at(field, &*out)?;
        }
        Ok(Verdict::Keep)
    }
}

impl Replacement {
    /// The error is a group that the regex lacks, as in Java's `$1x`.
    fn new(written: &str, names: &[Option<String>]) -> Result<Replacement, String> {
        let (mut text, mut groups, mut unknown) = (String::new(), Vec::new(), None);
        regex_automata::util::interpolate::string(
            written,
            |index, text| groups.push((text.len(), index)),
            |name| {
                names.iter().position(|own| own.as_deref() == Some(name)).or_else(|| {
                    unknown.get_or_insert_with(|| name.to_owned());
                    None
                })
            },
            &mut text,
        );
        let too_high = groups.iter().find(|(_, index)| *index >= names.len());
        let unknown = unknown.or(too_high.map(|(_, index)| index.to_string()));
        unknown.map_or(Ok(Replacement { text, groups }), Err)
    }
}
