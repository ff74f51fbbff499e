//! Gives each event the tag of the first rule that it fits.

use serde::Deserialize;
use weir::{ConfigError, Event, Filter, List, Parsed, Path, Result, Verdict};
use weir_event::json::to_text;
use weir_event::{Destination, Tag, Template};
use weir_filter_common::{Regex, field_or};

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
    regexes: Vec<Regex>,
    tag: Template,
}

struct Retag {
    prefix: String,
    rules: Vec<Rule>,
    otherwise: Option<Template>,
    text: String,
    /// The last one that was made, which the next mostly equals.
    tag: Tag,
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
            let regexes = when
                .args
                .iter()
                .map(|regex| regex.parse())
                .collect::<Result<_, _>>()
                .map_err(|error| ConfigError::new(error).inside(index).inside("when"))?;
            rules.push(Rule { field: field_or(when.field, "message"), regexes, tag: when.tag.0 });
        }
        Ok(Retag {
            prefix: config.strip_prefix.unwrap_or_default(),
            rules,
            otherwise: config.tag.map(|tag| tag.0),
            text: String::new(),
            tag: Tag::lossy(""),
        })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        let tag = event.tag().strip_prefix(&self.prefix).unwrap_or(event.tag());
        let fitting = self.rules.iter_mut().find_map(|rule| {
            let text = to_text(event.raw_at(&rule.field)?);
            rule.regexes.iter_mut().any(|regex| regex.is_match(&text)).then_some(&mut rule.tag)
        });
        let Some(template) = fitting.or(self.otherwise.as_mut()) else {
            event.set_tag(tag);
            return Ok(Verdict::Keep);
        };
        self.text.clear();
        let field = |path: &Path| event.raw_at(path);
        match template.render((tag, event.time()), field, Destination::Text, &mut self.text) {
            0 => {}
            missing => weir::host::count("missing_fields", missing),
        }
        if *self.tag != self.text {
            self.tag = Tag::lossy(&self.text);
        }
        event.set_tag(&self.tag);
        Ok(Verdict::Keep)
    }
}
