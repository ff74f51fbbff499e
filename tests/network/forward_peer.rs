//! Both ends of a Forward connection, on rmpv.

pub use rmpv::Value as Pack;
use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;
use weir_test_support::{Node, Scratch, free_port};

/// A source `in` with these options, whose events go to `out.jsonl` with their `tag`.
pub fn to_file(source: &str, options: &str) -> Scratch {
    Scratch::new(&format!(
        r#"source {source} id=in {{ listen "127.0.0.1:0"; {options} }}
           match {{ output file {{ path "out.jsonl"; tag-key tag; time-key at }} }}"#
    ))
}

pub fn free_address() -> String {
    format!("127.0.0.1:{}", free_port())
}

/// Writes `NAME.pem` and `NAME.key`, a certificate of that name which signs itself.
pub fn certify(name: &str, scratches: &[&Scratch]) {
    let mut parameters = rcgen::CertificateParams::new([name.into()]).unwrap();
    parameters.distinguished_name.push(rcgen::DnType::CommonName, name);
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = parameters.self_signed(&key).unwrap();
    for scratch in scratches {
        scratch.write(&format!("{name}.pem"), certificate.pem());
        scratch.write(&format!("{name}.key"), key.serialize_pem());
    }
}

pub fn list<const N: usize>(items: [Pack; N]) -> Pack {
    Pack::Array(items.into())
}

pub fn map<const N: usize>(fields: [(&str, Pack); N]) -> Pack {
    Pack::Map(fields.map(|(key, value)| (key.into(), value)).into())
}

pub fn pack(value: &Pack) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).unwrap();
    bytes
}

/// 2026-03-04T05:06:07.000000089Z.
pub fn event_time() -> Pack {
    Pack::Ext(0, [1_772_600_767_u32.to_be_bytes(), 89_u32.to_be_bytes()].concat())
}

/// The entry of the record `{"n": n}`.
pub fn entry(n: u64) -> Pack {
    list([event_time(), map([("n", n.into())])])
}

pub fn packed(numbers: std::ops::Range<u64>) -> Vec<u8> {
    numbers.flat_map(|n| pack(&entry(n))).collect()
}

pub struct Wire(pub BufReader<TcpStream>);

impl Wire {
    pub fn new(stream: TcpStream) -> Wire {
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        Wire(BufReader::new(stream))
    }

    /// A connection to the source `in`.
    pub fn to(node: &Node) -> Wire {
        Wire::new(TcpStream::connect(node.address("in")).unwrap())
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    pub fn send(&mut self, value: &Pack) {
        self.write(&pack(value));
    }

    /// The next value, unless the other end has closed the connection.
    pub fn receive(&mut self) -> Option<Pack> {
        let result = rmpv::decode::read_value(&mut self.0);
        assert!(
            !result.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        );
        result.ok()
    }

    /// Sends entries in any form, and waits for their acknowledgement.
    #[track_caller]
    pub fn deliver(&mut self, tag: &str, entries: impl Into<Pack>) {
        self.send(&list([tag.into(), entries.into(), map([("chunk", "id".into())])]));
        assert_eq!(self.receive(), Some(map([("ack", "id".into())])));
    }
}
