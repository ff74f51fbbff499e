//! The manual's links lead somewhere, and its commands and flags are those of `--help`.

use crate::reference_pages::{Page, assert_none, code_spans, links, rows};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use weir_test_support::Scratch;

#[test]
fn every_link_and_anchor_resolves() {
    let (mut faults, mut count) = (Vec::new(), 0);
    for page in Page::all() {
        for (_, target) in links(&page.prose()) {
            if target.contains("://") {
                continue;
            }
            count += 1;
            let (file, anchor) = page.resolve(target);
            if !file.exists() || !anchor.is_empty() && Page::read(file).section(anchor).is_none() {
                faults.push(format!("{}: {target}", page.path.display()));
            }
        }
    }
    assert!(count > 100);
    assert_none(&faults);
}

#[test]
fn links_lead_from_the_readme_to_every_page() {
    let mut unreached = Page::all();
    let mut pending: Vec<Page> =
        unreached.extract_if(.., |it| it.path.ends_with("README.md")).collect();
    while let Some(page) = pending.pop() {
        for (_, target) in links(&page.prose()) {
            pending.extend(unreached.extract_if(.., |it| it.path == page.resolve(target).0));
        }
    }
    unreached.retain(|page| !page.path.ends_with("CHANGELOG.md"));
    assert_none(&unreached.iter().map(|page| page.path.display().to_string()).collect::<Vec<_>>());
}

fn flags(text: &str) -> BTreeSet<String> {
    let flag = Regex::new(r"(?:^|[\s`\[])(--[a-z][a-z-]*)").unwrap();
    flag.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// Each command that does something, such as `weir module push`, with its long flags.
fn commands() -> BTreeMap<String, BTreeSet<String>> {
    let scratch = Scratch::new("");
    let (mut found, mut pending) = (BTreeMap::new(), vec!["weir".to_owned()]);
    let flag = Regex::new(r"(?m)^  (?:-\w, |    )(--[a-z-]+)").unwrap();
    while let Some(command) = pending.pop() {
        let arguments: Vec<&str> = command.split(' ').skip(1).chain(["-h"]).collect();
        let help = scratch.weir(&arguments).exits(0);
        if let Some((_, list)) = help.split_once("\nCommands:\n") {
            let lines = list.lines().take_while(|line| !line.is_empty());
            let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
            let names = names.filter(|name| !["help", ""].contains(name));
            pending.extend(names.map(|name| format!("{command} {name}")));
        } else {
            let own = flag.captures_iter(&help).map(|found| found[1].to_owned());
            found.insert(command, own.filter(|flag| flag != "--help").collect());
        }
    }
    found
}

/// The lower-case words at the start of a command line.
fn name(line: &str) -> String {
    let words = line.split(' ').take_while(|word| word.starts_with(char::is_lowercase));
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_reference_lists_every_command_and_flag_and_their_pages_explain_them() {
    let reference = Page::read("docs/reference.md");
    let (mut listed, mut faults) = (BTreeMap::new(), Vec::new());
    for (cells, index) in rows(reference.section("commands").unwrap(), "Flags") {
        let command = name(code_spans(cells[0])[0]);
        let own = flags(cells[index]);
        let row = cells.join(" ");
        let page = |(_, target)| Page::read(reference.resolve(target).0).text();
        let explained = flags(&links(&row).into_iter().map(page).collect::<String>());
        let bare = own.difference(&explained);
        faults.extend(bare.map(|flag| format!("no page of `{command}` explains {flag}")));
        // A row links to the flags that choose a node, and does not repeat them.
        let shared = cells[index].contains("[node]").then_some(["--node", "--ca"]);
        let shared = shared.into_iter().flatten().map(String::from);
        listed.insert(command, own.into_iter().chain(shared).collect::<BTreeSet<_>>());
    }
    let real = commands();
    for command in real.keys().chain(listed.keys()).collect::<BTreeSet<_>>() {
        let (real, listed) = (real.get(command), listed.get(command));
        if real != listed {
            faults.push(format!("`{command}` has {real:?}, but the reference lists {listed:?}"));
        }
    }
    assert_none(&faults);
}

#[test]
fn every_command_line_in_the_manual_has_a_real_command_and_its_flags() {
    let (real, mut faults, mut count) = (commands(), Vec::new(), 0);
    let call = Regex::new(r"(?m)(?:^|^\$ |&& |\$\(|^ +)(weir [a-z][^|&;#)\n]*)").unwrap();
    for page in Page::all() {
        let prose = page.prose();
        let shells = page.fences.iter().filter(|it| ["sh", "console"].contains(&&*it.language));
        let typed = shells.flat_map(|fence| {
            fence.text.lines().filter(|line| fence.language == "sh" || line.starts_with("$ "))
        });
        for line in typed.chain(code_spans(&prose)).flat_map(|text| call.captures_iter(text)) {
            count += 1;
            let line = format!("{} ", line[1].trim());
            // `weir module` alone stands for all of its commands.
            let fitting = real.iter().filter(|(command, _)| {
                line.starts_with(&format!("{command} ")) || command.starts_with(&line)
            });
            if !fitting.into_iter().any(|(_, own)| {
                flags(&line).iter().all(|flag| own.contains(flag) || flag == "--help")
            }) {
                faults.push(format!("{}: {line}", page.path.display()));
            }
        }
    }
    assert!(count > 100);
    assert_none(&faults);
}
