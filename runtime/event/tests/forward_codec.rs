//! The Forward protocol and foreign msgpack, against rmpv.

mod common;

use common::{assert_valid, json_text, label, seeded};
use proptest::prelude::*;
use rmpv::Value;
use std::io::Write;
use weir_event::forward::handshake::{Helo, Secrets, User};
use weir_event::forward::{self, Framer, Message, Refusal};
use weir_event::msgpack::{self, Fault, Values};
use weir_event::{Batch, Builder, Invalid, Limits, Time, json};

const LIMIT: usize = 1 << 20;

fn now() -> Time {
    Time::new(1_800_000_000, 7).unwrap()
}

fn pack(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).unwrap();
    bytes
}

fn list<const N: usize>(items: [Value; N]) -> Value {
    Value::Array(items.into())
}

fn map<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Map(fields.map(|(key, value)| (key.into(), value)).into())
}

fn event_time(seconds: u32, nanos: u32) -> Value {
    Value::Ext(0, [seconds.to_be_bytes(), nanos.to_be_bytes()].concat())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[derive(Debug, PartialEq)]
struct Decoded {
    events: Batch,
    bad: Vec<(Vec<u8>, Fault)>,
    ack: Vec<u8>,
}

fn decode(bytes: &[u8]) -> Result<Decoded, Refusal> {
    let (message, mut expanded) = (Message::parse(bytes)?, Vec::new());
    let mut events = message.events(&mut expanded, LIMIT)?;
    let (mut builder, mut bad, mut ack) = (Builder::new(Limits::default()), Vec::new(), Vec::new());
    while let Some(result) = events.read(now(), &mut builder) {
        bad.extend(result.err().map(|bad| (bad.bytes.to_vec(), bad.fault)));
    }
    events.write_ack(false, &mut ack);
    let events = builder.finish(label("t"));
    assert_valid(&events);
    Ok(Decoded { events, bad, ack })
}

fn entry(bytes: &[u8]) -> Result<(Time, String), Fault> {
    let (mut rest, mut builder) = (bytes, Builder::new(Limits { event_size: 100, depth: 3 }));
    let result = msgpack::read_entry(&mut rest, now(), &mut builder);
    assert!(rest.is_empty() && result.err().is_none_or(|bad| bad.bytes == bytes));
    result.map_err(|bad| bad.fault)?;
    Ok(builder.last().map(|entry| (entry.time, json_text(entry))).unwrap())
}

fn frames(stream: &[u8], limit: usize, piece: usize) -> (Vec<Vec<u8>>, Option<Refusal>) {
    let (mut framer, mut held, mut frames) = (Framer::new(limit), Vec::new(), Vec::new());
    for piece in stream.chunks(piece) {
        held.extend_from_slice(piece);
        let mut rest = &held[..];
        loop {
            match framer.next(&mut rest) {
                Ok(Some(frame)) => frames.push(frame.to_vec()),
                Ok(None) => break,
                Err(refusal) => return (frames, Some(refusal)),
            }
        }
        held = rest.to_vec();
    }
    (frames, None)
}

fn scalar() -> impl Strategy<Value = Value> {
    prop_oneof![
        Just(Value::Nil),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f32>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        ".{0,40}".prop_map(Value::from),
        any::<Vec<u8>>().prop_map(Value::from),
        any::<(i8, Vec<u8>)>().prop_map(|(kind, bytes)| Value::Ext(kind, bytes)),
    ]
}

fn map_of(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::btree_map(".{0,8}", values, 0..6)
        .prop_map(|fields| Value::Map(fields.into_iter().map(|(k, v)| (k.into(), v)).collect()))
}

fn entries() -> impl Strategy<Value = Vec<(Value, Value)>> {
    let value = scalar().prop_recursive(3, 12, 4, |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), map_of(inner)]
    });
    let time = (0..u32::MAX - 1, 0..1_000_000_000_u32).prop_map(|(s, n)| event_time(s, n));
    prop::collection::vec((time, map_of(value)), 1..6)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_mode_gives_the_senders_own_bytes(entries in entries(), piece in 1..200_usize) {
        let pairs: Vec<_> = entries.iter().cloned().map(|(t, r)| list([t, r])).collect();
        let with_metadata = entries.iter().cloned().map(|(t, r)| list([list([t, map([])]), r]));
        let packed: Vec<u8> = pairs.iter().flat_map(pack).collect();
        let members: Vec<u8> = pairs.iter().flat_map(|pair| gzip(&pack(pair))).collect();
        let options = |compressed: &str| {
            map([("compressed", compressed.into()), ("chunk", "id\n".into())])
        };
        let messages = [
            list(["t".into(), pairs.into(), options("text")]),
            list(["t".into(), Value::Array(with_metadata.collect()), options("text")]),
            list(["t".into(), packed.clone().into(), options("text")]),
            list(["t".into(), members.into(), options("gzip")]),
        ]
        .map(|message| pack(&message));
        prop_assert_eq!(frames(&messages.join(&0xc0), LIMIT, piece), (messages.to_vec(), None));
        for message in messages {
            let decoded = decode(&message).unwrap();
            prop_assert_eq!(decoded.events.bytes(), &packed);
            prop_assert_eq!(forward::ack(&decoded.ack), Some(&b"id\n"[..]));
        }
        let singles = entries.into_iter().map(|(t, r)| pack(&list(["t".into(), t, r])));
        let singles = singles.flat_map(|single| decode(&single).unwrap().events.bytes().clone());
        prop_assert_eq!(singles.collect::<Vec<_>>(), packed);
    }

    #[test]
    fn what_is_written_is_read_back(entries in entries(), is_gzip: bool) {
        let packed: Vec<u8> = entries.into_iter().flat_map(|(t, r)| pack(&list([t, r]))).collect();
        let batch = Batch::validate(label("t"), packed.into(), Limits::default()).unwrap();
        let mut message = Vec::new();
        forward::write_message(&batch.singles().collect::<Vec<_>>(), is_gzip, Some("id"), &mut message);
        let parsed = rmpv::decode::read_value(&mut &message[..]).unwrap();
        prop_assert_eq!(parsed[2]["size"].as_u64(), Some(batch.len() as u64));
        let ack = pack(&map([("ack", "id".into())]));
        prop_assert_eq!(decode(&message), Ok(Decoded { events: batch, bad: Vec::new(), ack }));
    }

    #[test]
    fn damaged_entries_give_valid_events_and_every_other_byte_back(
        entries in entries(),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..5),
    ) {
        let mut bytes: Vec<u8> = entries.into_iter().flat_map(|(t, r)| pack(&list([t, r]))).collect();
        damage.iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = *byte);
        let (mut rest, mut builder) = (&bytes[..], Builder::new(Limits::default()));
        while !rest.is_empty() {
            let (before, count) = (rest, builder.len());
            let result = msgpack::read_entry(&mut rest, now(), &mut builder);
            prop_assert_eq!(builder.len(), count + usize::from(result.is_ok()));
            let taken = &before[..before.len() - rest.len()];
            prop_assert!(!taken.is_empty() && result.err().is_none_or(|bad| bad.bytes == taken));
        }
        let mut values = Values::new(&bytes);
        while values.read(now(), |_| now(), &mut builder).is_some() {}
        assert_valid(&builder.finish(label("t")));
        let _ = decode(&bytes);
    }

    #[test]
    fn json_is_split_into_the_same_records_however_it_is_laid_out(
        texts in prop::collection::vec(r#"[\\"\[\]{},a\né]{0,24}"#, 1..5),
        piece in 1..20_usize,
    ) {
        let records: Vec<_> = texts.iter().map(|text| serde_json::json!({text: [text, {}]})).collect();
        let all = serde_json::json!(records);
        let each = |between| records.iter().map(|it| format!("{it}{between}")).collect::<String>();
        let pretty = records.iter().map(|it| format!("{it:#}\n")).collect();
        for text in [format!("{all}"), format!("{all:#}"), each("\r\n"), each(""), pretty] {
            let found = json::records(&text).map(|it| serde_json::from_str(it).unwrap());
            prop_assert_eq!(&found.collect::<Vec<serde_json::Value>>(), &records);
        }
        let message = all.to_string().into_bytes();
        let stream = [&message[..], b"\n", &message].concat();
        prop_assert_eq!(frames(&stream, LIMIT, piece), (vec![message.clone(), message], None));
    }
}

#[test]
fn times_are_read_in_every_form_that_senders_use() {
    let read = |time| entry(&pack(&list([time, map([])]))).map(|(time, _)| time.nanos());
    let second = 1_700_000_000_000_000_000;
    let stamp = |bytes: &[&[u8]]| Value::Ext(-1, bytes.concat());
    for (time, nanos) in [
        (1_700_000_000.into(), second),
        (1.into(), 1_000_000_000),
        (1_700_000_000_123_u64.into(), second + 123_000_000),
        (1_700_000_000.123.into(), second + 123_000_000),
        (1.5.into(), 1_500_000_000),
        (0.into(), now().nanos()),
        (Value::Nil, now().nanos()),
        (event_time(0, 0), 0),
        (list([1_700_000_000.into(), map([])]), second),
        (stamp(&[&1_700_000_000_u32.to_be_bytes()]), second),
        (stamp(&[&(5 << 34 | 1_700_000_000_u64).to_be_bytes()]), second + 5),
        (stamp(&[&5_u32.to_be_bytes(), &1_700_000_000_u64.to_be_bytes()]), second + 5),
    ] {
        assert_eq!(read(time.clone()), Ok(nanos), "{time}");
    }
    for time in [(-1).into(), f64::NAN.into(), "now".into(), event_time(1, 1_000_000_000)] {
        assert_eq!(read(time), Err(Fault::Time));
    }
    let long_form = entry(b"\x92\xc7\x08\x00\0\0\0\x01\0\0\0\x02\x80");
    assert_eq!(long_form.unwrap().0.nanos(), 1_000_000_002);
}

#[test]
fn foreign_records_are_repaired_with_nothing_lost_or_handed_back_whole() {
    let large = [&b"\x81\xa1a\xc6\0\x02\0\0"[..], &[0; 2 << 16]].concat();
    for (record, expected) in [
        (
            &b"\x84\x01\x01\xc3\x02\xc0\x03\xc4\x01k\x04"[..],
            Ok(r#"{"1":1,"true":2,"null":3,"k":4}"#),
        ),
        (b"\x83\xa1a\x01\xa1b\x02\xa1a\x03", Ok(r#"{"a":[1,3],"b":2}"#)),
        (b"\x82\xa1a\x01\xa1a\x01", Ok(r#"{"a":1}"#)),
        (b"\x82\xa11\x01\x01\x02", Ok(r#"{"1":[1,2]}"#)),
        (b"\x81\xa1\xff\x91\xa4caf\xe9", Ok(r#"{"\\xFF":["caf\\xE9"]}"#)),
        (b"\x81\x90\x01", Err(Fault::Key)),
        (b"\x01", Err(Invalid::NotAMap.into())),
        (b"\x81\xa1a\x91\x91\x90", Err(Invalid::TooDeep.into())),
        (b"\x82\xa1a\x01", Err(Invalid::Malformed.into())),
        (&large, Err(Invalid::TooLarge.into())),
    ] {
        let read = entry(&[b"\x92\x01", record].concat()).map(|(_, json)| json);
        assert_eq!(read, expected.map(str::to_owned));
    }
}

#[test]
fn fluent_bits_metadata_and_groups_are_kept() {
    let entry =
        |seconds, metadata, record| list([list([event_time(seconds, 0), metadata]), record]);
    let entries = list([
        entry(u32::MAX, map([("schema", "otlp".into())]), map([("resource", 1.into())])),
        entry(5, map([("span", 2.into())]), map([("a", 3.into())])),
        entry(u32::MAX - 1, map([]), map([])),
    ]);
    let events = decode(&pack(&list(["t".into(), entries]))).unwrap().events;
    let read: Vec<_> = events.entries().map(|it| (it.time.seconds(), json_text(it))).collect();
    let group = r#"{"resource":1,"_metadata":{"schema":"otlp"}}"#;
    let event = r#"{"a":3,"_metadata":{"span":2}}"#;
    assert_eq!(read, [(now().seconds(), group.into()), (5, event.into())]);
}

#[test]
fn empty_metadata_adds_no_field_however_long_its_header() {
    for empty in [&[0x80][..], &[0xde, 0, 0], &[0xdf, 0, 0, 0, 0]] {
        let entry = |seconds, record: &[u8]| {
            [&[0x92, 0x92][..], &pack(&event_time(seconds, 0)), empty, record].concat()
        };
        let entries = [entry(5, &pack(&map([("a", 3.into())]))), entry(u32::MAX - 1, empty)];
        let events = decode(&pack(&list(["t".into(), entries.concat().into()]))).unwrap().events;
        assert_eq!(events.entries().map(json_text).collect::<Vec<_>>(), [r#"{"a":3}"#]);
    }
}

#[test]
fn a_message_that_cannot_be_read_is_refused_whole() {
    let packed = |bytes: Vec<u8>, key, value| list(["t".into(), bytes.into(), map([(key, value)])]);
    let record = || map([("a", 1.into())]);
    for (message, refusal) in [
        (packed(gzip(&vec![0; LIMIT + 1]), "compressed", "gzip".into()), Refusal::TooLarge),
        (packed(gzip(b"abc")[..15].into(), "compressed", "gzip".into()), Refusal::Damaged),
        (packed(vec![1], "compressed", "zstd".into()), Refusal::Compression),
        (packed(vec![1], "fluent_signal", 1.into()), Refusal::NotLogs),
        (list([1.into(), 1.into(), record()]), Refusal::NotAMessage),
        (list(["t".into(), record()]), Refusal::NotAMessage),
        (list(["t".into(), "2026-03-04".into(), record()]), Refusal::NotAMessage),
        (list(["t".into(), list([1.into(), map([])]), record()]), Refusal::NotAMessage),
    ] {
        assert_eq!(decode(&pack(&message)), Err(refusal));
    }
}

#[test]
fn a_size_past_the_limit_is_refused_from_its_announcement() {
    for start in [&b"\x92\xa1t\xc6\x7f\0\0\0"[..], b"\x92\xa1t\xdd\x7f\0\0\0"] {
        assert_eq!(frames(start, LIMIT, 1).1, Some(Refusal::TooLarge));
    }
    assert_eq!(frames(b"GET / HTTP/1.1", LIMIT, 1).1, Some(Refusal::NotForward));
    assert_eq!(frames(b"\x92\xa1t\xc1", LIMIT, 1).1, Some(Refusal::NotForward));
}

#[test]
fn each_side_of_the_handshake_needs_the_others_proof() {
    let side = |hostname: &str, key: &str, password: Option<&str>| Secrets {
        shared_key: key.into(),
        hostname: hostname.into(),
        users: password.iter().map(|&it| User { name: "u".into(), password: it.into() }).collect(),
    };
    let shake = |server: Secrets, client: Secrets| {
        let helo = server.helo("nonce");
        let helo = Helo::parse(&helo).unwrap();
        let (pong, admitted) = server.pong("nonce", &client.ping(&helo, "salt")?);
        let checked = client.check_pong(&helo, "salt", &pong);
        assert_eq!(admitted.is_ok(), checked.is_ok());
        checked
    };
    assert_eq!(shake(side("s", "k", None), side("c", "k", None)), Ok(()));
    assert_eq!(shake(side("s", "k", Some("p")), side("c", "k", Some("p"))), Ok(()));
    for (server, client, words) in [
        (side("s", "k", None), side("c", "x", None), "shared key is wrong"),
        (side("s", "k", Some("p")), side("c", "k", Some("x")), "password is wrong"),
        (side("s", "k", Some("p")), side("c", "k", None), "asks for a `user`"),
    ] {
        assert!(shake(server, client).unwrap_err().contains(words));
    }

    let (client, helo) = (side("c", "k", None), side("s", "unknown", None).helo("nonce"));
    let helo = Helo::parse(&helo).unwrap();
    let ping = rmpv::decode::read_value(&mut &client.ping(&helo, "salt").unwrap()[..]).unwrap();
    for hostname in ["c", "s"] {
        let echo = list(["PONG".into(), true.into(), "".into(), hostname.into(), ping[3].clone()]);
        assert!(client.check_pong(&helo, "salt", &pack(&echo)).is_err());
    }
}
