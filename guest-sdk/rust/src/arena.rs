//! Where edits are kept.

use std::cell::RefCell;
use weir_record::write::{MAP, append};
use weir_record::{Encode, Field, Raw};

const SMALLEST_CHUNK: usize = 16 << 10;

/// Holds what edits write, for the length of one call. Since that outlives the event, a value
/// that was read stays usable while the event is changed.
#[derive(Default)]
pub struct Arena {
    chunks: RefCell<Chunks>,
    scratch: RefCell<Vec<u8>>,
}

/// None grows past its capacity, so their bytes never move.
#[derive(Default)]
struct Chunks {
    open: Vec<u8>,
    full: Vec<Vec<u8>>,
}

impl Chunks {
    #[cold]
    fn add(&mut self, room: usize) {
        let size = room.max(2 * self.open.capacity()).max(SMALLEST_CHUNK);
        self.full.push(std::mem::replace(&mut self.open, Vec::with_capacity(size)));
    }
}

impl Arena {
    pub fn reset(&mut self) {
        let Chunks { open, full } = self.chunks.get_mut();
        open.clear();
        full.clear();
    }

    #[inline(always)]
    pub fn bytes(&self, bytes: &[u8]) -> &[u8] {
        let mut chunks = self.chunks.borrow_mut();
        if chunks.open.capacity() - chunks.open.len() < bytes.len() {
            chunks.add(bytes.len());
        }
        let start = chunks.open.len();
        append(&mut chunks.open, bytes);
        // SAFETY: they have just been written there, and stay as they are until `reset`.
        unsafe { std::slice::from_raw_parts(chunks.open.as_ptr().add(start), bytes.len()) }
    }

    #[inline(always)]
    pub fn text(&self, text: &str) -> &str {
        // SAFETY: they are a copy of text.
        unsafe { str::from_utf8_unchecked(self.bytes(text.as_bytes())) }
    }

    #[inline]
    pub fn encode(&self, value: impl Encode) -> Raw<'_> {
        let mut scratch = self.scratch.borrow_mut();
        scratch.clear();
        value.encode(&mut scratch);
        // SAFETY: `Encode` writes one valid value.
        unsafe { Raw::trusted(self.bytes(&scratch)) }
    }

    /// A map of fields whose keys are distinct.
    pub fn map(&self, fields: &[Field]) -> Raw<'_> {
        // The scratch is taken if a value that is being formatted asks for a record.
        let mut scratch = self.scratch.try_borrow_mut();
        let mut spare = Vec::new();
        let bytes = scratch.as_deref_mut().unwrap_or(&mut spare);
        bytes.clear();
        MAP.header(bytes, fields.len());
        for field in fields {
            field.key.encode(bytes);
            field.value.encode(bytes);
        }
        // SAFETY: that is one map, of strings and valid values.
        unsafe { Raw::trusted(self.bytes(bytes)) }
    }
}
