//! Posts the `n` of each event to its `url`, after a count that it keeps in its state. An event's
//! `do` makes it do something else, and what that gave is the reason of the event's refusal.

use serde::Deserialize;
use std::io::Write;
use weir::http::{Request, Url};
use weir::{Events, Result, state};

#[derive(Deserialize)]
struct Config {
    url: Url,
}

fn attempt(action: &str, with: &str) -> Result<String> {
    match action {
        "trap" => panic!("it was told to"),
        "connect" => std::net::TcpStream::connect(with)?.write_all(b"hello\n")?,
        "refuse" => {}
        method => {
            let request = Request::new(method, &with.parse()?).header("x-key", "the guest's");
            let response = request.send("")?;
            return Ok(match response.header("location") {
                Some(next) => format!("followed: {}", attempt(method, next)?),
                None => format!("status {}", response.status),
            });
        }
    }
    Ok("done".into())
}

#[weir::output]
fn post(config: &Config, events: &Events) -> Result<()> {
    let mut numbers = Vec::new();
    for (index, event) in events.iter().enumerate() {
        match event.str("do") {
            Some(action) => {
                let result = attempt(action, event.str("with").unwrap_or_default());
                events.refuse(index, result.unwrap_or_else(|error| error.to_string()));
            }
            None => numbers.push(event.require_int("n")?.to_string()),
        }
    }
    if numbers.is_empty() {
        return Ok(());
    }
    let before =
        state::get("count").map_or(Ok(0), |text| String::from_utf8_lossy(&text).parse())?;
    state::set("count", (before + numbers.len()).to_string())?;
    let request = Request::post(&config.url).header("x-before", before.to_string());
    request.send(numbers.join("\n"))?.success().map(drop)
}

fn main() {}
