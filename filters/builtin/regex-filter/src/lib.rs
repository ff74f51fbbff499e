//! Passes the events that fit every `keep` rule and no `drop` rule.

use serde::Deserialize;
use weir::{ConfigError, Event, Filter, List, Parsed, Path, Result, Verdict};
use weir_event::json::to_text;
use weir_filter_common::{Regex, field_or};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    field: Option<Parsed<Path>>,
    keep: List<Written>,
    drop: List<Written>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a regex is needed here, with field=NAME if it is not for `message`"
)]
enum Written {
    Bare(String),
    OnField { args: Vec<String>, field: String },
}

struct Rule {
    field: Path,
    regex: Regex,
    keep: bool,
}

struct RegexFilter(Vec<Rule>);

#[weir::filter(stateless)]
impl Filter for RegexFilter {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let default = field_or(config.field, "message");
        let mut rules = Vec::new();
        for (key, written) in [("keep", config.keep), ("drop", config.drop)] {
            for (index, rule) in written.0.into_iter().enumerate() {
                let invalid = |error: String| ConfigError::new(error).inside(index).inside(key);
                let (regexes, field) = match rule {
                    Written::Bare(regex) => (vec![regex], default.clone()),
                    Written::OnField { args, field } => (args, field.parse().map_err(invalid)?),
                };
                for regex in regexes {
                    let regex =
                        regex.parse::<Regex>().map_err(|error| invalid(error.to_string()))?;
                    rules.push(Rule { field: field.clone(), regex, keep: key == "keep" });
                }
            }
        }
        if rules.is_empty() {
            return Err(ConfigError::new("a `keep` or `drop` rule is needed here"));
        }
        Ok(RegexFilter(rules))
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        let fits = |rule: &mut Rule| {
            event.raw_at(&rule.field).is_some_and(|raw| rule.regex.is_match(&to_text(raw)))
        };
        Ok(if self.0.iter_mut().all(|rule| fits(rule) == rule.keep) {
            Verdict::Keep
        } else {
            Verdict::Drop
        })
    }
}
