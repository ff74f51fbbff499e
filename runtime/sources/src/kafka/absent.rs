//! Stands in for Kafka in a build without it.

use crate::Source;
use weir_config::{Options, Result};
use weir_event::Limits;

pub fn read(options: &mut Options, _: Limits) -> Result<Source> {
    let error = options.place().error("this weir was built without Kafka");
    Err(error.help("build it with the default features, or with `--features kafka`"))
}
