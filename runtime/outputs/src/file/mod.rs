//! Files, in which each event stands exactly once, whenever the node dies.
//!
//! A checkpoint commits how long each file is and how many events that accounts for, and a file is
//! in a checkpoint before it is first written. After a crash, the events since the last one give
//! the same bytes again, and [`target::Target`] appends those that are not there yet.

mod finish;
mod place;
mod target;
mod writer;

use crate::line::LineFormat;
use crate::{Context, Output, Settings};
use jiff::tz::TimeZone;
use std::path::PathBuf;
use std::time::Duration;
use weir_config::{Options, Size, parse_duration};
use weir_event::{Rounding, Template, time};

#[derive(Clone)]
struct FileSettings {
    /// Where a relative path starts.
    folder: PathBuf,
    written_path: String,
    path: Template,
    format: LineFormat,
    /// If there is any, files are numbered.
    rolling: Option<Rolling>,
    max_open_files: usize,
}

/// When a numbered file is finished, and what then becomes of it.
#[derive(Clone, Default)]
struct Rolling {
    size: Option<u64>,
    count: Option<usize>,
    age: Option<Duration>,
    idle: Option<Duration>,
    in_use_suffix: String,
    gzip: bool,
}

pub fn read(options: &mut Options) -> weir_config::Result<Box<dyn Settings>> {
    let (written_path, path) =
        options.required("path")?.parse(|text| match text.parse::<Template>()? {
            _ if text.contains('\0') => Err("a path cannot have a NUL character".to_owned()),
            _ if matches!(text.rsplit('/').next(), Some("" | "." | "..")) => {
                Err("this path needs a file's name at its end".to_owned())
            }
            template => Ok((text.to_owned(), template)),
        })?;
    let zone = options.parse("time-zone", time::zone)?.unwrap_or(TimeZone::UTC);
    let rounding = options.parse("round", |text| {
        Rounding::new(parse_duration(text).ok_or("a duration is needed here, such as \"10m\"")?)
    })?;
    let mut rolling = options.block("roll", |roll| {
        let size = roll.get("size")?.map(|Size(size)| size);
        let rolling = Rolling {
            size,
            count: roll.get("count")?,
            age: roll.get("age")?,
            idle: roll.get("idle")?,
            ..Rolling::default()
        };
        match rolling {
            Rolling { size: None, count: None, age: None, idle: None, .. } => {
                Err(roll.place().error("`roll` needs a `size`, a `count`, an `age` or `idle`"))
            }
            rolling => Ok(rolling),
        }
    })?;
    let suffix = |text: &str| {
        if text.contains(['/', '\0']) || text.len() > 16 {
            Err("a suffix is up to 16 bytes, with no `/`")
        } else {
            Ok(text.to_owned())
        }
    };
    if let Some(suffix) = options.parse("in-use-suffix", suffix)? {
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
    // Nothing else would finish the file of a minute, or of a host, that is not coming back.
    if let Some(rolling) = rolling.as_mut().filter(|_| path.literal().is_none()) {
        rolling.idle.get_or_insert(Duration::from_secs(300));
    }
    Ok(Box::new(FileSettings {
        folder: options.place().folder().into(),
        written_path,
        path: path.with_clock(zone, rounding),
        format: LineFormat::read(options)?.0,
        rolling,
        max_open_files: options.get("max-open-files")?.unwrap_or(128),
    }))
}

impl Settings for FileSettings {
    fn destination(&self) -> Option<String> {
        // Outputs with the tag in their paths may have tags of their own.
        let path = place::identity(&self.folder.join(&self.written_path));
        path.filter(|_| !self.path.uses_tag()).map(|path| path.display().to_string())
    }

    fn open(&self, context: Context) -> anyhow::Result<Box<dyn Output>> {
        Ok(Box::new(writer::Writer::open(self.clone(), context)?))
    }
}
