//! Records that span lines: those that a container runtime has split, and stack traces.

use super::Unparsed;
use crate::time::TimeReader;
use crate::{Builder, Limits, Time, json};
use jiff::tz::TimeZone;
use regex::Regex;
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
pub enum Multiline {
    /// Those that do not fit this.
    Start(Regex),
    /// Those that fit this.
    Continue(Regex),
}

/// A whole line, or all the lines of a record.
#[derive(Clone, Copy, Debug)]
pub struct Joined<'a> {
    pub text: &'a str,
    /// The time and the stream from the envelope of its first line.
    pub envelope: Option<(Time, &'static str)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Text {
    text: String,
    nanos: u64,
}

/// Lines that wait for their end. This is saved with a file's position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Held {
    /// For each stream, the pieces of a line so far.
    pieces: [Option<Text>; 2],
    /// For each stream, the lines of a record so far.
    lines: [Option<Text>; 2],
}

impl Held {
    pub fn is_empty(&self) -> bool {
        self.pieces.iter().chain(&self.lines).all(Option::is_none)
    }
}

/// Joins lines. A text that would pass the size limit goes on in another event.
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
    pub fn push(&mut self, held: &mut Held, line: &str, emit: &mut Emit) -> Result<(), Unparsed> {
        match self.container {
            None => self.line(held, 0, line, 0, emit),
            Some(_) if line.trim_ascii().is_empty() => {}
            Some(Container::Cri) => {
                let mut parts = line.splitn(4, ' ');
                let mut part = || parts.next().unwrap_or_default();
                let (time, stream, flags, text) = (part(), part(), part(), part());
                let envelope =
                    self.envelope(time, stream).filter(|_| flags.starts_with(['P', 'F']));
                let envelope = envelope.ok_or(Unparsed::Mismatch("not a CRI log line"))?;
                self.piece(held, envelope, text, flags.starts_with('F'), emit);
            }
            Some(Container::Docker) => {
                self.envelopes.clear();
                json::read_object(line, self.envelopes.draft())?.finish(Time::default())?;
                let field = |key| self.envelopes.last()?.record().get(key)?.as_str();
                let parts =
                    || Some((self.envelope(field("time")?, field("stream")?)?, field("log")?));
                let (envelope, text) =
                    parts().ok_or(Unparsed::Mismatch("not a Docker log line"))?;
                let line =
                    text.strip_suffix('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
                self.piece(held, envelope, line.unwrap_or(text), line.is_some(), emit);
            }
        }
        Ok(())
    }

    /// Emits all that is held, when its end is not going to come.
    pub fn flush(&self, held: &mut Held, emit: &mut Emit) {
        for stream in 0..STREAMS.len() {
            self.flush_pieces(held, stream, emit);
            self.flush_lines(held, stream, emit);
        }
    }

    fn envelope(&self, time: &str, stream: &str) -> Option<(usize, u64)> {
        Some((STREAMS.iter().position(|name| *name == stream)?, self.times.iso(time)?.nanos()))
    }

    fn piece(
        &self,
        held: &mut Held,
        (stream, nanos): (usize, u64),
        text: &str,
        last: bool,
        emit: &mut Emit,
    ) {
        if !self.fits(&held.pieces[stream], text) {
            self.flush_pieces(held, stream, emit);
        }
        if last && held.pieces[stream].is_none() {
            return self.line(held, stream, text, nanos, emit);
        }
        held.pieces[stream].get_or_insert(Text { text: String::new(), nanos }).text.push_str(text);
        if last {
            self.flush_pieces(held, stream, emit);
        }
    }

    fn flush_pieces(&self, held: &mut Held, stream: usize, emit: &mut Emit) {
        if let Some(line) = held.pieces[stream].take() {
            self.line(held, stream, &line.text, line.nanos, emit);
        }
    }

    fn line(&self, held: &mut Held, stream: usize, text: &str, nanos: u64, emit: &mut Emit) {
        let continues = match &self.multiline {
            None => return self.emit(stream, text, nanos, emit),
            Some(_) if text.trim_ascii().is_empty() => true,
            Some(Multiline::Start(regex)) => !regex.is_match(text),
            Some(Multiline::Continue(regex)) => regex.is_match(text),
        };
        if !continues || !self.fits(&held.lines[stream], text) {
            self.flush_lines(held, stream, emit);
        }
        match &mut held.lines[stream] {
            Some(record) => record.text.extend(["\n", text]),
            None if text.trim_ascii().is_empty() => {}
            none => *none = Some(Text { text: text.to_owned(), nanos }),
        }
    }

    fn flush_lines(&self, held: &mut Held, stream: usize, emit: &mut Emit) {
        if let Some(record) = held.lines[stream].take() {
            self.emit(stream, record.text.trim_end_matches('\n'), record.nanos, emit);
        }
    }

    fn fits(&self, held: &Option<Text>, more: &str) -> bool {
        held.as_ref().is_none_or(|held| held.text.len() + more.len() < self.limits.event_size)
    }

    fn emit(&self, stream: usize, text: &str, nanos: u64, emit: &mut Emit) {
        let time = self.container.and(Time::from_nanos(nanos));
        emit(Joined { text, envelope: time.map(|time| (time, STREAMS[stream])) });
    }
}
