//! The names of numbered files, and what is done to one that is complete.

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use weir_event::Time;
use weir_store::sync_folder;

use super::layout::Rolling;

/// What becomes of a numbered file. The order of the fields is the format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finish {
    pub path: PathBuf,
    pub gzip: bool,
}

/// The time in milliseconds or just after it, so that names sort by age and are never used again.
pub fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_max(Time::now().millis(), Relaxed);
    NEXT.fetch_add(1, Relaxed)
}

/// A free name for the next local file: `access.jsonl` gives `access.1798939200123.jsonl`.
pub fn numbered(path: &Path, rolling: &Rolling) -> (PathBuf, Finish) {
    let is_named_gzip = rolling.gzip && path.extension().is_some_and(|extension| extension == "gz");
    let plain = if is_named_gzip { path.with_extension("") } else { path.to_owned() };
    loop {
        let number = next_number().to_string();
        let named = match plain.extension() {
            Some(extension) => plain.with_extension(number).with_added_extension(extension),
            None => plain.with_added_extension(number),
        };
        let mut in_use = named.clone().into_os_string();
        in_use.push(&rolling.in_use_suffix);
        let path = if rolling.gzip { named.with_added_extension("gz") } else { named };
        if !path.exists() && !Path::new(&in_use).exists() {
            return (in_use.into(), Finish { path, gzip: rolling.gzip });
        }
    }
}

impl Finish {
    /// Gives a local file its final name and form. After a crash this can be done again.
    pub fn apply(&self, in_use: &Path) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let mut plain = match File::open(in_use) {
            // The node may have died between the rename and the sync.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return if folder.is_dir() { sync_folder(folder) } else { Ok(()) };
            }
            file => file?,
        };
        if plain.metadata()?.len() == 0 {
            fs::remove_file(in_use)?;
        } else if self.gzip {
            let partial = self.path.with_added_extension("partial");
            let mut compress = || {
                let mut encoder = GzEncoder::new(File::create(&partial)?, Compression::fast());
                io::copy(&mut plain, &mut encoder)?;
                encoder.finish()?.sync_all()
            };
            compress().inspect_err(|_| _ = fs::remove_file(&partial))?;
            fs::rename(&partial, &self.path)?;
            sync_folder(folder)?;
            fs::remove_file(in_use)?;
        } else if in_use != self.path {
            fs::rename(in_use, &self.path)?;
        }
        sync_folder(folder)
    }
}
