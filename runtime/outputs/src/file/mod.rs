//! Files, in which each event stands exactly once, whenever the node dies.
//!
//! A checkpoint commits how long each file is and how many events that accounts for, and a file is
//! in a checkpoint before it is first written. After a crash, the events since the last one give
//! the same bytes again, and [`target::Target`] appends those that are not there yet.
//!
//! All of that holds for any [`medium::Medium`]. The `file` output's is the local [`Disk`].

mod aside;
mod disk;
pub mod finish;
pub mod layout;
pub mod medium;
pub mod place;
pub mod target;
pub mod writer;

use crate::{Context, Output, Settings};
use disk::Disk;
use layout::{Layout, Rolling};
use weir_config::Options;

struct FileSettings {
    disk: Disk,
    layout: Layout,
}

pub fn read(options: &mut Options) -> weir_config::Result<Box<dyn Settings>> {
    let (written_path, path) = options.required("path")?.parse(|text| {
        let template = layout::template(text)?;
        match text.rsplit('/').next() {
            Some("" | "." | "..") => Err("this path needs a file's name at its end".to_owned()),
            _ => Ok((text.to_owned(), template)),
        }
    })?;
    let mut rolling = Rolling::read(options)?;
    if let Some(suffix) = options.parse("in-use-suffix", layout::suffix)? {
        rolling.get_or_insert_default().in_use_suffix = suffix;
    }
    match options.get("gzip")? {
        Some(true) => rolling.get_or_insert_default().gzip = true,
        None if written_path.ends_with(".gz") => {
            let error = options.place().error("the path ends in .gz, but the file would be plain");
            return Err(error.help("add `gzip #true`"));
        }
        _ => {}
    }
    Ok(Box::new(FileSettings {
        disk: Disk { folder: options.place().folder().into() },
        layout: Layout::read(options, written_path, path, rolling)?,
    }))
}

impl Settings for FileSettings {
    fn destination(&self, block: &str) -> Option<String> {
        // A tag goes to one block only, so paths with the tag in them meet only within a block.
        let scope = if self.layout.path.uses_tag() { block } else { "" };
        let path = place::identity(&self.disk.folder.join(&self.layout.written_path));
        path.map(|path| format!("{scope}\0{}", path.display()))
    }

    fn open(&self, context: Context) -> anyhow::Result<Box<dyn Output>> {
        Ok(Box::new(writer::Writer::open(self.disk.clone(), self.layout.clone(), context)?))
    }
}
