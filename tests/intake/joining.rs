//! Records that span lines: containers' partial lines, and `multiline`.

use crate::{await_messages, config, messages, read, tail, texts};
use weir_test_support::{Scratch, json, until};

const T: &str = "2026-03-04T05:06:07Z";

fn cri(lines: &[&str]) -> String {
    lines.iter().map(|line| format!("{T} {line}\n")).collect()
}

#[test]
fn partial_lines_are_joined_within_their_stream() {
    let docker = [("he", "stdout"), ("err\n", "stderr"), ("llo\n", "stdout")]
        .map(|(log, stream)| json!({"log": log, "stream": stream, "time": T}).to_string() + "\n");
    let files = [
        ("cri", cri(&["stdout P he", "stderr F err", "stdout F llo"])),
        ("docker", docker.concat()),
    ];
    for (format, content) in files {
        let records = read(&format!("format {format}"), content, 0).records("full");
        assert_eq!(texts(&records, "message"), ["err", "hello"]);
        assert_eq!(texts(&records, "stream"), ["stderr", "stdout"]);
        assert_eq!(texts(&records, "@time"), [T, T]);
    }
}

#[test]
fn character_that_the_runtime_split_is_whole_again() {
    let content =
        [T.as_bytes(), b" stdout P caf\xc3\n", T.as_bytes(), b" stdout F \xa9\n"].concat();
    assert_eq!(messages(&read("format cri", content, 0)), ["café"]);
}

#[test]
fn partial_line_with_no_end_is_emitted_after_a_time_out() {
    let scratch = tail(r#"path "a.log"; format cri"#);
    scratch.write("a.log", cri(&["stdout P bye"]));
    let _node = scratch.start();
    assert_eq!(await_messages(&scratch, 1), ["bye"]);
}

#[test]
fn busy_stream_does_not_hold_back_the_other_one() {
    let scratch = tail(r#"path "a.log"; format cri; multiline { start "^\\S"; timeout "3s" }"#);
    scratch.write("a.log", cri(&["stderr F panic", "stderr F   at f"]));
    let _node = scratch.start();
    until("the trace", || {
        scratch.append("a.log", cri(&["stdout F busy"]));
        scratch.read("out").contains(r"panic\n  at f").then_some(())
    });
}

#[test]
fn partial_line_is_joined_across_a_rotation_and_a_crash() {
    let scratch = tail(r#"path "a.log"; format cri; multiline { continue "^ "; timeout "1h" }"#);
    scratch.write("a.log", cri(&["stderr F 1", "stderr F 2", "stdout P he"]));
    let node = scratch.start();
    await_messages(&scratch, 1);
    node.kill();
    scratch.rename("a.log", "a.log.1");
    scratch.write("a.log", cri(&["stdout F llo"]));
    scratch.once().exits(0);
    assert_eq!(messages(&scratch), ["1", "hello", "2"]);
}

#[test]
fn joined_line_past_the_limit_is_one_dead_letter() {
    let limits = r#"limits { max-event-size "1KiB" }"#;
    let scratch = Scratch::new(&(config(r#"path "a.log"; format cri"#) + limits));
    let piece = format!("stdout P {}", "x".repeat(400));
    scratch
        .write("a.log", cri(&[&*piece; 10]) + &cri(&["stderr F a", "stdout F end", "stdout F b"]));
    scratch.once().exits(3);
    assert_eq!(messages(&scratch), ["a", "b"]);
    let reasons = texts(&scratch.dead_letters(), "reason");
    assert!(
        matches!(&reasons[..], [one] if one.contains("max-event-size") && one.contains("a.log, offset"))
    );
}

#[test]
fn multiline_rules_group_the_lines() {
    let content = "  stray\r\nE1\r\n  at f\r\n\r\nCaused by: x\r\n \r\nE2\r\n  at g";
    let cases: [(&str, &[&str]); 3] = [
        (r#"start "^E""#, &["  stray", "E1\n  at f\n\nCaused by: x", "E2\n  at g"]),
        (r#"continue "^ ""#, &["  stray", "E1\n  at f", "Caused by: x", "E2\n  at g"]),
        (r#"start "^E"; max-lines 2"#, &["  stray", "E1\n  at f", "Caused by: x", "E2\n  at g"]),
    ];
    for (rule, expected) in cases {
        assert_eq!(
            messages(&read(&format!("multiline {{ {rule} }}"), content, 0)),
            expected,
            "{rule}"
        );
    }
}

#[test]
fn formats_see_all_the_lines_of_a_record() {
    let regex =
        r#"format regex; regex "^(?<level>\\w+) (?<message>.*)"; multiline { start "^\\w" }"#;
    let records = read(regex, "ERROR boom\n  at f\n", 0).records("out");
    assert_eq!(records, [json!({"level": "ERROR", "message": "boom\n  at f"})]);
    let pretty = "{\n  \"a\": [\n    1\n  ]\n}\n{\n}\n";
    let records = read(r#"format json; multiline { start "^[{]" }"#, pretty, 0).records("out");
    assert_eq!(records, [json!({"a": [1]}), json!({})]);
}

#[test]
fn held_record_is_emitted_once_when_the_file_is_idle() {
    let scratch = tail(r#"path "a.log"; multiline { start "^E"; timeout "50ms" }"#);
    scratch.write("a.log", "E1\n  at f\n");
    let node = scratch.start();
    await_messages(&scratch, 1);
    node.kill();
    scratch.once().exits(0);
    assert_eq!(messages(&scratch), ["E1\n  at f"]);
}

#[test]
fn held_record_outlasts_a_stop_a_crash_and_the_end_of_its_rule() {
    let scratch = tail(r#"path "a.log"; multiline { start "^E"; timeout "1h" }"#);
    scratch.write("a.log", "E0\nE1\n  at f\n");
    let node = scratch.start();
    await_messages(&scratch, 1);
    node.stop();
    scratch.append("a.log", "  at g\nE2\n  at h\n");
    let node = scratch.start();
    await_messages(&scratch, 2);
    node.kill();
    scratch.write("weir.kdl", config(r#"path "a.log""#));
    scratch.append("a.log", "E3\n");
    scratch.once().exits(0);
    assert_eq!(messages(&scratch), ["E0", "E1\n  at f\n  at g", "E2\n  at h", "E3"]);
}
