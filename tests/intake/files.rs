//! Which files are read, from where, and how their bytes become lines.

use crate::{await_messages, config, messages, read, shell, tail, texts, unprivileged};
use weir_test_support::{Ran, Scratch, gzip, json, until};

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn line_that_is_written_in_two_halves_is_one_event() {
    let scratch = tail(r#"path "a.log"; format json"#);
    scratch.write("a.log", "{\"first\":0}\n{\"a\":");
    let node = scratch.start();
    scratch.await_lines("out", 1);
    node.stop();
    let _node = scratch.start();
    scratch.append("a.log", "1}\n");
    assert_eq!(scratch.await_lines("out", 2), [r#"{"first":0}"#, r#"{"a":1}"#]);
}

#[test]
fn once_reads_an_unterminated_line_and_goes_on_from_there() {
    let scratch = read("", "a\nb", 0);
    scratch.once().exits(0);
    scratch.append("a.log", "\nc\n");
    scratch.once().exits(0);
    assert_eq!(messages(&scratch), ["a", "b", "c"]);
}

#[test]
fn positions_hold_however_the_folder_is_reached() {
    let scratch = Scratch::new("");
    scratch.write("first/weir.kdl", config(r#"path "logs/*.log""#));
    let runs = [
        ("mkdir first/logs", "first"),
        ("", "first/logs/.."),
        ("ln -s first link", "link"),
        ("mv first/logs/a.log first/logs/a.log.1", "first"),
        ("mv first moved; ln -s moved first", "moved"),
    ];
    for (number, (script, folder)) in runs.into_iter().enumerate() {
        shell(&scratch, &format!("{script}\necho {number} >> first/logs/a.log"));
        scratch.weir(&["run", &format!("{folder}/weir.kdl"), "--once"]).exits(0);
    }
    assert_eq!(texts(&scratch.records("moved/out"), "message"), ["0", "1", "2", "3", "4"]);
}

#[test]
fn positions_outlast_a_time_outside_the_globs() {
    let scratch = read("", "1\n", 0);
    for (path, line) in [("b.log", "2\n"), ("a.*", "3\n")] {
        scratch.write("weir.kdl", config(&format!("path {path:?}")));
        scratch.append("a.log", line);
        scratch.once().exits(0);
    }
    assert_eq!(messages(&scratch), ["1", "2", "3"]);
}

#[test]
fn files_and_folders_that_appear_later_are_read() {
    let scratch = tail(r#"path "logs/*/*.log""#);
    let _node = scratch.start();
    assert!(scratch.read("weir.log").contains("no file fits"));
    for (count, name) in [(1, "logs/a/1.log"), (2, "logs/a/2.log"), (3, "logs/b/1.log")] {
        scratch.write(name, "the same line\n");
        assert_eq!(await_messages(&scratch, count).len(), count);
    }
}

#[test]
fn globs_and_excludes_choose_the_files() {
    let cases: [(&str, &[&str]); 7] = [
        (r#"path "l/*.log""#, &[".h", "a", "b", "odd"]),
        (r#"path "l/[ab].log" "l/a.*"; path "l/d/?.log""#, &["a", "b", "c", "t"]),
        (r#"path "l/**/*.log""#, &[".h", "a", "b", "c", "e", "odd"]),
        (r#"path "l/**"; exclude "*.log""#, &["t"]),
        (r#"path "l/**/*.log"; exclude "l/d/**" "b.*"; exclude ".*""#, &["a", "odd"]),
        (r#"path "l/*/c.log""#, &["c"]),
        (r#"path "l""#, &[]),
    ];
    for (options, expected) in cases {
        let scratch = tail(options);
        shell(
            &scratch,
            r#"mkdir -p l/d/deep l/folder.log; cd l; mkfifo pipe.log; ln -s nowhere dangling.log
            ln -s .. d/up; ln -s .. d/again; echo odd > "$(printf 'caf\351.log')"
            echo .h > .h.log; echo a > a.log; echo b > b.log; echo t > a.txt
            echo c > d/c.log; echo e > d/deep/e.log"#,
        );
        scratch.once().exits(0);
        assert_eq!(sorted(messages(&scratch)), expected, "{options}");
    }
}

#[test]
fn start_end_skips_only_what_was_there_at_the_first_start() {
    let scratch = tail(r#"path "l/*"; start end"#);
    scratch.write("l/a.log", "old\n".repeat(30_000) + "half");
    scratch.write("l/a.log.1.gz", gzip("older\n"));
    let node = scratch.start();
    scratch.append("l/a.log", " and half\n");
    await_messages(&scratch, 1);
    scratch.write("l/b.log", "late\n");
    await_messages(&scratch, 2);
    node.stop();
    scratch.rename("l/a.log.1.gz", "l/a.log.2.gz");
    scratch.append("l/a.log", "while stopped\n");
    scratch.write("l/c.log", "new while stopped\n");
    scratch.once().exits(0);
    assert_eq!(messages(&scratch), ["half and half", "late", "while stopped", "new while stopped"]);
}

#[test]
fn star_in_the_tag_and_path_key_name_the_file_also_after_its_rotation() {
    let scratch = tail(r#"path "l/*.log"; format json; tag "app.*.%{level}"; path-key file"#);
    let name = "l/50%{x} %Y*.log";
    scratch.write(name, "{\"level\":\"info\",\"file\":\"forged\"}\n");
    scratch.once().exits(0);
    scratch.append(name, "{\"level\":\"warn\"}\n");
    scratch.rename(name, "l/away");
    scratch.once().exits(0);
    let (records, path) = (scratch.records("full"), scratch.path(name).display().to_string());
    let dotted: Vec<_> = path.split(['/', '.']).filter(|part| !part.is_empty()).collect();
    assert_eq!(texts(&records, "file"), [&*path, &*path]);
    assert_eq!(
        texts(&records, "@tag"),
        ["info", "warn"].map(|level| format!("app.{}.{level}", dotted.join(".")))
    );
}

#[test]
fn encodings_are_decoded_and_a_byte_order_mark_overrides_them() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    // The bytes of U+0A0A and of U+0100 U+0A05 hold line feeds that are none.
    let wide = "\u{a0a}\u{100}\u{a05}\u{100}😀";
    let cases: [(&str, Vec<u8>, &str); 7] = [
        ("encoding latin1", b"caf\xe9\nok\n".into(), "café"),
        ("encoding shift_jis", b"\x93\xfa\x96\x7b\r\nok".into(), "日本"),
        ("encoding latin1", "\u{feff}café\nok\n".into(), "café"),
        ("encoding utf-16le", utf16(&format!("{wide}\r\nok"), u16::to_le_bytes), wide),
        ("encoding utf-16be", utf16(&format!("{wide}\nok\n"), u16::to_be_bytes), wide),
        ("", utf16(&format!("\u{feff}{wide}\r\nok\r\n"), u16::to_le_bytes), wide),
        ("", utf16(&format!("\u{feff}{wide}\nok"), u16::to_be_bytes), wide),
    ];
    for (options, bytes, first) in cases {
        assert_eq!(messages(&read(options, bytes, 0)), [first, "ok"], "{options}");
    }
}

#[test]
fn carriage_return_ends_a_line_of_a_growing_file_only_if_the_option_says_so() {
    let scratch = tail(r#"path "a.log""#);
    scratch.write("a.log", "10%\r20%");
    let _node = scratch.start();
    until("the hint", || scratch.read("weir.log").contains("set `line-ending cr`").then_some(()));
    scratch.append("a.log", "\n");
    assert_eq!(await_messages(&scratch, 1), ["10%\r20%"]);

    let scratch = tail(r#"path "a.log"; line-ending cr"#);
    scratch.write("a.log", "a\rb\rc");
    let _node = scratch.start();
    assert_eq!(await_messages(&scratch, 2), ["a", "b"]);
}

#[test]
fn bytes_that_are_not_utf8_are_replaced_counted_and_reported() {
    let scratch = tail(r#"path "a.log""#);
    scratch.write("a.log", b"ok\ncaf\xe9\nok\n");
    let node = scratch.start();
    assert_eq!(await_messages(&scratch, 3), ["ok", "caf\u{fffd}", "ok"]);
    assert_eq!(node.stage("tail")["other"]["undecodable_lines"], 1);
    assert!(scratch.read("weir.log").contains("a.log has bytes that are not UTF-8"));
}

#[test]
fn line_past_the_limit_is_a_dead_letter_that_names_file_and_offset() {
    const LIMIT: usize = 4 << 20;
    for (options, size) in
        [("", LIMIT + 1), ("", 9 * LIMIT), (r#"multiline { start "." }"#, LIMIT + 1)]
    {
        let (fitting, long) = ("x".repeat(LIMIT), "y".repeat(size));
        let scratch = read(options, format!("{fitting}\r\n{long}\nok\n"), 3);
        assert!(messages(&scratch) == [&*fitting, "ok"], "{options} {size}");
        let [letter] = &scratch.dead_letters()[..] else { panic!("there must be one dead letter") };
        let reason = letter["reason"].as_str().unwrap();
        assert!(reason.contains("max-event-size"), "{reason}");
        assert!(reason.contains(&format!("a.log, offset {}", LIMIT + 2)), "{reason}");
    }
}

#[test]
fn line_past_the_limit_is_still_skipped_after_a_restart() {
    let scratch =
        Scratch::new(&(config(r#"path "a.log""#) + r#"limits { max-event-size "1KiB" }"#));
    scratch.write("a.log", "x".repeat(5000));
    let node = scratch.start();
    node.await_stage("tail", |stage| stage["dead_letters"] == 1);
    node.stop();
    scratch.append("a.log", "xxx\nok\n");
    scratch.once().exits(0);
    assert_eq!(messages(&scratch), ["ok"]);
}

#[test]
fn gzip_files_are_read_once_and_whole() {
    let scratch = tail(r#"path "l/*""#);
    let lines = |file| (0..40_000).map(move |line| format!("{file} {line:05}"));
    for file in 0..6 {
        let text = lines(file).collect::<Vec<_>>().join("\n");
        let members = [gzip(&text[..1001]), gzip(&text[1001..])].concat();
        scratch.write(&format!("l/{file}.log.gz"), members);
    }
    scratch.write("l/empty.gz", gzip(""));
    scratch.once().exits(0);
    scratch.once().exits(0);
    assert!(sorted(messages(&scratch)).into_iter().eq((0..6).flat_map(lines)));
}

#[test]
fn gzip_file_that_is_cut_short_gives_its_whole_lines_and_a_dead_letter() {
    let scratch = tail(r#"path "a.gz""#);
    let bytes = gzip(&(0..50_000).map(|line| format!("{line}\n")).collect::<String>());
    scratch.write("a.gz", &bytes[..bytes.len() / 2]);
    scratch.once().exits(3);
    scratch.once().exits(0);
    let lines = messages(&scratch);
    assert!(lines.len() > 10_000 && lines.iter().zip(0..).all(|(line, n)| *line == n.to_string()));
    assert!(texts(&scratch.dead_letters(), "reason").concat().contains("cut short or damaged"));
}

#[test]
fn archive_that_cannot_be_unpacked_is_one_dead_letter_and_no_events() {
    let cases: [(&str, &[u8], &str); 5] = [
        ("a.xz", b"\xfd7zXZ\0\n\n1\n", "a xz file"),
        ("a.zst", b"\x28\xb5\x2f\xfd\n1\n", "a zstd file"),
        ("a.bz2", b"BZh91AY&SY\n1\n", "a bzip2 file"),
        ("a.gz.1", &gzip("1\n"), "a gzip file"),
        ("a.gz", b"plain text that is long enough\n", "gzip data"),
    ];
    for (name, bytes, words) in cases {
        let scratch = tail(r#"path "a.*""#);
        scratch.write(name, bytes);
        scratch.once().exits(3);
        scratch.once().exits(0);
        let reasons = texts(&scratch.dead_letters(), "reason");
        assert!(
            matches!(&reasons[..], [one] if one.contains(words) && one.contains(name)),
            "{reasons:?}"
        );
        assert_eq!(scratch.read("out"), "");
    }
}

#[test]
fn file_or_folder_that_may_not_be_read_is_reported_and_read_once_it_may() {
    for locked in ["l/a.log", "l"] {
        let scratch = tail(r#"path "l/a.log" "b.log""#);
        scratch.write("l/a.log", "a\n");
        scratch.write("b.log", "b\n");
        shell(&scratch, &format!("chmod 0 {locked}"));
        Ran::of(unprivileged(&scratch).arg("--once")).fails("a.log: Permission denied");
        assert_eq!(messages(&scratch), ["b"]);
        let node = scratch.spawn(unprivileged(&scratch));
        until("the report", || {
            scratch.read("weir.log").contains("Permission denied").then_some(())
        });
        shell(&scratch, &format!("chmod 700 {locked}"));
        assert_eq!(await_messages(&scratch, 2), ["b", "a"]);
        node.ready().await_stage("tail", |stage| stage["problem"].is_null());
    }
}

#[test]
fn rotated_file_that_may_not_be_read_does_not_hold_up_the_live_one() {
    let scratch = read("", "1\n", 0);
    shell(&scratch, "mv a.log a.log.2; echo 2 > a.log.1; chmod 0 a.log.1; echo 3 > a.log");
    Ran::of(unprivileged(&scratch).arg("--once")).fails("a.log.1: Permission denied");
    assert_eq!(messages(&scratch), ["1", "3"]);
    shell(&scratch, "chmod 600 a.log.1");
    Ran::of(unprivileged(&scratch).arg("--once")).exits(0);
    assert_eq!(messages(&scratch), ["1", "3", "2"]);
}

#[test]
fn file_is_followed_where_no_watch_can_be_registered() {
    let scratch = tail(r#"path "l/a.log""#);
    scratch.write("l/a.log", "1\n");
    // inotify refuses a folder that may not be listed.
    shell(&scratch, "chmod 300 l");
    let _node = scratch.spawn(unprivileged(&scratch)).ready();
    await_messages(&scratch, 1);
    scratch.append("l/a.log", "2\n");
    assert_eq!(await_messages(&scratch, 2), ["1", "2"]);
    shell(&scratch, "chmod 700 l");
}

#[test]
fn deleted_file_is_closed_so_that_its_space_is_freed() {
    let scratch = tail(r#"path "a.log""#);
    scratch.write("a.log", "1\n");
    let node = scratch.start();
    await_messages(&scratch, 1);
    shell(&scratch, "rm a.log");
    until("the file to be closed", || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", node.child.id())).unwrap();
        let mut targets = open.filter_map(|entry| entry.ok()?.path().read_link().ok());
        (!targets.any(|target| target.to_string_lossy().contains("a.log"))).then_some(())
    });
}

#[test]
fn unparsed_lines_are_replayed_under_the_corrected_format() {
    let scratch = read("format json; path-key file", "a=1\n", 3);
    scratch.write("weir.kdl", config(r#"path "a.log"; format logfmt; path-key file"#));
    let _node = scratch.start();
    scratch.weir(&["dead-letters", "replay", "--all"]).exits(0);
    assert_eq!(scratch.await_records("out", 1), [json!({"a": "1", "file": scratch.path("a.log")})]);
}

#[test]
fn options_that_cannot_work_are_refused() {
    let cases = [
        ("format jsno", "json"),
        ("format regex", "regex"),
        (r#"regex "(?<a>.)""#, "`regex` goes with `format regex`"),
        (r#"format regex; regex "(.)""#, "no group has a name"),
        (r#"format regex; regex "(?<at>.)"; time-format "%F""#, "no group `time`"),
        ("time-key at", "no field to take the time from"),
        (r#"format json; time-format "%H:%M""#, "no date can be read"),
        ("time-zone Mars", "not a time zone"),
        ("encoding klingon", "write an encoding"),
        (r#"multiline { timeout "1s" }"#, "either `start` or `continue`"),
        (r#"path "a***""#, "wildcards"),
    ];
    for (options, words) in cases {
        tail(&format!("path \"a.log\"; {options}")).weir(&["check", "weir.kdl"]).fails(words);
    }
    tail("format json").weir(&["check", "weir.kdl"]).fails("path");
}
