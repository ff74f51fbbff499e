//! Finds new files, and finds out what rotation has done to the known ones.

use super::Tail;
use super::chain::{ABANDONED, Chain, Chains, Changes};
use super::content::{self, Content, Identity, Seen};
use super::lines::Lines;
use super::part::{self, Likeness, Part, Place};
use super::siblings::{self, Files, Search, family};
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use weir_event::Time;

/// A new file that looks like a copy of a known one is left alone until it has rested this many
/// seconds. Rotation will by then have truncated or deleted the original.
const COPYING: i64 = 30;
/// The positions of files that have all vanished are kept this many seconds, for a mount to return.
const REMEMBERED: i64 = 3600;
/// How many finished files outside the globs a chain keeps watching.
const ROTATED_KEPT: usize = 16;

/// One pass over the disk.
pub struct Scan<'a> {
    tail: &'a Tail,
    source: &'a str,
    once: bool,
    now: i64,
    /// What the globs take.
    matched: Files,
    /// The files that belong to a part.
    known: HashSet<Identity>,
    /// For each family, its files in `matched` that do not.
    newcomers: HashMap<PathBuf, Files>,
    /// The first bytes of files that have been compared.
    heads: HashMap<Identity, Vec<u8>>,
    /// The families that changed during the scan, which must be looked at again.
    pub unsettled: HashSet<PathBuf>,
    /// The first file or folder that could not be read.
    pub problem: Option<String>,
}

impl<'a> Scan<'a> {
    pub fn run(
        tail: &'a Tail,
        source: &'a str,
        once: bool,
        chains: &mut Chains,
        lines: &mut Lines,
        changes: &mut Changes,
    ) -> Scan<'a> {
        let (matched, known, newcomers, heads, unsettled) = Default::default();
        let now = Time::now().seconds().into();
        let mut scan = Scan {
            tail,
            source,
            once,
            now,
            matched,
            known,
            newcomers,
            heads,
            unsettled,
            problem: None,
        };
        scan.matched = tail.files(&mut |path, error| scan.fail(path, &error));
        scan.survey(chains);
        scan.settle(chains);
        scan.adopt_new_names(chains);
        for (name, chain) in chains {
            scan.prune(name, chain, lines, changes);
        }
        scan
    }

    fn fail(&mut self, path: &Path, error: &io::Error) {
        if error.kind() == io::ErrorKind::NotFound {
            self.unsettled.insert(family(path).into());
        } else if self.problem.is_none() {
            self.problem = Some(content::unreadable(path, error));
        }
    }

    /// Notes which files have changed, and which chains show signs of a rotation.
    fn survey(&mut self, chains: &mut Chains) {
        let present: HashSet<Identity> = self.matched.values().map(|seen| seen.identity).collect();
        self.known = chains
            .values()
            .flat_map(|chain| &chain.parts)
            .filter_map(|part| part.position.identity)
            .collect();
        self.gather_newcomers(chains);
        for (name, chain) in chains {
            let has_newcomers =
                !self.newcomers.is_empty() && self.newcomers.contains_key(family(name));
            let current = self.matched.get(name);
            for part in &mut chain.parts {
                let identity = part.position.identity;
                let seen = part.path().and_then(|path| {
                    let matched = if path == name { current } else { self.matched.get(path) };
                    matched.copied().or_else(|| Seen::at(path))
                });
                match seen.filter(|seen| Some(seen.identity) == identity) {
                    Some(seen) if seen.stamp == part.stamp && !part.position.is_copy => {}
                    Some(_) if part.content.is_some() => part.refresh(),
                    Some(seen) => part.see(seen.stamp),
                    None if part.path().is_some()
                        || identity.is_some_and(|identity| present.contains(&identity)) =>
                    {
                        part.put(Place::Missing)
                    }
                    None => {}
                }
                chain.memory.rotating |= part.is_blank() && part.has_unread();
                chain.memory.rotating |= part.position.place == Place::Missing;
            }
            chain.memory.rotating |=
                current.is_some_and(|seen| !self.known.contains(&seen.identity));
            if has_newcomers || chain.memory.rotating {
                chain.parts.iter_mut().for_each(|part| self.verify(name, part));
                chain.memory.rotating |= missing(&chain.parts).next().is_some();
            }
        }
    }

    fn gather_newcomers(&mut self, chains: &Chains) {
        self.newcomers.clear();
        for (path, seen) in
            self.matched.iter().filter(|(_, seen)| !self.known.contains(&seen.identity))
        {
            self.newcomers.entry(stem(path, chains)).or_default().insert(path.clone(), *seen);
        }
    }

    /// A file that has been truncated is no longer known, whatever its name is by now.
    fn verify(&mut self, name: &Path, part: &mut Part) {
        let identity = part.position.identity;
        match part.verify() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                part.put(Place::Missing);
                self.fail(name, &error);
            }
            _ if part.position.identity.is_none() => {
                _ = identity.map(|own| self.known.remove(&own))
            }
            _ => {}
        }
    }

    /// Finds the missing parts of the chains that are rotating, and then their new ones.
    fn settle(&mut self, chains: &mut Chains) {
        let mut rotating: Vec<_> =
            chains.iter_mut().filter(|(_, chain)| chain.memory.rotating).collect();
        if rotating.is_empty() {
            return;
        }
        let search = |(name, chain): &(&PathBuf, &mut Chain)| Search {
            roots: [name.to_path_buf()]
                .into_iter()
                .chain(chain.memory.link.clone().map(PathBuf::from))
                .collect(),
            inodes: missing(&chain.parts)
                .filter_map(|part| Some(part.position.identity?.inode))
                .collect(),
        };
        let searches: Vec<Search> = rotating.iter().map(search).collect();
        let found = siblings::find(&searches);
        let all = self.matched.iter().chain(found.iter().flatten());
        let by_identity: HashMap<Identity, (PathBuf, Seen)> =
            all.map(|(path, seen)| (seen.identity, (path.clone(), *seen))).collect();

        for ((name, chain), beside) in rotating.iter_mut().zip(&found) {
            for part in chain.parts.iter_mut().filter(|part| part.position.place == Place::Missing)
            {
                if let Some((path, seen)) =
                    part.position.identity.and_then(|identity| by_identity.get(&identity))
                {
                    part.put(Place::At(path.into()));
                    if part.content.is_none() {
                        part.see(seen.stamp);
                    }
                    self.verify(name, part);
                    if part.position.identity.is_some() {
                        continue;
                    }
                }
                if let Err(error) = self.find_copy(name, part, chain.memory.since, beside) {
                    self.fail(name, &error);
                }
            }
        }
        for (beside, Search { roots, .. }) in found.iter().zip(&searches) {
            let (name, mut chain) = chains.remove_entry(&roots[0]).expect("it is rotating");
            // Rotated files that were there before the name was first seen have their own chains.
            let is_kin = |other: &Path| {
                other.as_os_str().as_bytes().starts_with(name.as_os_str().as_bytes())
            };
            let kin = chains.range(name.clone()..).take_while(|(other, _)| is_kin(other));
            let kin: Vec<&Part> = kin.flat_map(|(_, chain)| &chain.parts).collect();
            // A new file under a rotated name may be a copy, so it is treated as any newcomer.
            let current = beside.get(&name).filter(|_| stem(&name, chains) == name);
            if missing(&chain.parts).next().is_none()
                && let Err(error) = self.extend(&mut chain, current, &kin, beside, roots)
            {
                self.fail(&name, &error);
            }
            chains.insert(name, chain);
        }
        self.gather_newcomers(chains);
    }

    /// A file that may not be read has no head, so that it is like no other.
    fn head(&mut self, path: &Path, seen: Seen) -> io::Result<&[u8]> {
        Ok(match self.heads.entry(seen.identity) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(match Content::open(path, seen.identity) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Vec::new(),
                content => part::head(&mut content?)?,
            }),
        })
    }

    /// Looks for a part's content in files that are not known. The file that now has the name is
    /// not among them: one that starts as its predecessor did is still new.
    fn find_copy(
        &mut self,
        name: &Path,
        part: &mut Part,
        since: u64,
        beside: &Files,
    ) -> io::Result<()> {
        let current = beside.get(name).map(|seen| seen.identity);
        let mut candidates = self.newcomers.get(family(name)).cloned().unwrap_or_default();
        candidates.extend(beside.clone());
        // Only a copy that was made before a truncation can lack what has been read. Apart from
        // that, rotation copies a file to compress it; any other file is a log that starts alike.
        let is_truncated = part.position.identity.is_none();
        let mut best = None;
        for (path, seen) in candidates {
            let is_expected = is_truncated || content::is_gzip(&path);
            let is_related = is_expected || family(&path) == family(name);
            if self.known.contains(&seen.identity) || Some(seen.identity) == current || !is_related
            {
                continue;
            }
            let likeness = likeness(part, self.head(&path, seen)?, &path, seen)?;
            let is_recent = seen.stamp.modified >= since;
            let rank = (
                likeness,
                !content::is_gzip(&path),
                is_recent,
                std::cmp::Reverse(seen.stamp.modified),
            );
            let fits = likeness == Likeness::Same
                || likeness == Likeness::Shorter
                    && is_recent
                    && (is_truncated || is_expected && part.position.is_copy);
            if fits && best.as_ref().is_none_or(|(best, _, _)| rank > *best) {
                best = Some((rank, path, seen));
            }
        }
        match best {
            Some((_, path, seen)) => {
                self.known.insert(seen.identity);
                part.move_to_copy(&path, seen);
            }
            None => part.put(Place::Gone(self.now)),
        }
        Ok(())
    }

    /// Whether a file may be a copy of one of these parts that rotation is still making.
    fn may_be_copy<'p>(
        &mut self,
        path: &Path,
        seen: Seen,
        parts: impl Iterator<Item = &'p Part>,
    ) -> io::Result<bool> {
        if self.once || self.now - seen.touched > COPYING {
            return Ok(false);
        }
        let head = self.head(path, seen)?;
        if head.is_empty() {
            return Ok(true);
        }
        for part in parts.filter(|part| part.path().is_some()) {
            if likeness(part, head, path, seen)? != Likeness::Different {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Adds the files that had the name and lost it unseen, and then the one that has it now.
    fn extend(
        &mut self,
        chain: &mut Chain,
        current: Option<&Seen>,
        kin: &[&Part],
        beside: &Files,
        roots: &[PathBuf],
    ) -> io::Result<()> {
        let name = &*roots[0];
        // It is opened first, since one of the others may be its copy.
        let current = current.filter(|seen| !self.known.contains(&seen.identity));
        let current = current.map(|seen| Part::new(name, *seen)).transpose()?;
        let is_unseen = |(path, seen): &(&PathBuf, &Seen)| {
            let is_rotated =
                !roots.contains(path) && roots.iter().any(|root| siblings::is_rotated(path, root));
            is_rotated && chain.memory.has_missed(seen)
        };
        let mut unseen: Vec<_> = beside.iter().filter(is_unseen).collect();
        unseen.sort_by_key(|(path, seen)| siblings::order(path, seen.stamp));
        let mut is_waiting = false;
        for (path, seen) in unseen {
            if self.known.contains(&seen.identity) {
                continue;
            } else if self.may_be_copy(
                path,
                *seen,
                chain.parts.iter().chain(&current).chain(kin.iter().copied()),
            )? {
                is_waiting = true;
            } else {
                match Part::new(path, *seen) {
                    // It must not hold up the live file.
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                        self.fail(path, &error);
                        is_waiting = true;
                    }
                    part => {
                        self.adopt(chain, part?);
                        chain.sort_in(name);
                    }
                }
            }
        }
        if let Some(part) = current
            .filter(|part| part.position.identity.is_some_and(|own| !self.known.contains(&own)))
        {
            self.adopt_current(name, chain, part);
        }
        chain.memory.rotating = is_waiting;
        Ok(())
    }

    fn adopt(&mut self, chain: &mut Chain, mut part: Part) {
        part.id = chain.parts.last().map_or(0, |last| last.id + 1);
        self.known.extend(part.position.identity);
        chain.parts.push(part);
    }

    fn adopt_current(&mut self, name: &Path, chain: &mut Chain, part: Part) {
        chain.memory.link =
            name.is_symlink().then(|| name.canonicalize().ok()).flatten().map(Into::into);
        chain.memory.first = chain.memory.first.or(part.position.identity);
        self.adopt(chain, part)
    }

    fn adopt_new_names(&mut self, chains: &mut Chains) {
        if self.newcomers.is_empty() {
            return;
        }
        let mut relatives: HashMap<&Path, Vec<&Part>> = HashMap::new();
        for (name, chain) in &*chains {
            relatives.entry(family(name)).or_default().extend(&chain.parts);
        }
        let mut new = Files::new();
        for (stem, files) in std::mem::take(&mut self.newcomers) {
            for (path, seen) in files {
                let is_settled = chains
                    .get(&path)
                    .is_none_or(|chain| path != stem && missing(&chain.parts).next().is_none());
                if self.known.contains(&seen.identity)
                    || !is_settled
                    || self.unsettled.contains(&stem)
                {
                    continue;
                }
                let parts = relatives.get(&*stem).filter(|_| path != stem);
                match parts.map(|parts| self.may_be_copy(&path, seen, parts.iter().copied())) {
                    Some(Ok(true)) => {}
                    Some(Err(error)) => self.fail(&path, &error),
                    None | Some(Ok(false)) => _ = new.insert(path, seen),
                }
            }
        }
        for (path, seen) in new {
            // A file that has several names is read under the first.
            if self.known.contains(&seen.identity) {
                continue;
            }
            // The chain is made first: whatever is written after its beginning is its concern.
            let new = Chain::new(self.tail.target(&path, self.source));
            match Part::new(&path, seen) {
                Ok(part) => {
                    self.adopt_current(&path, chains.entry(path.clone()).or_insert(new), part)
                }
                Err(error) => self.fail(&path, &error),
            }
        }
    }

    /// Closes the files that are finished, and forgets the parts that cannot matter any more.
    fn prune(&self, name: &Path, chain: &mut Chain, lines: &mut Lines, changes: &mut Changes) {
        let is_present = chain.parts.iter().any(|part| part.path().is_some());
        let mut rotated = 0;
        for index in (0..chain.parts.len()).rev() {
            let part = &mut chain.parts[index];
            let is_current = part.path() == Some(name);
            let is_finished = !part.has_unread() && (is_current || !part.position.unterminated);
            if is_finished
                && part.is_quiet_for(ABANDONED)
                && (!is_current || content::budget_used() > 0.75)
            {
                part.content = None;
            }
            let is_over = match &part.position.place {
                Place::Missing => false,
                Place::Gone(since) => {
                    let is_for_good = part.position.identity.is_none()
                        || is_present
                        || self.now - since > REMEMBERED;
                    part.content.is_none() && is_for_good
                }
                Place::At(path) => {
                    let is_rotated = !is_current && !self.matched.contains_key(Path::new(path));
                    rotated += usize::from(is_rotated);
                    is_rotated && rotated > ROTATED_KEPT && is_finished && !chain.memory.rotating
                }
            };
            if is_over {
                if part.lag() > 0 {
                    tracing::warn!(
                        "{}: {} was deleted or truncated before its last {} bytes were read",
                        self.source,
                        content::shown(name),
                        part.lag()
                    );
                }
                chain.forget(name, index, lines, changes);
            }
        }
    }
}

/// The name whose rotation may give this one, or else this one itself.
fn stem(path: &Path, chains: &Chains) -> PathBuf {
    let original = siblings::originals(path).find(|name| chains.contains_key(name));
    original.unwrap_or_else(|| family(path).into())
}

fn likeness(part: &Part, head: &[u8], path: &Path, seen: Seen) -> io::Result<Likeness> {
    part.likeness(head, |at, bytes| Content::open(path, seen.identity)?.read(at, bytes))
}

fn missing(parts: &[Part]) -> impl Iterator<Item = &Part> {
    parts.iter().filter(|part| part.position.place == Place::Missing)
}
