//! Dead letters. Each stage keeps its own in a queue, where a letter is an event of its own that
//! holds the failed event whole.

use crate::{Mark, Queue, Reader, Step};
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, Ordering};
use weir_event::record::write::Binary;
use weir_event::{Batch, Builder, Entry, Limits, Time, Value, text};

const LONGEST_REASON: usize = 2048;
const CHUNK: usize = 512 << 10;

/// Why an event became a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The source could not parse it.
    Unparsed,
    /// It is past the size limit, and only its start is kept.
    TooLarge,
    /// It fits no block.
    Unmatched,
    /// A filter refused it on purpose.
    Rejected,
    /// A filter reported an error on it, trapped, ran out of time, or gave a bad reply.
    Failed,
    /// An output will never take it.
    Refused,
    /// It was rerouted too often.
    Looped,
    /// Its tag left its tenant's pattern.
    Escaped,
}

const KINDS: [(Kind, &str); 8] = [
    (Kind::Unparsed, "unparsed"),
    (Kind::TooLarge, "too-large"),
    (Kind::Unmatched, "unmatched"),
    (Kind::Rejected, "rejected"),
    (Kind::Failed, "failed"),
    (Kind::Refused, "refused"),
    (Kind::Looped, "looped"),
    (Kind::Escaped, "escaped"),
];

impl Kind {
    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }
}

impl std::str::FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Kind, String> {
        let found = KINDS.iter().find(|(_, known)| *known == name).map(|(kind, _)| *kind);
        found.ok_or_else(|| format!("the kinds are: {}", KINDS.map(|(_, name)| name).join(", ")))
    }
}

/// Events that go no further, as they were when they came to the stage.
#[derive(Clone, Debug)]
pub struct Failure {
    pub events: Batch,
    pub kind: Kind,
    pub reason: String,
}

impl Failure {
    /// A letter for each of the events, to append to the stage's queue.
    pub fn letters(&self) -> Batch {
        // Ids follow the clock, so that they differ from those of earlier runs.
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let now = Time::now();
        NEXT_ID.fetch_max(now.nanos(), Ordering::Relaxed);
        let first_id = NEXT_ID.fetch_add(self.events.len() as u64, Ordering::Relaxed);
        let reason = text::shortened(&self.reason, LONGEST_REASON);
        let mut builder = Builder::new(Limits::WIDEST);
        for (id, entry) in (first_id..).zip(self.events.entries()) {
            let mut draft = builder.draft();
            draft.field("id", id);
            draft.field("kind", self.kind.name());
            draft.field("reason", &reason);
            draft.field("event", Binary(entry.bytes()));
            draft.finish(now).expect("an event is far within the widest limits");
        }
        builder.finish(self.events.label.clone())
    }
}

/// A dead letter, read back.
pub struct Letter<'a> {
    pub id: u64,
    pub kind: Kind,
    pub reason: &'a str,
    pub failed_at: Time,
    /// The one event, with its label.
    pub event: Batch,
}

impl<'a> Letter<'a> {
    fn decode(batch: &Batch, entry: Entry<'a>) -> Option<Letter<'a>> {
        let record = entry.record();
        let Value::Bin(event) = record.get("event")? else { return None };
        Some(Letter {
            id: record.get("id")?.as_int()? as u64,
            kind: record.get("kind")?.as_str()?.parse().ok()?,
            reason: record.get("reason")?.as_str()?,
            failed_at: entry.time,
            event: Batch::validate(
                batch.label.clone(),
                batch.bytes().slice_ref(event),
                Limits::WIDEST,
            )
            .ok()?,
        })
    }

    /// The letters in a batch of a stage's queue.
    pub fn all(batch: &'a Batch) -> impl Iterator<Item = Letter<'a>> {
        batch.entries().filter_map(|entry| Letter::decode(batch, entry))
    }
}

/// Reads the batches that a queue holds now, and none that come later.
pub struct Scan {
    reader: Reader,
    end: Mark,
}

impl Scan {
    pub fn new(queue: &Queue) -> Scan {
        Scan { reader: queue.reader(), end: queue.end() }
    }

    /// More batches, and the mark after them.
    pub async fn next(&mut self) -> Option<(Vec<Batch>, Mark)> {
        if self.reader.cursor() >= self.end {
            return None;
        }
        let mut chunk = self.reader.read(CHUNK).await?;
        let count = chunk.starts.partition_point(|start| *start < self.end);
        chunk.batches.truncate(count);
        Some((chunk.batches, chunk.starts.get(count).copied().unwrap_or(chunk.end)))
    }
}

/// Takes the chosen letters out of a stage's queue, into `target` if there is one, and counts
/// them. The others go round to the queue's end, so each step leaves every letter in one place.
pub async fn sweep(queue: &Queue, chosen: impl Fn(&Letter) -> bool, target: Option<&Queue>) -> u64 {
    let turn = queue.turn().await;
    let mut look = Scan::new(queue);
    loop {
        match look.next().await {
            None => return 0,
            Some((batches, _))
                if batches.iter().flat_map(Letter::all).any(|letter| chosen(&letter)) =>
            {
                break;
            }
            Some(_) => {}
        }
    }
    let (mut scan, mut count) = (Scan::new(queue), 0);
    while let Some((batches, end)) = scan.next().await {
        let mut step = Step::overtaking();
        for batch in &batches {
            let (mut taken, mut kept) =
                (Builder::new(Limits::WIDEST), Builder::new(Limits::WIDEST));
            for entry in batch.entries() {
                let is_chosen = Letter::decode(batch, entry).is_some_and(|letter| chosen(&letter));
                if is_chosen { &mut taken } else { &mut kept }.push(entry);
            }
            count += taken.len() as u64;
            step.append(taken.finish(batch.label.clone()), target);
            step.append(kept.finish(batch.label.clone()), [queue]);
        }
        step.acknowledge(queue, end);
        turn.commit(step).await;
        if target.is_some() {
            queue.store().room().await;
        }
    }
    count
}

/// Removes the batches at the queue's head whose letters all failed before `limit`.
pub async fn expire(queue: &Queue, limit: Time) -> u64 {
    let turn = queue.turn().await;
    let (mut reader, mut count) = (queue.reader(), 0);
    while let Some(chunk) = reader.read(CHUNK).await {
        let expired = chunk
            .batches
            .iter()
            .take_while(|batch| batch.entries().all(|letter| letter.time < limit))
            .count();
        count += chunk.batches[..expired].iter().map(Batch::len).sum::<usize>() as u64;
        let head = chunk.starts.get(expired).copied().unwrap_or(chunk.end);
        if head > queue.head() {
            let mut step = Step::overtaking();
            step.acknowledge(queue, head);
            turn.commit(step).await;
        }
        if expired < chunk.batches.len() {
            break;
        }
    }
    count
}
