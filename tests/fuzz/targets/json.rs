//! An object that serde_json reads has the same value after its way through msgpack.

#![no_main]

use serde_json::Value;
use weir_event::format::Format;
use weir_event::{Builder, Time, json};

/// serde_json rounds an integer past 64 bits, where weir keeps its digits as text.
fn is_same(theirs: &Value, ours: &Value) -> bool {
    match (theirs, ours) {
        (Value::Object(theirs), Value::Object(ours)) => {
            theirs.keys().eq(ours.keys())
                && theirs.values().zip(ours.values()).all(|(a, b)| is_same(a, b))
        }
        (Value::Array(theirs), Value::Array(ours)) => {
            theirs.len() == ours.len() && theirs.iter().zip(ours).all(|(a, b)| is_same(a, b))
        }
        (Value::Number(number), Value::String(digits)) => {
            number.is_f64() && digits.len() > 19 && digits.parse().ok() == number.as_f64()
        }
        _ => theirs == ours,
    }
}

/// Reads the text with a builder that has read another so often that it expects that one's keys.
fn read_after(earlier: &str, times: usize, text: &str) -> Result<Vec<u8>, json::Error> {
    let mut builder = Builder::new(weir_fuzz::LIMITS);
    (0..times).for_each(|_| _ = json::read_object(earlier, builder.draft()));
    json::read_object(text, builder.draft())?.finish(Time::default()).unwrap();
    Ok(builder.finish(weir_fuzz::label()).bytes().to_vec())
}

libfuzzer_sys::fuzz_target!(|line: &str| {
    let (earlier, text) = line.split_once('\n').unwrap_or((line, line));
    assert_eq!(read_after(earlier, 6, text), read_after(earlier, 0, text));
    json::records(line).for_each(drop);

    let ours = weir_fuzz::parse(Format::Json, line).as_ref().map(weir_fuzz::records);
    let is_shallow = line.matches(['[', '{']).count() <= weir_fuzz::LIMITS.depth;
    if is_shallow && let Ok(theirs @ Value::Object(_)) = serde_json::from_str(line) {
        let ours = &ours.expect("the object is valid")[0];
        assert!(is_same(&theirs, ours), "{theirs} became {ours}");
    }
});
