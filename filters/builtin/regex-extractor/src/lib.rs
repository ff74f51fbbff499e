//! Makes fields of the groups in a regex's first match.

use serde::Deserialize;
use weir::{ConfigError, Error, Event, Filter, List, Map, Parsed, Path, Result, Value, Verdict};
use weir_event::json::to_text;
use weir_event::time::TimeReader;
use weir_filter_common::{Regex, Zone, field_or};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Config {
    regex: Parsed<Regex>,
    field: Option<Parsed<Path>>,
    #[serde(default)]
    names: List<String>,
    dates: Option<Map>,
    time_zone: Option<Parsed<Zone>>,
    #[serde(default)]
    preserve_existing: bool,
}

struct Group {
    index: usize,
    name: String,
    date: Option<TimeReader>,
}

struct Extractor {
    regex: Regex,
    field: Path,
    groups: Vec<Group>,
    preserve_existing: bool,
}

#[weir::filter(stateless)]
impl Filter for Extractor {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let regex = config.regex.0;
        if config.names.len() >= regex.names().len() {
            return Err(ConfigError::at("names", "there are more names than the regex has groups"));
        }
        let named = regex.names().iter().enumerate().skip(1).filter_map(|(index, own)| {
            let name = config.names.get(index - 1).or(own.as_ref())?;
            Some(Group { index, name: name.clone(), date: None })
        });
        let mut groups: Vec<Group> = named.collect();
        if groups.is_empty() {
            return Err(ConfigError::at(
                "regex",
                "no group has a name: write (?<name>…), or add `names`",
            ));
        }
        if let Some(dates) = config.dates {
            let zone = config.time_zone.map_or_else(|| "local".parse(), |zone| Ok(zone.0));
            let Zone(zone) = zone.map_err(ConfigError::new)?;
            let read = dates.read(|name, format| {
                let group = groups.iter_mut().find(|group| group.name == name);
                let group =
                    group.ok_or_else(|| ConfigError::new(format!("no group is named `{name}`")))?;
                group.date = Some(match format.value() {
                    Value::Str(format) => {
                        TimeReader::with_format(zone.clone(), format).map_err(ConfigError::new)?
                    }
                    _ => TimeReader::new(zone.clone()),
                });
                Ok(())
            });
            read.map_err(|error| error.inside("dates"))?;
        }
        let field = field_or(config.field, "message");
        Ok(Extractor { regex, field, groups, preserve_existing: config.preserve_existing })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        let Some(text) = event.raw_at(&self.field).map(to_text) else { return Ok(Verdict::Keep) };
        let Some(found) = self.regex.groups(&text) else { return Ok(Verdict::Keep) };
        for Group { index, name, date } in &self.groups {
            let Some(value) = found.get(*index).map(|range| &text[range]) else { continue };
            match date {
                _ if self.preserve_existing && event.has(name) => {}
                None => event.set(name, value),
                Some(reader) => {
                    let unreadable = || {
                        Error::new(format_args!("`{name}` is not a date in its format: {value}"))
                    };
                    event.set(
                        name,
                        reader.read_text(value, event.time()).ok_or_else(unreadable)?.millis(),
                    );
                }
            }
        }
        Ok(Verdict::Keep)
    }
}
