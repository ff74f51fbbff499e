use super::broker::certify;
use super::{reader, writer};

/// `check` connects to nothing.
const NOBODY: &str = "127.0.0.1:1";

#[test]
fn check_names_each_mistake() {
    let both = [
        (r#"properties { "lnger.ms" 5; }"#, "No such configuration property"),
        (r#"properties { "linger.ms" soon; }"#, "Invalid value"),
        (r#"properties { "client.id" a; "client.id" b; }"#, "given twice"),
        (r#"properties { "security.protocol" ssl; }"#, "weir sets `security.protocol`"),
        ("sasl { username weir; }", "`password` is needed"),
        (r#"tls { cert "client.pem"; }"#, "`key` is needed"),
        (r#"tls { ca "client.key"; }"#, "no PEM certificate"),
        (r#"tls { cert "client.pem"; key "broker.key"; }"#, "mismatch"),
    ];
    let outputs = [
        ("key host", r#"write "%{host}""#),
        ("format msgpack; time-key t", "has the time and tag already"),
        (r#"properties { "topic.acks" 0; }"#, "weir sets `topic.acks`"),
        (r#"properties { "max.in.flight" 9; }"#, "max.in.flight"),
    ];
    let sources = [
        ("format cri", "unknown format"),
        ("time-key t", "no field to take the time from"),
        (r#"properties { "enable.auto.offset.store" #true; }"#, "weir sets"),
    ];
    let writers =
        both.iter().chain(&outputs).map(|(more, words)| (writer(NOBODY, "t", more), *words));
    let readers =
        both.iter().chain(&sources).map(|(more, words)| (reader(NOBODY, "t", more), *words));
    let others = [
        (writer("127.0.0.1", "t", ""), "a host and a port"),
        (writer("kafka://127.0.0.1:1", "t", ""), "a host and a port"),
        (writer(NOBODY, "my logs", ""), "a topic's name is"),
        (reader(NOBODY, "a+b", ""), "a topic's name is"),
    ];
    for (scratch, words) in writers.chain(readers).chain(others) {
        certify(&scratch);
        scratch.weir(&["check", "weir.kdl"]).fails(words);
    }
}
