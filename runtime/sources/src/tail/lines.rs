//! From a file's bytes to its events.

use super::Tail;
use crate::Intake;
use crate::collector::{Collector, Stream};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use std::borrow::Cow;
use std::path::Path;
use weir_event::format::{Context, Held, Joined, Joiner};
use weir_event::text::Decoder;
use weir_event::{Time, text};
use weir_store::Stage;
use weir_store::letters::Kind;

/// A step ends at so many dead letters, since each takes far more memory than a short line.
const MOST_LETTERS: usize = 4096;

/// How far [`Lines::split`] got.
pub struct Split {
    /// How many bytes are done with.
    pub used: usize,
    /// Whether those end in the middle of a line that is being skipped.
    pub skipping: bool,
    /// Whether it left whole lines for another step.
    pub is_cut: bool,
}

/// What the events of one file get.
pub struct Target {
    pub stream: Stream,
    pub fields: Vec<(String, String)>,
}

/// Bytes of a file, from the start of a line on.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub bytes: &'a [u8],
    pub offset: u64,
    pub encoding: &'static Encoding,
    pub path: Option<&'a Path>,
    /// Whether their end also ends a line.
    pub is_last: bool,
}

pub struct Lines {
    pub encoding: &'static Encoding,
    records: Records,
    joiner: Option<Joiner>,
    has_envelopes: bool,
    /// The character that ends a line.
    ending: u8,
    /// Whether the log has told of a file whose lines seem to end in another.
    has_warned: bool,
}

/// Takes whole records, as bytes that should be UTF-8.
struct Records {
    collector: Collector,
    limit: usize,
    /// How many were not, and the file of the first.
    undecodable: u64,
    example: String,
}

/// The character that ends a line, as a file has it.
#[derive(Clone, Copy)]
struct Ending {
    byte: u8,
    /// Its code unit, if the file is UTF-16.
    wide: Option<[u8; 2]>,
}

impl Ending {
    fn new(byte: u8, encoding: &'static Encoding) -> Ending {
        let wide = (encoding == UTF_16LE).then_some([byte, 0]);
        Ending { byte, wide: wide.or((encoding == UTF_16BE).then_some([0, byte])) }
    }

    fn len(self) -> usize {
        1 + usize::from(self.wide.is_some())
    }

    /// The offset after each one.
    fn ends(self, bytes: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
        memchr::memchr_iter(self.byte, bytes).filter_map(move |at| match self.wide {
            None => Some(at + 1),
            Some(unit) => bytes[at & !1..].starts_with(&unit).then_some((at & !1) + 2),
        })
    }
}

impl Span<'_> {
    /// The bytes in UTF-8. If the file should be that already, they are not checked yet.
    #[inline]
    fn decode<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.encoding == UTF_8 {
            return bytes.into();
        }
        self.encoding.decode_without_bom_handling(bytes).0.into_owned().into_bytes().into()
    }

    fn whence(&self, at: usize, stream: &Stream) -> String {
        let path = self.path.map_or(stream.place().into(), Path::to_string_lossy);
        format!("{path}, offset {}", self.offset + at as u64)
    }
}

/// A truncated file gets zeros before its next line if its writer does not append, and a file may
/// have them where a crash struck.
#[inline]
fn leading_zeros(bytes: &[u8], unit: usize) -> usize {
    bytes.iter().take_while(|&&byte| byte == 0).count() & !(unit - 1)
}

impl Lines {
    pub fn new(tail: &Tail) -> Lines {
        let joins = tail.container.is_some() || tail.multiline.is_some();
        Lines {
            records: Records {
                collector: Collector::new(tail.parser.clone(), tail.limits),
                limit: tail.limits.event_size,
                undecodable: 0,
                example: String::new(),
            },
            encoding: tail.encoding,
            joiner: joins.then(|| Joiner::new(tail.container, tail.multiline.clone(), tail.limits)),
            has_envelopes: tail.container.is_some(),
            ending: tail.line_ending,
            has_warned: false,
        }
    }

    pub fn last_line_end(&self, bytes: &[u8], encoding: &'static Encoding) -> Option<usize> {
        Ending::new(self.ending, encoding).ends(bytes).next_back()
    }

    /// A file with carriage returns and no line feed may be a progress bar whose line goes on.
    /// Only once it is complete are they known to be its line ends.
    fn ending(&mut self, span: &Span, stream: &Stream) -> Ending {
        let [own, other] = [self.ending, b'\r'].map(|byte| Ending::new(byte, span.encoding));
        let is_misfit = span.offset == 0
            && own.ends(span.bytes).next().is_none()
            && other
                .ends(span.bytes)
                .next()
                .is_some_and(|end| end + other.len() < span.bytes.len());
        if is_misfit && !std::mem::replace(&mut self.has_warned, true) {
            let file = text::printable(stream.place());
            tracing::warn!(
                "{file} has CR and no LF. If its lines end that way, set `line-ending cr`"
            );
        }
        if is_misfit && span.is_last { other } else { own }
    }

    /// About how many bytes have been collected.
    pub fn size(&self) -> usize {
        self.records.collector.size()
    }

    /// Takes all that has been collected, and counts it.
    pub fn take(&mut self, stage: &Stage) -> Intake {
        if stage.note("undecodable_lines", std::mem::take(&mut self.records.undecodable)) {
            let (id, file) = (&stage.id, text::printable(&self.records.example));
            tracing::warn!(
                "{id}: {file} has bytes that are not UTF-8, which become U+FFFD. Set `encoding`"
            );
        }
        self.records.collector.take(stage)
    }

    /// Collects the whole lines, or fewer if they make many dead letters.
    pub fn split(
        &mut self,
        span: Span,
        mut skipping: bool,
        target: &mut Target,
        held: &mut Held,
    ) -> Split {
        if self.joiner.is_none() && !held.is_empty() {
            self.flush_all(target, held);
        }
        let (Span { bytes, .. }, feed) = (span, self.ending(&span, &target.stream));
        let (stream, fields) = target.parts();
        let context = Context { now: Time::now(), fields: &fields, peer: None };
        self.records.collector.expect(bytes.len());
        let mut start = 0;
        // Envelopes and joined lines are checked once they are whole.
        let is_direct = self.joiner.is_none() && span.encoding == UTF_8;
        let mut decoder = Decoder::new(bytes);
        let ends = feed.ends(bytes).map(|end| (end - feed.len(), end));
        for (end, next) in ends.chain(span.is_last.then_some((bytes.len(), bytes.len()))) {
            let at = start + leading_zeros(&bytes[start..end], feed.len());
            start = next;
            if std::mem::take(&mut skipping) || at == end && end == next {
                continue;
            }
            let line = span.decode(&bytes[at..end]);
            let mut line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            while let [text @ .., b'\r'] = line {
                line = text;
            }
            let whence = |stream: &Stream| span.whence(at, stream);
            if is_direct && line.len() <= self.records.limit {
                self.records.add_text(stream, decoder.lossy(line), context, whence);
            } else {
                self.line(line, context, stream, held, whence);
            }
            if self.records.collector.failures().len() >= MOST_LETTERS && next < bytes.len() {
                self.records.collector.end(stream);
                return Split { used: next, skipping: false, is_cut: true };
            }
        }
        let (rest, longest) = (bytes.len() - start, (self.records.limit + 4) * feed.len());
        if rest > longest && !skipping {
            start += leading_zeros(&bytes[start..], feed.len());
            skipping = bytes.len() - start > longest;
            if skipping {
                let kept = span.decode(&bytes[start..][..longest.min(4096)]);
                self.records.too_large(stream, &kept, &span.whence(start, stream));
            }
        }
        self.records.collector.end(stream);
        let used = if skipping { bytes.len() & !(feed.len() - 1) } else { start };
        Split { used, skipping, is_cut: false }
    }

    #[inline]
    fn line(
        &mut self,
        line: &[u8],
        context: Context,
        stream: &mut Stream,
        held: &mut Held,
        whence: impl Fn(&Stream) -> String,
    ) {
        let records = &mut self.records;
        match &mut self.joiner {
            Some(joiner) if line.len() <= records.limit => {
                let end = |stream: &Stream| format!("{} or before", whence(stream));
                let mut emit = |joined: Joined| records.joined(stream, joined, context, end);
                if let Err(error) = joiner.push(held, line, &mut emit) {
                    records.collector.unparsed(stream, &text::lossy(line), error, &whence(stream));
                }
            }
            _ => records.add(stream, line, context, whence),
        }
    }

    /// Collects the lines of one stream that have waited for their end in vain.
    pub fn flush(&mut self, target: &mut Target, held: &mut Held, index: usize) {
        let (stream, fields) = target.parts();
        let context = Context { now: Time::now(), fields: &fields, peer: None };
        // Lines may have been held under another configuration.
        let plain = Joiner::new(None, None, weir_event::Limits::default());
        let mut emit = |joined: Joined| self.records.joined(stream, joined, context, place);
        self.joiner.as_ref().unwrap_or(&plain).flush(held, index, &mut emit);
        self.records.collector.end(stream);
    }

    /// Collects the text of a dead letter, which is a whole record unless it is still in its envelope.
    pub fn again(&mut self, target: &mut Target, text: &str) {
        let (stream, fields) = target.parts();
        let (context, mut held) =
            (Context { now: Time::now(), fields: &fields, peer: None }, Held::default());
        if self.has_envelopes {
            self.line(text.as_bytes(), context, stream, &mut held, place);
        } else {
            self.records.add(stream, text.as_bytes(), context, place);
        }
        self.flush_all(target, &mut held);
    }

    fn flush_all(&mut self, target: &mut Target, held: &mut Held) {
        (0..held.fed.len()).for_each(|index| self.flush(target, held, index));
    }

    /// Makes a dead letter for a file that cannot be read on, with what there is of its last line.
    pub fn damaged(&mut self, target: &Target, rest: &[u8], why: String) {
        let reason = format!("{why} ({})", target.stream.place());
        self.records.collector.fail(&target.stream, &text::lossy(rest), Kind::Unparsed, reason);
    }
}

impl Target {
    fn parts(&mut self) -> (&mut Stream, Vec<(&str, &str)>) {
        (&mut self.stream, self.fields.iter().map(|(key, value)| (&**key, &**value)).collect())
    }
}

fn place(stream: &Stream) -> String {
    stream.place().to_owned()
}

impl Records {
    #[inline]
    fn add(
        &mut self,
        stream: &mut Stream,
        bytes: &[u8],
        context: Context,
        whence: impl Fn(&Stream) -> String,
    ) {
        if bytes.len() > self.limit {
            return self.too_large(stream, bytes, &whence(stream));
        }
        self.add_text(stream, text::lossy(bytes), context, whence);
    }

    /// A text that is owned has had bytes replaced.
    #[inline(always)]
    fn add_text(
        &mut self,
        stream: &mut Stream,
        text: Cow<str>,
        context: Context,
        whence: impl Fn(&Stream) -> String,
    ) {
        if let Cow::Owned(_) = text {
            self.note_undecodable(stream);
        }
        if let Err(error) = self.collector.line(stream, &text, context) {
            self.collector.unparsed(stream, &text, error, &whence(stream));
        }
    }

    fn joined(
        &mut self,
        stream: &mut Stream,
        joined: Joined,
        context: Context,
        whence: impl Fn(&Stream) -> String,
    ) {
        match joined.envelope {
            None => self.add(stream, joined.text, context, whence),
            Some((now, name)) => {
                let fields = &[&[("stream", name)], context.fields].concat();
                self.add(stream, joined.text, Context { now, fields, peer: None }, whence)
            }
        }
    }

    #[cold]
    fn note_undecodable(&mut self, stream: &Stream) {
        if self.undecodable == 0 {
            self.example = place(stream);
        }
        self.undecodable += 1;
    }

    #[cold]
    fn too_large(&mut self, stream: &Stream, start: &[u8], whence: &str) {
        self.collector.too_large(stream, &text::lossy(start), "max-event-size", whence);
    }
}
