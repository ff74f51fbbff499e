//! The native outputs.
//!
//! An [`Output`] is fed from its queue by one task at a time, and may block. It acknowledges
//! events itself, since what it must remember about them belongs in the same step.

mod file;
mod forward;
#[cfg_attr(not(feature = "hdfs"), path = "hdfs/absent.rs")]
mod hdfs;
#[cfg_attr(not(feature = "kafka"), path = "kafka/absent.rs")]
mod kafka;
mod line;
mod stdout;

pub use file::writer::forget_written;
use std::sync::Arc;
use std::time::Instant;
use weir_config::{Component, Options};
use weir_store::{Chunk, Queue, Stage};

type Read = fn(&mut Options) -> weir_config::Result<Box<dyn Settings>>;

const OUTPUTS: &[(&str, Read)] = &[
    ("file", file::read),
    ("forward", forward::read),
    ("hdfs", hdfs::read),
    ("kafka", kafka::read),
    ("stdout", stdout::read),
];

/// Reads an output's options. An unknown name's error also suggests the `other` outputs.
pub fn read(component: &Component, other: &[&str]) -> weir_config::Result<Box<dyn Settings>> {
    component.options.read(component.native("output", OUTPUTS, other)?)
}

/// What a running output is given.
#[derive(Clone)]
pub struct Context {
    pub stage: Arc<Stage>,
    pub queue: Queue,
}

/// An output whose options have been read.
pub trait Settings: Send + Sync {
    /// What no other output may write to, given the id of the block that this one is in.
    fn destination(&self, _block: &str) -> Option<String> {
        None
    }

    /// Makes the outputs of these settings fail where they would wait without end.
    fn abandon(&self) {}

    /// An output that goes on from the queue's head. After any error, it is replaced by another.
    fn open(&self, context: Context) -> anyhow::Result<Box<dyn Output>>;
}

pub trait Output: Send {
    /// Takes the queue's next batches.
    fn write(&mut self, chunk: Chunk) -> anyhow::Result<()>;

    /// When it wants [`Output::flush`] to be called, if at all.
    fn due(&self) -> Option<Instant> {
        None
    }

    /// Makes all that it has taken safe, and acknowledges it.
    fn flush(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Flushes, and finishes whatever is open, at a clean stop.
    fn close(&mut self) -> anyhow::Result<()> {
        self.flush()
    }
}
