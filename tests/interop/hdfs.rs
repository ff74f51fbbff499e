//! `output hdfs` against a real cluster, read back with Hadoop's own client.

use crate::hdfs_cluster::{Cluster, File};
use rustix::process::{Pid, Signal, kill_process};
use std::io::Write;
use std::net::TcpStream;
use std::ops::Range;
use weir_test_support::{Node, Ran, Scratch, Value, free_port, json, root, until};

/// A node that sends `in.log` to the output `out`.
fn with_output(format: &str, path: &str, options: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        r#"source tail {{ path "in.log"; format {format}; tag app; }}
           match app {{ output hdfs id=out {{ path "{path}"; format text; {options} }} }}"#
    ));
    scratch.write("in.log", "");
    scratch
}

fn lines(numbers: Range<usize>) -> String {
    numbers.map(|number| format!("line {number} {}\n", "x".repeat(number % 199))).collect()
}

fn json_input(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

/// Each file's path, with `N` for its number, and its text.
pub fn listing(files: &[File]) -> Vec<(String, &str)> {
    let is_number = |part: &str| part.len() == 19 && part.bytes().all(|byte| byte.is_ascii_digit());
    let general = |path: &str| {
        let parts = path.split('.').map(|part| if is_number(part) { "N" } else { part });
        parts.collect::<Vec<_>>().join(".")
    };
    files.iter().map(|file| (general(&file.path), &*file.text)).collect()
}

#[track_caller]
fn await_delivery(node: &Node, events: usize) {
    node.await_stage("out", |stage| stage["out"] == events);
}

/// Waits until the folder's finished files hold just these lines: in order, whole, and each once.
#[track_caller]
fn await_exactly(cluster: &Cluster, folder: &str, expected: &str) {
    let text = until("the files to be finished", || {
        cluster.finished_text(folder).filter(|text| text.len() >= expected.len())
    });
    let difference = text.lines().zip(expected.lines()).find(|(found, sent)| found != sent);
    assert_eq!((difference, text.len()), (None, expected.len()));
}

/// Stops the node so that it finishes its files. On a busy machine one stop may be too short.
#[track_caller]
pub fn stop(node: Node, scratch: &Scratch, cluster: &Cluster, folder: &str) {
    node.stop();
    until("a stop that finishes the files", || {
        cluster.finished_text(folder).or_else(|| {
            scratch.start().stop();
            None
        })
    });
}

#[test]
fn syslog_lands_in_the_folder_of_its_minute_under_this_hosts_name() {
    let cluster = Cluster::shared();
    let config = std::fs::read_to_string(root().join("conf/syslog-hdfs.kdl")).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let config = config.replace("hdfs://127.0.0.1:9000", &cluster.url());
    let scratch = Scratch::new(&config.replace("127.0.0.1:50000", &address));
    let print = |command: &[&str]| {
        Ran::of(scratch.program(command[0]).args(&command[1..])).exits(0).trim().to_owned()
    };
    let minute = || print(&["date", "+/flume/%Y-%m-%d/%H%M"]);
    let (node, first) = (scratch.start(), minute());

    // The sender's own time gives way to the interceptor's.
    let sent = "plain words\n<34>1 2003-10-11T22:14:15Z web1 su - - - from a relay\n";
    TcpStream::connect(&address).unwrap().write_all(sent.as_bytes()).unwrap();
    let expected = "plain words\nfrom a relay\n";
    let text = |files: &Vec<File>| files.iter().map(|file| &*file.text).collect::<String>();
    let in_use = until("both lines", || {
        Some(cluster.files("/flume")).filter(|files| text(files) == expected)
    });
    let minutes = first..=minute();
    assert!(in_use.last().is_some_and(|file| !file.is_closed && file.path.ends_with(".tmp")));
    stop(node, &scratch, &cluster, "/flume");

    await_exactly(&cluster, "/flume", expected);
    for (path, _) in listing(&cluster.files("/flume")) {
        let (folder, name) = path.rsplit_once('/').unwrap();
        assert!(minutes.contains(&folder.to_owned()), "{folder} is not in {minutes:?}");
        assert_eq!(name, format!("{}.N", print(&["uname", "-n"])));
    }
}

#[test]
fn names_follow_the_zone_the_rounding_the_affixes_and_the_count() {
    let cluster = Cluster::shared();
    let options = r#"file-prefix "%{app}"; file-suffix ".log"; in-use-prefix "_"; in-use-suffix ".open"
        time-zone "Asia/Tokyo"; round "10m"; roll { count 2; idle "1h"; }; replication 1"#;
    let scratch = with_output("json", &format!("{}/names//%d/%H%M/", cluster.url()), options);
    let event = |message| json!({"time": "2026-03-04T20:16:07Z", "app": "web", "message": message});
    scratch.write("in.log", json_input(["a", "b", "c"].map(event)));
    let node = scratch.start();
    await_delivery(&node, 3);
    let (first, last) = (("/names/05/0510/web.N.log".to_owned(), "a\nb\n"), "c\n");
    assert_eq!(
        listing(&cluster.files("/names")),
        [("/names/05/0510/_web.N.log.open".into(), last), first.clone()]
    );
    stop(node, &scratch, &cluster, "/names");
    let files = cluster.files("/names");
    assert_eq!(listing(&files), [first.clone(), (first.0, last)]);
    assert!(files.iter().all(|file| file.is_closed && file.replication == 1));
}

#[test]
fn a_file_spans_blocks_and_is_finished_by_the_line_that_fills_it() {
    let cluster = Cluster::shared();
    let options = r#"block-size "1MiB"; roll { size "2500KiB"; }"#;
    let scratch = with_output("text", &format!("{}/sizes", cluster.url()), options);
    scratch.write("in.log", lines(0..30_000));
    let node = scratch.start();
    await_delivery(&node, 30_000);
    stop(node, &scratch, &cluster, "/sizes");
    await_exactly(&cluster, "/sizes", &lines(0..30_000));
    let sizes: Vec<usize> = cluster.files("/sizes").iter().map(|file| file.text.len()).collect();
    assert!(sizes.len() == 2 && (0..250).contains(&(sizes[0] - (2500 << 10))), "{sizes:?}");
}

#[test]
fn a_fields_value_stays_in_its_part_of_the_path() {
    let cluster = Cluster::shared();
    cluster.command("touch /values/_SUCCESS");
    let longest = r#"file-suffix ".123456789abcdef"; in-use-suffix ".123456789abcdef""#;
    let options = format!(r#"file-prefix "%{{host}}"; in-use-prefix "___"; {longest}"#);
    let scratch = with_output("json", &format!("{}/values/%{{host}}", cluster.url()), &options);
    let colons = ":".repeat(500);
    let hosts =
        ["..", "../../up", "/root", "::1", ".snapshot", "a\nb", "", "é", &colons, "_SUCCESS"];
    scratch.write("in.log", json_input(hosts.map(|host| json!({"host": host, "message": "m"}))));
    let node = scratch.start();
    await_delivery(&node, hosts.len() - 1);

    let files = cluster.files("/values");
    let written = files.iter().filter(|file| file.text == "m\n");
    let mut folders: Vec<&str> = written.map(|file| file.path.split('/').nth(2).unwrap()).collect();
    assert!(files.iter().all(|file| file.path.split('/').count() == 4 || file.text.is_empty()));
    folders.sort_unstable();
    assert_eq!(folders.extract_if(.., |folder| folder.starts_with("%3A%3A%3A")).count(), 1);
    assert_eq!(
        folders,
        ["%2E.", "%2E.%2F..%2Fup", "%2Esnapshot", "%2Froot", "%3A%3A1", "_", "a%0Ab", "é"]
    );
    let letters =
        until("a dead letter", || Some(scratch.dead_letters()).filter(|all| all.len() == 1));
    assert_eq!(
        (&letters[0]["kind"], &letters[0]["record"]["host"]),
        (&json!("refused"), &json!("_SUCCESS"))
    );
}

#[test]
fn files_past_the_limit_are_closed_and_later_appended_to() {
    let cluster = Cluster::shared();
    let options = r#"file-prefix "%{host}"; max-open-files 2; roll { idle "1h"; }"#;
    let scratch = with_output("json", &format!("{}/limit", cluster.url()), options);
    let (node, hosts) = (scratch.start(), ["a", "b", "c", "d", "e"]);
    for round in 1..=2 {
        scratch.append(
            "in.log",
            json_input(hosts.map(|host| json!({"host": host, "message": round}))),
        );
        await_delivery(&node, round * hosts.len());
        assert!(cluster.files("/limit").iter().filter(|file| !file.is_closed).count() <= 2);
    }
    let expected = hosts.map(|host| (format!("/limit/{host}.N.tmp"), "1\n2\n"));
    assert_eq!(listing(&cluster.files("/limit")), expected);
}

#[test]
fn a_missing_permission_is_waited_out_and_a_user_can_be_named() {
    let cluster = Cluster::shared();
    let url = format!("{}/owned/%{{@tag}}", cluster.url());
    let scratch = with_output("text", &url, r#"user logger; roll { idle "200ms"; }"#);
    scratch.write("in.log", "kept\n");
    let node = scratch.start();
    node.await_problem("out", "Permission denied");
    cluster.command("give-away /owned");
    await_exactly(&cluster, "/owned", "kept\n");
    assert_eq!(cluster.files("/owned")[0].owner, "logger");
}

#[test]
fn a_name_service_is_found_in_hadoops_files() {
    let cluster = Cluster::shared();
    let properties = [
        ("fs.defaultFS", "hdfs://logs".to_owned()),
        ("dfs.ha.namenodes.logs", "down,up".to_owned()),
        ("dfs.namenode.rpc-address.logs.down", format!("127.0.0.1:{}", free_port())),
        ("dfs.namenode.rpc-address.logs.up", format!("127.0.0.1:{}", cluster.port)),
    ]
    .map(|(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>"));
    let site = format!("<configuration>{}</configuration>", properties.concat());
    for (service, folder) in [("logs", "/named"), ("", "/default")] {
        let options = r#"config-dir "hadoop"; roll { idle "200ms"; }"#;
        let scratch = with_output("text", &format!("hdfs://{service}{folder}"), options);
        scratch.write("hadoop/hdfs-site.xml", &site);
        scratch.write("in.log", "found\n");
        let _node = scratch.start();
        await_exactly(&cluster, folder, "found\n");
    }
}

#[test]
fn a_deleted_file_is_begun_anew() {
    let cluster = Cluster::shared();
    let scratch = with_output("text", &format!("{}/deleted", cluster.url()), "");
    scratch.write("in.log", "old\n");
    let node = scratch.start();
    await_delivery(&node, 1);
    cluster.command("delete /deleted");
    scratch.append("in.log", "new\n");
    await_delivery(&node, 2);
    stop(node, &scratch, &cluster, "/deleted");
    await_exactly(&cluster, "/deleted", "new\n");
}

#[test]
fn a_kill_in_mid_line_leaves_each_line_whole_and_once() {
    let cluster = Cluster::shared();
    let options = r#"block-size "1MiB"; roll { size "3MiB"; idle "2s"; }"#;
    let scratch = with_output("text", &format!("{}/kills", cluster.url()), options);
    let mut sent = 0;
    for _ in 0..3 {
        let node = scratch.start();
        node.await_stage("out", |stage| stage["held"] == 0);
        let signal = |signal| kill_process(Pid::from_child(&node.child), signal).unwrap();
        until("a torn line", || {
            signal(Signal::STOP);
            let is_torn = |file: &File| !file.text.is_empty() && !file.text.ends_with('\n');
            if cluster.files("/kills").iter().any(is_torn) {
                return Some(());
            }
            scratch.append("in.log", lines(sent..sent + 1000));
            sent += 1000;
            signal(Signal::CONT);
            None
        });
        node.kill();
    }
    let _node = scratch.start();
    await_exactly(&cluster, "/kills", &lines(0..sent));
    assert!(!scratch.read("weir.log").contains("does not end as weir left it"));
}

#[test]
fn a_file_that_a_crash_left_open_is_closed_though_no_event_follows() {
    let cluster = Cluster::shared();
    let url = format!("{}/left", cluster.url());
    let scratch = with_output("text", &url, r#"roll { idle "1h"; }"#);
    scratch.write("in.log", "last words\n");
    let node = scratch.start();
    node.await_stage("out", |stage| stage["out"] == 1 && stage["held"] == 0);
    node.kill();
    assert!(!cluster.files("/left")[0].is_closed);
    scratch.write("weir.kdl", scratch.read("weir.kdl").replace("1h", "200ms"));
    let _node = scratch.start();
    await_exactly(&cluster, "/left", "last words\n");
}

#[test]
fn outages_in_mid_stream_lose_and_repeat_nothing_and_the_backlog_drains() {
    let mut cluster = Cluster::alone();
    let options = r#"timeout "5s"; roll { size "1MiB"; idle "3s"; }"#;
    let scratch = with_output("text", &format!("{}/outages", cluster.url()), options);
    let sent = std::cell::Cell::new(0);
    let send = || {
        let start = sent.replace(sent.get() + 4000);
        scratch.append("in.log", lines(start..sent.get()));
    };
    let node = scratch.start();
    send();
    await_delivery(&node, sent.get());

    // One data node is enough.
    send();
    cluster.command("stop-data-node 0");
    send();
    await_delivery(&node, sent.get());
    send();
    cluster.command("stop-data-node 1");
    send();
    node.await_problem("out", "cannot write /outages/");
    cluster.command("start-data-node 0");
    cluster.command("start-data-node 1");
    await_exactly(&cluster, "/outages", &lines(0..sent.get()));

    // A cluster that hangs is reported, and does not hold up a stop.
    node.await_stage("out", |stage| stage["problem"].is_null());
    send();
    cluster.server.as_ref().unwrap().signal(Signal::STOP);
    send();
    node.await_problem("out", "no answer within 5s");
    node.stop();
    cluster.server.as_ref().unwrap().signal(Signal::CONT);
    let node = scratch.start();
    await_exactly(&cluster, "/outages", &lines(0..sent.get()));

    // The cluster dies with a file open, and then so does weir.
    send();
    until("an open file", || cluster.files("/outages").pop().filter(|file| !file.is_closed));
    send();
    cluster.server.take().unwrap().kill();
    send();
    node.await_problem("out", "refused");
    node.kill();
    let _node = scratch.start();
    send();
    cluster.start();
    await_exactly(&cluster, "/outages", &lines(0..sent.get()));
}

#[test]
fn a_wrong_option_is_refused() {
    let url = "hdfs://127.0.0.1:1/logs";
    for (path, options, words) in [
        ("/logs", "", "starts with hdfs://"),
        ("hdfs://%{host}:1/logs", "", "only a host and a port"),
        ("hdfs://127.0.0.1/logs", "", "give the name node's port"),
        ("hdfs://127.0.0.1:port/logs", "", "cannot use this cluster"),
        ("hdfs://127.0.0.1:1/logs/../up", "", "cannot have `.` or `..`"),
        ("hdfs://127.0.0.1:1/%Q", "", "not an escape"),
        (url, r#"file-prefix "../a""#, "put folders in `path`"),
        (url, r#"file-suffix ":a""#, "cannot have a `:`"),
        (url, "in-use-prefix open", "up to 3 bytes"),
        (url, r#"block-size "1KiB""#, "at least 1MiB"),
        (url, "replication 513", "at most 512"),
        (url, r#"config-dir "nowhere""#, "has no core-site.xml"),
    ] {
        with_output("text", path, options).weir(&["check", "weir.kdl"]).fails(words);
    }
}
