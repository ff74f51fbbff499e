//! What goes to a plain program's standard input, and what is made of its standard output.

use bytes::Bytes;
use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, OnceLock};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::cli::{IsTerminal, StdinStream};
use wasmtime_wasi::p2::InputStream;
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use weir_config::{ExecSettings, StreamFormat};
use weir_event::record::write::MAP;
use weir_event::record::{Encode, Keys, split_record};
use weir_event::time::TimeReader;
use weir_event::{Batch, Builder, Entry, Limits, Record, Tag, Time, Value, json, text};

/// A program's standard input and output.
pub struct Pipes {
    input: Input,
    output: MemoryOutputPipe,
    capacity: usize,
}

/// It is filled after the instance has been made.
#[derive(Clone, Default)]
struct Input(Arc<OnceLock<MemoryInputPipe>>);

impl Input {
    fn pipe(&self) -> MemoryInputPipe {
        self.0.get().cloned().unwrap_or_else(|| MemoryInputPipe::new(""))
    }
}

impl IsTerminal for Input {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdinStream for Input {
    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(self.pipe())
    }

    fn async_stream(&self) -> Box<dyn tokio::io::AsyncRead + Send + Sync> {
        Box::new(self.pipe())
    }
}

impl Pipes {
    pub fn new(capacity: usize) -> Pipes {
        Pipes { input: Input::default(), output: MemoryOutputPipe::new(capacity), capacity }
    }

    pub fn connect(&self, wasi: &mut WasiCtxBuilder) {
        wasi.stdin(self.input.clone()).stdout(self.output.clone());
    }

    pub fn feed(&self, input: Vec<u8>) {
        let _ = self.input.0.set(MemoryInputPipe::new(input));
    }

    /// All that was written, unless some found no room. A program need not notice that.
    pub fn output(&self) -> Option<Bytes> {
        Some(self.output.contents()).filter(|output| output.len() < self.capacity)
    }
}

/// One batch for each label, since every batch costs a run. Each label's events keep their order.
pub fn gathered(batches: Vec<Batch>) -> Vec<Batch> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<&Batch>>::new());
    for batch in &batches {
        let (origin, trail) = (&batch.label.origin, &batch.label.trail);
        let key = (&batch.label.tag, &origin.source, &origin.place, trail.reroutes, &trail.seen);
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(batch);
    }
    let join = |group: Vec<&Batch>| {
        if let [alone] = group[..] {
            return alone.clone();
        }
        let mut builder = Builder::new(Limits::WIDEST);
        group.iter().flat_map(|batch| batch.entries()).for_each(|entry| builder.push(entry));
        builder.finish(group[0].label.clone())
    };
    groups.into_iter().map(join).collect()
}

fn is_carrier(settings: &ExecSettings, key: &str) -> bool {
    [&settings.time_key, &settings.tag_key].iter().any(|own| own.as_deref() == Some(key))
}

/// Epoch seconds, with a fraction only where there is one.
fn write_seconds(time: Time, out: &mut Vec<u8>) {
    let fraction = format!(".{:09}", time.subsec_nanos());
    let _ =
        write!(out, "{}{}", time.seconds(), fraction.trim_end_matches('0').trim_end_matches('.'));
}

/// A batch as a program reads it.
pub fn input(batch: &Batch, settings: &ExecSettings) -> Vec<u8> {
    let (mut out, tag) = (Vec::with_capacity(2 * batch.bytes().len()), &*batch.label.tag);
    for entry in batch.entries() {
        match &settings.input {
            StreamFormat::Json => write_json(entry, tag, settings, &mut out),
            StreamFormat::Msgpack => write_msgpack(entry, tag, settings, &mut out),
            StreamFormat::Tsv(columns) => write_tsv(entry, tag, columns, settings, &mut out),
        }
    }
    out
}

fn write_json(entry: Entry, tag: &str, settings: &ExecSettings, out: &mut Vec<u8>) {
    out.push(b'{');
    json::write_fields(&mut entry.raw_record().reader(), out, |key| is_carrier(settings, key));
    if let Some(key) = &settings.time_key {
        json::write_string(key, out);
        out.push(b':');
        write_seconds(entry.time, out);
        out.push(b',');
    }
    if let Some(key) = &settings.tag_key {
        json::write_string(key, out);
        out.push(b':');
        json::write_string(tag, out);
    }
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(b"}\n");
}

fn write_msgpack(entry: Entry, tag: &str, settings: &ExecSettings, out: &mut Vec<u8>) {
    let (start, mut len) = (MAP.open(out), 0);
    let mut key = |key: &str, out: &mut Vec<u8>| {
        key.encode(out);
        len += 1;
    };
    for field in entry.record().fields().filter(|field| !is_carrier(settings, field.key)) {
        key(field.key, out);
        field.value.encode(out);
    }
    if let Some(name) = &settings.time_key {
        key(name, out);
        match (entry.time.seconds(), entry.time.subsec_nanos()) {
            (seconds, 0) => seconds.encode(out),
            (seconds, nanos) => (f64::from(seconds) + f64::from(nanos) / 1e9).encode(out),
        }
    }
    if let Some(name) = &settings.tag_key {
        key(name, out);
        tag.encode(out);
    }
    MAP.close(out, start, len);
}

fn write_tsv(
    entry: Entry,
    tag: &str,
    columns: &[String],
    settings: &ExecSettings,
    out: &mut Vec<u8>,
) {
    for column in columns {
        if settings.time_key.as_ref() == Some(column) {
            write_seconds(entry.time, out);
        } else if settings.tag_key.as_ref() == Some(column) {
            write_escaped(tag, out);
        } else if let Some(value) = entry.record().raw(column) {
            write_escaped(&json::to_text(value), out);
        }
        out.push(b'\t');
    }
    out.pop();
    out.push(b'\n');
}

/// No value can start another column or line.
const ESCAPES: [(u8, u8); 4] = [(b'\t', b't'), (b'\n', b'n'), (b'\r', b'r'), (b'\\', b'\\')];

fn write_escaped(text: &str, out: &mut Vec<u8>) {
    for byte in text.bytes() {
        match ESCAPES.iter().find(|(plain, _)| *plain == byte) {
            Some((_, letter)) => out.extend([b'\\', *letter]),
            None => out.push(byte),
        }
    }
}

fn unescaped(text: &str) -> String {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        let escape = ESCAPES.iter().find(|(_, letter)| after.as_bytes().first() == Some(letter));
        out.push_str(before);
        out.push(escape.map_or('\\', |(plain, _)| char::from(*plain)));
        rest = &after[usize::from(escape.is_some())..];
    }
    out + rest
}

/// Makes events of the records that a program has written for one batch.
struct Results<'a> {
    settings: &'a ExecSettings,
    input: &'a Batch,
    first_time: Time,
    /// The nanosecond times of the input, in order of size, if there is a `time-key`.
    times: Vec<u64>,
    reader: TimeReader,
    builder: Builder,
    /// How many more batches there is room for.
    room: usize,
    tag: Option<Tag>,
}

/// The events in a program's output, in at most `room` batches.
pub fn results(
    output: &[u8],
    input: &Batch,
    settings: &ExecSettings,
    limits: Limits,
    room: usize,
) -> Result<Vec<Batch>, String> {
    let times = settings.time_key.iter().flat_map(|_| input.entries());
    let mut results = Results {
        settings,
        input,
        first_time: input.entries().next().map(|entry| entry.time).unwrap_or_default(),
        times: times.map(|entry| entry.time.nanos()).collect(),
        reader: TimeReader::new(jiff::tz::TimeZone::UTC),
        builder: Builder::new(limits),
        room,
        tag: None,
    };
    results.times.sort_unstable();
    match &settings.output {
        StreamFormat::Msgpack => results.read_msgpack(output)?,
        StreamFormat::Json => results.read_lines(output, None)?,
        StreamFormat::Tsv(columns) => results.read_lines(output, Some(columns))?,
    }
    let mut batches = Vec::new();
    results.builder.finish_cut(&mut batches);
    Ok(batches)
}

impl Results<'_> {
    fn read_msgpack(&mut self, mut output: &[u8]) -> Result<(), String> {
        let (depth, mut keys) = (self.builder.limits().depth, Keys::default());
        while !output.is_empty() {
            let (record, rest) = split_record(output, depth, &mut keys)
                .map_err(|why| format!("the output is not a run of msgpack maps: {why}"))?;
            self.add(record.reader().peek_record())?;
            output = rest;
        }
        Ok(())
    }

    fn read_lines(&mut self, output: &[u8], columns: Option<&[String]>) -> Result<(), String> {
        let output = str::from_utf8(output)
            .map_err(|_| "the output is not UTF-8 text: is its `out-format` right?")?;
        let mut parsed = Builder::new(self.builder.limits());
        // An empty line is a row only where there is one column.
        let is_row = |line: &&str| match columns {
            Some(columns) => columns.len() == 1 || !line.is_empty(),
            None => !line.trim_ascii().is_empty(),
        };
        for line in output.lines().filter(is_row) {
            let unfit =
                |why: String| format!("{why}, in the line {:?}", text::shortened(line, 200));
            parsed.clear();
            let mut draft = parsed.draft();
            match columns {
                None => {
                    draft = json::read_object(line, draft).map_err(|why| unfit(why.to_string()))?
                }
                Some(columns) if line.split('\t').count() != columns.len() => {
                    return Err(unfit(format!("`out-keys` names {} columns", columns.len())));
                }
                Some(columns) => {
                    let fields = columns.iter().zip(line.split('\t'));
                    fields.for_each(|(key, value)| draft.field(key, unescaped(value)));
                }
            }
            draft.finish(self.first_time).map_err(|why| why.to_string())?;
            self.add(parsed.last().expect("it was just finished").record())?;
        }
        Ok(())
    }

    fn add(&mut self, record: Record) -> Result<(), String> {
        let carried = |key: &Option<String>| record.get(key.as_ref()?);
        let time = match carried(&self.settings.time_key) {
            Some(value) => self.time(value).ok_or("the value under `time-key` is not a time")?,
            None => self.first_time,
        };
        let tag = match carried(&self.settings.tag_key) {
            Some(value) => value.as_str().ok_or("the value under `tag-key` is not text")?,
            None => &*self.input.label.tag,
        };
        if self.tag.as_deref() != Some(tag) {
            self.tag = Some(tag.parse()?);
            self.room = self.room.checked_sub(1).ok_or("the tag changes too often")?;
        }
        let mut draft = self.builder.draft();
        for field in record.fields().filter(|field| !is_carrier(self.settings, field.key)) {
            draft.field(field.key, field.value);
        }
        draft.finish(time).map_err(|why| why.to_string())?;
        self.builder.tag_last(tag, &self.input.label);
        Ok(())
    }

    /// A float has no room for nanoseconds, so one that is as near to a time of the input as a
    /// float can be stands for that time.
    fn time(&self, value: Value) -> Option<Time> {
        let seconds = match value {
            Value::Str(text) => text.parse().ok(),
            value => value.as_float(),
        };
        let Some(seconds) = seconds.filter(|seconds| (0.0..=f64::from(u32::MAX)).contains(seconds))
        else {
            return self.reader.read(value, self.first_time);
        };
        let nanos = seconds as u64 * 1_000_000_000 + (seconds.fract() * 1e9).round() as u64;
        let slack = ((seconds.next_up() - seconds) * 1e9) as u64;
        let at = self.times.partition_point(|time| *time < nanos);
        let near = self.times[at.saturating_sub(1)..].iter().take(2).copied();
        let own = near.min_by_key(|time| time.abs_diff(nanos));
        match own.filter(|time| time.abs_diff(nanos) <= slack) {
            Some(own) => Time::from_nanos(own),
            None => self.reader.read(value, self.first_time).or_else(|| Time::from_nanos(nanos)),
        }
    }
}
