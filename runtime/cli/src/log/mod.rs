//! weir's own log, on standard error.
//!
//! Code logs a problem each time that it meets it, and [`repeats`] holds back the rest. That goes
//! for warnings and errors, and for a line with the field `ends_problem`, which comes as often as
//! a stage fails and recovers.

mod repeats;

use jiff::Timestamp;
use repeats::{Line, Repeats};
use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use weir_event::text::printable;

#[derive(Clone, Copy, Default, clap::Args)]
#[group(id = "log")]
pub struct Options {
    /// The least that weir's own log says; `debug` holds back no repeats
    #[arg(long, env = "WEIR_LOG_LEVEL", value_enum, value_name = "LEVEL", default_value_t)]
    log_level: Level,
    /// The form of its lines
    #[arg(long, env = "WEIR_LOG_FORMAT", value_enum, value_name = "FORMAT", default_value_t)]
    log_format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Level {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

static OPTIONS: OnceLock<Options> = OnceLock::new();
static STATE: Mutex<State> = Mutex::new(State { repeats: Repeats::new(), has_reminder: false });

struct State {
    repeats: Repeats,
    /// Whether the thread that tells what has been held back is there.
    has_reminder: bool,
}

/// Tells what is still held back when it is dropped.
pub struct Log;

pub fn start(options: Options) -> Log {
    let level = match OPTIONS.get_or_init(|| options).log_level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    tracing_subscriber::registry().with(level).with(Writer).init();
    Log
}

impl Drop for Log {
    fn drop(&mut self) {
        flush();
    }
}

/// Tells now what has been held back.
pub fn flush() {
    state().repeats.take_all().iter().for_each(write);
}

/// Whether standard error must have nothing but the log's lines.
pub fn is_json() -> bool {
    OPTIONS.get().is_some_and(|options| options.log_format == Format::Json)
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Writer;

impl<S: Subscriber> Layer<S> for Writer {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let metadata = event.metadata();
        let (mut text, mut ends_problem) = (String::new(), false);
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => _ = write!(text, "{value:?}"),
            "ends_problem" => ends_problem = true,
            name => _ = write!(text, " {name}={value:?}"),
        });
        let line = Line { time: Timestamp::now(), level: *metadata.level(), text, held_back: 0 };
        let may_repeat = ends_problem || line.level <= tracing::Level::WARN;
        if !may_repeat || OPTIONS.get().is_some_and(|options| options.log_level == Level::Debug) {
            return write(&line);
        }
        let mut state = state();
        if let Some(line) = state.repeats.admit(metadata.name(), line, Instant::now()) {
            // What has been held back of a problem must not follow the news of its end.
            let before = if ends_problem { state.repeats.take_kin(&line) } else { Vec::new() };
            drop(state);
            before.iter().chain([&line]).for_each(write);
        } else if !state.has_reminder {
            state.has_reminder =
                std::thread::Builder::new().name("log".into()).spawn(remind).is_ok();
        }
    }
}

/// Tells what has been held back as it falls due, for as long as there is any.
fn remind() {
    loop {
        let mut state = state();
        state.repeats.take_due(Instant::now()).iter().for_each(write);
        let Some(due) = state.repeats.next_due() else {
            state.has_reminder = false;
            return;
        };
        drop(state);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}

fn write(line: &Line) {
    let (Line { level, text, held_back, .. }, time) = (line, format!("{:.3}", line.time));
    let text = if is_json() {
        let level = level.as_str().to_lowercase();
        let mut object = serde_json::json!({"time": time, "level": level, "message": text});
        if *held_back > 0 {
            object["held_back"] = (*held_back).into();
        }
        object.to_string()
    } else if *held_back > 0 {
        format!("{time} {level:>5} {text} [and {held_back} more like it held back]")
    } else {
        format!("{time} {level:>5} {text}")
    };
    let text = printable(&text).into_owned() + "\n";
    let _ = crate::commands::progress::aside(|| io::stderr().write_all(text.as_bytes()));
}
