//! `put` lines on one lasting connection. The server answers only errors, and names no line.

use crate::point::Point;
use std::fmt::Write as _;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;
use weir::host::{self, Level};
use weir::{Error, Result};

/// The server drops a longer line.
const LONGEST_LINE: usize = 1024;

pub struct Telnet {
    endpoint: String,
    stream: Option<TcpStream>,
}

fn line(Point { metric, time, value, tags, .. }: &Point) -> String {
    let mut line = format!("put {metric} {time} {value}");
    tags.iter().for_each(|(key, value)| _ = write!(line, " {key}={value}"));
    line + "\n"
}

pub fn check(point: &Point) -> Result<()> {
    let too_long = || Error::new("its line is longer than the 1,024 bytes that telnet takes");
    (line(point).len() <= LONGEST_LINE).then_some(()).ok_or_else(too_long)
}

/// Logs what the server has said, and returns whether it has closed the connection.
fn listen(stream: &TcpStream) -> bool {
    const MOST: usize = 1 << 20;
    let mut said = Vec::new();
    let ending = stream.take(MOST as u64).read_to_end(&mut said);
    for complaint in String::from_utf8_lossy(&said).lines() {
        host::log(Level::Warn, &format!("the server said: {complaint}"));
    }
    host::count("server_errors", said.iter().filter(|byte| **byte == b'\n').count() as u64);
    ending.map_or_else(|error| error.kind() != ErrorKind::WouldBlock, |length| length < MOST)
}

impl Telnet {
    pub fn new(endpoint: String) -> Telnet {
        Telnet { endpoint, stream: None }
    }

    pub fn put(&mut self, points: &[Point]) -> Result<()> {
        self.send(&points.iter().map(line).collect::<String>())
            .map_err(|error| Error::new(format_args!("cannot write to {}: {error}", self.endpoint)))
    }

    fn send(&mut self, lines: &str) -> io::Result<()> {
        // A write to a connection that the server has closed would succeed, and be lost.
        let open = self.stream.take().filter(|stream| !listen(stream));
        let mut stream = open.map_or_else(|| TcpStream::connect(&self.endpoint), Ok)?;
        stream.set_nonblocking(false)?;
        stream.write_all(lines.as_bytes())?;
        stream.set_nonblocking(true)?;
        self.stream = Some(stream);
        Ok(())
    }

    /// Closing with something unread would reset the connection, and lose the last lines.
    pub fn close(&mut self) {
        let Some(stream) = self.stream.take() else { return };
        let ending = (stream.set_nonblocking(false))
            .and_then(|()| stream.set_read_timeout(Some(Duration::from_secs(1))))
            .and_then(|()| stream.shutdown(Shutdown::Write));
        if ending.is_ok() {
            listen(&stream);
        }
    }
}
