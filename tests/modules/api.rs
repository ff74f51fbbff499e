//! The socket, TLS, `curl` and `weir status`.

use crate::*;
use std::os::unix::fs::PermissionsExt;

#[test]
fn by_default_there_is_only_a_private_socket_which_curl_can_drive() {
    let scratch = folder(&pipeline("", ""));
    let node = scratch.start();
    let mode = |name| scratch.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("weir-data"), mode("weir-data/admin.sock")), (0o700, 0o600));
    assert_eq!(node.status()["admin_address"], Value::Null);
    let curl = |line: &str| {
        let (status, body) =
            scratch.curl(&words(&format!("--unix-socket weir-data/admin.sock http://weir{line}")));
        (status, serde_json::from_str::<Value>(&body).unwrap_or_else(|_| panic!("{line}: {body}")))
    };
    assert_eq!(curl("/v1/status").1["ready"], true);
    assert_eq!(
        curl("/v1/modules/edit -T push_one.wasm").1["digest"],
        scratch.digest("push_one.wasm")
    );
    scratch.pass("a");
    assert_eq!(curl("/v1/modules/edit?dry-run=true -T push_two.wasm").1["differing"], 1);
    assert_eq!(curl("/v1/modules/edit -X PUT --data-binary @push_two.wasm").1["tried"], 1);
    assert_eq!(scratch.pass("b")["by"], "2");
    assert_eq!(curl("/v1/modules/edit/rollback -X POST").0, 200);
    assert_eq!(scratch.pass("c")["by"], "1");
    for (line, expected) in [
        ("/", 404),
        ("/v1/status -X DELETE", 405),
        ("/v1/status?tennant=a", 400),
        ("/v1/status?tenant=a", 404),
        ("/v1/modules/%ff", 400),
        ("/v1/modules/edit?dryrun=true -T push_two.wasm", 400),
        ("/v1/modules/edit -T weir.kdl", 422),
        ("/v1/tokens -X POST", 400),
        ("/v1/dead-letters/purge -X POST", 400),
        ("/v1/status -u name:password", 401),
    ] {
        let (status, body) = curl(line);
        assert!(status == expected && body["error"].is_string(), "{line}: {status} {body}");
    }
    node.stop();
    assert!(!scratch.path("weir-data/admin.sock").exists());
}

#[test]
fn the_refusal_of_a_large_upload_reaches_a_client_that_is_still_sending() {
    let scratch =
        folder(&pipeline("", r#"admin { listen "127.0.0.1:0"; max-upload-size "16MiB" }"#));
    let node = scratch.start();
    let url = format!("http://{}", admin_address(&node));
    scratch.write("large.wasm", vec![0; 16 << 20]);
    let reader = scratch.token("--read-only");
    scratch
        .run_with(&reader, &format!("module push edit large.wasm --node {url}"))
        .fails("read-only");
    scratch.append("large.wasm", "x");
    let (admin, url) =
        (format!("Authorization: Bearer {}", scratch.token("--admin")), url + "/v1/modules/edit");
    for header in ["Expect: 100-continue", "Expect:", "Transfer-Encoding: chunked"] {
        let (status, body) = scratch.curl(&["-H", &admin, "-H", header, "-T", "large.wasm", &url]);
        assert!(status == 413 && body.contains("max-upload-size"), "{header}: {status} {body}");
    }
}

const TLS: &str = r#"tls { cert "server.pem"; key "server.key" }"#;

fn certify(scratch: &Scratch, name: &str) {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    scratch.write(&format!("{name}.pem"), pair.cert.pem());
    scratch.write(&format!("{name}.key"), pair.signing_key.serialize_pem());
}

#[test]
fn any_address_but_loopback_needs_tls() {
    let scratch = Scratch::new("");
    certify(&scratch, "server");
    // The unknown filter ends each check before it would try an address.
    let needs_tls = |address: &str, tls: &str| {
        let more = format!(r#"admin {{ listen "{address}"; {tls} }}; filter nonesuch"#);
        scratch.write("weir.kdl", pipeline("", &more));
        let ran = scratch.run("check weir.kdl");
        assert!(ran.code == Some(1) && ran.stderr.contains("unknown filter"), "{ran:?}");
        ran.stderr.contains("needs TLS")
    };
    for address in ["0.0.0.0:7070", "[::]:7070", "192.0.2.1:7070"] {
        assert!(needs_tls(address, "") && !needs_tls(address, TLS), "{address}");
    }
    assert!(!needs_tls("127.0.0.1:7070", "") && !needs_tls("[::1]:7070", ""));
}

#[test]
fn over_tls_the_certificate_is_checked_and_a_token_is_still_needed() {
    let scratch = folder(&pipeline("", &format!(r#"admin {{ listen "127.0.0.1:0"; {TLS} }}"#)));
    certify(&scratch, "server");
    certify(&scratch, "other");
    let node = scratch.start();
    let (url, token) = (format!("https://{}", admin_address(&node)), scratch.token("--admin"));
    let push = format!("module push edit push_one.wasm --node {url}");
    scratch.run_with(&token, &push).fails("certificate");
    scratch.run_with(&token, &format!("{push} --ca other.pem")).fails("certificate");
    scratch.run_with(&token, &push.replace("https", "http")).fails("https://");
    scratch.run(&format!("{push} --ca server.pem")).fails("a token is needed");
    scratch.run_with(&token, &format!("{push} --ca server.pem")).exits(0);
    let curl = |more: &str| {
        scratch.curl(&words(&format!("--cacert server.pem {url}/v1/modules {more}"))).0
    };
    assert_eq!((curl(""), curl(&format!("--oauth2-bearer {token}"))), (401, 200));
}

#[test]
fn status_succeeds_only_on_a_running_node_however_that_is_named() {
    let scratch = folder(&pipeline(r#"initial="push_counter.wasm""#, ""));
    scratch.run("status").fails("not a data folder");
    let node = scratch.start();
    scratch.pass("a");
    for name in ["weir-data", "weir.kdl"] {
        let shown = scratch.run(&format!("status --node {name}")).exits(0);
        let rows: Vec<_> = shown.lines().map(words).collect();
        assert!(rows.contains(&words("app/edit filter 1 1 0 0 0 seen=1")), "{shown}");
    }
    node.kill();
    scratch.run("status").fails("no node is ready");
}
