//! A small, blocking HTTP client. The node makes the connection, with TLS for `https`, and only to
//! an origin that the sandbox's `allow-http` grants. Redirects are not followed.
//!
//! ```no_run
//! # fn main() -> weir::Result<()> {
//! use weir::http::{Request, Url};
//!
//! let url: Url = "https://logs.example.com/ingest".parse()?;
//! Request::post(&url).header("content-type", "text/plain").send("hello")?.success()?;
//! # Ok(()) }
//! ```

use crate::{Error, Parsed, Result};
use serde::{Deserialize, Deserializer};
use std::str::FromStr;
use std::time::{Duration, SystemTime};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, HeaderError, Method, OutgoingBody, OutgoingRequest,
    Scheme,
};
use wasip2::io::streams::{OutputStream, StreamError};

/// Where a request goes. It can be an option in a configuration.
#[derive(Clone, Debug)]
pub struct Url {
    is_tls: bool,
    authority: String,
    /// With the query.
    path: String,
}

impl Url {
    /// The path and the query.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Another path and query on the same server.
    pub fn with_path(&self, path: impl Into<String>) -> Url {
        Url { path: path.into(), ..self.clone() }
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Url, &'static str> {
        let (is_tls, rest) = match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (false, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (true, rest),
            _ => return Err("a URL starts with http:// or https://"),
        };
        if !rest.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>`".contains(&byte)) {
            return Err("in a URL, spaces, `<`, `>` and all but ASCII must be percent-encoded");
        }
        let rest = rest.split_once('#').map_or(rest, |(before, _)| before);
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if authority.contains('@') {
            return Err("a login goes in an Authorization header, not in the URL");
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, Some(port)),
            _ => (authority, None),
        };
        let is_name =
            host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        let address = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_address =
            address.is_some_and(|address| std::net::Ipv6Addr::from_str(address).is_ok());
        if host.is_empty() || !(is_name || is_address) {
            return Err("a host's name or address is needed here");
        }
        if port.is_some_and(|port| port.parse::<std::num::NonZeroU16>().is_err()) {
            return Err("a port is a number from 1 to 65535");
        }
        let slash = if path.starts_with('/') { "" } else { "/" };
        Ok(Url { is_tls, authority: authority.into(), path: format!("{slash}{path}") })
    }
}

impl<'de> Deserialize<'de> for Url {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
        Parsed::deserialize(deserializer).map(|Parsed(url)| url)
    }
}

/// Whether a request may carry this header, for a module that takes headers as options.
pub fn check_header(name: &str, value: &str) -> Result<()> {
    append(&Fields::new(), name, value)
}

fn append(fields: &Fields, name: &str, value: &str) -> Result<()> {
    fields.append(name, value.as_bytes()).map_err(|error| match error {
        HeaderError::InvalidSyntax => Error::new(format_args!(
            "the header {name:?} has a character that HTTP does not allow, such as a line break"
        )),
        _ => Error::new(format_args!("only the node may set the header {name:?}")),
    })
}

/// A request without its body. It can be sent any number of times.
#[derive(Clone)]
pub struct Request {
    method: Method,
    url: Url,
    headers: Vec<(String, String)>,
    body_limit: usize,
}

impl Request {
    /// `method` is in capitals: `"PUT"`.
    pub fn new(method: &str, url: &Url) -> Request {
        let method = Method::Other(method.into());
        Request { method, url: url.clone(), headers: Vec::new(), body_limit: 16 << 20 }
    }

    pub fn get(url: &Url) -> Request {
        Request::new("GET", url)
    }

    pub fn post(url: &Url) -> Request {
        Request::new("POST", url)
    }

    /// Sets a header, in place of any of that name.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Request {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self.headers.push((name.into(), value.into()));
        self
    }

    /// The longest response body to accept, in place of 16 MiB. A longer one is an error.
    pub fn body_limit(self, body_limit: usize) -> Request {
        Request { body_limit, ..self }
    }

    /// Sends it with this body, which may be `""`. Any status is a response, not an error.
    pub fn send(&self, body: impl AsRef<[u8]>) -> Result<Response> {
        self.start(body)?.wait()
    }

    /// Sends it without waiting for the response, so that several can be under way at once.
    pub fn start(&self, body: impl AsRef<[u8]>) -> Result<Pending<'_>> {
        let (body, headers) = (body.as_ref(), Fields::new());
        for (name, value) in &self.headers {
            append(&headers, name, value)?;
        }
        if !body.is_empty() || !matches!(&self.method, Method::Other(method) if method == "GET") {
            append(&headers, "content-length", &body.len().to_string())?;
        }
        let request = OutgoingRequest::new(headers);
        let scheme = if self.url.is_tls { Scheme::Https } else { Scheme::Http };
        (request.set_method(&self.method))
            .and(request.set_scheme(Some(&scheme)))
            .and(request.set_authority(Some(&self.url.authority)))
            .and(request.set_path_with_query(Some(&self.url.path)))
            .map_err(|()| Error::new("the request's method or URL is not valid"))?;
        let outgoing = request.body().expect("it is taken once");
        let future = outgoing_handler::handle(request, None).map_err(|code| self.failure(code))?;
        let written = write(&outgoing.write().expect("it is taken once"), body);
        // A server may answer before it has read the body. Whatever went wrong, the response or
        // its error tells more than the stream does.
        if written.is_ok() {
            let _ = OutgoingBody::finish(outgoing, None);
        }
        Ok(Pending { request: self, future })
    }

    /// Names only the server, since a path or query may hold a key.
    fn failure(&self, code: ErrorCode) -> Error {
        let cause = match code {
            ErrorCode::InternalError(Some(text)) => text,
            ErrorCode::HttpRequestDenied => "the sandbox's `allow-http` does not grant it".into(),
            ErrorCode::ConnectionRefused => "connection refused".into(),
            ErrorCode::DnsError(_) | ErrorCode::DnsTimeout => "its name was not found".into(),
            code => code.to_string().replace("ErrorCode::", ""),
        };
        Error::new(format_args!("the request to {} failed: {cause}", self.url.authority))
    }
}

fn write(stream: &OutputStream, mut bytes: &[u8]) -> Result<(), StreamError> {
    while !bytes.is_empty() {
        let room = stream.check_write()?.min(bytes.len() as u64) as usize;
        match bytes.split_at(room) {
            ([], _) => stream.subscribe().block(),
            (now, later) => {
                stream.write(now)?;
                bytes = later;
            }
        }
    }
    Ok(())
}

/// A request that is under way.
pub struct Pending<'a> {
    request: &'a Request,
    future: FutureIncomingResponse,
}

impl Pending<'_> {
    /// Waits for the whole response.
    pub fn wait(self) -> Result<Response> {
        self.future.subscribe().block();
        let result = self.future.get().expect("it is ready").expect("it is taken once");
        let response = result.map_err(|code| self.request.failure(code))?;
        let (status, headers) = (response.status(), response.headers().entries());
        let incoming = response.consume().expect("it is taken once");
        let (stream, mut body) = (incoming.stream().expect("it is taken once"), Vec::new());
        let cause = loop {
            match stream.blocking_read(64 << 10) {
                Ok(bytes) if body.len() + bytes.len() > self.request.body_limit => {
                    break format!("the response is longer than {} bytes", self.request.body_limit);
                }
                Ok(bytes) => body.extend(bytes),
                Err(StreamError::Closed) => return Ok(Response { status, headers, body }),
                Err(StreamError::LastOperationFailed(error)) => break error.to_debug_string(),
            }
        };
        Err(self.request.failure(ErrorCode::InternalError(Some(cause))))
    }
}

/// What a server answered.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

impl Response {
    /// The first header of this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name))?;
        str::from_utf8(value).ok()
    }

    /// Itself if its status is 2xx, and otherwise its [`Response::error`].
    pub fn success(self) -> Result<Response> {
        if (200..300).contains(&self.status) { Ok(self) } else { Err(self.error()) }
    }

    /// An error with its status, the start of its body, and its [`Response::retry_after`].
    pub fn error(&self) -> Error {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(300)]);
        let detail = match (self.status, start.split_whitespace().collect::<Vec<_>>()) {
            (300..400, _) => ", and redirects are not followed".into(),
            (_, words) if words.is_empty() => String::new(),
            (_, words) => format!(": {}", words.join(" ")),
        };
        let error = Error::new(format_args!("the server answered {}{detail}", self.status));
        self.retry_after().into_iter().fold(error, Error::retry_after)
    }

    /// The wait that `Retry-After` asks for, in seconds or as a date, up to ten minutes. One that
    /// is over already gives none, so that it cannot replace a back-off.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
        let wait = text.parse().ok().map(Duration::from_secs).or_else(until)?;
        (!wait.is_zero()).then_some(wait.min(Duration::from_secs(600)))
    }
}
