//! Sets of bytes, looked for sixteen at a time.

use std::ops::{BitOr, BitOrAssign, Not};
use wide::u8x16;

/// Any of the ASCII bytes, and all of the others or none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ByteSet {
    /// By a byte's low four bits, a bit for each value of the three above those.
    rows: [u8; 16],
    /// All ones if it has the bytes past ASCII.
    others: u32,
}

impl ByteSet {
    pub const ALL: ByteSet = ByteSet { rows: [u8::MAX; 16], others: u32::MAX };

    #[inline(always)]
    pub fn contains(&self, byte: u8) -> bool {
        match byte {
            0..0x80 => self.rows[usize::from(byte & 15)] >> (byte >> 4) & 1 != 0,
            _ => self.others != 0,
        }
    }

    pub fn overlaps(self, other: ByteSet) -> bool {
        !self | !other != ByteSet::ALL
    }

    /// A bit for each of these bytes that it has.
    #[inline(always)]
    pub fn among(&self, bytes: &[u8; 16]) -> u32 {
        const COLUMNS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
        let bytes = u8x16::from_array(*bytes);
        let rows = u8x16::from_array(self.rows).shuffle(bytes & u8x16::splat(15));
        let columns = u8x16::from_array(COLUMNS).shuffle(bytes >> 4_u32);
        let lacked = (rows & columns).simd_eq(u8x16::splat(0)).to_bitmask();
        lacked ^ 0xffff | bytes.to_bitmask() & self.others
    }

    /// The first place from `at` on whose byte it has, or lacks if not `wanted`; or else the end.
    #[inline(always)]
    pub fn find(&self, wanted: bool, bytes: &[u8], mut at: usize) -> usize {
        let flip = if wanted { 0 } else { 0xffff };
        while let Some(chunk) = bytes[at..].first_chunk() {
            match self.among(chunk) ^ flip {
                0 => at += 16,
                found => return at + found.trailing_zeros() as usize,
            }
        }
        let Some(last) = bytes.last_chunk() else {
            let is_wanted = |&at: &usize| self.contains(bytes[at]) == wanted;
            return (at..bytes.len()).find(is_wanted).unwrap_or(bytes.len());
        };
        let found = (self.among(last) ^ flip | 1 << 16) >> (at + 16 - bytes.len());
        at + found.trailing_zeros() as usize
    }

    /// The last place from `start` on whose byte it has.
    #[inline(always)]
    pub fn find_last(&self, mut bytes: &[u8], start: usize) -> Option<usize> {
        while let Some((rest, chunk)) = bytes.split_last_chunk()
            && bytes.len() > start
        {
            if let Some(found) = self.among(chunk).checked_ilog2() {
                return Some(rest.len() + found as usize).filter(|&at| at >= start);
            }
            bytes = rest;
        }
        (start..bytes.len()).rfind(|&at| self.contains(bytes[at]))
    }
}

impl FromIterator<u8> for ByteSet {
    fn from_iter<I: IntoIterator<Item = u8>>(bytes: I) -> ByteSet {
        let mut set = ByteSet::default();
        for byte in bytes {
            match byte {
                0..0x80 => set.rows[usize::from(byte & 15)] |= 1 << (byte >> 4),
                _ => set.others = u32::MAX,
            }
        }
        set
    }
}

impl BitOr for ByteSet {
    type Output = ByteSet;

    fn bitor(self, other: ByteSet) -> ByteSet {
        let rows = std::array::from_fn(|row| self.rows[row] | other.rows[row]);
        ByteSet { rows, others: self.others | other.others }
    }
}

impl BitOrAssign for ByteSet {
    fn bitor_assign(&mut self, other: ByteSet) {
        *self = *self | other;
    }
}

impl Not for ByteSet {
    type Output = ByteSet;

    #[inline(always)]
    fn not(self) -> ByteSet {
        ByteSet { rows: (!u8x16::from_array(self.rows)).to_array(), others: !self.others }
    }
}
