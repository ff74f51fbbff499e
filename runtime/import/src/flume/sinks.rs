//! Flume's sinks.

use super::kind;
use crate::kdl::{self, Node, Value, literal, node, output};
use crate::section::Section;

pub fn convert(section: &Section) -> Node {
    let kind = kind(section);
    section.needless(
        "batchSize sink.batchSize flumeBatchSize hdfs.batchSize hdfs.threadsPoolSize hdfs.rollTimerPoolSize hdfs.closeTries hdfs.retryInterval hdfs.minBlockReplicas hdfs.writeFormat kafka.flumeBatchSize kafka.producer.acks kafka.producer.linger.ms maxBytesToLog",
        "weir makes its own batches, writes whole events and retries for ever",
    );
    let output = match &*kind {
        "logger" | "loggersink" => Some(output("stdout").set("format", "json")),
        "null" | "nullsink" => Some(output("discard")),
        "hdfs" | "hdfseventsink" => Some(hdfs(section)),
        "file_roll" | "rollingfilesink" => Some(file(section)),
        "kafkasink" => kafka(section),
        _ => None,
    };
    output.unwrap_or_else(|| section.stand_in("output", &kind))
}

/// Flume's escapes are weir's, except that a dot in a header's name does not nest.
fn template(section: &Section, key: &str, text: &str) -> String {
    let header = regex::Regex::new(r"%%|%\{([^}]*)\}").expect("it is valid");
    let text = header.replace_all(text, |found: &regex::Captures| match found.get(1) {
        Some(name) => format!("%{{{}}}", kdl::key(name.as_str())),
        None => "%%".into(),
    });
    if text.parse::<weir_event::Template>().is_err() {
        section.omit(key, format!("`{key}` has an escape that weir lacks. For %[localhost], use `filter host` and %{{hostname}}"));
    }
    text.into_owned()
}

/// A setting in which 0 means never.
fn limit(section: &Section, key: &str, default: u64) -> Option<u64> {
    Some(section.number(key).unwrap_or(default)).filter(|limit| *limit > 0)
}

fn seconds(seconds: u64) -> Value {
    Value::seconds(seconds as f64)
}

fn hdfs(section: &Section) -> Node {
    if !section.text("hdfs.fileType").is_some_and(|own| own.eq_ignore_ascii_case("DataStream")) {
        section.omit("hdfs.fileType", "weir writes plain lines, as DataStream does: see that the files' readers can take that");
    }
    if section.text("serializer").is_some_and(|own| !own.eq_ignore_ascii_case("text")) {
        section.omit(
            "serializer",
            "weir writes the body, or with `format json` the headers too: choose one",
        );
    }
    if section.is_on("hdfs.useLocalTimeStamp") {
        section.note(
            "hdfs.useLocalTimeStamp",
            "paths go by the event's time, which `filter timestamp` sets to the clock's",
        );
    }
    let path = template(section, "hdfs.path", section.required("hdfs.path"));
    let path = if path.starts_with('/') { format!("hdfs://{path}") } else { path };
    let prefix = section.text("hdfs.filePrefix").unwrap_or("FlumeData");
    let unit = section.parsed("hdfs.roundUnit", "second, minute or hour", |unit| {
        let units = [("second", 1), ("minute", 60), ("hour", 3600)];
        units.into_iter().find(|(name, _)| unit.eq_ignore_ascii_case(name)).map(|(_, size)| size)
    });
    let step = section.number("hdfs.roundValue").unwrap_or(1).saturating_mul(unit.unwrap_or(1));
    let roll = node("roll")
        .maybe("age", limit(section, "hdfs.rollInterval", 30).map(seconds))
        .maybe("size", limit(section, "hdfs.rollSize", 1024).map(Value::bytes))
        .maybe("count", limit(section, "hdfs.rollCount", 10))
        .maybe("idle", limit(section, "hdfs.idleTimeout", 0).map(seconds));
    if roll.children.is_empty() {
        section.note("", "files are finished by weir's default `roll`, where Flume never would");
    }
    let timeout =
        limit(section, "hdfs.callTimeout", 0).map(|ms| Value::seconds(ms as f64 / 1000.0));
    output("hdfs")
        .set("path", path)
        .set("file-prefix", template(section, "hdfs.filePrefix", prefix))
        .maybe("file-suffix", section.text("hdfs.fileSuffix"))
        .maybe("in-use-prefix", section.text("hdfs.inUsePrefix"))
        .maybe("in-use-suffix", section.text("hdfs.inUseSuffix"))
        .set("format", "text")
        .set("time-zone", section.text("hdfs.timeZone").unwrap_or("local"))
        .maybe("round", section.is_on("hdfs.round").then(|| seconds(step)))
        .with(roll.filled().map(|roll| roll.note("with Flume's defaults, which make small files")))
        .maybe("max-open-files", limit(section, "hdfs.maxOpenFiles", 0))
        .maybe("timeout", timeout)
}

fn file(section: &Section) -> Node {
    let folder = section.required("sink.directory").trim_end_matches('/');
    let prefix = section.text("sink.pathManager.prefix").unwrap_or("flume");
    let extension = section.text("sink.pathManager.extension").unwrap_or("log");
    let age = limit(section, "sink.rollInterval", 30).map(seconds);
    output("file")
        .set("path", literal(&format!("{folder}/{prefix}.{extension}")))
        .set("format", "text")
        .with(node("roll").maybe("age", age).filled())
        .note("a rolled file has its number before the extension")
}

fn kafka(section: &Section) -> Option<Node> {
    let is_secure =
        section.text("kafka.producer.security.protocol").is_some_and(|own| own != "PLAINTEXT");
    if is_secure || section.is_on("useFlumeEventFormat") {
        section.omit("", "weir reads no Java key store and writes no Avro: write this as `output kafka` if it can do without");
        return None;
    }
    let topic = section.text("kafka.topic").unwrap_or("default-flume-topic");
    let kafka = output("kafka")
        .maybe("brokers", section.value("kafka.bootstrap.servers"))
        .set("topic", template(section, "kafka.topic", topic))
        .set("format", "text")
        .maybe("compression", section.text("kafka.producer.compression.type"));
    Some(kafka.note(
        "the headers `topic` and `key` count only if they are written here, as in `key \"%{key}\"`",
    ))
}
