//! Replaces every match of a regex in one field.

use regex::Regex;
use serde::Deserialize;
use std::borrow::Cow;
use weir::{ConfigError, Event, Filter, Parsed, Path, Result, Verdict};
use weir_event::json::to_text;
use weir_filter_common::field_or;

#[derive(Deserialize)]
struct Config {
    search: Parsed<Regex>,
    #[serde(default)]
    replace: String,
    field: Option<Parsed<Path>>,
}

struct SearchReplace {
    search: Regex,
    replace: String,
    field: Path,
}

#[weir::filter(stateless)]
impl Filter for SearchReplace {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let Config { search: Parsed(search), replace, field } = config;
        if let Some(name) = unknown_group(&search, &replace) {
            let message = format!(
                "there is no group `{name}`: write ${{1}}x before a letter, and $$ for a dollar sign"
            );
            return Err(ConfigError::at("replace", message));
        }
        Ok(SearchReplace { search, replace, field: field_or(field, "message") })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        if let Some(text) = event.raw_at(&self.field).map(to_text)
            && let Cow::Owned(replaced) = self.search.replace_all(&text, &self.replace)
        {
            event.set_at(&self.field, replaced)?;
        }
        Ok(Verdict::Keep)
    }
}

/// The regex crate would put nothing in place of such a reference, as in Java's `$1x`.
fn unknown_group(search: &Regex, replace: &str) -> Option<String> {
    let unknown = std::cell::OnceCell::new();
    let note = |name: &dyn ToString| _ = unknown.set(name.to_string());
    regex_automata::util::interpolate::string(
        replace,
        |index, _| {
            if index >= search.captures_len() {
                note(&index);
            }
        },
        |name| {
            let index = search.capture_names().position(|own| own == Some(name));
            index.or_else(|| {
                note(&name);
                None
            })
        },
        &mut String::new(),
    );
    unknown.into_inner()
}
