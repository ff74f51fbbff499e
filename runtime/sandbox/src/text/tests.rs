use super::{Call, Made};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::sync::Arc;
use weir_event::record::write::{ARRAY, Binary, MAP, entry_header};
use weir_event::record::{Encode, validate};
use weir_event::{Batch, Label, Limits, Origin, Time, Value};

const ROOM: usize = 1 << 20;

fn encoded(value: impl Encode) -> Vec<u8> {
    let mut out = Vec::new();
    value.encode(&mut out);
    out
}

fn map(fields: &[(impl AsRef<str>, Vec<u8>)]) -> Vec<u8> {
    let mut out = Vec::new();
    MAP.header(&mut out, fields.len());
    for (key, value) in fields {
        key.as_ref().encode(&mut out);
        out.extend(value);
    }
    out
}

fn array(items: &[Vec<u8>]) -> Vec<u8> {
    let mut out = Vec::new();
    ARRAY.header(&mut out, items.len());
    [out, items.concat()].concat()
}

fn entry(record: &[u8]) -> Vec<u8> {
    [&entry_header(Time::new(1_800_000_000, 123_456_789).unwrap()), record].concat()
}

fn call_with(records: &[Vec<u8>]) -> Call {
    let origin = Arc::new(Origin { source: "test".into(), place: String::new() });
    let bytes: Vec<u8> = records.iter().flat_map(|record| entry(record)).collect();
    let label = Label::new("app".parse().unwrap(), origin);
    let mut call = Call::default();
    call.open(&[Batch::validate(label, bytes.into(), Limits::default()).unwrap()]);
    call
}

fn edit(call: &mut Call, items: &str, javascript: bool) -> Result<Made, &'static str> {
    let text = format!(r#"{{"events":[{items}]}}"#);
    call.edit(&text, javascript, Limits::default(), ROOM).map(|()| call.close())
}

/// The one record that these edits make of this one.
fn edited(record: Vec<u8>, item: &str, javascript: bool) -> Vec<u8> {
    edit(&mut call_with(&[record]), item, javascript).unwrap().passed.remove(0).2.split_off(11)
}

fn fields(value: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<(String, Vec<u8>)>> {
    prop::collection::btree_map("[a-c0-2\"é]{0,2}", value, 0..20)
        .prop_map(|fields| fields.into_iter().collect::<Vec<_>>())
        .prop_shuffle()
}

/// Any value, also in encodings that are not the shortest.
fn value() -> impl Strategy<Value = Vec<u8>> {
    let bytes = || prop::collection::vec(any::<u8>(), 0..5);
    let scalar = prop_oneof![
        Just(encoded(())),
        any::<bool>().prop_map(encoded),
        any::<i64>().prop_map(encoded),
        any::<u64>().prop_map(encoded),
        any::<u8>().prop_map(|number| vec![0xcd, 0, number]),
        any::<u64>().prop_map(|bits| encoded(f64::from_bits(bits))),
        any::<u32>().prop_map(|bits| [&[0xca], &bits.to_be_bytes()[..]].concat()),
        prop::sample::select(vec![5.0, -0.0, f64::NAN, f64::NEG_INFINITY]).prop_map(encoded),
        any::<String>().prop_map(encoded),
        bytes().prop_map(|bytes| encoded(Binary(&bytes))),
        (any::<i8>(), bytes()).prop_map(|(kind, bytes)| encoded(Value::Ext(kind, &bytes))),
    ];
    scalar.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(|items| array(&items)),
            fields(inner).prop_map(|fields| map(&fields)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_record_that_is_handed_back_keeps_its_bytes(fields in fields(value()), javascript: bool) {
        let record = map(&fields);
        for form in [r#"[{"record":TEXT}]"#, "TEXT"] {
            let mut call = call_with(std::slice::from_ref(&record));
            let text = call.records(0, 1);
            let item = form.replace("TEXT", &text[1..text.len() - 1]);
            prop_assert_eq!(&edit(&mut call, &item, javascript).unwrap().passed[0].2, &entry(&record));
        }
    }

    #[test]
    fn edits_change_only_their_own_fields(
        mut fields in fields(value()),
        remove in prop::collection::vec("[a-c]{0,2}", 0..20),
        set in prop::collection::btree_set("[a-c]{0,2}", 0..20),
    ) {
        let new: Vec<_> = set.iter().map(|key| format!("{key:?}:\"new\"")).collect();
        let item = format!(r#"[{{"remove":{remove:?},"set":{{{}}}}}]"#, new.join(","));
        let result = edited(map(&fields), &item, false);
        fields.retain(|(key, _)| !remove.contains(key));
        for key in set {
            match fields.iter_mut().find(|(other, _)| *other == key) {
                Some((_, value)) => *value = encoded("new"),
                None => fields.push((key, encoded("new"))),
            }
        }
        prop_assert_eq!(result, map(&fields));
    }

    #[test]
    fn damaged_text_is_refused_or_makes_valid_entries(
        fields in fields(value()),
        damage in prop::collection::vec((any::<prop::sample::Index>(), "[\\[\\]{}\",:0-9a-fix-]"), 1..3),
    ) {
        let mut call = call_with(&[map(&fields)]);
        let text = call.records(0, 1);
        let item = format!(r#"[{{"time":"12","tag":"t","record":{}}}]"#, &text[1..text.len() - 1]);
        let mut item: Vec<String> = item.chars().map(String::from).collect();
        for (place, character) in damage {
            *place.get_mut(&mut item) = character;
        }
        for (.., entries) in edit(&mut call, &item.concat(), true).unwrap_or_default().passed {
            prop_assert!(validate(&entries, Limits::WIDEST).is_ok());
        }
    }
}

#[test]
fn a_column_keeps_what_is_not_simple_apart() {
    let values = [encoded("é"), encoded(5.0), encoded(()), encoded(1u64 << 53), array(&[])];
    let mut records = values.map(|value| map(&[("x", encoded(1)), ("a", value)])).to_vec();
    records.push(map(&[("b", encoded(1))]));
    let mut call = call_with(&records);
    assert_eq!(
        call.column("a").replace(&call.marker, "~"),
        r#"[["é",5.0,null,null,null,null],{"2":null,"3":"~i9007199254740992","4":[]}]"#
    );
}

#[test]
fn only_javascript_is_forgiven_its_numbers_and_key_order() {
    let inner = |first| map(&[("b", first), ("2", encoded(1.0)), ("1", encoded(2))]);
    let (old, item) = (map(&[("m", inner(encoded(1)))]), r#"{"m":{"1":2,"2":1,"b":7}}"#);
    assert_eq!(edited(old.clone(), item, true), map(&[("m", inner(encoded(7)))]));
    let as_written = map(&[("1", encoded(2)), ("2", encoded(1)), ("b", encoded(7))]);
    assert_eq!(edited(old, item, false), map(&[("m", as_written)]));
}

#[test]
fn items_keep_their_bytes_when_a_neighbour_is_added_or_removed() {
    let list = |items: &[Vec<u8>]| map(&[("a", array(items))]);
    let [one, two, three] = [1.0, 2.0, 3.0].map(encoded);
    let old = list(&[one.clone(), two.clone(), three.clone()]);
    let added = list(&[one.clone(), encoded(9), two, three.clone()]);
    assert_eq!(edited(old.clone(), r#"{"a":[1,9,2,3]}"#, true), added);
    assert_eq!(edited(old, r#"{"a":[1,3]}"#, true), list(&[one, three]));
}

#[test]
fn a_short_text_cannot_ask_for_unbounded_work() {
    let large = map(&[("a", encoded("x".repeat(100_000)))]);
    let repeated = |result| format!("[{}]", vec![result; 1000].join(","));
    for result in ["{}", r#"{"remove":["a"]}"#] {
        assert!(
            edit(&mut call_with(std::slice::from_ref(&large)), &repeated(result), false).is_err()
        );
    }
    let split =
        edit(&mut call_with(std::slice::from_ref(&large)), &repeated(r#"{"record":{}}"#), false);
    assert_eq!(validate(&split.unwrap().passed[0].2, Limits::default()), Ok(1000));
    let nested =
        format!(r#"{{"a":{}{}1{}}}"#, "[".repeat(100), "1,".repeat(100_000), "]".repeat(100));
    assert!(edit(&mut call_with(&[large]), &nested, false).is_err());
}

#[test]
fn a_reply_must_account_for_every_event() {
    let empty = || vec![0x80];
    assert!(edit(&mut call_with(&[empty(), empty()]), "{}", false).is_err());
    assert!(edit(&mut call_with(&[empty()]), "{},{}", false).is_err());
}
