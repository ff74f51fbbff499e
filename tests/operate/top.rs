//! `weir top`, in a real terminal.

use crate::top_terminal::Terminal;
use rustix::process::{Pid, Signal, kill_process};
use weir_test_support::*;

const CONFIG: &str = r#"
    source tail { path "in.log"; tag app }
    match app {
        filter regex-filter { drop "noise" }
        output file { path "out/app.jsonl" }
    }
"#;

#[test]
fn top_shows_counts_rates_queues_modules_and_problems() {
    let scratch = Scratch::new(CONFIG);
    scratch.write("out", "a file where the folder should be");
    let (_node, terminal) = (scratch.start(), Terminal::open(&scratch));
    terminal.enter("weir top --interval 100ms");
    terminal.shows("app/regex-filter");
    scratch.append("in.log", "noise\n".repeat(73) + &"signal\n".repeat(29));
    terminal.shows_line(&["app/regex-filter", " 73 "]);
    terminal.shows_line(&["! app/file", " 29 "]);
    terminal.shows("Queued 29 ");
    terminal.shows("1 problem");
    until("a rate and its sparkline", || {
        scratch.append("in.log", "noise\n");
        let screen = terminal.screen();
        let has_bar = screen.lines().any(|line| line.contains("tail:app") && line.contains('▆'));
        (has_bar && !screen.contains("In 0/s")).then_some(())
    });
    terminal.press("3");
    terminal.shows_line(&["app/regex-filter", "iB"]);
    terminal.press("Tab");
    terminal.shows("PROBLEM");
    terminal.shows_line(&["app/file", "cannot"]);
    std::fs::remove_file(scratch.path("out")).unwrap();
    terminal.shows("No problems");
}

#[test]
fn top_scrolls_sorts_and_searches_500_tenants() {
    let tenant =
        |n| format!("tenant t{n} match=t{n} {{ limits {{ when-full wait }}; output discard; }}\n");
    let source = "source tail { path \"in.log\"; format json; tag \"%{to}\" }\n";
    let scratch = Scratch::new(&(source.to_owned() + &(0..500).map(tenant).collect::<String>()));
    scratch.write("in.log", "{\"to\":\"t321\"}\n".repeat(77));
    let (_node, terminal) = (scratch.start(), Terminal::open(&scratch));
    terminal.enter("weir top");
    terminal.shows(" 1 of 1001 ");
    terminal.press("2 PageDown Down");
    terminal.shows(" 15 of 500 ");
    terminal.press("End");
    terminal.shows("▌● t499 ");
    terminal.press("Left Left Left");
    terminal.shows_line(&["▌● t321 ", " 77 "]);
    terminal.shows(" by DROP ");
    terminal.press("r End");
    terminal.shows(" 500 of 500 ");
    terminal.shows("▌● t321 ");
    terminal.press("/ T 4 2 Enter");
    terminal.shows(" 1 of 11 ");
    terminal.press("/ q Enter");
    terminal.shows("No tenants fit the search");

    let token = scratch.weir(&["token", "create", "--tenant", "t7", "--read-only"]).exits(0);
    scratch.write("token", token);
    terminal.press("q");
    terminal.shows("$ weir top");
    terminal.enter("WEIR_TOKEN=$(cat token) weir top");
    assert!(terminal.shows(" 1 of 2 ").contains("t7/discard"));
}

#[test]
fn top_follows_the_terminal_s_size_and_outlasts_its_node() {
    let scratch = Scratch::new(CONFIG);
    let (node, terminal) = (scratch.start(), Terminal::open(&scratch));
    terminal.enter("weir top --interval 100ms");
    assert!(!terminal.shows("UNREAD").contains("KIND"));
    for (width, height, words) in [(160, 50, "KIND"), (30, 8, "40×10"), (40, 10, "tail:app")] {
        terminal.resize(width, height);
        terminal.shows(words);
    }
    terminal.resize(1, 1);
    terminal.resize(80, 24);
    terminal.shows("UNREAD");
    node.kill();
    terminal.shows("still trying");
    terminal.shows("no node is ready");
    scratch.write("weir.kdl", CONFIG.replace("output file", "output file id=renamed"));
    let _node = scratch.start();
    assert!(!terminal.shows("renamed").contains("app/file"));
    terminal.shows("● running");
}

#[test]
fn top_gives_the_terminal_back_however_it_ends() {
    let scratch = Scratch::new(CONFIG);
    let (_node, terminal) = (scratch.start(), Terminal::open(&scratch));
    let state = || terminal.state("#{alternate_on} #{cursor_flag}");
    terminal.enter("stty -g > modes");
    let signals = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT];
    for (ending, count) in [Ok("q"), Ok("C-c")].into_iter().chain(signals.map(Err)).zip(2..) {
        terminal.enter("sh -c 'echo $$ > pid; exec weir top' && stty -g >> modes");
        terminal.shows("STAGE");
        until("the cursor to be hidden", || (state() == "1 0").then_some(()));
        let pid = Pid::from_raw(scratch.read("pid").trim().parse().unwrap()).unwrap();
        match ending {
            Ok(key) => terminal.press(key),
            Err(signal) => kill_process(pid, signal).unwrap(),
        }
        let modes = scratch.await_lines("modes", count);
        assert_eq!(modes[count - 1], modes[0], "{ending:?}");
        until("the shell's screen", || (state() == "0 1").then_some(()));
    }
    terminal.enter("clear; weir top");
    terminal.shows("STAGE");
    terminal.press("C-z");
    terminal.shows("Stopped");
    assert_eq!(state(), "0 1");
    terminal.enter("fg");
    terminal.shows("STAGE");
    terminal.press("3");
    terminal.shows("VERSION");
}

#[test]
fn top_says_why_it_cannot_start() {
    let scratch = Scratch::new(CONFIG);
    let (node, terminal) = (scratch.start(), Terminal::open(&scratch));
    scratch.weir(&["top"]).fails("needs a terminal: `weir status`");
    scratch.weir(&["top", "--interval", "1ms"]).fails("at least 100ms");
    terminal.enter("weir top --tenant nobody");
    terminal.shows("no tenant `nobody`");
    node.stop();
    terminal.enter("weir top");
    terminal.shows("error: no node is ready");
    assert!(!scratch.read("terminal.raw").contains("\x1b[?1049h"));
}
