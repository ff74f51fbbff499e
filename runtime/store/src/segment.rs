//! The format of segment files: one frame after another, each a header, a label and entries.
//!
//! A file is named after the [`Mark`] of its first frame, and each header repeats its own mark,
//! so that reading can go on after damage and can tell how many events it cost.

use crate::Mark;
use crate::step::Stored;
use bytes::{Buf, Bytes};
use std::ffi::OsStr;
use weir_event::Batch;

pub(crate) const HEADER: usize = 36;
const MAGIC: [u8; 4] = *b"\xffWS1";

pub(crate) fn file_name(start: Mark) -> String {
    format!("{:016x}-{:016x}.seg", start.offset, start.events)
}

pub(crate) fn start_of(file_name: &OsStr) -> Option<Mark> {
    let (offset, events) = file_name.to_str()?.strip_suffix(".seg")?.split_once('-')?;
    Some(Mark {
        offset: u64::from_str_radix(offset, 16).ok()?,
        events: u64::from_str_radix(events, 16).ok()?,
    })
}

fn salted(bytes: &[u8], salt: u32) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

/// A header, with its checksum added.
pub(crate) fn sealed(mut header: Vec<u8>, salt: u32) -> Vec<u8> {
    header.extend(salted(&header, salt));
    header
}

/// What a header has between its magic and its checksum, if both are right.
pub(crate) fn unsealed(header: &[u8], magic: [u8; 4], salt: u32) -> Option<&[u8]> {
    let (content, checksum) = header.split_last_chunk()?;
    content.strip_prefix(&magic).filter(|_| salted(content, salt) == *checksum)
}

/// The header of the frame that holds a batch at this place.
pub(crate) fn header(stored: &Stored, start: Mark, salt: u32) -> Vec<u8> {
    let mark = [start.offset, start.events].map(u64::to_le_bytes);
    let rest = [stored.label.len() as u32, stored.batch.bytes().len() as u32, stored.checksum]
        .map(u32::to_le_bytes);
    sealed([&MAGIC, mark.as_flattened(), rest.as_flattened()].concat(), salt)
}

/// The whole frame that holds a batch at this place.
pub fn encode(batch: Batch, start: Mark, salt: u32) -> Vec<u8> {
    let stored = Stored::new(batch);
    [&header(&stored, start, salt), &stored.label, &stored.batch.bytes()[..]].concat()
}

/// What stands at some place in a segment.
#[derive(Debug)]
pub enum Frame {
    Whole {
        batch: Batch,
        start: Mark,
        end: Mark,
    },
    /// The bytes end early, and that many are needed.
    Short(usize),
    Damaged,
}

/// Reads the frame that the bytes start with, which stand at `offset` in their queue.
pub fn decode(bytes: &Bytes, offset: u64, salt: u32) -> Frame {
    let Some(header) = bytes.get(..HEADER) else { return Frame::Short(HEADER) };
    let Some(mut fields) = unsealed(header, MAGIC, salt) else { return Frame::Damaged };
    let start = Mark { offset: fields.get_u64_le(), events: fields.get_u64_le() };
    let label_len = fields.get_u32_le() as usize;
    let len = HEADER + label_len + fields.get_u32_le() as usize;
    if start.offset != offset {
        return Frame::Damaged;
    } else if bytes.len() < len {
        return Frame::Short(len);
    }
    match Stored::decode(bytes.slice(HEADER..len), label_len, fields.get_u32_le()) {
        Some(stored) => Frame::Whole { start, end: stored.end(start), batch: stored.batch },
        None => Frame::Damaged,
    }
}

/// The place of the first whole frame in the bytes, which stand at `offset` in their queue.
pub fn find_whole(bytes: &Bytes, offset: u64, salt: u32) -> Option<Mark> {
    memchr::memmem::find_iter(bytes, &MAGIC).find_map(|at| {
        match decode(&bytes.slice(at..), offset + at as u64, salt) {
            Frame::Whole { start, .. } => Some(start),
            _ => None,
        }
    })
}
