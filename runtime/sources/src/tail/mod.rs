//! Follows files.
//!
//! Each name that fits the globs has a [`chain::Chain`] of parts: the file that is there now, and
//! those that rotation has moved away. [`scan`] keeps the chains true to the disk, and [`follow`]
//! gives each chain a turn, in which its oldest part with unread lines is read.

mod chain;
mod content;
mod follow;
mod kubernetes;
mod lines;
mod part;
mod scan;
mod schedule;
mod siblings;
mod takeover;
mod walk;
mod watch;

use crate::collector::Stream;
use crate::{Context, Intake, Reader, Source, shared_options};
use encoding_rs::Encoding;
use glob::{MatchOptions, Pattern};
use lines::{Lines, Target};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use weir_config::{Options, Result};
use weir_event::format::{Container, Format, Multiline, Parser, Rule};
use weir_event::{Batch, Limits};
use weir_store::{Stage, Values};

/// As in a shell, `*` stays within one part of a path.
const GLOBBING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

struct Tail {
    globs: Vec<Pattern>,
    excludes: Vec<Pattern>,
    tag: String,
    path_key: Option<String>,
    start_at_end: bool,
    pos_file: Option<PathBuf>,
    encoding: &'static Encoding,
    line_ending: u8,
    parser: Parser,
    container: Option<Container>,
    multiline: Option<Multiline>,
    /// How long held lines wait for their end.
    hold: Duration,
    watches: bool,
    poll_interval: Duration,
    limits: Limits,
}

pub fn read(options: &mut Options, limits: Limits) -> Result<Source> {
    let mut globs = |name| {
        Ok(options
            .all(&[name])
            .iter()
            .map(|node| node.globs())
            .collect::<Result<Vec<_>>>()?
            .concat())
    };
    let (globs, mut excludes) = (globs("path")?, globs("exclude")?);
    if globs.is_empty() {
        return Err(options.missing("path"));
    }
    // `exclude "*.gz"` is meant for files in any folder.
    let folder = Pattern::escape(&options.place().folder().to_string_lossy()) + "/";
    for exclude in &mut excludes {
        if let Some(name) =
            exclude.as_str().strip_prefix(&folder).filter(|name| !name.contains('/'))
        {
            *exclude = Pattern::new(&format!("/**/{name}")).unwrap_or(exclude.clone());
        }
    }
    let (format, container) = format(options)?;
    let time_key = shared_options::time_key(options, &format)?;
    let multiline = options.block("multiline", multiline)?;
    let encoding = options.parse("encoding", |label| {
        Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or("write an encoding such as utf-8, latin1, shift_jis or utf-16le")
    })?;
    Ok(Source::Reader(Arc::new(Tail {
        globs,
        excludes,
        tag: shared_options::tag(options, "tail")?,
        path_key: options.get("path-key")?,
        start_at_end: options
            .choice("start", &[("beginning", false), ("end", true)])?
            .unwrap_or(false),
        pos_file: options.get("pos-file")?,
        encoding: encoding.unwrap_or(encoding_rs::UTF_8),
        line_ending: options
            .choice("line-ending", &[("lf", b'\n'), ("cr", b'\r')])?
            .unwrap_or(b'\n'),
        parser: Parser::new(format, time_key, shared_options::times(options)?),
        container,
        hold: multiline
            .as_ref()
            .and_then(|(_, timeout)| *timeout)
            .unwrap_or(Duration::from_secs(2)),
        multiline: multiline.map(|(multiline, _)| multiline),
        watches: options.get("watch")?.unwrap_or(true),
        poll_interval: options.get("poll-interval")?.unwrap_or(Duration::from_millis(250)),
        limits,
    })))
}

fn format(options: &mut Options) -> Result<(Format, Option<Container>)> {
    let names = ["text", "json", "logfmt", "nginx", "apache", "syslog", "regex", "cri", "docker"];
    let name = options.choice("format", &names.map(|name| (name, name)))?.unwrap_or("text");
    shared_options::named_format(name, options)
}

fn multiline(options: &mut Options) -> Result<(Multiline, Option<Duration>)> {
    let mut regex = |name| options.parse(name, regex::bytes::Regex::new);
    let rule = match (regex("start")?, regex("continue")?) {
        (Some(start), None) => Rule::Start(start),
        (None, Some(continuation)) => Rule::Continue(continuation),
        _ => return Err(options.place().error("`multiline` takes either `start` or `continue`")),
    };
    // Held lines are saved with every step, so a rule that never ends a record must not let them
    // pile up.
    let max_lines = options.get("max-lines")?.unwrap_or(2000);
    Ok((Multiline { rule, max_lines }, options.get("timeout")?))
}

impl Tail {
    fn is_excluded(&self, path: &Path) -> bool {
        fits(&self.excludes, path)
    }

    fn follows(&self, path: &Path) -> bool {
        fits(&self.globs, path) && !self.is_excluded(path)
    }

    /// The files that the globs take now. `fail` is told what cannot be looked at.
    fn files(&self, fail: &mut walk::Fail) -> siblings::Files {
        walk::files(&self.globs, &|path| self.is_excluded(path), fail)
    }

    /// What the events of the file with this name get.
    fn target(&self, name: &Path, source: &str) -> Target {
        let path = name.to_string_lossy();
        let dotted: Vec<&str> = path.split(['/', '.']).filter(|part| !part.is_empty()).collect();
        let tag = shared_options::starred(&self.tag, &dotted.join("."));
        let mut fields = self.container.and_then(|_| kubernetes::fields(&path)).unwrap_or_default();
        fields.extend(self.path_key.clone().map(|key| (key, path.to_string())));
        Target { stream: Stream::new(&tag, source, path.to_string()), fields }
    }
}

fn fits(patterns: &[Pattern], path: &Path) -> bool {
    patterns.iter().any(|pattern| pattern.matches_with(&path.to_string_lossy(), GLOBBING))
}

impl Reader for Tail {
    fn start(
        self: Arc<Self>,
        context: Context,
        positions: Values,
        once: bool,
    ) -> anyhow::Result<mpsc::Receiver<Intake>> {
        follow::start(self, context, &positions, once)
    }

    fn reads(&self, file: &Path) -> bool {
        self.follows(file)
    }

    fn parse_again(&self, lines: &Batch, stage: &Stage) -> Intake {
        let mut target = self.target(Path::new(&lines.label.origin.place), &stage.id);
        let mut parser = Lines::new(self);
        let texts = lines.entries().filter_map(|entry| entry.record().get("message")?.as_str());
        texts.for_each(|text| parser.again(&mut target, text));
        parser.take(stage)
    }
}
