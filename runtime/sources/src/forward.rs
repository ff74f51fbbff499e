//! Fluent's Forward protocol. A message is acknowledged once its events would survive a crash.

use crate::collector::{Collector, Stream};
use crate::door::Unread;
use crate::listener::{self, Input, PATIENCE, Peer, Receipt, Server, Socket, Tagger, Tags};
use crate::{Context, Listener, Source};
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::timeout;
use weir_config::Options;
use weir_event::format::{Format, Parser};
use weir_event::forward::handshake::{self, Secrets};
use weir_event::forward::{self, Framer, Message, Refusal};
use weir_event::time::TimeReader;
use weir_event::{Limits, Tag, Time};
use weir_store::Queue;

/// How many reads' acknowledgements may await their commit on one connection.
const UNANSWERED: usize = 32;

struct Forward {
    listener: listener::Settings,
    tags: Tags,
    secrets: Option<Secrets>,
    limits: Limits,
    max_message_size: usize,
}

pub fn read(options: &mut Options, limits: Limits) -> weir_config::Result<Source> {
    Ok(Source::Listener(Arc::new(Forward {
        listener: listener::Settings::read(options)?,
        tags: Tags::read(options)?,
        secrets: weir_net::forward_secrets(options, "weir-source")?,
        limits,
        max_message_size: listener::size_option(options, "max-message-size")?,
    })))
}

impl Listener for Forward {
    fn start(self: Arc<Self>, context: Context, intake: Queue) -> anyhow::Result<SocketAddr> {
        Server::new(&self.listener, context, intake)
            .listen(move |peer, socket| receive(self.clone(), peer, socket))
    }
}

type Reading<'a> = Input<'a, ReadHalf<Socket>>;
/// Acknowledgements, and what must be safe before they are sent.
type Answers = (Receipt, Vec<u8>);

async fn receive(source: Arc<Forward>, mut peer: Peer, socket: Socket) {
    let unread = peer.unread.take();
    let (reader, mut writer) = tokio::io::split(socket);
    let mut input = Input::new(&peer, reader, false);
    if let Some(unread) = unread {
        input.buffer = unread.bytes;
    } else if let Some(secrets) = &source.secrets {
        let greeted = timeout(PATIENCE, greet(secrets, &mut input, &mut writer)).await;
        if let Err(reason) = greeted.unwrap_or(Err(Some("it took too long"))) {
            if let Some(reason) = reason {
                let message = format_args!("the handshake with {} failed: {reason}", peer.address);
                peer.server.warn("failed_handshakes", message);
            }
            return;
        }
    }
    input.is_paced = true;
    let (answers, unanswered) = mpsc::channel(UNANSWERED);
    let halves = tokio::join!(
        Session::new(&source, &peer).run(input, answers),
        answer(&peer, unanswered, writer)
    );
    match halves {
        (Some(Input { stream, buffer: bytes, .. }), Some(writer)) => {
            peer.pass_on(stream.unsplit(writer), Unread { bytes, framer: None })
        }
        (None, Some(mut writer)) => _ = timeout(PATIENCE, writer.shutdown()).await,
        (_, None) => {}
    }
}

/// The error has no reason if the sender left without a word, as a health check does.
async fn greet(
    secrets: &Secrets,
    input: &mut Reading<'_>,
    writer: &mut WriteHalf<Socket>,
) -> Result<(), Option<&'static str>> {
    let nonce = weir_net::random_text::<12>();
    weir_net::send(writer, &secrets.helo(&nonce)).await.map_err(|_| None)?;
    let mut framer = Framer::new(handshake::LONGEST);
    while input.fill().await > 0 {
        let mut rest = &input.buffer[..];
        let ping = framer.next(&mut rest).map_err(|_| "a shared key is needed")?;
        let reply = ping.map(|ping| secrets.pong(&nonce, ping));
        input.consume(input.buffer.len() - rest.len());
        if let Some((pong, admitted)) = reply {
            let _ = weir_net::send(writer, &pong).await;
            return Ok(admitted?);
        }
    }
    Err(None)
}

/// Gives the writer back, unless that has failed.
async fn answer(
    peer: &Peer,
    mut answers: mpsc::Receiver<Answers>,
    mut writer: WriteHalf<Socket>,
) -> Option<WriteHalf<Socket>> {
    while let Some((receipt, acks)) = answers.recv().await {
        peer.server.secured(receipt).await;
        match timeout(PATIENCE, weir_net::send(&mut writer, &acks)).await {
            Ok(Ok(())) => {}
            Ok(Err(_)) => return None,
            Err(_) => {
                peer.server.context.stage.note("displaced_connections", 1);
                peer.leave().cancel();
                return None;
            }
        }
    }
    Some(writer)
}

/// The messages of one connection.
struct Session<'a> {
    source: &'a Forward,
    peer: &'a Peer,
    framer: Framer,
    tagger: Tagger,
    /// The latest tag that was sent, and what follows from it.
    tag: Tag,
    stream: Stream,
    is_allowed: bool,
    collector: Collector,
    receipt: Receipt,
    acks: Vec<u8>,
    /// Whether it has asked for an acknowledgement, and so keeps what gets none.
    resends: bool,
}

/// The connection must end.
struct Close;

impl<'a> Session<'a> {
    fn new(source: &'a Forward, peer: &'a Peer) -> Session<'a> {
        let (mut tagger, tag) = (source.tags.for_peer(peer), Tag::lossy("forward"));
        let times = TimeReader::new(jiff::tz::TimeZone::UTC);
        Session {
            source,
            peer,
            framer: Framer::new(source.max_message_size),
            stream: tagger.stream(&tag),
            is_allowed: source.tags.allows(&tag),
            tagger,
            tag,
            collector: Collector::new(
                Parser::new(Format::Text, String::new(), times),
                source.limits,
            ),
            receipt: Receipt::default(),
            acks: Vec::new(),
            resends: false,
        }
    }

    /// Gives the input back if the connection is to be passed on.
    async fn run<'b>(
        mut self,
        mut input: Reading<'b>,
        answers: mpsc::Sender<Answers>,
    ) -> Option<Reading<'b>> {
        let mut is_last = false;
        loop {
            let mut rest = &input.buffer[..];
            let result = self.messages(&mut rest).await;
            if is_last && result.is_ok() && !rest.is_empty() && !self.resends {
                self.collector.unreadable(&self.stream, rest, true, Refusal::CutShort);
            }
            input.consume(input.buffer.len() - rest.len());
            if self.collector.size() > 0 {
                self.end();
                self.peer.server.hand_over(&mut self.collector, &mut self.receipt);
            }
            if !self.acks.is_empty() {
                let (receipt, acks) = (&mut self.receipt, &mut self.acks);
                let _ = answers.send((std::mem::take(receipt), std::mem::take(acks))).await;
            }
            if is_last || result.is_err() {
                return None;
            }
            let Some(len) = input.fill_or_pass().await else { return Some(input) };
            is_last = len == 0;
        }
    }

    /// Takes all the whole messages.
    async fn messages(&mut self, rest: &mut &[u8]) -> Result<(), Close> {
        let now = Time::now();
        loop {
            let frame = match self.framer.next(rest) {
                Ok(Some(frame)) => frame,
                Ok(None) => return Ok(()),
                Err(refusal) => return self.refuse(rest, refusal, true),
            };
            if self.framer.is_json() {
                match forward::from_json(frame, self.source.limits) {
                    Ok(message) => self.message(&message, now).await?,
                    Err(refusal) => self.refuse(frame, refusal, false)?,
                }
            } else {
                self.message(frame, now).await?;
            }
            if self.collector.is_full() {
                self.hand_over_part().await;
            }
        }
    }

    async fn message(&mut self, frame: &[u8], now: Time) -> Result<(), Close> {
        let message = match Message::parse(frame) {
            Ok(message) => message,
            Err(refusal) => return self.refuse(frame, refusal, refusal == Refusal::Handshake),
        };
        if *message.tag != *self.tag {
            self.end();
            self.tag = Tag::lossy(&message.tag);
            self.stream = self.tagger.stream(&self.tag);
            self.is_allowed = self.source.tags.allows(&self.tag);
        }
        let (peer, mut expanded) = (self.peer, Vec::new());
        let _turn =
            if message.is_compressed() { Some(peer.server.expansion().await) } else { None };
        let mut events = match message.events(&mut expanded, self.source.max_message_size) {
            Ok(events) => events,
            Err(refusal) => return self.refuse(frame, refusal, message.wants_ack()),
        };
        self.collector.expect_part(events.size());
        while let Some(result) = events.read(now, self.collector.builder()) {
            if let Err(bad) = result {
                self.collector.bad(&self.stream, bad);
            }
            if self.collector.is_full() {
                self.hand_over_part().await;
                self.collector.expect_part(events.size());
            }
        }
        events.write_ack(self.framer.is_json(), &mut self.acks);
        self.resends |= !self.acks.is_empty();
        Ok(())
    }

    /// Makes a dead letter of a message, which gets no acknowledgement. If the connection ends on
    /// it, only its start is kept: the rest has not come, or will come again.
    #[cold]
    fn refuse(&mut self, bytes: &[u8], refusal: Refusal, closes: bool) -> Result<(), Close> {
        let message = format_args!("refused a message from {}: {refusal}", self.peer.address);
        self.peer.server.warn("refused_messages", message);
        self.collector.unreadable(&self.stream, bytes, !closes, refusal);
        if closes { Err(Close) } else { Ok(()) }
    }

    /// Ends the run of events with the latest tag.
    fn end(&mut self) {
        match self.is_allowed {
            true => self.collector.end(&self.stream),
            false => self.collector.reject(&self.stream, "the tag is not in allow-tags"),
        }
    }

    async fn hand_over_part(&mut self) {
        self.end();
        self.peer.server.hand_over_part(&mut self.collector, &mut self.receipt).await;
    }
}
