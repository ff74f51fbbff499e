//! The framer gives the same frames however a stream is cut into reads.

mod common;

use proptest::prelude::*;
use weir_event::format::{Frame, Framer};

/// Each frame, and whether it is whole.
type Frames = Vec<(Vec<u8>, bool)>;

fn frames(stream: &[u8], limit: usize, reads: &[usize]) -> Frames {
    let (mut framer, mut buffer, mut found) = (Framer::new(limit), Vec::new(), Vec::new());
    let (mut unread, mut reads) = (stream, reads.iter().cycle());
    loop {
        let read;
        (read, unread) = unread.split_at(unread.len().min(*reads.next().unwrap()));
        buffer.extend_from_slice(read);
        let mut rest = &buffer[..];
        while let Some(frame) = framer.next(&mut rest, read.is_empty()) {
            found.push(match frame {
                Frame::Whole(bytes) => (bytes.to_vec(), true),
                Frame::TooLong(bytes) => (bytes.to_vec(), false),
            });
        }
        buffer = rest.to_vec();
        assert!(buffer.len() <= limit + 12, "it holds {} bytes", buffer.len());
        if read.is_empty() {
            return found;
        }
    }
}

#[test]
fn digits_count_octets_only_before_a_space_and_a_bracket() {
    let cases: &[(&str, &[&str])] = &[
        ("7 <13>a\nb5 <13>c", &["<13>a\nb", "<13>c"]),
        ("2026-03-04 a\n1222\n", &["2026-03-04 a", "1222"]),
        ("5 apples\n12\n5 <13>c<13>d\r\n3", &["5 apples", "12", "<13>c", "<13>d", "3"]),
        ("0 <1\n05 <13>c\n1234567890 <13>c\n", &["0 <1", "05 <13>c", "1234567890 <13>c"]),
        ("<13>a\0<13>b\0", &["<13>a", "<13>b"]),
        ("50 <13>cut short", &["<13>cut short"]),
    ];
    for (stream, expected) in cases {
        let expected: Frames = expected.iter().map(|text| (text.as_bytes().into(), true)).collect();
        for size in 1..=stream.len() {
            assert_eq!(frames(stream.as_bytes(), 100, &[size]), expected, "{stream:?} by {size}");
        }
    }
}

#[test]
fn a_datagram_loses_only_a_count_that_is_right() {
    assert_eq!(Frame::of_datagram(b"5 <13>c", 5), Frame::Whole(b"<13>c"));
    assert_eq!(Frame::of_datagram(b"3 <13>c", 9), Frame::Whole(b"3 <13>c"));
    assert_eq!(Frame::of_datagram(b"<13>cd", 5), Frame::TooLong(b"<13>c"));
}

/// A message, and the bytes that carry it.
fn framed() -> impl Strategy<Value = (String, String)> {
    let line = ("([<a-z][ -~é]{0,60})?|[0-9]{1,12}", prop::sample::select(&["\n", "\r\n", "\0"]));
    prop_oneof![
        line.prop_map(|(text, end)| (text.clone(), text + end)),
        "<[ -~é\n\r\\x00]{0,60}".prop_map(|text| (text.clone(), format!("{} {text}", text.len()))),
    ]
}

proptest! {
    #![proptest_config(common::seeded())]

    #[test]
    fn mixed_framings_come_back_and_a_long_frame_costs_only_itself(
        messages in prop::collection::vec(framed(), 0..20),
        limit in 1..80usize,
        reads in prop::collection::vec(1..50usize, 1..8),
    ) {
        let stream: String = messages.iter().map(|(_, bytes)| &**bytes).collect();
        let cut = |text: &[u8]| (text[..text.len().min(limit)].to_vec(), text.len() <= limit);
        let expected: Frames = messages.iter().map(|(text, _)| cut(text.as_bytes())).collect();
        prop_assert_eq!(frames(stream.as_bytes(), limit, &reads), expected);
    }

    #[test]
    fn any_bytes_give_the_same_frames_in_pieces_as_at_once(
        stream in "([0-9]{1,3}| <|[ <a\r\n\\x00]){0,120}",
        limit in 1..40usize,
        reads in prop::collection::vec(1..9usize, 1..8),
    ) {
        let stream = stream.as_bytes();
        prop_assert_eq!(frames(stream, limit, &reads), frames(stream, limit, &[usize::MAX]));
    }
}
