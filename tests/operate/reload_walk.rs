//! A seeded walk through configurations, which are reloaded while numbered events flow.
//!
//! `WEIR_WALK_SEEDS=100..200` takes other walks. A seed fixes the edits, and not their timing.

use fastrand::Rng;
use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use weir_test_support::*;

const STEPS: usize = 30;
const MASK: usize = 0;
/// It never gets a version, so events wait at it until a reload takes it out.
const STUCK: usize = 6;
const QUEUES: [&str; 4] = ["", "queue disk", "queue memory", r#"queue { flush-interval "50ms" }"#];

#[derive(Clone)]
struct Filter {
    kind: usize,
    option: usize,
    name: usize,
}

/// Whatever its parts are, it masks each event and writes it to `out.jsonl`.
#[derive(Clone, Default)]
struct Setup {
    /// Those of the tail, of the listener, of the top level and of the block.
    filters: [Vec<Filter>; 4],
    tail: [usize; 2],
    syslog: [usize; 3],
    block: [usize; 2],
    output: [usize; 2],
    extra: [usize; 2],
    depth: usize,
}

impl Setup {
    fn new(rng: &mut Rng) -> Setup {
        let mut setup = Setup::default();
        setup.move_mask(rng);
        setup
    }

    fn move_mask(&mut self, rng: &mut Rng) {
        self.remove(MASK);
        for &level in rng.choice([&[0, 1][..], &[2], &[3]]).unwrap() {
            self.filters[level].push(Filter { kind: MASK, option: 0, name: 0 });
        }
    }

    fn edit(&mut self, rng: &mut Rng) {
        let filters = &mut self.filters[rng.usize(..4)];
        let (one, kind) = (rng.usize(..filters.len().max(1)), rng.usize(1..=STUCK));
        match rng.usize(..17) {
            0..3 if filters.iter().all(|it| it.kind != kind) => {
                filters.insert(rng.usize(..=filters.len()), Filter { kind, option: 0, name: 0 })
            }
            0..7 if filters.is_empty() => {}
            0..3 => filters.retain(|it| it.kind != kind),
            3 => rng.shuffle(filters),
            4 | 5 => filters[one].option += 1,
            6 => filters[one].name += 1,
            7 => self.tail[rng.usize(..2)] += 1,
            8 | 9 => self.syslog[rng.usize(..3)] = rng.usize(..4),
            10..13 => self.block[rng.usize(..2)] = rng.usize(..4),
            13 => self.output[rng.usize(..2)] = rng.usize(..4),
            14 => self.extra[rng.usize(..2)] = rng.usize(..4),
            15 => self.move_mask(rng),
            _ => self.depth = rng.usize(..2),
        }
    }

    fn is_stuck(&self) -> bool {
        self.filters.iter().flatten().any(|it| it.kind == STUCK)
    }

    fn remove(&mut self, kind: usize) {
        self.filters.iter_mut().for_each(|all| all.retain(|it| it.kind != kind));
    }

    fn next(&self, rng: &mut Rng) -> Setup {
        let mut next = self.clone();
        if rng.usize(..3) == 0 {
            next.remove(STUCK);
        }
        (0..rng.usize(1..7)).for_each(|_| next.edit(rng));
        // A queue that cannot drain keeps its id, or the reload would need `--force`.
        if self.is_stuck() || next.is_stuck() {
            (next.syslog[0], next.block[0]) = (self.syslog[0], self.block[0]);
        }
        next
    }

    fn chain(&self, level: usize) -> String {
        let line = |&Filter { kind, option, name }: &Filter| {
            let (module, options) = [
                ("mask", format!("kinds email; pattern \"secret{option}\"")),
                ("static", format!("fields {{ round {option} }}")),
                ("throttle", format!("limit {}", 1_000_000 + option)),
                ("\"./push_counter.wasm\"", format!("step {}", 1 + option)),
                ("(upload)edit initial=\"./push_one.wasm\"", String::new()),
                ("host", format!("field host{option}")),
                ("(upload)never", String::new()),
            ][kind]
                .clone();
            let id = [String::new(), format!("id=f{level}{kind}")][name % 2].clone();
            format!("filter {module} {id} {{ {options} }}\n")
        };
        self.filters[level].iter().map(line).collect()
    }

    fn text(&self) -> String {
        let [of_tail, of_syslog, top, of_block] = [0, 1, 2, 3].map(|level| self.chain(level));
        let ([file, poll], [sys, idle, intake]) = (self.tail, self.syslog);
        let (file, poll, intake) = (file % 3, 20 + poll, QUEUES[intake]);
        let head = match self.block[0] {
            3 => "tenant all match=\"in.**\" {\nlimits { when-full wait; cpu 2 }\n".to_owned(),
            id => {
                let pattern = ["in.**", "in.*.*", "in.{file,sys}.*"][id];
                format!("match \"{pattern}\" {{\n{}\n", QUEUES[self.block[1]])
            }
        };
        let (files, queue) = (10 + self.output[0], QUEUES[self.output[1]]);
        let extra = [
            "",
            "output discard",
            r#"output file id=extra { path "extra.jsonl" }"#,
            r#"output file { path "extra.jsonl" }"#,
        ][self.extra[0]];
        let tenant = match self.extra[1] {
            0 => String::new(),
            n => format!("tenant t{n} match=t {{ limits {{ when-full wait }}; output discard }}"),
        };
        format!(
            r#"limits {{ max-depth 10{} }}
            shutdown-timeout "10s"
            source tail {{ path "in.log"; tag "in.file.{file}"; poll-interval "{poll}ms"
                {of_tail} }}
            source syslog {{ listen "127.0.0.1:0"; tag "in.sys.{sys}"; idle-timeout "1{idle}h"
                {intake}
                {of_syslog} }}
            {top}
            {tenant}
            {head}{of_block}
                output file id=out {{ path "out.jsonl"; max-open-files {files}; {queue} }}
                {extra}
            }}"#,
            self.depth
        )
    }
}

/// Numbers the lines of the file, and those of each connection in turn.
#[derive(Default)]
struct Senders {
    connection: Option<(String, TcpStream)>,
    sent: BTreeMap<String, usize>,
}

impl Senders {
    fn lines(&mut self, name: &str) -> String {
        let sent = self.sent.entry(name.into()).or_default();
        *sent += 2;
        (*sent - 2..*sent).map(|n| format!("{name} {n} bob@example.com\n")).collect()
    }

    fn send(&mut self, scratch: &Scratch) {
        scratch.append("in.log", self.lines("file"));
        if let Some((name, mut stream)) = self.connection.take() {
            stream.write_all(self.lines(&name).as_bytes()).expect("the connection lasts");
            self.connection = Some((name, stream));
        }
    }

    fn connect(&mut self, node: &Node, name: String) {
        let status = node.status();
        let address = status["stages"].as_array().unwrap().iter().find_map(|it| it.get("address"));
        let stream = TcpStream::connect(address.unwrap().as_str().unwrap()).unwrap();
        stream.set_nodelay(true).unwrap();
        self.connection = Some((name, stream));
    }
}

/// The numbers in these records, by sender.
fn numbers_in(records: &[Value]) -> BTreeMap<String, Vec<usize>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        let words: Vec<_> = record["message"].as_str().unwrap().split(' ').collect();
        all.entry(words[0].to_owned()).or_default().push(words[1].parse().unwrap());
    }
    all
}

fn adds_up(stage: &Value) -> bool {
    let sum = |keys: &[&str]| keys.iter().map(|key| stage[key].as_u64().unwrap()).sum::<u64>();
    sum(&["in", "added"]) == sum(&["out", "dropped", "dead_letters", "held"])
}

/// Returns the node at the end of the walk, and the connections that `kill -9` has cut short.
fn wander<'a>(
    scratch: &'a Scratch,
    senders: &Mutex<Senders>,
    rng: &mut Rng,
) -> (Node<'a>, Vec<String>) {
    let (mut setup, mut cut) = (Setup::new(rng), Vec::new());
    scratch.write("weir.kdl", setup.text());
    let mut node = scratch.start();
    senders.lock().unwrap().connect(&node, "first".into());
    let reload = |text: String| {
        scratch.append("weir.log", format!("--- {text}\n"));
        scratch.write("weir.kdl", text);
        scratch.weir(&["reload"])
    };
    for step in 0..STEPS {
        match rng.usize(..16) {
            0 => {
                let fault = ["match {", r#"filter "./missing.wasm""#][rng.usize(..2)];
                reload(setup.next(rng).text() + "\n" + fault).fails("goes on with");
            }
            1 if setup.chain(2).contains("edit") => {
                let file = ["push_one.wasm", "push_counter.wasm"][rng.usize(..2)];
                scratch.weir(&["module", "push", "edit", file]).exits(0);
            }
            2 if !setup.is_stuck() => {
                let (name, _open) = senders.lock().unwrap().connection.take().unwrap();
                if rng.bool() || setup.text().contains("memory") {
                    scratch.append("weir.log", "--- SIGTERM\n");
                    node.stop();
                } else {
                    scratch.append("weir.log", "--- SIGKILL\n");
                    node.kill();
                    cut.push(name);
                }
                scratch.write("weir.kdl", setup.text());
                node = scratch.start();
                senders.lock().unwrap().connect(&node, format!("after{step}"));
            }
            _ => {
                let next = setup.next(rng);
                let ran = reload(next.text());
                if !ran.stderr.contains("ahead of the events that wait") {
                    ran.exits(0);
                    setup = next;
                }
            }
        }
    }
    setup.remove(STUCK);
    reload(setup.text()).exits(0);
    (node, cut)
}

fn walk(seed: u64) {
    println!("seed {seed}");
    let scratch = Scratch::new("");
    ["push_counter", "push_one"].iter().for_each(|name| scratch.add_guest(name));
    let senders = Mutex::new(Senders::default());
    let (mut node, cut, Senders { sent, connection: _open }) = std::thread::scope(|scope| {
        let (senders, scratch) = (&senders, &scratch);
        // The thread ends when `running` is dropped, also if the walk fails.
        let (running, is_over) = channel::<()>();
        let sending = scope.spawn(move || {
            let pause = Duration::from_millis(2);
            while is_over.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                senders.lock().unwrap().send(scratch);
            }
        });
        let (node, cut) = wander(scratch, senders, &mut Rng::with_seed(seed));
        drop(running);
        sending.join().unwrap();
        (node, cut, std::mem::take(&mut *senders.lock().unwrap()))
    });
    until("each sender's last event", || {
        let text = scratch.read("out.jsonl") + &json!(scratch.dead_letters()).to_string();
        let mut whole = sent.iter().filter(|(name, _)| !cut.contains(name));
        whole.all(|(name, count)| text.contains(&format!("\"{name} {} ", count - 1))).then_some(())
    });
    until("counters that add up", || {
        node.status()["stages"].as_array().unwrap().iter().all(adds_up).then_some(())
    });
    assert_eq!(node.status()["problems"], json!([]));
    // Only a tail that is renamed while its events wait at a stuck filter leaves any.
    let letters: Vec<_> = scratch.dead_letters().iter().map(|it| it["record"].clone()).collect();
    assert!(scratch.reasons().iter().all(|it| it.contains("a reload removed its way")));
    assert!(node.terminate().success());

    assert!(!scratch.read("out.jsonl").contains("bob@"), "an event has not been masked");
    let (mut written, mut dead) = (numbers_in(&scratch.records("out.jsonl")), numbers_in(&letters));
    for (name, count) in sent {
        let mut numbers = written.remove(&name).unwrap_or_default();
        let slip = numbers.windows(2).find(|pair| pair[0] >= pair[1]);
        assert_eq!(slip, None, "`{name}` is repeated or out of order");
        numbers.extend(dead.remove(&name).unwrap_or_default());
        numbers.sort();
        let slip = numbers.iter().enumerate().find(|(index, number)| index != *number);
        assert_eq!(slip, None, "`{name}` has a gap");
        assert!(numbers.len() == count || cut.contains(&name), "`{name}` has lost its end");
    }
}

#[test]
fn any_walk_through_configurations_delivers_each_event_once_in_order_and_masked() {
    let seeds = std::env::var("WEIR_WALK_SEEDS").unwrap_or("107..111".into());
    let (first, end) = seeds.split_once("..").unwrap();
    (first.parse().unwrap()..end.parse().unwrap()).for_each(walk);
}
