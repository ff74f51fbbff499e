//! One membership of a consumer group, from joining to leaving.
//!
//! The client commits the offsets that it has been told to store, and it is told of one only when
//! the receipt for all that comes before has arrived.

use super::Kafka;
use super::decoder::Decoder;
use super::notices::{Health, Notices, Rebalance};
use super::positions::{Partition, Positions, Progress};
use crate::{Context, Intake};
use anyhow::{Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, TopicPartitionList};
use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, oneshot};
use weir_event::Time;
use weir_net::kafka::Errors;

const STEP_SIZE: usize = 256 << 10;
/// What a message counts for, on top of its value.
const OVERHEAD: usize = 32;
/// How long a poll waits: with nothing else to do, and while the node works on an intake.
const IDLE: Duration = Duration::from_millis(100);
const BRIEF: Duration = Duration::from_millis(2);
/// Pausing throws away what has been fetched, so a node that is merely slow is waited for.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
/// How long the group is kept waiting for the node's commits.
const PATIENCE: Duration = Duration::from_secs(10);
/// The seconds without a connection, and without an error, that make a problem.
const SILENCE: u32 = 10;

/// What all of a source's memberships have in common.
pub struct Task {
    pub source: std::sync::Arc<Kafka>,
    pub context: Context,
    pub intakes: mpsc::Sender<Intake>,
    pub once: bool,
}

struct Member<'a> {
    task: &'a Task,
    consumer: &'a BaseConsumer<Notices>,
    positions: &'a mut Positions,
    decoder: Decoder<'a>,
    /// The size of what the decoder holds, and the offset after each run of one partition.
    size: usize,
    runs: Vec<(Partition, i64)>,
    /// The intakes that are not committed yet, oldest first.
    receipts: VecDeque<(oneshot::Receiver<()>, Progress)>,
    is_paused: bool,
    /// Whether the group's last word was an assignment, and the partitions not yet read to the end.
    is_assigned: bool,
    unfinished: HashSet<i32>,
    /// The latest error that may still hold, and whether one since the last report stopped reading.
    error: Option<String>,
    has_failed: bool,
    silent_seconds: u32,
}

impl Task {
    /// Reads the topics until the stop, or for `once` the one topic to its end.
    pub fn consume(&self, topics: &[String], positions: &mut Positions) -> Result<()> {
        let (rebalances, health) = Default::default();
        let notices = Notices { errors: Errors::new(&self.context.stage.id), rebalances, health };
        let mut config = self.source.config.clone();
        config.set("enable.partition.eof", self.once.to_string());
        let consumer: BaseConsumer<Notices> = config.create_with_context(notices)?;
        consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
        let mut member = Member {
            task: self,
            consumer: &consumer,
            positions,
            decoder: Decoder::new(&self.source, &self.context.stage),
            size: 0,
            runs: Vec::new(),
            receipts: VecDeque::new(),
            is_paused: false,
            is_assigned: false,
            unfinished: HashSet::new(),
            error: None,
            has_failed: false,
            silent_seconds: 0,
        };
        let result = member.read();
        member.leave();
        result
    }
}

impl Member<'_> {
    fn read(&mut self) -> Result<()> {
        let stop = &self.task.context.stop;
        while !stop.is_cancelled() {
            self.gather()?;
            // A member that stops polling holds up the rebalances of its whole group.
            let is_full = self.size >= STEP_SIZE;
            let patience = if is_full && !self.is_paused { PAUSE_AFTER } else { Duration::ZERO };
            let is_blocked = !self.wait(patience, Self::hand_over) && is_full;
            if is_blocked != self.is_paused {
                self.set_paused(is_blocked, &self.consumer.assignment()?)?;
                self.is_paused = is_blocked;
            }
            self.rebalance()?;
            self.report();
            if self.task.once && self.is_assigned && self.unfinished.is_empty() {
                self.task.context.stage.set_problem(None);
                self.wait(Duration::MAX, |member| stop.is_cancelled() || member.settle());
                break;
            }
        }
        Ok(())
    }

    /// Takes what the client has, up to a step's worth.
    fn gather(&mut self) -> Result<()> {
        let is_idle = self.is_paused || self.size == 0 && self.receipts.is_empty();
        let mut timeout = if is_idle { IDLE } else { BRIEF };
        while self.size < STEP_SIZE || self.is_paused {
            match self.consumer.poll(std::mem::take(&mut timeout)) {
                None => break,
                Some(Ok(message)) => self.add(&message),
                Some(Err(KafkaError::PartitionEOF(number))) => _ = self.unfinished.remove(&number),
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    bail!(self.consumer.context().errors.take().unwrap_or(error.to_string()))
                }
                Some(Err(error)) => {
                    self.has_failed |= !is_of_a_connection(&error);
                    break;
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, message: &BorrowedMessage) {
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        match self.runs.last_mut() {
            Some((last, next)) if last.1 == partition && last.0 == topic => *next = offset + 1,
            _ => {
                self.runs.push(((topic.into(), partition), offset + 1));
                self.decoder.turn_to(format!("{topic}/{partition}"));
            }
        }
        let millis = message.timestamp().to_millis().and_then(|millis| millis.try_into().ok());
        let time = millis.and_then(Time::from_millis).unwrap_or_else(Time::now);
        let value = message.payload().unwrap_or_default();
        self.size += OVERHEAD + self.decoder.add(value, time, Some(offset));
    }

    /// Gives the node what has been gathered, if it has room. Says whether nothing is left.
    fn hand_over(&mut self) -> bool {
        if self.size > 0
            && let Ok(room) = self.task.intakes.try_reserve()
        {
            let (receipt, committed) = oneshot::channel();
            let progress = self.positions.progress(self.runs.drain(..));
            let (positions, receipt) = (progress.changes(), Some(receipt));
            room.send(Intake { positions, receipt, ..self.decoder.take() });
            self.receipts.push_back((committed, progress));
            self.size = 0;
        }
        self.size == 0
    }

    /// Says whether all that has been gathered is committed.
    fn settle(&mut self) -> bool {
        self.hand_over() && self.receipts.is_empty()
    }

    /// Waits for a while until `is_done`, and stores the offsets that are safe meanwhile.
    fn wait(&mut self, patience: Duration, mut is_done: impl FnMut(&mut Self) -> bool) -> bool {
        let start = Instant::now();
        loop {
            while let Some((_, progress)) =
                self.receipts.pop_front_if(|(receipt, _)| receipt.try_recv().is_ok())
            {
                // It fails only for a partition that has been taken away, and is read again there.
                let _ = self.consumer.store_offsets(&self.positions.advance(progress));
            }
            let is_done = is_done(self);
            if is_done || start.elapsed() >= patience {
                return is_done;
            }
            std::thread::sleep((start.elapsed() / 10).clamp(BRIEF / 4, IDLE));
        }
    }

    fn set_paused(&self, paused: bool, partitions: &TopicPartitionList) -> KafkaResult<()> {
        if paused { self.consumer.pause(partitions) } else { self.consumer.resume(partitions) }
    }

    /// Carries out what the group has decided.
    fn rebalance(&mut self) -> KafkaResult<()> {
        let rebalances = std::mem::take(&mut *self.consumer.context().rebalances.lock().unwrap());
        for rebalance in rebalances {
            let is_eager = matches!(self.consumer.rebalance_protocol(), RebalanceProtocol::Eager);
            match rebalance {
                Rebalance::Assign(partitions) => self.assign(partitions, is_eager)?,
                Rebalance::Revoke(partitions) => self.revoke(&partitions, is_eager)?,
            }
            let count = self.consumer.assignment()?.count();
            if self.is_assigned && !self.task.once {
                tracing::info!("{}: partitions assigned: {count}", self.task.context.stage.id);
            }
        }
        Ok(())
    }

    fn assign(&mut self, mut partitions: TopicPartitionList, is_eager: bool) -> KafkaResult<()> {
        let starts = self.positions.starts(self.consumer, &partitions);
        // The group needs an answer in any case. Nothing is read before an error ends the member.
        for start in starts.iter().flat_map(TopicPartitionList::elements) {
            partitions.set_partition_offset(start.topic(), start.partition(), start.offset())?;
        }
        match is_eager {
            true => self.consumer.assign(&partitions)?,
            false => self.consumer.incremental_assign(&partitions)?,
        }
        // The group must learn of them even if no message follows.
        let _ = self.consumer.store_offsets(&starts?);
        self.is_assigned = true;
        self.unfinished.extend(partitions.elements().iter().map(|it| it.partition()));
        if self.is_paused { self.set_paused(true, &partitions) } else { Ok(()) }
    }

    fn revoke(&mut self, partitions: &TopicPartitionList, is_eager: bool) -> KafkaResult<()> {
        // The client commits as it lets go, so the next owner repeats nothing that is settled.
        self.wait(PATIENCE, Self::settle);
        self.is_assigned = false;
        partitions.elements().iter().for_each(|it| _ = self.unfinished.remove(&it.partition()));
        // A pause would still be there when the partition comes back.
        let resumed = if self.is_paused { self.set_paused(false, partitions) } else { Ok(()) };
        match is_eager {
            true => self.consumer.unassign(),
            false => self.consumer.incremental_unassign(partitions),
        }
        .and(resumed)
    }

    /// Keeps the stage's problem true.
    fn report(&mut self) {
        let notices = self.consumer.context();
        let Some(health) = notices.health.lock().unwrap().take() else { return };
        let is_well = health == Health::Reading || self.is_paused && health == Health::Leaderless;
        self.error = notices.errors.take().or(self.error.take());
        self.silent_seconds =
            if is_well || health == Health::Joining { 0 } else { self.silent_seconds + 1 };
        if !std::mem::take(&mut self.has_failed) && is_well {
            self.error = None;
        }
        let silence = (self.silent_seconds >= SILENCE).then_some(match health {
            Health::Leaderless => "the leader of a partition does not answer",
            _ => "the group's coordinator does not answer",
        });
        let cause = self.error.as_deref().or(silence);
        if cause.is_some() || is_well {
            let problem = cause.map(|cause| format!("cannot read from Kafka: {cause}"));
            self.task.context.stage.set_problem(problem);
        }
    }

    /// Commits what the node has taken, and leaves the group. The rest is read again.
    fn leave(&mut self) {
        self.size = 0;
        self.wait(PATIENCE, Self::settle);
        if self.consumer.close_queue().is_ok() {
            while !self.consumer.closed() {
                let _ = self.rebalance();
                self.consumer.poll(5 * BRIEF);
            }
        }
    }
}

/// Whether an error is about one broker, which the client may be able to do without.
fn is_of_a_connection(error: &KafkaError) -> bool {
    use rdkafka::error::RDKafkaErrorCode::*;
    matches!(
        error.rdkafka_error_code(),
        Some(BrokerTransportFailure | AllBrokersDown | Resolve | OperationTimedOut)
    )
}
