//! A quick test for repeated keys, for whoever writes or checks maps key by key.

use crate::Recall;

/// Up to this many keys, comparing each with all earlier ones costs less than remembering them.
const FEW: usize = 4;
/// Up to this many, it costs less than sorting.
const MOST_COMPARED: usize = 32;

/// The hashes of the keys of all the maps that are open.
#[derive(Default)]
pub struct Keys {
    hashes: Vec<u32>,
    /// Those of some maps that had no repeat, by where they started. The next record is likely to
    /// have the same.
    distinct: [Vec<u32>; 8],
    /// Encoded keys that the validator has accepted.
    pub(crate) checked: Recall<KeyHash>,
}

/// One open map.
#[derive(Clone, Copy)]
pub struct KeyScope {
    start: usize,
}

/// What [`Keys`] keeps of a key.
#[derive(Clone, Copy, Default)]
pub struct KeyHash(u32);

impl KeyHash {
    #[inline(always)]
    pub fn of(key: &[u8]) -> KeyHash {
        let (head, tail) = ends(key);
        let mut mixed = head ^ key.len() as u64;
        // Long keys may differ only in the middle.
        if key.len() > 16 {
            for word in key[8..].as_chunks().0 {
                mixed = mix(mixed).rotate_left(29) ^ u64::from_le_bytes(*word);
            }
        }
        KeyHash((mix(mix(mixed).rotate_left(29) ^ tail) >> 32) as u32)
    }
}

impl Keys {
    /// Starts a record, and forgets maps that an error left open.
    #[inline]
    pub fn clear(&mut self) {
        self.hashes.clear();
        self.checked.rewind();
    }

    /// Starts a map.
    #[inline]
    pub fn open(&self) -> KeyScope {
        KeyScope { start: self.hashes.len() }
    }

    /// Notes a key of the innermost open map.
    #[inline(always)]
    pub fn add(&mut self, hash: KeyHash) {
        self.hashes.push(hash.0);
    }

    /// How many keys the innermost open map has.
    #[inline]
    pub fn count(&self, scope: KeyScope) -> usize {
        self.hashes.len() - scope.start
    }

    /// `false` proves that the map has no such key.
    #[inline]
    pub fn may_hold(&self, scope: KeyScope, key: &[u8]) -> bool {
        self.hashes[scope.start..].contains(&KeyHash::of(key).0)
    }

    /// Ends the map. `false` proves that its keys are distinct; `true` calls for an exact check.
    #[inline]
    pub fn close(&mut self, scope: KeyScope) -> bool {
        let hashes = &self.hashes[scope.start..];
        let distinct = &mut self.distinct[scope.start % 8];
        let is_suspect = match hashes.len() {
            ..=FEW => (1..hashes.len())
                .any(|index| hashes[..index].iter().any(|hash| *hash == hashes[index])),
            _ => !are_same(hashes, distinct) && repeats(hashes, distinct),
        };
        self.hashes.truncate(scope.start);
        is_suspect
    }
}

/// In a module, `==` would compare byte by byte.
#[inline(always)]
fn are_same(a: &[u32], b: &[u32]) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(0, |all, (a, b)| all | a ^ b) == 0
}

/// If they do not, `distinct` becomes a copy of them.
fn repeats(hashes: &[u32], distinct: &mut Vec<u32>) -> bool {
    distinct.clear();
    let repeats = if hashes.len() <= MOST_COMPARED {
        // A bit for each spares most comparisons.
        let mut seen = 0u64;
        hashes.iter().enumerate().any(|(index, hash)| {
            let bit = 1 << (hash >> 26);
            let may_repeat = seen & bit != 0;
            seen |= bit;
            may_repeat && hashes[..index].contains(hash)
        })
    } else {
        let mut sorted = hashes.to_vec();
        sorted.sort_unstable();
        sorted.windows(2).any(|pair| pair[0] == pair[1])
    };
    if !repeats {
        distinct.extend_from_slice(hashes);
    }
    repeats
}

#[inline(always)]
fn mix(word: u64) -> u64 {
    word.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Two words that hold every byte of a key of up to 16, and the ends of a longer one.
#[inline(always)]
fn ends(key: &[u8]) -> (u64, u64) {
    if let (Some(head), Some(tail)) = (key.first_chunk(), key.last_chunk()) {
        (u64::from_le_bytes(*head), u64::from_le_bytes(*tail))
    } else if let (Some(head), Some(tail)) = (key.first_chunk(), key.last_chunk()) {
        (u32::from_le_bytes(*head).into(), u32::from_le_bytes(*tail).into())
    } else if let (Some(&first), Some(&last)) = (key.first(), key.last()) {
        (u16::from_le_bytes([first, key[key.len() / 2]]).into(), last.into())
    } else {
        (0, 0)
    }
}

/// Equality with no call to `memcmp` for a short key.
#[inline(always)]
pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && ends(a) == ends(b) && (a.len() <= 16 || a == b)
}
