//! Records that span lines: those that a container runtime has split, and stack traces.
//!
//! This works on bytes, since a runtime splits a line even in the middle of a character.

use super::Unparsed;
use crate::time::TimeReader;
use crate::{Builder, Limits, Time, json, scan, text};
use jiff::tz::TimeZone;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

const STREAMS: [&str; 2] = ["stdout", "stderr"];

/// The envelope that a container runtime puts around each line.
#[derive(Clone, Copy, Debug)]
pub enum Container {
    /// `TIME STREAM P|F TEXT`
    Cri,
    /// `{"log": TEXT, "stream": STREAM, "time": TIME}`, with a line feed where the line ends.
    Docker,
}

/// Which lines belong to the one before.
#[derive(Clone, Debug)]
pub enum Rule {
    /// Those that do not fit this.
    Start(Regex),
    /// Those that fit this.
    Continue(Regex),
}

/// How lines are joined into records.
#[derive(Clone, Debug)]
pub struct Multiline {
    pub rule: Rule,
    /// A record that would have more lines goes on in another event.
    pub max_lines: usize,
}

/// A whole line, or all the lines of a record.
#[derive(Clone, Copy, Debug)]
pub struct Joined<'a> {
    /// If this is past the size limit, the rest of the line has been left out.
    pub text: &'a [u8],
    /// The time and the stream from the envelope of its first line.
    pub envelope: Option<(Time, &'static str)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Text {
    bytes: Vec<u8>,
    nanos: u64,
    lines: usize,
}

/// Lines that wait for their end. This is saved with a file's position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Held {
    /// For each stream, the pieces of a line so far.
    pieces: [Option<Text>; 2],
    /// For each stream, the lines of a record so far.
    lines: [Option<Text>; 2],
    /// For each stream, whether it is inside a line that is past the size limit.
    skipping: [bool; 2],
    /// For each stream, whether it has had a line since its owner last cleared this.
    #[serde(skip)]
    pub fed: [bool; 2],
}

impl Held {
    pub fn is_empty(&self) -> bool {
        !self.holds(0) && !self.holds(1)
    }

    /// Whether anything of this stream waits. A file with no envelopes has only stream 0.
    pub fn holds(&self, stream: usize) -> bool {
        self.pieces[stream].is_some() || self.lines[stream].is_some() || self.skipping[stream]
    }
}

/// Joins lines. A record that would pass the size limit goes on in another event.
pub struct Joiner {
    container: Option<Container>,
    multiline: Option<Multiline>,
    limits: Limits,
    times: TimeReader,
    envelopes: Builder,
}

type Emit<'a> = dyn FnMut(Joined) + 'a;

impl Joiner {
    pub fn new(
        container: Option<Container>,
        multiline: Option<Multiline>,
        limits: Limits,
    ) -> Joiner {
        let (times, envelopes) = (TimeReader::new(TimeZone::UTC), Builder::new(limits));
        Joiner { container, multiline, limits, times, envelopes }
    }

    /// Takes a file's next line, and emits whatever that completes.
    pub fn push(&mut self, held: &mut Held, line: &[u8], emit: &mut Emit) -> Result<(), Unparsed> {
        match self.container {
            None => self.line(held, 0, line, 0, emit),
            Some(_) if line.trim_ascii().is_empty() => {}
            Some(Container::Cri) => {
                let mut text = line;
                let [time, stream, flags] = [(); 3].map(|()| {
                    let (word, rest) = text.split_at(scan::first_of(text, [b' ']));
                    text = rest.get(1..).unwrap_or_default();
                    word
                });
                let envelope = self
                    .envelope(time, stream)
                    .filter(|_| matches!(flags, [b'P' | b'F'] | [b'P' | b'F', b':', ..]));
                let envelope = envelope.ok_or(Unparsed::Mismatch("not a CRI log line"))?;
                self.piece(held, envelope, text, flags[0] == b'F', emit);
            }
            Some(Container::Docker) => {
                self.envelopes.clear();
                json::read_object(&text::lossy(line), self.envelopes.draft())?
                    .finish(Time::default())?;
                let field = |key| self.envelopes.last()?.record().get(key)?.as_str();
                let parts = || {
                    let (time, stream) = (field("time")?.as_bytes(), field("stream")?.as_bytes());
                    Some((self.envelope(time, stream)?, field("log")?))
                };
                let (envelope, text) =
                    parts().ok_or(Unparsed::Mismatch("not a Docker log line"))?;
                let line =
                    text.strip_suffix('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
                self.piece(held, envelope, line.unwrap_or(text).as_bytes(), line.is_some(), emit);
            }
        }
        Ok(())
    }

    /// Emits all that is held of a stream, when its end is not going to come.
    pub fn flush(&self, held: &mut Held, stream: usize, emit: &mut Emit) {
        self.flush_pieces(held, stream, emit);
        self.flush_lines(held, stream, emit);
        held.skipping[stream] = false;
    }

    fn envelope(&self, time: &[u8], stream: &[u8]) -> Option<(usize, u64)> {
        let stream = STREAMS.iter().position(|name| name.as_bytes() == stream)?;
        Some((stream, self.times.iso(time)?.nanos()))
    }

    fn piece(
        &self,
        held: &mut Held,
        (stream, nanos): (usize, u64),
        text: &[u8],
        last: bool,
        emit: &mut Emit,
    ) {
        held.fed[stream] = true;
        if held.skipping[stream] {
            held.skipping[stream] = !last;
            return;
        } else if last && held.pieces[stream].is_none() {
            return self.line(held, stream, text, nanos, emit);
        }
        let line = held.pieces[stream].get_or_insert(Text { nanos, ..Text::default() });
        line.bytes.extend_from_slice(text);
        if last || line.bytes.len() > self.limits.event_size {
            held.skipping[stream] = !last;
            self.flush_pieces(held, stream, emit);
        }
    }

    fn flush_pieces(&self, held: &mut Held, stream: usize, emit: &mut Emit) {
        if let Some(line) = held.pieces[stream].take() {
            self.line(held, stream, &line.bytes, line.nanos, emit);
        }
    }

    fn line(&self, held: &mut Held, stream: usize, text: &[u8], nanos: u64, emit: &mut Emit) {
        held.fed[stream] = true;
        let Some(multiline) =
            self.multiline.as_ref().filter(|_| text.len() <= self.limits.event_size)
        else {
            self.flush_lines(held, stream, emit);
            return self.emit(stream, text, nanos, emit);
        };
        let is_blank = text.trim_ascii().is_empty();
        let continues = |record: &Text| {
            record.lines < multiline.max_lines
                && record.bytes.len() + text.len() < self.limits.event_size
                && match &multiline.rule {
                    Rule::Start(regex) => is_blank || !regex.is_match(text),
                    Rule::Continue(regex) => is_blank || regex.is_match(text),
                }
        };
        match &mut held.lines[stream] {
            Some(record) if continues(record) => {
                record.bytes.push(b'\n');
                record.bytes.extend_from_slice(text);
                record.lines += 1;
            }
            _ => {
                self.flush_lines(held, stream, emit);
                held.lines[stream] =
                    (!is_blank).then(|| Text { bytes: text.into(), nanos, lines: 1 });
            }
        }
    }

    fn flush_lines(&self, held: &mut Held, stream: usize, emit: &mut Emit) {
        if let Some(Text { bytes, nanos, .. }) = held.lines[stream].take() {
            // Blank lines count only between others.
            let last = bytes.trim_ascii_end().len();
            let end = memchr::memchr(b'\n', &bytes[last..]).map_or(bytes.len(), |at| last + at);
            self.emit(stream, &bytes[..end], nanos, emit);
        }
    }

    fn emit(&self, stream: usize, text: &[u8], nanos: u64, emit: &mut Emit) {
        let time = self.container.and(Time::from_nanos(nanos));
        emit(Joined { text, envelope: time.map(|time| (time, STREAMS[stream])) });
    }
}
