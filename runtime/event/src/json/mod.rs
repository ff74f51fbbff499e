//! JSON to and from msgpack, in one pass each and with no tree in between.

mod read;
mod split;
mod write;

pub use read::{Error, read_object};
pub use split::{Scanner, records};
pub use write::{to_text, write_fields, write_string, write_value};

use wide::u8x16;

/// A bit for each of the bytes that JSON does not allow bare in a string.
#[inline(always)]
fn special(chunk: [u8; 16]) -> u32 {
    let bytes = u8x16::from_array(chunk);
    let control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
    (bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\')) | control).to_bitmask()
}

/// The length of the prefix that has no quote, backslash or control character.
#[inline(always)]
fn plain_prefix(bytes: &[u8]) -> usize {
    let mut at = 0;
    while let Some(chunk) = bytes[at..].first_chunk() {
        match special(*chunk) {
            0 => at += 16,
            found => return at + found.trailing_zeros() as usize,
        }
    }
    match bytes.last_chunk() {
        Some(last) => bytes.len() - 16 + (special(*last) | 1 << 16).trailing_zeros() as usize,
        None => bytes.iter().take_while(|&&byte| byte >= 0x20 && !b"\"\\".contains(&byte)).count(),
    }
}
