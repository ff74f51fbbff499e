//! The two framings of RFC 6587, told apart frame by frame.
//!
//! Digits count octets only before a space and `<`. Any other frame ends at a line feed, or at
//! the NUL that some libraries send in its place.

/// The most digits in an octet count.
const LONGEST_COUNT: usize = 9;

/// One message of a stream.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    Whole(&'a [u8]),
    /// The start of a frame that is past the limit. The rest of it is skipped.
    TooLong(&'a [u8]),
}

impl<'a> Frame<'a> {
    /// The one message in a datagram, without the octet count that some senders give it even there.
    pub fn of_datagram(bytes: &'a [u8], limit: usize) -> Frame<'a> {
        let body = counted(bytes).filter(|(len, body)| *len == body.len());
        match body.map_or(bytes, |(_, body)| body) {
            body if body.len() > limit => Frame::TooLong(&body[..limit]),
            body => Frame::Whole(body),
        }
    }
}

#[derive(Clone, Copy)]
enum State {
    /// At a frame's start. That many bytes of it are known to hold no terminator.
    Start {
        searched: usize,
    },
    SkippingOctets(usize),
    SkippingLine,
}

/// Finds frames in a stream that arrives in pieces.
pub struct Framer {
    limit: usize,
    state: State,
}

impl Framer {
    /// A framer for frames of at most `limit` bytes.
    pub fn new(limit: usize) -> Framer {
        Framer { limit, state: State::Start { searched: 0 } }
    }

    /// Takes the next frame off `input`. After `None`, the next call must be given what is left
    /// of `input` and more. Once the stream has `ended`, what is left is a frame too.
    #[inline]
    pub fn next<'a>(&mut self, input: &mut &'a [u8], ended: bool) -> Option<Frame<'a>> {
        let searched = self.skip(input)?;
        self.state = State::Start { searched: 0 };
        let bytes = *input;
        if let Some((len, body)) = counted(bytes) {
            let wanted = len.min(self.limit);
            if body.len() < wanted && !ended {
                return None;
            }
            let (frame, rest) = body.split_at(wanted.min(body.len()));
            *input = rest;
            if len == wanted {
                return Some(Frame::Whole(frame));
            }
            self.state = State::SkippingOctets(len - frame.len());
            return Some(Frame::TooLong(frame));
        }
        let end = terminator(&bytes[searched..]).map(|at| searched + at);
        let line = &bytes[..end.unwrap_or(bytes.len())];
        let len = line.strip_suffix(b"\r").unwrap_or(line).len();
        // With a small limit, the bytes so far may still be the start of a count.
        if end.is_none() && !ended && len <= self.limit.max(LONGEST_COUNT + 1) || bytes.is_empty() {
            self.state = State::Start { searched: bytes.len() };
            return None;
        }
        *input = &bytes[end.map_or(bytes.len(), |end| end + 1)..];
        if end.is_none() {
            self.state = State::SkippingLine;
        }
        Some(if len > self.limit {
            Frame::TooLong(&line[..self.limit])
        } else {
            Frame::Whole(&line[..len])
        })
    }

    /// Steps over the rest of a frame that was too long, if `input` holds its end.
    #[inline]
    fn skip(&mut self, input: &mut &[u8]) -> Option<usize> {
        let end = match &mut self.state {
            State::Start { searched } => return Some(*searched),
            State::SkippingLine => terminator(input).map(|at| at + 1),
            State::SkippingOctets(left) if *left <= input.len() => Some(*left),
            State::SkippingOctets(left) => {
                *left -= input.len();
                None
            }
        };
        *input = &input[end.unwrap_or(input.len())..];
        end.map(|_| 0)
    }
}

#[inline]
fn terminator(bytes: &[u8]) -> Option<usize> {
    memchr::memchr2(b'\n', 0, bytes)
}

/// The octet count that the bytes start with, and what follows it.
#[inline]
fn counted(bytes: &[u8]) -> Option<(usize, &[u8])> {
    if !matches!(bytes.first(), Some(b'1'..=b'9')) {
        return None;
    }
    let digits = bytes.iter().take(LONGEST_COUNT).take_while(|byte| byte.is_ascii_digit()).count();
    let len = bytes[..digits].iter().fold(0, |len, digit| len * 10 + usize::from(digit - b'0'));
    bytes[digits..].starts_with(b" <").then(|| (len, &bytes[digits + 1..]))
}
