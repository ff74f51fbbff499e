//! The way of an event.

use crate::column;
use weir_test_support::{Scratch, Value, json};

/// A source `in` that tags an event for each of the tags by its field `t`, and then these nodes.
/// `MARK(x)` is a filter's body that appends x to the field `way`, and `OUT(x)` a file output.
fn routed(tags: &[&str], nodes: &str) -> Scratch {
    let mut config = String::new();
    let source = r#"source tail id=in { path "in.jsonl"; format json; tag "%{t}" }"#;
    let mut rest =
        if nodes.contains("id=in ") { nodes.into() } else { format!("{source}\n{nodes}") };
    while let Some((before, call)) = rest.split_once('(') {
        let (name, after) = call.split_once(')').unwrap();
        config += &match (before.strip_suffix("MARK"), before.strip_suffix("OUT")) {
            (Some(before), _) => {
                format!(r#"{before} id={name} {{ set {{ way "%{{way}}{name}" }} }}"#)
            }
            (_, Some(before)) => {
                format!("{before} output file id={name} {{ path {name}; tag-key tag }}")
            }
            _ => format!("{before}({name})"),
        };
        rest = after.into();
    }
    let scratch = Scratch::new(&(config + &rest));
    let line = |(n, tag)| format!("{}\n", json!({"t": tag, "way": "", "n": n}));
    scratch.write("in.jsonl", tags.iter().enumerate().map(line).collect::<String>());
    scratch
}

/// `tag:way` for each event in a file.
fn ways(scratch: &Scratch, file: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    scratch
        .records(file)
        .iter()
        .map(|record| text(&record["tag"]) + ":" + &text(&record["way"]))
        .collect()
}

#[test]
fn filters_run_from_source_to_top_level_to_block_wherever_they_stand() {
    let scratch = routed(
        &["a", "b", "a.x", "c"],
        r#"filter modify match="a.**" MARK(C)
           match "a.**" { filter modify MARK(F); OUT(one); filter modify MARK(G); OUT(two) }
           filter modify MARK(D)
           source tail id=in {
               filter modify MARK(A)
               path "in.jsonl"; format json; tag "%{t}"
               filter modify MARK(B)
           }
           source tail { path "other.jsonl"; format json; tag other }
           match "a b c other" { OUT(rest) }
           filter modify match="**" exclude="b other" MARK(E)"#,
    );
    scratch.write("other.jsonl", r#"{"way":""}"#);
    scratch.once().exits(0);
    assert_eq!(ways(&scratch, "one"), ["a:ABCDEFG", "a.x:ABCDEFG"]);
    assert_eq!(scratch.read("two"), scratch.read("one"));
    let mut rest = ways(&scratch, "rest");
    rest.sort();
    assert_eq!(rest, ["b:ABD", "c:ABDE", "other:D"]);
}

#[test]
fn a_filter_for_some_tags_keeps_the_order_of_a_file_within_each_tag() {
    let tags: Vec<&str> = (0..3000).map(|n| ["a", "b", "a", "c"][n % 4]).collect();
    let scratch = routed(
        &tags,
        "filter modify match=a MARK(A)\nfilter modify match=\"a c\" MARK(B)\nmatch { OUT(out) }",
    );
    scratch.once().exits(0);
    let records = scratch.records("out");
    for (tag, way) in [("a", "AB"), ("b", ""), ("c", "B")] {
        let expected = (0..tags.len()).filter(|&n| tags[n] == tag);
        let expected = expected.map(|n| json!({"t": tag, "way": way, "n": n, "tag": tag}));
        assert!(
            records.iter().filter(|record| record["tag"] == tag).cloned().eq(expected),
            "{tag}"
        );
    }
}

#[test]
fn a_new_tag_steers_later_top_level_filters_but_not_a_blocks_own() {
    let scratch = routed(
        &["a", "c"],
        r#"filter modify match=b MARK(A)
           filter modify match=a { set { do retag; to b } }
           filter "./kit.wasm" match=a
           filter modify match=a MARK(B)
           filter modify match="b d" MARK(C)
           match b { OUT(first) }
           match c {
               filter modify { set { do retag; to d } }
               filter "./kit.wasm"
               filter modify MARK(D)
               OUT(second)
           }
           match { OUT(rest) }"#,
    );
    scratch.add_guest("kit");
    scratch.once().exits(0);
    assert_eq!(ways(&scratch, "first"), ["b:C"]);
    assert_eq!(ways(&scratch, "second"), ["d:D"]);
    assert_eq!(scratch.read("rest"), "");
}

#[test]
fn rerouted_events_meet_only_the_top_level_filters_that_have_not_seen_them() {
    for queue in ["", "queue", "queue memory"] {
        let scratch = routed(
            &["a"],
            &format!(
                r#"filter modify match="b.*" MARK(A)
                   filter modify MARK(B)
                   match a {{
                       {queue}
                       filter modify MARK(C)
                       output reroute {{ tag "b.%{{@tag}}%{{n}}" }}
                       OUT(copy)
                   }}
                   match "b.*" {{
                       {queue}
                       filter modify {{ set {{ do retag; to c }} }}
                       filter "./kit.wasm"
                       output reroute
                   }}
                   match c {{ OUT(out) }}
                   filter modify match=b.a0 MARK(D)"#
            ),
        );
        scratch.add_guest("kit");
        scratch.once().exits(0);
        assert_eq!(ways(&scratch, "copy"), ["a:BC"], "{queue}");
        assert_eq!(ways(&scratch, "out"), ["c:BCAD"], "{queue}");
    }
}

#[test]
fn eight_passes_are_allowed_and_a_ninth_makes_a_dead_letter() {
    for queue in ["", "queue;"] {
        let scratch = routed(
            &["x", "xx"],
            &format!(
                r#"match xxxxxxxxx {{ OUT(out) }}
                   match id=again {{ {queue} output reroute {{ tag "%{{@tag}}x" }} }}"#
            ),
        );
        scratch.once().exits(3);
        assert_eq!(column(&scratch.records("out"), "t"), ["xx"]);
        let letters = scratch.dead_letters();
        let found = ["kind", "stage", "tag"].map(|key| column(&letters, key));
        assert_eq!(found, [["looped"], ["again/reroute"], ["xxxxxxxx"]]);
    }
}

#[test]
fn unmatched_events_become_dead_letters_and_discarded_ones_do_not() {
    let scratch = routed(
        &["kept", "lost", "noise", "noise", "moved"],
        "match kept { OUT(out) }\nmatch noise { output discard }\nmatch moved { output reroute { tag away } }",
    );
    let node = scratch.start();
    node.await_stage("in", |stage| stage["dead_letters"] == 2);
    node.await_stage("noise/discard", |stage| stage["in"] == 2 && stage["dropped"] == 2);
    node.stop();
    assert_eq!(ways(&scratch, "out"), ["kept:"]);
    let letters = scratch.dead_letters();
    assert_eq!(column(&letters, "kind"), ["unmatched"; 2]);
    assert_eq!(column(&letters, "tag"), ["lost", "away"]);
    assert_eq!(letters[0]["record"], json!({"t": "lost", "way": "", "n": 1}));
    assert_eq!(letters[0]["reason"], "no block matches the tag `lost`");
}

#[test]
fn default_ids_are_readable_and_survive_reordering() {
    let mut nodes = [
        r#"source tail { path "a.log"; tag web.a; filter uuid }"#,
        r#"source syslog { listen "127.0.0.1:0" }"#,
        r#"source syslog { listen "127.0.0.1:0"; transport udp }"#,
        r#"filter "./redact.wasm" match="app.**""#,
        r#"match "web.**   app.{a,b}" { filter uuid; output file { path out }; output stdout }"#,
        "match sys id=system { output discard id=bin; output stdout }",
    ];
    let scratch = Scratch::new("");
    scratch.add_guest("redact");
    for count in 1..=2 {
        scratch.write("weir.kdl", nodes.join("\n"));
        scratch.append("a.log", format!("{count}\n"));
        let node = scratch.start();
        scratch.await_lines("out", count);
        let status = node.status();
        let mut ids = column(status["stages"].as_array().unwrap(), "id");
        ids.retain(|id| *id != "(router)");
        ids.sort();
        assert_eq!(
            ids.join("|"),
            "bin|redact@app.**|syslog|syslog-udp|system|system/stdout|tail:web.a|tail:web.a/uuid|\
             web.** app.{a,b}|web.** app.{a,b}/file|web.** app.{a,b}/stdout|web.** app.{a,b}/uuid"
        );
        node.stop();
        nodes.reverse();
    }
    assert_eq!(column(&scratch.records("out"), "message"), ["1", "2"]);
}

#[test]
fn an_id_is_never_a_path() {
    let long = "x".repeat(400);
    let nodes = format!(r#"match a id="../../{long}" {{ queue; output file {{ path out }} }}"#);
    let scratch = routed(&["a"], &nodes);
    scratch.once().exits(0);
    assert_eq!(column(&scratch.records("out"), "t"), ["a"]);
}

/// A pattern, the tags that fit it, and some that do not.
const PATTERNS: &[(&str, &[&str], &[&str])] = &[
    ("*", &["a", ""], &["a.b"]),
    ("**", &["", "a", "a.b"], &[]),
    ("**.**", &["", "a", "a.b"], &[]),
    ("", &["", "a.b"], &[]),
    ("a*", &["a", "abc"], &["a.b", "ba", "A"]),
    ("a.*", &["a.b", "a.", "a.é"], &["a", "a.b.c"]),
    ("a.*.c", &["a.b.c", "a..c"], &["a.c"]),
    ("a.**", &["a", "a.", "a.b.c"], &["ab"]),
    ("a**", &["a", "ab", "ab.c"], &[]),
    ("**.a", &["a", "d.e.a"], &["ba", "c.ba"]),
    ("**a", &["ba", "c.ba"], &[]),
    ("a.**.c", &["a.c", "a.b.b.c"], &["ac", "a.bc"]),
    ("*.**", &["a", "a.b"], &[]),
    ("**.*", &["a", "a.b"], &[]),
    ("a.*.**", &["a.b", "a.b.c"], &["a"]),
    ("a.{b,c}.**", &["a.b", "a.c"], &["a.cd"]),
    ("a.{b.**,c}", &["a.b", "a.b.c", "a.c"], &["a.c.d"]),
    ("a.{**,b}", &["a.x.y"], &["a"]),
    ("a{,.b}", &["a", "a.b"], &[]),
    ("{a,{b,c}}.d", &["c.d"], &[]),
    ("a.b a.c", &["a.b", "a.c"], &["a.d"]),
    ("a?", &["a?"], &["a", "ab"]),
    ("a[bc]", &["a[bc]"], &["ab"]),
    ("a,b", &["a,b"], &["a", "b"]),
    (r"a\*", &["a*"], &["ab"]),
    ("/a.*/", &["abc"], &["ba"]),
    // Fluentd gets these three wrong.
    ("a.", &["a."], &["a"]),
    ("{a, b}", &["a", "b"], &[]),
    ("/a|b/", &["a", "b"], &["ax", "xb"]),
];

#[test]
fn patterns_fit_the_tags_that_they_fit_in_fluentd() {
    for (pattern, fitting, others) in PATTERNS {
        let tags = [*fitting, *others].concat();
        let scratch = routed(&tags, &format!("match #\"{pattern}\"# {{ OUT(out) }}"));
        scratch.once().exits(if others.is_empty() { 0 } else { 3 });
        assert_eq!(column(&scratch.records("out"), "tag"), *fitting, "{pattern}");
    }
}

#[test]
fn exclude_does_the_job_of_a_lookahead() {
    let nodes = r#"match "**" exclude="a.**" { OUT(first) }; match "a.**" { OUT(second) }"#;
    let scratch = routed(&["a.b.c", "b.b.c"], nodes);
    scratch.once().exits(0);
    assert_eq!([ways(&scratch, "first"), ways(&scratch, "second")], [["b.b.c:"], ["a.b.c:"]]);
}

#[test]
fn a_path_takes_fields_the_tag_and_the_events_time_and_stays_in_its_folder() {
    let scratch = Scratch::new(
        r##"source tail { path "in.jsonl"; format json; tag "t.%{a.b}" }
            match { output file id=out { path #"out/%d-%H/%{@tag}/%{"a.b"}"#; time-zone "Asia/Tokyo" } }"##,
    );
    let cases = [
        (json!({"a": {"b": 1}, "a.b": "x"}), "t.1/x"),
        (json!({"a": {"b": "/../.."}, "a.b": ".."}), "t.%2F..%2F../%2E."),
        (json!({"a": {"b": "\n"}, "a.b": "/etc/x\0"}), "t._/%2Fetc%2Fx%00"),
        (json!({"a": {"b": 2}}), "t.2/_"),
    ];
    for (mut record, _) in cases.clone() {
        record["time"] = json!("2026-03-04T23:06:07Z");
        scratch.append("in.jsonl", format!("{record}\n"));
    }
    let mut command = scratch.command(&["run", "weir.kdl"]);
    command.env("TZ", "America/Lima");
    let node = scratch.spawn(command).ready();
    for (record, path) in cases {
        assert_eq!(scratch.await_records(&format!("out/05-08/{path}"), 1)[0]["a"], record["a"]);
    }
    node.await_stage("out", |stage| stage["other"]["missing_fields"] == 1);
}

#[test]
fn time_escapes_are_in_utc_unless_the_local_zone_is_asked_for() {
    let scratch = Scratch::new(
        r#"source tail { path "in.jsonl"; format json }
           match {
               output file id=a { path "default-%H" }
               output file id=b { path "local-%H"; time-zone local }
           }"#,
    );
    scratch.write("in.jsonl", r#"{"time":"2026-03-04T05:06:07Z"}"#);
    let mut command = scratch.command(&["run", "weir.kdl", "--once"]);
    weir_test_support::Ran::of(command.env("TZ", "Asia/Tokyo")).exits(0);
    assert_eq!([scratch.lines("default-05").len(), scratch.lines("local-14").len()], [1, 1]);
}
