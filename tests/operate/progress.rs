//! The progress bar of `run --once`.

use crate::top_terminal::Terminal;
use weir_test_support::*;

/// Its file output is down for as long as `out` is a file, and then the tail waits.
fn held_up(more: &str, lines: usize) -> Scratch {
    let scratch = Scratch::new(&format!(
        r#"source tail {{ path "in.log"; tag app }}
        match app {{
            output file {{ path "out/app.jsonl"; queue {{ max-size "256KiB" }} }}
            {more}
        }}"#
    ));
    scratch.write("out", "");
    scratch.write("in.log", format!("{}\n", "x".repeat(1023)).repeat(lines));
    scratch
}

#[test]
fn the_bar_shows_the_share_read_and_leaves_only_whole_log_lines() {
    let scratch = held_up("", 16 << 10);
    let terminal = Terminal::open(&scratch);
    terminal.enter("clear; weir run weir.kdl --once; echo status $?");
    terminal.shows_line(&["% of 16.00 MiB", "events"]);
    std::fs::remove_file(scratch.path("out")).unwrap();
    let screen = terminal.shows("status 0");
    let log: Vec<&str> = screen.lines().take_while(|line| !line.starts_with("status")).collect();
    assert!(log.iter().any(|line| line.trim_end().ends_with("it works again")), "{screen}");
    for line in log {
        assert!(line.starts_with("20") && !line.contains("MiB"), "{screen}");
    }
    assert_eq!(scratch.lines("out/app.jsonl").len(), 16 << 10);
}

#[test]
fn there_is_no_bar_where_it_could_mix_with_events_or_land_in_a_file() {
    let cases = ["", "| cat", "> events 2> log"].map(|rest| (held_up("output stdout", 1), rest));
    let terminals = cases.each_ref().map(|(scratch, rest)| {
        let terminal = Terminal::open(scratch);
        terminal.enter(&format!("weir run weir.kdl --once {rest}; echo status $PIPESTATUS"));
        terminal
    });
    for ((scratch, _), terminal) in cases.iter().zip(&terminals) {
        terminal.shows("status 1");
        let all = ["terminal.raw", "events", "log"].map(|name| scratch.read(name)).concat();
        assert!(all.contains(r#"app: {"message":"xxx"#), "{all}");
        assert!(!all.contains("events read") && !all.contains("\x1b[2K"), "{all}");
    }
}
