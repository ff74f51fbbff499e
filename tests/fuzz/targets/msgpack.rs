//! Bytes that pass validation are msgpack to rmpv, and are safe for the unchecked readers.

#![no_main]

use weir_event::{Batch, Time, record};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = [&record::write::entry_header(Time::default())[..], input].concat();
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
