//! Drives the real `weir` in a scratch folder.

mod helpers;

pub use helpers::{free_port, gzip, has_problem, listen, numbers, setting};
use rustix::process::{Pid, Signal, kill_process};
pub use serde_json::{Value, json};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

/// Long enough for a busy machine. A test that passes does not wait for it.
const PATIENCE: Duration = Duration::from_secs(90);

/// The repository's root.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The folder that Cargo has put this profile's programs in.
fn programs() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().into()
}

/// The program under test.
pub fn weir() -> PathBuf {
    programs().join("weir")
}

/// Builds a module as the built-in ones are built: one of `filters/examples`, or of `tests/guests`.
pub fn guest(name: &str) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<bool, PathBuf>>> = LazyLock::new(Mutex::default);
    let is_example = ["redact", "simple_in", "simple_out"].contains(&name);
    let build = || {
        let target = programs().with_file_name("guests");
        let (packages, folder): (&[&str], _) = if is_example {
            (&["-p", "redact", "-p", "simple-in", "-p", "simple-out"], "")
        } else {
            (&["-p", "weir-test-guests", "--examples"], "examples")
        };
        let output = Command::new(env!("CARGO"))
            .current_dir(root())
            .args(["build", "--profile", "guest-dev", "--target", "wasm32-wasip2", "--target-dir"])
            .arg(&target)
            .args(packages)
            .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        target.join("wasm32-wasip2/guest-dev").join(folder)
    };
    BUILT.lock().unwrap().entry(is_example).or_insert_with(build).join(format!("{name}.wasm"))
}

/// Waits until `check` gives a value.
#[track_caller]
pub fn until<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)),
        );
    }
}

/// Each line of the text as JSON.
#[track_caller]
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")))
        .collect()
}

/// What a command did.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Its standard output, given that it exited with this status.
    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that it failed with these words.
    #[track_caller]
    pub fn fails(self, words: &str) {
        assert!(
            self.code.is_some_and(|code| code != 0) && self.stderr.contains(words),
            "expected `{words}`: {self:#?}"
        );
    }
}

/// A folder with a `weir.kdl`, whose data folder is `weir-data`. Names are relative to it.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new(config: &str) -> Scratch {
        let scratch = Scratch(tempfile::tempdir().unwrap());
        scratch.write("weir.kdl", config);
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn open(&self, name: &str, append: bool) -> File {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        File::options()
            .create(true)
            .write(true)
            .append(append)
            .truncate(!append)
            .open(self.path(name))
            .unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.open(name, false).write_all(content.as_ref()).unwrap();
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        self.open(name, true).write_all(content.as_ref()).unwrap();
    }

    /// Appends lines to `in.jsonl`.
    pub fn feed(&self, lines: impl IntoIterator<Item = impl ToString>) {
        let lines = lines.into_iter().map(|line| line.to_string() + "\n");
        self.append("in.jsonl", lines.collect::<String>());
    }

    /// Makes an output fail, with a link to nowhere in place of its folder.
    pub fn block(&self, folder: &str) {
        std::os::unix::fs::symlink("nowhere", self.path(folder)).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Puts a [`guest`] in the folder as `NAME.wasm`.
    pub fn add_guest(&self, name: &str) {
        fs::copy(guest(name), self.path(&format!("{name}.wasm"))).unwrap();
    }

    /// A file's text, which is empty if there is no file.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        self.read(name).lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn records(&self, name: &str) -> Vec<Value> {
        json_lines(&self.read(name))
    }

    /// A file's lines, once it has at least that many whole ones.
    #[track_caller]
    pub fn await_lines(&self, name: &str, count: usize) -> Vec<String> {
        until(&format!("{count} lines in {name}"), || {
            let text = self.read(name);
            (text.ends_with('\n') && text.lines().count() >= count)
                .then(|| text.lines().map(str::to_owned).collect())
        })
    }

    #[track_caller]
    pub fn await_records(&self, name: &str, count: usize) -> Vec<Value> {
        json_lines(&self.await_lines(name, count).join("\n"))
    }

    /// A program that runs in the folder. Any `weir` that it starts addresses this folder's node,
    /// in UTC, with the compile cache that all tests share.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .env_remove("WEIR_TOKEN")
            .env("TZ", "UTC");
        command
            .env("WEIR_NODE", self.path("weir-data"))
            .env("WEIR_CACHE_DIR", programs().join("test-cache"));
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(weir());
        command.args(arguments);
        command
    }

    pub fn weir(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// `weir run --once`.
    pub fn once(&self) -> Ran {
        self.weir(&["run", "weir.kdl", "--once"])
    }

    #[track_caller]
    pub fn dead_letters(&self) -> Vec<Value> {
        json_lines(&self.weir(&["dead-letters", "list", "--json"]).exits(0))
    }

    /// The dead letters, once there are at least that many.
    #[track_caller]
    pub fn await_letters(&self, count: usize) -> Vec<Value> {
        until("the dead letters", || Some(self.dead_letters()).filter(|all| all.len() >= count))
    }

    /// The reason of each dead letter.
    #[track_caller]
    pub fn reasons(&self) -> Vec<String> {
        self.dead_letters().iter().map(|it| it["reason"].as_str().unwrap().into()).collect()
    }

    /// Starts a node, and waits until it is ready.
    #[track_caller]
    pub fn start(&self) -> Node<'_> {
        self.spawn(self.command(&["run", "weir.kdl"])).ready()
    }

    /// Starts a node. Its standard output goes to `weir.out` and its log to `weir.log`.
    pub fn spawn(&self, mut command: Command) -> Node<'_> {
        let child = command
            .stdout(self.open("weir.out", true))
            .stderr(self.open("weir.log", true))
            .spawn()
            .unwrap();
        Node { scratch: self, child }
    }
}

/// A running node, which is killed when this is dropped.
pub struct Node<'a> {
    scratch: &'a Scratch,
    pub child: Child,
}

impl Node<'_> {
    #[track_caller]
    pub fn ready(mut self) -> Self {
        until("the node to be ready", || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the node has ended");
            (self.scratch.weir(&["status"]).code == Some(0)).then_some(())
        });
        self
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.scratch.weir(&["status", "--json"]).exits(0)).unwrap()
    }

    /// The status of the stage with this id.
    #[track_caller]
    pub fn stage(&self, id: &str) -> Value {
        let status = self.status();
        let stage = status["stages"].as_array().unwrap().iter().find(|stage| stage["id"] == id);
        stage.unwrap_or_else(|| panic!("there is no stage {id}: {status:#}")).clone()
    }

    /// The status of a stage, once it passes the check.
    #[track_caller]
    pub fn await_stage(&self, id: &str, check: impl Fn(&Value) -> bool) -> Value {
        until(&format!("the stage {id}"), || Some(self.stage(id)).filter(&check))
    }

    /// The status of a stage, once its problem has these words.
    #[track_caller]
    pub fn await_problem(&self, id: &str, words: &str) -> Value {
        self.await_stage(id, has_problem(words))
    }

    /// The most memory that it has held.
    pub fn peak_mebibytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kibibytes = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next();
        kibibytes.unwrap().parse::<u64>().unwrap() >> 10
    }

    /// Where a source with `listen "127.0.0.1:0"` listens.
    #[track_caller]
    pub fn address(&self, id: &str) -> String {
        self.stage(id)["address"].as_str().unwrap().to_owned()
    }

    /// Sends SIGTERM, and returns how the node ended.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        until("the node to stop", || self.child.try_wait().unwrap())
    }

    /// Stops the node, which must go cleanly.
    #[track_caller]
    pub fn stop(mut self) {
        assert!(self.terminate().success());
    }

    /// `kill -9`.
    pub fn kill(self) {}
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- weir.log\n{}", self.scratch.read("weir.log"));
        }
    }
}
