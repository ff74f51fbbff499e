//! Digests of what senders choose, who must not be able to find two texts that get the same one.

use sha2::{Digest, Sha256};
use weir::{Encode, Event, Value};
use weir_event::record::is_same;

const REMEMBERED: usize = 4096;
/// A longer text is seldom repeated, and is not remembered.
const LONGEST: usize = 128;

/// SHA-256 is slow in WebAssembly, and most keys come again and again, so recent ones are kept.
#[derive(Default)]
pub struct Digests {
    text: Vec<u8>,
    /// Each text has one place, which it takes from any other.
    recent: Vec<Option<(Vec<u8>, [u8; 16])>>,
}

impl Digests {
    /// The first half of the SHA-256 of what `write` appends.
    #[inline]
    pub fn of(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> [u8; 16] {
        self.text.clear();
        write(&mut self.text);
        self.digest()
    }

    /// Tells events apart by their tag and some values.
    pub fn fingerprint<'a>(
        &mut self,
        event: &Event,
        values: impl IntoIterator<Item = Option<Value<'a>>>,
    ) -> [u8; 16] {
        self.of(|text| {
            event.tag().encode(text);
            values.into_iter().for_each(|value| value.encode(text));
        })
    }

    fn digest(&mut self) -> [u8; 16] {
        let text = &self.text;
        let compute = || *Sha256::digest(text).first_chunk().expect("a digest has 32 bytes");
        if text.len() > LONGEST {
            return compute();
        }
        self.recent.resize(REMEMBERED, None);
        match &mut self.recent[place(text)] {
            Some((known, digest)) if is_same(known, text) => *digest,
            place => {
                let (known, digest) = place.get_or_insert_default();
                known.clone_from(text);
                *digest = compute();
                *digest
            }
        }
    }
}

fn place(text: &[u8]) -> usize {
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (words, rest) = text.as_chunks();
    let rest = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let hash = words.iter().map(|word| u64::from_le_bytes(*word)).chain([rest]).fold(0, mix);
    (hash >> (64 - REMEMBERED.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remembered_digest_is_that_of_its_own_text() {
        let (mut digests, mut random) = (Digests::default(), fastrand::Rng::with_seed(1));
        for _ in 0..30_000 {
            let text = random.u32(..10_000).to_string().repeat(random.choice([0, 1, 40]).unwrap());
            assert_eq!(digests.of(|out| out.extend(text.bytes())), Sha256::digest(&text)[..16]);
        }
    }
}
