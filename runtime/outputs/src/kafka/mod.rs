//! Writes each event to Kafka as one message.

mod producer;

use crate::line::LineFormat;
use crate::{Context, Output, Settings};
use producer::{Message, Producer};
use rdkafka::ClientConfig;
use rdkafka::producer::BaseProducer;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use weir_config::{Options, Result};
use weir_event::record::Encode;
use weir_event::record::write::ARRAY;
use weir_event::{Batch, Destination, Entry, Template};
use weir_net::kafka::{check_topic, configure};
use weir_store::letters::{Failure, Kind};
use weir_store::{Chunk, Step};

#[derive(Clone)]
struct Kafka {
    config: ClientConfig,
    topic: Template,
    key: Option<Template>,
    encoding: Encoding,
    is_abandoned: Arc<AtomicBool>,
}

#[derive(Clone)]
enum Encoding {
    /// A format, and the one for records that have no `time`.
    Line(LineFormat, Option<LineFormat>),
    /// `[tag, time, record]`, which is Fluent Forward's message mode.
    Msgpack,
}

pub fn read(options: &mut Options) -> Result<Box<dyn Settings>> {
    let topic = options.required("topic")?.parse(|text| {
        let topic: Template = text.parse()?;
        let mut example = String::new();
        let event = ("tag", weir_event::Time::default());
        topic.clone().render(event, |_| None, Destination::Text, &mut example);
        check_topic(&example)?;
        Ok::<_, String>(topic)
    })?;
    let key = options.parse("key", |text| match text.parse::<Template>()? {
        key if key.literal().is_none() => Ok(key),
        _ => Err(format!("all events would have this one key. For a field, write \"%{{{text}}}\"")),
    })?;
    let formats = ["json", "text", "msgpack"].map(|name| (name, name));
    let encoding = match options.choice("format", &formats)? {
        Some("msgpack") => match options.all(&["time-key", "tag-key"]).first() {
            Some(node) => return Err(node.place().error("msgpack has the time and tag already")),
            None => Encoding::Msgpack,
        },
        name => {
            let format = LineFormat::with_keys(name == Some("text"), options)?;
            Encoding::Line(format.clone(), format.with_time())
        }
    };
    let codecs = ["lz4", "zstd", "gzip", "snappy", "none"].map(|name| (name, name));
    let codec = options.choice("compression", &codecs)?.unwrap_or("lz4");
    let defaults = [
        ("enable.idempotence", "true"),
        // The same key reaches the same partition as from Java's producer.
        ("partitioner", "murmur2_random"),
        ("linger.ms", "2"),
        // The brokers know their limit, and they measure after compression.
        ("message.max.bytes", "67108864"),
        ("topic.metadata.propagation.max.ms", "5000"),
    ];
    let fixed = [
        ("acks", "all"),
        ("request.required.acks", "all"),
        ("compression.codec", codec),
        ("compression.type", codec),
        // A message that timed out may have been stored, and sending it anew would repeat it.
        ("message.timeout.ms", "0"),
        ("delivery.timeout.ms", "0"),
        ("delivery.report.only.error", "false"),
        // One chunk of the queue is all that is ever in flight.
        ("queue.buffering.max.messages", "0"),
    ];
    let config = configure::<BaseProducer>(options, &defaults, &fixed)?;
    Ok(Box::new(Kafka { config, topic, key, encoding, is_abandoned: Arc::default() }))
}

impl Settings for Kafka {
    fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    fn open(&self, context: Context) -> anyhow::Result<Box<dyn Output>> {
        let producer = Producer::new(
            &self.config,
            &context.stage,
            self.topic.uses_fields(),
            &self.is_abandoned,
        )?;
        Ok(Box::new(Writer { kafka: self.clone(), producer, context }))
    }
}

impl Encoding {
    fn write(&self, tag: &str, entry: Entry, out: &mut Vec<u8>) {
        match self {
            Encoding::Line(plain, timed) => {
                let timed = timed.as_ref().filter(|_| entry.record().raw("time").is_none());
                timed.unwrap_or(plain).write(
                    tag,
                    entry.time,
                    &mut entry.raw_record().reader(),
                    out,
                );
                out.pop();
            }
            Encoding::Msgpack => {
                ARRAY.header(out, 3);
                tag.encode(out);
                // An entry is `[time, record]`, and that header is one byte.
                out.extend_from_slice(&entry.bytes()[1..]);
            }
        }
    }
}

struct Writer {
    kafka: Kafka,
    producer: Producer,
    context: Context,
}

impl Writer {
    /// Writes the topics and keys to `names` and the values to `values`, and returns their messages.
    fn encode<'a>(
        &mut self,
        batches: &[Batch],
        names: &'a mut String,
        values: &'a mut Vec<u8>,
    ) -> Vec<Message<'a>> {
        let Kafka { topic, key, encoding, .. } = &mut self.kafka;
        let (mut ends, mut missing) = (Vec::with_capacity(Batch::count(batches) as usize), 0);
        for batch in batches {
            let tag = &*batch.label.tag;
            for entry in batch.entries() {
                let mut render = |template: Option<&mut Template>| {
                    let field = |path: &_| entry.record().raw_at(path);
                    missing += template.map_or(0, |template| {
                        template.render((tag, entry.time), field, Destination::Text, names)
                    });
                    names.len()
                };
                encoding.write(tag, entry, values);
                ends.push((render(Some(&mut *topic)), render(key.as_mut()), values.len()));
            }
        }
        self.context.stage.note("missing_fields", missing);
        let (names, values, mut starts) = (&**names, &**values, (0, 0));
        let message = |(topic_end, key_end, value_end): (usize, usize, usize)| {
            let (name, value) = std::mem::replace(&mut starts, (key_end, value_end));
            Message {
                topic: &names[name..topic_end],
                key: key.is_some().then(|| &names[topic_end..key_end]),
                value: &values[value..value_end],
            }
        };
        ends.into_iter().map(message).collect()
    }
}

impl Output for Writer {
    fn write(&mut self, chunk: Chunk) -> anyhow::Result<()> {
        let size: usize = chunk.batches.iter().map(|batch| batch.bytes().len()).sum();
        let (mut names, mut values) = (String::new(), Vec::with_capacity(2 * size));
        let messages = self.encode(&chunk.batches, &mut names, &mut values);
        let mut refused = self.producer.deliver(&messages)?;

        let Context { stage, queue, .. } = &self.context;
        let mut step = Step::overtaking();
        stage.counts.lock().events_out += (messages.len() - refused.len()) as u64;
        step.acknowledge(queue, chunk.end);
        if refused.is_empty() {
            queue.store().submit(step);
            return Ok(());
        }
        let failure = |(index, events): (usize, Batch)| {
            Some(Failure { events, kind: Kind::Refused, reason: refused.remove(&index)? })
        };
        let events = chunk.batches.iter().flat_map(Batch::singles).enumerate();
        stage.fail_all(&events.filter_map(failure).collect::<Vec<_>>(), &mut step);
        // On a full disk, the next acknowledgement must not overtake these dead letters.
        tokio::runtime::Handle::current().block_on(queue.store().commit(step));
        Ok(())
    }
}
