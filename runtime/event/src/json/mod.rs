//! JSON to and from msgpack, in one pass each and with no tree in between.

mod read;
mod split;
mod write;

pub(crate) use read::KnownKeys;
pub use read::{Error, read_object};
pub use split::{Scanner, records};
pub use write::{to_text, write_fields, write_record, write_string, write_value};

use wide::u8x16;

/// Past so many bytes, a text is worth searching in larger steps.
const LONG: usize = 1024;

/// Marks the bytes that JSON does not allow bare in a string.
#[inline(always)]
fn special(bytes: u8x16) -> u8x16 {
    // This moves the quote next to the control characters.
    let moved = bytes ^ u8x16::splat(2);
    moved.min(u8x16::splat(0x20)).simd_eq(moved) | bytes.simd_eq(u8x16::splat(b'\\'))
}
