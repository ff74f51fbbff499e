//! Syslog over TLS, with Python's `ssl`, which is OpenSSL, as the client.

use crate::{column, feed, send, syslog_to_file};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use weir_test_support::{Node, Scratch};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Authority {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        Authority(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    /// Writes `ca.pem`, and `server.pem` and `server.key` for `localhost`.
    pub fn set_up(scratch: &Scratch) -> Authority {
        let authority = Authority::new();
        scratch.write("ca.pem", authority.0.pem());
        authority.issue(scratch, "server", Some("server"), "localhost");
        authority
    }

    fn issue(&self, scratch: &Scratch, file: &str, common_name: Option<&str>, dns_name: &str) {
        let mut parameters = CertificateParams::new([dns_name.into()]).unwrap();
        parameters.use_authority_key_identifier_extension = true;
        parameters.distinguished_name.remove(DnType::CommonName);
        parameters.distinguished_name.push(DnType::OrganizationName, "test");
        common_name.inspect(|name| parameters.distinguished_name.push(DnType::CommonName, *name));
        let key = KeyPair::generate().unwrap();
        scratch.write(&format!("{file}.pem"), parameters.signed_by(&key, &self.0).unwrap().pem());
        scratch.write(&format!("{file}.key"), key.serialize_pem());
    }
}

fn server(more: &str) -> (Scratch, Authority) {
    let scratch = syslog_to_file(&format!(
        r#"tag "from.%{{client_name}}"; tls {{ cert "server.pem"; key "server.key"; {more} }}"#
    ));
    let authority = Authority::set_up(&scratch);
    (scratch, authority)
}

/// Sends the text and closes at once, without reading and without TLS's own goodbye.
fn client(scratch: &Scratch, node: &Node, version: &str, certificate: &str, text: &str) {
    let script = r#"
import socket, ssl, sys
_, address, version, own, text = sys.argv
context = ssl.create_default_context(cafile="ca.pem")
context.maximum_version = ssl.TLSVersion["TLSv" + version]
if own:
    context.load_cert_chain(own + ".pem", own + ".key")
try:
    with context.wrap_socket(socket.create_connection(address.split(":")), server_hostname="localhost") as tls:
        tls.sendall(text.encode())
except OSError as error:
    print(error, file=sys.stderr)
"#;
    let arguments = ["-", &node.address("in"), version, certificate, text];
    feed(scratch.program("python3").args(arguments), script);
}

#[test]
fn tls_carries_both_framings_and_a_stalled_handshake_holds_up_no_one() {
    let (scratch, _) = server("");
    let node = scratch.start();
    let _stalled = send(&node, [0x16, 0x03]);
    send(&node, "<13>plain text\n");
    let long = "x".repeat(100_000);
    for (version, count) in [("1_2", 3), ("1_3", 6)] {
        client(&scratch, &node, version, "", &format!("7 <13>a\nb{long}\n<13>last"));
        let records = scratch.await_records("out.jsonl", count);
        assert_eq!(column(&records, "message")[count - 3..], ["a\nb", &long, "last"]);
    }
    node.await_stage("in", |stage| stage["other"]["failed_handshakes"].is_u64());
}

#[test]
fn a_client_certificate_is_required_by_default_and_its_name_makes_the_tag() {
    let (scratch, authority) = server(r#"client-ca "ca.pem""#);
    authority.issue(&scratch, "named", Some("acme"), "other.example");
    authority.issue(&scratch, "unnamed", None, "web.example");
    Authority::new().issue(&scratch, "forged", Some("acme"), "other.example");
    let node = scratch.start();
    for version in ["1_2", "1_3"] {
        client(&scratch, &node, version, "", "refused\n");
        client(&scratch, &node, version, "forged", "refused\n");
    }
    node.await_stage("in", |stage| stage["other"]["failed_handshakes"] == 4);
    client(&scratch, &node, "1_3", "named", "one\n");
    scratch.await_lines("out.jsonl", 1);
    client(&scratch, &node, "1_2", "unnamed", "two\n");
    let records = scratch.await_records("out.jsonl", 2);
    assert_eq!(column(&records, "tag"), ["from.acme", "from.web.example"]);
    assert_eq!(column(&records, "client_name"), ["acme", "web.example"]);
}

#[test]
fn an_optional_certificate_may_be_missing_but_not_forged() {
    let (scratch, _) = server(r#"client-ca "ca.pem"; client-cert optional"#);
    Authority::new().issue(&scratch, "forged", Some("acme"), "other.example");
    let node = scratch.start();
    client(&scratch, &node, "1_3", "forged", "refused\n");
    node.await_stage("in", |stage| stage["other"]["failed_handshakes"] == 1);
    client(&scratch, &node, "1_3", "", "<13>1 - - - - - [client_name a=\"acme\"] anonymous\n");
    assert_eq!(column(&scratch.await_records("out.jsonl", 1), "tag"), ["from._"]);
}

#[test]
fn certificates_may_be_saved_on_windows_but_the_key_must_fit() {
    let (scratch, authority) = server(r#"client-ca "ca.pem""#);
    for name in ["ca.pem", "server.pem", "server.key"] {
        let text = scratch.read(name).trim_end().replace('\n', "\r\n");
        scratch.write(name, format!("\u{feff}{text}"));
    }
    scratch.weir(&["check", "weir.kdl"]).exits(0);
    authority.issue(&scratch, "other", None, "localhost");
    scratch.rename("other.key", "server.key");
    scratch.weir(&["check", "weir.kdl"]).fails("the key does not fit");
}
