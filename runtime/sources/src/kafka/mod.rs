//! Reads topics as a member of a consumer group.

mod decoder;
mod member;
mod notices;
mod positions;

use crate::{Context, Intake, Reader, Source, shared_options};
use decoder::Decoder;
use member::Task;
use positions::Positions;
use rdkafka::ClientConfig;
use rdkafka::consumer::BaseConsumer;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use weir_config::{Options, Result};
use weir_event::format::Parser;
use weir_event::{Batch, Limits, PatternSet, Value};
use weir_net::kafka::{check_topic, configure};
use weir_store::{Stage, Values};

/// The pause before a new client takes the place of one that cannot go on.
const RETRY: Duration = Duration::from_secs(1);

pub struct Kafka {
    config: ClientConfig,
    topics: Vec<String>,
    starts_at_end: bool,
    tag: String,
    is_msgpack: bool,
    allowed: Option<PatternSet>,
    parser: Parser,
    limits: Limits,
}

pub fn read(options: &mut Options, limits: Limits) -> Result<Source> {
    let topics = topics(options)?;
    let names = ["text", "json", "msgpack", "logfmt", "nginx", "apache", "syslog", "regex"];
    let name = options.choice("format", &names.map(|name| (name, name)))?.unwrap_or("text");
    let is_msgpack = name == "msgpack";
    // A bare map has its time where a JSON object has.
    let format = shared_options::named_format(if is_msgpack { "json" } else { name }, options)?.0;
    let time_key = shared_options::time_key(options, &format)?;
    let allowed = options.parse("allow-tags", |text| match is_msgpack {
        true => shared_options::allowed_tags(text),
        false => Err("only `format msgpack` carries tags".into()),
    })?;
    let starts = [("beginning", false), ("end", true)];
    Ok(Source::Reader(Arc::new(Kafka {
        topics,
        starts_at_end: options.choice("start", &starts)?.unwrap_or(false),
        tag: shared_options::tag(options, "kafka")?,
        is_msgpack,
        allowed,
        parser: Parser::new(format, time_key, shared_options::times(options)?),
        limits,
        config: client(options)?,
    })))
}

fn topics(options: &mut Options) -> Result<Vec<String>> {
    let mut topics = Vec::new();
    for node in options.all(&["topic"]) {
        for topic in node.texts()? {
            check_topic(topic).map_err(|error| node.place().error(error))?;
            if topics.iter().any(|earlier| earlier == topic) {
                return Err(node.place().error(format!("the topic `{topic}` is given twice")));
            }
            topics.push(topic.to_owned());
        }
    }
    if topics.is_empty() { Err(options.missing("topic")) } else { Ok(topics) }
}

fn client(options: &mut Options) -> Result<ClientConfig> {
    let group = options.required("group")?.parse(|name| match name {
        "" => Err("the group needs a name"),
        name => Ok(name.to_owned()),
    })?;
    let session = options.get("session-timeout")?.unwrap_or(Duration::from_secs(10)).as_millis();
    let (heartbeat, session) = ((session / 10).clamp(1, 3000).to_string(), session.to_string());
    let defaults = [
        ("session.timeout.ms", &*session),
        ("heartbeat.interval.ms", &heartbeat),
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("auto.commit.interval.ms", "250"),
        ("check.crcs", "true"),
        ("queued.max.messages.kbytes", "16384"),
        ("queued.min.messages", "30000"),
        ("fetch.queue.backoff.ms", "10"),
        ("topic.metadata.refresh.interval.ms", "10000"),
    ];
    let fixed = [
        ("group.id", &*group),
        ("enable.auto.offset.store", "false"),
        ("enable.auto.commit", "true"),
        ("enable.partition.eof", "false"),
        ("auto.offset.reset", "earliest"),
    ];
    let mut config = configure::<BaseConsumer>(options, &defaults, &fixed)?;
    config.set("statistics.interval.ms", "1000");
    Ok(config)
}

impl Reader for Kafka {
    fn start(
        self: Arc<Self>,
        context: Context,
        saved: Values,
        once: bool,
    ) -> anyhow::Result<mpsc::Receiver<Intake>> {
        let (intakes, receiver) = mpsc::channel(1);
        let mut positions = Positions::new(&saved, self.starts_at_end);
        // The sender lives until the group has been left, so the node waits for that too.
        let task = Task { source: self, context, intakes, once };
        std::thread::Builder::new().name("kafka".into()).spawn(move || {
            let (Context { stage, stop, .. }, topics) = (&task.context, &task.source.topics);
            // The client tells of a partition's end without naming its topic.
            for topics in topics.chunks(if once { 1 } else { topics.len() }) {
                while !stop.is_cancelled()
                    && let Err(error) = task.consume(topics, &mut positions)
                {
                    stage.set_problem(Some(format!("cannot read from Kafka: {error}")));
                    std::thread::sleep(RETRY);
                }
            }
        })?;
        Ok(receiver)
    }

    fn parse_again(&self, letters: &Batch, stage: &Stage) -> Intake {
        let mut decoder = Decoder::new(self, stage);
        decoder.turn_to(letters.label.origin.place.clone());
        for entry in letters.entries() {
            let bytes = match entry.record().fields().next().map(|field| field.value.value()) {
                Some(Value::Str(text)) => text.as_bytes(),
                Some(Value::Bin(bytes)) => bytes,
                _ => continue,
            };
            decoder.add(bytes, entry.time, None);
        }
        decoder.take()
    }
}
