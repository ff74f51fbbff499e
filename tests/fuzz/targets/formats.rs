//! The access log and logfmt parsers, and the time reader behind them, build only valid records.

#![no_main]

use weir_event::format::Format;

libfuzzer_sys::fuzz_target!(|line: &str| {
    for format in [Format::Access, Format::Logfmt] {
        weir_fuzz::parse(format, line).as_ref().map(weir_fuzz::records);
    }
    weir_fuzz::parse(Format::Json, &serde_json::json!({ "time": line }).to_string()).unwrap();
});
