//! A disk that can lose its power: the folder `disk`, with `disk.c` recording weir's syncs.
//!
//! | In `record/` | Holds |
//! |---|---|
//! | `pin.INODE` | a hard link, so that a deleted file can come back |
//! | `length.INODE` | nothing, but is as long as the file was at its latest sync |
//! | `undo.INODE` | the offset, length and old bytes of each write in place since then |
//! | `entries\|FOLDER` | the inode, or 0 for a folder, and name of each entry at its latest sync |

use fastrand::Rng;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use weir_test_support::{Ran, Scratch, root};

const SECTOR: usize = 512;

pub struct Disk {
    root: PathBuf,
    record: PathBuf,
    shim: PathBuf,
    /// The start of `file:PATH` or `folder:PATH`, for the syncs that are to do nothing.
    skipped: Option<&'static str>,
}

impl Disk {
    pub fn new(scratch: &Scratch, skipped: Option<&'static str>) -> Disk {
        let mut cc = scratch.program("cc");
        cc.args(["-shared", "-fPIC", "-o", "disk.so"]).arg(root().join("tests/delivery/disk.c"));
        Ran::of(cc.arg("-ldl")).exits(0);
        fs::create_dir(scratch.path("record")).unwrap();
        let path = |name| scratch.path(name).canonicalize().unwrap();
        Disk { root: path("disk"), record: path("record"), shim: path("disk.so"), skipped }
    }

    pub fn attach(&self, command: &mut Command) {
        command.env("LD_PRELOAD", &self.shim).env("DISK_ROOT", &self.root);
        command.env("DISK_RECORD", &self.record).envs(self.skipped.map(|skip| ("DISK_SKIP", skip)));
    }

    /// Discards what was not synced: all of it, or with `luck` a random part.
    pub fn cut_power(&self, mut luck: Option<&mut Rng>) {
        self.revert_folder(&self.root, &mut luck);
        fs::remove_dir_all(&self.record).unwrap();
        fs::create_dir(&self.record).unwrap();
        self.settle(&self.root);
    }

    fn of_inode(&self, kind: &str, inode: u64) -> PathBuf {
        self.record.join(format!("{kind}.{inode}"))
    }

    fn of_folder(&self, folder: &Path) -> PathBuf {
        let name = &folder.to_str().unwrap()[self.root.as_os_str().len()..];
        self.record.join(format!("entries{}", name.replace('/', "|")))
    }

    fn revert_folder(&self, folder: &Path, luck: &mut Option<&mut Rng>) {
        if luck.as_mut().is_none_or(|rng| rng.u8(..3) != 0) {
            let list = fs::read_to_string(self.of_folder(folder)).unwrap_or_default();
            let lines = list.lines().map(|line| line.split_once(' ').unwrap());
            let mut synced: BTreeMap<PathBuf, u64> =
                lines.map(|(inode, name)| (folder.join(name), inode.parse().unwrap())).collect();
            for (path, inode) in entries(folder) {
                match inode {
                    _ if synced.get(&path) == Some(&inode) => _ = synced.remove(&path),
                    0 => fs::remove_dir_all(path).unwrap(),
                    _ => fs::remove_file(path).unwrap(),
                }
            }
            for (path, inode) in synced {
                match self.of_inode("pin", inode) {
                    _ if inode == 0 => fs::create_dir(path).unwrap(),
                    pin if pin.exists() => fs::hard_link(pin, path).unwrap(),
                    // It was deleted while its folder was being synced.
                    _ => {}
                }
            }
        }
        for (path, inode) in entries(folder) {
            match inode {
                0 => self.revert_folder(&path, luck),
                _ => self.revert_file(&path, inode, luck),
            }
        }
    }

    fn revert_file(&self, path: &Path, inode: u64, luck: &mut Option<&mut Rng>) {
        let file = File::options().write(true).open(path).unwrap();
        let len = file.metadata().unwrap().len();
        let log = fs::read(self.of_inode("undo", inode)).unwrap_or_default();
        let (mut rest, mut writes) = (&log[..], Vec::new());
        while let Some((head, tail)) = rest.split_first_chunk::<16>() {
            let number = |at: usize| u64::from_ne_bytes(head[at..at + 8].try_into().unwrap());
            // One that is cut short was recorded for a write that never began.
            let Some((old, after)) = tail.split_at_checked(number(8) as usize) else { break };
            writes.push((number(0), old));
            rest = after;
        }
        // Out of 8: no sector arrives, some do, or all.
        let odds = luck.as_mut().map_or(0, |rng| [0, 4, 7, 8][rng.usize(..4)]);
        for (offset, old) in writes.into_iter().rev() {
            for (sector, at) in old.chunks(SECTOR).zip((offset..).step_by(SECTOR)) {
                if luck.as_mut().is_none_or(|rng| rng.u8(..8) >= odds) {
                    file.write_all_at(sector, at).unwrap();
                }
            }
        }
        let synced = self.of_inode("length", inode).metadata().map_or(0, |it| it.len()).min(len);
        file.set_len(luck.as_mut().map_or(synced, |rng| rng.u64(synced..=len))).unwrap();
    }

    /// Records all that is there as synced.
    fn settle(&self, folder: &Path) {
        let mut list = String::new();
        for (path, inode) in entries(folder) {
            list += &format!("{inode} {}\n", path.file_name().unwrap().display());
            if inode == 0 {
                self.settle(&path);
            } else {
                fs::hard_link(&path, self.of_inode("pin", inode)).unwrap();
                let length = File::create(self.of_inode("length", inode)).unwrap();
                length.set_len(path.metadata().unwrap().len()).unwrap();
            }
        }
        fs::write(self.of_folder(folder), list).unwrap();
    }
}

/// Each file with its inode, and each folder with 0.
fn entries(folder: &Path) -> BTreeMap<PathBuf, u64> {
    let entry = |entry: fs::DirEntry| match entry.metadata().unwrap() {
        file if file.is_file() => Some((entry.path(), file.ino())),
        other => other.is_dir().then(|| (entry.path(), 0)),
    };
    fs::read_dir(folder).unwrap().map(Result::unwrap).filter_map(entry).collect()
}
