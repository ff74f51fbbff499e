//! Prometheus's text format.

use super::{families, process};
use crate::api::Status;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use std::fmt;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub type Labels<'a> = Vec<(&'static str, &'a str)>;

/// The metrics of one scrape.
pub struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    /// Adds a metric, unless it has no series. One whose name ends in `_total` is a counter.
    pub fn add<'l>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'l>, f64)>,
    ) -> fmt::Result {
        let mut series = series.into_iter().peekable();
        if series.peek().is_none() {
            return Ok(());
        }
        let kind = if name.ends_with("_total") { MetricType::Counter } else { MetricType::Gauge };
        let mut metric = self.0.encode_descriptor(name, help, None, kind)?;
        // The library's counters are those of OpenMetrics, whose `_total` is missing from `# TYPE`.
        // In this format the names must agree, as they do for its gauges.
        series.try_for_each(|(labels, value)| metric.encode_family(&labels)?.encode_gauge(&value))
    }

    /// Adds a metric that has no labels.
    pub fn add_one(&mut self, name: &str, help: &str, value: Option<f64>) -> fmt::Result {
        self.add(name, help, value.map(|value| (Labels::new(), value)))
    }
}

struct Scrape(Status);

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut page = Page(encoder);
        families::add(&mut page, &self.0)?;
        process::add(&mut page, self.0.started)
    }
}

pub fn render(status: Status) -> String {
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Scrape(status)));
    text::encode_registry(&mut page, &registry).expect("a string takes any text");
    page
}
