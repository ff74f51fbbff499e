//! Sends events to a URL, as JSON lines or a JSON array.

mod lines;

use flate2::{Compression, write::GzEncoder};
use lines::{Lines, TimeKey};
use serde::Deserialize;
use std::borrow::Cow;
use std::io::Write;
use weir::http::{Request, Url};
use weir::{ConfigError, Events, Map, Output, Result, Size};
use weir_filter_common::{RequestSize, Turn, with_headers};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Config {
    url: Url,
    method: Option<String>,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    gzip: bool,
    headers: Option<Map>,
    #[serde(default)]
    time_key: TimeKey,
    tag_key: Option<String>,
    max_request_size: Option<Size>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Format {
    #[default]
    Json,
    JsonArray,
}

struct Http {
    request: Request,
    format: Format,
    gzip: bool,
    lines: Lines,
    size: RequestSize,
}

#[weir::output]
impl Output for Http {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        let Config { url, format, gzip, .. } = config;
        let method = config.method.as_deref().unwrap_or("POST").to_ascii_uppercase();
        if !["POST", "PUT", "PATCH"].contains(&&*method) {
            return Err(ConfigError::at("method", "the choices are POST, PUT and PATCH"));
        }
        let (content_type, separator) = match format {
            Format::Json => ("application/x-ndjson", b'\n'),
            Format::JsonArray => ("application/json", b','),
        };
        let mut request = Request::new(&method, &url).header("content-type", content_type);
        if gzip {
            request = request.header("content-encoding", "gzip");
        }
        Ok(Http {
            request: with_headers(request, config.headers)?,
            format,
            gzip,
            lines: Lines::new(config.time_key, config.tag_key, separator)?,
            size: RequestSize::new(config.max_request_size.map_or(1 << 20, |size| size.0)),
        })
    }

    fn deliver(&mut self, events: &Events) -> Result<()> {
        self.lines.encode(events);
        let turn = Turn::start();
        while events.confirmed() < self.lines.count() {
            turn.check()?;
            // An array is a byte longer than its lines.
            let (part, lines) = self.lines.part(events.confirmed(), self.size.limit() - 1);
            let response = self.request.send(self.body(lines)?)?;
            match response.status {
                413 if part.len() > 1 => {
                    self.size.refused(lines.len());
                    continue;
                }
                // Only these say that the events are at fault. A login, a path or a server can be
                // put right, and then the same request goes through.
                400 | 409 | 413 | 422 => {
                    let reason = response.error();
                    part.clone().for_each(|index| events.refuse(index, &reason));
                }
                _ => {
                    response.success()?;
                    self.size.accepted();
                }
            }
            events.confirm(part.end);
        }
        Ok(())
    }
}

impl Http {
    fn body<'a>(&self, lines: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let plain = match self.format {
            Format::Json => Cow::Borrowed(lines),
            Format::JsonArray => [b"[", &lines[..lines.len() - 1], b"]"].concat().into(),
        };
        if !self.gzip {
            return Ok(plain);
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&plain)?;
        Ok(encoder.finish()?.into())
    }
}
