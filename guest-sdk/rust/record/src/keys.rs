//! A quick test for repeated keys, for whoever writes or checks maps key by key.

/// Past this many keys, comparing each hash with all earlier ones would cost more than sorting.
const MOST_COMPARED: usize = 128;

/// The hashes of the keys of all the maps that are open.
#[derive(Default)]
pub struct Keys {
    hashes: Vec<u32>,
}

/// One open map.
#[derive(Clone, Copy)]
pub struct KeyScope {
    start: usize,
    bits: u64,
    suspect: bool,
}

impl Keys {
    /// Forgets maps that an error left open.
    #[inline]
    pub fn clear(&mut self) {
        self.hashes.clear();
    }

    /// Starts a map.
    #[inline]
    pub fn open(&self) -> KeyScope {
        KeyScope { start: self.hashes.len(), bits: 0, suspect: false }
    }

    /// Notes a key of the innermost open map.
    #[inline(always)]
    pub fn add(&mut self, scope: &mut KeyScope, key: &[u8]) {
        let hash = hash(key);
        let bit = 1 << (hash >> 26);
        if scope.bits & bit != 0 {
            let earlier = &self.hashes[scope.start..];
            scope.suspect |= earlier.len() > MOST_COMPARED || earlier.contains(&hash);
        }
        scope.bits |= bit;
        self.hashes.push(hash);
    }

    /// `false` proves that the map has no such key.
    #[inline]
    pub fn may_hold(&self, scope: &KeyScope, key: &[u8]) -> bool {
        self.hashes[scope.start..].contains(&hash(key))
    }

    /// Ends the map. `false` proves that its keys are distinct; `true` calls for an exact check.
    #[inline]
    pub fn close(&mut self, scope: KeyScope) -> bool {
        self.hashes.truncate(scope.start);
        scope.suspect
    }
}

#[inline(always)]
fn hash(key: &[u8]) -> u32 {
    let mixed = if let (Some(head), Some(tail)) = (key.first_chunk(), key.last_chunk()) {
        u64::from_le_bytes(*head) ^ u64::from_le_bytes(*tail).rotate_left(29)
    } else if let (Some(head), Some(tail)) = (key.first_chunk(), key.last_chunk()) {
        u64::from(u32::from_le_bytes(*head)) << 32 | u64::from(u32::from_le_bytes(*tail))
    } else {
        key.iter().fold(0, |hash, &byte| hash << 8 | u64::from(byte))
    };
    ((mixed ^ key.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}
