//! Flume's sources.

use super::{kind, words};
use crate::kdl::{self, Node, filter, node, source};
use crate::section::Section;

pub fn convert(section: &Section, tag: &str) -> Node {
    let kind = kind(section);
    section.needless(
        "batchSize batchDurationMillis backoffSleepIncrement maxBackoffSleep maxBackoff eventSize max-line-length numProcessors readBufferSize idleTimeout writePosInterval pollDelay",
        "weir makes its own batches, of events of up to 4 MiB",
    );
    let is_secure = section.is_on("ssl")
        || section.text("kafka.consumer.security.protocol").is_some_and(|own| own != "PLAINTEXT");
    let source = match &*kind {
        _ if is_secure => {
            section.omit(
                "",
                "weir reads no Java key store: write this source with `tls` and PEM files",
            );
            None
        }
        "syslogtcp" | "syslogtcpsource" | "multiport_syslogtcp" => Some(syslog(section, "tcp")),
        "syslogudp" | "syslogudpsource" => Some(syslog(section, "udp")),
        "netcat" | "netcatsource" => Some(netcat(section, "tcp")),
        "netcatudp" | "netcatudpsource" => Some(netcat(section, "udp")),
        "taildir" | "taildirsource" => Some(taildir(section)),
        "spooldir" => Some(spool(section)),
        "exec" => exec(section),
        "kafkasource" => kafka(section),
        _ => None,
    };
    match source {
        Some(mut source) => {
            let filters = source.children.iter().position(|child| child.name == "filter");
            source.children.insert(filters.unwrap_or(source.children.len()), node("tag").arg(tag));
            source
        }
        None => {
            section.text("interceptors");
            section.stand_in("source", &kind).with([filter("retag").set("tag", tag)])
        }
    }
}

fn listener(section: &Section, host: &str, transport: &str) -> Node {
    let mut port = section.number("port");
    if let [first, others @ ..] = &words(section, "ports")[..] {
        port = first.parse().ok();
        if !others.is_empty() {
            section.omit("ports", "a source has one port: copy this one for each of the others");
        }
    }
    if port.is_none() {
        section.omit("", "the port is missing: write it in `listen`");
    }
    let address = kdl::address(section.text(host).unwrap_or("0.0.0.0"), port.unwrap_or(0));
    source("syslog").set("listen", address).set("transport", transport)
}

fn syslog(section: &Section, transport: &str) -> Node {
    if section.text("keepFields").is_some_and(|own| !matches!(own, "none" | "false")) {
        section.omit(
            "keepFields",
            "the header's parts are fields: put them back in `message` with modify",
        );
    }
    let blanks = node("set").set("ident", "").set("pid", "");
    let set = node("set").set("message", "%{ident}[%{pid}]: %{message}").set("timestamp", "%t");
    let peer =
        section.text("clientIPHeader").map(|name| node("rename").set("peer", kdl::key(name)));
    listener(section, "host", transport)
        .set("time-zone", "local")
        .with([
            filter("modify").set("preserve-existing", true).with([blanks]).note(
                "Flume's body starts with the program's name, and these three filters put that back",
            ),
            filter("modify").with([set]).with(peer).list("remove", ["ident", "pid"]),
            filter("search-replace").set("search", r"^(?:\[\]: |([^\[]*)\[\](: ))").set("replace", "${1}${2}"),
        ])
        .note("`facility` and `severity` are names, where Flume has the numbers Facility and Severity")
        .note("RFC 5424's `msgid` and `structured_data` are fields, and no part of the body")
}

fn netcat(section: &Section, transport: &str) -> Node {
    if transport == "tcp" && section.switch("ack-every-event") != Some(false) {
        section.omit("ack-every-event", "weir answers no `OK`: see that no sender waits for it");
    }
    let netcat =
        listener(section, "bind", transport).with([filter("modify").set("keep", "message")]);
    netcat.note("a line that starts with a priority such as <13> is read as syslog")
}

fn path_key(section: &Section) -> Option<&str> {
    let key = section.text("fileHeaderKey").unwrap_or("file");
    section.is_on("fileHeader").then_some(key)
}

fn taildir(section: &Section) -> Node {
    let groups = words(section, "filegroups");
    let mut tail = source("tail");
    for group in &groups {
        let key = format!("filegroups.{group}");
        let path = section.required(&key);
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        // The name is a regex, in which a bare dot is nearly always meant as a dot.
        let name = name.replace(".*", "\0").replace(".+", "\u{1}").replace("\\.", ".");
        if name.contains(['\\', '[', '(', '|', '*', '+', '?', '{', '^', '$']) {
            section.omit(&key, "this regex has no glob: write `path` and `exclude` for its files");
        }
        let name = name.replace('\0', "*").replace('\u{1}', "?*");
        tail = tail.set("path", glob::Pattern::escape(folder) + &name);
    }
    section.omit("positionFile", "Flume's positions are not read: choose `start end` to repeat nothing, or `start beginning` to skip nothing");
    tail = tail.set("start", if section.is_on("skipToEnd") { "end" } else { "beginning" });
    tail = tail.maybe("path-key", path_key(section));
    let mut fields = node("fields");
    for key in section.keys().into_iter().filter(|key| key.starts_with("headers.")) {
        match (&groups[..], key.splitn(3, '.').nth(2)) {
            ([_], Some(name)) => fields = fields.maybe(name, section.value(key)),
            _ => section.omit(
                key,
                "write a source for each file group, with a static filter for its headers",
            ),
        }
    }
    tail.with(fields.filled().map(|fields| filter("static").with([fields])))
}

fn spool(section: &Section) -> Node {
    let folder = glob::Pattern::escape(section.required("spoolDir").trim_end_matches('/'));
    let folder = if section.is_on("recursiveDirectorySearch") { folder + "/**" } else { folder };
    let done = glob::Pattern::escape(section.text("fileSuffix").unwrap_or(".COMPLETED"));
    section.omit("deletePolicy", "weir neither renames nor deletes a file that it has read, and waits for a last line's end: clear the folder by other means");
    source("tail")
        .set("path", format!("{folder}/*"))
        .list("exclude", [format!("*{done}"), ".*".into()])
        .set("start", "beginning")
        .maybe("path-key", path_key(section))
        .maybe("encoding", section.text("inputCharset"))
}

/// The one command that a source can stand for is `tail -F FILE`.
fn exec(section: &Section) -> Option<Node> {
    let command = &section.settings.iter().rfind(|own| own.key == "command")?.text;
    let ["tail", "-F" | "-f", path] = command.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    section.text("command");
    section.needless("shell restart restartThrottle logStdErr batchTimeout", "no program is run");
    let tail = source("tail").set("path", path).set("start", "end");
    Some(tail.note("unlike tail, this does not repeat the last ten lines at each start"))
}

fn kafka(section: &Section) -> Option<Node> {
    let topics = section.text("kafka.topics").filter(|_| !section.is_on("useFlumeEventFormat"))?;
    let is_earliest = section.text("kafka.consumer.auto.offset.reset") == Some("earliest");
    let kafka = source("kafka")
        .maybe("brokers", section.value("kafka.bootstrap.servers"))
        .list("topic", topics.split(',').map(str::trim))
        .set("group", section.value("kafka.consumer.group.id").unwrap_or("flume".into()))
        .set("start", if is_earliest { "beginning" } else { "end" });
    section.omit(
        "",
        "events lack the headers topic, partition, offset and key: see that nothing needs them",
    );
    Some(kafka)
}
