//! HDFS as a medium of the file writer.

use super::cluster::Cluster;
use crate::file::finish::{self, Finish};
use crate::file::layout::Rolling;
use crate::file::medium::{Backing, Medium};
use crate::file::place;
use crate::file::target::{Intent, Target, cannot_write};
use anyhow::Context;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileWriter;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How many files are synced, finished or recovered at a time. Each takes some round trips, and a
/// stop has two seconds for all of them.
const AT_ONCE: usize = 128;
/// The shortest and the longest wait between two requests to recover a lease.
const POLLS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(4));

/// What surrounds a rendered path's last part and its number.
#[derive(Clone)]
pub struct Names {
    pub suffix: String,
    pub in_use_prefix: String,
}

pub struct Hdfs {
    pub cluster: Arc<Cluster>,
    pub names: Names,
}

pub struct RemoteFile {
    cluster: Arc<Cluster>,
    writer: Option<FileWriter>,
    /// `None` if there is no file.
    extent: Option<Extent>,
    is_synced: bool,
}

#[derive(Clone, Copy)]
struct Extent {
    len: u64,
    block_size: u64,
}

impl From<FileStatus> for Extent {
    fn from(status: FileStatus) -> Extent {
        let block_size = status.blocksize.filter(|&size| size > 0).unwrap_or(u64::MAX);
        Extent { len: status.length as u64, block_size }
    }
}

fn name(path: &Path) -> &str {
    path.to_str().expect("a path in HDFS is made of text")
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl Hdfs {
    fn file(&self) -> RemoteFile {
        RemoteFile { cluster: self.cluster.clone(), writer: None, extent: None, is_synced: true }
    }

    /// Does the same for many files side by side, and keeps their order.
    fn for_all<T, U>(
        &self,
        files: Vec<T>,
        work: impl AsyncFn(T) -> anyhow::Result<U>,
    ) -> anyhow::Result<Vec<U>> {
        self.cluster.run(stream::iter(files).map(|file| work(file)).buffered(AT_ONCE).try_collect())
    }
}

impl Medium for Hdfs {
    type File = RemoteFile;
    const NAME: &str = "hdfs";

    fn fit(path: &mut String) {
        if path.contains(':') {
            *path = path.replace(':', "%3A");
        }
        place::fit(path);
    }

    fn resolve(&self, rendered: &str) -> PathBuf {
        let mut path = rendered.to_owned();
        Hdfs::fit(&mut path);
        Path::new(&path).components().collect()
    }

    fn is_folder(&self, path: &Path) -> bool {
        let cluster = &self.cluster;
        let status = cluster.run(cluster.call(cluster.client.get_file_info(name(path))));
        status.is_ok_and(|status| status.isdir)
    }

    fn begin(&self, path: &Path, rolling: Option<&Rolling>) -> io::Result<Target<RemoteFile>> {
        let (folder, prefix) = name(path).rsplit_once('/').expect("the path is absolute");
        let folder = Path::new("/").join(folder);
        let cluster = &self.cluster;
        let made = cluster.run(cluster.call(cluster.client.mkdirs(name(&folder), 0o777, true)));
        made.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => io::Error::new(ErrorKind::NotADirectory, error),
            _ => error,
        })?;
        // A name is committed before its file exists, and is later taken over by force. So no other
        // node may choose it, though many start a minute's file in the same millisecond.
        let number = format!("{}{:06}", finish::next_number(), fastrand::u32(..1_000_000));
        let Names { suffix, in_use_prefix } = &self.names;
        let in_use_suffix = rolling.map_or("", |rolling| &rolling.in_use_suffix);
        let finished = format!("{prefix}.{number}{suffix}");
        let in_use = folder.join(format!("{in_use_prefix}{finished}{in_use_suffix}"));
        Target::new(in_use, Some(Finish { path: folder.join(finished), gzip: false }), self.file())
    }

    fn recover(&self, saved: Vec<(&str, Intent)>) -> anyhow::Result<Vec<Target<RemoteFile>>> {
        self.for_all(saved, async |(_, intent)| {
            let (mut file, path) = (self.file(), &intent.path);
            let extent = if_found(file.take_over(name(path)).await);
            file.extent = extent.with_context(|| cannot_write(path))?;
            let len = file.len();
            Ok(Target::recovered(intent, file, len))
        })
    }

    fn sync(&self, targets: Vec<&mut Target<RemoteFile>>) -> anyhow::Result<()> {
        let sync = async |target: &mut Target<RemoteFile>| {
            target.file.hsync().await.with_context(|| target.failed())
        };
        self.for_all(targets, sync).map(drop)
    }

    fn finish(&self, targets: Vec<Target<RemoteFile>>) -> anyhow::Result<()> {
        let finish = async |mut target: Target<RemoteFile>| {
            target.file.finish(&target.intent).await.with_context(|| target.failed())
        };
        self.for_all(targets, finish).map(drop)
    }
}

impl RemoteFile {
    fn len(&self) -> u64 {
        self.extent.map_or(0, |extent| extent.len)
    }

    /// Closes a file that an earlier client may have left open. Only then is its length known: the
    /// name node's is that of the last sync, and the data nodes may have more.
    async fn take_over(&self, path: &str) -> io::Result<Extent> {
        let (cluster, start) = (&self.cluster, Instant::now());
        while !cluster.call(cluster.client.recover_lease(path)).await? {
            if start.elapsed() >= cluster.access.timeout {
                return Err(io::Error::other("its lease is still being recovered"));
            }
            // Recovery waits for a data node's heartbeat, and Hadoop 2 restarts it at each request.
            tokio::time::sleep(start.elapsed().clamp(POLLS.0, POLLS.1)).await;
        }
        Ok(cluster.call(cluster.client.get_file_info(path)).await?.into())
    }

    async fn open(&mut self, path: &str) -> io::Result<()> {
        let (cluster, client) = (&self.cluster, &self.cluster.client);
        let writer = match self.extent {
            Some(_) => cluster.call(client.append(path)).await?,
            None => cluster.call(client.create(path, &cluster.access.new_files)).await?,
        };
        let extent = Extent::from(cluster.call(client.get_file_info(path)).await?);
        if extent.len != self.len() {
            return Err(io::Error::other("someone else has changed it"));
        }
        (self.writer, self.extent) = (Some(writer), Some(extent));
        Ok(())
    }

    async fn write(&mut self, path: &str, mut bytes: Bytes) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.writer.is_none() {
                self.open(path).await?;
            }
            let (writer, extent) =
                self.writer.as_mut().zip(self.extent.as_mut()).expect("it is open");
            let room = extent.block_size - extent.len % extent.block_size;
            let part = bytes.split_to(room.min(bytes.len() as u64) as usize);
            let written = self.cluster.call(writer.write_bytes(part)).await? as u64;
            (extent.len, self.is_synced) = (extent.len + written, false);
            // A sync reaches only the last block, and the client closes a full one without any.
            if written == room {
                self.hsync().await?;
            }
        }
        Ok(())
    }

    /// Returns once each data node of the pipeline has the bytes on its disk, and the name node has
    /// the file's blocks and length.
    async fn hsync(&mut self) -> io::Result<()> {
        if let Some(writer) = self.writer.as_mut().filter(|_| !self.is_synced) {
            self.cluster.call(writer.hsync()).await?;
        }
        self.is_synced = true;
        Ok(())
    }

    async fn release(&mut self) -> io::Result<()> {
        match self.writer.take() {
            Some(mut writer) => self.cluster.call(writer.close()).await,
            None => Ok(()),
        }
    }

    async fn finish(&mut self, intent: &Intent) -> io::Result<()> {
        self.release().await?;
        let (cluster, in_use) = (&self.cluster, name(&intent.path));
        match (self.extent, &intent.finish) {
            (Some(Extent { len: 0, .. }), _) => {
                cluster.call(cluster.client.delete(in_use, false)).await.map(drop)
            }
            (Some(_), Some(Finish { path, .. })) if *path != intent.path => {
                let renamed = cluster.call(cluster.client.rename(in_use, name(path), false)).await;
                if_found(renamed).map(drop)
            }
            _ => Ok(()),
        }
    }
}

/// Others' changes show as errors, after which the file is recovered and its extent is read again.
impl Backing for RemoteFile {
    fn is_open(&self) -> bool {
        self.writer.is_some()
    }

    fn is_disturbed(&self, _: &Intent, size: u64) -> bool {
        self.len() != size
    }

    fn find_end(&mut self, _: &mut Intent) -> io::Result<u64> {
        Ok(self.len())
    }

    fn read_at(&mut self, intent: &mut Intent, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let cluster = &self.cluster;
        let reader = cluster.run(cluster.call(cluster.client.read(name(&intent.path))))?;
        // The client would panic.
        if offset as usize + bytes.len() > reader.file_length() {
            return Err(io::Error::other("someone else has changed it"));
        }
        cluster.run(cluster.call(reader.read_range_buf(bytes, offset as usize)))
    }

    fn append(&mut self, intent: &mut Intent, bytes: &[u8]) -> io::Result<()> {
        self.cluster.clone().run(self.write(name(&intent.path), Bytes::copy_from_slice(bytes)))
    }

    fn sync(&mut self, _: &Intent) -> io::Result<()> {
        self.cluster.clone().run(self.hsync())
    }

    fn close(&mut self) -> io::Result<()> {
        self.cluster.clone().run(self.release())
    }
}
