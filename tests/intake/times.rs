//! Where an event's time comes from.

use crate::{read, tail, texts};
use jiff::Timestamp;
use weir_test_support::{Value, json};

const INSTANT: &str = "2026-03-04T05:06:07Z";

/// The time that each value gives, or `clock`.
fn times(options: &str, values: &[Value]) -> Vec<String> {
    let lines: String =
        values.iter().map(|value| format!("{}\n", json!({"time": value}))).collect();
    let start = Timestamp::now();
    let records = read(&format!("format json; {options}"), lines, 0).records("full");
    assert!(records.iter().map(|record| &record["time"]).eq(values), "the field stays as it is");
    let is_clock = |time: &str| (start..=Timestamp::now()).contains(&time.parse().unwrap());
    let times = texts(&records, "@time").into_iter();
    times.map(|time| if is_clock(&time) { "clock".into() } else { time }).collect()
}

#[track_caller]
fn check(options: &str, values: Value, expected: &str) {
    let values = values.as_array().unwrap();
    let pairs = values.iter().zip(times(options, values));
    let wrong: Vec<_> = pairs.filter(|(_, time)| time != expected).collect();
    assert!(wrong.is_empty(), "{options}: {wrong:?}");
}

#[test]
fn common_spellings_give_the_same_instant() {
    let spellings = r#"[
        "2026-03-04T05:06:07Z", "2026-03-04t05:06:07z", " 2026-03-04T05:06:07Z ", "20260304T140607+0900",
        "2026-03-04T14:06:07+09:00", "2026-03-04T14:06:07+0900", "2026-03-03 21:06:07-08",
        "2026-03-04 05:06:07", "2026-03-04 05:06:07 UTC", "2026-03-04 14:06:07 +09", "2026-3-4 5:06:07",
        "2026-03-04 14:06:07 +0900 JST m=+0.1", "2026-03-04 14:06:07 UTC+09:00", "2026-03-04 14:06:07 GMT +0900",
        "2026/03/04 05:06:07", "2026.03.04 05:06:07", "2026-03-04 02:06:07 PM +0900", "2026/03/04 5:06:07 AM",
        "04/Mar/2026:14:06:07 +0900", "04-Mar-2026 06:06:07 Europe/Berlin", "4 Mar 2026 05:06:07",
        "Wed, 04 Mar 2026 05:06:07 GMT", "Wed, 4 Mar 2026 00:06:07 EST", "Wed Mar  4 05:06:07 2026",
        "Wed Mar  4 05:06:07 UTC 2026", "Wed Mar 04 2026 14:06:07 GMT+0900 (Japan Standard Time)",
        "Mar 4, 2026 5:06:07 AM", 1772600767, 1772600767.0, 1772600767000, 1772600767000000,
        1772600767000000000, 1.772600767e15, "1772600767", "1772600767000"
    ]"#;
    check("", spellings.parse().unwrap(), INSTANT);
    let fractions = json!([
        "2026-03-04 05:06:07,123",
        "2026/03/04 05:06:07.123",
        1772600767.123,
        1772600767123u64
    ]);
    check("", fractions, "2026-03-04T05:06:07.123Z");
}

#[test]
fn time_that_could_be_misread_gives_the_clock_s() {
    let values = r#"[
        "03/04/2026 05:06:07", "04.03.2026 05:06", "26/03/04 05:06:07", "2026-03-04 05:06:07 CST",
        "Wed, 04 Mar 2026 05:06:07 JST", "2026-02-30T00:00:00Z", "0001-01-01T00:00:00Z", "05:06:07", "",
        0.25, 200, -1, 1e300, 18446744073709551615, null, true, {}, []
    ]"#;
    check("", values.parse().unwrap(), "clock");
}

#[test]
fn time_zone_places_only_the_times_that_name_none() {
    let values = json!(["2026-03-04 14:06:07", "2026-03-04 14:06:07 JST", INSTANT, 1772600767]);
    check(r#"time-zone "Asia/Tokyo""#, values, INSTANT);
    check(r#"time-zone "-08:00""#, json!(["2026-03-03 21:06:07"]), INSTANT);
    // This hour came twice.
    let twice = [json!("2025-10-26 02:30:00 CEST"), json!("2025-10-26 02:30:00 CET")];
    assert_eq!(
        times(r#"time-zone "Europe/Berlin""#, &twice),
        ["2025-10-26T00:30:00Z", "2025-10-26T01:30:00Z"]
    );
}

#[test]
fn time_format_reads_what_is_ambiguous_without_it() {
    let cases = [
        ("%d/%m/%Y %H:%M:%S", json!(["04/03/2026 14:06:07"])),
        ("%m/%d/%y %I:%M:%S %p", json!(["03/04/26 02:06:07 PM"])),
        ("%Y%m%d%H%M%S", json!(["20260304140607", 20260304140607u64])),
        ("%j %Y %T,%f", json!(["063 2026 14:06:07,000"])),
        ("%s", json!([1772600767])),
        ("%FT%T%z", json!([INSTANT, "2026-03-04T06:06:07+01:00", "2026-03-04T06:06:07+0100"])),
        ("%d.%m.%Y %T %Z", json!(["04.03.2026 14:06:07 JST", "04.03.2026 05:06:07 UTC"])),
        ("%F %T %Q", json!(["2026-03-04 06:06:07 Europe/Berlin"])),
    ];
    for (format, values) in cases {
        check(&format!("time-format {format:?}; time-zone \"Asia/Tokyo\""), values, INSTANT);
    }
}

#[test]
fn each_format_gives_the_line_s_time() {
    let cases = [
        (
            r#"format json; time-key "@timestamp""#,
            r#"{"time":1,"@timestamp":"2026-03-04T05:06:07Z"}"#,
        ),
        ("format logfmt; time-key ts", "ts=1772600767 a=1"),
        ("format nginx", r#"::1 - - [03/Mar/2026:21:06:07 -0800] "-" 400 0"#),
        (
            r#"format regex; regex "^(?<time>.{19})"; time-zone "+01:00""#,
            "2026/03/04 06:06:07 [error] x",
        ),
        ("format syslog", "2026-03-04T06:06:07+01:00 web app: x"),
        (r#"format syslog; time-zone "+01:00""#, "Mar  4 2026 06:06:07 web app: x"),
    ];
    for (options, line) in cases {
        assert_eq!(texts(&read(options, line, 0).records("full"), "@time"), [INSTANT], "{options}");
    }
}

#[test]
fn time_with_no_year_is_in_the_recent_past_and_in_the_machine_s_zone() {
    let then = Timestamp::from_second(Timestamp::now().as_second() - 200 * 86_400).unwrap();
    let local = (then + jiff::SignedDuration::from_hours(9)).strftime("%b %e %T").to_string();
    for (format, line) in
        [("syslog", format!("{local} web app: x")), ("logfmt", format!("time={local:?}"))]
    {
        let scratch = tail(&format!("path \"a.log\"; format {format}"));
        scratch.write("a.log", line);
        let mut command = scratch.command(&["run", "weir.kdl", "--once"]);
        weir_test_support::Ran::of(command.env("TZ", "JST-9")).exits(0);
        assert_eq!(texts(&scratch.records("full"), "@time"), [then.to_string()], "{format}");
    }
}

#[test]
fn unreadable_times_are_counted_and_the_log_shows_one() {
    let scratch = tail(r#"path "a.log"; format json"#);
    scratch.write("a.log", "{\"time\":\"03/04/2026\"}\n{\"time\":7}\n{}\n");
    let node = scratch.start();
    scratch.await_lines("out", 3);
    assert_eq!(node.stage("tail")["other"]["unreadable_times"], 2);
    assert!(scratch.read("weir.log").contains("cannot read the time `03/04/2026`"));
}
