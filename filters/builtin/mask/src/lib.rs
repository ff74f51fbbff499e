//! Hides e-mail addresses, card numbers, IP addresses and matches of regexes, at any depth.

mod find;

use find::{Finder, Kind};
use serde::Deserialize;
use weir::{ConfigError, Encode, Event, Filter, List, Parsed, Path, Raw, Result, Value, Verdict};
use weir_event::Limits;
use weir_event::record::validate_record;
use weir_event::record::write::{ARRAY, MAP};
use weir_filter_common::Regex;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    kinds: Option<List<Kind>>,
    pattern: List<Parsed<Regex>>,
    fields: List<Parsed<Path>>,
    except: List<String>,
    replace: Option<String>,
}

struct Mask {
    finder: Finder,
    fields: List<Parsed<Path>>,
    except: List<String>,
    out: Vec<u8>,
}

#[weir::filter(stateless)]
impl Filter for Mask {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let Config { kinds, pattern, fields, except, replace } = config;
        if !fields.is_empty() && !except.is_empty() {
            return Err(ConfigError::at("except", "write either `fields` or `except`"));
        }
        let kinds = kinds.map_or(vec![Kind::Email, Kind::Card, Kind::Ip], |kinds| kinds.0);
        if pattern.is_empty() && kinds.iter().all(|kind| *kind == Kind::None) {
            return Err(ConfigError::at("kinds", "this would mask nothing: add a `pattern`"));
        }
        let patterns = pattern.0.into_iter().map(|regex| regex.0).collect();
        Ok(Mask { finder: Finder::new(kinds, patterns, replace), fields, except, out: Vec::new() })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        for path in self.fields.iter() {
            if let Some(value) = event.raw_at(path)
                && let Some(value) = masked(&mut self.finder, value, &mut self.out)?
            {
                event.set_at(path, value)?;
            }
        }
        for index in 0..if self.fields.is_empty() { event.fields().len() } else { 0 } {
            let field = event.fields()[index];
            if !self.except.iter().any(|key| key == field.key)
                && let Some(value) = masked(&mut self.finder, field.value, &mut self.out)?
            {
                event.set(field.key, value);
            }
        }
        Ok(Verdict::Keep)
    }
}

/// The value with its secrets hidden, if it has any.
fn masked<'a>(
    finder: &'a mut Finder,
    value: Raw,
    out: &'a mut Vec<u8>,
) -> Result<Option<Value<'a>>> {
    if !matches!(value.value(), Value::Map(_) | Value::Array(_)) {
        return Ok(masked_scalar(finder, value.value()).map(Value::Str));
    }
    // Only a record can be validated, so the value is written as the one field of a record.
    out.clear();
    MAP.header(out, 1);
    "".encode(out);
    if !write(finder, value, out) {
        return Ok(None);
    }
    Ok(validate_record(out, Limits::WIDEST)?.reader().peek_record().get(""))
}

/// Returns whether it has hidden anything.
fn write(finder: &mut Finder, value: Raw, out: &mut Vec<u8>) -> bool {
    let masked = match value.value() {
        Value::Map(map) => {
            MAP.header(out, map.fields().len());
            return map.fields().fold(false, |found, field| {
                field.key.encode(out);
                found | write(finder, field.value, out)
            });
        }
        Value::Array(array) => {
            ARRAY.header(out, array.items().len());
            return array.items().fold(false, |found, item| found | write(finder, item, out));
        }
        scalar => masked_scalar(finder, scalar),
    };
    match masked {
        Some(text) => text.encode(out),
        None => value.encode(out),
    }
    masked.is_some()
}

#[inline]
fn masked_scalar<'a>(finder: &'a mut Finder, value: Value) -> Option<&'a str> {
    match value {
        Value::Str(text) => finder.mask(text),
        Value::Bin(bytes) => finder.mask(&String::from_utf8_lossy(bytes)),
        Value::Int(number) => finder.mask(itoa::Buffer::new().format(number)),
        Value::BigInt(number) => finder.mask(itoa::Buffer::new().format(number)),
        _ => None,
    }
}
