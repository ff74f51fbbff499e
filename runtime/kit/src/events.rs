//! Sample events, from lines of text to batches.

use anyhow::{Context as _, Result, anyhow, ensure};
use std::sync::Arc;
use weir_event::format::{Context, Format, Parser};
use weir_event::time::{self, TimeReader};
use weir_event::{Batch, Builder, Label, Limits, Origin, Tag, Time, Value, text};

/// About what one call carries on a busy node.
pub const CALL_SIZE: usize = 256 << 10;
/// The time of a sample that has none, so that its result is always the same: 2026-01-01T00:00:00Z.
const USUAL_TIME: i64 = 1_767_225_600;

pub fn label(tag: Tag) -> Label {
    Label::new(tag, Arc::new(Origin { source: "samples".into(), place: String::new() }))
}

/// The lines that are not blank, numbered from 1, however the file was saved.
pub fn lines(bytes: &[u8]) -> Result<Vec<(usize, String)>> {
    let is_wide = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    ensure!(!is_wide, "it is UTF-16: save it as UTF-8");
    let text = text::lossy(bytes);
    let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let filled = numbered.filter(|(_, line)| !line.trim().is_empty());
    Ok(filled.map(|(number, line)| (number, line.to_owned())).collect())
}

/// Reads lines as the tail source would. A JSON line with a `tag` and a `record` is a whole event,
/// as `dead-letters list --json` prints it.
pub fn read(bytes: &[u8], format: Format, tag: &Tag, limits: Limits) -> Result<Vec<Batch>> {
    let times = TimeReader::new(time::zone("UTC").map_err(|why| anyhow!(why))?);
    let mut parser = Parser::new(format, "time".into(), times.clone());
    let now = Time::new(USUAL_TIME, 0).expect("it is in range");
    // A line may wrap its event, and may escape it. The event itself is held to the limits.
    let mut line_builder = Builder::new(Limits::WIDEST);
    let (mut builder, label) = (Builder::new(limits), label(tag.clone()));
    let mut batches = Vec::new();
    for (number, line) in lines(bytes)? {
        let mut add = || {
            line_builder.clear();
            parser.parse(&line, Context { now, fields: &[], peer: None }, &mut line_builder)?;
            let entry = line_builder.last().expect("a line that is parsed gives an event");
            let outer = entry.record();
            let (tag, time, record) = match (outer.get("tag"), outer.get("record")) {
                (Some(Value::Str(own)), Some(Value::Map(record))) => {
                    let time = outer.get("time").map_or(Some(now), |time| times.read(time, now));
                    let own: Tag = own.parse().map_err(|why| anyhow!("{why}"))?;
                    (own, time.context("its time cannot be read")?, record)
                }
                _ => (tag.clone(), entry.time, outer),
            };
            builder.push_record(time, record);
            let added = builder.last().expect("one was just added");
            weir_event::record::validate(added.bytes(), limits)?;
            builder.tag_last(&tag, &label);
            anyhow::Ok(())
        };
        add().with_context(|| format!("line {number}"))?;
        if builder.size() >= CALL_SIZE {
            builder.finish_cut(&mut batches);
        }
    }
    builder.finish_cut(&mut batches);
    Ok(batches)
}

/// Groups batches into steps of about a call's size.
pub fn steps(batches: impl IntoIterator<Item = Batch>) -> Vec<Vec<Batch>> {
    let (mut steps, mut size) = (Vec::<Vec<Batch>>::new(), CALL_SIZE);
    for batch in batches {
        if size >= CALL_SIZE {
            steps.push(Vec::new());
            size = 0;
        }
        size += batch.bytes().len();
        steps.last_mut().expect("there is a step").push(batch);
    }
    steps
}
