//! The view, the writer and the validator, against an independent msgpack library.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rmpv::Value as Tree;
use std::collections::BTreeMap;
use weir_record::{Encode, Entries, Invalid, Limits, Path, Pen, Raw, Time, Value, validate, write};

fn map(values: impl Strategy<Value = Tree>) -> impl Strategy<Value = Tree> {
    let fields = prop::collection::btree_map(".{0,40}", values, 0..20);
    fields.prop_map(|fields: BTreeMap<String, Tree>| {
        Tree::Map(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
    })
}

fn records() -> impl Strategy<Value = Tree> {
    let bytes = || prop::collection::vec(any::<u8>(), 0..300);
    let scalars = prop_oneof![
        Just(Tree::Nil),
        any::<bool>().prop_map(Tree::from),
        (any::<i64>(), 0..64).prop_map(|(number, shift)| Tree::from(number >> shift)),
        any::<u64>().prop_map(Tree::from),
        any::<f64>().prop_map(Tree::from),
        ".{0,100}".prop_map(Tree::from),
        bytes().prop_map(Tree::Binary),
        (any::<i8>(), bytes()).prop_map(|(kind, data)| Tree::Ext(kind, data)),
    ];
    map(scalars.prop_recursive(3, 40, 20, |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..20).prop_map(Tree::Array), map(inner)]
    }))
}

fn entry(record: &Tree) -> Vec<u8> {
    let mut bytes = write::entry_header(Time::new(7, 8).unwrap()).to_vec();
    rmpv::encode::write_value(&mut bytes, record).unwrap();
    bytes
}

/// Decodes and encodes every value, with containers opened before their length is known.
fn rewrite(raw: Raw, out: &mut Vec<u8>) {
    match raw.value() {
        Value::Map(record) => {
            let start = write::MAP.open(out);
            for field in record.fields() {
                format_args!("{}", field.key).encode(out);
                rewrite(field.value, out);
            }
            write::MAP.close(out, start, record.fields().len());
        }
        other => other.encode(out),
    }
}

fn rewritten(bytes: &[u8]) -> Option<Vec<u8>> {
    validate(bytes, Limits::default()).ok()?;
    let mut out = Vec::new();
    // SAFETY: validated above.
    for entry in unsafe { Entries::trusted(bytes) } {
        out.extend(write::entry_header(entry.time));
        rewrite(entry.raw_record(), &mut out);
    }
    Some(out)
}

/// Whether the bytes are entries with distinct keys and UTF-8, by way of rmpv.
fn is_valid(mut bytes: &[u8]) -> bool {
    fn is_sound(tree: &Tree) -> bool {
        match tree {
            Tree::String(text) => text.is_str(),
            Tree::Array(items) => items.iter().all(is_sound),
            Tree::Map(fields) => fields.iter().enumerate().all(|(index, (key, value))| {
                key.is_str() && is_sound(value) && fields[..index].iter().all(|it| it.0 != *key)
            }),
            _ => true,
        }
    }
    while let Some(mut rest) = bytes.strip_prefix(&write::entry_header(Time::new(7, 8).unwrap())) {
        match rmpv::decode::read_value(&mut rest) {
            Ok(record) if record.is_map() && is_sound(&record) => bytes = rest,
            _ => return false,
        }
    }
    bytes.is_empty()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_read_and_written_again_is_the_same_bytes(record in records()) {
        let bytes = entry(&record).repeat(2);
        prop_assert_eq!(validate(&bytes, Limits::default()), Ok(2));
        prop_assert_eq!(rewritten(&bytes), Some(bytes));
    }

    #[test]
    fn a_cut_entry_is_refused(record in records(), cut: prop::sample::Index) {
        let bytes = entry(&record);
        prop_assert!(validate(&bytes[..1 + cut.index(bytes.len() - 1)], Limits::default()).is_err());
    }

    #[test]
    fn a_changed_entry_is_refused_or_readable(record in records(), at: prop::sample::Index, byte: u8) {
        let mut bytes = entry(&record);
        *at.get_mut(&mut bytes) = byte;
        if let Some(again) = rewritten(&bytes) {
            prop_assert!(validate(&again, Limits::default()).is_ok());
        }
    }

    #[test]
    fn damage_is_found_among_records_that_are_otherwise_the_same(
        record in map(prop_oneof![
            "[ab]{0,140}".prop_map(Tree::from),
            map("[aé]{0,3}".prop_map(Tree::from)),
        ]),
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 8),
    ) {
        let whole = entry(&record);
        // rmpv reads the marker that is never used as nil.
        for (at, byte) in changes.into_iter().filter(|change| change.1 != 0xc1) {
            let mut changed = whole.clone();
            *at.get_mut(&mut changed[11..]) = byte;
            let bytes = [whole.repeat(6), changed, whole.clone()].concat();
            prop_assert_eq!(validate(&bytes, Limits::default()).is_ok(), is_valid(&bytes));
        }
    }

    #[test]
    fn a_field_is_found_by_its_whole_key(len in 1usize..40, at: prop::sample::Index) {
        let key = "k".repeat(len);
        let mut other = key.clone();
        other.replace_range(at.index(len)..=at.index(len), "x");
        let bytes = entry(&Tree::Map(vec![(other.into(), 1.into()), (key.as_str().into(), 2.into())]));
        let record = weir_record::validate_record(&bytes[11..], Limits::default()).unwrap();
        prop_assert_eq!(record.reader().peek_record().get(&key).unwrap().as_int(), Some(2));
    }

    #[test]
    fn a_pen_writes_what_a_vector_would(
        pieces in prop::collection::vec((0..4, prop::collection::vec(any::<u8>(), 0..140)), 0..20),
    ) {
        let (mut ours, mut expected) = (Vec::new(), Vec::new());
        let mut pen = Pen::new(&mut ours);
        for (way, piece) in &pieces {
            match (way, piece.first_chunk::<32>()) {
                (0, Some(chunk)) => {
                    pen.put_between([1], chunk, piece.len() - 32, [2, 3]);
                    expected.extend([&[1], &chunk[..32.min(piece.len() - 32)], &[2, 3]].concat());
                    continue;
                }
                (1, _) => pen.aside(|out| *out = [&out[..], piece].concat()),
                _ => pen.append(piece),
            }
            expected.extend(piece);
        }
        drop(pen);
        prop_assert_eq!(ours, expected);
    }

    #[test]
    fn a_repeated_key_is_always_found(count in 1usize..300, twin: prop::sample::Index) {
        let field = |n| (Tree::from(format!("a_long_common_{n}_and_common_end")), Tree::Nil);
        let mut fields: Vec<_> = (0..count).map(field).collect();
        prop_assert_eq!(validate(&entry(&Tree::Map(fields.clone())), Limits::default()), Ok(1));
        fields.push(field(twin.index(count)));
        prop_assert_eq!(validate(&entry(&Tree::Map(fields)), Limits::default()), Err(Invalid::RepeatedKey));
    }
}

#[test]
fn a_stray_byte_is_found_at_each_place_of_each_length_of_string() {
    for len in 1..300 {
        let text = "a".repeat(len);
        for field in [(text.as_str().into(), Tree::Nil), ("k".into(), text.as_str().into())] {
            let whole = entry(&Tree::Map(vec![field]));
            let start = whole.iter().rposition(|&byte| byte == b'a').unwrap() + 1 - len;
            for (at, index) in (start..start + len).flat_map(|at| [(at, 0), (at, 5), (at, 7)]) {
                let mut bytes = whole.repeat(8);
                bytes[index * whole.len() + at] = 0x80;
                assert_eq!(validate(&bytes, Limits::default()), Err(Invalid::NotUtf8));
            }
        }
    }
}

#[test]
fn keys_that_were_each_accepted_before_may_not_repeat() {
    for count in [2, 4, 5, 32, 33, 600] {
        let fields: Vec<_> = (0..count).map(|n| (format!("k{n}").into(), Tree::Nil)).collect();
        let mut repeated = fields.clone();
        repeated[count - 1] = fields[0].clone();
        let [fields, repeated] = [fields, repeated].map(|fields| entry(&Tree::Map(fields)));
        let bytes = [fields.repeat(30), repeated, fields].concat();
        assert_eq!(validate(&bytes, Limits::default()), Err(Invalid::RepeatedKey));
    }
}

#[test]
fn integers_at_the_edges_of_each_size_are_written_shortest_and_read_back() {
    for number in (0..64).flat_map(|bits| [(1u64 << bits) - 1, 1 << bits]).chain([u64::MAX]) {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        number.encode(&mut ours);
        rmpv::encode::write_value(&mut theirs, &number.into()).unwrap();
        assert_eq!(ours, theirs);
        let bytes = [&b"\x81\xa0\x92"[..], &ours, b"\xa8whatever"].concat();
        let mut reader = weir_record::validate_record(&bytes, Limits::default()).unwrap().reader();
        (0..3).for_each(|_| _ = reader.token());
        assert_eq!(reader.short_unsigned(), u32::try_from(number).ok());
    }
}

#[test]
fn each_broken_rule_is_named() {
    let limits = Limits { event_size: 0, depth: 2 };
    let huge = [&b"\x81\xa1a\xc6\x00\x02\x00\x00"[..], &[0; 0x2_0000]].concat();
    for (record, expected) in [
        (&b"\x81\xa1a\x91\x01"[..], Ok(1)),
        (b"\x81\xa1a\x91\x90", Err(Invalid::TooDeep)),
        (b"\x81\x01\x01", Err(Invalid::KeyNotText)),
        (b"\x81\xa1a\xa5abc\xe9d", Err(Invalid::NotUtf8)),
        (b"\x81\xa1a\xdd\xff\xff\xff\xff", Err(Invalid::Malformed)),
        (b"\x90", Err(Invalid::NotAMap)),
        (b"\x80\x80", Err(Invalid::NotAnEntry)),
        (&huge, Err(Invalid::TooLarge)),
    ] {
        let bytes = [&write::entry_header(Time::default()), record].concat();
        assert_eq!(validate(&bytes, limits), expected);
    }
}

#[test]
fn paths_split_at_dots_outside_quotes() {
    let path: Path = r#"a."b.c".d"#.parse().unwrap();
    assert_eq!(path.split(), ("a", &["b.c".to_owned(), "d".to_owned()][..]));
    assert_eq!(path.to_string().parse(), Ok(path));
    for broken in ["", "a.", ".a", "a..b", "\"a", "\"a\"b"] {
        assert!(broken.parse::<Path>().is_err(), "{broken}");
    }
}
