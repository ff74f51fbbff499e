//! Records that follow each other mostly have the same keys in the same order. A reader that
//! expects a key need not search for its end, and can start on the value before it has compared.

/// The longest text that is remembered.
const LONGEST: usize = 32;
/// The texts past so many in a record are not remembered.
const MOST: usize = 512;
/// Nothing is learned from the first few records, which may be all there are.
const FIRST_PAUSE: u8 = 4;
/// Nor for a while after a record that was mostly new, in case that they all differ.
const PAUSE: u8 = 16;

#[derive(Clone, Copy)]
struct Known<T> {
    text: [u8; LONGEST],
    /// All ones in the bytes of `text` that count.
    mask: [u8; LONGEST],
    len: u32,
    meaning: T,
}

/// What short texts have meant, by their place in a record. A meaning must follow from its text
/// alone, so that one that is stale or out of place can cost time and nothing else.
pub struct Recall<T> {
    known: Vec<Known<T>>,
    place: usize,
    /// How many texts this record has taught.
    learned: usize,
    pause: u8,
}

impl<T> Default for Recall<T> {
    fn default() -> Recall<T> {
        Recall { known: Vec::new(), place: 0, learned: 0, pause: FIRST_PAUSE }
    }
}

impl<T: Copy> Recall<T> {
    /// Goes to the start of another record.
    #[inline(always)]
    pub fn rewind(&mut self) {
        self.pause =
            if 2 * self.learned > self.place { PAUSE } else { self.pause.saturating_sub(1) };
        (self.place, self.learned) = (0, 0);
    }

    /// Goes to the next place. If the window starts with its text, gives the length and meaning.
    #[inline(always)]
    pub fn expect(&mut self, window: &[u8; LONGEST]) -> Option<(usize, &T)> {
        self.place += 1;
        let known = self.known.get(self.place - 1)?;
        let triples = words(window).zip(words(&known.text)).zip(words(&known.mask));
        let difference = triples.fold(0, |all, ((a, b), mask)| all | (a ^ b) & mask);
        (difference == 0).then_some((known.len as usize, &known.meaning))
    }

    /// After [`Recall::expect`] has failed, tells it what the first `len` bytes meant.
    #[inline(always)]
    pub fn learn(&mut self, window: &[u8; LONGEST], len: usize, meaning: T) {
        let place = self.place.wrapping_sub(1);
        if self.pause > 0 || len > LONGEST || place >= MOST {
            return;
        }
        self.learned += 1;
        let known = Known { text: *window, mask: *first_bytes(len), len: len as u32, meaning };
        match self.known.get_mut(place) {
            Some(old) => *old = known,
            None => self.known.resize(place + 1, known),
        }
    }
}

/// All ones in the first `len` bytes, which are at most 32.
#[inline(always)]
pub(crate) fn first_bytes(len: usize) -> &'static [u8; 32] {
    static MASKS: [[u8; 32]; 2] = [[0xff; 32], [0; 32]];
    MASKS.as_flattened()[32 - len..].first_chunk().expect("there are two halves")
}

/// The compiler makes vectors of these.
#[inline(always)]
pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word))
}
