//! What Prometheus does: scrapes a node, and reads the page.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;
use weir_test_support::{Ran, Scratch, until};

pub const LISTEN: &str = r#"metrics { listen "127.0.0.1:0" }"#;

/// The value of each series, which goes by its name and labels as they are written.
#[derive(Clone, Debug, Default)]
pub struct Page(pub BTreeMap<String, f64>);

impl Page {
    /// The series of a metric that have this among their labels.
    pub fn all(&self, name: &str, label: &str) -> Vec<f64> {
        let fits = |series: &str| series.split('{').next() == Some(name) && series.contains(label);
        self.0.iter().filter(|(series, _)| fits(series)).map(|(_, value)| *value).collect()
    }

    #[track_caller]
    pub fn one(&self, name: &str, label: &str) -> f64 {
        let values = self.all(name, label);
        assert_eq!(values.len(), 1, "{name} with {label} in {self:#?}");
        values[0]
    }

    #[track_caller]
    pub fn of(&self, stage: &str, name: &str) -> f64 {
        self.one(name, &format!("stage=\"{stage}\""))
    }
}

pub struct Scraper<'a> {
    scratch: &'a Scratch,
    pub address: String,
    pub text: String,
    latest: Page,
}

impl<'a> Scraper<'a> {
    /// For the listener that the folder's node opened last.
    pub fn new(scratch: &'a Scratch) -> Scraper<'a> {
        let address = until("the metrics listener", || {
            let log = scratch.read("weir.log");
            Some(log.rsplit_once("metrics: listening on ")?.1.split_once('\n')?.0.to_owned())
        });
        Scraper { scratch, address, text: String::new(), latest: Page::default() }
    }

    pub fn ask(&self, method: &str, path: &str) -> (u16, String) {
        request(&self.address, method, path, "")
    }

    /// Also asserts that no counter has fallen since the scrape before.
    #[track_caller]
    pub fn scrape(&mut self) -> Page {
        let (code, text) = self.ask("GET", "/metrics");
        assert_eq!(code, 200);
        let mut page = Page::default();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            assert_eq!(page.0.insert(series.into(), value.parse().unwrap()), None, "{line}");
        }
        for (series, before) in &self.latest.0 {
            let is_counter = series.split('{').next().unwrap().ends_with("_total");
            assert!(!is_counter || page.0.get(series) >= Some(before), "{series} has fallen");
        }
        (self.text, self.latest) = (text, page.clone());
        page
    }

    #[track_caller]
    pub fn await_page(&mut self, what: &str, check: impl Fn(&Page) -> bool) -> Page {
        until(what, || Some(self.scrape()).filter(&check))
    }

    /// Has the real `promtool` check the latest page.
    #[track_caller]
    pub fn lint(&self) {
        self.scratch.write("page.txt", &self.text);
        let page = std::fs::File::open(self.scratch.path("page.txt")).unwrap();
        Ran::of(self.scratch.program("promtool").args(["check", "metrics"]).stdin(page)).exits(0);
    }
}

impl Drop for Scraper<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- /metrics\n{}", self.text);
        }
    }
}

/// The status and the body of the answer.
pub fn request(address: &str, method: &str, path: &str, body: &str) -> (u16, String) {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    let headers = format!("host: weir\r\nconnection: close\r\ncontent-length: {}", body.len());
    let request = format!("{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), body.into())
}
