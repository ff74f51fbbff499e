use super::broker::{Broker, SHARED};
use super::{await_all, await_count, numbered, numbers, reader, repeats, writer};
use weir_test_support::until;

const COUNT: usize = 60_000;

fn third(index: usize) -> String {
    numbered(index * COUNT / 3..(index + 1) * COUNT / 3).collect()
}

#[test]
fn a_broker_that_dies_or_stops_mid_stream_costs_nothing_and_the_backlog_drains() {
    let mut broker = Broker::new();
    broker.create("stream", 3);
    let edge = writer(&broker.plain, "stream", "");
    let worker = reader(&broker.plain, "stream", "format json");
    edge.write("in.jsonl", third(0));
    let (sending, reading) = (edge.start(), worker.start());
    await_count(&reading, "in", 1);
    edge.append("in.jsonl", third(1));
    await_count(&sending, "in", COUNT / 3 + 1);
    broker.kill();
    edge.append("in.jsonl", third(2));
    sending.await_problem("kafka", "cannot reach Kafka");
    reading.await_problem("kafka", "cannot read from Kafka");

    // A run that has to end says so, and keeps its events.
    let batch = writer(&broker.plain, "stream", "");
    batch.write("in.jsonl", numbered(COUNT..COUNT + 10).collect::<String>());
    std::thread::scope(|scope| {
        let address = &broker.plain;
        scope.spawn(move || reader(address, "stream", "").once().fails("Connection refused"));
        batch.once().fails("Connection refused");
    });

    broker.start();
    await_count(&sending, "out", COUNT);
    batch.once().exits(0);

    let total = COUNT * 3 / 2;
    edge.append("in.jsonl", numbered(COUNT + 10..total - 100).collect::<String>());
    broker.stop();
    edge.append("in.jsonl", numbered(total - 100..total).collect::<String>());
    broker.start();
    await_count(&sending, "out", total - 10);
    assert_eq!(repeats(numbers(&broker.records("stream")), total), Some(0));
    println!("{} events were read twice", await_all(&[&worker], total));
    for node in [sending, reading] {
        node.await_stage("kafka", |stage| stage["problem"].is_null());
    }
}

#[test]
fn a_killed_reader_repeats_nothing_of_its_own_unless_the_group_is_rewound() {
    SHARED.create("marked", 2);
    SHARED.produce("marked", numbered(0..100));
    let options =
        r#"format json; session-timeout "6s"; properties { "auto.commit.interval.ms" 0; }"#;
    // This node commits offsets only as it leaves the group.
    let worker = reader(&SHARED.plain, "marked", options);
    worker.once().exits(0);
    SHARED.produce("marked", numbered(100..200));
    let node = worker.start();
    await_all(&[&worker], 200);
    node.kill();
    assert_eq!(SHARED.offsets("marked"), [50, 50]);

    let node = worker.start();
    SHARED.produce("marked", numbered(200..300));
    assert_eq!(await_all(&[&worker], 300), 0);
    node.stop();
    SHARED.rewind("marked");
    worker.once().exits(0);
    assert_eq!(await_all(&[&worker], 300), 300);
}

#[test]
fn killing_the_writer_or_the_reader_loses_nothing() {
    SHARED.create("killed", 3);
    let edge = writer(&SHARED.plain, "killed", "");
    let worker = reader(&SHARED.plain, "killed", r#"format json; session-timeout "6s""#);
    for index in 0..3 {
        let (sending, reading) = (edge.start(), worker.start());
        SHARED.await_members("killed", 1);
        let written = worker.read("out.jsonl").len();
        edge.append("in.jsonl", third(index));
        until("some events", || (worker.read("out.jsonl").len() > written).then_some(()));
        sending.kill();
        reading.kill();
    }
    let _nodes = (edge.start(), worker.start());
    println!("{} events repeat", await_all(&[&worker], COUNT));
}
