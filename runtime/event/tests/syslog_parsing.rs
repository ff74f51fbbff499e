//! Syslog messages: the RFCs by generation, and devices' dialects by example.

mod common;

use common::at;
use jiff::tz::{Offset, TimeZone};
use proptest::prelude::*;
use serde_json::{Value, json};
use weir_event::format::{Context, Format, Parser};
use weir_event::time::{self, TimeReader};
use weir_event::{Builder, Limits, Time};

const NOW: &str = "2026-03-05T00:00:00Z";

fn parse(line: &str, now: Time) -> (Time, Value) {
    let mut parser = Parser::new(Format::SyslogWire, String::new(), TimeReader::new(TimeZone::UTC));
    let mut builder = Builder::new(Limits::default());
    parser.parse(line, Context { now, fields: &[], peer: None }, &mut builder).unwrap();
    let batch = builder.finish(common::label("a"));
    common::assert_valid(&batch);
    let entry = batch.entries().next().unwrap();
    (entry.time, common::record(entry))
}

/// A line, and then its clock on 2026-03-04 in UTC, host, ident, pid and message. `=` stands for
/// all that follows the priority.
const DIALECTS: &str = r#"
<30>Mar  4 05:06:07 web sshd[7]: ok ¦ 05:06:07|web|sshd|7|ok
<30>Mar  4 05:06:07 ntpd[7]: ok ¦ 05:06:07||ntpd|7|ok
<30>Mar 04 05:06:07 su: ok ¦ 05:06:07||su||ok
<30> MAR 4 5:06:07 web postfix/smtpd[7]: a: b ¦ 05:06:07|web|postfix/smtpd|7|a: b
<30>Mar  4 05:06:07 web app[7]:no space ¦ 05:06:07|web|app|7|no space
<30>Mar  4 05:06:07 web app[7] no colon ¦ 05:06:07|web|app|7|no colon
<30>Mar  4 05:06:07 web app[]: no pid ¦ 05:06:07|web|app||no pid
<30>Mar  4 05:06:07 web  app:  indented ¦ 05:06:07|web|app|| indented
<30>Mar  4 05:06:07 web kernel: [12.5] usb ¦ 05:06:07|web|kernel||[12.5] usb
<30>Mar  4 05:06:07 web {"a": 1} ¦ 05:06:07|web|||{"a": 1}
<30>Mar  4 05:06:07 2001:db8::1 app: ok ¦ 05:06:07|2001:db8::1|app||ok
<30>Mar  4 05:06:07 (none) init[1]: ok ¦ 05:06:07|(none)|init|1|ok
<30>Mar  4 05:06:07 web/192.0.2.1 cron[7]: ok ¦ 05:06:07|web/192.0.2.1|cron|7|ok
<30>Mar  4 05:06:07 - app: ok ¦ 05:06:07||app||ok
<30>Mar  4 05:06:07 last message repeated 3 times ¦ 05:06:07||||last message repeated 3 times
<30>Wed Mar  4 05:06:07 2026 nas app: ok ¦ 05:06:07|nas|app||ok
<30>Mar  4 05:06:07 Message forwarded from aix: su: ok ¦ 05:06:07|aix|su||ok
<30>2026-03-04T14:06:07.089+09:00 web app[7]: ok ¦ 05:06:07.089|web|app|7|ok
<30>2026-03-04 05:06:07 web app: ok ¦ 05:06:07|web|app||ok
<30>2026-03-04 14:06:07 +0900 web app: ok ¦ 05:06:07|web|app||ok
<166>2026-03-04T05:06:07.089Z esx Hostd: info ok ¦ 05:06:07.089|esx|Hostd||info ok
<189>42: Mar  4 05:06:07.089: %LINK-3-UPDOWN: up ¦ 05:06:07.089||||%LINK-3-UPDOWN: up
<189>42: r1: 000042: *Mar  4 2026 05:06:07.089 UTC: %SYS-5-X: a ¦ 05:06:07.089|r1|||%SYS-5-X: a
<189>42: .Mar  4 05:06:07 CET: %SYS-5-X: a ¦ 05:06:07||||%SYS-5-X: a
<189>: 2026 Mar  4 05:06:07 UTC: %ETHPORT-5-IF_UP: up ¦ 05:06:07||||%ETHPORT-5-IF_UP: up
<189>42: RP/0/RSP0/CPU0:Mar  4 05:06:07.089 UTC: ifmgr[7]: %L2-3-X : up ¦ 05:06:07.089||ifmgr|7|%L2-3-X : up
<166>Mar 04 2026 05:06:07 fw : %ASA-6-302013: Built ¦ 05:06:07|fw|||%ASA-6-302013: Built
<166>2026-03-04T05:06:07Z: %ASA-6-302013: Built ¦ 05:06:07||||%ASA-6-302013: Built
<189>Mar  4 2026 13:06:07+08:00 sw %%01IFNET/4/LINK(l)[1]:down ¦ 05:06:07|sw|||%%01IFNET/4/LINK(l)[1]:down
<189>Mar  4 05:06:07 2026 sw %%10SHELL/5/LOGIN: ok ¦ 05:06:07|sw|||%%10SHELL/5/LOGIN: ok
<14>Mar  4 05:06:07 pa 1,2026/03/04 05:06:07,TRAFFIC ¦ 05:06:07|pa|||1,2026/03/04 05:06:07,TRAFFIC
<134>Mar  4 05:06:07 ids CEF:0;Vendor;Product ¦ 05:06:07|ids|||CEF:0;Vendor;Product
<134>1 1772600767.089000001 MX84 flows src=a dst=b allow ¦ 05:06:07.089000001|MX84|||flows src=a dst=b allow
<13>1 - h.example.com app - - - hi ¦ |h.example.com|app||hi
<13>1 2026-03-04T05:06:07Z web app 7 - - ¦ 05:06:07|web|app|7|
<40>1 2026-03-04T05:06:07+00:00 host app web.3 - State changed ¦ 05:06:07|host|app|web.3|State changed
<13>1 2026-03-04T05:06:07Z web app: three more words ¦ 05:06:07|web|app||three more words
<13>1 2026-03-04T05:06:07Z web the disk is nearly full ¦ 05:06:07|web|||the disk is nearly full
<134>1 2026-03-04T05:06:07Z gw CheckPoint 7 - [action:"Drop"; a:"b"] ¦ 05:06:07|gw|CheckPoint|7|[action:"Drop"; a:"b"]
<13>1 2026-13-45T05:06:07Z web app - - - ok ¦ |web|app||ok
<13>Feb 30 05:06:07 web app: ok ¦ |web|app||ok
<13>app[7]: ok ¦ ||app|7|ok
<189>date=2026-03-04 time=05:06:07 devname="fw" ¦ ||||=
<166>%ASA-6-302013: Built ¦ ||||=
<189>42: 00:01:02: %LINK-3-UPDOWN: up ¦ ||||=
<13>Error: no space ¦ ||||=
<13>items[index] is out of range ¦ ||||=
<13>1 user has logged in from home today ¦ ||||=
<13>1 1772600767 is the id of that order ¦ ||||=
<13>2026-03-04 12 items sold ¦ ||||=
<13> ¦ ||||=
"#;

#[test]
fn dialects_give_their_time_host_ident_and_whole_message() {
    let mut wrong = Vec::new();
    for row in DIALECTS.trim().lines() {
        let (line, expected) = row.split_once(" ¦ ").unwrap();
        let (time, record) = parse(line, at(NOW));
        let time = time::timestamp(time).to_string().replace(NOW, "");
        let clock = time.trim_start_matches("2026-03-04T").trim_end_matches('Z');
        let fields =
            ["host", "ident", "pid", "message"].map(|key| record[key].as_str().unwrap_or(""));
        let found = format!("{clock}|{}", fields.join("|"));
        if found != expected.replace("|=", &format!("|{}", line.split_once('>').unwrap().1)) {
            wrong.push(format!("{line} gave {found}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_line_without_a_valid_priority_is_kept_whole() {
    for line in
        ["disk is full", "<192>a", "<>a", "<1234>a", "<b>a</b>", "<13", "Mar  4 05:06:07 a b: c"]
    {
        assert_eq!(parse(line, at(NOW)), (at(NOW), json!({"message": line})));
    }
}

#[test]
fn a_missing_year_is_the_likeliest_one() {
    for (now, sent, expected) in [
        ("2027-01-01T00:00:01Z", "Dec 31 23:59:58", "2026-12-31T23:59:58Z"),
        ("2026-12-31T23:59:58Z", "Jan  1 00:00:01", "2027-01-01T00:00:01Z"),
        ("2027-01-01T00:00:00Z", "Feb 29 05:06:07", "2028-02-29T05:06:07Z"),
        ("2025-06-01T00:00:00Z", "Feb 29 05:06:07", "2024-02-29T05:06:07Z"),
        ("2028-03-01T00:00:00Z", "Feb 29 05:06:07", "2028-02-29T05:06:07Z"),
        ("2027-01-01T00:00:00Z", "Dec 31 23:59:60", "2026-12-31T23:59:59Z"),
    ] {
        assert_eq!(
            parse(&format!("<13>{sent} h a: b"), at(now)).0,
            at(expected),
            "{sent} at {now}"
        );
    }
}

#[test]
fn repeated_parameters_are_gathered_and_stray_backslashes_kept() {
    let line = "<165>1 - - - - - [o ip=\"a\" ip=\"b\"][p d=\"C:\\x\"][o n=\"\"] \u{feff}é";
    let data = json!({"o": {"ip": ["a", "b"], "n": ""}, "p": {"d": "C:\\x"}});
    assert_eq!(
        parse(line, at(NOW)).1,
        json!({"message": "é", "facility": "local4", "severity": "notice", "structured_data": data})
    );
}

proptest! {
    #![proptest_config(common::seeded())]

    #[test]
    fn rfc_5424_comes_back_field_for_field(
        header in prop::array::uniform4(prop::option::of("[!-~]{2,20}")),
        data in prop::collection::btree_map(
            "[a-z@0-9]{1,9}",
            prop::collection::btree_map("[a-z.]{1,9}", "[ -~é\\]\"\\\\]{0,12}", 0..4),
            0..4,
        ),
        message in "[ -~é\n]{0,60}",
        (micros, minutes) in (0..4_000_000_000_000_000u64, -720..840),
    ) {
        let time = Time::from_nanos(micros * 1000).unwrap();
        let offset = Offset::from_seconds(minutes * 60).unwrap();
        let mut line = format!("<38>1 {} ", time::timestamp(time).display_with_offset(offset));
        let mut expected = json!({"message": message, "facility": "auth", "severity": "info"});
        for (key, value) in ["host", "ident", "pid", "msgid"].into_iter().zip(header) {
            line += &format!("{} ", value.as_deref().unwrap_or("-"));
            value.inspect(|value| expected[key] = json!(value));
        }
        for (id, parameters) in &data {
            line += &format!("[{id}");
            for (name, value) in parameters {
                let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace(']', "\\]");
                line += &format!(" {name}=\"{value}\"");
            }
            line += "]";
            expected["structured_data"] = json!(data);
        }
        line += if data.is_empty() { "- " } else { " " };
        prop_assert_eq!(parse(&(line + &message), at(NOW)), (time, expected));
    }

    #[test]
    fn rfc_3164_comes_back_field_for_field(
        host in prop::option::of("[a-z][a-z0-9.-]{0,20}|[0-9]{1,3}(\\.[0-9]{1,3}){3}|20[0-9]{2}:db8::[0-9]"),
        (ident, pid) in ("[a-z][a-z0-9/_.-]{0,15}", prop::option::of("[0-9]{1,7}")),
        message in "[ -~é]{0,60}",
        age in 0..300 * 86_400i64,
    ) {
        let time = Time::new(i64::from(at(NOW).seconds()) - age, 0).unwrap();
        let mut expected =
            json!({"message": message, "facility": "local7", "severity": "debug", "ident": ident});
        let mut line = format!("<191>{} ", time::timestamp(time).strftime("%b %e %H:%M:%S"));
        if let Some(host) = host {
            line += &format!("{host} ");
            expected["host"] = json!(host);
        }
        line += &ident;
        if let Some(pid) = pid {
            line += &format!("[{pid}]");
            expected["pid"] = json!(pid);
        }
        prop_assert_eq!(parse(&format!("{line}: {message}"), at(NOW)), (time, expected));
    }

    #[test]
    fn a_damaged_line_gives_a_valid_event_whose_message_is_its_end(
        edits in prop::collection::vec((0..90usize, 0..4usize, "[ :\\[\\]\"\\\\.0-9é商-]{0,2}"), 1..4),
    ) {
        for row in DIALECTS.trim().lines() {
            let mut line = row.split_once(" ¦ ").unwrap().0.to_owned();
            for (start, len, text) in &edits {
                line.replace_range(line.floor_char_boundary(*start)..line.floor_char_boundary(start + len), text);
            }
            let (_, record) = parse(&line, at(NOW));
            prop_assert!(line.ends_with(record["message"].as_str().unwrap()), "{line}: {record}");
        }
    }
}
