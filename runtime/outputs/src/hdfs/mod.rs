//! Files in HDFS, named as Flume names them.
//!
//! This is the `file` output's writer on another medium, so each event stands exactly once here too.

mod cluster;
mod files;

use crate::file::layout::{self, Layout, Rolling};
use crate::file::writer::Writer;
use crate::{Context, Output, Settings};
use cluster::{Access, Cluster};
use files::{Hdfs, Names};
use hdfs_native::{HdfsError, WriteOptions};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use weir_config::{FromNode, Node, Options, Result, Size};
use weir_event::Template;

struct HdfsSettings {
    access: Access,
    names: Names,
    layout: Layout,
}

pub fn read(options: &mut Options) -> Result<Box<dyn Settings>> {
    let path = options.required("path")?;
    let (service, folder) = path.parse(split_url)?;
    let prefix = options.parse("file-prefix", |text| match text {
        _ if matches!(text, "" | "." | "..") || text.contains('/') => {
            Err("a prefix is the start of a file's name: put folders in `path`".to_owned())
        }
        _ => layout::template(text).map(|_| text.to_owned()),
    })?;
    let written_path = format!("{folder}/{}", prefix.as_deref().unwrap_or("weir"));
    let template: Template = written_path.parse().expect("both of its halves are templates");

    let suffix = |text: &str| layout::suffix(text).and_then(without_colon);
    let mut rolling = Rolling::read(options)?.unwrap_or(Rolling {
        size: Some(128 << 20),
        age: Some(Duration::from_secs(600)),
        idle: Some(Duration::from_secs(60)),
        ..Rolling::default()
    });
    rolling.in_use_suffix = options.parse("in-use-suffix", suffix)?.unwrap_or(".tmp".into());
    let in_use_prefix = options.parse("in-use-prefix", |text| {
        // With the longest name, number and suffixes, this makes the 255 bytes that HDFS allows.
        if text.contains(['/', '\0']) || text.len() > 3 {
            return Err("this prefix is up to 3 bytes, with no `/`");
        }
        without_colon(text.to_owned())
    })?;
    let names = Names {
        suffix: options.parse("file-suffix", suffix)?.unwrap_or_default(),
        in_use_prefix: in_use_prefix.unwrap_or_default(),
    };

    let access = Access {
        service,
        user: options.get("user")?,
        config_dir: options.node("config-dir")?.map(config_dir).transpose()?,
        timeout: options.get("timeout")?.unwrap_or(Duration::from_secs(30)),
        new_files: WriteOptions {
            replication: options.node("replication")?.map(replication).transpose()?,
            block_size: options.node("block-size")?.map(block_size).transpose()?,
            ..WriteOptions::default()
        },
    };
    // This reads Hadoop's files, and connects to nothing. A failed look-up may work next time.
    match access.builder().build() {
        Ok(_) | Err(HdfsError::LookupError(_)) => {}
        Err(error) => {
            let error = path.place().error(format!("cannot use this cluster: {error}"));
            return Err(error.help(
                "give the name node's port, as in hdfs://namenode:8020/logs, \
                 or a `config-dir` whose hdfs-site.xml has this name service",
            ));
        }
    }
    let layout = Layout::read(options, written_path, template, Some(rolling))?;
    Ok(Box::new(HdfsSettings { access, names, layout }))
}

/// The name node or name service, and the folder with no `/` at its end.
fn split_url(url: &str) -> std::result::Result<(String, String), String> {
    let rest = url.strip_prefix("hdfs://").ok_or("this path starts with hdfs://")?;
    let (service, folder) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    if service.contains(['%', '@', '?', '#']) {
        return Err("only a host and a port can stand before the folder".into());
    }
    if folder.split('/').any(|part| matches!(part, "." | "..")) {
        return Err("a path in HDFS cannot have `.` or `..` in it".into());
    }
    layout::template(folder)?;
    Ok((service.to_owned(), folder.trim_end_matches('/').to_owned()))
}

fn without_colon(text: String) -> std::result::Result<String, &'static str> {
    if text.contains(':') { Err("a name in HDFS cannot have a `:`") } else { Ok(text) }
}

fn config_dir(node: &Node) -> Result<String> {
    let folder = PathBuf::from_node(node)?;
    if !["core-site.xml", "hdfs-site.xml"].iter().any(|name| folder.join(name).is_file()) {
        let reason = format!("{} has no core-site.xml or hdfs-site.xml", folder.display());
        return Err(node.place().error(reason));
    }
    Ok(folder.display().to_string())
}

fn replication(node: &Node) -> Result<u32> {
    match usize::from_node(node)? {
        copies @ ..=512 => Ok(copies as u32),
        _ => Err(node.place().error("HDFS keeps at most 512 copies")),
    }
}

fn block_size(node: &Node) -> Result<u64> {
    match Size::from_node(node)? {
        Size(size) if size >= 1 << 20 && size % 512 == 0 => Ok(size),
        _ => Err(node.place().error("a block is at least 1MiB, and a multiple of 512 bytes")),
    }
}

impl Settings for HdfsSettings {
    fn open(&self, context: Context) -> anyhow::Result<Box<dyn Output>> {
        let cluster = Arc::new(Cluster::new(self.access.clone())?);
        let medium = Hdfs { cluster, names: self.names.clone() };
        Ok(Box::new(Writer::open(medium, self.layout.clone(), context)?))
    }
}
