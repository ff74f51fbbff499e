//! Searching text by vectors, where the distances are too short to pay for a call to `memchr`.

use std::hint::cold_path;
use weir_record::Pen;
use wide::u8x16;

/// How many bytes are looked at in one step.
pub const WINDOW: usize = 32;
pub type Window = [u8; WINDOW];

/// A bit for each byte that `marks` sets to all ones. `N` is 16 or 32.
#[inline(always)]
pub fn bits<const N: usize>(window: &[u8; N], marks: impl Fn(u8x16) -> u8x16) -> u32 {
    let halves = window.as_chunks().0.iter();
    halves.rfold(0, |bits, half| bits << 16 | marks(u8x16::from_array(*half)).to_bitmask())
}

/// The offset of the first byte that `marks` sets to all ones, or else `N`.
#[inline(always)]
pub fn first_in<const N: usize>(window: &[u8; N], marks: impl Fn(u8x16) -> u8x16) -> usize {
    (u64::from(bits(window, marks)) | 1 << N).trailing_zeros() as usize
}

/// The offset of the first byte that `marks` sets to all ones, or else the length.
#[inline(always)]
pub fn first(bytes: &[u8], marks: impl Fn(u8x16) -> u8x16 + Copy) -> usize {
    let mut at = 0;
    while let Some(chunk) = bytes[at..].first_chunk::<16>() {
        match first_in(chunk, marks) {
            16 => at += 16,
            found => return at + found,
        }
    }
    match bytes.last_chunk::<16>() {
        Some(last) => bytes.len() - 16 + first_in(last, marks),
        None => first_in(&padded(bytes), marks).min(bytes.len()),
    }
}

/// The offset of the first of these bytes, or else the length.
#[inline(always)]
pub fn first_of<const N: usize>(text: &(impl AsRef<[u8]> + ?Sized), wanted: [u8; N]) -> usize {
    first(text.as_ref(), |bytes| {
        wanted.iter().fold(u8x16::splat(0), |all, &byte| all | bytes.simd_eq(u8x16::splat(byte)))
    })
}

/// The first 16 bytes, with zeros past the end.
#[inline(always)]
pub fn padded(bytes: &[u8]) -> [u8; 16] {
    let len = bytes.len();
    let (low, high) = if let Some(whole) = bytes.first_chunk() {
        return *whole;
    } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from_le_bytes(*head), u64::from_le_bytes(*tail) >> 8 >> (8 * (15 - len)))
    } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let (head, tail) = (u32::from_le_bytes(*head), u32::from_le_bytes(*tail));
        (u64::from(head) | u64::from(tail) << (8 * (len - 4)), 0)
    } else {
        (bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), 0)
    };
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

/// The first bytes, with zeros past the end.
#[inline(always)]
pub fn window(bytes: &[u8]) -> Window {
    if let Some(whole) = bytes.first_chunk() {
        return *whole;
    }
    let mut window = [0; WINDOW];
    window[..16].copy_from_slice(&padded(bytes));
    window[16..].copy_from_slice(&padded(bytes.get(16..).unwrap_or_default()));
    window
}

/// Copies whole blocks for as long as `marks` sets no byte in them, and returns their length.
#[inline(always)]
pub fn copy_unmarked(bytes: &[u8], marks: impl Fn(u8x16) -> u8x16, pen: &mut Pen) -> usize {
    let mut len = 0;
    for block in bytes.as_chunks::<128>().0 {
        let vectors = block.as_chunks().0.iter().map(|chunk| marks(u8x16::from_array(*chunk)));
        if vectors.fold(u8x16::splat(0), |all, marked| all | marked).any() {
            break;
        }
        pen.put_start(block, block.len());
        len += block.len();
    }
    len
}

/// A text that reads as if zeros followed it, at less cost for each look than [`window`].
#[derive(Clone, Copy)]
pub struct Padded<'a> {
    text: &'a str,
    /// The offsets below this have a whole window in the text.
    inside: usize,
    /// The text from `inside` on, and zeros.
    end: &'a [u8; 2 * WINDOW],
}

impl<'a> Padded<'a> {
    /// `room` must be zeros.
    #[inline(always)]
    pub fn new(text: &'a str, room: &'a mut [u8; 2 * WINDOW]) -> Padded<'a> {
        let inside = text.len().saturating_sub(WINDOW);
        room[..WINDOW].copy_from_slice(&window(&text.as_bytes()[inside..]));
        Padded { text, inside, end: room }
    }

    #[inline(always)]
    pub fn text(self) -> &'a str {
        self.text
    }

    #[inline(always)]
    pub fn at(self, at: usize) -> &'a Window {
        if at < self.inside {
            // SAFETY: by the invariant of `inside`.
            return unsafe { &*self.text.as_ptr().add(at).cast() };
        }
        cold_path();
        self.end[at - self.inside..].first_chunk().expect("the offset is in the text")
    }
}
