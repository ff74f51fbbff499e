//! The native sources.
//!
//! A source that can read its input again, such as `tail`, hands over [`Intake`]s, whose positions
//! are committed with their events. One that cannot, such as `syslog`, pushes to an intake queue.

mod collector;
mod door;
mod forward;
mod http;
#[cfg_attr(not(feature = "kafka"), path = "kafka/absent.rs")]
mod kafka;
mod listener;
mod shared_options;
mod syslog;
mod tail;

pub use door::{Door, Lobby};

use bytes::Bytes;
use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_config::{Component, Options};
use weir_event::{Batch, Limits};
use weir_store::letters::Failure;
use weir_store::{Queue, Stage, Values};

type Read = fn(&mut Options, Limits) -> weir_config::Result<Source>;

const SOURCES: &[(&str, Read)] = &[
    ("tail", tail::read),
    ("syslog", syslog::read),
    ("forward", forward::read),
    ("http", http::read),
    ("kafka", kafka::read),
];

/// A source whose options have been read.
#[derive(Clone)]
pub enum Source {
    Reader(Arc<dyn Reader>),
    Listener(Arc<dyn Listener>),
}

impl Source {
    /// Reads a source's options.
    pub fn read(component: &Component, limits: Limits) -> weir_config::Result<Source> {
        let read = component.native("source", SOURCES, &[])?;
        component.options.read(|options| read(options, limits))
    }
}

/// What a source has read for one step.
#[derive(Default)]
pub struct Intake {
    pub batches: Vec<Batch>,
    pub failures: Vec<Failure>,
    /// The changes to its saved positions.
    pub positions: Vec<(Bytes, Option<Bytes>)>,
    /// Gets word once all of this is committed.
    pub receipt: Option<tokio::sync::oneshot::Sender<()>>,
}

/// What a running source is given.
#[derive(Clone)]
pub struct Context {
    pub stage: Arc<Stage>,
    pub stop: CancellationToken,
    /// A stop waits for these.
    pub tasks: TaskTracker,
    /// Where a listener gets its socket.
    pub door: Arc<Door>,
}

/// A source that keeps positions.
pub trait Reader: Send + Sync {
    /// Reads from the positions on, until the stop or, if `once`, until the end of the input.
    fn start(
        self: Arc<Self>,
        context: Context,
        positions: Values,
        once: bool,
    ) -> anyhow::Result<mpsc::Receiver<Intake>>;

    /// Parses the lines of `unparsed` dead letters again.
    fn parse_again(&self, lines: &Batch, stage: &Stage) -> Intake;

    /// Whether it would read a file of this name.
    fn reads(&self, _file: &Path) -> bool {
        false
    }

    /// Whether a saved position is in a file that it reads. Such a key is the file's name, up to any NUL.
    fn has_use_for(&self, key: &[u8]) -> bool {
        let name = &key[..memchr::memchr(0, key).unwrap_or(key.len())];
        self.reads(Path::new(OsStr::from_bytes(name)))
    }
}

/// A source that senders connect to.
pub trait Listener: Send + Sync {
    /// Listens until the stop, and returns the address that it got.
    fn start(self: Arc<Self>, context: Context, intake: Queue) -> anyhow::Result<SocketAddr>;
}

/// How many files and sockets the process may have open.
fn open_file_limit() -> usize {
    rustix::process::getrlimit(rustix::process::Resource::Nofile)
        .current
        .map_or(usize::MAX, |limit| limit as usize)
}
