//! What Python and JavaScript share.

use crate::Job;
use crate::job::read;
use anyhow::{Result, bail};
use std::path::PathBuf;

/// The file that a module starts in: the only one, the one with a usual name, or else the one
/// whose text has this sign.
pub fn main_file(job: &Job, usual: &[&str], sign: &str) -> Result<PathBuf> {
    let sources = job.sources();
    let is_usual =
        |file: &&PathBuf| usual.iter().any(|name| file.file_stem() == Some(name.as_ref()));
    let has_sign = |file: &&PathBuf| {
        read(file).is_ok_and(|text| String::from_utf8_lossy(&text).contains(sign))
    };
    let choices: [Vec<_>; 3] = [
        sources.iter().collect(),
        sources.iter().filter(is_usual).collect(),
        sources.iter().filter(has_sign).collect(),
    ];
    match choices.iter().find(|files| files.len() == 1) {
        Some(files) => Ok(files[0].clone()),
        None if sources.is_empty() => bail!("found no source in {}", job.folder.display()),
        None => bail!("cannot tell which file the module starts in: name exactly one `main`"),
    }
}
