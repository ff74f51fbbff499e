//! Files as the disk has them: what tells them apart, and their bytes, decompressed if need be.

use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

/// How many files all tails have open, and how many of those are gzip files.
static OPEN: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];
static BUDGET: LazyLock<usize> = LazyLock::new(|| crate::open_file_limit() / 4);

/// The share of their budget of open files that the tails are using.
pub fn budget_used() -> f64 {
    OPEN[0].load(Relaxed) as f64 / *BUDGET as f64
}

/// A gzip file stays open until its end, since opening it again means decompressing it again.
pub fn may_open_gzip() -> bool {
    OPEN[1].load(Relaxed) < 4
}

pub fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

/// The kind of archive that content with these first bytes is. Its bytes are not lines.
pub fn archive_kind(head: &[u8]) -> Option<&'static str> {
    match head {
        [0x1f, 0x8b, 8, ..] => Some("gzip"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some("zstd"),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some("xz"),
        [b'B', b'Z', b'h', _, rest @ ..] if rest.starts_with(b"1AY&SY") => Some("bzip2"),
        [0x04, 0x22, 0x4d, 0x18, ..] => Some("lz4"),
        [b'P', b'K', 3, 4, ..] => Some("zip"),
        _ => None,
    }
}

/// A path as a message shows it. Whoever can write to a log folder chooses the names in it.
pub fn shown(path: &Path) -> String {
    weir_event::text::printable(&path.to_string_lossy()).into_owned()
}

pub fn unreadable(path: &Path, error: &io::Error) -> String {
    format!("cannot read {}: {error}", shown(path))
}

/// Nanoseconds since the epoch.
pub fn nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_nanos() as u64)
}

/// What a file keeps when it is renamed. Device numbers can change at a reboot, so the device
/// counts only on a file system that has no birth times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub inode: u64,
    pub born: u64,
    device: u64,
}

/// What changes when a file is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub modified: u64,
}

/// A regular file at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Seen {
    pub identity: Identity,
    pub stamp: Stamp,
    /// When it was last written, renamed or given another time, in seconds since the epoch.
    pub touched: i64,
}

impl Seen {
    pub fn at(path: &Path) -> Option<Seen> {
        Seen::try_at(path).ok().flatten()
    }

    /// `None` for anything but a regular file.
    pub fn try_at(path: &Path) -> io::Result<Option<Seen>> {
        Ok(Some(&path.metadata()?).filter(|metadata| metadata.is_file()).map(Seen::of))
    }

    fn of(metadata: &Metadata) -> Seen {
        let born = metadata.created().map_or(0, nanos);
        Seen {
            identity: Identity {
                inode: metadata.ino(),
                born,
                device: if born == 0 { metadata.dev() } else { 0 },
            },
            stamp: Stamp { size: metadata.len(), modified: metadata.modified().map_or(0, nanos) },
            touched: metadata.ctime(),
        }
    }
}

/// An open file.
pub struct Content {
    file: File,
    gzip: Option<Box<Gzip>>,
}

struct Gzip {
    decoder: MultiGzDecoder<File>,
    /// The latest bytes from the decoder, and their offset.
    window: Vec<u8>,
    start: u64,
    damage: Option<String>,
}

impl Content {
    /// Opens the file at a path. If that is another file by now, it is not found.
    pub fn open(path: &Path, identity: Identity) -> io::Result<Content> {
        // Opening a pipe that has taken the file's place would block.
        let file = File::options()
            .read(true)
            .custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32)
            .open(path)?;
        if Seen::of(&file.metadata()?).identity != identity {
            return Err(io::ErrorKind::NotFound.into());
        }
        let gzip = is_gzip(path).then(|| Gzip::new(&file)).transpose()?;
        OPEN[0].fetch_add(1, Relaxed);
        OPEN[1].fetch_add(gzip.is_some().into(), Relaxed);
        Ok(Content { file, gzip })
    }

    pub fn stamp(&self) -> io::Result<Stamp> {
        Ok(Seen::of(&self.file.metadata()?).stamp)
    }

    pub fn is_gzip(&self) -> bool {
        self.gzip.is_some()
    }

    /// Why a gzip file's content ended before it should have.
    pub fn damage(&self) -> Option<&str> {
        self.gzip.as_ref()?.damage.as_deref()
    }

    /// Fills the buffer from the offset on, as far as the content goes, and returns how far that is.
    pub fn read(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(gzip) = &mut self.gzip else {
            let mut filled = 0;
            while filled < buffer.len() {
                match self.file.read_at(&mut buffer[filled..], offset + filled as u64)? {
                    0 => break,
                    len => filled += len,
                }
            }
            return Ok(filled);
        };
        if offset < gzip.start {
            *gzip = Gzip::new(&self.file)?;
        }
        gzip.read(offset, buffer)
    }
}

impl Drop for Content {
    fn drop(&mut self) {
        OPEN[0].fetch_sub(1, Relaxed);
        OPEN[1].fetch_sub(self.is_gzip().into(), Relaxed);
    }
}

impl Gzip {
    fn new(file: &File) -> io::Result<Box<Gzip>> {
        let mut file = file.try_clone()?;
        file.rewind()?;
        Ok(Box::new(Gzip {
            decoder: MultiGzDecoder::new(file),
            window: Vec::new(),
            start: 0,
            damage: None,
        }))
    }

    fn read(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let passed = (offset - self.start).min(self.window.len() as u64);
            self.window.drain(..passed as usize);
            self.start += passed;
            let wanted = (offset + buffer.len() as u64)
                .saturating_sub(self.start + self.window.len() as u64);
            if wanted == 0 || self.damage.is_some() {
                break;
            }
            match (&mut self.decoder).take(wanted.min(1 << 20)).read_to_end(&mut self.window) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) if error.raw_os_error().is_some() => return Err(error),
                Err(error) => self.damage = Some(error.to_string()),
            }
        }
        let len = self.window.len().min(buffer.len());
        buffer[..len].copy_from_slice(&self.window[..len]);
        Ok(len)
    }
}
