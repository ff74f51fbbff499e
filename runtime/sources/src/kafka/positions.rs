//! Where to start in a partition.
//!
//! The group's offset decides, but it follows the node's commits by a moment. So each step also
//! saves its offsets, and a node that was killed in that moment goes on from those. That is safe
//! only if nobody has touched the group's offset since: another member, an operator who wants
//! messages again, or the deletion of the topic. A random mark, which goes with both offsets, tells.

use bytes::Bytes;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::time::Duration;
use weir_event::Time;
use weir_store::Values;

/// How long the group is kept waiting for an answer about offsets.
const PATIENCE: Duration = Duration::from_secs(10);

/// A topic and a number.
pub type Partition = (String, i32);

/// The order of the fields is the format.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Position {
    mark: String,
    /// The offset after the last message.
    next: i64,
}

/// How far one intake goes.
pub struct Progress(HashMap<Partition, Position>);

/// How far the node's commits go.
pub struct Positions {
    committed: HashMap<Partition, Position>,
    /// For `start end`, when the source started.
    since: Option<Time>,
}

impl Progress {
    /// The changes to the source's saved positions.
    pub fn changes(&self) -> Vec<(Bytes, Option<Bytes>)> {
        fn encode(value: &impl Serialize) -> Bytes {
            postcard::to_stdvec(value).expect("it is plain data").into()
        }
        self.0.iter().map(|(key, position)| (encode(key), Some(encode(position)))).collect()
    }

    /// The offsets for the group.
    fn offsets(&self) -> TopicPartitionList {
        let mut offsets = TopicPartitionList::new();
        for ((topic, number), Position { mark, next }) in &self.0 {
            let mut offset = offsets.add_partition(topic, *number);
            offset.set_offset(Offset::from_raw(*next)).expect("it has a raw form");
            offset.set_metadata(mark);
        }
        offsets
    }
}

impl Positions {
    pub fn new(saved: &Values, starts_at_end: bool) -> Positions {
        let decode = |(key, value): (&Bytes, &Bytes)| {
            Some((postcard::from_bytes(key).ok()?, postcard::from_bytes(value).ok()?))
        };
        let committed = saved.iter().filter_map(decode).collect();
        Positions { committed, since: starts_at_end.then(Time::now) }
    }

    /// The progress of runs of messages, each given by the offset after its last.
    pub fn progress(&self, runs: impl IntoIterator<Item = (Partition, i64)>) -> Progress {
        let position = |(partition, next)| {
            let position = self.committed.get(&partition).cloned().unwrap_or_default();
            (partition, Position { next, ..position })
        };
        Progress(runs.into_iter().map(position).collect())
    }

    /// Notes that the node has committed this, and returns the offsets for the group.
    pub fn advance(&mut self, progress: Progress) -> TopicPartitionList {
        let offsets = progress.offsets();
        for (partition, new) in progress.0 {
            if let Some(old) = self.committed.get_mut(&partition).filter(|it| it.mark == new.mark) {
                *old = new;
            }
        }
        offsets
    }

    /// For partitions that have just been assigned, the starts that are not the group's offsets.
    pub fn starts<C: ConsumerContext>(
        &mut self,
        consumer: &BaseConsumer<C>,
        partitions: &TopicPartitionList,
    ) -> KafkaResult<TopicPartitionList> {
        let (mut starts, mut unread) = (Vec::new(), TopicPartitionList::new());
        if partitions.count() == 0 {
            return Ok(unread);
        }
        for group in consumer.committed_offsets(partitions.clone(), PATIENCE)?.elements() {
            group.error()?;
            let partition = (group.topic().to_owned(), group.partition());
            let own = self.committed.entry(partition.clone()).or_default();
            match group.offset() {
                Offset::Offset(next) if !own.mark.is_empty() && own.mark == group.metadata() => {
                    starts.extend((own.next > next).then_some((partition, own.next)));
                    continue;
                }
                Offset::Offset(_) => {}
                _ => _ = unread.add_partition(group.topic(), group.partition()),
            }
            *own = Position { mark: weir_net::random_text::<12>(), next: 0 };
        }
        if let Some(since) = self.since.filter(|_| unread.count() > 0) {
            starts.extend(first_since(consumer, &unread, since)?);
        }
        Ok(self.progress(starts).offsets())
    }
}

/// Each partition's first message since that time, or else its end. The end alone would skip what
/// came while the group was forming, and the start of a partition that is added later.
fn first_since<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &TopicPartitionList,
    since: Time,
) -> KafkaResult<HashMap<Partition, i64>> {
    let mut starts = HashMap::new();
    for time in [Offset::End, Offset::Offset(since.millis() as i64)] {
        let mut times = partitions.clone();
        times.set_all_offsets(time)?;
        for found in consumer.offsets_for_times(times, PATIENCE)?.elements() {
            found.error()?;
            if let Offset::Offset(offset) = found.offset() {
                starts.insert((found.topic().to_owned(), found.partition()), offset);
            }
        }
    }
    Ok(starts)
}
