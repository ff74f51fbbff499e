//! A client of one cluster, whose every call ends in time.

use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use std::io::{self, ErrorKind};
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};
use weir_event::text;

#[derive(Clone)]
pub struct Access {
    /// `host:port`, a name service, or nothing for the one in `fs.defaultFS`.
    pub service: String,
    pub user: Option<String>,
    pub config_dir: Option<String>,
    pub timeout: Duration,
    pub new_files: WriteOptions,
}

impl Access {
    pub fn builder(&self) -> ClientBuilder {
        let random_order = format!("dfs.client.failover.random.order.{}", self.service);
        let mut builder = ClientBuilder::new().with_url(format!("hdfs://{}/", self.service));
        builder = builder.with_config([
            // The node retries, and can say why only if the client gives up before the time-out.
            ("dfs.client.failover.max.attempts", "4"),
            ("dfs.client.failover.sleep.base.millis", "20"),
            // Otherwise each new client would wait for the same name node, if that one hangs.
            (&random_order, "true"),
        ]);
        if let Some(user) = &self.user {
            builder = builder.with_user(user);
        }
        if let Some(folder) = &self.config_dir {
            builder = builder.with_config_dir(folder);
        }
        builder
    }
}

pub struct Cluster {
    pub client: Client,
    pub access: Access,
    /// The client renews leases and keeps pipelines alive in tasks that never end by themselves.
    /// They end with this runtime, so that retries leave no tasks or sockets behind.
    runtime: Option<Runtime>,
}

impl Cluster {
    /// Connects at the first call.
    pub fn new(access: Access) -> anyhow::Result<Cluster> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("hdfs")
            .enable_all()
            .build()?;
        let client = access.builder().with_io_runtime(runtime.handle().clone()).build()?;
        Ok(Cluster { client, access, runtime: Some(runtime) })
    }

    /// Waits for work that is made of [`Cluster::call`]s.
    pub fn run<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.as_ref().expect("only `drop` takes it").block_on(work)
    }

    /// Bounds one of the client's calls. Some would wait for ever for a node that hangs, and a
    /// sync does even for a data node that has died.
    pub async fn call<T>(
        &self,
        call: impl Future<Output = hdfs_native::Result<T>>,
    ) -> io::Result<T> {
        let Access { service, timeout, .. } = &self.access;
        let (kind, reason) = match tokio::time::timeout(*timeout, call).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => explain(&error),
            Err(_) => (ErrorKind::TimedOut, format!("no answer within {timeout:?}")),
        };
        // The rest is Java's stack.
        let reason = text::printable(reason.lines().next().unwrap_or_default());
        Err(io::Error::new(kind, format!("hdfs://{service}: {reason}")))
    }
}

fn explain(error: &HdfsError) -> (ErrorKind, String) {
    let HdfsError::RPCError(class, message) = error else {
        let kind = match error {
            HdfsError::FileNotFound(_) => ErrorKind::NotFound,
            HdfsError::AlreadyExists(_) => ErrorKind::AlreadyExists,
            _ => ErrorKind::Other,
        };
        return (kind, error.to_string());
    };
    let class = class.rsplit(['.', '$']).next().unwrap_or(class);
    let kind = match class {
        "ParentNotDirectoryException" => ErrorKind::NotADirectory,
        "InvalidPathException" | "PathComponentTooLongException" => ErrorKind::InvalidFilename,
        _ => ErrorKind::Other,
    };
    (kind, format!("{class}: {message}"))
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // A plain drop would wait, which it may not do on the node's own threads.
        self.runtime.take().expect("only this takes it").shutdown_background();
    }
}
