//! `<source>`.

use super::{bytes, kind, list, parsers, prefix, seconds, zone};
use crate::kdl::{self, Node, Value, filter, literal, node, source};
use crate::section::Section;

pub fn convert(section: &Section, has_labels: bool) -> Node {
    let kind = kind(section);
    let label = section.text("@label").map(prefix).filter(|prefix| !prefix.is_empty());
    let source = match kind {
        "tail" => tail(section),
        "syslog" => syslog(section),
        "forward" => forward(section),
        "http" => listener(section, source("http"), 9880)
            .maybe("max-body-size", bytes(section, "body_size_limit").map(Value::bytes))
            .note("only JSON and msgpack are read, and a record keeps its `time` field"),
        _ => section.stand_in("source", kind),
    };
    let guard = (has_labels && label.is_none() && matches!(kind, "forward" | "http"))
        .then(|| node("allow-tags").arg("/[^@].*/").note("senders must not choose a label"));
    let label = label.map(|prefix| {
        filter("retag")
            .set("tag", prefix + "%{@tag}")
            .note("the label, which its blocks take off again")
    });
    section.finish(source.with(guard).with(label))
}

fn tail(section: &Section) -> Node {
    let paths = match section.text("path_delimiter") {
        Some(mark) => section.required("path").split(mark).map(|path| path.trim().into()).collect(),
        None => list(section, "path"),
    };
    let is_extended = section.text("glob_policy").is_some_and(|own| own != "backward_compatible");
    let glob = |key: &str, path: &String| {
        if path.contains(['%', '{']) {
            section.omit(
                key,
                "weir's globs have no time escapes or braces: write `*`, or several paths",
            );
        }
        if is_extended || path.contains('*') { path.clone() } else { glob::Pattern::escape(path) }
    };
    let from_head = section.is_on("read_from_head");
    let pos_file = section.value("pos_file").map(|path| {
        node("pos-file")
            .arg(path)
            .note("read once, at weir's first start: stop Fluentd before that")
    });
    let encodings = [section.text("encoding"), section.text("from_encoding")];
    let encoding =
        encodings[1].or(encodings[0]).filter(|name| !name.eq_ignore_ascii_case("ascii-8bit"));
    let tail = source("tail")
        .list("path", paths.iter().map(|path| glob("path", path)))
        .list(
            "exclude",
            list(section, "exclude_path").iter().map(|path| glob("exclude_path", path)),
        )
        .set("tag", literal(section.required("tag")))
        .set("start", if from_head { "beginning" } else { "end" })
        .with(pos_file)
        .maybe("path-key", section.text("path_key"))
        .maybe("encoding", encoding);
    section.needless(
        "refresh_interval rotate_wait read_lines_limit follow_inodes enable_watch_timer enable_stat_watcher open_on_every_update pos_file_compaction_interval skip_refresh_on_startup",
        "weir follows files and their rotation by itself",
    );
    let Some(parser) = parsers::read(section, "") else {
        return tail.with([filter("./parser.wasm")]);
    };
    let multiline = parser.first_line.map(|start| {
        let timeout = seconds(section, "multiline_flush_interval").map(Value::seconds);
        node("multiline").set("start", start).maybe("timeout", timeout)
    });
    let tail = tail.set("format", parser.format).maybe("regex", parser.regex);
    tail.with(multiline).with(parser.times).with(parser.after)
}

fn listener(section: &Section, source: Node, port: u64) -> Node {
    let host = section.text("bind").unwrap_or("0.0.0.0");
    let source = source.set("listen", kdl::address(host, section.number("port").unwrap_or(port)));
    section.needless(
        "backlog linger_timeout blocking_timeout keepalive_timeout",
        "weir manages its sockets",
    );
    let tls = section.child("transport").filter(|transport| transport.argument == "tls");
    source.with(tls.map(|tls| {
        if !tls.has("cert_path") {
            tls.omit("", "weir makes no certificate: give `cert` and `key`");
        }
        let tls_node = node("tls").maybe("cert", tls.value("cert_path"));
        let tls_node = tls_node.maybe("key", tls.value("private_key_path"));
        let authority = tls.value("ca_path");
        if !tls.is_on("client_cert_auth") {
            return tls_node;
        }
        // With no authority weir would admit every sender, so one must be filled in.
        tls_node.set("client-ca", authority.unwrap_or_else(|| tls.required("ca_path").into()))
    }))
}

fn forward(section: &Section) -> Node {
    let mut forward = listener(section, source("forward"), 24224)
        .maybe("max-message-size", bytes(section, "chunk_size_limit").map(Value::bytes));
    if let Some(security) = section.child("security") {
        forward = forward.maybe("shared-key", security.value("shared_key"));
        forward = forward.maybe("self-hostname", security.value("self_hostname"));
        if security.is_on("user_auth") {
            forward = forward.with(security.all("user").into_iter().map(|user| {
                node("user")
                    .maybe("name", user.value("username"))
                    .maybe("password", user.value("password"))
            }));
        }
        if security.switch("allow_anonymous_source") == Some(false) {
            security.omit("allow_anonymous_source", "weir admits senders by key or certificate, not by address: use a firewall, and then delete `allow-addresses`");
            forward = forward.with([node("allow-addresses")]);
        }
    }
    let tag = section.text("tag").map_or("%{@tag}".into(), literal);
    let tag = section.text("add_tag_prefix").map_or(tag.clone(), |head| literal(head) + "." + &tag);
    forward.with((tag != "%{@tag}").then(|| filter("retag").set("tag", tag)))
}

fn syslog(section: &Section) -> Node {
    let transport = section.child("transport").map(|transport| &*transport.argument);
    let transport = section.text("protocol_type").or(transport).unwrap_or("udp");
    let is_syslog = |parse: &&Section| parse.text("@type").is_none_or(|kind| kind == "syslog");
    let parse = section.child("parse").unwrap_or(section);
    let parser = (!is_syslog(&parse) || section.text("format").is_some_and(|own| own != "syslog")).then(|| {
        parse.omit("format", "this source reads only syslog: parse `message` with a filter in place of ./parser.wasm");
        filter("./parser.wasm")
    });
    for own in [section, parse] {
        let keys = "frame_type message_format with_priority parser_type message_length_limit";
        own.needless(keys, "weir recognises each kind of syslog, up to 4 MiB");
    }
    let (mut rename, mut removed) = (node("rename"), Vec::new());
    let severity = section.text("severity_key").or(section.text("priority_key"));
    let facility = section.text("facility_key");
    let peer = section.text("source_address_key");
    for (name, key) in [("severity", severity), ("facility", facility), ("peer", peer)] {
        match key {
            Some(key) if key != name => rename = rename.set(name, kdl::key(key)),
            Some(_) => {}
            None => removed.push(name),
        }
    }
    let respell = |field: &str, from: &str, to: &str| {
        filter("search-replace").set("field", field).set("search", from).set("replace", to)
    };
    let tag = literal(section.required("tag"));
    listener(section, source("syslog"), 5140)
        .set("transport", transport)
        .set("time-zone", zone(parse))
        .with([
            respell("severity", "^warning$", "warn").note("Fluentd's names, tag and fields"),
            respell("facility", "^clock$", "at"),
            filter("retag").set("tag", tag + ".%{facility}.%{severity}"),
        ])
        .with(filter("modify").with(rename.filled()).list("remove", removed).filled())
        .with(parser)
        .note("RFC 5424's `extradata` is the map `structured_data`, and a line that is not syslog is kept")
}
