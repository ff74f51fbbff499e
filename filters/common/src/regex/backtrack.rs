//! Runs a [`Program`], within an allowance of work.

use super::UNSET;
use super::program::{LEAD, Program, Run, Step};
use regex_automata::util::look::{Look, LookMatcher};
use weir_event::record::is_same;

/// The allowance has run out, and nothing is known about the text.
pub struct GaveUp;

/// What is left to try if the steps ahead fail.
#[derive(Clone, Copy)]
pub enum Choice {
    Branch {
        step: usize,
        at: usize,
    },
    /// The run at this step could also end anywhere from `first` to `last`.
    End {
        step: usize,
        first: usize,
        last: usize,
    },
    Unmark {
        slot: usize,
        earlier: usize,
    },
}

/// The most choices that may be open, which bounds the memory that a long text takes.
const MOST_CHOICES: usize = 1 << 14;

pub struct Search<'a> {
    pub program: &'a Program,
    pub text: &'a str,
    /// The start and end of each group.
    pub slots: &'a mut [usize],
    pub choices: &'a mut Vec<Choice>,
    /// One unit is one step, or 64 bytes of a run.
    pub allowance: isize,
}

impl Search<'_> {
    /// Looks for the first match from `at` on, and leaves its groups in the slots.
    #[inline(always)]
    pub fn find(&mut self, mut at: usize) -> Result<bool, GaveUp> {
        let (program, bytes) = (self.program, self.text.as_bytes());
        if program.needed.as_ref().is_some_and(|needed| needed.find(&bytes[at..]).is_none()) {
            return Ok(false);
        }
        if program.has_optional_groups {
            self.slots.fill(UNSET);
        }
        self.choices.clear();
        let mut run_end = 0;
        while at <= bytes.len() {
            // What follows an opening run is mostly rarer than its class, so that is found first.
            if let Some(Step::Run(run)) = program.opening_run.map(|step| &program.steps[step])
                && at >= run_end
            {
                run_end = run.next.find(true, bytes, at);
                let outside = (!run.class.bytes).find_last(&bytes[..run_end], at);
                at = outside.map_or(at, |outside| outside + 1);
            }
            if !program.is_anchored {
                at = next_start(program, bytes, at);
            } else if at > 0 || bytes.first().is_some_and(|&byte| !program.lead[0].contains(byte)) {
                break;
            }
            let mut tried = at;
            if self.text.is_char_boundary(at)
                && let Some(end) = self.attempt(at, &mut tried)?
            {
                (self.slots[0], self.slots[1]) = (at, end);
                return Ok(true);
            }
            at = tried + 1;
        }
        Ok(false)
    }

    /// The end of the match that starts here. If there is none, none starts up to `tried` either.
    #[inline(always)]
    fn attempt(&mut self, mut at: usize, tried: &mut usize) -> Result<Option<usize>, GaveUp> {
        let Search { program, text, .. } = *self;
        let (bytes, mut index) = (text.as_bytes(), 0);
        loop {
            self.allowance -= 1;
            let here = index;
            index += 1;
            match &program.steps[here] {
                Step::Literal(literal) if starts_with(&bytes[at..], literal) => {
                    at += literal.len();
                    continue;
                }
                Step::Literal(literal) => self.allowance -= (literal.len() / 16) as isize,
                Step::Run(run) => {
                    let (last, count) = run.class.run(text, at, run.most);
                    self.allowance -= ((last - at) / 64) as isize;
                    // A later start within this run could only end it in the same places.
                    if program.opening_run == Some(here) {
                        *tried = last;
                    }
                    if count >= run.least {
                        if !run.may_end_early {
                            at = last;
                            continue;
                        }
                        let first = match run.least {
                            2.. if count < last - at => run.class.run(text, at, run.least).0,
                            least => at + least,
                        };
                        if let Some(end) = self.end_run(run, here, first, last) {
                            at = end;
                            continue;
                        }
                    }
                }
                Step::Fork { first, second, starts } => {
                    index = *second;
                    if bytes.get(at).is_none_or(|&byte| starts.contains(byte)) {
                        self.choices.push(Choice::Branch { step: *second, at });
                        index = *first;
                    }
                    continue;
                }
                Step::Jump(_) if self.allowance < 0 || self.choices.len() > MOST_CHOICES => {
                    return Err(GaveUp);
                }
                Step::Jump(target) => {
                    index = *target;
                    continue;
                }
                &Step::Mark { slot, is_optional } => {
                    let earlier = std::mem::replace(&mut self.slots[slot], at);
                    if is_optional {
                        self.choices.push(Choice::Unmark { slot, earlier });
                    }
                    continue;
                }
                Step::Look(look) if holds(*look, bytes, at) => continue,
                Step::Look(_) => {}
                Step::Match => return Ok(Some(at)),
            }
            if self.allowance < 0 {
                return Err(GaveUp);
            }
            let Some(resumed) = self.back_up() else { return Ok(None) };
            (index, at) = resumed;
        }
    }

    /// The step and the place of the latest choice that is still open.
    #[inline(always)]
    fn back_up(&mut self) -> Option<(usize, usize)> {
        loop {
            match self.choices.pop()? {
                Choice::Branch { step, at } => return Some((step, at)),
                Choice::Unmark { slot, earlier } => self.slots[slot] = earlier,
                Choice::End { step, first, last } => {
                    let Step::Run(run) = &self.program.steps[step] else { unreachable!() };
                    if let Some(end) = self.end_run(run, step, first, last) {
                        return Some((step + 1, end));
                    }
                }
            }
        }
    }

    /// The best end for a run, from `first` to `last`. The others are kept as a choice.
    #[inline(never)]
    fn end_run(
        &mut self,
        run: &Run,
        step: usize,
        mut first: usize,
        mut last: usize,
    ) -> Option<usize> {
        let bytes = self.text.as_bytes();
        while first <= last {
            let before = &bytes[..bytes.len().min(last + 1)];
            let end = match run.is_greedy {
                true if last == bytes.len() => last,
                true => run.next.find_last(before, first)?,
                false => Some(run.next.find(true, before, first)).filter(|&end| end <= last)?,
            };
            let is_boundary = self.text.is_char_boundary(end);
            if !run.is_greedy {
                first = end + 1;
            } else if end > first {
                last = end - 1;
            } else {
                return is_boundary.then_some(end);
            }
            if is_boundary {
                self.choices.push(Choice::End { step, first, last });
                return Some(end);
            }
            self.allowance -= 1;
        }
        None
    }
}

/// The first place from `at` on where a match could start, which the end always is.
#[inline(always)]
fn next_start(program: &Program, bytes: &[u8], mut at: usize) -> usize {
    let [first, second, third] = &program.lead;
    let starts = |window: &[u8; 15 + LEAD]| {
        let from = |offset: usize| window[offset..].first_chunk().expect("the window is that long");
        first.among(from(0)) & second.among(from(1)) & third.among(from(2))
    };
    while let Some(window) = bytes[at..].first_chunk() {
        match starts(window) {
            0 => at += 16,
            found => return at + found.trailing_zeros() as usize,
        }
    }
    if let Some(window) = bytes.last_chunk() {
        let passed = at + window.len() - bytes.len();
        match starts(window) >> passed {
            0 => at = at.max(bytes.len() + 1 - LEAD),
            found => return at + found.trailing_zeros() as usize,
        }
    }
    first.find(true, bytes, at)
}

#[inline(always)]
fn starts_with(bytes: &[u8], literal: &[u8]) -> bool {
    bytes.get(..literal.len()).is_some_and(|start| is_same(start, literal))
}

#[inline(always)]
fn holds(look: Look, bytes: &[u8], at: usize) -> bool {
    #[inline(never)]
    fn other(look: Look, bytes: &[u8], at: usize) -> bool {
        LookMatcher::new().matches(look, bytes, at)
    }
    match look {
        Look::Start => at == 0,
        Look::End => at == bytes.len(),
        _ => other(look, bytes, at),
    }
}
