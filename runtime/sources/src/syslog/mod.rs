//! Syslog over TCP, TLS and UDP.

mod tcp;
mod udp;

use crate::collector::{Collector, Stream};
use crate::listener::{self, Server};
use crate::{Context, Listener, Source, shared_options};
use std::net::SocketAddr;
use std::sync::Arc;
use weir_config::{Options, Size};
use weir_event::format::{self, Format, Frame, Parser};
use weir_event::time::TimeReader;
use weir_event::{Limits, Time, text};
use weir_store::Queue;

struct Syslog {
    listener: listener::Settings,
    is_udp: bool,
    tag: String,
    times: TimeReader,
    limits: Limits,
    max_frame_size: usize,
}

pub fn read(options: &mut Options, limits: Limits) -> weir_config::Result<Source> {
    let transport =
        options.choice("transport", &[("tcp", "tcp"), ("udp", "udp"), ("tls", "tls")])?;
    let listener = listener::Settings::read(options)?;
    match transport {
        Some("tls") if listener.tls.is_none() => return Err(options.missing("tls")),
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
        listener,
        is_udp: transport == Some("udp"),
        tag: shared_options::tag(options, "syslog")?,
        times: TimeReader::new(shared_options::time_zone(options)?),
        limits,
        max_frame_size: max_frame_size.min(limits.event_size),
    })))
}

impl Listener for Syslog {
    fn start(self: Arc<Self>, context: Context, intake: Queue) -> anyhow::Result<SocketAddr> {
        let server = Server::new(&self.listener, context, intake);
        if !self.is_udp {
            return server.listen(move |peer, socket| tcp::receive(self.clone(), peer, socket));
        }
        let socket = udp::prepare(server.context.door.socket()?)?;
        let address = socket.local_addr()?;
        server.context.tasks.spawn(udp::serve(self, server.clone(), socket));
        Ok(address)
    }
}

/// Who sent some frames.
struct Sender {
    stream: Stream,
    /// Its IP address.
    peer: String,
    /// The name in its certificate.
    name: Option<String>,
}

impl Syslog {
    fn collector(&self) -> Collector {
        let parser = Parser::new(Format::SyslogWire, String::new(), self.times.clone());
        Collector::new(parser, self.limits)
    }

    fn sender(&self, server: &Server, address: SocketAddr, name: Option<String>) -> Sender {
        let address = listener::canonical(address);
        let stream = Stream::new(&self.tag, &server.context.stage.id, address.to_string());
        Sender { stream, peer: address.ip().to_string(), name }
    }
}

impl Sender {
    /// `decoder` is for the buffer that the frame is in.
    #[inline]
    fn collect<'a>(
        &mut self,
        frame: Frame<'a>,
        decoder: &mut text::Decoder<'a>,
        now: Time,
        collector: &mut Collector,
    ) {
        let line = match frame {
            Frame::Whole(bytes) => decoder.lossy(bytes),
            Frame::TooLong(start) => {
                return collector.too_large(
                    &self.stream,
                    &text::lossy(start),
                    "max-frame-size",
                    &self.stream.whence(),
                );
            }
        };
        // Many senders end a counted frame or a datagram as if it were a line.
        let line = line.trim_end_matches(['\n', '\r', '\0']).trim_start_matches('\u{feff}');
        let name = self.name.as_deref().map(|name| ("client_name", name));
        let context = format::Context { now, fields: name.as_slice(), peer: Some(&self.peer) };
        if let Err(error) = collector.line(&mut self.stream, line, context) {
            collector.unparsed(&self.stream, line, error, &self.stream.whence());
        }
    }
}
