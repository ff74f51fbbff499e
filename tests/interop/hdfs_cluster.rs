//! The HDFS cluster that the tests share, and Hadoop's own client.

use crate::install;
use crate::server::Server;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use weir_test_support::{Scratch, free_port, root, until};

const ARTIFACTS: &[&str] = &[
    "org.apache.hadoop:hadoop-client-minicluster:3.4.1",
    "org.apache.hadoop:hadoop-client-runtime:3.4.1",
    "ch.qos.reload4j:reload4j:1.2.22",
];

static CLUSTER: LazyLock<RwLock<Cluster>> = LazyLock::new(|| {
    let (port, command_port) = (free_port(), free_port());
    let mut cluster = Cluster { server: None, folder: Scratch::new(""), port, command_port };
    cluster.start();
    RwLock::new(cluster)
});

pub struct Cluster {
    pub server: Option<Server>,
    folder: Scratch,
    pub port: u16,
    command_port: u16,
}

/// A file, as Hadoop's client reads it.
#[derive(Debug)]
pub struct File {
    pub path: String,
    pub is_closed: bool,
    pub owner: String,
    pub replication: u32,
    pub text: String,
}

impl Cluster {
    pub fn shared() -> RwLockReadGuard<'static, Cluster> {
        CLUSTER.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a test that disturbs the cluster.
    pub fn alone() -> RwLockWriteGuard<'static, Cluster> {
        CLUSTER.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts it on the same ports, with the files that it had.
    pub fn start(&mut self) {
        let mut java = install::java(&install::maven("hdfs", ARTIFACTS));
        java.arg(root().join("tests/interop/hdfs.java")).arg(self.folder.path("hdfs"));
        java.args([self.port, self.command_port].map(|port| port.to_string()));
        let server = Server::spawn(java, self.folder.path("hdfs.log"));
        self.server = Some(server.listening(self.command_port));
    }

    pub fn url(&self) -> String {
        format!("hdfs://127.0.0.1:{}", self.port)
    }

    /// Runs a command of `hdfs.java`, again if a file is renamed under it.
    #[track_caller]
    pub fn command(&self, line: &str) -> Vec<u8> {
        until(line, || {
            let mut stream = TcpStream::connect(("127.0.0.1", self.command_port)).unwrap();
            writeln!(stream, "{line}").unwrap();
            let mut answer = Vec::new();
            stream.read_to_end(&mut answer).unwrap();
            answer.strip_suffix(b"ok").map(Vec::from)
        })
    }

    /// All files under a folder, in the order of their paths.
    #[track_caller]
    pub fn files(&self, folder: &str) -> Vec<File> {
        let answer = String::from_utf8(self.command(&format!("read {folder}"))).unwrap();
        let (mut files, mut rest) = (Vec::new(), &*answer);
        while let Some((about, after)) = rest.split_once('\n') {
            let about: Vec<&str> = about.split('\t').collect();
            let text;
            (text, rest) = after.split_at(about[4].parse().unwrap());
            files.push(File {
                path: about[0].into(),
                is_closed: about[1] == "true",
                owner: about[2].into(),
                replication: about[3].parse().unwrap(),
                text: text.into(),
            });
        }
        files
    }

    /// The text of all files under a folder, given that they are closed and have their final names.
    #[track_caller]
    pub fn finished_text(&self, folder: &str) -> Option<String> {
        let finished = |file: File| {
            (file.is_closed && !file.path.ends_with(".tmp") && !file.path.ends_with(".open"))
                .then_some(file.text)
        };
        self.files(folder).into_iter().map(finished).collect()
    }
}
