//! A module's requests reach only what it is granted. Every address here is the test's own.

use crate::server::Server;
use crate::{TAIL, assert_letters, folder, numbered, vary};
use rcgen::CertifiedKey;
use std::net::TcpListener;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use weir_test_support::{Ran, Scratch, has_problem, json};

fn pipeline(url: &str, sandbox: &str) -> Scratch {
    let output =
        format!(r#"output "./world_output.wasm" id=o {{ url "{url}"; sandbox {{ {sandbox} }} }}"#);
    folder(&format!("{TAIL}\nmatch t {{ {output} }}"), &["world_output"])
}

/// Has the module do each action with an address, and checks the words of what it got.
#[track_caller]
fn attempt(scratch: &Scratch, cases: &[(&str, &str, &str)]) -> Ran {
    scratch.feed(cases.iter().map(|(action, with, _)| json!({"do": action, "with": with})));
    let ran = Ran::of(scratch.command(&["run", "weir.kdl", "--once"]).env("KEY", "s3cret"));
    assert_eq!(ran.code, Some(3), "{ran:#?}");
    assert_letters(
        scratch,
        &cases.iter().map(|(.., words)| ("refused", *words)).collect::<Vec<_>>(),
    );
    ran
}

const DENIED: &str = "does not grant";

#[test]
fn a_listener_that_is_not_granted_is_not_reached_directly_by_another_name_or_by_a_redirect() {
    let (granted, other) = (Server::start(), Server::start());
    let (own, port) = (granted.port, other.port);
    granted.seen().script = [format!("307 Moved\r\nlocation: {}/", other.url)].into();
    let scratch = pipeline(&granted.url, &format!(r#"allow-http "{}""#, granted.url));
    let ran = attempt(
        &scratch,
        &[
            ("GET", &granted.url, DENIED),
            ("GET", &other.url, DENIED),
            ("GET", &format!("http://localhost:{port}"), DENIED),
            ("GET", &format!("http://[::ffff:127.0.0.1]:{port}"), DENIED),
            ("GET", &format!("http://2130706433:{port}"), DENIED),
            ("GET", &format!("http://localhost:{own}"), DENIED),
            ("GET", &format!("https://127.0.0.1:{own}"), DENIED),
            ("CONNECT", &granted.url, DENIED),
            ("TRACE", &granted.url, DENIED),
            ("connect", &format!("127.0.0.1:{port}"), "ermission denied"),
            ("connect", &format!("127.0.0.1:{own}"), "ermission denied"),
            ("GET", &granted.url, "status 200"),
        ],
    );
    assert_eq!((granted.seen().requests.len(), other.seen().connections), (2, 0));
    assert!(ran.stderr.contains(&format!("`allow-http` does not grant {}", other.url)), "{ran:#?}");
}

#[test]
fn allow_tcp_grants_no_request() {
    let server = Server::start();
    let scratch = pipeline(&server.url, &format!(r#"allow-tcp "127.0.0.1:{}""#, server.port));
    attempt(&scratch, &[("GET", &server.url, DENIED)]);
    assert_eq!(server.seen().connections, 0);
}

#[test]
fn a_secret_header_replaces_the_guests_and_goes_to_its_own_origin_alone() {
    let (first, second) = (Server::start(), Server::start());
    let named = format!("http://localhost:{}", second.port);
    let grants = format!(
        r#"allow-http "{}" {{ secret-header X-Key Bearer (env)KEY; basic-auth me pw }}
        allow-http "{named}""#,
        first.url
    );
    let cases = [("GET", &*first.url, "status 200"), ("GET", &*named, "status 200")];
    let ran = attempt(&pipeline(&first.url, &grants), &cases);
    let [first, second] = [first, second].map(|server| server.seen().requests[0].headers.clone());
    assert_eq!([&first["x-key"], &first["authorization"]], ["Bearer s3cret", "Basic bWU6cHc="]);
    assert_eq!([&second["x-key"], &second["host"]], ["the guest's", &named["http://".len()..]]);
    assert!(!second.contains_key("authorization") && !ran.stderr.contains("s3cret"));
}

#[test]
fn a_response_is_bounded_by_the_modules_memory() {
    let server = Server::start();
    server.seen().padding = 9 << 20;
    let scratch = pipeline(&server.url, &format!(r#"allow-http "{}"; memory "32MiB""#, server.url));
    attempt(&scratch, &[("GET", &server.url, "larger than a quarter of its memory")]);
}

#[test]
fn tls_is_the_hosts_and_an_unknown_certificate_holds_the_events() {
    let CertifiedKey { cert, signing_key } =
        rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(weir_net::crypto());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let server = Server::with_tls(Some(
        config.with_single_cert(vec![cert.der().clone()], key).unwrap().into(),
    ));
    let url = format!("https://localhost:{}", server.port);

    let scratch = pipeline(&url, &format!(r#"allow-http "{url}" {{ /* tls */ }}"#));
    scratch.feed(numbered(0..20_000));
    let node = scratch.start();
    node.await_stage("o", has_problem("certificate"));
    node.stop();
    scratch.write("ca.pem", cert.pem());
    scratch
        .write("weir.kdl", scratch.read("weir.kdl").replace("/* tls */", r#"tls { ca "ca.pem" }"#));
    scratch.once().exits(0);
    server.awaits(0..20_000);
}

#[test]
fn the_trial_of_a_push_connects_to_nothing_and_blames_no_version_for_that() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let block = format!(
        r#"match t {{
            filter (upload)edit {{ sandbox {{ allow-tcp "{address}" }} }}
            output file {{ path "out.jsonl" }}
        }}"#
    );
    let scratch = folder(&format!("{TAIL}\n{block}"), &["hostile"]);
    vary(&scratch, "hostile.wasm", "second.wasm");
    scratch.feed([json!({"do": "connect", "with": address})]);
    let node = scratch.start();
    node.await_stage("t/edit", |stage| stage["in"] == 1);
    for file in ["hostile.wasm", "second.wasm"] {
        let pushed = scratch.weir(&["module", "push", "edit", file]);
        assert!(pushed.code == Some(0) && pushed.stderr.contains("untried"), "{pushed:#?}");
        scratch.await_lines("out.jsonl", 1);
    }
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}
