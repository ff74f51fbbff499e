//! The admin API, tokens, uploaded modules and tenants.

mod access;
mod api;
mod probation;
mod refusals;
mod swaps;
mod tenants;
mod versions;

use std::io::Read;
use std::process::{Child, Stdio};
use weir_test_support::*;

/// The id of the filter in [`pipeline`].
const FILTER: &str = "app/edit";

/// From `in.log` to `out.jsonl` through `(upload)edit`, with more for that node and for the file.
fn pipeline(filter: &str, more: &str) -> String {
    format!(
        r#"{more}
        source tail {{ path "in.log"; tag app }}
        match app {{
            filter (upload)edit {filter}
            output file {{ path "out.jsonl" }}
        }}"#
    )
}

/// A folder with all the guests of these tests.
fn folder(config: &str) -> Scratch {
    let scratch = Scratch::new(config);
    for name in ["push_one", "push_two", "push_picky", "push_counter", "tenant_rogue"] {
        scratch.add_guest(name);
    }
    scratch
}

trait Shell {
    /// Runs `weir` with arguments that have spaces only between them.
    fn run(&self, line: &str) -> Ran;
    fn run_with(&self, token: &str, line: &str) -> Ran;
    fn background(&self, token: &str, line: &str) -> Background;
    fn table(&self, line: &str) -> Vec<Value>;
    fn token(&self, options: &str) -> String;
    /// Pushes `FILE.wasm`, and options, as `edit`.
    fn push(&self, rest: &str) -> Ran;
    fn digest(&self, file: &str) -> String;
    /// The digest of the current version of the first module.
    fn current(&self) -> Value;
    /// Sends one event through [`pipeline`], and returns what becomes of it.
    fn pass(&self, message: &str) -> Value;
    /// Copies a module, with a custom section of that many bytes to give it another digest.
    fn pad(&self, from: &str, to: &str, size: usize);
    /// The status and the body of an answer to the real `curl`.
    fn curl(&self, arguments: &[&str]) -> (u16, String);
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

impl Shell for Scratch {
    fn run(&self, line: &str) -> Ran {
        self.weir(&words(line))
    }

    fn run_with(&self, token: &str, line: &str) -> Ran {
        Ran::of(self.command(&words(line)).env("WEIR_TOKEN", token))
    }

    fn background(&self, token: &str, line: &str) -> Background {
        let out = std::fs::File::create(self.path("background.out")).unwrap();
        let mut command = self.command(&words(line));
        command.env("WEIR_TOKEN", token).stdout(out).stderr(Stdio::piped());
        Background(command.spawn().unwrap())
    }

    #[track_caller]
    fn table(&self, line: &str) -> Vec<Value> {
        json_lines(&self.run(&format!("{line} --json")).exits(0))
    }

    #[track_caller]
    fn token(&self, options: &str) -> String {
        self.run(&format!("token create {options}")).exits(0).strip_suffix('\n').unwrap().into()
    }

    fn push(&self, rest: &str) -> Ran {
        self.run(&format!("module push edit {rest}"))
    }

    fn digest(&self, file: &str) -> String {
        Ran::of(self.program("sha256sum").arg(file)).exits(0)[..64].into()
    }

    #[track_caller]
    fn current(&self) -> Value {
        self.table("module list")[0]["digest"].clone()
    }

    #[track_caller]
    fn pass(&self, message: &str) -> Value {
        let before = self.lines("out.jsonl").len();
        self.append("in.log", format!("{message}\n"));
        let record = self.await_records("out.jsonl", before + 1).remove(before);
        assert_eq!(record["message"], message);
        record
    }

    fn pad(&self, from: &str, to: &str, size: usize) {
        let mut bytes = std::fs::read(self.path(from)).unwrap();
        let len = size + 2;
        // The section's id, its length as a LEB128 of five bytes, and its name.
        bytes.push(0);
        bytes.extend((0..5).map(|at| (len >> (7 * at)) as u8 & 0x7f | u8::from(at < 4) << 7));
        bytes.extend(b"\x01x");
        bytes.resize(bytes.len() + size, 0);
        self.write(to, bytes);
    }

    #[track_caller]
    fn curl(&self, arguments: &[&str]) -> (u16, String) {
        let mut curl = self.program("curl");
        curl.args(["-q", "-sS", "--noproxy", "*", "-m", "90", "-w", "\n%{http_code}"]);
        let answer = Ran::of(curl.args(arguments)).exits(0);
        let (body, status) = answer.rsplit_once('\n').unwrap();
        (status.parse().unwrap(), body.into())
    }
}

/// A command that is killed when this is dropped. It prints to `background.out`.
struct Background(Child);

impl Background {
    #[track_caller]
    fn ended(mut self) -> Ran {
        let status = until("the command to end", || self.0.try_wait().unwrap());
        let mut stderr = String::new();
        self.0.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        Ran { code: status.code(), stdout: String::new(), stderr }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn admin_address(node: &Node) -> String {
    node.status()["admin_address"].as_str().unwrap().into()
}

fn column(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// What a node takes of the machine.
#[derive(Debug)]
struct Footprint {
    anonymous_kib: usize,
    mappings: usize,
    descriptors: usize,
    threads: usize,
}

impl Footprint {
    fn of(node: &Node) -> Footprint {
        let path = |name| format!("/proc/{}/{name}", node.child.id());
        let read = |name| std::fs::read_to_string(path(name)).unwrap();
        let status = read("status");
        let field = |name| words(status.split_once(name).unwrap().1)[0].parse().unwrap();
        Footprint {
            anonymous_kib: field("RssAnon:"),
            mappings: read("maps").lines().count(),
            descriptors: std::fs::read_dir(path("fd")).unwrap().count(),
            threads: field("Threads:"),
        }
    }
}
