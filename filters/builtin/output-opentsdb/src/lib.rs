//! Makes data points of events, and puts them in OpenTSDB.

mod api;
mod point;
mod slots;
mod telnet;

use api::Api;
use point::{Mapping, Metric, Tag};
use serde::Deserialize;
use slots::Slots;
use telnet::Telnet;
use weir::http::Url;
use weir::{ConfigError, Events, List, Map, Output, Parsed, Path, Result, Size};
use weir_filter_common::Digests;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Config {
    endpoint: String,
    #[serde(default)]
    protocol: Protocol,
    metric: Vec<Metric>,
    #[serde(default)]
    tags: List<Parsed<Path>>,
    #[serde(default)]
    tag: Vec<Tag>,
    max_tags: Option<usize>,
    headers: Option<Map>,
    max_request_size: Option<Size>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Protocol {
    #[default]
    Http,
    Telnet,
}

enum Link {
    Http(Api),
    Telnet(Telnet),
}

struct OpenTsdb {
    mapping: Mapping,
    link: Link,
    digests: Digests,
}

impl Config {
    fn link(&mut self) -> Result<Link, ConfigError> {
        let wrong = |message: &str| ConfigError::at("endpoint", message);
        let is_url = self.endpoint.contains("://");
        let scheme = if is_url { "" } else { "http://" };
        let url: Url = format!("{scheme}{}", self.endpoint).parse().map_err(wrong)?;
        let port = self.endpoint.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
        let is_address = !is_url && port.is_some() && url.path() == "/";
        match self.protocol {
            Protocol::Http if !is_url && !is_address => {
                Err(wrong("write host:port, such as \"tsdb.example.com:4242\", or a URL"))
            }
            Protocol::Http if url.path().contains('?') => Err(wrong("this URL takes no query")),
            Protocol::Http => {
                Api::new(&url, self.headers.take(), self.max_request_size).map(Link::Http)
            }
            Protocol::Telnet if !is_address => Err(wrong("telnet needs host:port")),
            Protocol::Telnet if self.headers.is_some() || self.max_request_size.is_some() => {
                Err(ConfigError::at("protocol", "`headers` and `max-request-size` are for HTTP"))
            }
            Protocol::Telnet => Ok(Link::Telnet(Telnet::new(self.endpoint.clone()))),
        }
    }
}

#[weir::output]
impl Output for OpenTsdb {
    type Config = Config;

    fn new(mut config: Config) -> Result<Self, ConfigError> {
        let link = config.link()?;
        let Config { metric, tags, tag, max_tags, protocol, .. } = config;
        let mapping = Mapping::new(metric, &tags, tag, max_tags.unwrap_or(8), protocol)?;
        Ok(OpenTsdb { mapping, link, digests: Digests::default() })
    }

    /// The points depend only on the events and the state, which is committed with the delivery.
    /// So another attempt writes the same values at the same times, and counts nothing twice.
    fn deliver(&mut self, events: &Events) -> Result<()> {
        let (mut slots, mut points) = (Slots::load(&mut self.digests), Vec::new());
        self.mapping.begin();
        for (index, event) in events.iter().enumerate() {
            let made = self.mapping.points(index, &event);
            match made.and_then(|mut made| slots.assign(&mut made).map(|()| made)) {
                Ok(made) => points.extend(made),
                Err(reason) => events.refuse(index, reason),
            }
        }
        let unsent = &points[points.partition_point(|point| point.event < events.confirmed())..];
        match &mut self.link {
            Link::Http(api) => api.put(unsent, events)?,
            Link::Telnet(telnet) => telnet.put(unsent)?,
        }
        let by_event = points.chunk_by(|a, b| a.event == b.event);
        by_event.filter(|own| events.is_refused(own[0].event)).for_each(|own| slots.reserve(own));
        self.mapping.report();
        slots.save()
    }

    fn shutdown(&mut self) {
        if let Link::Telnet(telnet) = &mut self.link {
            telnet.close();
        }
    }
}
