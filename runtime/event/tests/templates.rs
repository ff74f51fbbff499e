//! Templates: fields, time escapes, and what a value may do in a path.

mod common;

use common::at;
use proptest::prelude::*;
use serde_json::{Value, json};
use std::time::Duration;
use weir_event::{Builder, Destination, Limits, Rounding, Template, Time, json, time};

fn render(template: &mut Template, record: &Value, time: Time, to: Destination) -> (String, u64) {
    let mut builder = Builder::new(Limits::default());
    json::read_object(&record.to_string(), builder.draft()).unwrap().finish(time).unwrap();
    let (entry, mut text) = (builder.last().unwrap(), String::new());
    let missing = template.render(("a.b", time), |path| entry.record().raw_at(path), to, &mut text);
    (text, missing)
}

#[test]
fn fields_and_escapes_give_their_text() {
    let record = json!({"a": {"b": 1}, "a.b": "dots", "}": 5.0, "n": null, "@t": [true]});
    for (template, expected, missing) in [
        (r#"%{a.b} %{"a.b"} %{"}"} %{a} %{@t} %{@tag}"#, r#"1 dots 5.0 {"b":1} [true] a.b"#, 0),
        ("%{x}%{n}%{a.b.c}", "___", 3),
        ("%Y %y %m %n %d %e %j %D", "2026 26 03 3 04 4 063 03/04/26", 0),
        ("%H %k %I %l %M %S %p %z", "05 5 05 5 06 07 AM +0000", 0),
        ("%a %A %b %B, %c", "Wed Wednesday Mar March, Wed Mar 4 05:06:07 2026", 0),
        ("%s %t 100%% %%{a}", "1772600767 1772600767089 100% %{a}", 0),
    ] {
        let time = at("2026-03-04T05:06:07.089Z");
        let found = render(&mut template.parse().unwrap(), &record, time, Destination::Text);
        assert_eq!(found, (expected.into(), missing));
    }
    for broken in ["%", "%q", "%é", "%{a", "%{}", "%{a..b}", "%{\"a}", "%[ip]"] {
        assert!(broken.parse::<Template>().is_err(), "{broken}");
    }
}

#[test]
fn rounding_follows_the_zones_clock_and_restarts_each_hour() {
    for (zone, minutes, time, expected) in [
        ("UTC", 7, "2026-03-04T05:59:59Z", "05:56:00 +0000"),
        ("UTC", 7, "2026-03-04T06:06:59Z", "06:00:00 +0000"),
        ("+05:45", 120, "2026-03-04T05:30:00Z", "10:00:00 +0545"),
        ("America/New_York", 30, "2026-11-01T05:40:00Z", "01:30:00 -0400"),
        ("America/New_York", 30, "2026-11-01T06:40:00Z", "01:30:00 -0500"),
    ] {
        let rounding = Rounding::new(Duration::from_secs(60 * minutes)).unwrap();
        let template: Template = "%H:%M:%S %z".parse().unwrap();
        let mut template = template.with_clock(time::zone(zone).unwrap(), Some(rounding));
        assert_eq!(render(&mut template, &json!({}), at(time), Destination::Text).0, expected);
    }
}

proptest! {
    #![proptest_config(common::seeded())]

    #[test]
    fn a_value_stays_one_part_of_a_path_and_can_be_read_back(value in "[./\\\\%a2Eé\\x00-\\x1f\u{85}]{1,8}") {
        let mut template = "%{v}".parse().unwrap();
        let (part, _) = render(&mut template, &json!({"v": value}), Time::default(), Destination::Path);
        prop_assert!(!part.starts_with('.') && !part.contains(['/', '\\']) && !part.contains(char::is_control));
        let mut pieces = part.split('%');
        let mut decoded = pieces.next().unwrap().as_bytes().to_vec();
        for piece in pieces {
            decoded.push(u8::from_str_radix(&piece[..2], 16).unwrap());
            decoded.extend(piece[2..].bytes());
        }
        prop_assert_eq!(decoded, value.as_bytes());
    }

    #[test]
    fn a_value_is_never_read_as_a_template(value in "[%{}Yv@tag ]{0,12}", literal in "[%{}Yé]{0,8}") {
        let mut template = (literal.replace('%', "%%") + "%{v}").parse().unwrap();
        let (text, _) = render(&mut template, &json!({"v": value}), Time::default(), Destination::Text);
        prop_assert_eq!(text, literal + &value);
    }

    #[test]
    fn each_event_gets_its_own_time(start in 0..4_000_000_000_000u64, steps in prop::collection::vec(0..3000u64, 1..20)) {
        let mut template = "%Y-%m-%dT%H:%M:%SZ %t".parse().unwrap();
        for millis in steps.iter().map(|step| start + step) {
            let time = Time::from_nanos(millis * 1_000_000).unwrap();
            let (text, _) = render(&mut template, &json!({}), time, Destination::Text);
            prop_assert_eq!(text, format!("{:.0} {millis}", time::timestamp(time)));
        }
    }

    #[test]
    fn any_text_is_refused_or_renders(text in "[%{}\".a@Ycé]{0,10}") {
        if let Ok(mut template) = text.parse::<Template>() {
            let (rendered, _) = render(&mut template, &json!({}), Time::default(), Destination::Path);
            prop_assert_eq!(rendered.is_empty(), text.is_empty());
        }
    }
}
