//! Stands in for HDFS in a build without it.

use crate::Settings;
use weir_config::{Options, Result};

pub fn read(options: &mut Options) -> Result<Box<dyn Settings>> {
    let error = options.place().error("this weir was built without HDFS");
    Err(error.help("build it with the default features, or with `--features hdfs`"))
}
