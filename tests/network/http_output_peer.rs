//! An HTTP server whose answers a test scripts, for the outputs that post.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};
use weir_test_support::{free_port, until};

#[derive(Clone, Debug)]
pub struct Request {
    /// The method and the target.
    pub line: String,
    /// With names in lower case.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
    pub at: Instant,
    /// The number of its connection.
    pub connection: usize,
    /// What it was answered, or 0 for nothing.
    pub status: u16,
}

impl Request {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

#[derive(Default)]
pub struct Answer {
    /// With 0, the connection is closed instead.
    pub status: u16,
    pub header: Option<String>,
    pub body: String,
}

impl From<u16> for Answer {
    fn from(status: u16) -> Answer {
        Answer { status, ..Answer::default() }
    }
}

/// It is given each request and its number, from 0.
type Script = Box<dyn FnMut(usize, &Request) -> Answer + Send>;

struct Shared {
    log: Mutex<(Script, Vec<Request>)>,
    is_stopped: AtomicBool,
    tls: Option<Arc<ServerConfig>>,
}

pub struct Peer {
    pub port: u16,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

/// A listener below the ports that the kernel hands out, so its port stays free when it is closed.
pub fn listener() -> TcpListener {
    until("a port", || TcpListener::bind(("127.0.0.1", free_port())).ok())
}

impl Peer {
    pub fn new<A: Into<Answer>>(script: impl FnMut(usize, &Request) -> A + Send + 'static) -> Peer {
        Peer::with_tls(None, script)
    }

    pub fn with_tls<A: Into<Answer>>(
        tls: Option<ServerConfig>,
        mut script: impl FnMut(usize, &Request) -> A + Send + 'static,
    ) -> Peer {
        let script: Script = Box::new(move |number, request| script(number, request).into());
        let (log, is_stopped) = (Mutex::new((script, Vec::new())), AtomicBool::new(false));
        let (shared, listener) = (Shared { log, is_stopped, tls: tls.map(Arc::new) }, listener());
        let port = listener.local_addr().unwrap().port();
        let mut peer = Peer { port, shared: Arc::new(shared), acceptor: None };
        peer.accept(listener);
        peer
    }

    fn accept(&mut self, listener: TcpListener) {
        let shared = self.shared.clone();
        self.acceptor = Some(thread::spawn(move || {
            let mut open = Vec::new();
            for stream in listener.incoming().take_while(|_| !shared.is_stopped.load(SeqCst)) {
                let (stream, shared, number) = (stream.unwrap(), shared.clone(), open.len());
                open.push(stream.try_clone().unwrap());
                thread::spawn(move || {
                    match shared.tls.clone().map(|tls| ServerConnection::new(tls).unwrap()) {
                        Some(tls) => shared.serve(StreamOwned::new(tls, &stream), number),
                        None => shared.serve(&stream, number),
                    };
                    let _ = stream.shutdown(std::net::Shutdown::Both);
                });
            }
            open.iter().for_each(|stream| _ = stream.shutdown(std::net::Shutdown::Both));
        }));
    }

    /// Closes the port and every connection.
    pub fn stop(&mut self) {
        let Some(acceptor) = self.acceptor.take() else { return };
        self.shared.is_stopped.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        acceptor.join().unwrap();
    }

    pub fn restart(&mut self) {
        self.shared.is_stopped.store(false, SeqCst);
        self.accept(until("the port", || TcpListener::bind(("127.0.0.1", self.port)).ok()));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.log.lock().unwrap().1.clone()
    }

    /// The requests that it has answered with 2xx.
    pub fn accepted(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.status / 100 == 2).collect()
    }

    #[track_caller]
    pub fn await_requests(&self, count: usize) -> Vec<Request> {
        until(&format!("{count} requests"), || {
            Some(self.requests()).filter(|requests| requests.len() >= count)
        })
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn serve(&self, stream: impl Read + Write, connection: usize) -> Option<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut head = stream.by_ref().lines().map_while(Result::ok);
            let line = head.next()?.strip_suffix(" HTTP/1.1")?.to_owned();
            let headers = head.map_while(|line| {
                line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            });
            let headers: HashMap<_, _> = headers.collect();
            let mut body = vec![0; headers.get("content-length")?.parse().unwrap()];
            stream.read_exact(&mut body).ok()?;

            let request =
                Request { line, headers, body, at: Instant::now(), connection, status: 0 };
            let mut log = self.log.lock().unwrap();
            let (script, requests) = &mut *log;
            let Answer { status, header, body } = script(requests.len(), &request);
            requests.push(Request { status, ..request });
            drop(log);
            if status == 0 {
                return None;
            }
            let header = header.map(|header| header + "\r\n").unwrap_or_default();
            let length = body.len();
            let answer =
                format!("HTTP/1.1 {status} -\r\n{header}Content-Length: {length}\r\n\r\n{body}");
            stream.get_mut().write_all(answer.as_bytes()).ok()?;
        }
    }
}
