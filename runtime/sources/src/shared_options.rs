//! The options that several kinds of source have.

use jiff::tz::TimeZone;
use regex::RegexBuilder;
use weir_config::{Options, Result};
use weir_event::format::{Container, Format};
use weir_event::time::{self, TimeReader};
use weir_event::{Pattern, PatternSet, Tag, Template};

/// Reads the `tag` option, which is a template.
pub fn tag(options: &mut Options, default: &str) -> Result<String> {
    let check = |text: &str| {
        text.parse::<Tag>()?;
        match text.parse::<Template>()?.uses_tag() {
            true => {
                Err("a source's events have no tag yet, so `%{@tag}` means nothing here".into())
            }
            false => Ok::<_, String>(text.to_owned()),
        }
    };
    Ok(options.parse("tag", check)?.unwrap_or_else(|| default.to_owned()))
}

/// A tag's template with this text for each star that is not in a field's name.
pub fn starred(tag: &str, text: &str) -> String {
    let text = text.replace('%', "%%");
    let replace = |piece: &str| {
        let (plain, field) = piece.split_at(piece.rfind("%{").unwrap_or(piece.len()));
        plain.replace('*', &text) + field
    };
    tag.split_inclusive('}').map(replace).collect()
}

/// Reads the `time-zone` option, for times that name no zone.
pub fn time_zone(options: &mut Options) -> Result<TimeZone> {
    Ok(options.parse("time-zone", time::zone)?.unwrap_or_else(TimeZone::system))
}

/// Reads `time-zone` and `time-format`.
pub fn times(options: &mut Options) -> Result<TimeReader> {
    let zone = time_zone(options)?;
    let reader =
        options.parse("time-format", |format| TimeReader::with_format(zone.clone(), format))?;
    Ok(reader.unwrap_or_else(|| TimeReader::new(zone)))
}

/// The format of this name, with the options that belong to it.
pub fn named_format(name: &str, options: &mut Options) -> Result<(Format, Option<Container>)> {
    let regex = options.node("regex")?;
    if let Some(regex) = regex.filter(|_| name != "regex") {
        return Err(regex.place().error("`regex` goes with `format regex`"));
    }
    // `(?<message>.*)` must not leave out all but the first line of a record.
    let with_groups = |text: &str| match RegexBuilder::new(text).dot_matches_new_line(true).build()
    {
        Ok(regex) if regex.capture_names().flatten().next().is_none() => {
            Err("no group has a name: write (?<name>…)".into())
        }
        regex => regex.map_err(|error| error.to_string()),
    };
    Ok(match name {
        "json" => (Format::Json, None),
        "logfmt" => (Format::Logfmt, None),
        "nginx" | "apache" => (Format::Access, None),
        "syslog" => (Format::SyslogFile, None),
        "regex" => (
            Format::Regex(regex.ok_or_else(|| options.missing("regex"))?.parse(with_groups)?),
            None,
        ),
        "cri" => (Format::Text, Some(Container::Cri)),
        "docker" => (Format::Text, Some(Container::Docker)),
        _ => (Format::Text, None),
    })
}

/// Reads `time-key`, and refuses the options for times that the format would ignore.
pub fn time_key(options: &mut Options, format: &Format) -> Result<String> {
    let (key, time_format) = (options.node("time-key")?, options.node("time-format")?);
    let name: String = options.get("time-key")?.unwrap_or_else(|| "time".into());
    let refusal = match format {
        Format::Text | Format::SyslogFile => {
            "this format has no field to take the time from: use json, logfmt or regex".into()
        }
        Format::Regex(regex) if !regex.capture_names().any(|group| group == Some(&name)) => {
            format!("the regex has no group `{name}` to take the time from")
        }
        _ => return Ok(name),
    };
    key.or(time_format).map_or(Ok(name), |node| Err(node.place().error(refusal)))
}

/// Reads the value of `allow-tags`.
pub fn allowed_tags(text: &str) -> std::result::Result<PatternSet, String> {
    match text.trim() {
        // Elsewhere an empty pattern fits every tag, which an unset variable must not grant.
        "" => Err("`allow-tags` needs a pattern, such as \"app.**\"".into()),
        text => PatternSet::new([&text.parse::<Pattern>()?]),
    }
}
