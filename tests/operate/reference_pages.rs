//! Reads the Markdown of the README and of `docs/`.

use regex::Regex;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use weir_test_support::root;

/// A fenced block.
pub struct Fence {
    pub language: String,
    /// The last line of prose before it.
    pub lead: String,
    pub text: String,
}

pub struct Page {
    pub path: PathBuf,
    /// Each heading's anchor, with the lines up to the next heading, but for fenced ones.
    pub sections: Vec<(String, String)>,
    pub fences: Vec<Fence>,
}

impl Page {
    pub fn all() -> Vec<Page> {
        let docs = std::fs::read_dir(root().join("docs")).unwrap().map(|it| it.unwrap().path());
        let docs = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
        docs.chain(["README.md", "CHANGELOG.md"].map(|name| root().join(name)))
            .map(Page::read)
            .collect()
    }

    /// The path counts from the repository's root.
    pub fn read(path: impl AsRef<Path>) -> Page {
        let path = root().join(path);
        let text = std::fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let mut page = Page { path, sections: vec![Default::default()], fences: Vec::new() };
        let (mut lines, mut lead, mut uses) = (text.lines(), "", HashMap::new());
        while let Some(line) = lines.next() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let inside = lines.by_ref().take_while(|line| line.trim() != "```");
                let text = inside.flat_map(|line| [line, "\n"]).collect();
                let lead = std::mem::take(&mut lead).into();
                page.fences.push(Fence { language: language.into(), lead, text });
                continue;
            }
            if let Some(title) = line.strip_prefix('#').and_then(|rest| rest.split_once(' ')) {
                let anchor = anchor(title.1);
                let earlier = uses.entry(anchor.clone()).and_modify(|n| *n += 1).or_insert(0);
                let anchor = if *earlier == 0 { anchor } else { format!("{anchor}-{earlier}") };
                page.sections.push((anchor, String::new()));
            }
            page.sections.last_mut().unwrap().1 += &format!("{line}\n");
            lead = if line.is_empty() { lead } else { line };
        }
        page
    }

    pub fn prose(&self) -> String {
        self.sections.iter().map(|(_, text)| &**text).collect()
    }

    /// Its prose, and then its fenced blocks.
    pub fn text(&self) -> String {
        self.fences.iter().fold(self.prose(), |text, fence| text + &fence.text)
    }

    pub fn section(&self, anchor: &str) -> Option<&str> {
        self.sections.iter().find(|(own, _)| own == anchor).map(|(_, text)| &**text)
    }

    /// The file and the anchor that a link on this page leads to.
    pub fn resolve<'a>(&self, target: &'a str) -> (PathBuf, &'a str) {
        match target.split_once('#').unwrap_or((target, "")) {
            ("", anchor) => (self.path.clone(), anchor),
            (file, anchor) => (self.path.parent().unwrap().join(file), anchor),
        }
    }
}

/// As GitHub makes it.
fn anchor(title: &str) -> String {
    let kept = title.chars().filter(|&c| c.is_alphanumeric() || "-_ ".contains(c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

/// The text between backticks.
pub fn code_spans(text: &str) -> Vec<&str> {
    text.split('`').skip(1).step_by(2).collect()
}

/// Each link's text and target.
pub fn links(text: &str) -> Vec<(&str, &str)> {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"`[^`]*`|\[((?:`[^`]*`|[^\]`])*)\]\(([^)\s]+)\)").unwrap());
    LINK.captures_iter(text)
        .filter_map(|found| Some((found.get(1)?.as_str(), found.get(2)?.as_str())))
        .collect()
}

/// The cells of each row of the tables that have a column of this name, with that column's index.
pub fn rows<'a>(text: &'a str, column: &str) -> Vec<(Vec<&'a str>, usize)> {
    static BAR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\| | \|").unwrap());
    let cells = |line: &'a str| {
        let cells: Vec<&str> = BAR.split(line).map(str::trim).collect();
        cells[1..].to_vec()
    };
    let tables = text.split("\n\n").map(str::trim).filter(|paragraph| paragraph.starts_with('|'));
    let rows = tables.filter_map(|table| {
        let index = cells(table.lines().next()?).iter().position(|title| *title == column)?;
        Some(table.lines().skip(2).map(move |line| (cells(line), index)))
    });
    rows.flatten().collect()
}

/// Fails with all that is wrong at once.
#[track_caller]
pub fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}
