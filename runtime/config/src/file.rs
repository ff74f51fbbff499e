//! A configuration file, with those that it includes.

use crate::error::{File, Locate};
use crate::nesting::{self, DEEPEST, Fault};
use crate::{Error, Node, Place, Result};
use kdl::{KdlDiagnostic, KdlDocument};
use miette::{NamedSource, SourceSpan};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The parser gets so little at a time that it stops soon after an error.
const PIECE: usize = 512;
const INVALID: &str = "this is not valid KDL";
const OPEN_COMMENT: &str = "this `/*` starts a comment that has no `*/`; put a path in quotes";

/// Reads a file as a node whose children are the file's nodes.
pub fn load(path: &Path) -> Result<Node> {
    let root = read(path, None, &mut Vec::new())?;
    // A failed copy or template leaves such a file, and a node that ran on it would look healthy.
    if root.members().next().is_none() {
        let error = Error::new(format!("{} configures nothing", path.display()));
        return Err(error.help("write a `source` and a `match` block"));
    }
    Ok(root)
}

/// `open` holds the files whose `include`s have led here, the last of them at `from`.
fn read(path: &Path, from: Option<&Place>, open: &mut Vec<PathBuf>) -> Result<Node> {
    let fail = |message| from.map_or_else(|| Error::new(&message), |from| from.error(&message));
    let unreadable = |error| fail(format!("cannot read {}: {error}", path.display()));
    let text = String::from_utf8(std::fs::read(path).map_err(unreadable)?).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        fail(format!("{}:{line} is not UTF-8", path.display())).help("save the file as UTF-8")
    })?;
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    if open.contains(&real) {
        return Err(fail(format!("{} includes itself", path.display())));
    } else if open.len() > DEEPEST {
        return Err(fail(format!("files include each other more than {DEEPEST} deep")));
    }
    let mut folder = std::path::absolute(path).map_err(unreadable)?;
    folder.pop();
    let source = Arc::new(NamedSource::new(path.display().to_string(), text));
    let file = Arc::new(File { source, folder });

    open.push(real);
    let mut children = Vec::new();
    for node in parse(&file)? {
        match &*node.name {
            "include" => children.extend(include(&node, open)?),
            _ => children.push(node),
        }
    }
    open.pop();
    Ok(Node {
        name: "the configuration".into(),
        place: Place { file, span: (0, 0).into() },
        arguments: Vec::new(),
        properties: Vec::new(),
        children: Some(children),
    })
}

fn parse(file: &Arc<File>) -> Result<Vec<Node>> {
    let at = |offset: usize| Place { file: file.clone(), span: (offset, 1).into() };
    let pieces = nesting::pieces(file.source.inner(), PIECE).map_err(|fault| match fault {
        Fault::TooDeep(offset) => at(offset)
            .error("the braces are nested too deeply")
            .help(format!("{DEEPEST} levels are allowed, and fewer where they follow `/-`")),
        Fault::StrayBrace(offset) => at(offset).error(INVALID).help(advice("}")),
        Fault::OpenComment(offset) => at(offset).error(INVALID).help(OPEN_COMMENT),
    })?;
    let (mut nodes, mut start) = (Vec::new(), 0);
    for piece in pieces {
        let place = |span: SourceSpan| Place {
            file: file.clone(),
            span: (start + span.offset(), span.len()).into(),
        };
        for node in parse_piece(&piece, &place)?.nodes() {
            nodes.push(Node::new(node, &place)?);
        }
        start += piece.len();
    }
    Ok(nodes)
}

fn parse_piece(piece: &str, place: Locate) -> Result<KdlDocument> {
    KdlDocument::parse_v2(piece).map_err(|error| {
        // The parser blames the braces around what it cannot read before it blames that, and what
        // it reports afterwards mostly follows from it.
        let message = |found: &KdlDiagnostic| found.message.clone().unwrap_or_default();
        let all = &error.diagnostics;
        let first = all.iter().find(|found| !message(found).contains("'}'")).unwrap_or(&all[0]);
        let text = piece.get(first.span.offset()..).unwrap_or("");
        let help =
            if message(first).contains("'}'") { "this `{` has no `}`" } else { advice(text) };
        place(first.span).error(INVALID).help(help)
    })
}

/// What was probably meant by the text that the parser stopped at.
fn advice(text: &str) -> &'static str {
    let starts = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    if starts(&["true", "false", "null"]) {
        "in KDL v2, write #true, #false and #null"
    } else if starts(&["\"", "r\"", "r#", "#\""]) {
        "text ends with a quote on its line, and no comma follows it; write text with backslashes as #\"\\d+\"#"
    } else if starts(&["\u{1b}"]) {
        "the file has a terminal's colour codes: save it as plain text"
    } else if starts(&["#"]) {
        "a comment starts with //"
    } else if starts(&["}"]) {
        "this `}` has no `{`"
    } else if starts(&["=", "["]) {
        "write an option as its name and its values, with only spaces between them"
    } else {
        "end each node with a line or a `;`, and put text in quotes if it starts with a digit or has any of / \\ { } [ ] ( ) = #"
    }
}

fn include(node: &Node, open: &mut Vec<PathBuf>) -> Result<Vec<Node>> {
    let mut nodes = Vec::new();
    for (pattern, written) in node.globs()?.iter().zip(&node.arguments) {
        let paths = glob::glob(pattern.as_str()).map_err(|error| written.place.error(error))?;
        let mut paths: Vec<PathBuf> = paths
            .map(|path| path.map_err(|error| written.place.error(error)))
            .collect::<Result<_>>()?;
        // Editors and file managers leave hidden twins, such as `.#a.kdl` and `._a.kdl`.
        let visible =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        paths.retain(|path| pattern.matches_path_with(path, visible));
        if paths.is_empty() && !written.text()?.contains('*') {
            return Err(written.place.error(format!("there is no file {}", written.text()?)));
        }
        for path in paths {
            nodes.extend(read(&path, Some(&written.place), open)?.children.unwrap_or_default());
        }
    }
    Ok(nodes)
}
