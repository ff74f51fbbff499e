//! Sends messages until the brokers have taken or refused each one.

use anyhow::{Result, bail};
use parking_lot::{Condvar, Mutex};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use weir_event::text;
use weir_net::kafka::{Errors, check_topic};
use weir_store::Stage;

/// How long the brokers may be silent before that is a problem, and the pause between attempts.
const PATIENCE: Duration = Duration::from_secs(2);
/// A client keeps every topic that it has seen, and events can name any number.
const MOST_TOPICS: usize = 1000;

pub struct Message<'a> {
    pub topic: &'a str,
    pub key: Option<&'a str>,
    pub value: &'a [u8],
}

pub struct Producer {
    client: ThreadedProducer<Reports>,
    config: ClientConfig,
    stage: Arc<Stage>,
    /// Whether events name their topics, so that a wrong one is the event's fault.
    events_choose: bool,
    topics: HashSet<String>,
    is_abandoned: Arc<AtomicBool>,
}

struct Reports {
    errors: Errors,
    round: Mutex<Round>,
    ended: Condvar,
}

#[derive(Default)]
struct Round {
    awaited: usize,
    failed: Vec<(usize, Code)>,
}

impl Reports {
    fn add(&self, index: usize, error: Option<&KafkaError>) {
        let mut round = self.round.lock();
        let code = error.map(|error| error.rdkafka_error_code().unwrap_or(Code::Fail));
        round.failed.extend(code.map(|code| (index, code)));
        round.awaited -= 1;
        if round.awaited == 0 {
            self.ended.notify_one();
        }
    }
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.errors.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, index: usize) {
        self.add(index, result.as_ref().err().map(|(error, _)| error));
    }
}

impl Producer {
    pub fn new(
        config: &ClientConfig,
        stage: &Arc<Stage>,
        events_choose: bool,
        is_abandoned: &Arc<AtomicBool>,
    ) -> Result<Producer> {
        let (round, ended, topics) = Default::default();
        let reports = Reports { errors: Errors::new(&stage.id), round, ended };
        let client = config.create_with_context(reports)?;
        Ok(Producer {
            client,
            config: config.clone(),
            stage: stage.clone(),
            events_choose,
            topics,
            is_abandoned: is_abandoned.clone(),
        })
    }

    /// Waits for as long as it takes. Returns the reason for each message that will never be taken.
    ///
    /// It tries again itself, since a new start from the queue would repeat what has been stored.
    pub fn deliver(&mut self, messages: &[Message]) -> Result<HashMap<usize, String>> {
        if self.topics.len() > MOST_TOPICS {
            *self =
                Producer::new(&self.config, &self.stage, self.events_choose, &self.is_abandoned)?;
        }
        let (mut refused, mut all) = (HashMap::new(), Vec::with_capacity(messages.len()));
        let mut refuse = |index: usize, why: &dyn std::fmt::Display| {
            let topic = text::shortened(messages[index].topic, 256);
            refused.insert(index, format!("the topic `{topic}` does not take it: {why}"));
        };
        for (index, Message { topic, .. }) in messages.iter().enumerate() {
            if !self.topics.contains(*topic) {
                if let Err(why) = check_topic(topic) {
                    refuse(index, &why);
                    continue;
                }
                self.topics.insert((*topic).into());
            }
            all.push(index);
        }
        let mut groups = vec![all];
        while let Some(group) = groups.pop() {
            let (mut again, mut suspects, mut trouble) = (Vec::new(), Vec::new(), None);
            for (index, code) in self.send(messages, &group)? {
                match code {
                    // A broker refuses a whole batch for its size, which only halving can explain.
                    Code::MessageSizeTooLarge | Code::MessageBatchTooLarge if group.len() > 1 => {
                        suspects.push(index)
                    }
                    Code::InvalidDifferentRecord => again.push(index),
                    code if self.is_final(code) => refuse(index, &code),
                    code => {
                        trouble = Some(format!("the topic `{}`: {code}", messages[index].topic));
                        again.push(index);
                    }
                }
            }
            if let Some(trouble) = trouble {
                self.stage.set_problem(Some(format!("cannot write to {trouble}")));
                self.stage.note("retries", 1);
                std::thread::sleep(PATIENCE);
            }
            let later = suspects.split_off(suspects.len() / 2);
            groups.extend([later, suspects, again].into_iter().filter(|group| !group.is_empty()));
        }
        // Before the acknowledgement, at which `--once` may end and look for problems.
        self.stage.set_problem(None);
        Ok(refused)
    }

    fn is_final(&self, code: Code) -> bool {
        match code {
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord => true,
            Code::UnknownTopic
            | Code::UnknownTopicOrPartition
            | Code::InvalidTopic
            | Code::TopicAuthorizationFailed => self.events_choose,
            _ => false,
        }
    }

    /// Sends the messages with these indexes, and returns those that failed, in order.
    fn send(&self, messages: &[Message], indexes: &[usize]) -> Result<Vec<(usize, Code)>> {
        let reports = self.client.context();
        reports.round.lock().awaited = indexes.len();
        for &index in indexes {
            // A message's time is that of its sending. Brokers go by it when they delete old
            // messages, so the event's own time could have a backlog deleted unread.
            let Message { topic, key, value } = messages[index];
            let record = BaseRecord::<str, _, _>::with_opaque_to(topic, index).payload(value);
            if let Err((error, _)) = self.client.send(BaseRecord { key, ..record }) {
                reports.add(index, Some(&error));
            }
        }
        let mut round = reports.round.lock();
        while round.awaited > 0 {
            if reports.ended.wait_for(&mut round, PATIENCE).timed_out() {
                self.check()?;
                let cause = reports.errors.take().map(|why| format!("cannot reach Kafka: {why}"));
                let silence = || "the brokers have not confirmed what was sent".into();
                let problem = cause.or_else(|| self.stage.problem()).unwrap_or_else(silence);
                self.stage.set_problem(Some(problem));
            }
        }
        reports.errors.take();
        if !round.failed.is_empty() {
            self.check()?;
        }
        round.failed.sort_by_key(|(index, _)| *index);
        Ok(std::mem::take(&mut round.failed))
    }

    /// Fails if only a new client can go on.
    fn check(&self) -> Result<()> {
        if self.is_abandoned.load(Relaxed) {
            bail!("a reload has ended a write that Kafka has not confirmed");
        }
        match self.client.client().fatal_error() {
            Some((_, reason)) => bail!("cannot write to Kafka: {}", text::printable(&reason)),
            None => Ok(()),
        }
    }
}
