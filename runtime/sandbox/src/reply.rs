//! Checks what a module returned, before anyone else reads it.

use crate::bindings::exports::weir::plugin::filtering::Reply;
use crate::bindings::weir::plugin::types::{self, BatchResult};
use weir_event::{Batch, Label, Limits, text};

/// What a batch or a refusal costs in memory beyond its bytes, so that many small ones are bounded too.
pub const OVERHEAD: usize = 512;
const LONGEST_REASON: usize = 2048;
const NO_SUCH_EVENT: &str = "it names an event that was not in the call, or names one twice";
pub const TOO_LARGE: &str = "it is larger than a quarter of the module's memory";

/// A module's own words on why something is not done, fit for a log or a terminal.
pub fn reason(words: &str) -> String {
    text::printable(&text::shortened(words, LONGEST_REASON)).into_owned()
}

/// An event that a module does not pass on or deliver, as it was before the module.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub event: Batch,
    /// Whether that was on purpose, as opposed to a failure.
    pub rejected: bool,
    pub reason: String,
}

/// What a module made of some events.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub passed: Vec<Batch>,
    pub refused: Vec<Refusal>,
    /// What this counts for against the bound on a step's output.
    pub(crate) size: usize,
}

impl Outcome {
    pub(crate) fn append(&mut self, mut more: Outcome) {
        self.passed.append(&mut more.passed);
        self.refused.append(&mut more.refused);
        self.size += more.size;
    }

    /// Entries that equal the batch that the module was `given` are known to be valid.
    fn pass(
        &mut self,
        label: Label,
        entries: Vec<u8>,
        given: Option<&Batch>,
        limits: Limits,
        room: usize,
    ) -> Result<(), String> {
        self.size += OVERHEAD + label.tag.len() + entries.len();
        if self.size > room {
            return Err(TOO_LARGE.into());
        }
        let batch = match given.filter(|given| *given.bytes() == entries).cloned() {
            Some(mut unchanged) => {
                unchanged.label = label;
                unchanged
            }
            None => Batch::validate(label, entries.into(), limits)
                .map_err(|invalid| invalid.to_string())?,
        };
        self.passed.extend(Some(batch).filter(|batch| !batch.is_empty()));
        Ok(())
    }

    pub(crate) fn of_program(passed: Vec<Batch>, room: usize) -> Result<Outcome, String> {
        let size = passed.iter().map(|batch| OVERHEAD + batch.bytes().len()).sum();
        (size <= room)
            .then_some(Outcome { passed, refused: Vec::new(), size })
            .ok_or(TOO_LARGE.into())
    }

    /// The events of a tick or a poll, which get this label with their own tags.
    pub(crate) fn of_emitted(
        batches: Vec<BatchResult>,
        label: &Label,
        limits: Limits,
        room: usize,
    ) -> Result<Outcome, String> {
        let mut outcome = Outcome::default();
        for batch in batches {
            outcome.pass(
                Label { tag: batch.tag.parse()?, ..label.clone() },
                batch.entries,
                None,
                limits,
                room,
            )?;
        }
        Ok(outcome)
    }

    pub(crate) fn of_call(
        reply: Reply,
        input: &[Batch],
        limits: Limits,
        room: usize,
    ) -> Result<Outcome, String> {
        let mut outcome = Outcome::default();
        for passed in reply.passed {
            let given = input.get(passed.batch as usize).ok_or(NO_SUCH_EVENT)?;
            let Label { tag, origin, trail } = &given.label;
            let tag = passed.tag.map_or_else(|| Ok(tag.clone()), |tag| tag.parse())?;
            let label = Label { tag, origin: origin.clone(), trail: trail.clone() };
            outcome.pass(label, passed.entries, Some(given), limits, room)?;
        }
        outcome.refused = Outcome::of_refusals(reply.rejected, reply.failed, input)?.refused;
        Ok(outcome)
    }

    pub(crate) fn of_refusals(
        rejected: Vec<types::Refusal>,
        failed: Vec<types::Refusal>,
        input: &[Batch],
    ) -> Result<Outcome, String> {
        let mut outcome = Outcome::default();
        let rejected = rejected.into_iter().map(|refusal| (refusal, true));
        let mut refusals: Vec<_> =
            rejected.chain(failed.into_iter().map(|refusal| (refusal, false))).collect();
        refusals.sort_by_key(|(refusal, _)| (refusal.batch, refusal.event));
        for same_batch in refusals.chunk_by(|(a, _), (b, _)| a.batch == b.batch) {
            let mut events = (0..)
                .zip(input.get(same_batch[0].0.batch as usize).ok_or(NO_SUCH_EVENT)?.singles());
            for (refusal, rejected) in same_batch {
                let (_, event) =
                    events.find(|(index, _)| *index == refusal.event).ok_or(NO_SUCH_EVENT)?;
                let reason = text::shortened(&refusal.reason, LONGEST_REASON).into_owned();
                outcome.refused.push(Refusal { event, rejected: *rejected, reason });
            }
        }
        Ok(outcome)
    }
}
