//! Lines as text, and the formats that search them by vectors.

mod common;

use proptest::prelude::*;
use serde_json::{Value, json};
use weir_event::format::{Context, Format, Parser};
use weir_event::text::Decoder;
use weir_event::time::{TimeReader, zone};
use weir_event::{Builder, Limits, Time};

fn parse(format: Format, line: &str) -> Value {
    let mut parser = Parser::new(format, String::new(), TimeReader::new(zone("UTC").unwrap()));
    let mut builder = Builder::new(Limits::default());
    let context = Context { now: Time::default(), fields: &[], peer: None };
    parser.parse(line, context, &mut builder).unwrap();
    let batch = builder.finish(common::label("a"));
    common::assert_valid(&batch);
    common::record(batch.entries().next().unwrap())
}

proptest! {
    #![proptest_config(common::seeded())]

    #[test]
    fn lines_that_are_checked_together_read_as_each_does_alone(
        text in "(a|é|商|😀|\n){1,60}",
        strays in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..3),
        cut in 1..6000usize,
    ) {
        let mut buffer = text.repeat(40_000 / text.len()).into_bytes();
        for (at, byte) in strays {
            *at.get_mut(&mut buffer) = byte;
        }
        let lines: Vec<_> = buffer.split(|&byte| byte == b'\n').collect();
        // An octet count can end a frame inside a character.
        for parts in [lines, buffer.chunks(cut).collect()] {
            let mut decoder = Decoder::new(&buffer);
            for part in parts.iter().copied().chain([&b"elsewhere\xff"[..], parts[0]]) {
                prop_assert_eq!(decoder.lossy(part), String::from_utf8_lossy(part));
            }
        }
    }

    #[test]
    fn lines_end_where_the_standard_library_ends_them(text in "[aé\r\n]{0,12}") {
        prop_assert!(weir_event::text::lines(&text).eq(text.lines()));
    }

    #[test]
    fn logfmt_gives_back_pairs_of_any_length(
        pairs in prop::collection::vec(("[a-zé]{1,40}", r#"[a-zé]{0,40}|[a-z "=\\]{0,40}"#), 1..5),
    ) {
        let written = pairs.iter().map(|(key, value)| match value.contains([' ', '"', '\\']) {
            true => format!("{key}={}", json!(value)),
            false => format!("{key}={value}"),
        });
        let line = written.collect::<Vec<_>>().join(" ");
        prop_assert_eq!(parse(Format::Logfmt, &line), Value::from_iter(pairs));
    }

    #[test]
    fn an_access_log_gives_back_fields_of_any_length(
        user in r"u[a-z \[\]]{0,30}",
        path in "/[a-zé ]{0,40}",
        agent in r#"[a-z "\\\]]{1,70}"#,
    ) {
        let time = "04/Mar/2026:05:06:07 +0900";
        let line = format!(r#"::1 - {user} [{time}] "GET {path} HTTP/2" 200 5 "-" {}"#, json!(agent));
        let expected = json!({
            "remote_addr": "::1", "user": user, "time": time, "method": "GET", "path": path,
            "protocol": "HTTP/2", "status": 200, "bytes": 5, "user_agent": agent,
        });
        prop_assert_eq!(parse(Format::Access, &line), expected);
    }

    #[test]
    fn a_parameter_that_repeats_becomes_an_array_among_any_number_of_others(
        count in 1..40usize,
        twin: prop::sample::Index,
    ) {
        let twin = format!("p{}", twin.index(count));
        let parameters: String = (0..count).map(|n| format!(r#" p{n}="a""#)).collect();
        let line = format!(r#"<13>1 - - - - - [id{parameters} {twin}="b" {twin}="c"]"#);
        let mut expected = Value::from_iter((0..count).map(|n| (format!("p{n}"), "a")));
        expected[&twin] = json!(["a", "b", "c"]);
        prop_assert_eq!(&parse(Format::SyslogWire, &line)["structured_data"]["id"], &expected);
    }
}
