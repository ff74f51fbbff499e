//! The options of `filter exec`.

use crate::{Node, Options, Result};

/// How records are written on a program's standard input or output.
#[derive(Clone, Debug, Default)]
pub enum StreamFormat {
    #[default]
    Json,
    Msgpack,
    /// With the field of each column.
    Tsv(Vec<String>),
}

/// How a plain program is run as a filter.
#[derive(Clone, Debug, Default)]
pub struct ExecSettings {
    pub input: StreamFormat,
    pub output: StreamFormat,
    pub time_key: Option<String>,
    pub tag_key: Option<String>,
    pub arguments: Vec<String>,
}

impl ExecSettings {
    pub(crate) fn read(options: &mut Options) -> Result<ExecSettings> {
        let mut settings = ExecSettings {
            input: format(options, "in-format", "in-keys")?,
            output: format(options, "out-format", "out-keys")?,
            time_key: options.get("time-key")?,
            tag_key: options.get("tag-key")?,
            arguments: Vec::new(),
        };
        if settings.time_key.is_some() && settings.time_key == settings.tag_key {
            return Err(options.place().error("`time-key` and `tag-key` name the same field"));
        }
        for node in options.all(&["args"]) {
            for scalar in node.values()? {
                settings.arguments.push(match scalar.value.as_integer() {
                    Some(number) => number.to_string(),
                    None => scalar.text()?.to_owned(),
                });
            }
        }
        Ok(settings)
    }
}

fn format(options: &mut Options, name: &'static str, keys: &'static str) -> Result<StreamFormat> {
    let choices = [
        ("json", &StreamFormat::Json),
        ("msgpack", &StreamFormat::Msgpack),
        ("tsv", &StreamFormat::Tsv(Vec::new())),
    ];
    match (options.choice(name, &choices)?.cloned().unwrap_or_default(), options.node(keys)?) {
        (StreamFormat::Tsv(_), Some(node)) => columns(node).map(StreamFormat::Tsv),
        (StreamFormat::Tsv(_), None) => {
            Err(options.missing(keys).or_help("it names the field of each column"))
        }
        (_, Some(node)) => Err(node.place.error(format!("`{keys}` is only for `{name} tsv`"))),
        (format, None) => Ok(format),
    }
}

fn columns(node: &Node) -> Result<Vec<String>> {
    Ok(node.texts()?.into_iter().map(str::to_owned).collect())
}
