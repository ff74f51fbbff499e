//! One file that is being written.

use super::finish::Finish;
use super::medium::Backing;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;
use weir_event::{Time, text};

/// What a checkpoint has of a file. The order of the fields is the format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Intent {
    pub path: PathBuf,
    /// Unknown until a local file has been opened.
    pub inode: Option<u64>,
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

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", text::printable(&path.to_string_lossy()))
}

pub struct Target<F> {
    pub intent: Intent,
    pub file: F,
    /// Lines that wait to be written, and how many events they are.
    pub pending: Vec<u8>,
    pub pending_events: usize,
    /// Whether the latest checkpoint has the file at all, and whether it has it as it is.
    pub is_announced: bool,
    pub is_saved: bool,
    pub used: Instant,
    /// The file's real length. Before a crash has been caught up with, it is above the intent's.
    size: u64,
}

impl<F: Backing> Target<F> {
    /// A file that is about to be written, and may exist.
    pub fn new(path: PathBuf, finish: Option<Finish>, file: F) -> io::Result<Target<F>> {
        let intent = Intent {
            path,
            inode: None,
            len: 0,
            events: 0,
            created: Time::now().millis(),
            finish,
            is_complete: false,
        };
        let mut target = Target { is_announced: false, ..Target::recovered(intent, file, 0) };
        target.start_afresh()?;
        Ok(target)
    }

    /// A file that a checkpoint has. What it holds beyond that is compared with the next lines.
    pub fn recovered(intent: Intent, file: F, size: u64) -> Target<F> {
        Target {
            size: size.max(intent.len),
            intent,
            file,
            pending: Vec::new(),
            pending_events: 0,
            is_announced: true,
            is_saved: true,
            used: Instant::now(),
        }
    }

    /// The context of an error.
    pub fn failed(&self) -> String {
        cannot_write(&self.intent.path)
    }

    /// Whether the file has lines from before a crash that have not been given again.
    pub fn is_ahead(&self) -> bool {
        self.size > self.intent.len
    }

    /// Whether someone else has moved, deleted, truncated or written to the file.
    pub fn is_disturbed(&self) -> bool {
        self.file.is_disturbed(&self.intent, self.size)
    }

    /// Goes on at the end of whatever the path now holds. Says whether that was in mid-line.
    pub fn start_afresh(&mut self) -> io::Result<bool> {
        self.close()?;
        let (len, mut last) = (self.file.find_end(&mut self.intent)?, *b"\n");
        if len > 0 {
            self.file.read_at(&mut self.intent, &mut last, len - 1)?;
        }
        let is_torn = last != *b"\n";
        if is_torn {
            self.file.append(&mut self.intent, b"\n")?;
            self.sync()?;
        }
        self.file.close()?;
        self.size = len + u64::from(is_torn);
        (self.intent.len, self.is_saved) = (self.size, false);
        Ok(is_torn)
    }

    /// Writes the pending lines. Says whether someone else's stood where they were expected.
    pub fn write(&mut self) -> io::Result<bool> {
        let pending = std::mem::take(&mut self.pending);
        let (mut skipped, mut is_foreign) = (0, false);
        if self.is_ahead() {
            let mut there = vec![0; pending.len().min((self.size - self.intent.len) as usize)];
            let offset = self.intent.len;
            self.file.read_at(&mut self.intent, &mut there, offset)?;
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
        (self.is_saved, self.used) = (false, Instant::now());
        self.file.append(&mut self.intent, &pending[skipped..])?;
        self.intent.len += (pending.len() - skipped) as u64;
        self.intent.events += std::mem::take(&mut self.pending_events);
        self.size = self.size.max(self.intent.len);
        Ok(is_foreign)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.file.sync(&self.intent)
    }

    /// Frees the descriptor. The file is opened again when it is needed.
    pub fn close(&mut self) -> io::Result<()> {
        if self.file.is_open() {
            self.sync()?;
        }
        self.file.close()
    }
}
