//! JSON's values come out as they went in, also through a filter.

use crate::{config, read, tail, texts};
use weir_test_support::{Scratch, Value};

/// A filter that writes the record again, around a field that it adds and one that it takes away.
const REWRITE: &str =
    r#"format json; filter static { fields { added "x" } }; filter modify { remove added }"#;

#[test]
fn values_keep_every_digit_and_their_type() {
    let same = [
        r#"{"a":4294967297,"b":18446744073709551615,"c":-9223372036854775808,"d":9007199254740993}"#,
        r#"{"a":0.30000000000000004,"b":5.0,"c":3e-7,"d":-0.0,"e":5e-324}"#,
        r#"{"z":null,"":true,"n":0,"a":[[],{},[""]],"\u0000":"\u0000\"\\\n😀"}"#,
    ];
    let changed = [
        (r#"{"id":123456789012345678901234567890}"#, r#"{"id":"123456789012345678901234567890"}"#),
        (
            r#"{"a":18446744073709551616,"b":-9223372036854775809}"#,
            r#"{"a":"18446744073709551616","b":"-9223372036854775809"}"#,
        ),
        (r#"{"a":1e999,"b":1E2,"c":0e1}"#, r#"{"a":"1e999","b":100.0,"c":0.0}"#),
        (r#"{"a":"\ud83d\ude00\/\u00e9","b":"\ud83d"}"#, "{\"a\":\"😀/é\",\"b\":\"\u{fffd}\"}"),
        (r#"{"k":1,"k":2}"#, r#"{"k":2}"#),
        (r#"{"k":1,"o":[{"i":1,"i":{}}],"\u006b":3}"#, r#"{"k":3,"o":[{"i":{}}]}"#),
    ];
    let (lines, expected): (Vec<_>, Vec<_>) =
        same.map(|line| (line, line)).into_iter().chain(changed).unzip();
    for options in ["format json", REWRITE] {
        assert_eq!(read(options, lines.join("\n"), 0).lines("out"), expected);
    }
}

#[test]
fn masked_key_leaves_no_unmasked_twin() {
    let others: String = (0..300).map(|key| format!("\"f{key}\":0,")).collect();
    let files = [
        (
            "json",
            format!(
                r#"{{"k":"secret","k":"secret"}}{}{{"k":"secret",{others}"\u006b":"secret"}}"#,
                "\n"
            ),
        ),
        ("logfmt", "k=secret k=secret\nk=secret a=1 k=secret".to_owned()),
    ];
    for (format, content) in files {
        let mask = r#"filter search-replace { field k; search ".+"; replace "masked" }"#;
        let out = read(&format!("format {format}; {mask}"), content, 0).read("out");
        assert_eq!((out.matches("masked").count(), out.contains("secret")), (2, false), "{out}");
    }
}

#[test]
fn nesting_has_one_limit_and_past_it_is_a_dead_letter() {
    let objects = |depth: usize| r#"{"a":"#.repeat(depth) + "1" + &"}".repeat(depth);
    let arrays =
        |depth: usize| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    for (limits, limit) in [("", 128), ("limits { max-depth 200 }", 200)] {
        let fitting = [objects(40), objects(limit), arrays(limit)];
        let deeper =
            [objects(limit + 1), arrays(limit + 1), objects(limit + 72), arrays(1_000_000)];
        let scratch = Scratch::new(&(config(&format!("path \"a.log\"; {REWRITE}")) + limits));
        scratch.write("a.log", [&deeper[..], &fitting].concat().join("\n"));
        scratch.once().exits(3);
        assert_eq!(scratch.lines("out"), fitting);
        let letters = scratch.dead_letters();
        assert!(texts(&letters, "reason").iter().all(|reason| reason.contains("max-depth")));
        let kept: Vec<Value> = letters.iter().map(|letter| letter["record"].clone()).collect();
        assert!(texts(&kept, "message") == deeper);
    }
}

#[test]
fn float_that_json_cannot_spell_is_written_as_null() {
    // For this tag, the module returns NaN in both widths, and an infinity.
    let scratch = tail(r#"path "a.log"; tag not-finite; filter "./forger.wasm""#);
    scratch.add_guest("forger");
    scratch.write("a.log", "x\n");
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out"), [r#"{"a":null,"b":null,"c":null}"#]);
}
