//! From lines and msgpack to tagged batches and dead letters, for every source.

use crate::Intake;
use std::sync::Arc;
use weir_event::format::{Context, Parser, Unparsed};
use weir_event::forward::Refusal;
use weir_event::msgpack::{Bad, Values};
use weir_event::record::Encode;
use weir_event::record::write::Binary;
use weir_event::{
    Batch, Builder, Destination, Invalid, Label, Limits, Origin, Tag, Template, Time, text,
};
use weir_store::Stage;
use weir_store::letters::{Failure, Kind};

/// How much of a line that is past the limit its dead letter keeps.
const KEPT_START: usize = 1024;
/// Long input is handed over in parts of about this size.
const PART: usize = 256 << 10;
/// Roughly the memory that a dead letter takes on its way, beyond its event and its reason.
const LETTER_OVERHEAD: usize = 512;

/// How the events of one file or sender are labelled.
pub struct Stream {
    /// With a template, its tag is what that gives for no fields. Dead letters have it.
    label: Label,
    template: Option<Template>,
}

impl Stream {
    /// `tag` must be a valid template.
    pub fn new(tag: &str, source: &str, place: String) -> Stream {
        let mut template: Template = tag.parse().expect("the tag has been checked");
        let mut text = String::new();
        template.render(("", Time::now()), |_| None, Destination::Text, &mut text);
        let label =
            Label::new(Tag::lossy(&text), Arc::new(Origin { source: source.into(), place }));
        Stream { label, template: template.literal().is_none().then_some(template) }
    }

    pub fn labelled(label: Label) -> Stream {
        Stream { label, template: None }
    }

    /// Where a sender's input is from, for the reason of a dead letter.
    pub fn whence(&self) -> String {
        format!("from {}", self.place())
    }

    /// The file or the peer.
    pub fn place(&self) -> &str {
        &self.label.origin.place
    }
}

/// A dead letter of one field.
fn failure(label: &Label, key: &str, value: impl Encode, kind: Kind, reason: String) -> Failure {
    let mut builder = Builder::new(Limits::WIDEST);
    let mut draft = builder.draft();
    draft.field(key, value);
    draft.finish(Time::now()).expect("input is within the widest limits");
    Failure { events: builder.finish(label.clone()), kind, reason }
}

/// The dead letter for msgpack that gave no event.
pub fn msgpack_failure(label: &Label, bad: Bad, whence: &str) -> Failure {
    let is_cut =
        bad.fault == Invalid::TooLarge.into() || bad.bytes.len() > Limits::WIDEST.event_size;
    bytes_failure(
        label,
        bad.bytes,
        is_cut.then_some(Kind::TooLarge),
        &bad.fault.to_string(),
        whence,
    )
}

/// With a kind, only the start of the bytes is kept.
fn bytes_failure(
    label: &Label,
    bytes: &[u8],
    cut: Option<Kind>,
    why: &str,
    whence: &str,
) -> Failure {
    let kept = if cut.is_some() { &bytes[..bytes.len().min(KEPT_START)] } else { bytes };
    let note = if kept.len() < bytes.len() { ", and only its start is kept" } else { "" };
    let reason = format!("{why}{note} ({whence})");
    failure(label, "msgpack", Binary(kept), cut.unwrap_or(Kind::Unparsed), reason)
}

/// Gathers an [`Intake`]. One stream's lines must be [ended](Collector::end) before another's.
pub struct Collector {
    parser: Parser,
    builder: Builder,
    tag: String,
    missing_fields: u64,
    intake: Intake,
    size: usize,
}

impl Collector {
    pub fn new(parser: Parser, limits: Limits) -> Collector {
        let (tag, intake) = Default::default();
        Collector { parser, builder: Builder::new(limits), tag, missing_fields: 0, intake, size: 0 }
    }

    /// Makes room for the events of that many bytes of text.
    pub fn expect(&mut self, bytes: usize) {
        self.builder.reserve(bytes + bytes / 4);
    }

    /// Makes room for the next part of that many bytes of input.
    pub fn expect_part(&mut self, bytes: usize) {
        self.expect(bytes.min(PART));
    }

    /// Whether it should be handed over before more is added.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.size() >= PART
    }

    /// The events that have not been ended. Those added here get no tag from a template.
    #[inline]
    pub fn builder(&mut self) -> &mut Builder {
        &mut self.builder
    }

    pub fn failures(&self) -> &[Failure] {
        &self.intake.failures
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        self.size + self.builder.size()
    }

    /// Adds a line's event, unless the line is blank. After an error it adds nothing.
    #[inline]
    pub fn line(
        &mut self,
        stream: &mut Stream,
        line: &str,
        context: Context,
    ) -> Result<(), Unparsed> {
        if line.trim_ascii_start().is_empty() {
            return Ok(());
        }
        self.parser.parse(line, context, &mut self.builder)?;
        self.tag_last(stream);
        Ok(())
    }

    /// Adds the event or the dead letter of the next value, and says whether there was one.
    pub fn value(&mut self, stream: &mut Stream, values: &mut Values, now: Time) -> bool {
        let before = self.builder.len();
        match values.read(now, |record| self.parser.time_of(record, now), &mut self.builder) {
            None => return false,
            Some(Err(bad)) => self.bad(stream, bad),
            Some(Ok(())) if self.builder.len() > before => self.tag_last(stream),
            Some(Ok(())) => {}
        }
        true
    }

    #[inline]
    fn tag_last(&mut self, stream: &mut Stream) {
        if let Some(template) = &mut stream.template {
            let entry = self.builder.last().expect("one was just added");
            self.tag.clear();
            let field = |path: &_| entry.record().raw_at(path);
            self.missing_fields +=
                template.render(("", entry.time), field, Destination::Text, &mut self.tag);
            self.builder.tag_last(&self.tag, &stream.label);
        }
    }

    /// Adds a dead letter for a line that gave no event. `whence` says where the line is.
    #[cold]
    pub fn unparsed(&mut self, stream: &Stream, line: &str, error: Unparsed, whence: &str) {
        match error {
            Unparsed::Limit(Invalid::TooLarge) => {
                self.too_large(stream, line, "max-event-size", whence)
            }
            error => self.fail(stream, line, Kind::Unparsed, format!("{error} ({whence})")),
        }
    }

    /// Adds a dead letter for a line that is past the limit of this option.
    #[cold]
    pub fn too_large(&mut self, stream: &Stream, start: &str, option: &str, whence: &str) {
        let reason =
            format!("the line is larger than {option}, and only its start is kept ({whence})");
        self.fail(stream, &text::shortened(start, KEPT_START), Kind::TooLarge, reason);
    }

    pub fn fail(&mut self, stream: &Stream, line: &str, kind: Kind, reason: String) {
        self.add_failure(failure(&stream.label, "message", line, kind, reason));
    }

    /// Adds a dead letter for msgpack that gave no event.
    #[cold]
    pub fn bad(&mut self, stream: &Stream, bad: Bad) {
        self.add_failure(msgpack_failure(&stream.label, bad, &stream.whence()));
    }

    /// Adds a dead letter for a Forward message, with all of its bytes or only their start.
    pub fn unreadable(&mut self, stream: &Stream, bytes: &[u8], whole: bool, refusal: Refusal) {
        let cut = match refusal {
            Refusal::TooLarge => Some(Kind::TooLarge),
            _ => (!whole || bytes.len() > Limits::WIDEST.event_size).then_some(Kind::Unparsed),
        };
        let (why, whence) = (refusal.to_string(), stream.whence());
        self.add_failure(bytes_failure(&stream.label, bytes, cut, &why, &whence));
    }

    /// Ends a run of one stream's events by making dead letters of them.
    pub fn reject(&mut self, stream: &Stream, why: &str) {
        if !self.builder.is_empty() {
            let events = self.builder.finish(stream.label.clone());
            let reason = format!("{why} ({})", stream.whence());
            self.add_failure(Failure { events, kind: Kind::Rejected, reason });
        }
    }

    fn add_failure(&mut self, failure: Failure) {
        self.size += failure.events.bytes().len() + failure.reason.len() + LETTER_OVERHEAD;
        self.intake.failures.push(failure);
    }

    /// Ends a run of one stream's lines.
    pub fn end(&mut self, stream: &Stream) {
        self.size += self.builder.size();
        match stream.template {
            _ if self.builder.is_empty() => {}
            Some(_) => self.builder.finish_cut(&mut self.intake.batches),
            None => self.intake.batches.push(self.builder.finish(stream.label.clone())),
        }
    }

    /// Takes all that has been ended, and counts it.
    pub fn take(&mut self, stage: &Stage) -> Intake {
        self.size = 0;
        self.builder = Builder::new(self.builder.limits());
        let failed: usize = self.intake.failures.iter().map(|failure| failure.events.len()).sum();
        stage.counts.lock().events_in += Batch::count(&self.intake.batches) + failed as u64;
        stage.note("missing_fields", std::mem::take(&mut self.missing_fields));
        let times = std::mem::take(&mut self.parser.unreadable_times);
        if stage.note("unreadable_times", times.count) {
            let (id, example) = (&stage.id, text::printable(&times.example));
            tracing::warn!(
                "{id}: cannot read the time `{example}`, so such events get the clock's. Set `time-format`"
            );
        }
        std::mem::take(&mut self.intake)
    }
}
