//! The local file system.

use super::finish;
use super::layout::Rolling;
use super::medium::{Backing, Medium, Syncing};
use super::place::{self, Claim};
use super::target::{Intent, Target, cannot_write};
use anyhow::Context;
use rustix::fs::{Advice, fadvise};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::num::NonZero;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use weir_store::{create_folder, sync_folder};

/// A file that grows fast keeps only this much of its end in the page cache. The rest would push
/// out other programs' pages, and to use the same memory again is cheaper than to get more.
const CACHED_END: u64 = 16 << 20;

#[derive(Clone)]
pub struct Disk {
    /// Where a relative path starts.
    pub folder: PathBuf,
}

pub struct LocalFile {
    file: Option<Arc<File>>,
    /// A device or a pipe, which cannot be synced or read back.
    is_stream: bool,
    is_synced: bool,
    _claim: Option<Claim>,
}

impl Medium for Disk {
    type File = LocalFile;
    const NAME: &str = "file";

    #[inline]
    fn fit(path: &mut String) {
        place::fit(path);
    }

    fn resolve(&self, rendered: &str) -> PathBuf {
        self.folder.join(rendered).components().collect()
    }

    fn is_folder(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn begin(&self, path: &Path, rolling: Option<&Rolling>) -> io::Result<Target<LocalFile>> {
        let claim = Claim::new(path)
            .ok_or(io::Error::new(ErrorKind::ResourceBusy, "another output writes to it"))?;
        let (in_use, finish) = rolling.map(|rolling| finish::numbered(path, rolling)).unzip();
        create_folder(path.parent().unwrap_or(path), 0o777)?;
        Target::new(in_use.unwrap_or_else(|| path.into()), finish, LocalFile::new(Some(claim)))
    }

    fn recover(&self, saved: Vec<(&str, Intent)>) -> anyhow::Result<Vec<Target<LocalFile>>> {
        let recover = |(rendered, mut intent): (&str, Intent)| {
            let path = self.resolve(rendered);
            intent.move_beside(&path);
            LocalFile::new(Claim::new(&path)).recover(intent).with_context(|| cannot_write(&path))
        };
        saved.into_iter().map(recover).collect()
    }

    fn begin_sync(&self, targets: Vec<&mut Target<LocalFile>>) -> anyhow::Result<Syncing> {
        let mut open = Vec::new();
        for target in targets {
            match &mut target.file {
                LocalFile {
                    file: Some(file), is_stream: false, is_synced: synced @ false, ..
                } => {
                    open.push((file.clone(), target.intent.clone()));
                    *synced = true;
                }
                _ => target.sync().with_context(|| target.failed())?,
            }
        }
        Ok(Box::new(move || {
            for (file, Intent { path, len, .. }) in open {
                file.sync_data().with_context(|| cannot_write(&path))?;
                if let old @ Some(_) = NonZero::new(len.saturating_sub(CACHED_END)) {
                    let _ = fadvise(&file, 0, old, Advice::DontNeed);
                }
            }
            Ok(())
        }))
    }

    fn finish(&self, targets: Vec<Target<LocalFile>>) -> anyhow::Result<()> {
        for target in targets {
            if let Some(finish) = &target.intent.finish {
                finish.apply(&target.intent.path).with_context(|| target.failed())?;
            }
        }
        Ok(())
    }
}

impl LocalFile {
    fn new(claim: Option<Claim>) -> LocalFile {
        LocalFile { file: None, is_stream: false, is_synced: true, _claim: claim }
    }

    fn recover(mut self, mut intent: Intent) -> io::Result<Target<LocalFile>> {
        let (metadata, mut size) = (intent.path.metadata().ok(), 0);
        self.is_stream = metadata.as_ref().is_some_and(|file| !file.is_file() && !file.is_dir());
        if let Some(file) = metadata
            .filter(|file| intent.inode.is_none_or(|inode| inode == file.ino()))
            .filter(|file| file.is_file() && file.len() >= intent.len)
        {
            (size, intent.inode, self.is_synced) = (file.len(), Some(file.ino()), false);
            // The node may have died between creating the file and syncing its folder.
            sync_folder(intent.path.parent().unwrap_or(&intent.path))?;
        }
        Ok(Target::recovered(intent, self, size))
    }

    fn open(&mut self, intent: &mut Intent) -> io::Result<&File> {
        if self.file.is_none() {
            let (path, is_new) = (&intent.path, intent.inode.is_none());
            let folder = path.parent().unwrap_or(path);
            if is_new {
                create_folder(folder, 0o777)?;
            }
            let file =
                File::options().read(!self.is_stream).append(true).create(is_new).open(path)?;
            if is_new {
                sync_folder(folder)?;
                intent.inode = Some(file.metadata()?.ino());
            }
            self.file = Some(file.into());
        }
        Ok(self.file.as_ref().expect("it is open"))
    }
}

impl Backing for LocalFile {
    fn is_open(&self) -> bool {
        self.file.is_some()
    }

    fn is_disturbed(&self, intent: &Intent, size: u64) -> bool {
        match intent.path.metadata() {
            Ok(file) if self.is_stream => Some(file.ino()) != intent.inode,
            Ok(file) => Some(file.ino()) != intent.inode || file.len() != size,
            Err(_) => intent.inode.is_some(),
        }
    }

    fn find_end(&mut self, intent: &mut Intent) -> io::Result<u64> {
        (intent.inode, self.is_stream) = (None, false);
        let metadata = match intent.path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
            metadata => metadata?,
        };
        if metadata.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        }
        (intent.inode, self.is_stream) = (Some(metadata.ino()), !metadata.is_file());
        Ok(if self.is_stream { 0 } else { metadata.len() })
    }

    fn read_at(&mut self, intent: &mut Intent, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.open(intent)?.read_exact_at(bytes, offset)
    }

    fn append(&mut self, intent: &mut Intent, bytes: &[u8]) -> io::Result<()> {
        self.is_synced = false;
        let mut file = self.open(intent)?;
        file.write_all(bytes)?;
        if file.metadata()?.nlink() == 0 && !self.is_stream {
            return Err(io::Error::other("it was deleted while it was being written"));
        }
        Ok(())
    }

    fn sync(&mut self, intent: &Intent) -> io::Result<()> {
        if !self.is_synced && !self.is_stream {
            match &self.file {
                Some(file) => file.sync_data()?,
                None => File::open(&intent.path)?.sync_data()?,
            }
        }
        self.is_synced = true;
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        self.file = None;
        Ok(())
    }
}
