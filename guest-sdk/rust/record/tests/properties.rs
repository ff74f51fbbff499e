//! The view, the writer and the validator, against an independent msgpack library.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rmpv::Value as Tree;
use std::collections::BTreeMap;
use weir_record::{Encode, Entries, Invalid, Limits, Path, Raw, Time, Value, validate, write};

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
    fn a_repeated_key_is_always_found(count in 1usize..300, twin: prop::sample::Index) {
        let field = |n| (Tree::from(format!("a_long_common_{n}_and_common_end")), Tree::Nil);
        let mut fields: Vec<_> = (0..count).map(field).collect();
        prop_assert_eq!(validate(&entry(&Tree::Map(fields.clone())), Limits::default()), Ok(1));
        fields.push(field(twin.index(count)));
        prop_assert_eq!(validate(&entry(&Tree::Map(fields)), Limits::default()), Err(Invalid::RepeatedKey));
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
