//! Parses a field's text, with the parsers of the tail source.

use serde::Deserialize;
use weir::{ConfigError, Error, Event, Filter, Parsed, Path, Result, Verdict};
use weir_event::format::{Context, Format, Parser};
use weir_event::time::TimeReader;
use weir_event::{Builder, Limits};
use weir_filter_common::{Zone, field_or};

/// Each field that is set is first looked for among the event's own.
const MOST_FIELDS: usize = 4096;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Config {
    format: Name,
    field: Option<Parsed<Path>>,
    into: Option<Parsed<Path>>,
    keep_field: bool,
    replace: bool,
    preserve_existing: bool,
    keep_time: bool,
    time_key: Option<String>,
    time_format: Option<String>,
    time_zone: Option<Parsed<Zone>>,
    unparsed: Unparsed,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Name {
    #[default]
    Json,
    Logfmt,
    Nginx,
    Apache,
    Syslog,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unparsed {
    #[default]
    Reject,
    Keep,
}

struct Parse {
    config: Config,
    field: Path,
    parser: Parser,
    parsed: Builder,
}

#[weir::filter(stateless)]
impl Filter for Parse {
    type Config = Config;

    fn new(mut config: Config) -> Result<Self, ConfigError> {
        let format = match config.format {
            Name::Json => Format::Json,
            Name::Logfmt => Format::Logfmt,
            Name::Nginx | Name::Apache => Format::Access,
            Name::Syslog if config.time_key.is_some() || config.time_format.is_some() => {
                return Err(ConfigError::at("format", "syslog takes no time-key or time-format"));
            }
            Name::Syslog => Format::SyslogFile,
        };
        let zone = config.time_zone.take().map_or_else(|| "local".parse(), |zone| Ok(zone.0));
        let Zone(zone) = zone.map_err(ConfigError::new)?;
        let times = match &config.time_format {
            Some(format) => TimeReader::with_format(zone, format)
                .map_err(|error| ConfigError::at("time-format", error))?,
            None => TimeReader::new(zone),
        };
        let time_key = config.time_key.take().unwrap_or_else(|| "time".into());
        Ok(Parse {
            field: field_or(config.field.take(), "message"),
            parser: Parser::new(format, time_key, times),
            parsed: Builder::new(Limits::WIDEST),
            config,
        })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        let Parse { config, field, parser, parsed } = self;
        parsed.clear();
        let context = Context { now: event.time(), fields: &[], peer: None };
        let outcome = match event.get_at(field) {
            Some(value) if let Some(text) = value.as_str() => parser
                .parse(text.trim_end_matches(['\r', '\n']), context, parsed)
                .map_err(|error| format!("cannot parse `{field}`: {error}")),
            Some(other) => Err(format!("`{field}` is {}, not text", other.kind())),
            None => Err(format!("the event has no field `{field}`")),
        };
        match (outcome, &config.unparsed) {
            (Ok(()), _) => {}
            (Err(reason), Unparsed::Reject) => return Ok(Verdict::Reject(reason)),
            (Err(_), Unparsed::Keep) => {
                weir::host::count("unparsed", 1);
                return Ok(Verdict::Keep);
            }
        }
        if std::mem::take(&mut parser.unreadable_times).count > 0 {
            weir::host::count("unreadable_times", 1);
        }
        let entry = parsed.last().expect("the parser has added one");
        if !config.keep_time {
            event.set_time(entry.time);
        }
        let original = event.remove_at(field);
        if config.replace {
            event.retain(|_| false);
        }
        if let Some(original) = original.filter(|_| config.keep_field) {
            event.set_at(field, original)?;
        }
        if let Some(into) = &config.into {
            if !config.preserve_existing || event.raw_at(into).is_none() {
                event.set_at(into, entry.raw_record())?;
            }
            return Ok(Verdict::Keep);
        }
        if entry.record().fields().len() > MOST_FIELDS {
            return Err(Error::new(format_args!(
                "`{field}` has more than {MOST_FIELDS} fields: use `into`"
            )));
        }
        event.set_all(entry.raw_record(), config.preserve_existing)?;
        Ok(Verdict::Keep)
    }
}
