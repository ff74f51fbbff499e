//! What the client has to say besides messages. It is kept until the poll has returned.

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Statistics, TopicPartitionList};
use std::sync::Mutex;
use weir_net::kafka::Errors;

/// The group waits until this has been carried out.
pub enum Rebalance {
    Assign(TopicPartitionList),
    Revoke(TopicPartitionList),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    /// It has no connection to the group's coordinator.
    Alone,
    Joining,
    /// It has no connection to the leader of one of its partitions.
    Leaderless,
    Reading,
}

pub struct Notices {
    pub errors: Errors,
    pub rebalances: Mutex<Vec<Rebalance>>,
    /// Set once a second.
    pub health: Mutex<Option<Health>>,
}

impl ClientContext for Notices {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.errors.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.error(error, reason);
    }

    fn stats(&self, statistics: Statistics) {
        let is_up = |id| statistics.brokers.values().any(|it| it.nodeid == id && it.state == "UP");
        let mut partitions = statistics.topics.values().flat_map(|topic| topic.partitions.values());
        let health = match statistics.cgrp.as_ref().filter(|group| group.state == "up") {
            None => Health::Alone,
            Some(group) if group.join_state != "steady" => Health::Joining,
            Some(_) if partitions.any(|it| it.desired && !is_up(it.broker)) => Health::Leaderless,
            Some(_) => Health::Reading,
        };
        *self.health.lock().unwrap() = Some(health);
    }
}

impl ConsumerContext for Notices {
    fn rebalance(
        &self,
        _: &BaseConsumer<Self>,
        kind: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        self.rebalances.lock().unwrap().push(match kind {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => {
                Rebalance::Assign(partitions.clone())
            }
            _ => Rebalance::Revoke(partitions.clone()),
        });
    }
}
