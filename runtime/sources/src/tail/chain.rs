//! The files that have had one name, oldest first, and their saved positions.

use super::Tail;
use super::content::{self, Identity, Seen};
use super::lines::{Lines, Target};
use super::part::{Part, Place};
use super::siblings;
use anyhow::Context;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use weir_event::format::Held;
use weir_store::Values;

/// How long a rotated file must be quiet before its writer is taken to have left it: when the
/// next file has lines, and when it has none.
const SUCCEEDED: Duration = Duration::from_secs(1);
pub const ABANDONED: Duration = Duration::from_secs(5);

pub type Chains = BTreeMap<PathBuf, Chain>;
pub type Changes = Vec<(Bytes, Option<Bytes>)>;

/// What is saved of a chain, apart from its parts. The order of the fields is the format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// When the name was first seen, and the file that had it then.
    pub began: u64,
    pub first: Option<Identity>,
    /// That time, or when the latest part that has been forgotten was written.
    pub since: u64,
    /// Whether a rotation has been noticed, and not all of its files have been dealt with.
    pub rotating: bool,
    /// Where the name led when it was last a symbolic link.
    pub link: Option<OsString>,
    held: Held,
}

impl Memory {
    /// Whether a rotated file that is not known must have come and gone unseen.
    pub fn has_missed(&self, seen: &Seen) -> bool {
        let is_older = (1..self.began).contains(&seen.identity.born);
        seen.stamp.modified > self.since && (!is_older || self.first == Some(seen.identity))
    }
}

pub struct Chain {
    pub parts: Vec<Part>,
    pub memory: Memory,
    saved: Option<Memory>,
    target: Target,
    /// When each stream last had a line.
    fed: [Instant; 2],
}

/// When a chain wants its next turn.
pub enum Next {
    Now,
    At(Instant),
    /// When a file changes.
    Later,
}

/// What a turn needs.
pub struct Tools<'a> {
    pub tail: &'a Tail,
    pub lines: Lines,
    pub buffer: Vec<u8>,
    pub once: bool,
    /// How many bytes the turns have read, since that was last reported.
    pub bytes_read: u64,
}

/// A chain's key is its name. A part's is that, a zero, and its id.
fn key(name: &Path, part: Option<&Part>) -> Bytes {
    let id = part.map(|part| [&[0][..], &part.id.to_be_bytes()].concat());
    [name.as_os_str().as_bytes(), &id.unwrap_or_default()].concat().into()
}

fn encode(value: &impl Serialize) -> Option<Bytes> {
    Some(postcard::to_stdvec(value).expect("a position is plain data").into())
}

/// The saved chains, under the names that the globs give their files now. Those that the globs
/// no longer take keep their positions.
pub fn restore(
    values: &Values,
    tail: &Tail,
    source: &str,
    changes: &mut Changes,
) -> anyhow::Result<Chains> {
    let mut chains = Chains::new();
    for (key, value) in values.iter().filter(|(key, _)| !key.is_empty()) {
        let (name, id) = key.split_at(memchr::memchr(0, key).unwrap_or(key.len()));
        let name = Path::new(OsStr::from_bytes(name));
        let unreadable = || format!("the saved position of {} is unreadable", name.display());
        match id.last_chunk() {
            None => {
                let memory: Memory = postcard::from_bytes(value).with_context(unreadable)?;
                let chain = Chain {
                    saved: Some(memory.clone()),
                    memory,
                    ..Chain::new(tail.target(name, source))
                };
                chains.insert(name.into(), chain);
            }
            Some(id) if let Some(chain) = chains.get_mut(name) => {
                chain.parts.push(Part::restore(
                    u64::from_be_bytes(*id),
                    postcard::from_bytes(value).with_context(unreadable)?,
                ));
            }
            _ => {}
        }
    }
    let strays: Vec<_> = chains.extract_if(.., |name, _| !tail.follows(name)).collect();
    if !strays.is_empty() {
        rehome(strays, &mut chains, tail, source, changes);
    }
    Ok(chains)
}

/// A file gets another name when its folder is moved, or is reached by another way: through a
/// link, or through `..` in the configuration's path. It must not be read again for that.
fn rehome(
    strays: Vec<(PathBuf, Chain)>,
    chains: &mut Chains,
    tail: &Tail,
    source: &str,
    changes: &mut Changes,
) {
    let real = |name: &Path| Some(name.parent()?.canonicalize().ok()?.join(name.file_name()?));
    let files = tail.files(&mut |_, _| {});
    let by_place: HashMap<_, _> =
        files.keys().filter_map(|name| Some((real(name)?, name))).collect();
    let by_identity: HashMap<_, _> =
        files.iter().map(|(name, seen)| (seen.identity, name)).collect();
    let known: HashSet<_> =
        chains.values().flat_map(|chain| &chain.parts).map(|part| part.position.identity).collect();
    for (old, mut chain) in strays {
        let identities = || chain.parts.iter().rev().filter_map(|part| part.position.identity);
        let name = real(&old)
            .and_then(|place| by_place.get(&place))
            .or_else(|| identities().find_map(|identity| by_identity.get(&identity)));
        let is_taken = identities().any(|identity| known.contains(&Some(identity)));
        let Some(&name) = name.filter(|name| !is_taken && !chains.contains_key(**name)) else {
            continue;
        };
        changes.push((key(&old, None), None));
        for part in &mut chain.parts {
            changes.push((key(&old, Some(part)), None));
            part.put(Place::Missing);
            part.is_saved = false;
        }
        (chain.saved, chain.target) = (None, tail.target(name, source));
        chains.insert(name.clone(), chain);
    }
}

impl Chain {
    pub fn new(target: Target) -> Chain {
        let now = content::nanos(SystemTime::now());
        let memory = Memory { began: now, since: now, ..Memory::default() };
        Chain { parts: Vec::new(), memory, saved: None, target, fed: [Instant::now(); 2] }
    }

    /// Lists what has changed since it was last saved.
    pub fn save(&mut self, name: &Path, changes: &mut Changes) {
        if self.is_spent() {
            return changes.push((key(name, None), None));
        } else if self.saved.as_ref() != Some(&self.memory) {
            changes.push((key(name, None), encode(&self.memory)));
            self.saved = Some(self.memory.clone());
        }
        for part in self.parts.iter_mut().filter(|part| !part.is_saved) {
            changes.push((key(name, Some(part)), encode(&part.position)));
            part.is_saved = true;
        }
    }

    /// Whether there is nothing left to remember.
    pub fn is_spent(&self) -> bool {
        self.parts.is_empty() && self.memory.held.is_empty()
    }

    /// Whether a turn would have anything to do, now or later.
    pub fn has_work(&self) -> bool {
        !self.memory.held.is_empty()
            || self.parts.iter().any(|part| part.has_unread() || part.position.unterminated)
    }

    /// How many bytes its files were last seen to have left.
    pub fn left(&self) -> u64 {
        self.parts.iter().map(Part::left).sum()
    }

    /// Moves the newest part, a rotated file, ahead of the unread ones that were written after it.
    pub fn sort_in(&mut self, name: &Path) {
        for index in (1..self.parts.len()).rev() {
            let [.., other, new] = &mut self.parts[..=index] else { break };
            let age = |part: &Part| part.path().map(|path| siblings::order(path, part.stamp));
            if other.is_begun() || other.path() != Some(name) && age(other) <= age(new) {
                break;
            }
            (other.id, new.id, other.is_saved) = (new.id, other.id, false);
            std::mem::swap(other, new);
        }
    }

    /// Forgets a part. Its file must not be taken for a new one afterwards.
    pub fn forget(&mut self, name: &Path, index: usize, lines: &mut Lines, changes: &mut Changes) {
        let mut part = self.parts.remove(index);
        part.give_up(lines, &mut self.target, &mut self.memory.held);
        self.note_fed();
        if part.path().is_some() {
            self.memory.since = self.memory.since.max(part.stamp.modified);
        }
        changes.push((key(name, Some(&part)), None));
    }

    /// Reads some lines. `NotFound` means that a scan must find out where they are.
    pub fn turn(&mut self, name: &Path, tools: &mut Tools) -> io::Result<Next> {
        // Newest first: if a file has lines, its writer had by then finished with the one before.
        for (age, part) in self.parts.iter_mut().rev().enumerate() {
            if age < 2 || part.content.is_some() {
                part.refresh();
            }
        }
        let (mut next, mut denied) = (Next::Later, None);
        for index in 0..self.parts.len() {
            let is_succeeded = self.parts[index + 1..].iter().any(|later| later.lag() > 0);
            let part = &mut self.parts[index];
            let is_unread = part.has_unread();
            if matches!(part.position.place, Place::Gone(_)) && part.content.is_none() {
                continue;
            } else if !is_unread {
                let is_current = part.path() == Some(name) && !part.is_gzip();
                if !part.position.unterminated || is_current && !tools.once {
                    continue;
                }
                let due = part.changed + if is_succeeded { SUCCEEDED } else { ABANDONED };
                match (tools.once || due <= Instant::now(), is_succeeded) {
                    (true, _) => {}
                    (false, true) => return Ok(Next::At(due)),
                    (false, false) => {
                        next = Next::At(due);
                        continue;
                    }
                }
            }
            if part.is_blank()
                && part.stamp.size > 0
                && part.content.is_some()
                && part.path() == Some(name)
            {
                // While it seemed empty, it may have been written, copied and truncated.
                return Err(io::ErrorKind::NotFound.into());
            } else if part.is_gzip() && part.content.is_none() && !content::may_open_gzip() {
                return Ok(Next::At(Instant::now() + Duration::from_millis(20)));
            }
            let offset = part.offset();
            match part.read(
                !is_unread,
                &mut tools.buffer,
                &mut tools.lines,
                &mut self.target,
                &mut self.memory.held,
            ) {
                // A rotated file that is out of reach must not hold up the live one for good.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    denied = Some(error)
                }
                read => {
                    tools.bytes_read += part.offset() - offset;
                    let is_closable = part.path().is_some() && !part.is_gzip();
                    part.content.take_if(|_| is_closable && content::budget_used() > 1.0);
                    self.note_fed();
                    read?;
                    // A busy stream must not keep the other one's lines waiting.
                    if !tools.once && !self.parts.iter().any(Part::has_unread) {
                        self.release(tools);
                    }
                    return Ok(if self.has_work() { Next::Now } else { Next::Later });
                }
            }
        }
        match self.release(tools) {
            Some(due) => Ok(Next::At(due)),
            None => denied.map_or(Ok(next), Err),
        }
    }

    fn note_fed(&mut self) {
        for (time, is_fed) in self.fed.iter_mut().zip(&mut self.memory.held.fed) {
            if std::mem::take(is_fed) {
                *time = Instant::now();
            }
        }
    }

    /// Collects the held lines that have waited long enough, and returns when the next will have.
    /// There must be nothing left to read, since that might be their end.
    fn release(&mut self, tools: &mut Tools) -> Option<Instant> {
        let (held, mut next) = (&mut self.memory.held, None);
        for (stream, fed) in self.fed.iter().enumerate() {
            let due = *fed + tools.tail.hold;
            if !held.holds(stream) {
                continue;
            } else if tools.once || due <= Instant::now() {
                tools.lines.flush(&mut self.target, held, stream);
                held.fed[stream] = false;
            } else {
                next = Some(due.min(next.unwrap_or(due)));
            }
        }
        next
    }
}
