//! Each format's fields, from clean files and from files as people save them.

use crate::{read, tail, texts};
use weir_test_support::{Value, json};

const TIME: &str = "04/Mar/2026:05:06:07 +0000";

/// For each format: its options, and lines with their records.
fn samples() -> Vec<(&'static str, Vec<(String, Value)>)> {
    let case = |line: &str, record| (line.replace("TIME", TIME), record);
    let access = vec![
        case(
            r#"192.0.2.1 - ann lee [TIME] "GET /a?b=c d HTTP/1.1" 200 512 "https://example.com/" "x \"y\" \xC3\xA9""#,
            json!({"remote_addr": "192.0.2.1", "user": "ann lee", "time": TIME, "method": "GET", "path": "/a?b=c d",
                "protocol": "HTTP/1.1", "status": 200, "bytes": 512, "referer": "https://example.com/", "user_agent": "x \"y\" é"}),
        ),
        case(
            r#"::1 id "" [TIME] "GET /" 304 -"#,
            json!({"remote_addr": "::1", "ident": "id", "time": TIME, "method": "GET", "path": "/", "status": 304, "bytes": 0}),
        ),
        case(
            r#"192.0.2.1 - - [TIME] "\x16\x03\xFC" 400 0 "-" "-" "198.51.100.7" rt=0.1"#,
            json!({"remote_addr": "192.0.2.1", "time": TIME, "request": r"\x16\x03\xFC", "status": 400, "bytes": 0,
                "forwarded_for": "198.51.100.7", "extra": "rt=0.1"}),
        ),
        case(
            r#"example.com:443 192.0.2.1 - - [TIME] "-" 408 0 "-" "-""#,
            json!({"vhost": "example.com:443", "remote_addr": "192.0.2.1", "time": TIME, "status": 408, "bytes": 0}),
        ),
        case(
            r#"192.0.2.1, 10.0.0.1 - - [TIME] "-" 408 0"#,
            json!({"remote_addr": "192.0.2.1, 10.0.0.1", "time": TIME, "status": 408, "bytes": 0}),
        ),
    ];
    vec![
        (
            "format text",
            vec![
                case("a", json!({"message": "a"})),
                case("  é\t\"b\" ", json!({"message": "  é\t\"b\" "})),
            ],
        ),
        (
            "format json",
            vec![
                case(r#"{"a":1}"#, json!({"a": 1})),
                case(r#" {"z":[{}], "a":"é"} "#, json!({"z": [{}], "a": "é"})),
            ],
        ),
        (
            "format logfmt",
            vec![
                case(
                    r#"a=1 msg="x \"y\"\n\u00e9" on empty= url=/?q=1"#,
                    json!({"a": "1", "msg": "x \"y\"\né", "on": true, "empty": "", "url": "/?q=1"}),
                ),
                case("\ta=1  a=C:\\temp", json!({"a": "C:\\temp"})),
            ],
        ),
        ("format nginx", access.clone()),
        ("format apache", access),
        (
            r##"format regex; regex #"^(?<level>\w+)(?: \[(?<thread>\d+)\])? (?<message>.*)$"#"##,
            vec![
                case("INFO [7] up", json!({"level": "INFO", "thread": "7", "message": "up"})),
                case("WARN é", json!({"level": "WARN", "message": "é"})),
            ],
        ),
        (
            "format syslog",
            vec![
                case(
                    "Mar  4 05:06:07 web sshd[7]: Accepted key",
                    json!({"message": "Accepted key", "host": "web", "ident": "sshd", "pid": "7"}),
                ),
                case(
                    "2026-03-04T05:06:07.5+01:00 web sudo: ann : ok",
                    json!({"message": "ann : ok", "host": "web", "ident": "sudo"}),
                ),
                case("not syslog", json!({"message": "not syslog"})),
            ],
        ),
        (
            "format cri",
            vec![
                case(
                    "2026-03-04T05:06:07.123456789Z stdout F  a b",
                    json!({"message": " a b", "stream": "stdout"}),
                ),
                case(
                    "2026-03-04T05:06:07+01:00 stderr F:x é",
                    json!({"message": "é", "stream": "stderr"}),
                ),
            ],
        ),
        (
            "format docker",
            vec![
                case(
                    r#"{"log":"a\n","stream":"stdout","time":"2026-03-04T05:06:07.1Z"}"#,
                    json!({"message": "a", "stream": "stdout"}),
                ),
                case(
                    r#"{"log":"\u003cé\r\n","stream":"stderr","time":"2026-03-04T05:06:07Z"}"#,
                    json!({"message": "<é", "stream": "stderr"}),
                ),
            ],
        ),
    ]
}

#[test]
fn every_format_gives_its_fields_however_the_file_was_saved() {
    for (options, cases) in samples() {
        let (lines, records): (Vec<String>, Vec<Value>) = cases.into_iter().unzip();
        let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let savings: [Vec<u8>; 9] = [
            (lines.join("\r") + "\r").into(),
            (lines.join("\n") + "\n").into(),
            lines.join("\n").into(),
            format!("\u{feff}{}\r\n", lines.join("\r\n")).into(),
            (lines.join("\r\r\n") + "\r").into(),
            format!("\n\r\n{}\n\n", lines.join("\n \t\n")).into(),
            // Files with marks, joined by `cat`.
            format!("\u{feff}{}\n", lines.join("\n\u{feff}")).into(),
            // What a crash leaves.
            (lines.join("\n\0\0\0") + "\n\0\0").into(),
            utf16(format!("\u{feff}{}\r\n", lines.join("\r\n"))),
        ];
        let scratch = tail(&format!("path \"l/*\"; {options}"));
        let expected: Vec<String> = records.iter().map(Value::to_string).collect();
        for (number, bytes) in savings.iter().enumerate() {
            scratch.write(&format!("l/{number}"), bytes);
        }
        scratch.once().exits(0);
        let out = scratch.lines("out");
        let mut out = out.iter().map(String::as_str).collect::<Vec<_>>();
        let mut expected =
            expected.iter().map(String::as_str).collect::<Vec<_>>().repeat(savings.len());
        // An unterminated line comes after the other files' lines.
        out.sort();
        expected.sort();
        assert_eq!(out, expected, "{options}");
    }
}

#[test]
fn line_that_does_not_fit_its_format_is_a_dead_letter_with_cause_and_place() {
    let cases = [
        ("format json", "[1]", "not a JSON object"),
        ("format json", r#"{"a":1} x"#, "the end of the line"),
        ("format logfmt", "just words", "no key=value"),
        ("format logfmt", r#"a="open"#, "quote is not closed"),
        ("format nginx", r#"a - - [x] "GET /" ok 1"#, "access log line"),
        ("format regex", "?", "does not fit the regex"),
        ("format cri", "2026-03-04T05:06:07Z stdout Fine day", "not a CRI log line"),
        ("format docker", r#"{"log":"a\n"}"#, "not a Docker log line"),
    ];
    for (format, bad, words) in cases {
        let (options, good) =
            samples().into_iter().find(|sample| sample.0.starts_with(format)).unwrap();
        let (line, record) = &good[0];
        let scratch = read(options, format!("{line}\n{bad}\n{line}\n"), 3);
        assert_eq!(scratch.records("out"), [record.clone(), record.clone()]);
        let letters = scratch.dead_letters();
        let reason = texts(&letters, "reason").concat();
        assert!(reason.contains(words), "{reason}");
        assert!(reason.contains(&format!("a.log, offset {}", line.len() + 1)), "{reason}");
        assert_eq!((letters.len(), &letters[0]["record"]), (1, &json!({"message": bad})));
    }
}

#[test]
fn kubernetes_paths_give_namespace_pod_and_container() {
    let id = "0123456789abcdef".repeat(4);
    let named = json!({"message": "a", "stream": "stdout", "namespace": "shop", "pod": "web.v2-0", "container": "side-car"});
    let plain = json!({"message": "a", "stream": "stdout"});
    let cases = [
        ("pods/shop_web.v2-0_1f0e-77/side-car/0.log".to_owned(), &named),
        ("pods/shop_web.v2-0_1f0e-77/side-car/12.log.20260304-050607".to_owned(), &named),
        (format!("containers/web.v2-0_shop_side-car-{id}.log"), &named),
        (format!("containers/{id}/{id}-json.log"), &plain),
        ("containers/my_own_app-output.log".to_owned(), &plain),
    ];
    let lines = [
        ("cri", "2026-03-04T05:06:07Z stdout F a"),
        ("docker", r#"{"log":"a\n","stream":"stdout","time":"2026-03-04T05:06:07Z"}"#),
    ];
    for (path, record) in cases {
        for (format, line) in lines {
            let scratch = tail(&format!("path {path:?}; format {format}"));
            scratch.write(&path, line);
            scratch.once().exits(0);
            assert_eq!(scratch.records("out"), std::slice::from_ref(record), "{path}");
        }
    }
}
