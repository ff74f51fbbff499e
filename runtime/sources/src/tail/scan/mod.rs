//! Finds new files, changes and signs of a [`rotation`], and forgets the files that are over.

mod rotation;

use super::Tail;
use super::chain::{ABANDONED, Chain, Chains, Changes};
use super::content::{self, Identity, Seen};
use super::lines::Lines;
use super::part::{Part, Place};
use super::siblings::{self, Files, family};
use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use weir_event::Time;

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

fn missing(parts: &[Part]) -> impl Iterator<Item = &Part> {
    parts.iter().filter(|part| part.position.place == Place::Missing)
}
