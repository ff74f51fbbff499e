//! weir's own log.

use weir_test_support::{Scratch, Value, json_lines};

const DEAD_OUTPUT: &str = r#"
    source tail { path "in.log" }
    match "**" { output file id=out { path "dead/out.log" } }"#;

/// The log of a node whose output has failed a few times, and how often that was at least.
fn log_of_retries(options: &[&str]) -> (String, u64) {
    let scratch = Scratch::new(DEAD_OUTPUT);
    scratch.block("dead");
    scratch.write("in.log", "a\n");
    let node = scratch.spawn(scratch.command(&[&["run", "weir.kdl"], options].concat())).ready();
    let retries = |out: &Value| out["other"]["retries"].as_u64().unwrap_or(0);
    let out = node.await_stage("out", |out| retries(out) >= 4);
    node.stop();
    (scratch.read("weir.log"), retries(&out))
}

#[test]
fn a_healthy_node_logs_only_its_start_and_its_stop() {
    let scratch = Scratch::new(DEAD_OUTPUT);
    scratch.write("in.log", "a\n".repeat(1000));
    let node = scratch.start();
    scratch.await_lines("dead/out.log", 1000);
    node.stop();
    let lines = scratch.lines("weir.log");
    let lines: Vec<&str> = lines.iter().map(|line| line.split_once(' ').unwrap().1).collect();
    assert_eq!(lines, [" INFO ready", " INFO stopping"]);
}

#[test]
fn a_repeated_problem_is_held_back_and_counted() {
    let (log, retries) = log_of_retries(&["--log-format", "json"]);
    let lines = json_lines(&log);
    let errors: Vec<&Value> = lines.iter().filter(|line| line["level"] == "error").collect();
    let told: u64 = errors.iter().map(|line| 1 + line["held_back"].as_u64().unwrap_or(0)).sum();
    assert!(told >= retries && (errors.len() as u64) < told, "{log}");
    for line in errors {
        assert!(line["message"].as_str().unwrap().starts_with("out: cannot write"), "{log}");
        line["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    }
}

#[test]
fn the_level_leaves_out_lesser_lines_and_debug_holds_back_none() {
    let (log, _) = log_of_retries(&["--log-level", "error"]);
    assert!(log.lines().all(|line| line.contains(" ERROR out: ")), "{log}");
    assert!(log.ends_with("more like it held back]\n"), "{log}");
    let (log, retries) = log_of_retries(&["--log-level", "debug"]);
    assert!(log.matches("cannot write").count() as u64 >= retries && !log.contains("held back"));
}

#[test]
fn nothing_is_said_of_a_problem_after_its_end() {
    let scratch = Scratch::new(DEAD_OUTPUT);
    scratch.block("dead");
    scratch.write("in.log", "a\n");
    let node = scratch.start();
    node.await_stage("out", |out| out["other"]["retries"].as_u64() >= Some(3));
    std::fs::remove_file(scratch.path("dead")).unwrap();
    node.await_stage("out", |out| out["out"] == 1 && out["problem"].is_null());
    node.stop();
    let log = scratch.read("weir.log");
    let (before, after) = log.split_once("it works again").unwrap();
    assert!(before.matches("ERROR").count() >= 2 && !after.contains("ERROR"), "{log}");
}

#[test]
fn in_json_the_error_that_ends_the_program_is_a_line_too() {
    let scratch = Scratch::new("sauce tail");
    let mut command = scratch.command(&["run", "weir.kdl"]);
    let ran = weir_test_support::Ran::of(command.env("WEIR_LOG_FORMAT", "json"));
    let [line] = &json_lines(&ran.stderr)[..] else { panic!("{ran:?}") };
    assert!(line["level"] == "error" && line["message"].as_str().unwrap().contains("sauce"));
    ran.exits(1);
}

#[test]
fn a_name_cannot_steer_the_terminal_or_forge_a_line() {
    for format in ["text", "json"] {
        let scratch =
            Scratch::new(r#"source tail { path "logs/*" }; match "**" { output discard }"#);
        scratch.write("logs/\u{1b}[2J\u{9b}\n ERROR forged", b"\xff\n");
        let log = scratch.weir(&["run", "weir.kdl", "--once", "--log-format", format]).stderr;
        assert!(log.contains("[2J") && !log.trim_end().contains(char::is_control), "{log:?}");
    }
}

#[test]
fn a_placeholder_of_fluentd_in_a_template_gets_a_warning() {
    let check = |path: &str| {
        let config = format!("match app {{\n output file {{ path \"{path}\" }}\n}}");
        let ran = Scratch::new(&config).weir(&["check", "weir.kdl"]);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.stderr
    };
    let warning = check("out/${host}.log");
    assert!(warning.contains("weir.kdl:2") && warning.contains("%{name}"), "{warning}");
    assert_eq!(check("out/$%{host}.log"), "");
}
