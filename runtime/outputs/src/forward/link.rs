//! One connection to a Forward server.

use super::{Endpoint, Forward, Message};
use anyhow::{Context, Result, anyhow, bail};
use std::collections::HashSet;
use std::fmt;
use std::pin::Pin;
use std::time::Duration;
use tokio::io::{AsyncReadExt, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use weir_event::forward;
use weir_event::forward::handshake::{self, Helo, Secrets};
use weir_event::msgpack::{Extent, Scanner};
use weir_net::Connection;

/// The limit on connecting, with TLS and the handshake.
const CONNECT_TIME: Duration = Duration::from_secs(10);

type Socket = Pin<Box<dyn Connection>>;

#[derive(Debug)]
pub struct Closed;

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the server closed the connection")
    }
}

pub struct Link {
    replies: Replies,
    writer: WriteHalf<Socket>,
    timeout: Duration,
    /// Whether the server takes more than one message.
    pub keepalive: bool,
}

impl Link {
    pub async fn open(settings: &Forward, to: &Endpoint) -> Result<Link> {
        let connect = async {
            let stream = TcpStream::connect((&*to.host, to.port)).await?;
            stream.set_nodelay(true)?;
            let socket: Socket = match &settings.tls {
                Some(tls) => tls.connect(&to.host, stream).await.context("TLS failed")?,
                None => Box::pin(stream),
            };
            anyhow::Ok(tokio::io::split(socket))
        };
        let limit = settings.timeout.min(CONNECT_TIME);
        let (reader, writer) = timeout(limit, connect).await.context("no connection in time")??;
        let replies = Replies { reader, buffer: Vec::new() };
        let mut link = Link { replies, writer, timeout: settings.timeout, keepalive: true };
        if let Some(secrets) = &settings.secrets {
            let greeted = timeout(limit, link.greet(secrets)).await;
            let greeted = greeted.map_err(|_| anyhow!("no answer; has the server a shared key?"));
            greeted.flatten().context("the handshake failed")?;
        }
        Ok(link)
    }

    async fn greet(&mut self, secrets: &Secrets) -> Result<()> {
        let helo = self.replies.next().await?;
        let helo = Helo::parse(&helo).context("the server's first message is not a HELO")?;
        let salt = weir_net::random_text::<12>();
        let ping = secrets.ping(&helo, &salt).map_err(anyhow::Error::msg)?;
        weir_net::send(&mut self.writer, &ping).await?;
        self.keepalive = helo.keepalive;
        secrets.check_pong(&helo, &salt, &self.replies.next().await?).map_err(anyhow::Error::msg)
    }

    /// Sends as many of the messages as the server takes, and removes those that are delivered.
    pub async fn send(&mut self, rest: &mut &[Message]) -> Result<()> {
        let Link { replies, writer, timeout: limit, keepalive } = self;
        let messages = if *keepalive { *rest } else { &rest[..1] };
        if messages[0].id.is_none() {
            // A write to a closed connection succeeds once, and without acknowledgements is lost.
            tokio::task::yield_now().await;
            tokio::select! {
                biased;
                reply = replies.next() => return Err(unexpected(&reply?)),
                () = std::future::ready(()) => {}
            }
            for message in messages {
                let sent = timeout(*limit, weir_net::send(writer, &message.bytes)).await;
                sent.context("the server does not read")?.context(Closed)?;
                *rest = &rest[1..];
            }
            return Ok(());
        }
        // Both at once, or each side could wait for the other to read. After a failed write, the
        // acknowledgements that came before it still count.
        let write = async {
            for message in messages {
                if weir_net::send(writer, &message.bytes).await.is_err() {
                    break;
                }
            }
            std::future::pending().await
        };
        let read = async {
            let mut awaited: HashSet<_> = messages.iter().filter_map(id).collect();
            let end = rest.len() - messages.len();
            while !awaited.is_empty() {
                let reply = timeout(*limit, replies.next()).await;
                let reply = reply.map_err(|_| anyhow!("no acknowledgement within {limit:?}"))??;
                if !forward::ack(&reply).is_some_and(|id| awaited.remove(id)) {
                    return Err(unexpected(&reply));
                }
                while rest.len() > end && id(&rest[0]).is_some_and(|id| !awaited.contains(id)) {
                    *rest = &rest[1..];
                }
            }
            Ok(())
        };
        tokio::select! { never = write => never, result = read => result }
    }
}

fn id(message: &Message) -> Option<&[u8]> {
    message.id.as_deref().map(str::as_bytes)
}

fn unexpected(reply: &[u8]) -> anyhow::Error {
    match handshake::is_helo(reply) {
        true => anyhow!("the server asks for a `shared-key`"),
        false => anyhow!("the server's answer is not an acknowledgement of what was sent"),
    }
}

struct Replies {
    reader: ReadHalf<Socket>,
    buffer: Vec<u8>,
}

impl Replies {
    /// The server's next value. Nothing is lost if the future is dropped.
    async fn next(&mut self) -> Result<Vec<u8>> {
        let mut scanner = Scanner::default();
        loop {
            match scanner.scan(&self.buffer) {
                Extent::Whole(len) => return Ok(self.buffer.drain(..len).collect()),
                Extent::AtLeast(len) if len <= handshake::LONGEST as u64 => {}
                _ => bail!("the server does not speak the Forward protocol"),
            }
            self.buffer.reserve(1024);
            if self.reader.read_buf(&mut self.buffer).await.context(Closed)? == 0 {
                bail!(Closed);
            }
        }
    }
}
