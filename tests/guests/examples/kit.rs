//! Uses each part of the Rust SDK. An event's `do` field says which.

use serde::{Deserialize, Serialize};
use std::time::Duration;
use weir::{Binary, ConfigError, Emitter, Error, Event, Filter, Span, Time, Verdict, host, state};

#[derive(Deserialize)]
struct Kit {
    /// How often it reports the count, if that has changed.
    report: Option<Span>,
}

#[derive(Deserialize)]
struct Order<'a> {
    item: &'a str,
    prices: Vec<u32>,
}

#[derive(Serialize)]
struct Bill<'a> {
    item: &'a str,
    total: u32,
}

fn number(key: &str) -> u64 {
    state::get(key).map_or(0, |bytes| u64::from_be_bytes(bytes.try_into().unwrap()))
}

#[weir::filter]
impl Filter for Kit {
    type Config = Kit;

    fn new(config: Kit) -> Result<Kit, ConfigError> {
        Ok(config)
    }

    fn filter(&mut self, event: &mut Event) -> weir::Result<Verdict> {
        let action = event.remove("do").and_then(|raw| raw.value().as_str()).unwrap_or("");
        match action {
            "drop" => return Ok(Verdict::Drop),
            "reject" => return Ok(Verdict::Reject("not wanted".into())),
            "double" => event.set("n", event.require_int("n")? * 2),
            "nest" => event.set_at(&"a.b.c".parse()?, true)?,
            "binary" => event.set("message", Binary(event.require_str("message")?.as_bytes())),
            "retag" => event.set_tag(event.require_str("to")?),
            "length" => event.set("length", event.require_str("message")?.len()),
            "retime" => event.set_time(Time::from_millis(1_700_000_000_250).unwrap()),
            "replace" | "merge" => {
                let order: Order = event.parse()?;
                let bill = Bill { item: order.item, total: order.prices.iter().sum() };
                if action == "merge" { event.merge(&bill)? } else { event.replace(&bill)? }
            }
            "split" => {
                for word in event.require_str("words")?.split(' ') {
                    let mut part = event.blank();
                    part.set("word", word);
                    event.emit(part);
                }
                return Ok(Verdict::Drop);
            }
            "count" => {
                let count = number("count") + 1;
                state::set("count", count.to_be_bytes())?;
                event.set("count", count);
                match event.str("then") {
                    Some("panic") => panic!("after counting"),
                    Some("fail") => return Err(Error::new("after counting")),
                    _ => {}
                }
                host::count("counted", 1);
                host::gauge("latest", count as f64);
            }
            _ => {}
        }
        Ok(Verdict::Keep)
    }

    fn tick_interval(&self) -> Option<Duration> {
        self.report.map(|span| span.0)
    }

    fn tick(&mut self, _last: bool, out: &mut Emitter) -> weir::Result<()> {
        let count = number("count");
        if count != number("reported") {
            state::set("reported", count.to_be_bytes())?;
            let mut report = out.event("report", Time::now());
            report.set("so_far", count);
            out.emit(report);
        }
        Ok(())
    }
}

fn main() {}
