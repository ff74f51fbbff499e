//! Flume agents that write to HDFS, imported and run against a real cluster.

use crate::hdfs::{listing, stop};
use crate::hdfs_cluster::Cluster;
use std::io::Write;
use std::net::TcpStream;
use weir_test_support::{Ran, Scratch, until};

const AGENT: &str = "
relay.sources = devices
relay.channels = buffer
relay.sinks = archive
relay.sources.devices.type = syslogtcp
relay.sources.devices.host = 127.0.0.1
relay.sources.devices.port = 0
relay.sources.devices.channels = buffer
relay.channels.buffer.type = memory
relay.sinks.archive.type = hdfs
relay.sinks.archive.channel = buffer
relay.sinks.archive.hdfs.fileType = DataStream
";

/// Nine hours ahead of UTC, so that a path shows whose clock it goes by.
const ZONE: &str = "Asia/Tokyo";

/// Runs the agent with these further properties, and sends it the lines. Returns each file's name
/// and text, having checked that it is in the folder of a local minute of the run.
fn archived(folder: &str, properties: &str, sent: &str) -> Vec<(String, String)> {
    let cluster = Cluster::shared();
    let scratch = Scratch::new("");
    let path = format!("relay.sinks.archive.hdfs.path = {}{folder}/%Y%m%d/%H-%M", cluster.url());
    scratch.write("relay.properties", format!("{AGENT}{path}\n{properties}"));
    let imported = scratch.weir(&["import", "relay.properties"]);
    assert_eq!(imported.stderr, "");
    scratch.write("weir.kdl", imported.exits(0));

    let minute = || {
        let format = format!("+{folder}/%Y%m%d/%H-%M");
        Ran::of(scratch.program("date").env("TZ", ZONE).arg(format)).exits(0).trim().to_owned()
    };
    let mut run = scratch.command(&["run", "weir.kdl"]);
    run.env("TZ", ZONE);
    let (node, first) = (scratch.spawn(run).ready(), minute());
    let status = node.status();
    let address = status["stages"].as_array().unwrap().iter().find_map(|it| it["address"].as_str());
    TcpStream::connect(address.unwrap()).unwrap().write_all(sent.as_bytes()).unwrap();
    until("every line", || {
        let lines: usize = cluster.files(folder).iter().map(|it| it.text.lines().count()).sum();
        (lines == sent.lines().count()).then_some(())
    });
    let minutes = first..=minute();
    stop(node, &scratch, &cluster, folder);

    let files = cluster.files(folder);
    let named = |(path, text): (String, &str)| {
        let (folder, name) = path.rsplit_once('/').unwrap();
        assert!(minutes.contains(&folder.to_owned()), "{folder} is not in {minutes:?}");
        (name.to_owned(), text.to_owned())
    };
    listing(&files).into_iter().map(named).collect()
}

#[test]
fn timestamp_interceptor_chooses_the_folder_and_files_roll_at_ten_events() {
    let properties = "relay.sources.devices.interceptors = clock
        relay.sources.devices.interceptors.clock.type = timestamp
        relay.sinks.archive.hdfs.filePrefix = switches";
    let lines = |head: &str| (0..12).map(|n| format!("{head}port {n} is up\n")).collect::<String>();
    let files =
        archived("/imported-time", properties, &lines("<30>1 2001-02-03T04:05:06Z sw1 - - - - "));
    assert_eq!(files.iter().map(|(_, text)| &**text).collect::<String>(), lines(""));
    for (name, text) in files {
        assert_eq!(name, "switches.N");
        assert!(text.lines().count() <= 10, "{text}");
    }
}

#[test]
fn host_interceptor_names_the_file() {
    let properties = "relay.sources.devices.interceptors = clock here
        relay.sources.devices.interceptors.clock.type = timestamp
        relay.sources.devices.interceptors.here.type = host
        relay.sources.devices.interceptors.here.useIP = false
        relay.sources.devices.interceptors.here.hostHeader = collector
        relay.sinks.archive.hdfs.filePrefix = %{collector}";
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    let sent = "fans & power are fine\n";
    assert_eq!(
        archived("/imported-host", properties, sent),
        [(format!("{host}.N"), sent.to_owned())]
    );
}
