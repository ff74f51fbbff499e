//! The data folder's layout, lock and format version.

use crate::Error;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;
pub(crate) const PRIVATE: u32 = 0o700;

pub(crate) struct Folder {
    pub path: PathBuf,
    /// Seeds every header's checksum, so that no event's content can pass for a header.
    pub salt: u32,
    /// Whether it has no `format` file yet.
    pub is_new: bool,
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Folder, Error> {
        let failed = |cause| Error::Io { folder: path.into(), cause };
        let damaged = |what| Error::Damaged { folder: path.into(), what };
        create_folder(path, PRIVATE).map_err(failed)?;
        // A folder that holds other things keeps its mode. What weir puts there is private anyway.
        if fs::read_dir(path).map_err(failed)?.next().is_none() {
            let _ = fs::set_permissions(path, fs::Permissions::from_mode(PRIVATE));
        }
        let lock = private_file().open(path.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => Error::Locked(path.into()),
            fs::TryLockError::Error(cause) => failed(cause),
        })?;
        let salt = match fs::read(path.join("format")) {
            Ok(text) => {
                match parse_format(&text).ok_or(damaged("its `format` file is unreadable"))? {
                    (VERSION, Some(salt)) => Some(salt),
                    (..=VERSION, _) => return Err(damaged("its `format` file is unreadable")),
                    (found, _) => return Err(Error::TooNew { folder: path.into(), found }),
                }
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed(error)),
            Err(_) if path.join("queues").exists() => {
                return Err(damaged("its `format` file is gone"));
            }
            Err(_) => None,
        };
        Ok(Folder {
            path: path.into(),
            is_new: salt.is_none(),
            salt: salt.unwrap_or_else(|| fastrand::u32(..)),
            _lock: lock,
        })
    }

    /// Marks the folder as whole, once its journal is.
    pub fn seal(&self) -> io::Result<()> {
        if self.is_new {
            write_whole(
                &self.path.join("format"),
                format!("weir {VERSION} {:08x}\n", self.salt).as_bytes(),
            )?;
        }
        create_folder(&self.path.join("queues"), PRIVATE)
    }

    pub fn queue(&self, id: u32) -> PathBuf {
        self.path.join(format!("queues/{id}"))
    }

    /// Keeps damaged bytes for the operator, and says where, in words for the log.
    pub fn set_aside(&self, name: &str, bytes: &[u8]) -> String {
        let folder = self.path.join("damaged");
        match create_folder(&folder, PRIVATE).and_then(|()| write_whole(&folder.join(name), bytes))
        {
            Ok(()) => format!("what is left of them is in {}", folder.join(name).display()),
            Err(error) => format!("what is left of them could not be kept: {error}"),
        }
    }
}

/// The version, and the salt. A later version may have something else in its place.
fn parse_format(text: &[u8]) -> Option<(u32, Option<u32>)> {
    let mut words = str::from_utf8(text).ok()?.strip_prefix("weir ")?.split_whitespace();
    Some((
        words.next()?.parse().ok()?,
        words.next().and_then(|salt| u32::from_str_radix(salt, 16).ok()),
    ))
}

pub(crate) fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

/// Makes a folder's entries survive power loss.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(if path.as_os_str().is_empty() { Path::new(".") } else { path })?.sync_all()
}

/// Creates a folder with this mode, and any missing parents, so that they survive power loss.
pub fn create_folder(path: &Path, mode: u32) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_folder(parent, 0o777)?;
    DirBuilder::new().recursive(true).mode(mode).create(path).map_err(|error| {
        match error.kind() {
            io::ErrorKind::AlreadyExists => io::ErrorKind::NotADirectory.into(),
            _ => error,
        }
    })?;
    sync_folder(parent)
}

/// Writes a private file that, after any crash, is either whole or as it was.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let partial = path.with_added_extension("partial");
    let write = || {
        let mut file = private_file().truncate(true).open(&partial)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    write().inspect_err(|_| _ = fs::remove_file(&partial))?;
    sync_folder(path.parent().unwrap_or(path))
}
