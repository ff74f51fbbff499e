//! An output that traps on every event. It tries to reach its `url` while it is configured.

use serde::Deserialize;
use weir::http::{Request, Url};
use weir::{ConfigError, Events, Output, Result};

#[derive(Deserialize)]
struct Config {
    url: Url,
}

struct Broken;

#[weir::output]
impl Output for Broken {
    type Config = Config;

    fn new(config: Config) -> Result<Broken, ConfigError> {
        let _ = Request::get(&config.url).send("");
        Ok(Broken)
    }

    fn deliver(&mut self, _: &Events) -> Result<()> {
        panic!("this version is broken")
    }
}

fn main() {}
