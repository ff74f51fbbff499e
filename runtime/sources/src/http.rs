//! JSON and msgpack over HTTP. A request is answered once its events would survive a crash.

use crate::collector::{Collector, Stream};
use crate::door::Unread;
use crate::listener::{self, Input, LAST_READS, Peer, Receipt, Server, Socket, Tags};
use crate::{Context, Listener, Source, shared_options};
use bytes::Bytes;
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap, HeaderName};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::future::poll_fn;
use std::io::Cursor;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{self, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::time::{Instant, timeout};
use weir_config::Options;
use weir_event::format::{self, Format, Parser};
use weir_event::forward::handshake::is_same_secret;
use weir_event::{Limits, Tag, Time, gzip, json, msgpack};
use weir_store::Queue;

/// The most that a connection buffers, and so the limit on a request's head.
const BUFFER: usize = 64 << 10;
/// How long a request waits for memory before it is told to come again.
const ROOM_TIME: Duration = Duration::from_secs(2);

struct Http {
    listener: listener::Settings,
    tags: Tags,
    token: Option<String>,
    parser: Parser,
    limits: Limits,
    max_body_size: usize,
}

pub fn read(options: &mut Options, limits: Limits) -> weir_config::Result<Source> {
    let time_key = options.get("time-key")?.unwrap_or_else(|| "time".into());
    Ok(Source::Listener(Arc::new(Http {
        listener: listener::Settings::read(options)?,
        tags: Tags::read(options)?,
        token: options.parse("token", weir_net::secret)?,
        parser: Parser::new(Format::Json, time_key, shared_options::times(options)?),
        limits,
        max_body_size: listener::size_option(options, "max-body-size")?,
    })))
}

impl Listener for Http {
    fn start(self: Arc<Self>, context: Context, intake: Queue) -> anyhow::Result<SocketAddr> {
        Server::new(&self.listener, context, intake)
            .listen(move |peer, socket| receive(self.clone(), peer, socket))
    }
}

async fn receive(source: Arc<Http>, mut peer: Peer, mut socket: Socket) {
    if let Some(unread) = peer.unread.take().filter(|unread| !unread.bytes.is_empty()) {
        let (reader, writer) = tokio::io::split(socket);
        socket = Box::pin(tokio::io::join(Cursor::new(unread.bytes).chain(reader), writer));
    }
    // Whether every request so far has been read to its end, and answered.
    let (source, peer, is_between) = (&*source, &peer, &AtomicBool::new(true));
    let service = hyper::service::service_fn(move |request| async move {
        peer.set_awaited(None);
        is_between.store(false, Relaxed);
        let answer = source.take(peer, request).await;
        // The body and its turns are given up first, so that a slow commit holds up no other.
        if let Ok(outcome) = &answer {
            peer.server.secured(outcome.receipt).await;
        }
        peer.set_awaited(Some(Instant::now()));
        is_between.store(answer.is_ok(), Relaxed);
        Ok::<_, Infallible>(match answer {
            Ok(outcome) => outcome.response(),
            Err(refusal) => refusal.response(peer),
        })
    });
    peer.set_awaited(Some(Instant::now()));
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(source.listener.idle_timeout)
        .half_close(true)
        .max_buf_size(BUFFER)
        .serve_connection(TokioIo::new(socket), service);
    if peer.leave().run_until_cancelled(&mut connection).await.is_some() {
        return;
    }
    if !peer.server.context.door.passes_on() {
        Pin::new(&mut connection).graceful_shutdown();
    }
    let may_pass = poll_fn(|context| match Pin::new(&mut connection).poll(context) {
        Poll::Ready(_) => Poll::Ready(false),
        Poll::Pending if is_between.load(Relaxed) && peer.server.context.door.passes_on() => {
            Poll::Ready(true)
        }
        Poll::Pending => Poll::Pending,
    });
    if timeout(LAST_READS.mul_f64(1.5), may_pass).await == Ok(true) {
        let http1::Parts { io, read_buf, .. } = connection.into_parts();
        peer.pass_on(io.into_inner(), Unread { bytes: read_buf.into(), framer: None });
    }
}

/// Why nothing of a request was taken.
#[derive(Clone, Copy)]
struct Refusal(StatusCode, &'static str);

const TOO_LARGE: Refusal =
    Refusal(StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than max-body-size");
const BUSY: Refusal =
    Refusal(StatusCode::TOO_MANY_REQUESTS, "there is no room for events just now");

impl Refusal {
    fn response(self, peer: &Peer) -> Response<Full<Bytes>> {
        let Refusal(status, reason) = self;
        let message = format_args!("refused a request from {}: {reason}", peer.address);
        peer.server.warn("refused_requests", message);
        let extra = match status {
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "POST, PUT")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        let mut response = response(status, String::new(), Some(reason));
        response.headers_mut().extend(extra.map(|(name, text)| (name, text.parse().unwrap())));
        response
    }
}

/// What became of a request's events.
#[derive(Default)]
struct Outcome {
    events: usize,
    dead_letters: usize,
    /// That of the first dead letter.
    reason: Option<String>,
    receipt: Receipt,
}

impl Outcome {
    fn response(self) -> Response<Full<Bytes>> {
        // An error would make a sender repeat the events that were taken.
        let is_bad = self.events == 0 && self.dead_letters > 0;
        let status = if is_bad { StatusCode::BAD_REQUEST } else { StatusCode::OK };
        let counts = format!(r#""events":{},"dead_letters":{}"#, self.events, self.dead_letters);
        response(status, counts, self.reason.as_deref())
    }

    async fn hand_over(&mut self, server: &Server, collector: &mut Collector, stream: &Stream) {
        self.events += collector.builder().len();
        self.dead_letters += collector.failures().len();
        let first = collector.failures().first().map(|failure| &failure.reason);
        self.reason = self.reason.take().or_else(|| first.cloned());
        collector.end(stream);
        server.hand_over_part(collector, &mut self.receipt).await;
    }
}

fn response(status: StatusCode, fields: String, error: Option<&str>) -> Response<Full<Bytes>> {
    let mut body = format!("{{{fields}").into_bytes();
    if let Some(error) = error {
        body.extend_from_slice(if fields.is_empty() { b"\"error\":" } else { b",\"error\":" });
        json::write_string(error, &mut body);
    }
    body.extend_from_slice(b"}\n");
    let builder =
        Response::builder().status(status).header(header::CONTENT_TYPE, "application/json");
    builder.body(body.into()).expect("the header is valid")
}

fn header_text(headers: &HeaderMap, name: HeaderName) -> String {
    let bytes = headers.get(name).map_or(&[][..], |value| value.as_bytes());
    String::from_utf8_lossy(bytes).to_ascii_lowercase()
}

/// `/app/web` and `/app.web` both stand for `app.web`.
fn tag_of(path: &str) -> Tag {
    let path = percent_encoding::percent_decode_str(path.trim_matches('/')).decode_utf8_lossy();
    Tag::lossy(&if path.is_empty() { "http".into() } else { path.replace('/', ".") })
}

impl Http {
    async fn take(&self, peer: &Peer, request: Request<Incoming>) -> Result<Outcome, Refusal> {
        let (server, (head, body)) = (&*peer.server, request.into_parts());
        let tag = tag_of(head.uri.path());
        if !self.is_authorized(&head.headers) {
            return Err(Refusal(StatusCode::UNAUTHORIZED, "the token is missing or wrong"));
        } else if !matches!(head.method, Method::POST | Method::PUT) {
            return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "events are sent with POST"));
        } else if !self.tags.allows(&tag) {
            return Err(Refusal(StatusCode::FORBIDDEN, "the path's tag is not in allow-tags"));
        } else if body.size_hint().lower() > self.max_body_size as u64 {
            return Err(TOO_LARGE);
        }
        let is_gzip = match &*header_text(&head.headers, header::CONTENT_ENCODING) {
            "" | "identity" => false,
            "gzip" | "x-gzip" => true,
            _ => return Err(Refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, "only gzip is expanded")),
        };

        // A sender that is still writing would see a reset, so even a 429 waits for the body.
        let reader = BodyReader { body, piece: Bytes::new(), is_whole: false };
        let mut input = Input::new(peer, reader, false);
        while input.fill().await > 0 {
            if input.buffer.len() > self.max_body_size {
                return Err(TOO_LARGE);
            }
        }
        if !input.stream.is_whole {
            return Err(Refusal(StatusCode::REQUEST_TIMEOUT, "the body did not arrive whole"));
        } else if server.intake.status().full {
            return Err(BUSY);
        }
        timeout(ROOM_TIME, server.intake.intake_room(true)).await.map_err(|_| BUSY)?;

        let (_turn, expanded);
        let mut body = &input.buffer;
        if is_gzip {
            _turn = server.expansion().await;
            expanded = gzip::expand(body, self.max_body_size).map_err(|error| match error {
                gzip::Error::TooLarge => TOO_LARGE,
                gzip::Error::Damaged => Refusal(StatusCode::BAD_REQUEST, "the gzip is damaged"),
            })?;
            body = &expanded;
        }
        let stream = self.tags.for_peer(peer).stream(&tag);
        let kind = header_text(&head.headers, header::CONTENT_TYPE);
        Ok(self.collect(server, stream, &kind, body).await)
    }

    fn is_authorized(&self, headers: &HeaderMap) -> bool {
        self.token.as_ref().is_none_or(|token| {
            let value = headers.get(header::AUTHORIZATION).map(|value| value.as_bytes());
            value.and_then(|value| value.split_at_checked(7)).is_some_and(|(scheme, given)| {
                scheme.eq_ignore_ascii_case(b"Bearer ") && is_same_secret(given, token.as_bytes())
            })
        })
    }

    /// Hands over the events of a body with this `Content-Type`.
    async fn collect(
        &self,
        server: &Server,
        mut stream: Stream,
        kind: &str,
        body: &[u8],
    ) -> Outcome {
        let mut collector = Collector::new(self.parser.clone(), self.limits);
        let (mut outcome, now) = (Outcome::default(), Time::now());
        collector.expect_part(body.len());
        if kind.contains("msgpack") {
            let mut values = msgpack::Values::new(body);
            while collector.value(&mut stream, &mut values, now) {
                if collector.is_full() {
                    outcome.hand_over(server, &mut collector, &stream).await;
                }
            }
        } else {
            // This drops a byte order mark, and follows one that says UTF-16.
            let (text, ..) = encoding_rs::UTF_8.decode(body);
            let records: Box<dyn Iterator<Item = &str> + Send> =
                match kind.contains("ndjson") || kind.contains("jsonl") {
                    true => Box::new(weir_event::text::lines(&text)),
                    false => json::records(&text),
                };
            let context = format::Context { now, fields: &[], peer: None };
            for record in records {
                if record.len() > self.limits.event_size {
                    collector.too_large(&stream, record, "max-event-size", &stream.whence());
                } else if let Err(error) = collector.line(&mut stream, record, context) {
                    collector.unparsed(&stream, record, error, &stream.whence());
                }
                if collector.is_full() {
                    outcome.hand_over(server, &mut collector, &stream).await;
                }
            }
        }
        outcome.hand_over(server, &mut collector, &stream).await;
        outcome
    }
}

/// A body as a stream of bytes, so that it is held to the same limits as any sender.
struct BodyReader {
    body: Incoming,
    piece: Bytes,
    is_whole: bool,
}

impl AsyncRead for BodyReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut task::Context,
        out: &mut ReadBuf,
    ) -> Poll<std::io::Result<()>> {
        while self.piece.is_empty() && !self.is_whole {
            match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                Some(frame) => {
                    self.piece =
                        frame.map_err(std::io::Error::other)?.into_data().unwrap_or_default()
                }
                None => self.is_whole = true,
            }
        }
        let len = self.piece.len().min(out.remaining());
        out.put_slice(&self.piece.split_to(len));
        Poll::Ready(Ok(()))
    }
}
