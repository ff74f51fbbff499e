//! The built-in filters that keep no state.

use crate::{assert_reasons, pipeline};
use std::collections::HashSet;
use weir_test_support::{Ran, Scratch, Value, json, root};

/// Checks cases of a filter, its input and its output. Lines have `'` for `"`, and `|` between them.
#[track_caller]
pub fn check(cases: &[(&str, &str, &str)]) {
    let lines = |text: &str| text.replace('\'', "\"").replace(" | ", "\n");
    let scratch = Scratch::new("");
    for (n, (filter, input, _)) in cases.iter().enumerate() {
        scratch.write(&format!("{n}.in"), lines(input));
        scratch.append(
            "weir.kdl",
            format!(
                "source tail {{ path \"{n}.in\"; format json; tag t{n} }}
                match t{n} {{ filter {filter}; output file {{ path \"{n}.out\" }} }}\n"
            ),
        );
    }
    Ran::of(scratch.command(&["run", "weir.kdl", "--once"]).env("TZ", "Asia/Tokyo")).exits(0);
    for (n, (filter, _, expected)) in cases.iter().enumerate() {
        assert_eq!(scratch.read(&format!("{n}.out")).trim_end(), lines(expected), "{filter}");
    }
}

#[test]
fn static_adds_fields() {
    check(&[
        (
            r#"static { fields { a x; b 5.0; c 1 2; d { e #null } } }"#,
            "{'a':1}",
            "{'a':1,'b':5.0,'c':[1,2],'d':{'e':null}}",
        ),
        ("static { fields a=x; preserve-existing #false }", "{'a':1,'b':2}", "{'a':'x','b':2}"),
    ]);
}

#[test]
fn regex_filter_passes_what_fits_every_rule() {
    let input = "{'message':'a'} | {'message':'1222'} | {'message':'a222','s':{'c':503}} | {}";
    let third = "{'message':'a222','s':{'c':503}}";
    check(&[
        (
            r#"regex-filter { drop "^[0-9]*$" }"#,
            input,
            &format!("{{'message':'a'}} | {third} | {{}}"),
        ),
        (r#"regex-filter { keep a "2" }"#, input, third),
        (r#"regex-filter { keep "2"; drop "^1"; keep "22" }"#, input, third),
        (r#"regex-filter { keep "^5" field=s.c; drop x }"#, input, third),
        (r#"regex-filter { field s.c; keep "^5" }"#, input, third),
        (r#"regex-filter { drop a "1" field=message; drop "." field=x }"#, input, "{}"),
    ]);
}

#[test]
fn regex_extractor_makes_fields_of_groups() {
    let date =
        |options: &str| format!(r#"regex-extractor {{ field d; regex "(?<d>.+)"; {options} }}"#);
    check(&[
        (
            r##"regex-extractor { regex #"for (?<user>\w+)( from (?<ip>\S+))?"# }"##,
            "{'message':'for é from 1.2','user':0} | {'message':'for b'} | {'message':'x'} | {}",
            "{'message':'for é from 1.2','user':'é','ip':'1.2'} | {'message':'for b','user':'b'} | {'message':'x'} | {}",
        ),
        (
            r#"regex-extractor { field m.t; regex "(.):(.):(.)"; names a b; preserve-existing }"#,
            "{'m':{'t':'1:2:3'},'a':0}",
            "{'m':{'t':'1:2:3'},'a':0,'b':'2'}",
        ),
        (&date("dates { d }"), "{'d':'2024-01-01T00:00:00.5Z'}", "{'d':1704067200500}"),
        (
            &date(r#"dates { d "%Y/%m/%d %H:%M" }"#),
            "{'d':'2024/01/01 09:00'}",
            "{'d':1704067200000}",
        ),
        (
            &date(r#"dates { d "%d %b %Y %H:%M" }; time-zone "America/New_York""#),
            "{'d':'31 Dec 2023 19:00'}",
            "{'d':1704067200000}",
        ),
    ]);
}

#[test]
fn search_replace_replaces_every_match() {
    check(&[
        (
            r#"search-replace { search "[0-9]" }"#,
            "{'message':'a1b2'} | {'x':1}",
            "{'message':'ab'} | {'x':1}",
        ),
        (
            r#"search-replace { field a.b; search "(.)-(?<y>.)"; replace "${y}x$1$$" }"#,
            "{'a':{'b':'1-2 3-4'}}",
            "{'a':{'b':'2x1$ 4x3$'}}",
        ),
        (
            r#"search-replace { field n; search "42"; replace "*" }"#,
            "{'n':1423} | {'n':5.0}",
            "{'n':'1*3'} | {'n':5.0}",
        ),
    ]);
}

#[test]
fn modify_runs_its_steps_as_they_are_written() {
    let timed = "{'time':1704067200}";
    check(&[
        (
            r#"modify { set { a "%{b.c}-%{@tag}-%{no}%%"; n.m 1 } }"#,
            "{'b':{'c':5}}",
            "{'b':{'c':5},'a':'5-t0-_%','n':{'m':1}}",
        ),
        (r#"modify { set { h "%d %H" } }"#, timed, "{'time':1704067200,'h':'01 00'}"),
        (
            r#"modify { set { h "%d %H" }; time-zone local }"#,
            timed,
            "{'time':1704067200,'h':'01 09'}",
        ),
        ("modify { rename { a b.c; no x } }", "{'a':1,'z':2}", "{'z':2,'b':{'c':1}}"),
        ("modify { copy { a b }; remove a }", "{'a':[1]}", "{'b':[1]}"),
        ("modify { remove a; copy { a b } }", "{'a':[1]}", "{}"),
        ("modify { remove a b; set { c 1 } }", "{'a':1,'b':2}", "{'c':1}"),
        (
            r##"modify { remove a.b #""x.y""#; remove no.no }"##,
            "{'a':{'b':1,'c':2},'x.y':1}",
            "{'a':{'c':2}}",
        ),
        (
            r#"modify { remove-matching "_.*" "a|b" }"#,
            "{'_x':1,'x_':2,'a':3,'ab':4}",
            "{'x_':2,'ab':4}",
        ),
        ("modify { keep c a.b no }", "{'a':{'b':1,'x':2},'y':3,'c':4}", "{'c':4,'a':{'b':1}}"),
        (
            "modify { preserve-existing; set { a 0; n 0 }; rename { b a }; copy { b a } }",
            "{'a':1,'b':2}",
            "{'a':1,'b':2,'n':0}",
        ),
    ]);
}

fn run(filters: &str, events: &[Value]) -> Vec<Value> {
    let scratch = pipeline(filters);
    scratch.feed(events.to_vec());
    scratch.once().exits(0);
    scratch.records("out.jsonl")
}

#[test]
fn timestamp_sets_a_field_and_the_time() {
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let show = r#"filter modify { set { shown "%t" } }"#;
    let (old, start) = (json!({"timestamp": 1_704_067_200_123u64, "time": 1_600_000_000}), now());
    for (options, field) in [("", "/timestamp"), ("field at.ms; preserve-existing", "/at/ms")] {
        let record =
            &run(&format!("filter timestamp {{ {options} }}; {show}"), std::slice::from_ref(&old))
                [0];
        let stamp = record.pointer(field).unwrap().as_u64().unwrap();
        assert!(
            (start..=now()).contains(&stamp) && record["shown"] == stamp.to_string().as_str(),
            "{record}"
        );
    }
    let record = &run(
        &format!("filter timestamp {{ preserve-existing }}; {show}"),
        std::slice::from_ref(&old),
    )[0];
    assert_eq!(
        (&record["timestamp"], &record["shown"]),
        (&old["timestamp"], &json!("1704067200123"))
    );
}

#[test]
fn host_sets_the_name_or_the_address() {
    let filters = "filter host id=a { use-ip #false }; filter host id=b { use-ip; field node.ip }
        filter host id=c { field own; preserve-existing }";
    let record = &run(filters, &[json!({"hostname": "old", "own": 1})])[0];
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert_eq!((&record["hostname"], &record["own"]), (&json!(name.trim()), &json!(1)));
    record["node"]["ip"].as_str().unwrap().parse::<std::net::IpAddr>().unwrap();
}

#[test]
fn uuid_gives_each_event_its_own() {
    let filters = r#"filter uuid id=a; filter uuid id=b { field own; prefix "e-"; preserve-existing #false }"#;
    let mut events = vec![json!({"own": 1}); 100];
    events.push(json!({"id": 7}));
    let records = run(filters, &events);
    assert_eq!(records[100]["id"], 7);
    let ids = records[..100].iter().flat_map(|record| {
        [
            record["id"].as_str().unwrap(),
            record["own"].as_str().unwrap().strip_prefix("e-").unwrap(),
        ]
    });
    assert_eq!(
        ids.filter(|id| id.len() == 36 && &id[14..15] == "4").collect::<HashSet<_>>().len(),
        200
    );
}

#[test]
fn an_event_that_a_built_in_cannot_handle_is_a_dead_letter() {
    for (filter, words) in [
        (r#"regex-extractor { field a; regex "(?<d>.+)"; dates { d } }"#, "`d` is not a date"),
        ("modify { rename { b a.b } }", "cannot set `a.b`"),
        ("aggregate { sum a }", "`a` is not a number"),
        ("aggregate { by b }", "more than 16 KiB"),
    ] {
        let (scratch, event) =
            (pipeline(&format!("filter {filter}")), json!({"a": "text", "b": "b".repeat(20_000)}));
        scratch.feed([event.clone()]);
        scratch.once().exits(3);
        assert_reasons(&scratch, &[words]);
        assert!(
            scratch.dead_letters()[0]["record"] == event && scratch.read("out.jsonl").is_empty()
        );
    }
}

/// Older Forward senders write text so, and JSON shows it as text, so no filter may overlook it.
#[test]
fn binary_values_that_are_utf8_are_read_as_text() {
    let message = "é=a@example.com";
    for (filter, key, expected) in [
        (r#"modify { set { do length } }; filter "./kit.wasm" id=reader"#, "length", json!(16)),
        ("mask", "message", json!("é=[email]")),
        (r#"regex-filter { keep "^é=a@" }"#, "message", json!(message)),
        (r#"regex-extractor { regex "^(?<key>.)=" }"#, "key", json!("é")),
        (r#"search-replace { search "@.*" }"#, "message", json!("é=a")),
        ("parse { format logfmt }", "é", json!("a@example.com")),
    ] {
        let scratch = pipeline(&format!(r#"filter "./kit.wasm"; filter {filter}"#));
        scratch.feed([json!({"do": "binary", "message": message})]);
        scratch.once().exits(0);
        assert_eq!(scratch.records("out.jsonl")[0][key], expected, "{filter}");
    }
}

/// It rules texts out by counting bytes, sixteen at a time.
#[test]
fn mask_finds_the_shortest_secrets_wherever_they_stand() {
    let secrets = [
        ("a@b.cd", "[email]"),
        ("é%40商.cd", "[email]"),
        ("4222222222222", "[card]"),
        ("4222 222 222 222", "[card]"),
        ("::1", "[ip]"),
        ("1:2:3:4:5:6:7:8", "[ip]"),
        ("1.2.3.255", "[ip]"),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let (mut input, mut expected) = (Vec::new(), Vec::new());
    for _ in 0..2000 {
        let (secret, label) = random.choice(secrets).unwrap();
        let [before, after] = [(); 2].map(|()| {
            let words = (0..random.usize(..12)).map(|_| random.choice([" ", " ab ", "—"]).unwrap());
            words.collect::<String>()
        });
        input.push(json!({"v": format!("{before}{secret}{after}")}));
        expected.push(json!({"v": format!("{before}{label}{after}")}));
    }
    let scratch = pipeline("filter mask");
    scratch.feed(input);
    scratch.once().exits(0);
    assert_eq!(scratch.records("out.jsonl"), expected);
}

#[test]
fn a_wrong_option_is_refused_with_its_line() {
    for (filter, right, wrong, words) in [
        ("host", "", "use-id", "did you mean `use-ip`"),
        ("host", "", "use-ip 1", "boolean"),
        ("timestamp", "", r#"field "a..b""#, "is not a field"),
        ("static", "", "fields 1", "block"),
        ("regex-filter", "keep a", r#"keep "(""#, "unclosed group"),
        ("regex-filter", "keep a", "drop a feild=b", "field=NAME"),
        ("regex-extractor", "", r#"regex "(a)""#, "no group has a name"),
        ("regex-extractor", r#"regex "(a)""#, "names a b", "more names"),
        ("regex-extractor", r#"regex "(?<a>a)""#, "dates { b }", "no group is named `b`"),
        ("search-replace", r#"search "(a)""#, r#"replace "$1x""#, "${1}x"),
        ("modify", "remove a", r#"set { a "%q" }"#, "not an escape"),
        ("modify", "", r#"time-zone "Mars/Base""#, "Mars/Base"),
        ("modify", "", "remove x; copy { a b }; remove a", "order of `remove` is unclear"),
        ("retag", "", "when a tag=b feild=c", "did you mean `field`"),
        ("throttle", "", "limit 0", "nonzero"),
        ("throttle", "limit 1", "excess keep", "`drop` or `reject`"),
        ("dedupe", "", r#"window "0s""#, "above zero"),
        ("dedupe", "", r#"window "10us""#, "whole milliseconds"),
        ("aggregate", "by a", "sum a.b", "`a.b` already"),
    ] {
        let scratch = pipeline(&format!("filter {filter} {{ {right}\n{wrong}\n}}"));
        let ran = scratch.weir(&["check", "weir.kdl"]);
        assert!(ran.stderr.contains("weir.kdl:4:"), "{ran:#?}");
        ran.fails(words);
    }
}

#[test]
fn the_manual_has_a_valid_example_of_each_built_in_filter() {
    let blocks = include_str!("../../docs/filters.md").split("```kdl\n").skip(1);
    let examples: String = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    for folder in std::fs::read_dir(root().join("filters/builtin")).unwrap().flatten() {
        let start = format!("filter {} {{", folder.file_name().display());
        assert!(
            start.starts_with("filter output-") || examples.contains(&start),
            "there is no `{start}`"
        );
    }
    pipeline(&examples).weir(&["check", "weir.kdl"]).exits(0);
}
