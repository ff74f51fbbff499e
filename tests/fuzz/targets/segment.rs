//! Damage to a segment costs only the frames that it touches, and never makes up a batch.

#![no_main]

use bytes::Bytes;
use weir_event::format::Format;
use weir_store::Mark;
use weir_store::segment::{Frame, decode, encode, find_whole};

const SALT: u32 = 7;

/// A place, and the bytes to put there.
type Overwrite<'a> = (u16, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: (Vec<&str>, Vec<Overwrite>, u16)| {
    let (lines, overwrites, cut) = input;
    let (mut whole, mut frames) = (Vec::new(), Vec::new());
    for (events, line) in (0..).zip(lines) {
        let (batch, start) = (weir_fuzz::parse(Format::Text, line).unwrap(), whole.len());
        whole.extend(encode(batch.clone(), Mark { offset: start as u64, events }, SALT));
        frames.push((start..whole.len(), batch));
    }
    let mut damaged = whole.clone();
    for (at, noise) in overwrites {
        damaged.iter_mut().skip(at.into()).zip(noise).for_each(|(byte, new)| *byte = *new);
    }
    damaged.truncate(whole.len().saturating_sub(cut.into()));
    let damaged = Bytes::from(damaged);

    let (mut at, mut found) = (0, Vec::new());
    while let Some(start) = find_whole(&damaged.slice(at as usize..), at, SALT) {
        let rest = damaged.slice(start.offset as usize..);
        let Frame::Whole { batch, end, .. } = decode(&rest, start.offset, SALT) else { panic!() };
        found.push(batch);
        at = end.offset;
    }
    frames.retain(|(range, _)| damaged.get(range.clone()) == whole.get(range.clone()));
    assert!(found.iter().eq(frames.iter().map(|(_, batch)| batch)));
});
