//! One file that is being written.

use super::finish::Finish;
use super::place::Claim;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Instant;
use weir_event::Time;
use weir_store::{create_folder, sync_folder};

/// What a checkpoint has of a file. The order of the fields is the format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Intent {
    pub path: PathBuf,
    /// Unknown until the file has been opened.
    inode: Option<u64>,
    /// The bytes and the events that are accounted for.
    pub len: u64,
    pub events: usize,
    /// In milliseconds since the epoch.
    pub created: u64,
    pub finish: Option<Finish>,
    /// Whether no more is to be written to it.
    pub is_complete: bool,
}

impl Intent {
    /// Follows a configuration's folder that has been moved, with its files, since the checkpoint.
    pub fn move_beside(&mut self, sibling: &Path) {
        let paths = self.finish.iter_mut().map(|finish| &mut finish.path).chain([&mut self.path]);
        paths.for_each(|path| *path = sibling.with_file_name(path.file_name().unwrap_or_default()));
    }
}

pub struct Target {
    pub intent: Intent,
    /// Lines that wait to be written, and how many events they are.
    pub pending: Vec<u8>,
    pub pending_events: usize,
    /// Whether the latest checkpoint has the file at all, and whether it has it as it is.
    pub is_announced: bool,
    pub is_saved: bool,
    pub used: Instant,
    file: Option<File>,
    /// The file's real length. Before a crash has been caught up with, it is above the intent's.
    size: u64,
    /// A device or a pipe, which cannot be synced or read back.
    is_stream: bool,
    is_synced: bool,
    _claim: Option<Claim>,
}

impl Target {
    /// A file that is about to be written, and may exist.
    pub fn new(path: PathBuf, finish: Option<Finish>, claim: Claim) -> io::Result<Target> {
        create_folder(path.parent().unwrap_or(&path), 0o777)?;
        let intent = Intent {
            path,
            inode: None,
            len: 0,
            events: 0,
            created: Time::now().millis(),
            finish,
            is_complete: false,
        };
        let mut target = Target { is_announced: false, ..Target::with(intent, Some(claim)) };
        target.start_afresh()?;
        Ok(target)
    }

    /// A file that a checkpoint has. What is there beyond that is compared with the next lines.
    pub fn recover(intent: Intent, claim: Option<Claim>) -> io::Result<Target> {
        let mut target = Target::with(intent, claim);
        let metadata = target.intent.path.metadata().ok();
        target.is_stream = metadata.as_ref().is_some_and(|file| !file.is_file() && !file.is_dir());
        let is_same =
            |file: &&std::fs::Metadata| target.intent.inode.is_none_or(|inode| inode == file.ino());
        if let Some(file) = metadata
            .as_ref()
            .filter(is_same)
            .filter(|file| file.is_file() && file.len() >= target.intent.len)
        {
            (target.size, target.intent.inode, target.is_synced) =
                (file.len(), Some(file.ino()), false);
            // The node may have died between creating the file and syncing its folder.
            sync_folder(target.intent.path.parent().unwrap_or(&target.intent.path))?;
        }
        Ok(target)
    }

    fn with(intent: Intent, claim: Option<Claim>) -> Target {
        Target {
            size: intent.len,
            intent,
            pending: Vec::new(),
            pending_events: 0,
            is_announced: true,
            is_saved: true,
            used: Instant::now(),
            file: None,
            is_stream: false,
            is_synced: true,
            _claim: claim,
        }
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    /// Whether the file has lines from before a crash that have not been given again.
    pub fn is_ahead(&self) -> bool {
        self.size > self.intent.len
    }

    /// Whether someone else has moved, deleted, truncated or written to the file.
    pub fn is_disturbed(&self) -> bool {
        match self.intent.path.metadata() {
            Ok(file) if self.is_stream => Some(file.ino()) != self.intent.inode,
            Ok(file) => Some(file.ino()) != self.intent.inode || file.len() != self.size,
            Err(_) => self.intent.inode.is_some(),
        }
    }

    /// Goes on at the end of whatever the path now holds. Says whether that was in mid-line.
    pub fn start_afresh(&mut self) -> io::Result<bool> {
        self.close()?;
        (self.intent.inode, self.intent.len, self.size, self.is_stream, self.is_saved) =
            (None, 0, 0, false, false);
        let metadata = match self.intent.path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            metadata => metadata?,
        };
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        (self.intent.inode, self.is_stream) = (Some(metadata.ino()), !metadata.is_file());
        if self.is_stream || metadata.len() == 0 {
            return Ok(false);
        }
        let (mut file, mut last) = (self.open()?, [0]);
        file.read_exact_at(&mut last, metadata.len() - 1)?;
        let is_torn = last != *b"\n";
        if is_torn {
            file.write_all(b"\n")?;
            file.sync_data()?;
        }
        self.size = metadata.len() + u64::from(is_torn);
        (self.intent.len, self.file) = (self.size, None);
        Ok(is_torn)
    }

    fn open(&mut self) -> io::Result<&File> {
        if self.file.is_none() {
            let (path, is_new) = (&self.intent.path, self.intent.inode.is_none());
            let folder = path.parent().unwrap_or(path);
            if is_new {
                create_folder(folder, 0o777)?;
            }
            let file =
                File::options().read(!self.is_stream).append(true).create(is_new).open(path)?;
            if is_new {
                sync_folder(folder)?;
                self.intent.inode = Some(file.metadata()?.ino());
            }
            self.file = Some(file);
        }
        Ok(self.file.as_ref().expect("it is open"))
    }

    /// Writes the pending lines. Says whether someone else's stood where they were expected.
    pub fn write(&mut self) -> io::Result<bool> {
        let pending = std::mem::take(&mut self.pending);
        let (mut skipped, mut is_foreign) = (0, false);
        if self.is_ahead() {
            let mut there = vec![0; pending.len().min((self.size - self.intent.len) as usize)];
            let offset = self.intent.len;
            self.open()?.read_exact_at(&mut there, offset)?;
            skipped =
                pending.iter().zip(&there).take_while(|(ours, theirs)| ours == theirs).count();
            is_foreign = skipped < there.len();
            if is_foreign {
                skipped = memchr::memrchr(b'\n', &pending[..skipped]).map_or(0, |end| end + 1);
                self.start_afresh()?;
            } else {
                self.intent.len += skipped as u64;
            }
        }
        (self.is_synced, self.is_saved, self.used) = (false, false, Instant::now());
        let mut file = self.open()?;
        file.write_all(&pending[skipped..])?;
        if file.metadata()?.nlink() == 0 && !self.is_stream {
            return Err(io::Error::other("it was deleted while it was being written"));
        }
        self.intent.len += (pending.len() - skipped) as u64;
        self.intent.events += std::mem::take(&mut self.pending_events);
        self.size = self.size.max(self.intent.len);
        Ok(is_foreign)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if !self.is_synced && !self.is_stream {
            match &self.file {
                Some(file) => file.sync_data()?,
                None => File::open(&self.intent.path)?.sync_data()?,
            }
        }
        self.is_synced = true;
        Ok(())
    }

    /// Frees the descriptor. The file is opened again when it is needed.
    pub fn close(&mut self) -> io::Result<()> {
        if self.is_open() {
            self.sync()?;
        }
        self.file = None;
        Ok(())
    }
}
