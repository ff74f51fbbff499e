use crate::*;
use std::io::Write;
use std::net::TcpStream;
use std::time::Instant;

/// One port for all tenants, which are told apart by the ident.
const SOURCE: &str = r#"source syslog id=port { listen "127.0.0.1:0"; tag "%{ident}" }
"#;
const ROGUE: &str = r#"filter (upload)edit initial="tenant_rogue.wasm""#;

fn tenant(name: &str, limits: &str, filters: &str) -> String {
    format!(
        r#"tenant {name} match="{name}.**" {{
            limits {{ {limits} }}
            {filters}
            output file {{ path "{name}.jsonl" }}
        }}
        "#
    )
}

fn with_tenants(tenants: &[(&str, &str, &str)]) -> Scratch {
    let blocks = tenants.iter().map(|(name, limits, filters)| tenant(name, limits, filters));
    folder(&(SOURCE.to_owned() + &blocks.collect::<String>()))
}

fn line(tenant: &str, message: impl std::fmt::Display) -> String {
    format!("<13>1 - host {tenant} - - - {message}\n")
}

fn send(node: &Node, lines: impl IntoIterator<Item = String>) {
    let text: String = lines.into_iter().collect();
    TcpStream::connect(node.address("port")).unwrap().write_all(text.as_bytes()).unwrap();
}

fn usage(node: &Node, name: &str, field: &str) -> f64 {
    let status = node.status();
    let mut tenants = status["tenants"].as_array().unwrap().iter();
    tenants.find(|tenant| tenant["name"] == name).unwrap()[field].as_f64().unwrap()
}

/// Waits for the events of the tenant `good`, whose messages start with their numbers.
#[track_caller]
fn assert_good_has(scratch: &Scratch, count: usize) {
    let records = scratch.await_records("good.jsonl", count);
    let number =
        |record: &Value| words(record["message"].as_str().unwrap())[0].parse::<usize>().unwrap();
    assert!(records.iter().map(number).eq(0..count));
}

#[test]
fn tenants_have_their_own_versions_state_and_logs() {
    let own = |name| (name, "when-full wait", "filter (upload)edit");
    let scratch = with_tenants(&[own("a"), own("b")]);
    let node = scratch.start();
    send(&node, [line("a", "x"), line("b", "y"), line("a", "z")]);
    scratch.push("push_counter.wasm").fails("--tenant");
    scratch.run_with(&scratch.token("--tenant b"), "module push edit push_counter.wasm").exits(0);
    assert_eq!(scratch.await_records("b.jsonl", 1)[0]["count"], 1);
    node.await_stage("a", |stage| stage["held"] == 2);
    node.await_stage("a/edit", has_problem("--tenant a"));
    node.stop();

    let node = scratch.start();
    scratch.push("push_counter.wasm --tenant a").exits(0);
    assert_eq!(column(&scratch.await_records("a.jsonl", 2), "count"), [1, 2]);
    assert_eq!(column(&scratch.table("module logs edit --tenant a"), "text"), ["saw x", "saw z"]);
    scratch.push("push_one.wasm --tenant a").exits(0);
    send(&node, [line("a", "x"), line("b", "y")]);
    assert_eq!(scratch.await_records("a.jsonl", 3)[2]["by"], "1");
    assert_eq!(scratch.await_records("b.jsonl", 2)[1]["count"], 2);
    assert!(!scratch.read("weir.log").contains("saw "), "a tenant cannot write to the node's log");
}

#[test]
fn beside_tenants_that_loop_trap_and_allocate_a_good_one_loses_nothing() {
    let (limits, rogues) =
        (r#"cpu 0.1; memory "32MiB"; when-full drop-newest"#, ["loop", "trap", "allocate"]);
    let [a, b, c] = rogues.map(|name| (name, limits, ROGUE));
    let scratch = with_tenants(&[a, b, c, ("good", "when-full wait", ROGUE)]);
    let start = Instant::now();
    let node = scratch.start();
    let round = |n| line("good", n) + &rogues.map(|name| line(name, name)).concat();
    send(&node, (0..20_000).map(round));
    assert_good_has(&scratch, 20_000);
    for name in rogues {
        until("the rogue to be at work", || {
            (usage(&node, name, "cpu_seconds") > 0.4).then_some(())
        });
        // A slice of work is charged after it is done.
        let used = usage(&node, name, "cpu_seconds");
        assert!(
            used < 0.1 * start.elapsed().as_secs_f64() + 0.15,
            "{name} has used {used} s in {:?}",
            start.elapsed()
        );
        assert!(usage(&node, name, "memory_bytes") <= f64::from(32 << 20));
    }
    // Its own token can still replace a version that takes all of its share.
    let token = scratch.token("--tenant loop");
    scratch.run_with(&token, "status").exits(0);
    scratch.run_with(&token, "module push edit push_one.wasm --force").exits(0);
    assert_eq!(scratch.await_records("loop.jsonl", 1)[0]["by"], "1");
    node.stop();
}

#[test]
fn whatever_fills_up_triggers_only_its_own_tenants_when_full() {
    const COUNT: usize = 6000;
    let padding = "x".repeat(1000);
    for (filter, when_full, stuck, why) in [
        ("filter (upload)edit", "drop-newest", "full/edit", "no version"),
        ("filter (upload)edit", "drop-oldest", "full/edit", "no version"),
        (ROGUE, "drop-newest", "full/edit", "dead letters are at their quota"),
        ("", "drop-newest", "full/file", "cannot write"),
    ] {
        let limits = format!(r#"disk "2MiB"; when-full {when_full}"#);
        let scratch = with_tenants(&[("full", &limits, filter), ("good", "when-full wait", "")]);
        if filter.is_empty() {
            std::fs::create_dir(scratch.path("full.jsonl")).unwrap();
        }
        let node = scratch.start();
        // The rogue fails on these, since what follows `hold` is no number.
        send(
            &node,
            (0..COUNT).map(|n| line("full", format!("hold {n} {padding}")) + &line("good", n)),
        );
        assert_good_has(&scratch, COUNT);
        node.await_stage(stuck, has_problem(why));
        let block = node.await_stage("full", |stage| stage["dropped"] != 0);
        assert!(usage(&node, "full", "disk_bytes") <= f64::from(2 << 20), "{}", node.status());
        if why == "no version" {
            assert!(has_problem("has dropped events")(&block), "{block}");
            scratch.push("push_one.wasm --tenant full").exits(0);
            let block =
                node.await_stage("full", |stage| stage["held"] == 0 && stage["problem"].is_null());
            let passed = block["out"].as_u64().unwrap() as usize;
            let records = scratch.await_records("full.jsonl", passed);
            let has_last =
                records[passed - 1]["message"].as_str().unwrap().starts_with("hold 5999 ");
            assert_eq!(has_last, when_full == "drop-oldest");
            assert_eq!(block["dropped"], COUNT - passed, "{block}");
        }
    }
}

#[test]
fn a_full_tenant_that_waits_loses_nothing() {
    let scratch =
        with_tenants(&[("good", r#"disk "2MiB"; when-full wait"#, "filter (upload)edit")]);
    let node = scratch.start();
    send(&node, (0..3000).map(|n| line("good", format!("{n} {}", "x".repeat(1000)))));
    node.await_stage("good", has_problem("its queue is full"));
    scratch.push("push_one.wasm --tenant good").exits(0);
    assert_good_has(&scratch, 3000);
}

#[test]
fn memory_is_shared_by_a_tenants_filters_and_state_has_its_part() {
    let filters = format!("{ROGUE}\nfilter \"./tenant_rogue.wasm\"");
    let scratch = with_tenants(&[
        ("a", r#"memory "16MiB"; when-full wait"#, &filters),
        ("b", "when-full wait", &filters),
    ]);
    let node = scratch.start();
    send(&node, ["a", "b"].map(|name| line(name, "store 2000") + &line(name, "hold 9")));
    assert_eq!(scratch.await_records("b.jsonl", 2).len(), 2);
    let letters = scratch.await_letters(2);
    assert_eq!(column(&letters, "stage"), ["a/edit", "a/tenant_rogue"]);
    assert!(
        letters[1]["reason"].as_str().unwrap().contains("than its tenant has left"),
        "{letters:?}"
    );
    send(&node, [line("a", "fine")]);
    assert_eq!(scratch.await_records("a.jsonl", 1)[0]["message"], "fine");
}

#[test]
fn a_version_that_holds_all_its_tenants_memory_can_be_replaced() {
    let scratch = with_tenants(&[("a", r#"memory "16MiB"; when-full wait"#, ROGUE)]);
    let node = scratch.start();
    send(&node, [line("a", "hold 14")]);
    scratch.await_lines("a.jsonl", 1);
    assert!(usage(&node, "a", "memory_bytes") > f64::from(15 << 20));
    scratch.push("push_one.wasm --tenant a --probation 100ms").exits(0);
    assert_eq!(node.stage("a/edit")["problem"], Value::Null);
    assert!(usage(&node, "a", "memory_bytes") < f64::from(2 << 20));
}

#[test]
fn versions_must_fit_the_tenants_disk() {
    let scratch = with_tenants(&[("a", r#"disk "8MiB"; when-full wait"#, "filter (upload)edit")]);
    let node = scratch.start();
    for (file, size) in [("1", 600), ("2", 601), ("3", 602), ("large", 1500), ("huge", 2048)] {
        scratch.pad("push_one.wasm", file, size << 10);
    }
    scratch.push("huge --tenant a").fails("the tenant's `disk`");
    for file in ["1", "2", "3"] {
        scratch.push(&format!("{file} --tenant a")).exits(0);
    }
    scratch.push("large --tenant a --probation 1s").fails("no room for both");
    let kept = column(&scratch.table("module history edit --tenant a"), "digest");
    assert_eq!(kept, ["2", "3"].map(|file| scratch.digest(file)));
    let files = scratch.path("weir-data/modules").read_dir().unwrap();
    let stored: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert_eq!(usage(&node, "a", "disk_bytes"), stored as f64);
}

#[test]
fn compilation_is_charged_and_status_says_that_events_wait_for_it() {
    let scratch = with_tenants(&[
        ("a", "cpu 0.001; when-full wait", "filter (upload)edit"),
        ("good", "when-full wait", ""),
    ]);
    let mut command = scratch.command(&["run", "weir.kdl"]);
    command.env("WEIR_CACHE_DIR", scratch.path("cold"));
    let node = scratch.spawn(command).ready();
    scratch.push("push_one.wasm --tenant a").exits(0);
    assert!(usage(&node, "a", "cpu_seconds") > 0.02);
    send(&node, [line("a", 0), line("good", 0)]);
    assert_good_has(&scratch, 1);
    let block = node.stage("a");
    assert!(has_problem("pays for a push")(&block) && block["held"] == 1, "{block}");
    node.stop();
}

#[test]
fn events_cannot_leave_their_block() {
    let scratch = with_tenants(&[
        ("a.inner", "when-full wait", ""),
        ("a", "when-full wait", ROGUE),
        ("b", "when-full wait", ""),
    ]);
    let node = scratch.start();
    send(
        &node,
        ["retag b", "retag elsewhere", "retag a.inner", "retag a.own"]
            .map(|order| line("a", order)),
    );
    assert_eq!(
        column(&scratch.await_records("a.jsonl", 2), "message"),
        ["retag a.inner", "retag a.own"]
    );
    for round in 1..=2 {
        node.await_stage("a", |stage| stage["dead_letters"] == 2 * round);
        let letters = scratch.await_letters(2);
        assert_eq!(column(&letters, "tag"), ["b", "elsewhere"]);
        assert_eq!(column(&letters, "kind"), ["escaped"; 2]);
        scratch.run("dead-letters replay --tenant a").exits(0);
    }
    node.stop();
    assert_eq!(scratch.read("b.jsonl") + &scratch.read("a.inner.jsonl"), "");
    for (limits, inside, why) in
        [("when-full wait", "output reroute", "cannot reroute"), ("cpu 1", "", "when-full")]
    {
        with_tenants(&[("a", limits, inside)]).run("check weir.kdl").fails(why);
    }
}

#[test]
fn a_pushed_version_has_the_grants_of_the_configuration_and_no_more() {
    let filter = r#"filter (upload)edit { sandbox { allow-read "open"; env GIVEN="yes" } }"#;
    let scratch = with_tenants(&[("a", "when-full wait", filter)]);
    scratch.write("open/list", "granted");
    scratch.write("closed", "not granted");
    let node = scratch.start();
    let token = scratch.token("--tenant a");
    let header = format!("Authorization: Bearer {token}");
    let socket =
        ["--unix-socket", "weir-data/admin.sock", "-H", &header, "-T", "tenant_rogue.wasm"];
    for (query, status) in [("allow-read=.", 400), ("memory=1GiB", 400), ("force=true", 200)] {
        let url = format!("http://weir/v1/modules/edit?{query}");
        assert_eq!(scratch.curl(&[&socket[..], &[&url]].concat()).0, status);
    }
    let orders = ["read open/list", "read closed", "read open/../closed", "env GIVEN", "env TZ"];
    send(&node, orders.map(|order| line("a", order)));
    assert_eq!(scratch.await_letters(3).len(), 3);
    assert_eq!(column(&scratch.await_records("a.jsonl", 2), "found"), ["granted", "yes"]);
}

#[test]
fn five_hundred_tenants_start_work_and_fall_idle() {
    let names: Vec<_> = (0..500).map(|n| format!("t{n}")).collect();
    let blocks: Vec<_> = names
        .iter()
        .map(|name| (&**name, "when-full wait", r#"filter (upload)edit initial="push_one.wasm""#))
        .collect();
    let scratch = with_tenants(&blocks);
    let node = scratch.start();
    for name in &names[..50] {
        scratch.push(&format!("push_two.wasm --tenant {name}")).exits(0);
    }
    node.stop();
    let node = scratch.start();
    eprintln!("started: {:?}", Footprint::of(&node));
    send(&node, (0..20).flat_map(|n| names.iter().map(move |name| line(name, n))));
    for (index, name) in names.iter().enumerate() {
        let records = scratch.await_records(&format!("{name}.jsonl"), 20);
        assert_eq!(column(&records, "message"), (0..20).map(|n| n.to_string()).collect::<Vec<_>>());
        assert_eq!(column(&records, "by"), [if index < 50 { "2" } else { "1" }; 20]);
    }
    eprintln!("active: {:?}", Footprint::of(&node));
    let cores = std::thread::available_parallelism().unwrap().get();
    let idle = until("spare threads to end", || {
        Some(Footprint::of(&node)).filter(|now| now.threads < cores + 20)
    });
    eprintln!("idle: {idle:?}");
    assert!(idle.anonymous_kib < 256 << 10 && idle.descriptors < 1100);
    node.stop();
}
