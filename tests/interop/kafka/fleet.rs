//! The configurations of `conf/fleet`. `WEIR_FLEET_EVENTS` sets the number of events.

use super::broker::SHARED;
use super::{reader, repeats};
use std::ops::Range;
use weir_test_support::{Node, Scratch, Value, root};

fn member(name: &str) -> Scratch {
    let config = std::fs::read_to_string(root().join(format!("conf/fleet/{name}.kdl"))).unwrap();
    Scratch::new(&config.replace("127.0.0.1:9092", &SHARED.plain).replace("-logs", "-fleet"))
}

fn requests(numbers: Range<usize>) -> String {
    let line = |n| format!("{{\"n\":{n},\"remote_addr\":\"10.0.{}.7\",\"status\":200}}\n", n % 251);
    numbers.map(line).collect()
}

fn has_read(node: &Node) {
    node.await_stage("raw", |stage| stage["in"] != 0);
}

#[test]
fn no_event_is_missing_when_one_worker_is_killed_and_another_joins() {
    let count = std::env::var("WEIR_FLEET_EVENTS").map_or(60_000, |count| count.parse().unwrap());
    SHARED.create("raw-fleet", 12);
    SHARED.create("clean-fleet", 3);
    let (edge, workers) = (member("edge"), [(); 4].map(|()| member("worker")));
    workers.iter().for_each(|worker| worker.add_guest("redact"));
    let mut nodes: Vec<Node> = workers[..3].iter().map(Scratch::start).collect();
    SHARED.await_members("weir-workers", 3);

    let shipper = edge.start();
    edge.write("logs/access.jsonl", requests(0..count / 2));
    let victim = nodes.remove(0);
    victim.await_stage("clean", |stage| stage["out"].as_u64().unwrap() >= count as u64 / 20);
    victim.kill();
    nodes.push(workers[3].start());
    edge.append("logs/access.jsonl", requests(count / 2..count * 3 / 4));
    SHARED.await_members("weir-workers", 3);
    edge.append("logs/access.jsonl", requests(count * 3 / 4..count * 7 / 8));
    nodes.push(workers[0].start());
    SHARED.await_members("weir-workers", 4);
    edge.append("logs/access.jsonl", requests(count * 7 / 8..count));
    nodes.iter().for_each(has_read);

    shipper.await_stage("raw", |stage| stage["out"] == count);
    SHARED.await_committed("weir-workers", count);
    for node in &nodes {
        node.await_stage("clean", |stage| stage["in"] == stage["out"]);
    }
    let result = reader(&SHARED.plain, "clean-fleet", "format json");
    result.once().exits(0);
    let number = |line: &str| {
        let record: Value = line.parse().unwrap();
        let n = record["n"].as_u64().unwrap() as usize;
        assert_eq!(record["remote_addr"], format!("10.0.{}.0", n % 251));
        n
    };
    let repeats = repeats(result.read("out.jsonl").lines().map(number).collect(), count);
    println!("of {count} events, {} repeat", repeats.expect("some events are missing"));
}
