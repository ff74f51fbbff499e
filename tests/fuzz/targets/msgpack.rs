//! Bytes that pass validation are msgpack to rmpv, and are safe for the unchecked readers.

#![no_main]

use weir_event::{Batch, Time, record};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = [&record::write::entry_header(Time::default())[..], input].concat();
    // Keys that the validator has come to expect change nothing.
    let (header, limits) = (&bytes[..bytes.len() - input.len()], weir_fuzz::LIMITS);
    if let Ok((first, rest)) = record::split_record(input, limits.depth, &mut Default::default()) {
        let earlier = [header, first.bytes()].concat().repeat(6);
        for last in [input, rest].map(|last| [header, last].concat()) {
            let after = record::validate(&[&earlier[..], &last].concat(), limits);
            assert_eq!(after, record::validate(&last, limits).map(|count| count + 6));
        }
    }
    let Ok(batch) = Batch::validate(weir_fuzz::label(), bytes.into(), weir_fuzz::LIMITS) else {
        return;
    };
    let mut rest = &batch.bytes()[..];
    for (entry, written) in batch.entries().zip(weir_fuzz::records(&batch)) {
        let theirs = rmpv::decode::read_value(&mut rest).unwrap();
        let keys = theirs[1].as_map().unwrap().iter().map(|(key, _)| key.as_str().unwrap());
        assert_eq!(keys.len(), written.as_object().unwrap().len());
        assert!(keys.eq(entry.record().fields().map(|field| field.key)));
    }
    assert!(rest.is_empty());
});
