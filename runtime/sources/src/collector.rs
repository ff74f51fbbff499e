//! From lines to tagged batches and dead letters, for every source that reads text.

use crate::Intake;
use std::sync::Arc;
use weir_config::Options;
use weir_event::format::{Context, Parser, Unparsed};
use weir_event::time::{self, TimeReader};
use weir_event::{
    Batch, Builder, Destination, Invalid, Label, Limits, Origin, Tag, Template, Time, text,
};
use weir_store::Stage;
use weir_store::letters::{Failure, Kind};

/// How much of a line that is past the limit its dead letter keeps.
const KEPT_START: usize = 1024;

/// Reads the `tag` option, which is a template.
pub fn tag_option(options: &mut Options, default: &str) -> weir_config::Result<String> {
    let check = |text: &str| {
        text.parse::<Tag>()?;
        match text.parse::<Template>()?.uses_tag() {
            true => {
                Err("a source's events have no tag yet, so `%{@tag}` means nothing here".into())
            }
            false => Ok::<_, String>(text.to_owned()),
        }
    };
    Ok(options.parse("tag", check)?.unwrap_or_else(|| default.to_owned()))
}

/// Reads the `time-zone` option, for times that name no zone.
pub fn zone_option(options: &mut Options) -> weir_config::Result<jiff::tz::TimeZone> {
    Ok(options.parse("time-zone", time::zone)?.unwrap_or_else(jiff::tz::TimeZone::system))
}

/// Reads `time-zone` and `time-format`.
pub fn time_options(options: &mut Options) -> weir_config::Result<TimeReader> {
    let zone = zone_option(options)?;
    let reader =
        options.parse("time-format", |format| TimeReader::with_format(zone.clone(), format))?;
    Ok(reader.unwrap_or_else(|| TimeReader::new(zone)))
}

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

    /// The file or the peer.
    pub fn place(&self) -> &str {
        &self.label.origin.place
    }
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
        if let Some(template) = &mut stream.template {
            let entry = self.builder.last().expect("one was just added");
            self.tag.clear();
            let field = |path: &_| entry.record().raw_at(path);
            self.missing_fields +=
                template.render(("", entry.time), field, Destination::Text, &mut self.tag);
            self.builder.tag_last(&self.tag, &stream.label);
        }
        Ok(())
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
        let mut builder = Builder::new(Limits::WIDEST);
        let mut draft = builder.draft();
        draft.field("message", line);
        draft.finish(Time::now()).expect("a line is far within the widest limits");
        self.size += builder.size() + reason.len();
        self.intake.failures.push(Failure {
            events: builder.finish(stream.label.clone()),
            kind,
            reason,
        });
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
        stage.counts.lock().events_in +=
            Batch::count(&self.intake.batches) + self.intake.failures.len() as u64;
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
