//! The `text` interface.

use super::bindings::weir::plugin::text;
use crate::host::Host;
use wasmtime::{Error, Result};
use weir_event::Limits;
use weir_event::record::validate_record;

fn refused(why: &str) -> Error {
    Error::msg(format!("its reply is not valid: {why}"))
}

impl text::Host for Host {
    fn marker(&mut self) -> Result<String> {
        Ok(self.text.marker.clone())
    }

    fn config(&mut self) -> Result<String> {
        Ok(self.text.show(validate_record(&self.environment.config, Limits::WIDEST)?.reader()))
    }

    fn counts(&mut self) -> Result<Vec<u32>> {
        Ok(self.text.events.batches.iter().map(|batch| batch.len() as u32).collect())
    }

    fn times(&mut self) -> Result<String> {
        Ok(self.text.times())
    }

    fn column(&mut self, key: String) -> Result<String> {
        Ok(self.text.column(&key))
    }

    fn records(&mut self, first: u32, count: u32) -> Result<String> {
        Ok(self.text.records(first as usize, count as usize))
    }

    fn edit(&mut self, events: String, javascript: bool) -> Result<()> {
        let (limits, room) = (self.environment.limits, self.environment.largest_output());
        self.text.edit(&events, javascript, limits, room).map_err(refused)
    }

    fn emit(&mut self, events: String) -> Result<()> {
        let (limits, room) = (self.environment.limits, self.environment.largest_output());
        self.text.emit(&events, limits, room).map_err(refused)
    }

    fn set_position(&mut self, position: String) -> Result<()> {
        self.text.made.position = Some(position.into());
        Ok(())
    }
}
