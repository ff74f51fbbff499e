//! Fluent's Forward protocol. Batches are sent as they are, and leave the queue once the server
//! has acknowledged them.

mod link;

use crate::{Context, Output, Settings};
use anyhow::{Context as _, Result};
use link::Link;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use tokio::runtime::Runtime;
use weir_config::Options;
use weir_event::forward::handshake::Secrets;
use weir_event::{Batch, forward};
use weir_net::ClientTls;
use weir_store::{Chunk, Step};

/// Far below any server's limit. Only a single larger event makes a larger message.
const MESSAGE_SIZE: usize = 1 << 20;

struct Forward {
    endpoints: Vec<Endpoint>,
    /// How often an endpoint has failed, which picks the one in use.
    failures: AtomicUsize,
    tls: Option<ClientTls>,
    secrets: Option<Secrets>,
    wants_acks: bool,
    is_gzip: bool,
    timeout: Duration,
}

struct Endpoint {
    host: String,
    port: u16,
}

fn endpoint(text: &str) -> Result<Endpoint, &'static str> {
    let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    match parts {
        Some((host, port @ 1..)) if !host.is_empty() && !host.contains(['/', ' ', ',']) => {
            Ok(Endpoint { host: host.trim_matches(['[', ']']).to_owned(), port })
        }
        _ => Err("a host and a port are needed here, such as \"127.0.0.1:24224\""),
    }
}

pub fn read(options: &mut Options) -> weir_config::Result<Box<dyn Settings>> {
    let endpoints = options.all(&["endpoint"]);
    if endpoints.is_empty() {
        return Err(options.missing("endpoint"));
    } else if let [_, second, ..] = options.all(&["user"])[..] {
        return Err(second.place().error("an output has one `user`"));
    }
    Ok(Box::new(Arc::new(Forward {
        endpoints: endpoints.iter().map(|node| node.parse(endpoint)).collect::<Result<_, _>>()?,
        failures: AtomicUsize::new(0),
        tls: options.get("tls")?,
        secrets: weir_net::forward_secrets(options, "weir-output")?,
        wants_acks: options.get("require-ack")?.unwrap_or(true),
        is_gzip: options.choice("compress", &[("none", false), ("gzip", true)])?.unwrap_or(false),
        timeout: options.get("timeout")?.unwrap_or(Duration::from_secs(60)),
    })))
}

impl Settings for Arc<Forward> {
    fn open(&self, context: Context) -> Result<Box<dyn Output>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Box::new(Sender { settings: self.clone(), context, link: None, runtime: Some(runtime) }))
    }
}

struct Sender {
    settings: Arc<Forward>,
    context: Context,
    link: Option<Link>,
    /// Its own, since the node's may be shut down while a write still waits for the server.
    runtime: Option<Runtime>,
}

impl Drop for Sender {
    fn drop(&mut self) {
        // A plain drop would wait for a name lookup, in a task that must not wait.
        self.runtime.take().expect("only this takes it").shutdown_background();
    }
}

/// An encoded message, and the id under which it is acknowledged.
struct Message {
    bytes: Vec<u8>,
    id: Option<String>,
}

impl Forward {
    /// A message for each run of one tag, in order.
    fn messages(&self, batches: &[Batch]) -> Vec<Message> {
        let (mut parts, mut size) = (Vec::new(), 0);
        for batch in batches {
            let mut rest = batch.clone();
            while !rest.is_empty() {
                let head = rest.head(MESSAGE_SIZE);
                rest = rest.skip(head.len());
                parts.push(head);
            }
        }
        let runs = parts.chunk_by(|a, b| {
            size += a.bytes().len();
            let joins = a.label.tag == b.label.tag && size + b.bytes().len() <= MESSAGE_SIZE;
            size *= usize::from(joins);
            joins
        });
        let message = |run| {
            let (mut bytes, id) = (Vec::new(), self.wants_acks.then(weir_net::random_text::<16>));
            forward::write_message(run, self.is_gzip, id.as_deref(), &mut bytes);
            Message { bytes, id }
        };
        runs.map(message).collect()
    }

    async fn deliver(&self, to: &Endpoint, link: &mut Option<Link>, all: &[Message]) -> Result<()> {
        let mut rest = all;
        while !rest.is_empty() {
            let (before, is_fresh) = (rest.len(), link.is_none());
            let mut open = match link.take() {
                Some(open) => open,
                None => Link::open(self, to).await?,
            };
            match open.send(&mut rest).await {
                Ok(()) => *link = open.keepalive.then_some(open),
                // Servers close connections that are idle, and some close after each message.
                Err(error) if error.is::<link::Closed>() && (!is_fresh || rest.len() < before) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Output for Sender {
    fn write(&mut self, chunk: Chunk) -> Result<()> {
        let (settings, runtime) =
            (&*self.settings, self.runtime.as_ref().expect("it is not dropped"));
        let failures = settings.failures.load(Ordering::Relaxed);
        let to = &settings.endpoints[failures % settings.endpoints.len()];
        runtime
            .block_on(settings.deliver(to, &mut self.link, &settings.messages(&chunk.batches)))
            .inspect_err(|_| settings.failures.store(failures + 1, Ordering::Relaxed))
            .with_context(|| format!("cannot forward to {}:{}", to.host, to.port))?;
        let mut step = Step::overtaking();
        step.acknowledge(&self.context.queue, chunk.end);
        self.context.stage.counts.lock().events_out += Batch::count(&chunk.batches);
        self.context.queue.store().submit(step);
        Ok(())
    }
}
