//! Hints from inotify. They only make the tail look sooner than its next poll would.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::OwnedFd;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct Watcher {
    inotify: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
    /// Whether all of the folders that are wanted are watched.
    pub is_complete: bool,
}

pub enum Hint<'a> {
    Written(&'a Path),
    /// A file has come, gone or been renamed, or hints have been lost.
    Rearranged,
}

impl Watcher {
    pub fn new(is_wanted: bool) -> Watcher {
        let inotify = is_wanted
            .then(|| inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok())
            .flatten();
        Watcher { inotify, folders: HashMap::new(), is_complete: false }
    }

    /// Watches these folders, as far as the system allows, and no others.
    pub fn watch(&mut self, mut folders: HashSet<&Path>) {
        let Some(inotify) = &self.inotify else { return };
        self.folders.retain(|&watch, folder| {
            let is_kept = folders.remove(&**folder);
            if !is_kept {
                let _ = inotify::remove_watch(inotify, watch);
            }
            is_kept
        });
        let flags = WatchFlags::MODIFY
            | WatchFlags::CREATE
            | WatchFlags::MOVE
            | WatchFlags::DELETE
            | WatchFlags::ONLYDIR;
        self.is_complete = true;
        for folder in folders {
            match inotify::add_watch(inotify, folder, flags) {
                Ok(watch) => _ = self.folders.insert(watch, folder.into()),
                Err(_) => self.is_complete = false,
            }
        }
    }

    /// Waits until there are hints or the time is over, and reports them.
    pub fn wait(&mut self, time: Duration, mut report: impl FnMut(Hint)) {
        let Some(inotify) = &self.inotify else { return std::thread::sleep(time) };
        let mut wanted = [PollFd::new(inotify, PollFlags::IN)];
        if !time.is_zero() && poll(&mut wanted, time.try_into().ok().as_ref()) == Ok(0) {
            return;
        }
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        // Bounded, since writers can make hints as fast as they are read.
        for _ in 0..4096 {
            let Ok(event) = events.next() else { return };
            match self.folders.get(&event.wd()).zip(event.file_name()) {
                Some((folder, name)) if event.events().contains(ReadFlags::MODIFY) => {
                    report(Hint::Written(&folder.join(OsStr::from_bytes(name.to_bytes()))));
                }
                _ => report(Hint::Rearranged),
            }
            if event.events().contains(ReadFlags::IGNORED) {
                self.is_complete &= self.folders.remove(&event.wd()).is_none();
            } else if events.is_buffer_empty() {
                return;
            }
        }
    }
}
