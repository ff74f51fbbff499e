//! The `file` and `stdout` outputs.

use crate::{adds_up, content, files, numbered, unblock};
use std::fs;
use weir_test_support::{Scratch, json, until};

fn with_output(format: &str, output: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source tail {{ path "in.log"; format {format}; tag web.access; }}
        match "**" {{ {output}; }}"#
    ))
}

fn with_file(format: &str, options: &str) -> Scratch {
    with_output(format, &format!("output file id=out {{ {options}; }}"))
}

/// The names of the files in `out`, with `N` for a file's number.
fn names(scratch: &Scratch) -> Vec<String> {
    let name = |path: &std::path::PathBuf| {
        let name = path.strip_prefix(scratch.path("out")).unwrap().to_str().unwrap();
        let is_number = |part: &str| part.len() == 13 && part.parse::<u64>().is_ok();
        let parts = name.split('.').map(|part| if is_number(part) { "N" } else { part });
        parts.collect::<Vec<_>>().join(".")
    };
    files(&scratch.path("out")).iter().map(name).collect()
}

fn contents(scratch: &Scratch) -> Vec<String> {
    files(&scratch.path("out")).iter().map(|path| content(path)).collect()
}

const EVENTS: &str = concat!(
    "{\"time\":\"2026-03-04T05:16:07.5Z\",\"message\":\"hi \\u001b[2J\"}\n",
    "{\"time\":1772601367,\"n\":5.0}\n"
);

#[test]
fn events_are_written_in_each_format() {
    let (first, second) = EVENTS.split_once('\n').unwrap();
    let fluentd = |hour, zone| {
        let time = format!("2026-03-04 {hour}:16:07");
        format!(
            "{time}.500000000 {zone} web.access: {first}\n{time}.000000000 {zone} web.access: {second}"
        )
    };
    let text = format!("hi \x1b[2J\n{second}");
    let keyed = concat!(
        "{\"message\":\"hi \\u001b[2J\",\"time\":\"2026-03-04T05:16:07.5Z\",\"tag\":\"web.access\"}\n",
        "{\"n\":5.0,\"time\":\"2026-03-04T05:16:07Z\",\"tag\":\"web.access\"}\n"
    );
    for (output, expected) in [
        ("stdout", &*fluentd("05", "+0000")),
        (r#"stdout { time-zone "Asia/Tokyo"; }"#, &fluentd("14", "+0900")),
        ("stdout { format json; }", EVENTS),
        ("stdout { format text; }", &text),
        ("stdout { format json; time-key time; tag-key tag; }", keyed),
        ("file { path out.log; }", EVENTS),
        ("file { path out.log; format text; }", &text),
        ("file { path out.log; time-key time; tag-key tag; }", keyed),
    ] {
        let scratch = with_output("json", &format!("output {output}"));
        scratch.write("in.log", EVENTS);
        assert_eq!(scratch.once().exits(0) + &scratch.read("out.log"), expected, "{output}");
    }
}

#[test]
fn stdout_keeps_its_events_when_nobody_reads_them() {
    let scratch = with_output("text", "output stdout id=out { format text; }");
    let mut command = scratch.program("sh");
    command
        .args(["-c", r#"mkfifo pipe; (: <pipe) & exec 3>pipe; wait; exec "$0" run weir.kdl >&3"#]);
    command.arg(weir_test_support::weir());
    scratch.write("in.log", numbered(0..10));
    let node = scratch.spawn(command).ready();
    node.await_stage("out", |out| out["problem"].to_string().contains("Broken pipe"));
    node.stop();
    assert_eq!(scratch.once().exits(0), numbered(0..10));
}

#[test]
fn time_escapes_take_the_events_time_rounded_and_in_the_zone() {
    for (options, expected) in [
        (r#"path "out/%Y-%m-%d/%H%M%S""#, "2026-03-04/051607"),
        (r#"path "out/%H%M%S"; round "10m""#, "051000"),
        (r#"path "out/%H%M%S"; round "5s""#, "051605"),
        (r#"path "out/%H%M"; round "6h"; time-zone "Asia/Kolkata""#, "0600"),
        (r#"path "out/%{@tag}/%{none}-100%%""#, "web.access/_-100%"),
    ] {
        let scratch = with_file("json", options);
        scratch.write("in.log", EVENTS);
        scratch.once().exits(0);
        assert_eq!(
            (names(&scratch), contents(&scratch)),
            (vec![expected.into()], vec![EVENTS.into()])
        );
    }
}

#[test]
fn files_roll_by_size_and_count_and_are_finished_at_a_stop() {
    for (options, name, lines) in [
        (r#"path "out/a.log"; roll { count 10; }"#, "a.N.log", &[10, 10, 5][..]),
        (r#"path "out/a.log"; roll { size "900B"; }"#, "a.N.log", &[12, 12, 1]),
        (r#"path "out/a"; roll { size "900B"; count 11; }"#, "a.N", &[11, 11, 3]),
        (r#"path "out/a.log"; roll { count 20; }; gzip #true"#, "a.N.log.gz", &[20, 5]),
        (r#"path "out/a.log.gz"; gzip #true"#, "a.N.log.gz", &[25]),
        (r#"path "out/a.log"; in-use-suffix ".tmp""#, "a.N.log", &[25]),
    ] {
        let scratch = with_file("text", &format!("format text; {options}"));
        scratch.write("in.log", numbered(0..25));
        scratch.once().exits(0);
        let contents = contents(&scratch);
        assert_eq!(names(&scratch), vec![name; lines.len()], "{options}");
        assert_eq!(contents.iter().map(|text| text.lines().count()).collect::<Vec<_>>(), lines);
        assert_eq!(contents.concat(), numbered(0..25));
    }
}

#[test]
fn a_file_has_its_in_use_suffix_until_its_age_its_idle_time_or_its_count() {
    for roll in [r#"age "300ms""#, r#"idle "300ms""#, "count 10"] {
        let options =
            format!(r#"path "out/a.log"; format text; in-use-suffix ".tmp"; roll {{ {roll}; }}"#);
        let scratch = with_file("text", &options.replace(roll, r#"age "1h""#));
        scratch.write("in.log", numbered(0..10));
        let node = scratch.start();
        node.await_stage("out", |out| out["out"] == 10 && out["held"] == 0);
        assert_eq!(names(&scratch), ["a.N.log.tmp"]);
        node.kill();
        // The file that the kill left in use is finished with no further event.
        scratch.write("weir.kdl", scratch.read("weir.kdl").replace(r#"age "1h""#, roll));
        let _node = scratch.start();
        until(roll, || (names(&scratch) == ["a.N.log"]).then_some(()));
        scratch.append("in.log", numbered(10..20));
        until(roll, || (names(&scratch) == ["a.N.log"; 2]).then_some(()));
        assert_eq!(contents(&scratch), [numbered(0..10), numbered(10..20)]);
    }
}

#[test]
fn a_file_that_someone_else_changes_is_started_afresh() {
    type Change = fn(&Scratch);
    let cases: [(Change, &str); 6] = [
        (|scratch| scratch.rename("out/a.log", "moved.log"), ""),
        (|scratch| fs::remove_file(scratch.path("out/a.log")).unwrap(), ""),
        (|scratch| fs::remove_dir_all(scratch.path("out")).unwrap(), ""),
        (|scratch| scratch.write("out/a.log", ""), ""),
        (|scratch| scratch.append("out/a.log", "theirs\n"), "one\ntheirs\n"),
        (|scratch| scratch.append("out/a.log", "torn"), "one\ntorn\n"),
    ];
    for (change, before) in cases {
        for while_down in [false, true] {
            let scratch = with_file("text", r#"path "out/a.log"; format text"#);
            scratch.write("in.log", "one\n");
            let mut node = scratch.start();
            node.await_stage("out", |out| out["out"] == 1 && out["held"] == 0);
            if while_down {
                node.kill();
                change(&scratch);
                node = scratch.start();
            } else {
                change(&scratch);
            }
            scratch.append("in.log", "two\n");
            let out = node.await_stage("out", |out| out["out"] == 2 - u64::from(while_down));
            assert_eq!(scratch.read("out/a.log"), format!("{before}two\n"));
            if before.contains("torn") {
                assert_eq!(out["other"]["foreign_writes"], 1);
                assert!(scratch.read("weir.log").contains("does not end as weir left it"));
            }
        }
    }
}

#[test]
fn an_existing_file_is_never_truncated() {
    let scratch = with_file("text", r#"path "out.log"; format text"#);
    scratch.write("out.log", "earlier, with no line feed");
    scratch.write("in.log", "one\n");
    scratch.once().exits(0);
    assert_eq!(scratch.read("out.log"), "earlier, with no line feed\none\n");
}

#[test]
fn a_folder_that_is_moved_after_a_kill_goes_on_where_it_now_is() {
    let scratch = Scratch::new("");
    let config = format!(
        r#"data-dir {:?}; source tail {{ path {:?}; tag app; }}
        match app {{ output file id=out {{ path "out.log"; format text; }}; }}"#,
        scratch.path("weir-data"),
        scratch.path("in.log")
    );
    scratch.write("old/weir.kdl", config);
    scratch.write("in.log", "one\n");
    let node = scratch.spawn(scratch.command(&["run", "old/weir.kdl"]));
    scratch.await_lines("old/out.log", 1);
    node.kill();
    scratch.rename("old", "new");
    scratch.append("in.log", "two\n");
    scratch.weir(&["run", "new/weir.kdl", "--once"]).exits(0);
    assert_eq!(scratch.read("new/out.log"), "one\ntwo\n");
    assert!(!scratch.path("old").exists());
}

#[test]
fn an_id_that_comes_back_with_a_new_queue_skips_no_event() {
    let scratch = with_file("text", r#"path "out/a.log"; format text"#);
    scratch.write("in.log", numbered(0..10));
    scratch.once().exits(0);
    scratch.weir(&["queue", "drop", "out"]).exits(0);
    fs::remove_dir_all(scratch.path("out")).unwrap();
    scratch.block("out");
    scratch.append("in.log", numbered(10..30));
    let node = scratch.start();
    node.await_stage("out", |out| out["held"] == 20 && out["problem"].is_string());
    unblock(&scratch, "out");
    node.await_stage("out", |out| out["held"] == 0);
    assert_eq!(scratch.read("out/a.log"), numbered(10..30));
}

#[test]
fn no_field_value_leads_out_of_the_folder() {
    let (long, huge) = ("é".repeat(200), "y".repeat(3 << 20));
    let values =
        ["..", ".", "", "../../x", "/etc/x", "a\0b", "a\\b", "a\nb", "%2E.", "-", &long, &huge];
    let scratch = with_file("json", r#"path "out/%{name}/%{name}"; format text"#);
    let event = |(n, name)| json!({"name": name, "message": format!("{n}")}).to_string() + "\n";
    scratch.write("in.log", values.iter().enumerate().map(event).collect::<String>());
    let node = scratch.start();
    node.await_stage("out", |out| out["out"] == values.len());
    let names = names(&scratch);
    let parts: Vec<_> = names.iter().map(|name| name.split_once('/').unwrap()).collect();
    assert!(parts.iter().all(|(folder, file)| folder == file && file.len() <= 200), "{parts:?}");
    assert_eq!(parts.len(), values.len());
    assert!(names.contains(&"%2E.%2F..%2Fx/%2E.%2F..%2Fx".into()), "{names:?}");
}

#[test]
fn any_number_of_field_values_takes_few_descriptors() {
    let scratch = with_file("json", r#"path "out/%{n}"; max-open-files 16"#);
    let round: String = (0..4500).map(|n| format!("{{\"n\":{n}}}\n")).collect();
    scratch.write("in.log", round.repeat(2));
    let mut command = scratch.program("sh");
    command.args(["-c", r#"ulimit -n 100; exec "$0" run weir.kdl"#]).arg(weir_test_support::weir());
    let node = scratch.spawn(command).ready();
    for done in (1000..=9000).step_by(1000) {
        node.await_stage("out", |out| out["out"].as_u64() >= Some(done));
    }
    assert_eq!(node.stage("out")["other"], json!({}));
    adds_up(&node);
    (0..4500)
        .for_each(|n| assert_eq!(scratch.records(&format!("out/{n}")), vec![json!({"n": n}); 2]));
}

#[test]
fn two_outputs_cannot_share_a_path_however_it_is_spelt() {
    for other in ["out/a", "./out//a", "out/../out/a", "out/new/../a", "link/a"] {
        let outputs = format!(
            r#"output file id=a {{ path "out/a"; }}; output file id=b {{ path "{other}"; }}"#
        );
        let scratch = with_output("text", &outputs);
        fs::create_dir(scratch.path("out")).unwrap();
        std::os::unix::fs::symlink("out", scratch.path("link")).unwrap();
        scratch.weir(&["check", "weir.kdl"]).fails("two outputs cannot share a path");
    }
    let by_tag = |id| format!(r#"output file id={id} {{ path "out/%{{@tag}}"; }}"#);
    with_output("text", &format!("{}; {}", by_tag("a"), by_tag("b")))
        .weir(&["check", "weir.kdl"])
        .fails("two outputs cannot share a path");
    Scratch::new(&format!("match x {{ {}; }}; match y {{ {}; }}", by_tag("a"), by_tag("b")))
        .weir(&["check", "weir.kdl"])
        .exits(0);
    // Templates that meet only for some events are found out then.
    let scratch = with_output(
        "text",
        r#"output file id=a { path "out/%{@tag}"; }; output file id=b { path "out/web.%{message}"; }"#,
    );
    scratch.write("in.log", "access\n");
    fs::create_dir(scratch.path("out")).unwrap();
    let node = scratch.start();
    let letters = scratch.await_letters(1);
    assert!(letters[0]["reason"].as_str().unwrap().contains("another output writes to it"));
    node.stop();
    assert_eq!(scratch.lines("out/web.access").len(), 1);
}

#[test]
fn a_wrong_option_is_refused() {
    for (options, words) in [
        (r#"path "out/""#, "needs a file's name"),
        (r#"path "out/..""#, "needs a file's name"),
        (r#"path "a\u{0}b""#, "NUL"),
        (r#"path "out/%Q""#, "not an escape"),
        (r#"path a; round "90s""#, "round takes"),
        (r#"path a; in-use-suffix "/x""#, "a suffix is"),
        ("path a; roll { count 0; }", "above zero"),
        ("path a; roll { }", "needs a `size`"),
        ("path a.gz", "gzip #true"),
        ("path a; time-key k; tag-key k", "cannot be the same"),
    ] {
        with_file("text", options).weir(&["check", "weir.kdl"]).fails(words);
    }
}
