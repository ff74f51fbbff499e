//! Goes on where Fluentd has stopped, by its `pos_file`.

use super::chain::Chains;
use super::content::{self, Seen};
use super::part::Part;
use super::siblings::{self, Search};
use anyhow::Context;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct PosFile {
    inodes: HashMap<PathBuf, u64>,
    /// By inode, which is unique only within a file system: each name and its offset.
    offsets: HashMap<u64, Vec<(PathBuf, u64)>>,
    written: u64,
}

impl PosFile {
    /// `None` where Fluentd has never run.
    pub fn read(path: &Path) -> anyhow::Result<Option<PosFile>> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                tracing::warn!("there is no {}, so `start` applies", content::shown(path));
                return Ok(None);
            }
            bytes => bytes.with_context(|| format!("cannot read {}", content::shown(path)))?,
        };
        let written = Seen::at(path).map_or(u64::MAX, |seen| seen.stamp.modified);
        let mut file = PosFile { inodes: HashMap::new(), offsets: HashMap::new(), written };
        let lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end).zip(1..);
        for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
            let (name, offset, inode) = entry(line).with_context(|| {
                let path = content::shown(path);
                format!("{path}:{number} is not a path, an offset and an inode, as in a pos_file")
            })?;
            // That offset marks a file that Fluentd no longer followed.
            if offset != u64::MAX && inode != 0 {
                file.inodes.insert(real(name), inode);
                file.offsets.entry(inode).or_default().push((real(name), offset));
            }
        }
        Ok(Some(file))
    }

    /// How far Fluentd has read a file, which rotation may have renamed within its folder.
    fn offset(&self, name: &Path, seen: Seen) -> Option<u64> {
        let (entries, name) = (self.offsets.get(&seen.identity.inode)?, real(name));
        let find = |fits: &dyn Fn(&Path) -> bool| entries.iter().rev().find(|(own, _)| fits(own));
        let (_, offset) =
            find(&|own| own == name).or_else(|| find(&|own| own.parent() == name.parent()))?;
        // A younger file has only inherited the inode, and a shorter one has been truncated.
        (seen.identity.born <= self.written && *offset <= seen.stamp.size).then_some(*offset)
    }

    /// Moves the parts of a first scan to Fluentd's offsets. All other files are read whole.
    pub fn apply(&self, chains: &mut Chains, source: &str) {
        let parts = chains.values().flat_map(|chain| &chain.parts);
        let known: HashSet<_> = parts.filter_map(|part| part.position.identity).collect();
        for (name, chain) in chains {
            let (Some(part), Some(seen)) = (chain.parts.last_mut(), Seen::at(name)) else {
                continue;
            };
            let warn = |error: io::Error| {
                tracing::warn!("{source}: {}", content::unreadable(name, &error));
            };
            let is_same = part.position.identity == Some(seen.identity);
            if let Some(offset) = self.offset(name, seen).filter(|_| is_same) {
                part.skip_to(offset).unwrap_or_else(warn);
                continue;
            }
            let Some(&inode) = self.inodes.get(&real(name)) else { continue };
            let roots = [name.clone()].into_iter().chain(name.canonicalize()).collect();
            let beside = siblings::find(&[Search { roots, inodes: vec![inode] }]).remove(0);
            let rotated = beside.iter().find_map(|(path, seen)| {
                let offset = self.offset(name, *seen).filter(|_| seen.identity.inode == inode)?;
                Some((path, *seen, offset))
            });
            let Some((path, seen, offset)) = rotated else {
                let name = content::shown(name);
                tracing::warn!(
                    "{source}: what Fluentd was reading as {name} has been truncated, compressed or deleted, so any lines that it had left there are not read"
                );
                continue;
            };
            if known.contains(&seen.identity) {
                continue;
            }
            match Part::new(path, seen).and_then(|mut old| old.skip_to(offset).map(|()| old)) {
                Err(error) => warn(error),
                Ok(old) => {
                    (part.id, part.is_saved) = (old.id + 1, false);
                    chain.parts.insert(0, old);
                    // The next scan finds the files that came and went after this one.
                    let memory = &mut chain.memory;
                    (memory.began, memory.since) = (seen.identity.born, seen.stamp.modified);
                    memory.rotating = true;
                }
            }
        }
    }
}

fn entry(line: &[u8]) -> Option<(&Path, u64, u64)> {
    let mut columns = line.rsplitn(3, |&byte| byte == b'\t');
    let mut number = || u64::from_str_radix(str::from_utf8(columns.next()?).ok()?, 16).ok();
    let (inode, offset) = (number()?, number()?);
    Some((Path::new(OsStr::from_bytes(columns.next()?)), offset, inode))
}

/// Fluentd's globs may reach a folder by another way than these do.
fn real(name: &Path) -> PathBuf {
    let real = || {
        let name = std::path::absolute(name).ok()?;
        Some(name.parent()?.canonicalize().ok()?.join(name.file_name()?))
    };
    real().unwrap_or_else(|| name.into())
}
