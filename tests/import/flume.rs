//! Flume's agents, imported and run.

use crate::{check, import, omissions};
use std::io::Write;
use std::net::TcpStream;
use weir_test_support::{Scratch, json};

const AGENT: &str = "edge.sources = in
edge.channels = one
edge.sinks = out
edge.sources.in.type = syslogtcp
edge.sources.in.host = 127.0.0.1
edge.sources.in.port = 0
edge.sources.in.channels = one
edge.channels.one.type = memory
edge.sinks.out.channel = one
edge.sinks.out.type = logger
";

fn interceptors(lines: &str) -> String {
    lines.lines().map(|line| format!("edge.sources.in.interceptors{}\n", line.trim())).collect()
}

#[test]
fn interceptors_see_the_body_as_flume_has_it() {
    let scratch = Scratch::new("");
    let chain = interceptors(
        r"= drop time host fixed id find swap less
        .drop.type = REGEX_FILTER
        .drop.regex = ^\\d*$
        .drop.excludeEvents = true
        .time.type = org.apache.flume.interceptor.TimestampInterceptor$Builder
        .host.type = host
        .host.hostHeader = agent.name
        .fixed.type = static
        .fixed.key = dc
        .fixed.value = \u6771\u4eac
        .id.type = org.apache.flume.sink.solr.morphline.UUIDInterceptor$Builder
        .find.type = regex_extractor
        .find.regex = at (\\S+) by (\\w+)
        .find.serializers = a b
        .find.serializers.a.name = at
        .find.serializers.a.type = org.apache.flume.interceptor.RegexExtractorInterceptorMillisSerializer
        .find.serializers.a.pattern = yyyy-MM-dd'T'HH:mm
        .find.serializers.b.name = user
        .swap.type = search_replace
        .swap.searchPattern = by (\\w)\\w*
        .swap.replaceString = by $1x\\$
        .less.type = remove_header
        .less.fromList = peer , facility
        .less.matching = sev.*",
    );
    assert_eq!(import(&scratch, &(AGENT.to_owned() + &chain)), "");
    let node = scratch.start();
    let lines = "1222\n<13>Mar  4 05:06:07 web app[7]: at 2026-03-04T05:06 by ann\n<13>Mar  4 05:06:07 web su: b\n١٢\n";
    TcpStream::connect(node.address("in")).unwrap().write_all(lines.as_bytes()).unwrap();
    let mut records = scratch.await_records("weir.out", 3);
    let bodies: Vec<_> = records.iter().map(|record| record["message"].as_str().unwrap()).collect();
    assert_eq!(bodies, ["app[7]: at 2026-03-04T05:06 by ax$", "su: b", "١٢"]);
    for varying in ["message", "timestamp", "agent.name", "id"] {
        assert!(records[0].as_object_mut().unwrap().remove(varying).is_some(), "{varying}");
    }
    assert_eq!(
        records[0],
        json!({"host": "web", "dc": "東京", "at": 1772600760000_u64, "user": "ann"})
    );
    node.stop();
}

#[test]
fn selector_chooses_the_channels() {
    let scratch = Scratch::new("");
    let mut config = AGENT
        .replace("channels = one", "channels = one two")
        .replace("sinks = out", "sinks = out file");
    config += "edge.channels.two.type = file
        edge.sinks.file.channel = two
        edge.sinks.file.type = file_roll
        edge.sinks.file.sink.directory = rolled
        edge.sinks.file.sink.rollInterval = 0
        edge.sources.in.selector.type = multiplexing
        edge.sources.in.selector.header = host
        edge.sources.in.selector.mapping.web = one \\
            two
        edge.sources.in.selector.default = two";
    assert_eq!(import(&scratch, &config), "");
    let node = scratch.start();
    let lines = b"plain\n<13>Mar  4 05:06:07 web su: both\n";
    TcpStream::connect(node.address("in")).unwrap().write_all(lines).unwrap();
    scratch.await_lines("rolled/flume.log", 2);
    node.stop();
    let printed = scratch.records("weir.out");
    assert_eq!((printed.len(), &printed[0]["message"]), (1, &json!("su: both")));
}

#[test]
fn hdfs_sink_gets_flumes_defaults() {
    let scratch = Scratch::new("");
    let sink = "hdfs\nedge.sinks.out.hdfs.path = hdfs://127.0.0.1:9000/%Y/%{a.b}\nedge.sinks.out.hdfs.fileType = DataStream";
    assert_eq!(import(&scratch, &AGENT.replace("logger", sink)), "");
    let kdl = scratch.read("weir.kdl");
    for words in
        ["age \"30s\"; size \"1KiB\"; count 10", "FlumeData", "time-zone local", "%{\"a.b\"}"]
    {
        assert!(kdl.contains(words), "{words}: {kdl}");
    }
    check(&scratch);
}

#[test]
fn strays_are_listed_and_trailing_notes_refused() {
    let scratch = Scratch::new("");
    let strays = "a stray note\nedge.sinks.spare.type = null\nedge.sources.in.novelty = 1\n";
    assert_eq!(omissions(&import(&scratch, &(AGENT.to_owned() + strays))), [11, 12, 13]);
    let noted = interceptors("= i\n.i.type = regex_filter\n.i.excludeEvents = true  # why");
    scratch.write("old.conf", AGENT.to_owned() + &noted);
    scratch.weir(&["import", "old.conf"]).fails("old.conf:13: `excludeEvents`");
    let dollars =
        interceptors("= i\n.i.type = search_replace\n.i.searchPattern = a\n.i.replaceString = $$");
    scratch.write("old.conf", AGENT.to_owned() + &dollars);
    scratch.weir(&["import", "old.conf"]).fails("old.conf:14: `replaceString`");
}

#[test]
fn one_of_several_agents_must_be_chosen() {
    let scratch = Scratch::new("");
    scratch.write(
        "old.conf",
        AGENT.to_owned() + &AGENT.replace("edge", "core").replace("logger", "null"),
    );
    scratch.weir(&["import", "old.conf"]).fails("--agent: core, edge");
    assert!(
        scratch
            .weir(&["import", "old.conf", "--agent", "core"])
            .exits(0)
            .contains("output discard")
    );
}

#[test]
fn any_line_ending_gives_the_same_configuration() {
    let scratch = Scratch::new("");
    import(&scratch, AGENT);
    let plain = scratch.read("weir.kdl");
    for ending in ["\r\n", "\r"] {
        assert_eq!(import(&scratch, &AGENT.replace('\n', ending)), "");
        assert_eq!(scratch.read("weir.kdl"), plain);
    }
}
