//! Finds out what rotation has done to a name: where its files went, and which came after them.

use super::{Scan, missing, stem};
use crate::tail::chain::{Chain, Chains};
use crate::tail::content::{self, Content, Identity, Seen};
use crate::tail::part::{self, Likeness, Part, Place};
use crate::tail::siblings::{self, Files, Search, family};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A new file that looks like a copy of a known one is left alone until it has rested this many
/// seconds. Rotation will by then have truncated or deleted the original.
const COPYING: i64 = 30;

impl Scan<'_> {
    /// Finds the missing parts of the chains that are rotating, and then their new ones.
    pub(super) fn settle(&mut self, chains: &mut Chains) {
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
    pub(super) fn may_be_copy<'p>(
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
}

fn likeness(part: &Part, head: &[u8], path: &Path, seen: Seen) -> io::Result<Likeness> {
    part.likeness(head, |at, bytes| Content::open(path, seen.identity)?.read(at, bytes))
}
