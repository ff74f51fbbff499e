//! Turns a Fluentd or Flume configuration into KDL.
//!
//! Both are read into [`section::Section`]s, which remember the settings that were asked for.
//! Whatever no converter has asked for is reported with its line, so an omission is never silent.
//! A component that cannot be converted becomes a module file that does not exist, so that the
//! result fails `weir check` rather than run without it.

mod dialect;
mod fluentd;
mod flume;
mod kdl;
mod section;

use anyhow::{Context, Result, anyhow, bail};
use kdl::Node;
use section::Severity;
use std::path::Path;

pub struct Imported {
    pub kdl: String,
    /// What was not carried over, each as `file:line: what to do`.
    pub omissions: Vec<String>,
}

/// `agent` chooses among those of a Flume file.
pub fn import(path: &Path, agent: Option<&str>) -> Result<Imported> {
    let text = read(path)?;
    let is_fluentd = |line: &str| line.starts_with('<') || line.starts_with("@include");
    let is_flume = |line: &str| {
        let key = line.split(['=', ':', ' ', '\t']).next().unwrap_or_default();
        let kind = key.split('.').nth(1).filter(|_| !key.starts_with('#'));
        matches!(kind, Some("sources" | "sinks" | "channels" | "sinkgroups"))
    };
    let lines = || text.lines().map(str::trim_start);
    let (system, root, nodes) = if lines().any(is_flume) {
        let root = flume::properties::read(path, &text, agent)?;
        let nodes = flume::convert(&root);
        ("Flume", root, nodes)
    } else if agent.is_some() {
        bail!("--agent is for Flume, and {} names no agent", path.display());
    } else if lines().any(|line| is_fluentd(line) || line.starts_with("include ")) {
        let root = fluentd::syntax::read(path, &text)?;
        let nodes = fluentd::convert(&root);
        ("Fluentd", root, nodes)
    } else {
        bail!(
            "{}:1: no line starts a Fluentd section such as <source>, or sets a Flume property such as a1.sources. Fluentd's YAML is not read",
            path.display()
        );
    };

    let mut document = root.finish(Node { children: nodes, ..Node::default() });
    let (mut invalid, mut omissions) = (Vec::new(), Vec::new());
    document.visit(&mut |node| {
        for remark in &node.remarks {
            match remark.severity {
                Severity::Invalid => invalid.push(remark.to_string()),
                Severity::Omitted => omissions.push(remark.to_string()),
                Severity::Note => {}
            }
        }
    });
    if !invalid.is_empty() {
        bail!("this is not valid for {system}:\n{}", invalid.join("\n"));
    }
    document.give_ids(&mut 0);
    let header = format!(
        "// Imported from {system}. Settle each TODO, and then run `weir check`.\n\
         // Relative paths now start at this file's folder. Events wait in queues on disk, and\n\
         // those that fit no block or cannot be parsed are kept as dead letters.\n"
    );
    Ok(Imported { kdl: header + &document.render(), omissions })
}

/// A file's text, without a byte order mark and with plain line feeds.
fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        anyhow!("{}:{line} is not UTF-8: save the file as UTF-8", path.display())
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
