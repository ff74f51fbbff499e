//! Regexes with the syntax and the results of the `regex` crate, tuned for log lines.
//!
//! Most such regexes are literals and runs of one class, and fit a line at the first try or not at
//! all. A backtracker that scans runs with vectors does those many times faster than automata,
//! above all where groups are wanted. But others it does slowly, or in exponential time. So each
//! text earns it the work that the automata would take, and they take over while that is spent.

mod backtrack;
mod class;
mod program;

use backtrack::{Choice, GaveUp, Search};
use program::Program;
use regex_syntax::hir::{Class, Hir, HirKind};
use std::ops::Range;
use std::str::FromStr;

/// In the slots of a group that has no part in the match.
const UNSET: usize = usize::MAX;
/// Up to this [`weight`], the crate's limit on size cannot refuse a regex.
const SURELY_SMALL: usize = 8000;
/// The most of its allowance that the backtracker can save up for a hard text.
const MOST_SAVED: isize = 4096;
/// After it has given up on a text, it sits out this many like it.
const PENALTY: isize = 16;

pub struct Regex {
    pattern: String,
    /// Of each group, the whole match being the first.
    names: Vec<Option<String>>,
    program: Option<Program>,
    /// In the units of [`Search::allowance`].
    allowance: isize,
    choices: Vec<Choice>,
    slots: Vec<usize>,
    /// Built when first needed, since that takes milliseconds and megabytes.
    automata: Option<Automata>,
}

struct Automata {
    regex: regex::Regex,
    locations: regex::CaptureLocations,
}

impl Automata {
    fn new(pattern: &str) -> Result<Automata, regex::Error> {
        let regex = regex::Regex::new(pattern)?;
        Ok(Automata { locations: regex.capture_locations(), regex })
    }
}

/// What a caller wants to know about a match.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Presence,
    Bounds,
    Groups,
}

/// About what the automata take to pass over a text once.
fn one_pass(len: usize) -> isize {
    10 + (len / 8).min(1 << 24) as isize
}

/// The groups of one match.
#[derive(Clone, Copy)]
pub struct Groups<'a>(&'a [usize]);

impl Groups<'_> {
    #[inline]
    pub fn whole(self) -> Range<usize> {
        self.0[0]..self.0[1]
    }

    /// Where a group lies, if it has a part in the match. This needs [`Detail::Groups`].
    #[inline]
    pub fn get(self, index: usize) -> Option<Range<usize>> {
        let &[start, end] = self.0.as_chunks().0.get(index)?;
        (start != UNSET).then_some(start..end)
    }
}

impl FromStr for Regex {
    type Err = regex::Error;

    fn from_str(pattern: &str) -> Result<Regex, regex::Error> {
        let hir = regex_syntax::parse(pattern);
        let hir = hir.map_err(|error| regex::Error::Syntax(error.to_string()))?;
        let mut names = vec![None];
        add_names(&hir, &mut names);
        Ok(Regex {
            automata: (weight(&hir) > SURELY_SMALL).then(|| Automata::new(pattern)).transpose()?,
            program: Program::new(&hir),
            pattern: pattern.into(),
            allowance: MOST_SAVED,
            choices: Vec::new(),
            slots: vec![UNSET; 2 * names.len()],
            names,
        })
    }
}

fn add_names(hir: &Hir, names: &mut Vec<Option<String>>) {
    if let HirKind::Capture(group) = hir.kind() {
        names.resize(names.len().max(group.index as usize + 1), None);
        names[group.index as usize] = group.name.as_deref().map(str::to_owned);
    }
    hir.kind().subs().iter().for_each(|sub| add_names(sub, names));
}

/// How many bytes, ranges and operators it has, with repetitions written out.
fn weight(hir: &Hir) -> usize {
    let inner = hir.kind().subs().iter().map(weight).fold(1, usize::saturating_add);
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => 1 + class.ranges().len(),
        HirKind::Class(Class::Bytes(class)) => 1 + class.ranges().len(),
        HirKind::Repetition(it) => inner.saturating_mul(it.max.unwrap_or(it.min).max(1) as usize),
        _ => inner,
    }
}

impl Regex {
    /// The name of each group, the whole match being the first.
    pub fn names(&self) -> &[Option<String>] {
        &self.names
    }

    #[inline]
    pub fn is_match(&mut self, text: &str) -> bool {
        self.earn(text);
        self.search(text, 0, Detail::Presence)
    }

    /// The groups of the first match.
    #[inline]
    pub fn groups(&mut self, text: &str) -> Option<Groups<'_>> {
        self.earn(text);
        self.search(text, 0, Detail::Groups).then_some(Groups(&self.slots))
    }

    /// Visits each match. `detail` is at least [`Detail::Bounds`].
    #[inline]
    pub fn for_each(&mut self, text: &str, detail: Detail, mut visit: impl FnMut(Groups)) {
        self.earn(text);
        let (mut at, mut last_end) = (0, None);
        while at <= text.len() && self.search(text, at, detail) {
            let whole = Groups(&self.slots).whole();
            // An empty match does not count where another has ended.
            if last_end.replace(whole.end) == Some(whole.end) {
                at += text[at..].chars().next().map_or(1, char::len_utf8);
                continue;
            }
            visit(Groups(&self.slots));
            at = whole.end;
        }
    }

    #[inline]
    fn earn(&mut self, text: &str) {
        self.allowance = self.allowance.min(MOST_SAVED) + one_pass(text.len());
    }

    #[inline(never)]
    fn search(&mut self, text: &str, at: usize, detail: Detail) -> bool {
        let found = self.backtrack(text, at);
        let found = found.unwrap_or_else(|| self.search_by_automata(text, at, detail));
        if found && detail != Detail::Presence {
            // They go over a match again for its start, and several times as slowly for its groups.
            let passes = if detail == Detail::Groups { 8 } else { 1 };
            let earned = passes * one_pass(Groups(&self.slots).whole().len());
            self.allowance = self.allowance.saturating_add(earned);
        }
        found
    }

    #[inline(always)]
    fn backtrack(&mut self, text: &str, at: usize) -> Option<bool> {
        let program = self.program.as_ref().filter(|_| self.allowance > 0)?;
        let Regex { slots, choices, allowance, .. } = self;
        let mut search = Search { program, text, slots, choices, allowance: *allowance };
        let found = search.find(at);
        *allowance = match found {
            Ok(_) => search.allowance,
            Err(GaveUp) => -PENALTY * one_pass(text.len()),
        };
        found.ok()
    }

    #[inline(never)]
    fn search_by_automata(&mut self, text: &str, at: usize, detail: Detail) -> bool {
        let build = || Automata::new(&self.pattern).expect("it is valid, and small");
        let Automata { regex, locations } = self.automata.get_or_insert_with(build);
        let slots = self.slots.as_chunks_mut().0;
        match detail {
            Detail::Presence => regex.is_match_at(text, at),
            Detail::Bounds => regex
                .find_at(text, at)
                .map(|found| slots[0] = [found.start(), found.end()])
                .is_some(),
            Detail::Groups => {
                let found = regex.captures_read_at(locations, text, at).is_some();
                for (index, slots) in slots.iter_mut().enumerate() {
                    *slots = locations.get(index).map_or([UNSET; 2], Into::into);
                }
                found
            }
        }
    }
}
