//! Follows the guide and the README as a new user would: in one shell, in an empty folder.
//!
//! A block after a line that ends in "`NAME`:" is saved as that file. In a `console` block each
//! `$ ` line is typed, and what it prints must be the lines below it, where `…` stands for any text
//! and, alone on a line, for any lines. A command fails if and only if the page shows an `error`.
//! Fixed ports are replaced by free ones.

use crate::reference_pages::{Fence, Page, code_spans};
use regex::Regex;
use rustix::process::{Pid, Signal, kill_process_group};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use weir_test_support::{Scratch, free_port, json, until, weir};

/// Commands that only look. They are repeated until the node has caught up with the page.
const LOOKS: [&str; 5] =
    ["cat ", "tail ", "weir status", "weir dead-letters list", "weir dead-letters summary"];

/// Long enough to install a language's tools on a busy machine.
const BUILD_TIME: Duration = Duration::from_secs(600);

/// A shell in a process group of its own, which is killed with it.
struct Shell<'a> {
    scratch: &'a Scratch,
    child: Child,
    typed: usize,
}

impl Shell<'_> {
    fn new(scratch: &Scratch) -> Shell<'_> {
        let path =
            format!("{}:{}", weir().parent().unwrap().display(), std::env::var("PATH").unwrap());
        std::fs::create_dir(scratch.path(".shell")).unwrap();
        let mut bash = scratch.program("bash");
        bash.env("PATH", path).stdin(Stdio::piped()).process_group(0);
        Shell { scratch, child: bash.spawn().unwrap(), typed: 0 }
    }

    /// What the command printed on both streams, and whether it succeeded.
    fn run(&mut self, command: &str) -> (String, bool) {
        self.typed += 1;
        let [output, status] = ["output", "status"].map(|it| format!(".shell/{}.{it}", self.typed));
        let (to_output, to_status) = (self.scratch.path(&output), self.scratch.path(&status));
        let script =
            format!("{{ {command}\n}} >{to_output:?} 2>&1 </dev/null; echo $? >{to_status:?}\n");
        self.child.stdin.as_mut().unwrap().write_all(script.as_bytes()).unwrap();
        let start = Instant::now();
        while !self.scratch.read(&status).ends_with('\n') {
            assert_eq!(self.child.try_wait().unwrap(), None, "`{command}` ended the shell");
            assert!(start.elapsed() < BUILD_TIME, "`{command}` does not end");
            std::thread::sleep(Duration::from_millis(10));
        }
        (self.scratch.read(&output), self.scratch.read(&status) == "0\n")
    }

    fn follow(&mut self, console: &str) {
        let console = format!("\n{console}");
        let steps: Vec<&str> = console.split("\n$ ").skip(1).collect();
        assert!(!steps.is_empty(), "no command in {console}");
        for step in steps {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let succeeds = !shown.lines().any(|line| line.starts_with("error: "));
            let mut last = None;
            until(command, || {
                let (printed, succeeded) = self.run(command);
                if succeeded == succeeds && fits(shown, &printed) {
                    return Some(());
                }
                if last.replace(printed.clone()).as_ref() != Some(&printed) {
                    eprintln!(
                        "$ {command}\n{printed}--- succeeded: {succeeded}; shown:\n{shown}\n"
                    );
                }
                assert!(LOOKS.iter().any(|look| command.starts_with(look)), "`{command}` differs");
                None
            });
        }
    }
}

impl Drop for Shell<'_> {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- weir.log\n{}", self.scratch.read("weir.log"));
        }
    }
}

/// Blank lines and the width of spaces do not count, since a table's columns follow their content.
fn fits(shown: &str, printed: &str) -> bool {
    let lines = |text: &str| -> Vec<String> {
        let words = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        words.filter(|words| !words.is_empty()).map(|words| words.join(" ") + "\n").collect()
    };
    let pattern = lines(shown).into_iter().map(|line| match &*line {
        "…\n" => "(?:.*\n)*".into(),
        _ => regex::escape(&line).replace('…', ".*"),
    });
    let pattern = Regex::new(&format!("^{}$", pattern.collect::<String>())).unwrap();
    pattern.is_match(&lines(printed).concat())
}

/// The file that a block is to be saved as.
fn file_name(fence: &Fence) -> Option<&str> {
    let is_file = fence.lead.ends_with("`:") && !["console", "sh"].contains(&&*fence.language);
    code_spans(&fence.lead).pop().filter(|_| is_file)
}

/// Gives each port that the page listens on a free one, wherever its number stands.
fn on_free_ports(mut fences: Vec<Fence>) -> Vec<Fence> {
    let listen = Regex::new(r#"listen "127\.0\.0\.1:(\d+)""#).unwrap();
    let all: String = fences.iter().map(|fence| &*fence.text).collect();
    for found in listen.captures_iter(&all) {
        let free = free_port().to_string();
        let fixed = Regex::new(&format!(r"\b{}\b", &found[1])).unwrap();
        for fence in &mut fences {
            fence.text = fixed.replace_all(&fence.text, &*free).into_owned();
        }
    }
    fences
}

#[test]
fn the_guide_prints_what_it_shows() {
    let scratch = Scratch::new("");
    let mut shell = Shell::new(&scratch);
    for fence in on_free_ports(Page::read("docs/guide.md").fences) {
        match (file_name(&fence), &*fence.language) {
            (Some(name), _) => scratch.write(name, &fence.text),
            (None, "console") => shell.follow(&fence.text),
            // What needs root or a terminal, which the tests of the packages and of `top` cover.
            (None, "sh") => assert!(
                fence.text.lines().all(|it| it.starts_with("sudo ") || it.starts_with("weir top")),
                "this could be run, in a console block:\n{}",
                fence.text
            ),
            (None, _) => panic!("this block is neither saved nor run:\n{}", fence.text),
        }
    }
    assert!(shell.typed > 40);
    assert_eq!(scratch.weir(&["status"]).code, Some(1), "the guide leaves its node running");
}

#[test]
fn the_readmes_configuration_does_what_it_says() {
    let fences = on_free_ports(Page::read("README.md").fences);
    let config = fences.iter().find(|fence| file_name(fence) == Some("weir.kdl")).unwrap();
    let scratch = Scratch::new(&config.text);
    let event = |path| json!({"time": "2026-03-04T05:06:07Z", "host": "web1", "path": path});
    scratch.write("logs/a.jsonl", format!("{}\n{}\n", event("/healthz"), event("/cart")));
    scratch.weir(&["check", "weir.kdl"]).exits(0);
    let node = scratch.start();
    scratch.await_lines("out/2026-03-04/web1.jsonl", 1);
    node.stop();
    scratch.once().exits(0);
    assert_eq!(scratch.records("out/2026-03-04/web1.jsonl"), [event("/cart")]);
}

#[test]
fn only_spacing_and_ellipses_may_differ_from_the_page() {
    assert!(fits("a  … c\n…\nz", "a b c\n\n1\n2\nz\n"));
    for printed in ["a b c\n", "a b\nc\nz\n", "a b c\nz\nmore\n", "first\na b c\nz\n"] {
        assert!(!fits("a … c\n…\nz", printed), "{printed}");
    }
    assert!(!fits("", "a warning\n"));
}
