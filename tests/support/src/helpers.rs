//! What several suites need, apart from a folder and a node.

use serde_json::Value;
use std::collections::HashSet;
use std::io::Write;
use std::net::TcpListener;
use std::sync::{LazyLock, Mutex};

/// A number from the environment, for the tests that have a long form.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// Checks that a stage's problem has these words.
pub fn has_problem(words: &str) -> impl Fn(&Value) -> bool {
    move |stage| stage["problem"].as_str().is_some_and(|problem| problem.contains(words))
}

/// The field `n` of each record.
pub fn numbers(records: &[Value]) -> Vec<u64> {
    records.iter().map(|record| record["n"].as_u64().unwrap()).collect()
}

pub fn gzip(content: &(impl AsRef<[u8]> + ?Sized)) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// A loopback listener that does not block, and its address.
pub fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// A loopback port that nobody listens on, and that no other test is given.
///
/// It lies below the ports that the kernel hands out, so it stays free while a server restarts.
pub fn free_port() -> u16 {
    static GIVEN: LazyLock<Mutex<HashSet<u16>>> = LazyLock::new(Mutex::default);
    let mut given = GIVEN.lock().unwrap();
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000))
        .find(|&port| given.insert(port) && TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}
