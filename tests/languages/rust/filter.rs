//! The conformance filter. The field `do` says what to do with an event.

use std::time::Duration;
use weir::host::{self, Level};
use weir::{ConfigError, Emitter, Error, Event, Filter, Result, Span, Time, Verdict, state};

#[derive(serde::Deserialize)]
struct Config {
    label: String,
    tick: Option<Span>,
}

#[derive(serde::Deserialize)]
struct Order {
    items: Vec<String>,
}

struct Conformance {
    config: Config,
    seen: u64,
    is_armed: bool,
}

#[weir::filter]
impl Filter for Conformance {
    type Config = Config;

    fn new(config: Config) -> Result<Self, ConfigError> {
        Ok(Conformance { config, seen: 0, is_armed: false })
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        self.seen += 1;
        match event.str("do").unwrap_or_default() {
            "drop" => return Ok(Verdict::Drop),
            "reject" => return Ok(Verdict::Reject("not wanted".into())),
            "label" => event.set("label", self.config.label.as_str()),
            "edit" => {
                event.remove("gone");
                event.set("status", "changed");
            }
            "split" => {
                for name in event.parse::<Order>()?.items {
                    let mut item = event.blank();
                    item.set("item", name.as_str());
                    event.emit(item);
                }
                return Ok(Verdict::Drop);
            }
            "retag" => event.set_tag(&format!("new.{}", event.tag())),
            "time" => {
                let time = event.time();
                event.set("seconds", i64::from(time.seconds()));
                event.set("nanoseconds", i64::from(time.subsec_nanos()));
                event.set_time(Time::from_nanos(time.nanos() + 1_000_000_001).ok_or("too late")?);
            }
            "big" => event.set("next", event.require_int("n")? + 1),
            "state" => {
                let stored = state::get("total").unwrap_or_else(|| b"0".into());
                let total = str::from_utf8(&stored)?.parse::<i64>()? + 1;
                state::set("total", total.to_string())?;
                event.set("total", total);
            }
            "fail" => {
                state::set("total", "999")?;
                event.set("label", "spoiled");
                return Err(Error::new("boom"));
            }
            "global" => event.set("seen", self.seen),
            "log" => {
                host::log(Level::Warn, "logged");
                println!("printed");
                host::count("greetings", 2);
                host::gauge("level", 1.5);
            }
            "arm" => {
                self.is_armed = true;
                return Ok(Verdict::Drop);
            }
            _ => {}
        }
        Ok(Verdict::Keep)
    }

    fn tick_interval(&self) -> Option<Duration> {
        self.config.tick.map(|span| span.0)
    }

    fn tick(&mut self, last: bool, out: &mut Emitter) -> Result<()> {
        if std::mem::take(&mut self.is_armed) {
            let mut event = out.event("ticked", Time::now());
            event.set("last", last);
            out.emit(event);
        }
        Ok(())
    }
}
