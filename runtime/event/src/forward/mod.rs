//! Fluent's Forward protocol, version 1, as functions of bytes.
//!
//! A [`Framer`] finds the messages in a stream. A [`Message`] is `[tag, time, record]`,
//! `[tag, [entries]]` or `[tag, packed entries]`, each with a map of options after it or not.

pub mod handshake;

use crate::msgpack::{self, Bad, Extent, Scanner, lookup, take, take_bytes};
use crate::{Batch, Builder, Limits, Time, gzip, json, text};
use std::borrow::Cow;
use std::io::Write;
use weir_record::write::{ARRAY, Binary, MAP};
use weir_record::{Encode, Token, token, validate_record};

/// Longer ids are not acknowledged, since each is held until its commit.
const LONGEST_CHUNK_ID: usize = 1024;

/// Why a whole message gave no events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this is not the Forward protocol")]
    NotForward,
    #[error("the sender speaks TLS, and this source has no `tls`")]
    Tls,
    #[error("the sender has a shared key, and this source has no `shared-key`")]
    Handshake,
    #[error("the message is not [tag, time, record] or [tag, entries]")]
    NotAMessage,
    #[error("the message is larger than max-message-size")]
    TooLarge,
    #[error("the message's gzip is damaged or cut short")]
    Damaged,
    #[error("the message is compressed with something other than gzip")]
    Compression,
    #[error("the message holds metrics or traces, not logs")]
    NotLogs,
    #[error("the message is not valid JSON, or is nested deeper than max-depth")]
    Json,
    #[error("the connection ended in the middle of a message")]
    CutShort,
}

/// Finds the messages in a stream, which is msgpack unless it starts like JSON.
pub struct Framer {
    limit: usize,
    is_json: Option<bool>,
    msgpack: Scanner,
    json: json::Scanner,
}

impl Framer {
    /// `limit` is the most bytes in a message.
    pub fn new(limit: usize) -> Framer {
        Framer { limit, is_json: None, msgpack: Scanner::default(), json: json::Scanner::default() }
    }

    pub fn is_json(&self) -> bool {
        self.is_json == Some(true)
    }

    /// Takes the next message, if all of it is there. What is left must be given again, with more
    /// after it. After an error, the stream cannot be followed any further.
    #[inline]
    pub fn next<'a>(&mut self, rest: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Refusal> {
        let Some(&first) = rest.first() else { return Ok(None) };
        let extent = if *self.is_json.get_or_insert(first == b'[') {
            *rest = rest.trim_ascii_start();
            match rest.first() {
                None => return Ok(None),
                Some(b'[') => {
                    self.json.scan(rest).map_or(Extent::AtLeast(rest.len() as u64), Extent::Whole)
                }
                Some(_) => Extent::Malformed,
            }
        } else {
            // A nil is a heartbeat.
            *rest = &rest[rest.iter().take_while(|&&byte| byte == 0xc0).count()..];
            match rest.first() {
                None => return Ok(None),
                Some(0x90..=0x9f | 0xdc | 0xdd) => self.msgpack.scan(rest),
                Some(0x16) => return Err(Refusal::Tls),
                Some(_) => Extent::Malformed,
            }
        };
        match extent {
            Extent::Whole(len) if len <= self.limit => Ok(rest.split_off(..len)),
            Extent::AtLeast(len) if len <= self.limit as u64 => Ok(None),
            Extent::Malformed => Err(Refusal::NotForward),
            _ => Err(Refusal::TooLarge),
        }
    }
}

/// A message in JSON, as msgpack.
pub fn from_json(message: &[u8], limits: Limits) -> Result<Vec<u8>, Refusal> {
    // The parser reads objects, and a record stands up to three arrays deep in a message.
    let object = format!("{{\"\":{}}}", text::lossy(message));
    let mut builder = Builder::new(Limits { depth: limits.depth + 4, ..Limits::WIDEST });
    let draft = json::read_object(&object, builder.draft()).map_err(|_| Refusal::Json)?;
    draft.finish(Time::default()).map_err(|_| Refusal::TooLarge)?;
    let value = builder.last().and_then(|entry| entry.record().raw("")).ok_or(Refusal::Json)?;
    Ok(value.bytes().to_vec())
}

/// A message whose events have not been looked at.
pub struct Message<'a> {
    pub tag: Cow<'a, str>,
    events: Events<'a>,
}

#[derive(Clone, Copy)]
enum Mode<'a> {
    /// One time and record, of this message.
    Single(&'a [u8]),
    /// So many entries, and then the options. Finding those sooner would cost another pass.
    Listed(u32),
    Packed,
}

/// The events of a message that are yet to be read.
#[derive(Clone, Copy)]
pub struct Events<'a> {
    mode: Mode<'a>,
    rest: &'a [u8],
    options: &'a [u8],
}

impl<'a> Message<'a> {
    /// Reads the outline of exactly one value.
    pub fn parse(bytes: &'a [u8]) -> Result<Message<'a>, Refusal> {
        let is_array = |mut bytes: &[u8]| matches!(token(&mut bytes), Some(Token::Array(_)));
        let mut rest = bytes;
        let (Some(Token::Array(len)), Some(tag)) = (token(&mut rest), take_bytes(&mut rest)) else {
            return Err(Refusal::NotAMessage);
        };
        let second = rest;
        // Were a record with an odd time taken for options, its dead letter would not have it.
        let (mode, rest, options) = match (token(&mut rest), len) {
            _ if (tag, len) == (b"PING", 6) => return Err(Refusal::Handshake),
            (Some(Token::Array(2)), 3) if !is_array(rest) => return Err(Refusal::NotAMessage),
            (Some(Token::Str(text @ [_, ..])), 3)
                if !is_array(text) && lookup(rest, "compressed").is_none() =>
            {
                return Err(Refusal::NotAMessage);
            }
            (Some(Token::Array(count)), 2 | 3) => (Mode::Listed(count), rest, &[][..]),
            (Some(Token::Str(packed) | Token::Bin(packed)), 2 | 3) => (Mode::Packed, packed, rest),
            (Some(Token::Array(_) | Token::Map(_)), _) => return Err(Refusal::NotAMessage),
            (Some(_), 3) => (Mode::Single(bytes), second, &[][..]),
            (Some(_), 4) if take(&mut rest).is_some() => (Mode::Single(bytes), second, rest),
            _ => return Err(Refusal::NotAMessage),
        };
        Ok(Message { tag: msgpack::text(tag), events: Events { mode, rest, options } })
    }

    fn compression(&self) -> Option<&'a [u8]> {
        let name = lookup(self.events.options, "compressed");
        let name = name.filter(|_| matches!(self.events.mode, Mode::Packed));
        name.and_then(|mut name| take_bytes(&mut name)).filter(|name| *name != b"text")
    }

    /// Whether a packed or single message asks for an acknowledgement.
    pub fn wants_ack(&self) -> bool {
        lookup(self.events.options, "chunk").is_some()
    }

    pub fn is_compressed(&self) -> bool {
        self.compression().is_some()
    }

    /// Its events. Compressed ones are first put in `expanded`, up to `limit` bytes of them.
    pub fn events<'b>(&self, expanded: &'b mut Vec<u8>, limit: usize) -> Result<Events<'b>, Refusal>
    where
        'a: 'b,
    {
        let signal = lookup(self.events.options, "fluent_signal");
        if matches!(signal.and_then(|mut signal| token(&mut signal)), Some(Token::Int(1..))) {
            return Err(Refusal::NotLogs);
        }
        *expanded = match self.compression() {
            None => return Ok(self.events),
            Some(b"gzip") => {
                gzip::expand(self.events.rest, limit).map_err(|error| match error {
                    gzip::Error::Damaged => Refusal::Damaged,
                    gzip::Error::TooLarge => Refusal::TooLarge,
                })?
            }
            Some(_) => return Err(Refusal::Compression),
        };
        Ok(Events { rest: expanded, ..self.events })
    }
}

impl<'a> Events<'a> {
    /// About how many bytes are left.
    pub fn size(&self) -> usize {
        self.rest.len()
    }

    /// Adds the next event, if any entry is left.
    #[inline]
    pub fn read(&mut self, now: Time, out: &mut Builder) -> Option<Result<(), Bad<'a>>> {
        match &mut self.mode {
            _ if self.rest.is_empty() => return None,
            Mode::Packed => {}
            Mode::Listed(0) => {
                self.options = std::mem::take(&mut self.rest);
                return None;
            }
            Mode::Listed(count) => *count -= 1,
            Mode::Single(bytes) => {
                let mut rest = std::mem::take(&mut self.rest);
                let metadata = lookup(self.options, "metadata");
                let added = msgpack::time_of(token(&mut rest), now)
                    .and_then(|time| msgpack::add(&mut rest, metadata, |_| time, out));
                return Some(added.map_err(|fault| Bad { bytes, fault }));
            }
        }
        Some(msgpack::read_entry(&mut self.rest, now, out))
    }

    /// Appends the acknowledgement, if the sender asked for one. All must have been read.
    pub fn write_ack(&self, as_json: bool, out: &mut Vec<u8>) {
        let id = lookup(self.options, "chunk");
        let Some(id) = id.filter(|id| *id != [0xc0] && id.len() <= LONGEST_CHUNK_ID) else {
            return;
        };
        let start = out.len();
        MAP.header(out, 1);
        "ack".encode(out);
        out.extend_from_slice(id);
        if as_json && let Ok(ack) = validate_record(&out.split_off(start), Limits::WIDEST) {
            json::write_value(&mut ack.reader(), out);
        }
    }
}

/// Appends a packed message of batches that have one tag. With an id, it asks for an [`ack`].
pub fn write_message(batches: &[Batch], gzip: bool, id: Option<&str>, out: &mut Vec<u8>) {
    ARRAY.header(out, 3);
    batches[0].label.tag.encode(out);
    if gzip {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let written = batches.iter().try_for_each(|batch| encoder.write_all(batch.bytes()));
        Binary(&written.and_then(|()| encoder.finish()).expect("it writes to memory")).encode(out);
    } else {
        let size: usize = batches.iter().map(|batch| batch.bytes().len()).sum();
        out.reserve(size + 128);
        out.push(0xc6);
        out.extend_from_slice(&(size as u32).to_be_bytes());
        batches.iter().for_each(|batch| out.extend_from_slice(batch.bytes()));
    }
    let texts = [("compressed", gzip.then_some("gzip")), ("chunk", id)];
    MAP.header(out, 1 + texts.iter().filter(|(_, value)| value.is_some()).count());
    "size".encode(out);
    Batch::count(batches).encode(out);
    for (key, value) in texts.into_iter().filter(|(_, value)| value.is_some()) {
        key.encode(out);
        value.encode(out);
    }
}

/// The id that a server's reply acknowledges.
pub fn ack(reply: &[u8]) -> Option<&[u8]> {
    take_bytes(&mut lookup(reply, "ack")?)
}
