//! A stream gives the same messages however it is cut, and whatever they give is a valid batch.

#![no_main]

use weir_event::forward::{self, Framer, Message};
use weir_event::{Batch, Builder, Time, msgpack};
use weir_fuzz::{LIMITS, label};

const LIMIT: usize = 1 << 16;

/// As msgpack, up to the first error.
fn messages(stream: &[u8], piece: usize) -> Vec<Vec<u8>> {
    let (mut framer, mut held, mut messages) = (Framer::new(LIMIT), Vec::new(), Vec::new());
    for piece in stream.chunks(piece) {
        held.extend_from_slice(piece);
        let mut rest = &held[..];
        loop {
            match framer.next(&mut rest) {
                Ok(Some(json)) if framer.is_json() => {
                    messages.extend(forward::from_json(json, LIMITS))
                }
                Ok(Some(message)) => messages.push(message.to_vec()),
                Ok(None) => break,
                Err(_) => return messages,
            }
        }
        held = rest.to_vec();
    }
    messages
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [piece, stream @ ..] = input else { return };
    let (whole, now) = (messages(stream, usize::MAX), Time::default());
    assert_eq!(messages(stream, usize::from(*piece) + 1), whole);
    let (mut builder, mut expanded) = (Builder::new(LIMITS), Vec::new());
    for message in whole.iter().filter_map(|bytes| Message::parse(bytes).ok()) {
        let Ok(mut events) = message.events(&mut expanded, LIMIT) else { continue };
        while events.read(now, &mut builder).is_some() {}
        events.write_ack(true, &mut Vec::new());
    }
    let mut values = msgpack::Values::new(stream);
    while values.read(now, |_| now, &mut builder).is_some() {}
    let batch = builder.finish(label());
    assert_eq!(Batch::validate(label(), batch.bytes().clone(), LIMITS), Ok(batch));
});
