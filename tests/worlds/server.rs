//! An HTTP server on loopback that notes what it is sent, and answers as it is told.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Instant;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};
use weir_test_support::until;

/// In place of an answer: none ever comes, or the connection is closed.
pub const SILENCE: &str = "silence";
pub const HANG_UP: &str = "hang up";

#[derive(Clone, Debug)]
pub struct Request {
    pub headers: HashMap<String, String>,
    pub body: String,
    pub at: Instant,
    pub was_accepted: bool,
}

#[derive(Default)]
pub struct Seen {
    pub connections: usize,
    pub requests: Vec<Request>,
    /// The status and any headers of the next answers.
    pub script: VecDeque<String>,
    /// The answer once those are used up, if not 200.
    pub otherwise: Option<&'static str>,
    /// The size of each answer's body.
    pub padding: usize,
}

pub struct Server {
    pub port: u16,
    pub url: String,
    seen: Arc<Mutex<Seen>>,
}

impl Server {
    pub fn start() -> Server {
        Server::with_tls(None)
    }

    pub fn with_tls(tls: Option<Arc<ServerConfig>>) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, seen) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Seen>>::default());
        let shared = seen.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (seen, tls) = (shared.clone(), tls.clone());
                seen.lock().unwrap().connections += 1;
                thread::spawn(move || match tls.map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(tls) => serve(StreamOwned::new(tls, socket), &seen),
                    None => serve(socket, &seen),
                });
            }
        });
        Server { port, url: format!("http://127.0.0.1:{port}"), seen }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    /// The numbers in the requests that it has accepted.
    pub fn numbers(&self) -> Vec<u64> {
        let seen = self.seen();
        let accepted = seen.requests.iter().filter(|request| request.was_accepted);
        accepted.flat_map(|request| request.body.lines()).map(|n| n.parse().unwrap()).collect()
    }

    /// Waits for as many numbers, and asserts that they are these.
    #[track_caller]
    pub fn awaits(&self, expected: impl IntoIterator<Item = u64>) {
        let expected: Vec<u64> = expected.into_iter().collect();
        let enough = || Some(self.numbers()).filter(|numbers| numbers.len() >= expected.len());
        assert_eq!(until("the server to have the events", enough), expected);
    }
}

fn serve(stream: impl Read + Write, seen: &Mutex<Seen>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let lines = (&mut stream).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        if head.is_empty() {
            return Ok(());
        }
        let mut headers = HashMap::<String, String>::new();
        for (name, value) in head.iter().filter_map(|line| line.split_once(": ")) {
            headers.entry(name.to_lowercase()).or_default().push_str(value);
        }
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        stream.read_exact(&mut body)?;

        let mut seen = seen.lock().unwrap();
        let answer = seen.script.pop_front().unwrap_or(seen.otherwise.unwrap_or("200 OK").into());
        let (body, was_accepted) = (String::from_utf8(body).unwrap(), answer.starts_with('2'));
        seen.requests.push(Request { headers, body, at: Instant::now(), was_accepted });
        let padding = " ".repeat(seen.padding);
        drop(seen);
        match &*answer {
            SILENCE => return io::copy(&mut stream, &mut io::sink()).map(drop),
            HANG_UP => return Ok(()),
            _ => {}
        }
        let head = format!("HTTP/1.1 {answer}\r\ncontent-length: {}\r\n\r\n", padding.len());
        stream.get_mut().write_all((head + &padding).as_bytes())?;
        stream.get_mut().flush()?;
    }
}
