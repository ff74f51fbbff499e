//! Gives each event the tag of the first rule that it fits.

use regex::RegexSet;
use serde::Deserialize;
use weir::{ConfigError, Event, Filter, List, Parsed, Path, Result, Verdict};
use weir_event::json::to_text;
use weir_event::{Destination, Tag, Template};
use weir_filter_common::field_or;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Config {
    strip_prefix: Option<String>,
    when: List<When>,
    tag: Option<Parsed<Template>>,
}

#[derive(Deserialize)]
struct When {
    args: Vec<String>,
    field: Option<Parsed<Path>>,
    tag: Parsed<Template>,
}

struct Rule {
    field: Path,
    regexes: RegexSet,
    tag: Template,
}

struct Retag {
    prefix: String,
    rules: Vec<Rule>,
    otherwise: Option<Template>,
    text: String,
}

#[weir::filter(stateless)]
impl Filter for Retag {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        if config.when.is_empty() && config.tag.is_none() && config.strip_prefix.is_none() {
            return Err(ConfigError::new("`tag`, `when` or `strip-prefix` is needed here"));
        }
        let mut rules = Vec::new();
        for (index, when) in config.when.0.into_iter().enumerate() {
            let regexes = RegexSet::new(&when.args)
                .map_err(|error| ConfigError::new(error).inside(index).inside("when"))?;
            rules.push(Rule { field: field_or(when.field, "message"), regexes, tag: when.tag.0 });
        }
        Ok(Retag {
            prefix: config.strip_prefix.unwrap_or_default(),
            rules,
            otherwise: config.tag.map(|tag| tag.0),
            text: String::new(),
        })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        let tag = event.tag().strip_prefix(&self.prefix).unwrap_or(event.tag());
        let rule = self.rules.iter_mut().find(|rule| {
            event.raw_at(&rule.field).is_some_and(|raw| rule.regexes.is_match(&to_text(raw)))
        });
        let Some(template) = rule.map(|rule| &mut rule.tag).or(self.otherwise.as_mut()) else {
            event.set_tag(tag);
            return Ok(Verdict::Keep);
        };
        self.text.clear();
        let field = |path: &Path| event.raw_at(path);
        match template.render((tag, event.time()), field, Destination::Text, &mut self.text) {
            0 => {}
            missing => weir::host::count("missing_fields", missing),
        }
        event.set_tag(&Tag::lossy(&self.text));
        Ok(Verdict::Keep)
    }
}
