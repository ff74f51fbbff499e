//! A stream gives the same frames however it is cut, and every frame parses.

#![no_main]

use weir_event::format::{Format, Frame, Framer};

fn frames(stream: &[u8], limit: usize, piece: usize) -> Vec<(bool, Vec<u8>)> {
    let (mut framer, mut held, mut frames) = (Framer::new(limit), Vec::new(), Vec::new());
    for piece in stream.chunks(piece).chain([&[][..]]) {
        held.extend_from_slice(piece);
        let mut rest = &held[..];
        while let Some(frame) = framer.next(&mut rest, piece.is_empty()) {
            frames.push(match frame {
                Frame::Whole(bytes) => (true, bytes.to_vec()),
                Frame::TooLong(bytes) => (false, bytes.to_vec()),
            });
        }
        held = rest.to_vec();
    }
    frames
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [limit, piece, stream @ ..] = input else { return };
    let limit = usize::from(*limit) + 1;
    let whole = frames(stream, limit, usize::MAX);
    assert_eq!(frames(stream, limit, usize::from(*piece) + 1), whole);
    for (_, frame) in whole {
        assert!(frame.len() <= limit);
        for format in [Format::SyslogWire, Format::SyslogFile] {
            weir_fuzz::records(
                &weir_fuzz::parse(format, &String::from_utf8_lossy(&frame)).unwrap(),
            );
        }
    }
});
