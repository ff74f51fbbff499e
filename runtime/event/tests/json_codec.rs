//! JSON to and from msgpack, against serde_json and rmpv.

mod common;

use proptest::prelude::*;
use rmpv::Value as Packed;
use serde_json::{Value, json};
use weir_event::record::write::entry_header;
use weir_event::{Batch, Builder, Limits, Time, json};

fn read(text: &str) -> Result<Batch, json::Error> {
    let mut builder = Builder::new(Limits::default());
    json::read_object(text, builder.draft())?.finish(Time::default()).unwrap();
    let batch = builder.finish(common::label("a"));
    common::assert_valid(&batch);
    Ok(batch)
}

/// Reads the text when the keys of another are expected.
fn read_after(earlier: &str, text: &str) -> Result<Batch, json::Error> {
    let mut builder = Builder::new(Limits::default());
    (0..6).for_each(|_| _ = json::read_object(earlier, builder.draft()));
    json::read_object(text, builder.draft())?.finish(Time::default()).unwrap();
    Ok(builder.finish(common::label("a")))
}

fn unpacked(batch: &Batch) -> Packed {
    rmpv::decode::read_value(&mut batch.entries().next().unwrap().raw_record().bytes()).unwrap()
}

fn written(record: &Packed) -> String {
    let mut bytes = entry_header(Time::default()).to_vec();
    rmpv::encode::write_value(&mut bytes, record).unwrap();
    let batch = Batch::validate(common::label("a"), bytes.into(), Limits::default()).unwrap();
    common::json_text(batch.entries().next().unwrap())
}

fn packed(value: &Value) -> Packed {
    match value {
        Value::Null => Packed::Nil,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => (number.as_u64().map(Packed::from))
            .or(number.as_i64().map(Packed::from))
            .unwrap_or(number.as_f64().unwrap().into()),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Packed::Array(items.iter().map(packed).collect()),
        Value::Object(fields) => Packed::Map(
            fields.iter().map(|(key, value)| (key.as_str().into(), packed(value))).collect(),
        ),
    }
}

fn object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::vec(("(?s).{0,34}", values), 0..20).prop_map(Value::from_iter)
}

fn records() -> impl Strategy<Value = Value> {
    let scalars = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        (any::<i64>(), 0..64).prop_map(|(number, shift)| json!(number >> shift)),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        (any::<i32>(), 0..9)
            .prop_map(|(digits, places)| json!(f64::from(digits) / 10f64.powi(places))),
        "(?s).{0,40}|[a-z]{0,300}[\"\\\\\\x00-\\x1f]?[a-z]{0,20}".prop_map(Value::from),
    ];
    object(scalars.prop_recursive(3, 30, 18, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..18).prop_map(Value::from),
            object(inner)
        ]
    }))
}

/// JSON as a serializer would not write it: with repeated keys, needless escapes and odd numbers.
fn handwritten() -> impl Strategy<Value = String> {
    let scalars = prop_oneof![
        r#""(a|é|\\/|\\[bfnrt"\\]|\\u00[0-9a-fA-F]{2}|\\ud83d\\uDE00|\\u2028){0,40}""#,
        r"-?[1-9][0-9]{0,17}|-?(0|[1-9][0-9]{0,22})(\.[0-9]{1,25}|(\.[0-9]{1,5})?[eE][+-]?[0-9]{1,2})",
        "true|false|null|0",
    ];
    let object = |values| {
        let field = (r"(a|b|\\u0061|long key){0,2}", "[ \t\r\n]{0,2}", values);
        prop::collection::vec(field, 0..20).prop_map(|fields: Vec<(String, String, String)>| {
            let field = |(key, gap, value)| format!("{gap}\"{key}\"{gap}:{gap}{value}{gap}");
            format!("{{{}}}", fields.into_iter().map(field).collect::<Vec<_>>().join(","))
        })
    };
    object(
        scalars
            .prop_recursive(2, 20, 4, move |inner| {
                let items = prop::collection::vec(inner.clone(), 0..4);
                prop_oneof![
                    items.prop_map(|items| format!("[ {}]", items.join(" ,"))),
                    object(inner)
                ]
            })
            .boxed(),
    )
}

#[test]
fn values_that_json_lacks_are_written_as_json_can() {
    for (value, expected) in [
        (Packed::F64(f64::NAN), "null"),
        (Packed::F32(f32::NEG_INFINITY), "null"),
        (Packed::F32(2147483648.0), "2147483648.0"),
        (Packed::F64(5.0), "5.0"),
        (Packed::Binary(b"a\n".into()), r#""a\n""#),
        (Packed::Binary(vec![0xff]), r#""/w==""#),
        (Packed::Ext(-2, vec![0xff]), r#"{"type":-2,"data":"/w=="}"#),
    ] {
        assert_eq!(
            written(&Packed::Map(vec![("v".into(), value)])),
            format!("{{\"v\":{expected}}}")
        );
    }
}

#[test]
fn a_special_character_is_handled_at_each_place_of_each_length_of_string() {
    for len in (0..70).chain(250..260).chain([1023, 1200, 1400]) {
        let places = (0..=len).filter(|at| len < 300 || at % (len / 40 + 1) == 0 || len - at < 2);
        for (at, special) in places.zip(["\"", "\\", "\n", "\0", "\x1f", "é", ""].iter().cycle()) {
            let text = format!("{}{special}{}", " ".repeat(at), "!".repeat(len - at));
            for record in
                [json!({ &text: 1, "k": text }), json!({ "k": text, "pad": "#".repeat(40) })]
            {
                let (mut expected, line) = (Vec::new(), record.to_string());
                rmpv::encode::write_value(&mut expected, &packed(&record)).unwrap();
                assert_eq!(read(&line).unwrap().bytes()[11..], expected);
                assert_eq!(written(&packed(&record)), line);
            }
        }
    }
}

#[test]
fn strings_around_the_longest_header_keep_their_content() {
    for len in [65_535, 65_536] {
        let record = json!({ "k": "a".repeat(len), "then": 1 });
        assert_eq!(unpacked(&read(&record.to_string()).unwrap()), packed(&record));
    }
}

#[test]
fn a_line_that_is_cut_anywhere_is_refused() {
    let line =
        r#"{"a":"bcdefghijklmnopqrstuvwxyz0123456789\n\ud83d\ude00","b":[true,-12345678.5e1]}"#;
    for end in 0..line.len() {
        assert!(read(&line[..end]).is_err());
        assert_eq!(read_after(line, &line[..end]), read(&line[..end]));
    }
}

#[test]
fn the_reader_and_the_validator_have_one_limit_on_nesting() {
    for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
        let nested = |depth: usize| {
            format!("{{\"a\":{}1{}}}", open.repeat(depth - 1), close.repeat(depth - 1))
        };
        assert!(read(&nested(128)).is_ok());
        assert_eq!(read(&nested(129)), Err(json::Error::TooDeep));
        assert_eq!(read(&nested(1_000_000)), Err(json::Error::TooDeep));
    }
}

proptest! {
    #![proptest_config(common::seeded())]

    #[test]
    fn json_becomes_the_same_values_in_the_same_order_and_back(record in records()) {
        let expected = packed(&record);
        for text in [record.to_string(), format!("{record:#}")] {
            prop_assert_eq!(&unpacked(&read(&text).unwrap()), &expected);
        }
        prop_assert_eq!(packed(&serde_json::from_str(&written(&expected)).unwrap()), expected);
    }

    #[test]
    fn other_spellings_are_read_as_serde_json_reads_them(text in handwritten()) {
        prop_assert_eq!(unpacked(&read(&text).unwrap()), packed(&serde_json::from_str(&text).unwrap()));
    }

    #[test]
    fn earlier_lines_do_not_change_how_a_line_is_read(
        lines in [r#"\{( ?"(a|b|k{27,30}|é)" ?: ?(1|"a"|\{"[ab]":1\}),){0,6}"z":0\}"#; 2],
    ) {
        let [earlier, text] = lines;
        prop_assert_eq!(read_after(&earlier, &text), read(&text));
        prop_assert_eq!(read_after(&text, &text), read(&text));
    }

    #[test]
    fn numbers_are_written_with_their_shortest_digits(
        numbers in prop::collection::vec((any::<u64>(), 0..64, 0..9), 50),
    ) {
        let powers = (0..20).flat_map(|power| [0, 6, 9].map(|places| (10u64.pow(power), 0, places)));
        for (digits, shift, places) in numbers.into_iter().chain(powers) {
            for whole in [digits >> shift, (digits >> shift).saturating_sub(1)] {
                let float = whole as f64 / 10f64.powi(places);
                let record = json!({ "n": [whole, float, float.next_up(), -float], "then": "more" });
                prop_assert_eq!(written(&packed(&record)), record.to_string());
                prop_assert_eq!(unpacked(&read(&record.to_string()).unwrap()), packed(&record));
            }
        }
    }

    #[test]
    fn a_value_ends_where_a_walk_byte_by_byte_says(
        text in r#"[\[{]{0,4}(a{0,40}|[\[\]{}",\\]|"[\[\]{},\\]{0,40}"){0,20}\]{0,4}"#,
        piece in 1..80usize,
    ) {
        let (mut depth, mut in_string, mut is_escaped) = (0, false, false);
        let expected = text.bytes().position(|byte| {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'"' => in_string ^= true,
                _ if in_string => is_escaped = byte == b'\\',
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            !in_string && b"]},".contains(&byte) && depth <= 0
        });
        let mut scanner = json::Scanner::default();
        let mut ends = (0..text.len()).step_by(piece).chain([text.len()]);
        let found = ends.find_map(|end| scanner.scan(&text.as_bytes()[..end]));
        prop_assert_eq!(found, expected.map(|at| at + 1));
    }

    #[test]
    fn damaged_json_is_refused_when_serde_json_refuses_it(
        edits in prop::collection::vec((0..70usize, 0..3usize, r#"[\[\]{}",:\\0-9.eE+tu é-]?"#), 1..3),
    ) {
        let mut text = r#"{"a":[1,-20.5e1,true,null,{}],"b\n":{"c":"d\u00e9é","e":[[]]},"f":0}"#.to_owned();
        let whole = text.clone();
        for (start, len, new) in &edits {
            text.replace_range(text.floor_char_boundary(*start)..text.floor_char_boundary(start + len), new);
        }
        prop_assert_eq!(read_after(&whole, &text), read(&text));
        // Unlike a `Value`, this takes any number and half a surrogate pair, as weir does.
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        prop_assert_eq!(read(&text).is_ok(), is_json && text.trim_start().starts_with('{'), "{}", text);
    }
}
