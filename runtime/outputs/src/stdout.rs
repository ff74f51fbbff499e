//! Standard output, by default in Fluentd's line format.

use crate::line::LineFormat;
use crate::{Context, Output, Settings};
use anyhow::Context as _;
use jiff::tz::TimeZone;
use std::io::{self, IsTerminal, Write};
use weir_config::Options;
use weir_event::{Batch, Time, text, time};
use weir_store::{Chunk, Step};

#[derive(Clone)]
struct Style {
    format: LineFormat,
    /// The zone of the time that starts each line, if lines start with a time and a tag.
    zone: Option<TimeZone>,
    escapes: bool,
}

pub fn read(options: &mut Options) -> weir_config::Result<Box<dyn Settings>> {
    let (format, name) = LineFormat::read(options)?;
    let zone = options.parse("time-zone", time::zone)?.unwrap_or_else(TimeZone::system);
    // Escapes leave JSON equal, but change text, which only a terminal needs.
    let escapes = name != Some("text") || io::stdout().is_terminal();
    Ok(Box::new(Style { format, zone: name.is_none().then_some(zone), escapes }))
}

impl Settings for Style {
    fn open(&self, context: Context) -> anyhow::Result<Box<dyn Output>> {
        Ok(Box::new(Stdout { style: self.clone(), context, clock: None }))
    }
}

struct Stdout {
    style: Style,
    context: Context,
    /// The latest second, and the text before and after its fraction.
    clock: Option<(u32, String, String)>,
}

impl Stdout {
    fn prefix(&mut self, time: Time, tag: &str, out: &mut Vec<u8>) {
        let Some(zone) = &self.style.zone else { return };
        self.clock.take_if(|(second, ..)| *second != time.seconds());
        let (_, date, offset) = self.clock.get_or_insert_with(|| {
            let zoned = time::timestamp(time).to_zoned_datetime(zone.clone());
            (
                time.seconds(),
                zoned.strftime("%Y-%m-%d %H:%M:%S").to_string(),
                zoned.strftime("%z").to_string(),
            )
        });
        let _ = write!(out, "{date}.{:09} {offset} {tag}: ", time.subsec_nanos());
    }

    fn lines(&mut self, batch: &Batch, out: &mut Vec<u8>) {
        let mut reader = batch.entries().reader();
        while let Some(time) = reader.entry() {
            self.prefix(time, &batch.label.tag, out);
            let start = out.len();
            self.style.format.write(&batch.label.tag, time, &mut reader, out);
            let line = &out[start..out.len() - 1];
            // Every control character is a byte below a space, DEL, or starts with 0xc2.
            if self.style.escapes
                && line.iter().fold(false, |found, &byte| {
                    found | (byte < 0x20) | (byte == 0x7f) | (byte == 0xc2)
                })
            {
                let escaped = text::printable(&text::lossy(line)).into_owned();
                out.splice(start..out.len() - 1, escaped.into_bytes());
            }
        }
    }
}

impl Output for Stdout {
    fn write(&mut self, chunk: Chunk) -> anyhow::Result<()> {
        let mut out =
            Vec::with_capacity(chunk.batches.iter().map(|batch| 2 * batch.bytes().len()).sum());
        chunk.batches.iter().for_each(|batch| self.lines(batch, &mut out));
        let mut stdout = io::stdout().lock();
        stdout
            .write_all(&out)
            .and_then(|()| stdout.flush())
            .context("cannot write to standard output")?;
        let mut step = Step::overtaking();
        step.acknowledge(&self.context.queue, chunk.end);
        self.context.stage.counts.lock().events_out += Batch::count(&chunk.batches);
        self.context.queue.store().submit(step);
        Ok(())
    }
}
