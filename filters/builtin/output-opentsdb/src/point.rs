//! From an event to data points whose every part OpenTSDB allows.

use crate::{Protocol, telnet};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::rc::Rc;
use unicode_general_category::{GeneralCategory as Category, get_general_category};
use weir::{ConfigError, Error, Event, List, Parsed, Path, Result, Value};
use weir_event::{Destination, Template, json};
use weir_filter_common::Number;

/// Keeps what one event can become in proportion to its size.
const LONGEST_NAME: usize = 1024;

pub type Tags = BTreeMap<String, String>;

/// No text in it needs quoting, in JSON or in a telnet line.
pub struct Point {
    /// Its event's index in the delivery.
    pub event: usize,
    pub metric: String,
    pub tags: Rc<Tags>,
    /// The event's time, and the one that it is stored at, in epoch milliseconds.
    pub event_time: u64,
    pub time: u64,
    pub value: String,
}

/// `metric NAME value=FIELD`.
#[derive(Deserialize)]
#[serde(expecting = "a name and a field, as in: metric \"nginx.bytes\" value=bytes")]
pub struct Metric {
    #[serde(default)]
    args: List<Parsed<Template>>,
    value: Parsed<Path>,
}

/// `tag KEY value=TEMPLATE`.
#[derive(Deserialize)]
#[serde(expecting = "a key and its text, as in: tag dc value=\"tokyo\"")]
pub struct Tag {
    #[serde(default)]
    args: List<String>,
    value: Parsed<Template>,
}

enum TagValue {
    Field(Path),
    Template(Template),
}

pub struct Mapping {
    metrics: Vec<(Template, Path)>,
    tags: BTreeMap<String, TagValue>,
    protocol: Protocol,
    missing_fields: u64,
    missing_values: u64,
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'/')
}

impl Protocol {
    /// The server reads telnet as Latin-1, and tests for a letter by UTF-16 code unit.
    fn allows(self, character: char) -> bool {
        if character.is_ascii() {
            return is_plain(character as u8);
        }
        let is_letter = matches!(
            get_general_category(character),
            Category::UppercaseLetter
                | Category::LowercaseLetter
                | Category::TitlecaseLetter
                | Category::ModifierLetter
                | Category::OtherLetter
        );
        self == Protocol::Http && character.len_utf16() == 1 && is_letter
    }

    /// Other characters are spelled out, not blanked, so that different texts stay different series.
    fn name(self, text: &str) -> Result<String> {
        let plain = text.bytes().take(LONGEST_NAME).take_while(|&byte| is_plain(byte)).count();
        let mut name = text[..plain].to_owned();
        for character in text[plain..].chars() {
            if self.allows(character) {
                name.push(character);
            } else {
                for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                    write!(name, "_{byte:02X}")?;
                }
            }
            if name.len() > LONGEST_NAME {
                return Err(Error::new("a metric's name or a tag is longer than 1,024 bytes"));
            }
        }
        Ok(if name.is_empty() { "_".into() } else { name })
    }

    fn check(self, name: &str) -> Result<(), ConfigError> {
        let rule = "is not a name in OpenTSDB: use letters (ASCII for telnet), digits and - _ . /";
        let is_valid = self.name(name).is_ok_and(|allowed| allowed == name);
        is_valid.then_some(()).ok_or_else(|| ConfigError::new(format_args!("{name:?} {rule}")))
    }
}

fn only<T>(List(mut all): List<T>) -> Result<T, ConfigError> {
    all.pop().filter(|_| all.is_empty()).ok_or(ConfigError::new("one name is needed here"))
}

impl Mapping {
    pub fn new(
        metrics: Vec<Metric>,
        fields: &[Parsed<Path>],
        named: Vec<Tag>,
        max_tags: usize,
        protocol: Protocol,
    ) -> Result<Mapping, ConfigError> {
        let (missing_fields, missing_values, tags) = (0, 0, BTreeMap::new());
        let mut mapping =
            Mapping { metrics: vec![], tags, protocol, missing_fields, missing_values };
        for (index, metric) in metrics.into_iter().enumerate() {
            mapping.add_metric(metric).map_err(|error| error.inside(index).inside("metric"))?;
        }
        for Parsed(path) in fields {
            let added =
                mapping.add_tag(path.to_string().replace('"', ""), TagValue::Field(path.clone()));
            added.map_err(|error| error.inside("tags"))?;
        }
        for (index, Tag { args, value }) in named.into_iter().enumerate() {
            let added =
                only(args).and_then(|key| mapping.add_tag(key, TagValue::Template(value.0)));
            added.map_err(|error| error.inside(index).inside("tag"))?;
        }
        match mapping.tags.len() {
            0 => Err(ConfigError::new("OpenTSDB needs at least one tag: add `tags FIELD`")),
            count if count > max_tags => Err(ConfigError::new(format_args!(
                "these are {count} tags. If the server takes more than {max_tags}, set `max-tags`"
            ))),
            _ => Ok(mapping),
        }
    }

    fn add_metric(&mut self, Metric { args, value }: Metric) -> Result<(), ConfigError> {
        let Parsed(name) = only(args)?;
        if let Some(text) = name.literal() {
            self.protocol.check(text)?;
            if self.metrics.iter().any(|(other, _)| other.literal() == Some(text)) {
                return Err(ConfigError::new(format_args!("the metric `{text}` is given twice")));
            }
        }
        self.metrics.push((name, value.0));
        Ok(())
    }

    fn add_tag(&mut self, key: String, value: TagValue) -> Result<(), ConfigError> {
        self.protocol.check(&key)?;
        let twice = ConfigError::new(format_args!("the tag `{key}` is given twice"));
        self.tags.insert(key, value).map_or(Ok(()), |_| Err(twice))
    }

    /// All of an event's points, or else why it can have none.
    pub fn points(&mut self, index: usize, event: &Event) -> Result<Vec<Point>> {
        let (protocol, time) = (self.protocol, event.time().millis());
        if time <= u32::MAX.into() {
            return Err(Error::new("its time is so early in 1970 that OpenTSDB would misread it"));
        }
        if self.metrics.iter().all(|(_, path)| event.raw_at(path).is_none()) {
            let fields: Vec<_> = self.metrics.iter().map(|(_, path)| format!("`{path}`")).collect();
            return Err(Error::new(format_args!("the event has no field {}", fields.join(" or "))));
        }
        let render = |template: &mut Template, missing: &mut u64| {
            let (mut text, field) = (String::new(), |path: &Path| event.raw_at(path));
            *missing +=
                template.render((event.tag(), event.time()), field, Destination::Text, &mut text);
            protocol.name(&text)
        };
        let mut tags = Tags::new();
        for (key, value) in &mut self.tags {
            let value = match value {
                TagValue::Template(template) => render(template, &mut self.missing_fields)?,
                TagValue::Field(path) => {
                    let raw = event.raw_at(path).filter(|raw| !matches!(raw.value(), Value::Nil));
                    self.missing_fields += u64::from(raw.is_none());
                    protocol.name(&raw.map(json::to_text).unwrap_or_default())?
                }
            };
            tags.insert(key.clone(), value);
        }
        let (tags, mut points) = (Rc::new(tags), Vec::new());
        for (name, path) in &mut self.metrics {
            let wrong = |fault| Error::new(format_args!("`{path}` is {fault}"));
            let value = match Number::of(event.get_at(path)).ok_or_else(|| wrong("not a number"))? {
                Number::Absent => {
                    self.missing_values += 1;
                    continue;
                }
                Number::Integer(number) => {
                    i64::try_from(number).map_err(|_| wrong("too large for OpenTSDB"))?.to_string()
                }
                // This keeps a `.` or an `e`, by which the server knows a float.
                Number::Float(number) => format!("{number:?}"),
            };
            let metric = render(name, &mut self.missing_fields)?;
            let point =
                Point { event: index, metric, tags: tags.clone(), event_time: time, time, value };
            if protocol == Protocol::Telnet {
                telnet::check(&point)?;
            }
            points.push(point);
        }
        Ok(points)
    }

    /// Starts the counts of a delivery, which may be a second attempt.
    pub fn begin(&mut self) {
        (self.missing_fields, self.missing_values) = (0, 0);
    }

    /// Adds them to the module's counters.
    pub fn report(&self) {
        weir::host::count("missing_fields", self.missing_fields);
        weir::host::count("missing_values", self.missing_values);
    }
}
