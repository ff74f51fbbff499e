//! From a file's bytes to its events.

use super::Tail;
use crate::collector::{Collector, Stream};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use std::borrow::Cow;
use std::path::Path;
use weir_event::format::{Context, Held, Joined, Joiner};
use weir_event::{Time, text};
use weir_store::letters::Kind;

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
    pub collector: Collector,
    pub encoding: &'static Encoding,
    joiner: Option<Joiner>,
    has_envelopes: bool,
    limit: usize,
}

fn line_feed(encoding: &'static Encoding) -> &'static [u8] {
    if encoding == UTF_16LE {
        b"\n\0"
    } else if encoding == UTF_16BE {
        b"\0\n"
    } else {
        b"\n"
    }
}

/// Where each line ends, with its line feed.
fn line_ends<'a>(
    bytes: &'a [u8],
    feed: &'static [u8],
) -> impl DoubleEndedIterator<Item = usize> + 'a {
    memchr::memchr_iter(b'\n', bytes).filter_map(move |at| match feed.len() {
        1 => Some(at + 1),
        _ => (bytes[at & !1..].starts_with(feed)).then_some((at & !1) + 2),
    })
}

pub fn last_line_end(bytes: &[u8], encoding: &'static Encoding) -> Option<usize> {
    line_ends(bytes, line_feed(encoding)).next_back()
}

impl Span<'_> {
    #[inline]
    fn decode<'a>(&self, bytes: &'a [u8]) -> Cow<'a, str> {
        if self.encoding == UTF_8 {
            text::lossy(bytes)
        } else {
            self.encoding.decode_without_bom_handling(bytes).0
        }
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
            collector: Collector::new(tail.parser.clone(), tail.limits),
            encoding: tail.encoding,
            joiner: joins.then(|| Joiner::new(tail.container, tail.multiline.clone(), tail.limits)),
            has_envelopes: tail.container.is_some(),
            limit: tail.limits.event_size,
        }
    }

    /// Collects the whole lines. Returns how many bytes are done with, and whether those end in
    /// the middle of a line that is being skipped.
    pub fn split(
        &mut self,
        span: Span,
        mut skipping: bool,
        target: &mut Target,
        held: &mut Held,
    ) -> (usize, bool) {
        let (Span { bytes, .. }, feed) = (span, line_feed(span.encoding));
        let (stream, fields) = target.parts();
        let context = Context { now: Time::now(), fields: &fields, peer: None };
        self.collector.expect(bytes.len());
        let mut start = 0;
        let ends = line_ends(bytes, feed).map(|end| (end - feed.len(), end));
        for (end, next) in ends.chain(span.is_last.then_some((bytes.len(), bytes.len()))) {
            let at = start + leading_zeros(&bytes[start..end], feed.len());
            start = next;
            if std::mem::take(&mut skipping) || at == end && end == next {
                continue;
            }
            let line = span.decode(&bytes[at..end]);
            let line = line.strip_prefix('\u{feff}').unwrap_or(&line).trim_end_matches('\r');
            if line.len() > self.limit {
                self.collector.too_large(stream, line, "max-event-size", &span.whence(at, stream));
            } else {
                self.line(line, context, stream, held, |stream| span.whence(at, stream));
            }
        }
        let (rest, longest) = (bytes.len() - start, (self.limit + 4) * feed.len());
        if rest > longest && !skipping {
            start += leading_zeros(&bytes[start..], feed.len());
            skipping = bytes.len() - start > longest;
            if skipping {
                let kept = span.decode(&bytes[start..][..longest.min(4096)]);
                self.collector.too_large(
                    stream,
                    &kept,
                    "max-event-size",
                    &span.whence(start, stream),
                );
            }
        }
        self.collector.end(stream);
        (if skipping { bytes.len() & !(feed.len() - 1) } else { start }, skipping)
    }

    #[inline]
    fn line(
        &mut self,
        line: &str,
        context: Context,
        stream: &mut Stream,
        held: &mut Held,
        whence: impl Fn(&Stream) -> String,
    ) {
        let collector = &mut self.collector;
        let result = match &mut self.joiner {
            None => collector.line(stream, line, context),
            Some(joiner) => {
                joiner.push(held, line, &mut |joined| emit(collector, stream, joined, context))
            }
        };
        if let Err(error) = result {
            collector.unparsed(stream, line, error, &whence(stream));
        }
    }

    /// Collects the lines that have waited for their end in vain.
    pub fn flush(&mut self, target: &mut Target, held: &mut Held) {
        let (stream, fields) = target.parts();
        let context = Context { now: Time::now(), fields: &fields, peer: None };
        // Lines may have been held under another configuration.
        let plain = Joiner::new(None, None, weir_event::Limits::default());
        self.joiner
            .as_ref()
            .unwrap_or(&plain)
            .flush(held, &mut |joined| emit(&mut self.collector, stream, joined, context));
        self.collector.end(stream);
    }

    /// Collects the text of a dead letter, which is a whole record unless it is still in its envelope.
    pub fn again(&mut self, target: &mut Target, text: &str) {
        let (stream, fields) = target.parts();
        let (context, mut held) =
            (Context { now: Time::now(), fields: &fields, peer: None }, Held::default());
        if self.has_envelopes {
            self.line(text, context, stream, &mut held, |stream| stream.place().to_owned());
        } else {
            emit(&mut self.collector, stream, Joined { text, envelope: None }, context);
        }
        self.flush(target, &mut held);
    }

    /// Makes a dead letter of what could be read of a damaged file's last line.
    pub fn damaged(&mut self, target: &Target, rest: &[u8], why: String) {
        let reason = format!("{why} ({})", target.stream.place());
        self.collector.fail(&target.stream, &text::lossy(rest), Kind::Unparsed, reason);
    }
}

impl Target {
    fn parts(&mut self) -> (&mut Stream, Vec<(&str, &str)>) {
        (&mut self.stream, self.fields.iter().map(|(key, value)| (&**key, &**value)).collect())
    }
}

fn emit(collector: &mut Collector, stream: &mut Stream, joined: Joined, context: Context) {
    let result = match joined.envelope {
        None => collector.line(stream, joined.text, context),
        Some((now, name)) => {
            let fields = &[&[("stream", name)], context.fields].concat();
            collector.line(stream, joined.text, Context { now, fields, peer: None })
        }
    };
    if let Err(error) = result {
        collector.unparsed(stream, joined.text, error, stream.place());
    }
}
