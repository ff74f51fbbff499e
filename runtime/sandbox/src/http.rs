//! The `allow-http` grant. The host makes each request, so the guest has no socket, key or secret.
//!
//! A redirect is a response like any other: to follow it is to make another request, which needs
//! its own grant.

use crate::host::{Host, MOST_HANDLES};
use crate::network::{Gate, may_stand_for};
use crate::{Environment, Level, ModuleLog};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderMap, HeaderName, HeaderValue};
use hyper::http::uri::PathAndQuery;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use std::io::ErrorKind;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use wasmtime_wasi::runtime::{AbortOnDropJoinHandle, spawn};
use wasmtime_wasi_http::{
    DEFAULT_FORBIDDEN_HEADERS, Error, RequestOptions, Result, WasiBody, WasiHttpHooks,
};
use weir_config::{FromNode, HttpGrant, HttpOrigin};
use weir_event::text;
use weir_net::{ClientTls, Connection};

/// For one instance; and as many connections to each origin are kept open.
const MOST_REQUESTS: usize = 16;
const LARGEST_HEAD: usize = 64 << 10;
/// For each of a name's addresses.
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// A firewall may have forgotten a connection that has been idle for longer.
const IDLE_TIME: Duration = Duration::from_secs(30);

/// The origins that one use of a module is granted.
pub struct Servers(Vec<Arc<Server>>);

struct Server {
    origin: HttpOrigin,
    tls: Option<ClientTls>,
    /// `Host`, and the secret ones.
    headers: HeaderMap,
    idle: Mutex<Vec<(Link, Instant)>>,
}

/// A connection, which closes when this is dropped.
struct Link {
    sender: SendRequest<WasiBody>,
    _task: AbortOnDropJoinHandle<()>,
}

/// A response's body, which counts against its instance's allowance for as long as it is held.
struct Held {
    bytes: Vec<u8>,
    permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// An error that WASI has no code for, or whose code would hide its cause.
fn in_words(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::InternalError(Some(format!("{:#}", anyhow::Error::new(error))))
}

fn saying(text: impl Into<String>) -> Error {
    Error::InternalError(Some(text.into()))
}

impl Servers {
    pub fn new(grants: &[HttpGrant]) -> weir_config::Result<Servers> {
        let servers = grants.iter().map(|grant| Server::new(grant).map(Arc::new));
        servers.collect::<Result<_, _>>().map(Servers)
    }
}

impl Server {
    fn new(grant: &HttpGrant) -> weir_config::Result<Server> {
        let mut headers = HeaderMap::new();
        headers.insert(HOST, grant.origin.authority().try_into().expect("a host is plain ASCII"));
        for (name, value, place) in &grant.secret_headers {
            let is_free = |name: &HeaderName| {
                !DEFAULT_FORBIDDEN_HEADERS.contains(name) && name != "content-length"
            };
            let name = HeaderName::try_from(name).ok().filter(is_free);
            let name = name.ok_or_else(|| place.error("no header of this name can be set"))?;
            let value = HeaderValue::try_from(value)
                .map_err(|_| place.error("the value has a line break or a control character"))?;
            if headers.insert(&name, value).is_some() {
                return Err(place.error(format!("the header `{name}` is given twice")));
            }
        }
        let tls = grant.tls.as_ref().map(ClientTls::from_node).transpose()?;
        let tls = tls.or_else(|| grant.origin.has_tls.then(|| ClientTls::trusting(None)));
        Ok(Server { origin: grant.origin.clone(), tls, headers, idle: Mutex::default() })
    }

    async fn open_socket(&self) -> Result<TcpStream> {
        let HttpOrigin { host, port, .. } = &self.origin;
        let not_found = || Error::DnsError { rcode: None, info_code: None };
        let mut error = not_found();
        for address in lookup_host((&**host, *port)).await.map_err(|_| not_found())? {
            if !may_stand_for(host, address.ip()) {
                let ip = address.ip();
                error = saying(format!("{host} stands for {ip}, which must be granted by address"));
                continue;
            }
            error = match timeout(CONNECT_TIME, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => {
                    Error::ConnectionRefused
                }
                Ok(Err(error)) => in_words(error),
                Err(_) => Error::ConnectionTimeout,
            };
        }
        Err(error)
    }

    async fn connect(&self) -> Result<Link> {
        let socket = self.open_socket().await?;
        socket.set_nodelay(true).map_err(in_words)?;
        let stream: Pin<Box<dyn Connection>> = match &self.tls {
            Some(tls) => tls.connect(&self.origin.host, socket).await.map_err(in_words)?,
            None => Box::pin(socket),
        };
        let mut builder = http1::Builder::new();
        let shaken = builder.max_buf_size(LARGEST_HEAD).handshake(TokioIo::new(stream));
        let (sender, connection) = shaken.await.map_err(in_words)?;
        // Its errors reach whichever request it has.
        Ok(Link { sender, _task: spawn(async { drop(connection.await) }) })
    }

    /// A connection that is still open, or else a new one.
    async fn link(&self) -> Result<Link> {
        loop {
            let idle = self.idle.lock().pop_if(|(_, since)| since.elapsed() < IDLE_TIME);
            let Some((mut link, _)) = idle else { break };
            // One whose server answered early may never finish its last request.
            if let Ok(Ok(())) = timeout(Duration::from_millis(100), link.sender.ready()).await {
                return Ok(link);
            }
        }
        self.idle.lock().retain(|(_, since)| since.elapsed() < IDLE_TIME);
        self.connect().await
    }

    async fn exchange(
        &self,
        mut request: Request<WasiBody>,
        allowance: Arc<Semaphore>,
    ) -> Result<Response<Bytes>> {
        let path = request.uri().path_and_query().filter(|path| path.as_str().starts_with('/'));
        let path = path.cloned().unwrap_or_else(|| {
            let query = request.uri().query().map(|query| format!("?{query}"));
            PathAndQuery::try_from(format!("/{}", query.unwrap_or_default()))
                .expect("the query has been part of a URI")
        });
        *request.uri_mut() = path.into();
        request.headers_mut().extend(self.headers.clone());

        let mut link = self.link().await?;
        let (head, mut body) =
            link.sender.send_request(request).await.map_err(in_words)?.into_parts();
        let take = |size: usize| {
            let permit = allowance.clone().try_acquire_many_owned(size as u32);
            permit.map_err(|_| saying("its responses are larger than a quarter of its memory"))
        };
        let mut held = Held { bytes: Vec::new(), permit: take(0)? };
        while let Some(frame) = body.frame().await {
            if let Some(data) = frame.map_err(in_words)?.data_ref() {
                held.permit.merge(take(data.len())?);
                held.bytes.extend_from_slice(data);
            }
        }
        let mut idle = self.idle.lock();
        if idle.len() < MOST_REQUESTS {
            idle.push((link, Instant::now()));
        }
        Ok(Response::from_parts(head, Bytes::from_owner(held)))
    }
}

/// One instance's requests.
pub struct Requests {
    servers: Arc<Servers>,
    gate: Gate,
    log: Arc<ModuleLog>,
    /// Less than a call has, so that the guest hears of a silent server and is not blamed for it.
    time: Duration,
    /// The host buffers two writes for each handle, so all of those come to half of its memory.
    largest_write: usize,
    turns: Arc<Semaphore>,
    /// The bytes of responses that the host may hold for it.
    allowance: Arc<Semaphore>,
}

impl Requests {
    pub fn new(environment: &Environment, gate: Gate, log: Arc<ModuleLog>) -> Requests {
        let memory = environment.settings.memory.min(environment.memory.limit());
        Requests {
            servers: environment.servers.clone(),
            gate,
            log,
            time: environment.settings.timeout.mul_f64(0.9),
            largest_write: (memory as usize / 4 / MOST_HANDLES).clamp(4 << 10, 256 << 10),
            turns: Semaphore::new(MOST_REQUESTS).into(),
            allowance: Semaphore::new(environment.largest_output()).into(),
        }
    }

    /// The server that a request may go to.
    fn server(&self, request: &Request<WasiBody>) -> Result<Arc<Server>, String> {
        let uri = request.uri();
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let scheme = uri.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"));
        let origin = scheme.and_then(|scheme| HttpOrigin::new(scheme == "https", authority));
        let server = self.servers.0.iter().find(|server| Some(&server.origin) == origin.as_ref());
        let Some(server) = server else {
            let named = origin.map_or("its address".into(), |origin| origin.to_string());
            return Err(format!("`allow-http` does not grant {}", text::shortened(&named, 200)));
        };
        // The one would make a tunnel, and the other has the server repeat the secret headers.
        let method = request.method().as_str();
        if [Method::CONNECT.as_str(), Method::TRACE.as_str(), "TRACK"]
            .iter()
            .any(|denied| method.eq_ignore_ascii_case(denied))
        {
            return Err(format!("the method {method} is never granted"));
        } else if !self.gate.admits() {
            return Err("there is no network until the module has been configured".into());
        }
        Ok(server.clone())
    }

    /// Makes a request, and reads the whole of its response.
    fn send(
        &self,
        request: Request<WasiBody>,
        options: RequestOptions,
    ) -> impl Future<Output = Result<Response<Bytes>>> + Send + use<> {
        let server = self.server(&request).map_err(|why| {
            self.log.write(Level::Warn, &format!("a request is denied: {why}"));
            Error::HttpRequestDenied
        });
        let time = options.first_byte_timeout.map_or(self.time, |own| own.min(self.time));
        let (turns, allowance) = (self.turns.clone(), self.allowance.clone());
        let exchange = async move {
            let (server, _turn) = (server?, turns.acquire_owned().await);
            server.exchange(request, allowance).await
        };
        async move { timeout(time, exchange).await.map_err(|_| Error::HttpResponseTimeout)? }
    }
}

fn whole(bytes: Bytes) -> WasiBody {
    Full::new(bytes).map_err(Error::from).boxed_unsync()
}

type Ending = Box<dyn Future<Output = Result<()>> + Send>;

impl WasiHttpHooks for Requests {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        self.largest_write
    }

    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Ending,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Ending)>> + Send> {
        let response = self.send(request, options.unwrap_or_default());
        Box::new(async { Ok((response.await?.map(whole), Box::new(async { Ok(()) }) as Ending)) })
    }
}

impl Host {
    /// A request that a guest has handed over whole, under the same rules as any other.
    pub(crate) async fn fetch(
        &mut self,
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>, String> {
        let is_framing = |name: &&HeaderName| DEFAULT_FORBIDDEN_HEADERS.contains(name);
        if let Some(name) = request.headers().keys().find(is_framing) {
            return Err(format!("only the node may set the header `{name}`"));
        }
        let mut request = request.map(whole);
        // It follows from the body.
        request.headers_mut().remove("content-length");
        let response = self.requests.send(request, RequestOptions::default());
        response.await.map_err(|error| match error {
            Error::InternalError(Some(words)) => words,
            Error::HttpRequestDenied => "the sandbox's `allow-http` does not grant it".into(),
            error => error.to_string(),
        })
    }
}
