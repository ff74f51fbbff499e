//! From messages to events and dead letters.

use super::Kafka;
use crate::Intake;
use crate::collector::{Collector, Stream, msgpack_failure};
use crate::shared_options::starred;
use std::borrow::Cow;
use std::fmt::Display;
use std::sync::Arc;
use weir_event::format::{Context, Unparsed};
use weir_event::forward::Message;
use weir_event::msgpack::{Bad, Extent, Scanner, Values};
use weir_event::record::{Token, token};
use weir_event::{Invalid, Label, Origin, Tag, Time, text};
use weir_store::Stage;
use weir_store::letters::Failure;

pub struct Decoder<'a> {
    source: &'a Kafka,
    stage: &'a Stage,
    collector: Collector,
    /// The present partition's events with the source's own tag, and its letters' label.
    own: Stream,
    label: Label,
    /// The tag that the latest messages carried, if they did.
    carried: Option<(String, Stream)>,
    /// The dead letters that are not text. Their tag is the topic.
    failures: Vec<Failure>,
    empty: u64,
    undecodable: u64,
}

/// `place` is `topic/partition`.
fn streams(source: &Kafka, stage: &Stage, place: String) -> (Stream, Label) {
    let topic = place.split('/').next().unwrap_or_default();
    let own = Stream::new(&starred(&source.tag, topic), &stage.id, place.clone());
    let origin = Origin { source: stage.id.clone(), place: place.clone() };
    (own, Label::new(Tag::lossy(topic), Arc::new(origin)))
}

impl<'a> Decoder<'a> {
    pub fn new(source: &'a Kafka, stage: &'a Stage) -> Decoder<'a> {
        let collector = Collector::new(source.parser.clone(), source.limits);
        let (own, label) = streams(source, stage, String::new());
        let (carried, failures, empty, undecodable) = Default::default();
        Decoder { source, stage, collector, own, label, carried, failures, empty, undecodable }
    }

    /// The messages that follow are from this `topic/partition`.
    pub fn turn_to(&mut self, place: String) {
        self.end();
        (self.own, self.label) = streams(self.source, self.stage, place);
    }

    /// Ends a run of events that have one stream.
    fn end(&mut self) {
        let allowed = self.source.allowed.as_ref();
        match self.carried.take() {
            None => self.collector.end(&self.own),
            Some((tag, stream))
                if allowed.is_some_and(|it| it.matches(&Tag::lossy(&tag)).is_empty()) =>
            {
                self.collector.reject(&stream, "the tag is not in allow-tags")
            }
            Some((_, stream)) => self.collector.end(&stream),
        }
    }

    /// Adds a message with its time. Returns about how many bytes that took.
    pub fn add(&mut self, value: &[u8], time: Time, offset: Option<i64>) -> usize {
        if value.is_empty() {
            self.empty += 1;
        } else if self.source.is_msgpack {
            return value.len() + self.msgpack(value, time, offset);
        } else {
            self.text(value, time, offset);
        }
        value.len()
    }

    fn whence(&self, offset: Option<i64>) -> String {
        let place = self.own.place();
        offset.map_or_else(|| place.into(), |offset| format!("{place}, offset {offset}"))
    }

    fn text(&mut self, value: &[u8], now: Time, offset: Option<i64>) {
        let text = text::lossy(value);
        let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        let result = match line.len() > self.source.limits.event_size {
            true => Err(Unparsed::Limit(Invalid::TooLarge)),
            false => {
                self.collector.line(&mut self.own, line, Context { now, fields: &[], peer: None })
            }
        };
        let is_text = matches!(text, Cow::Borrowed(_));
        match result {
            Ok(()) => self.undecodable += u64::from(!is_text),
            Err(error) if is_text || matches!(error, Unparsed::Limit(Invalid::TooLarge)) => {
                let whence = self.whence(offset);
                self.collector.unparsed(&self.own, &text, error, &whence)
            }
            Err(error) => self.refuse(value, error, offset),
        }
    }

    /// Returns the size of what had to be expanded.
    fn msgpack(&mut self, value: &[u8], now: Time, offset: Option<i64>) -> usize {
        let mut expanded = Vec::new();
        if Scanner::default().scan(value) != Extent::Whole(value.len()) {
            self.refuse(value, "the message is not one msgpack value", offset);
        } else if matches!(token(&mut &*value), Some(Token::Map(_))) {
            if self.carried.is_some() {
                self.end();
            }
            self.collector.value(&mut self.own, &mut Values::new(value), now);
        } else {
            let limit = self.source.limits.event_size;
            match Message::parse(value) {
                Err(refusal) => self.refuse(value, refusal, offset),
                Ok(message) => match message.events(&mut expanded, limit) {
                    Err(refusal) => self.refuse(value, refusal, offset),
                    Ok(mut events) => {
                        self.carry(&message.tag);
                        while let Some(result) = events.read(now, self.collector.builder()) {
                            let Err(bad) = result else { continue };
                            let failure = msgpack_failure(&self.label, bad, &self.whence(offset));
                            self.failures.push(failure);
                        }
                    }
                },
            }
        }
        expanded.len()
    }

    /// The events that follow have this tag.
    fn carry(&mut self, tag: &str) {
        if self.carried.as_ref().is_none_or(|(latest, _)| latest != tag) {
            self.end();
            let label = Label::new(Tag::lossy(tag), self.label.origin.clone());
            self.carried = Some((tag.into(), Stream::labelled(label)));
        }
    }

    /// Keeps a message's bytes as a dead letter.
    #[cold]
    fn refuse(&mut self, bytes: &[u8], why: impl Display, offset: Option<i64>) {
        let is_cut = bytes.len() > self.source.limits.event_size;
        let fault = if is_cut { Invalid::TooLarge } else { Invalid::Malformed }.into();
        let whence = self.whence(offset);
        let mut failure = msgpack_failure(&self.label, Bad { bytes, fault }, &whence);
        if !is_cut {
            failure.reason = format!("{why} ({whence})");
        }
        self.failures.push(failure);
    }

    /// Takes all that has been added, and counts it.
    pub fn take(&mut self) -> Intake {
        self.end();
        let stage = self.stage;
        stage.note("empty_messages", std::mem::take(&mut self.empty));
        if stage.note("undecodable_lines", std::mem::take(&mut self.undecodable)) {
            tracing::warn!(
                "{}: a message has bytes that are not UTF-8, which become U+FFFD",
                stage.id
            );
        }
        stage.counts.lock().events_in += self.failures.len() as u64;
        let mut intake = self.collector.take(stage);
        intake.failures.append(&mut self.failures);
        intake
    }
}
