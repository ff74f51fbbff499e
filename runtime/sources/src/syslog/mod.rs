//! Syslog over TCP, TLS and UDP.

mod tcp;
mod udp;

use crate::collector::{self, Collector, Stream};
use crate::{Context, Listener, Source};
use anyhow::Context as _;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use weir_config::{Options, Size};
use weir_event::format::{self, Format, Frame, Parser};
use weir_event::time::TimeReader;
use weir_event::{Limits, Time, text};
use weir_net::{self as net, Tls};
use weir_store::{Queue, Step};

/// At a stop, what has already arrived is read for at most this long.
const LAST_READS: Duration = Duration::from_secs(1);

struct Syslog {
    address: SocketAddr,
    is_udp: bool,
    tls: Option<Tls>,
    tag: String,
    times: TimeReader,
    limits: Limits,
    max_frame_size: usize,
    max_connections: usize,
    idle_timeout: Option<Duration>,
}

pub fn read(options: &mut Options, limits: Limits) -> weir_config::Result<Source> {
    let transport =
        options.choice("transport", &[("tcp", "tcp"), ("udp", "udp"), ("tls", "tls")])?;
    let tls: Option<Tls> = options.get("tls")?;
    match transport {
        Some("tls") if tls.is_none() => return Err(options.missing("tls")),
        Some("udp") => {
            if let Some(node) = options.all(&["tls", "max-connections", "idle-timeout"]).first() {
                return Err(node.place().error("this option needs TCP, not `transport udp`"));
            }
        }
        _ => {}
    }
    let max_frame_size =
        options.get("max-frame-size")?.map_or(limits.event_size, |Size(size)| size as usize);
    Ok(Source::Listener(Arc::new(Syslog {
        address: net::address(options.required("listen")?)?,
        is_udp: transport == Some("udp"),
        tls,
        tag: collector::tag_option(options, "syslog")?,
        times: TimeReader::new(collector::zone_option(options)?),
        limits,
        max_frame_size: max_frame_size.min(limits.event_size),
        max_connections: options
            .get("max-connections")?
            .unwrap_or((crate::open_file_limit() / 2).min(10_000)),
        idle_timeout: options.get("idle-timeout")?,
    })))
}

impl Listener for Syslog {
    fn start(self: Arc<Self>, context: Context, intake: Queue) -> anyhow::Result<SocketAddr> {
        let tasks = context.tasks.clone();
        let server =
            Arc::new(Server { settings: self, context, intake, warned_of_handshake: None.into() });
        let address = server.settings.address;
        if server.settings.is_udp {
            let socket =
                udp::bind(address).with_context(|| format!("cannot listen on {address}"))?;
            let address = socket.local_addr()?;
            tasks.spawn(udp::serve(server, socket));
            return Ok(address);
        }
        let listener = net::listen(address)?;
        let address = listener.local_addr()?;
        tasks.spawn(tcp::serve(server, listener));
        Ok(address)
    }
}

/// A running syslog source.
struct Server {
    settings: Arc<Syslog>,
    context: Context,
    intake: Queue,
    warned_of_handshake: Mutex<Option<Instant>>,
}

/// Who sent some frames.
struct Sender {
    stream: Stream,
    /// Its IP address.
    peer: String,
    /// The name in its certificate.
    name: Option<String>,
}

impl Server {
    fn collector(&self) -> Collector {
        let parser = Parser::new(Format::SyslogWire, String::new(), self.settings.times.clone());
        Collector::new(parser, self.settings.limits)
    }

    fn sender(&self, address: SocketAddr, name: Option<String>) -> Sender {
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        let stream = Stream::new(&self.settings.tag, &self.context.stage.id, address.to_string());
        Sender { stream, peer: address.ip().to_string(), name }
    }

    /// Queues what has been collected.
    fn hand_over(&self, collector: &mut Collector) {
        let intake = collector.take(&self.context.stage);
        let mut step = Step::default();
        intake.failures.iter().for_each(|failure| self.context.stage.fail(failure, &mut step));
        self.intake.store().submit(step);
        if !intake.batches.is_empty() {
            self.intake.push(intake.batches);
        }
    }
}

impl Sender {
    #[inline]
    fn collect(&mut self, frame: Frame, now: Time, collector: &mut Collector) {
        let whence = |sender: &Sender| format!("from {}", sender.stream.place());
        let line = match frame {
            Frame::Whole(bytes) => text::lossy(bytes),
            Frame::TooLong(start) => {
                return collector.too_large(
                    &self.stream,
                    &text::lossy(start),
                    "max-frame-size",
                    &whence(self),
                );
            }
        };
        // Many senders end a counted frame or a datagram as if it were a line.
        let line = line.trim_end_matches(['\n', '\r', '\0']).trim_start_matches('\u{feff}');
        let name = self.name.as_deref().map(|name| ("client_name", name));
        let context = format::Context { now, fields: name.as_slice(), peer: Some(&self.peer) };
        if let Err(error) = collector.line(&mut self.stream, line, context) {
            collector.unparsed(&self.stream, line, error, &whence(self));
        }
    }
}
