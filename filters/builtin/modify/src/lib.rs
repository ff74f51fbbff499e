//! Sets, renames, copies and removes fields, in the order in which the steps are written.

use weir::{
    ConfigError, Event, Field, Filter, List, Map, Parsed, Path, Raw, Result, Value, Verdict,
    read_config,
};
use weir_event::json::to_text;
use weir_event::{Destination, Template};
use weir_filter_common::{Regex, Zone};

const OPTIONS: &[&str] = &[
    "set",
    "rename",
    "copy",
    "remove",
    "remove-matching",
    "keep",
    "preserve-existing",
    "time-zone",
];

enum Step {
    Render(Path, Template),
    Set(Path, Raw<'static>),
    Rename(Path, Path),
    Copy(Path, Path),
    Remove(Path),
    RemoveMatching(Box<Regex>),
    Keep(Vec<Path>),
}

struct Modify {
    steps: Vec<Step>,
    preserve_existing: bool,
    text: String,
}

#[weir::filter(stateless)]
impl Filter for Modify {
    type Config = Map;

    fn new(config: Map) -> Result<Self, ConfigError> {
        // The steps borrow their constants from it for as long as the instance lives.
        let config: &'static Map = Box::leak(Box::new(config));
        let (mut steps, mut preserve_existing, mut zone) = (Vec::new(), false, None);
        config.read(|key, value| {
            match key {
                "preserve-existing" => preserve_existing = read_config(value)?,
                "time-zone" => zone = Some(read_config::<Parsed<Zone>>(value)?.0),
                _ => steps.extend(Step::read(key, value)?),
            }
            Ok(())
        })?;
        check_order(config)?;
        for step in &mut steps {
            if let (Step::Render(_, template), Some(Zone(zone))) = (step, &zone) {
                *template = template.clone().with_clock(zone.clone(), None);
            }
        }
        Ok(Modify { steps, preserve_existing, text: String::new() })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        for step in &mut self.steps {
            match step {
                Step::Render(to, _)
                | Step::Set(to, _)
                | Step::Rename(_, to)
                | Step::Copy(_, to)
                    if self.preserve_existing && event.raw_at(to).is_some() => {}
                Step::Render(to, template) => {
                    self.text.clear();
                    let field = |path: &Path| event.raw_at(path);
                    match template.render(
                        (event.tag(), event.time()),
                        field,
                        Destination::Text,
                        &mut self.text,
                    ) {
                        0 => {}
                        missing => weir::host::count("missing_fields", missing),
                    }
                    event.set_at(to, &self.text)?;
                }
                Step::Set(to, value) => event.set_at(to, *value)?,
                Step::Rename(from, to) => {
                    event.remove_at(from).map_or(Ok(()), |value| event.set_at(to, value))?
                }
                Step::Copy(from, to) => {
                    event.raw_at(from).map_or(Ok(()), |value| event.set_at(to, value))?
                }
                Step::Remove(path) => _ = event.remove_at(path),
                Step::RemoveMatching(names) => event.retain(|field| !names.is_match(field.key)),
                Step::Keep(paths) => keep(paths, event)?,
            }
        }
        Ok(Verdict::Keep)
    }
}

/// An option that is written twice arrives as one list, in the place of the first. So nothing
/// shows whether the later names of a removal were meant to go before or after another step.
fn check_order(config: &Map) -> Result<(), ConfigError> {
    let mut options = config.fields();
    while let Some(Field { key, value }) = options.next() {
        if !matches!(key, "remove" | "remove-matching") {
            continue;
        }
        let adding = options.clone().filter(|later| matches!(later.key, "set" | "rename" | "copy"));
        let later: String = adding.map(|later| to_text(later.value)).collect();
        let is_in_doubt = |name: &String| match name.parse::<Path>() {
            Ok(path) if key == "remove" => later.contains(path.split().0),
            _ => !later.is_empty(),
        };
        if read_config::<List<String>>(value)?.iter().skip(1).any(is_in_doubt) {
            let advice = "write it after set, rename and copy, or use a second modify filter";
            return Err(ConfigError::at(key, format!("the order of `{key}` is unclear: {advice}")));
        }
    }
    Ok(())
}

fn keep(paths: &[Path], event: &mut Event) -> Result<()> {
    let nested = paths.iter().filter(|path| !path.split().1.is_empty());
    let nested: Vec<_> = nested.filter_map(|path| Some((path, event.raw_at(path)?))).collect();
    event.retain(|field| paths.iter().any(|path| path.split() == (field.key, &[])));
    nested.into_iter().try_for_each(|(path, value)| event.set_at(path, value))
}

impl Step {
    fn read(key: &str, value: Raw<'static>) -> Result<Vec<Step>, ConfigError> {
        let paths =
            || Ok(read_config::<List<Parsed<Path>>>(value)?.0.into_iter().map(|path| path.0));
        let target = |value| read_config::<Parsed<Path>>(value).map(|path| path.0);
        match key {
            "set" => pairs(value, |to, value| match value.value() {
                Value::Str(text) => Ok(Step::Render(to, text.parse().map_err(ConfigError::new)?)),
                _ => Ok(Step::Set(to, value)),
            }),
            "rename" => pairs(value, |from, to| Ok(Step::Rename(from, target(to)?))),
            "copy" => pairs(value, |from, to| Ok(Step::Copy(from, target(to)?))),
            "remove" => Ok(paths()?.map(Step::Remove).collect()),
            "keep" => Ok(vec![Step::Keep(paths()?.collect())]),
            "remove-matching" => {
                let regexes = read_config::<List<String>>(value)?;
                let whole = regexes.iter().map(|regex| format!(r"\A(?:{regex})\z").parse());
                whole
                    .map(|regex| {
                        Ok(Step::RemoveMatching(Box::new(regex.map_err(ConfigError::new)?)))
                    })
                    .collect()
            }
            _ => Err(serde::de::Error::unknown_field(key, OPTIONS)),
        }
    }
}

/// A step for each `field value` in a block.
fn pairs(
    block: Raw<'static>,
    step: impl Fn(Path, Raw<'static>) -> Result<Step, ConfigError>,
) -> Result<Vec<Step>, ConfigError> {
    let block: &'static Map = Box::leak(Box::new(read_config(block)?));
    block.read(|key, value| step(key.parse().map_err(ConfigError::new)?, value))
}
