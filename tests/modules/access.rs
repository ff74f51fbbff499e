//! Who may call what.

use crate::*;

const CONFIG: &str = r#"
    admin { listen "127.0.0.1:0" }
    source tail { path "acme.log"; tag acme }
    source tail { path "beta.log"; tag beta }
    tenant acme match=acme {
        limits { when-full wait }
        filter (upload)edit initial="push_counter.wasm"
        filter "./push_picky.wasm"
        output file { path "acme.jsonl" }
    }
    tenant beta match=beta {
        limits { when-full wait }
        filter (upload)edit initial="push_one.wasm"
        output file { path "beta.jsonl" }
    }
    filter (upload)shared match=none initial="push_one.wasm"
"#;

/// A node on which the tenant `acme` has a secret in its log, recent events and dead letters.
fn with_secret(scratch: &Scratch) -> Node<'_> {
    scratch.write("acme.log", "poison hush\n");
    let node = scratch.start();
    until("a dead letter", || scratch.dead_letters().pop());
    node
}

/// Every route, as the router's own table has it. The manual must agree on who may call each.
fn routes(scratch: &Scratch) -> Vec<Value> {
    let (_, body) =
        scratch.curl(&["--unix-socket", "weir-data/admin.sock", "http://weir/v1/routes"]);
    let routes: Vec<Value> = serde_json::from_str(&body).unwrap();
    let manual = std::fs::read_to_string(root().join("docs/admin-api.md")).unwrap();
    let rows: Vec<_> =
        manual.lines().filter(|line| line.starts_with("| `") && line.contains(" /v1/")).collect();
    assert_eq!(rows.len(), routes.len());
    for (row, route) in rows.iter().zip(&routes) {
        let (text, open) = (
            |key| route[key].as_str().unwrap(),
            |key| if route[key] == true { "yes" } else { "no" },
        );
        let start = format!(
            "| `{} {}` | {} | {} |",
            text("method"),
            text("path"),
            open("tenants"),
            open("read_only")
        );
        assert!(row.starts_with(&start), "the manual has {row}, not {start}");
    }
    routes
}

/// Calls a route over TCP, with arguments that would have an effect.
fn call(
    scratch: &Scratch,
    address: &str,
    route: &Value,
    token: Option<&str>,
    query: &str,
) -> (u16, String) {
    let path = route["path"].as_str().unwrap().replace("{name}", "edit").replace("{id}", "victim");
    assert!(!path.contains('{'), "{path} needs an example");
    let end = if path == "/v1/tap" { "&duration=1ms" } else { "" };
    let url = format!("http://{address}{path}?{query}{end}");
    let header =
        token.map_or("Authorization:".into(), |token| format!("Authorization: Bearer {token}"));
    let body: &[&str] = if route["method"] == "PUT" { &["-T", "push_two.wasm"] } else { &[] };
    scratch.curl(&[&["-X", route["method"].as_str().unwrap(), "-H", &header, &url], body].concat())
}

/// All that a call could change of the tenant `acme` and of the operator.
fn holdings(scratch: &Scratch) -> [Vec<Value>; 4] {
    ["module list --tenant acme", "module history shared", "token list", "dead-letters list"]
        .map(|line| scratch.table(line))
}

#[test]
fn every_route_refuses_a_missing_unknown_revoked_or_expired_token() {
    let scratch = folder(CONFIG);
    let node = with_secret(&scratch);
    scratch.token("--admin --name victim");
    let (revoked, expired) = (scratch.token("--admin"), scratch.token("--admin --expires 1ms"));
    let revoked_tenant = scratch.token("--tenant acme");
    for token in [&revoked, &revoked_tenant] {
        scratch.run_with(token, "status").exits(0);
        scratch.run(&format!("token revoke {token}")).exits(0);
    }
    let (address, before) = (admin_address(&node), holdings(&scratch));
    let hash = before[2][0]["sha256"].as_str().unwrap();
    let unknown = json!({"method": "GET", "path": "/nowhere"});
    for route in routes(&scratch).iter().chain([&unknown]) {
        for (token, why) in [
            (None, "a token is needed"),
            (Some(""), "does not know"),
            (Some(hash), "does not know"),
            (Some(&revoked), "revoked"),
            (Some(&revoked_tenant), "revoked"),
            (Some(&expired), "expired"),
        ] {
            let (status, body) = call(&scratch, &address, route, token, "tenant=acme");
            assert!(status == 401 && body.contains(why), "{route} with {token:?}: {status} {body}");
        }
    }
    assert_eq!(holdings(&scratch), before);
}

#[test]
fn no_route_lets_a_tenant_see_or_change_what_is_not_its_own() {
    let scratch = folder(CONFIG);
    let node = with_secret(&scratch);
    scratch.token("--admin --name victim");
    let (acme, beta) = (scratch.token("--tenant acme"), scratch.token("--tenant beta"));
    let (address, before, mut seen) = (admin_address(&node), holdings(&scratch), String::new());
    for route in &routes(&scratch) {
        let (status, body) = call(&scratch, &address, route, Some(&beta), "tenant=acme");
        assert_eq!(status, 403, "{route}: {body}");
        let (status, body) = call(&scratch, &address, route, Some(&beta), "");
        assert_eq!(status, if route["tenants"] == true { 200 } else { 403 }, "{route}: {body}");
        assert!(
            ["acme", "hush", "shared", "tail"].iter().all(|word| !body.contains(word)),
            "{route}: {body}"
        );
        if route["method"] == "GET" {
            seen += &call(&scratch, &address, route, Some(&acme), "").1;
        }
    }
    assert!(
        seen.contains("saw poison hush") && seen.contains(r#""message":"poison hush""#),
        "{seen}"
    );
    let id = before[3][0]["id"].as_str().unwrap();
    assert_eq!(
        scratch.run_with(&beta, &format!("dead-letters list --json --id {id}")).exits(0),
        ""
    );
    for (line, why) in [
        ("module logs acme/edit", "no module"),
        ("module logs shared", "no module"),
        ("module push shared push_two.wasm", "no filter"),
        ("module push ../acme/edit push_two.wasm", "no filter"),
        ("dead-letters list --stage acme/push_picky", "no stage"),
        ("token create --tenant beta", "admin token"),
        (
            &format!("module rollback edit --to {}", scratch.digest("push_counter.wasm")),
            "no version",
        ),
    ] {
        scratch.run_with(&beta, line).fails(why);
    }
    assert_eq!(holdings(&scratch), before);
}

#[test]
fn a_read_only_token_changes_nothing_and_sees_no_event() {
    let scratch = folder(CONFIG);
    let node = with_secret(&scratch);
    scratch.token("--admin --name victim");
    let tokens =
        [(scratch.token("--read-only"), false), (scratch.token("--read-only --tenant acme"), true)];
    let (address, before) = (admin_address(&node), holdings(&scratch));
    for route in &routes(&scratch) {
        assert!(route["method"] == "GET" || route["read_only"] == false, "{route}");
        for (token, is_tenant) in &tokens {
            let is_open = route["read_only"] == true && (route["tenants"] == true || !is_tenant);
            let (status, body) = call(&scratch, &address, route, Some(token), "tenant=acme");
            assert_eq!(status, if is_open { 200 } else { 403 }, "{route}: {body}");
            assert!(!body.contains("hush") && !body.contains("disagrees"), "{route}: {body}");
        }
    }
    scratch.run_with(&tokens[0].0, "dead-letters summary --tag acme").fails("read-only");
    assert_eq!(holdings(&scratch), before);
}

#[test]
fn tokens_are_stored_as_hashes_and_can_be_managed_on_a_stopped_node() {
    let scratch = folder(CONFIG);
    let node = scratch.start();
    let kept = scratch.token("--tenant acme --name ci --expires 30d");
    let gone = scratch.token("--admin --name old");
    for (options, why) in [
        ("--tenant acne", "no tenant `acne`"),
        ("--admin --expires 2001-01-01T00:00:00Z", "a future time"),
        ("--admin --name a/b", "a name is"),
        ("--admin --tenant acme", "cannot be used with"),
    ] {
        scratch.run(&format!("token create {options}")).fails(why);
    }
    node.kill();
    scratch.run("token revoke old").exits(0);
    scratch.run("token revoke old").fails("no such token");
    let late = scratch.token("--admin");
    let node = scratch.start();
    let status = format!("status --node http://{}", admin_address(&node));
    for token in [&kept, &late] {
        scratch.run_with(token, &status).exits(0);
        let found =
            Ran::of(scratch.program("grep").args(["-r", "-D", "skip", "-aF", &token[5..], "."]));
        assert_eq!(found.exits(1), "");
    }
    scratch.run_with(&gone, &status).fails("revoked");
    scratch.run(&status).fails("WEIR_TOKEN");
    scratch.write("token", &kept);
    let listed = &scratch.table("token list")[0];
    assert_eq!(
        (&listed["sha256"], &listed["tenant"]),
        (&json!(scratch.digest("token")), &json!("acme"))
    );
}

#[test]
fn a_hash_in_the_configuration_serves_a_fleet_and_can_be_revoked_on_one_node() {
    let hasher = Scratch::new("");
    let listed = |token: &str, role: &str| {
        hasher.write("token", token);
        format!("token sha256=\"{}\" {role}\n", hasher.digest("token"))
    };
    let tokens = listed("for-all", "admin=#true name=deploy")
        + &listed("to-look", "admin=#true read-only=#true")
        + &listed("too-old", r#"admin=#true expires="2001-01-01T00:00:00Z""#)
        + &listed("departed", "tenant=gone");
    let fleet = [(); 2]
        .map(|()| folder(&pipeline("", &format!("admin {{ listen \"127.0.0.1:0\"\n{tokens} }}"))));
    let nodes = fleet.each_ref().map(Scratch::start);
    let [first, second] =
        nodes.each_ref().map(|node| format!("--node http://{}", admin_address(node)));
    let push = format!("module push edit push_one.wasm {first} {second}");
    for (token, why) in
        [("to-look", "read-only"), ("too-old", "expired"), ("departed", "no tenant `gone`")]
    {
        fleet[0].run_with(token, &push).fails(why);
    }
    fleet[0].run_with("for-all", &push).exits(0);
    assert_eq!(
        fleet[1].table("module history edit")[0]["pushed_by"],
        "token deploy from 127.0.0.1"
    );
    fleet[1].run("token revoke deploy").exits(0);
    fleet[0].run_with("for-all", &format!("status {first}")).exits(0);
    fleet[0].run_with("for-all", &format!("status {second}")).fails("revoked");
}

#[test]
fn a_tenant_cannot_take_every_connection() {
    let scratch = folder(CONFIG);
    let _node = with_secret(&scratch);
    let (acme, beta) = (scratch.token("--tenant acme"), scratch.token("--tenant beta"));
    let follow = |_| {
        let follower = scratch.background(&acme, "module logs edit --follow");
        scratch.await_lines("background.out", 1);
        follower
    };
    let mut followers: Vec<_> = (0..16).map(follow).collect();
    scratch.run_with(&acme, "status").fails("16 calls are under way");
    scratch.run_with(&beta, "status").exits(0);
    followers.pop();
    until("a free place", || (scratch.run_with(&acme, "status").code == Some(0)).then_some(()));
}

#[test]
fn a_stalled_upload_holds_up_no_operator_and_ends_with_its_token() {
    use std::io::Write;
    let scratch = folder(CONFIG);
    let node = scratch.start();
    let (token, module) =
        (scratch.token("--tenant beta"), std::fs::read(scratch.path("push_picky.wasm")).unwrap());
    let mut upload = std::net::TcpStream::connect(admin_address(&node)).unwrap();
    let headers = format!(
        "Authorization: Bearer {token}\r\nExpect: 100-continue\r\nContent-Length: {}",
        module.len()
    );
    write!(upload, "PUT /v1/modules/edit HTTP/1.1\r\nHost: weir\r\n{headers}\r\n\r\n").unwrap();
    let mut go_on = [0; 25];
    upload.read_exact(&mut go_on).unwrap();
    assert_eq!(&go_on, b"HTTP/1.1 100 Continue\r\n\r\n");
    scratch.push("push_two.wasm --tenant beta").exits(0);
    scratch.run(&format!("token revoke {token}")).exits(0);
    upload.write_all(&module).unwrap();
    assert!(std::io::read_to_string(upload).unwrap().starts_with("HTTP/1.1 401"));
    assert_eq!(
        scratch.table("module list --tenant beta")[0]["digest"],
        scratch.digest("push_two.wasm")
    );
}
