//! Configuration, routing, templates and syslog, through the real binary.

mod errors;
mod files;
mod main_job;
mod routing;
mod syslog;
mod syslog_limits;
mod syslog_tls;
mod syslog_udp;

use std::io::Write;
use std::net::TcpStream;
use std::process::{Command, Stdio};
use weir_test_support::{Node, Scratch, Value};

/// A source `in` with these options, whose events go to `out.jsonl` with their `time` and `tag`.
fn syslog_to_file(options: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source syslog id=in {{ listen "127.0.0.1:0"; {options} }}
           match {{ output file {{ path "out.jsonl"; time-key time; tag-key tag }} }}"#
    ))
}

/// Opens a connection to the source `in`, and sends this.
fn send(node: &Node, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(node.address("in")).unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

/// Runs a client with this on its standard input.
fn feed(client: &mut Command, input: &str) {
    let spawned = client.stdin(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("{client:?}: {error}"));
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success(), "{client:?}");
}

fn nc(address: &str, input: &str) {
    let (host, port) = address.rsplit_once(':').unwrap();
    feed(Command::new("nc").args(["-N", host, port]), input);
}

/// One field of each record, which is text or missing.
fn column<'a>(records: &'a [Value], key: &str) -> Vec<&'a str> {
    records.iter().map(|record| record[key].as_str().unwrap_or("")).collect()
}
