//! `weir import`.

use crate::print;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Import {
    /// Fluentd's configuration, or Flume's properties
    file: PathBuf,
    /// Which of the file's Flume agents to import
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let imported = weir_import::import(&self.file, self.agent.as_deref())?;
        imported.kdl.lines().try_for_each(print::line)?;
        if !imported.omissions.is_empty() {
            print::remark("These need your attention, and are marked TODO in the result:");
        }
        imported.omissions.iter().for_each(print::remark);
        Ok(())
    }
}
