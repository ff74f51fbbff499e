//! What the fuzz targets share.

use weir_event::format::{Context, Format, Parser};
use weir_event::time::{TimeReader, zone};
use weir_event::{Batch, Builder, Label, Limits, Origin, Tag, Time, json};

/// Less deep than serde_json's own limit, so that it can check every record.
pub const LIMITS: Limits = Limits { event_size: 1 << 20, depth: 100 };

pub fn label() -> Label {
    Label::new(Tag::lossy("fuzz"), Origin { source: "fuzz".into(), place: String::new() }.into())
}

/// Parses a line. Whatever the parser builds must pass the checks for untrusted bytes.
pub fn parse(format: Format, line: &str) -> Option<Batch> {
    let mut parser = Parser::new(format, "time".into(), TimeReader::new(zone("UTC").unwrap()));
    let mut builder = Builder::new(LIMITS);
    let context = Context { now: Time::default(), fields: &[], peer: Some("127.0.0.1") };
    let result = parser.parse(line, context, &mut builder);
    let batch = builder.finish(label());
    assert_eq!(batch.len(), usize::from(result.is_ok()));
    assert_eq!(Batch::validate(label(), batch.bytes().clone(), LIMITS).as_ref(), Ok(&batch));
    result.ok().map(|()| batch)
}

/// The batch's records, as weir writes them and serde_json reads them.
pub fn records(batch: &Batch) -> Vec<serde_json::Value> {
    let written = batch.entries().map(|entry| {
        let mut text = Vec::new();
        json::write_value(&mut entry.raw_record().reader(), &mut text);
        serde_json::from_slice(&text).unwrap()
    });
    written.collect()
}
