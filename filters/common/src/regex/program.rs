//! A regex as steps for the backtracker, with what is known in advance about its matches.

use super::class::Class;
use crate::ByteSet;
use memchr::memmem::Finder;
use regex_automata::util::look::Look;
use regex_syntax::hir::{self, Hir, HirKind, Repetition};

/// A longer regex is left to the automata, which try all its branches at once.
const MOST_STEPS: usize = 400;
/// How many of a match's first bytes are tested in the search for its start.
pub const LEAD: usize = 3;

#[repr(u8)]
pub enum Step {
    Literal(Box<[u8]>),
    Run(Run),
    /// Goes on at `first`, if the next byte is one that can start it, and failing that at `second`.
    Fork {
        first: usize,
        second: usize,
        starts: ByteSet,
    },
    Jump(usize),
    /// Notes one end of a group. If a match can do without the group, that may have to be undone.
    Mark {
        slot: usize,
        is_optional: bool,
    },
    Look(Look),
    Match,
}

/// One class, repeated.
pub struct Run {
    pub class: Class,
    pub least: usize,
    pub most: usize,
    pub is_greedy: bool,
    /// The bytes that the rest of a match can start with.
    pub next: ByteSet,
    /// Whether the rest of a match could start inside the longest run.
    pub may_end_early: bool,
}

pub struct Program {
    pub steps: Vec<Step>,
    /// Whether it can only match at the start of a text.
    pub is_anchored: bool,
    pub has_optional_groups: bool,
    /// The bytes that can stand at each of the first places of a match.
    pub lead: [ByteSet; LEAD],
    /// Text that every match has, past its start.
    pub needed: Option<Finder<'static>>,
    /// The step of a run with no limit that every match starts with.
    pub opening_run: Option<usize>,
}

impl Program {
    /// `None` for a regex that is too long, or that repeats what can be empty. There a
    /// backtracker's groups could differ from those of the automata.
    pub fn new(hir: &Hir) -> Option<Program> {
        let mut steps = Vec::new();
        add(hir, false, &mut steps)?;
        steps.push(Step::Match);
        for index in 0..steps.len() {
            let from = match steps[index] {
                Step::Run(_) => index + 1,
                Step::Fork { first, .. } => first,
                _ => continue,
            };
            let bytes = bytes_at(&steps, from, 0);
            let is_last =
                steps[from..].iter().all(|step| matches!(step, Step::Mark { .. } | Step::Match));
            match &mut steps[index] {
                Step::Run(run) => {
                    run.next = bytes;
                    run.may_end_early = run.least < run.most
                        && run.class.bytes.overlaps(bytes)
                        && !(is_last && run.is_greedy);
                }
                Step::Fork { starts, .. } => *starts = bytes,
                _ => {}
            }
        }
        let is_anchored = hir.properties().look_set_prefix().contains(hir::Look::Start);
        let first = steps.iter().position(|step| !matches!(step, Step::Mark { .. }))?;
        let is_open = matches!(steps[first], Step::Run(Run { most: usize::MAX, .. }));
        let needed = match steps[first] {
            Step::Literal(_) => None,
            _ => longest_literal(hir).filter(|_| !is_anchored),
        };
        Some(Program {
            is_anchored,
            has_optional_groups: (steps.iter())
                .any(|step| matches!(step, Step::Mark { is_optional: true, .. })),
            lead: std::array::from_fn(|offset| bytes_at(&steps, 0, offset)),
            needed: needed.map(|text| Finder::new(text).into_owned()),
            opening_run: is_open.then_some(first),
            steps,
        })
    }
}

fn add(hir: &Hir, is_optional: bool, steps: &mut Vec<Step>) -> Option<()> {
    match hir.kind() {
        HirKind::Empty => {}
        HirKind::Literal(literal) => steps.push(Step::Literal(literal.0.clone())),
        HirKind::Class(_) => steps.push(run(&as_class(hir)?, 1, Some(1), true)),
        // This one can hold inside a character, which the automata have rules of their own for.
        HirKind::Look(hir::Look::WordAsciiNegate) => return None,
        HirKind::Look(look) => steps.push(Step::Look(Look::from_repr(look.as_repr())?)),
        HirKind::Repetition(repetition) => repeat(repetition, steps)?,
        HirKind::Capture(group) => {
            let slot = 2 * group.index as usize;
            steps.push(Step::Mark { slot, is_optional });
            add(&group.sub, is_optional, steps)?;
            steps.push(Step::Mark { slot: slot + 1, is_optional });
        }
        HirKind::Concat(parts) => {
            parts.iter().try_for_each(|part| add(part, is_optional, steps))?
        }
        HirKind::Alternation(branches) => {
            let (last, others) = branches.split_last()?;
            let mut jumps = Vec::new();
            for branch in others {
                let start = hole(steps);
                add(branch, true, steps)?;
                jumps.push(hole(steps));
                steps[start] = fork(start + 1, steps.len(), true);
            }
            add(last, true, steps)?;
            for jump in jumps {
                steps[jump] = Step::Jump(steps.len());
            }
        }
    }
    (steps.len() <= MOST_STEPS).then_some(())
}

fn repeat(repetition: &Repetition, steps: &mut Vec<Step>) -> Option<()> {
    let &Repetition { min, max, greedy, ref sub } = repetition;
    if let Some(class) = as_class(sub) {
        steps.push(run(&class, min, max, greedy));
        return Some(());
    }
    if sub.properties().minimum_len()? == 0 && max != Some(1) {
        return None;
    }
    (0..min).try_for_each(|_| add(sub, true, steps))?;
    let mut starts = Vec::new();
    for _ in 0..max.map_or(1, |max| max - min) {
        starts.push(hole(steps));
        add(sub, true, steps)?;
    }
    if max.is_none() {
        steps.push(Step::Jump(starts[0]));
    }
    for start in starts {
        steps[start] = fork(start + 1, steps.len(), greedy);
    }
    Some(())
}

/// The place of a step that is not known yet.
fn hole(steps: &mut Vec<Step>) -> usize {
    steps.push(Step::Match);
    steps.len() - 1
}

fn fork(inside: usize, past: usize, prefers_inside: bool) -> Step {
    let (first, second) = if prefers_inside { (inside, past) } else { (past, inside) };
    Step::Fork { first, second, starts: ByteSet::ALL }
}

fn run(class: &hir::ClassUnicode, least: u32, most: Option<u32>, is_greedy: bool) -> Step {
    Step::Run(Run {
        class: Class::new(class, least > 1 || most.is_some()),
        least: least as usize,
        most: most.map_or(usize::MAX, |most| most as usize),
        is_greedy,
        next: ByteSet::ALL,
        may_end_early: true,
    })
}

/// What matches exactly one character.
fn as_class(hir: &Hir) -> Option<hir::ClassUnicode> {
    match hir.kind() {
        HirKind::Class(hir::Class::Unicode(class)) => Some(class.clone()),
        HirKind::Class(hir::Class::Bytes(class)) => class.to_unicode_class(),
        HirKind::Literal(literal) => {
            let only = str::from_utf8(&literal.0).ok()?.parse().ok()?;
            Some(hir::ClassUnicode::new([hir::ClassUnicodeRange::new(only, only)]))
        }
        _ => None,
    }
}

fn longest_literal(hir: &Hir) -> Option<&[u8]> {
    match hir.kind() {
        HirKind::Literal(literal) => Some(&literal.0),
        HirKind::Capture(group) => longest_literal(&group.sub),
        HirKind::Concat(parts) => {
            parts.iter().filter_map(longest_literal).max_by_key(|it| it.len())
        }
        _ => None,
    }
}

/// At least the bytes that a text can have `offset` places after where it fits the steps from this
/// one on. It may also have ended before that.
fn bytes_at(steps: &[Step], index: usize, offset: usize) -> ByteSet {
    let (mut bytes, mut open) = (ByteSet::default(), vec![(index, offset)]);
    let mut seen = vec![[false; LEAD]; steps.len()];
    while let Some((index, offset)) = open.pop() {
        if std::mem::replace(&mut seen[index][offset], true) {
            continue;
        }
        match &steps[index] {
            Step::Literal(text) => match text.get(offset) {
                Some(&byte) => bytes |= [byte].into_iter().collect(),
                None => open.push((index + 1, offset - text.len())),
            },
            Step::Run(run) => {
                let longest = run.most.saturating_mul(run.class.widest());
                if offset < longest {
                    bytes |= run.class.bytes;
                }
                open.extend((run.least..=longest.min(offset)).map(|len| (index + 1, offset - len)));
            }
            Step::Fork { first, second, .. } => open.extend([(*first, offset), (*second, offset)]),
            Step::Jump(target) => open.push((*target, offset)),
            Step::Look(Look::End) => {}
            Step::Mark { .. } | Step::Look(_) => open.push((index + 1, offset)),
            Step::Match => return ByteSet::ALL,
        }
    }
    bytes
}
