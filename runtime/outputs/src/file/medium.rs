//! What the writer needs of a file system.

use super::layout::Rolling;
use super::target::{Intent, Target};
use anyhow::Context;
use std::io;
use std::path::{Path, PathBuf};

/// What is left of a sync, which any thread can do.
pub type Syncing = Box<dyn FnOnce() -> anyhow::Result<()> + Send>;

/// A file system, as one output sees it.
pub trait Medium: Send + 'static {
    type File: Backing;
    /// The output's name, under which its checkpoints are kept.
    const NAME: &str;

    /// Makes a rendered path one that the file system takes.
    fn fit(path: &mut String);

    /// Where a rendered path leads.
    fn resolve(&self, rendered: &str) -> PathBuf;

    fn is_folder(&self, path: &Path) -> bool;

    /// Chooses the file for a path, and creates its folder. The file is created by its first write.
    fn begin(&self, path: &Path, rolling: Option<&Rolling>) -> io::Result<Target<Self::File>>;

    /// Takes over a checkpoint's files, each with its rendered path, and keeps their order.
    fn recover(&self, saved: Vec<(&str, Intent)>) -> anyhow::Result<Vec<Target<Self::File>>>;

    /// Makes all that has been written to these files durable.
    fn sync(&self, targets: Vec<&mut Target<Self::File>>) -> anyhow::Result<()> {
        targets.into_iter().try_for_each(|target| target.sync().with_context(|| target.failed()))
    }

    /// Does as much of a [sync](Medium::sync) as must be done before the files grow again, and
    /// returns the rest.
    fn begin_sync(&self, targets: Vec<&mut Target<Self::File>>) -> anyhow::Result<Syncing> {
        self.sync(targets)?;
        Ok(Box::new(|| Ok(())))
    }

    /// Gives complete files their final names. After a crash this can be done again.
    fn finish(&self, targets: Vec<Target<Self::File>>) -> anyhow::Result<()>;
}

/// One file of a [`Medium`], open or not.
pub trait Backing: Send {
    /// Whether it counts towards `max-open-files`.
    fn is_open(&self) -> bool;

    /// Whether the path now holds another file, or one of another size.
    fn is_disturbed(&self, intent: &Intent, size: u64) -> bool;

    /// Turns to whatever the path now holds, and returns its length. The file is not open.
    fn find_end(&mut self, intent: &mut Intent) -> io::Result<u64>;

    fn read_at(&mut self, intent: &mut Intent, bytes: &mut [u8], offset: u64) -> io::Result<()>;

    fn append(&mut self, intent: &mut Intent, bytes: &[u8]) -> io::Result<()>;

    fn sync(&mut self, intent: &Intent) -> io::Result<()>;

    /// Frees what an open file holds. It has been synced.
    fn close(&mut self) -> io::Result<()>;
}
