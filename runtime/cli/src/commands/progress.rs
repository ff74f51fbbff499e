//! The progress bar of `run --once`.

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use rustix::fs::{FileType, fstat};
use std::io::{self, IsTerminal};
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;
use weir_config::{Component, Config, FromNode};
use weir_node::Probe;
use weir_node::api::{Role, Status};

const INTERVAL: Duration = Duration::from_millis(200);
const READING: &str =
    "{spinner:.cyan} {wide_bar:.cyan/dim} {percent:>3}% of {total_bytes}, {msg}, {eta} left";
const OTHERWISE: &str = "{spinner:.cyan} {wide_msg}";

/// Set when it is first drawn.
static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// Runs a write of whole lines to standard error, with the bar out of its way.
pub fn aside<T>(write: impl FnOnce() -> T) -> T {
    match BAR.get() {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Takes the bar off the screen when it is dropped.
pub struct Progress(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

/// Shows a bar, if this is a run with an end and the terminal is free for one.
pub fn show(config: &Config, once: bool, probe: Probe) -> Progress {
    let is_for_people = io::stderr().is_terminal() && !crate::log::is_json();
    if !once || !is_for_people || events_may_reach_the_terminal(config) {
        return Progress(None);
    }
    let (sender, ended) = mpsc::channel();
    let painter = std::thread::spawn(move || {
        while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let status = probe.status();
            update(BAR.get_or_init(ProgressBar::new_spinner), status);
        }
        BAR.get().inspect(|bar| bar.finish_and_clear());
    });
    Progress(Some((sender, painter)))
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((sender, painter)) = self.0.take() {
            drop(sender);
            let _ = painter.join();
        }
    }
}

/// What goes into a pipe may come out on the terminal, at a moment that weir cannot know.
fn events_may_reach_the_terminal(config: &Config) -> bool {
    let kind = fstat(io::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    let is_seen =
        io::stdout().is_terminal() || matches!(kind, Ok(FileType::Fifo | FileType::Socket));
    let prints = |component: &Component| {
        let path = component.options.member("path").and_then(|path| String::from_node(path).ok());
        is_seen && (component.name() == Some("stdout") || component.sandbox.allow_stdout)
            || path.is_some_and(|path| path.starts_with("/dev/") && path != "/dev/null")
    };
    let of_sources = config.sources.iter().flat_map(|it| it.filters.iter().chain([&it.component]));
    let of_blocks = config.blocks.iter().flat_map(|it| it.filters.iter().chain(&it.outputs));
    of_sources.chain(config.filters.iter().map(|it| &it.component)).chain(of_blocks).any(prints)
}

fn update(bar: &ProgressBar, status: Option<Status>) {
    let stages = status.as_ref().map_or(&[][..], |status| &status.stages);
    let files = stages.iter().filter_map(|stage| stage.files.as_ref());
    let (read, left) =
        files.fold((0, 0), |(read, left), it| (read + it.bytes_read, left + it.bytes_left));
    let sources = stages.iter().filter(|stage| stage.role == Role::Source);
    let events = HumanCount(sources.map(|stage| stage.counts.events_in).sum());
    let (template, message) = match stages.iter().map(|stage| stage.held).sum() {
        _ if status.is_none() => (OTHERWISE, "starting".into()),
        _ if left > 0 => (READING, format!("{events} events")),
        0 => (OTHERWISE, format!("{events} events read")),
        held => (OTHERWISE, format!("{events} events read, {} to deliver", HumanCount(held))),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.set_style(style.progress_chars("━╸─"));
    bar.set_message(message);
    bar.update(|state| {
        state.set_len(read + left);
        state.set_pos(read);
    });
    bar.tick();
}
