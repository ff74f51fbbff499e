//! The data folder: the only code that knows its format.
//!
//! Progress is a [`Step`]: appends to queues, acknowledgements, and changes to small values such
//! as positions. The committer writes whole steps to one journal and syncs it once per group,
//! however many queues they touch. Only then can a [`Reader`] see their batches, which it is
//! handed from memory. A queue that falls behind is spilled to segment files of its own.
//!
//! docs/data-folder.md has the formats.

mod age;
mod committer;
mod folder;
mod journal;
pub mod letters;
mod marks;
mod modules;
mod ops;
mod queue;
mod reader;
mod recovery;
pub mod segment;
mod spiller;
mod stage;
mod state;
mod step;
mod store;

pub use folder::{create_folder, sync_folder, write_whole};
pub use queue::{Mark, Overflow, Policy, Queue, QueueStatus, Storage, Turn};
pub use reader::{Chunk, Reader};
pub use stage::{Backlog, Counts, Stage};
pub use step::Step;
pub use store::{Store, Values};

use std::path::PathBuf;

/// Why a data folder cannot be opened or closed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another weir is using the data folder {}", .0.display())]
    Locked(PathBuf),
    #[error("the data folder {} has format {found}, which needs a newer weir", .folder.display())]
    TooNew { folder: PathBuf, found: u32 },
    #[error("the data folder {} is damaged: {what}. Restore it, or move it away to start afresh", .folder.display())]
    Damaged { folder: PathBuf, what: &'static str },
    #[error("cannot use the data folder {}: {cause}", .folder.display())]
    Io { folder: PathBuf, cause: std::io::Error },
}
