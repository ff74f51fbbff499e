//! `/api/put`, with storage confirmed point by point.

use crate::point::{Point, Tags};
use serde::Deserialize;
use std::collections::HashMap;
use std::fmt::Write;
use weir::http::{Request, Response, Url};
use weir::{ConfigError, Error, Events, Map, Result, Size};
use weir_filter_common::{RequestSize, Turn, with_headers};

/// The server takes a longer body for a chunked one, which it refuses by default.
const DEFAULT_SIZE: usize = 8192;
/// A confirmation waits for the server's next flush, so one request at a time would be slow.
const REQUESTS_AT_ONCE: usize = 16;
/// How the server's errors start where its storage is at fault, and not the point.
const PASSING: [&str; 5] = [
    "Storage exception",
    "Please throttle",
    "Timeout exception",
    "Write timedout",
    "Unexpected exception",
];

pub struct Api {
    request: Request,
    size: RequestSize,
}

/// A point, and its JSON.
type Item<'a> = (&'a Point, String);

#[derive(Deserialize)]
struct Details {
    success: usize,
    failed: usize,
    #[serde(default)]
    errors: Vec<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    error: String,
    datapoint: Echo,
}

#[derive(Deserialize)]
struct Echo {
    metric: String,
    timestamp: u64,
    tags: Tags,
}

fn json(Point { metric, time, value, tags, .. }: &Point) -> String {
    let mut json = String::with_capacity(256);
    _ = write!(json, r#"{{"metric":"{metric}","timestamp":{time},"value":{value},"tags":{{"#);
    tags.iter().for_each(|(key, value)| json.extend(["\"", key, "\":\"", value, "\","]));
    json.pop();
    json + "}}"
}

fn body(items: &[Item]) -> String {
    format!("[{}]", items.iter().map(|(_, json)| &**json).collect::<Vec<_>>().join(","))
}

impl Api {
    pub fn new(base: &Url, headers: Option<Map>, size: Option<Size>) -> Result<Api, ConfigError> {
        let prefix = base.path().trim_end_matches('/').trim_end_matches("/api/put");
        let url = base.with_path(format!("{prefix}/api/put?sync&details"));
        let request = Request::post(&url).header("content-type", "application/json");
        let size = RequestSize::new(size.map_or(DEFAULT_SIZE, |size| size.0));
        Ok(Api { request: with_headers(request, headers)?, size })
    }

    pub fn put(&mut self, points: &[Point], events: &Events) -> Result<()> {
        let turn = Turn::start();
        let items: Vec<Item> = points.iter().map(|point| (point, json(point))).collect();
        let mut rest = &items[..];
        while !rest.is_empty() {
            turn.check()?;
            let parts = std::iter::from_fn(|| self.next_part(&mut rest));
            let mut parts: Vec<_> = parts.take(REQUESTS_AT_ONCE).collect();
            while !parts.is_empty() {
                let now = parts.split_off(parts.len().saturating_sub(REQUESTS_AT_ONCE));
                let started = now.iter().map(|part| self.request.start(body(part)));
                let started: Vec<_> = started.collect::<Result<_>>()?;
                let responses: Vec<_> = started.into_iter().map(|sent| sent.wait()).collect();
                for (part, response) in now.into_iter().zip(responses) {
                    parts.extend(self.settle(part, &response?, events)?.into_iter().flatten());
                }
            }
            rest.first().inspect(|(next, _)| events.confirm(next.event));
        }
        Ok(())
    }

    /// Takes what fits in one request, but at least one point.
    fn next_part<'a>(&self, rest: &mut &'a [Item<'a>]) -> Option<&'a [Item<'a>]> {
        let mut size = 1;
        let fitting = rest.iter().take_while(|(_, json)| {
            size += json.len() + 1;
            size <= self.size.limit()
        });
        rest.split_off(..fitting.count().max(1))
    }

    /// Acts on a response. If it blames no point in particular, returns the halves to send again.
    fn settle<'a>(
        &mut self,
        part: &'a [Item<'a>],
        response: &Response,
        events: &Events,
    ) -> Result<Option<[&'a [Item<'a>]; 2]>> {
        let is_too_large = response.status == 413
            || String::from_utf8_lossy(&response.body).contains("Chunked request");
        match (response.status, serde_json::from_slice::<Details>(&response.body)) {
            (200 | 400, Ok(details)) => details.settle(part, events)?,
            (200 | 204, Err(_)) if response.body.is_empty() => {}
            (400 | 413, _) if part.len() > 1 => {
                if is_too_large {
                    self.size.refused(body(part).len());
                }
                return Ok(Some(part.split_at(part.len() / 2).into()));
            }
            (400 | 413, _) => refuse(part[0].0, &response.error().to_string(), events),
            _ => return Err(response.error()),
        }
        self.size.accepted();
        Ok(None)
    }
}

impl Details {
    fn settle(self, part: &[Item], events: &Events) -> Result<()> {
        let is_passing = |error: &str| PASSING.iter().any(|start| error.starts_with(start));
        if let Some(Failure { error, .. }) = self.errors.iter().find(|one| is_passing(&one.error)) {
            return Err(Error::new(format_args!("the server could not store a point: {error}")));
        }
        let errors = self.errors.iter().map(|Failure { error, datapoint }| {
            ((&datapoint.metric, datapoint.timestamp, &datapoint.tags), error)
        });
        let (errors, mut refused): (HashMap<_, _>, _) = (errors.collect(), 0);
        for (point, _) in part {
            if let Some(error) = errors.get(&(&point.metric, point.time, &*point.tags)) {
                refuse(point, error, events);
                refused += 1;
            }
        }
        if (self.success, self.failed) != (part.len() - refused, refused) {
            return Err(Error::new(format_args!(
                "the server stored {} of {} points, and did not say why",
                self.success,
                part.len()
            )));
        }
        Ok(())
    }
}

fn refuse(point: &Point, error: &str, events: &Events) {
    events.refuse(point.event, format_args!("`{}` was refused: {error}", point.metric));
}
