//! `<match>`.

use super::filters::condition;
use super::{bytes, field, kind, list, prefix, seconds, template, zone};
use crate::kdl::{self, Node, Value, filter, literal, node, output};
use crate::section::Section;

/// The tag of events that fit no rule of a `rewrite_tag_filter`, which drops them.
pub const UNRULED: &str = "no-rule";

/// A block's queue, and its filters and outputs. `own` is the prefix of its label.
pub fn convert(section: &Section, own: &str, follows_filters: bool) -> (Option<Node>, Vec<Node>) {
    let kind = kind(section);
    let (queue, stages) = match kind {
        "exec_filter" => (queue(section), exec(section, own)),
        "rewrite_tag_filter" => {
            let stand_in = || vec![section.stand_in("filter", kind), reroute(section, own, None)];
            (None, rewrite(section, own).unwrap_or_else(stand_in))
        }
        _ => return (None, outputs(section, kind, own)),
    };
    if follows_filters {
        section.note(
            "",
            "unlike in Fluentd, a filter that has seen these events does not see them again",
        );
    }
    (queue, stages)
}

fn outputs(section: &Section, name: &str, own: &str) -> Vec<Node> {
    let output = match name {
        "copy" => {
            section.needless("copy_mode deep_copy", "each output has its own queue");
            let store = |store: &Section| {
                if store.argument.contains("ignore_if_prev_success") {
                    store.leave_out(
                        "weir retries an output for ever, and has no fallback: do without this one",
                    );
                    return Vec::new();
                }
                store.finish_all(outputs(store, kind(store), own))
            };
            return section.all("store").into_iter().flat_map(store).collect();
        }
        "relabel" => return vec![reroute(section, own, None)],
        "null" => {
            section.all("buffer").iter().for_each(|buffer| buffer.needless("*", "nothing is kept"));
            return vec![output("discard")];
        }
        "stdout" => Some(stdout(section)),
        "file" => file(section),
        "forward" => Some(forward(section)),
        "http" => Some(http(section)),
        "kafka2" | "kafka" | "kafka_buffered" | "rdkafka2" => kafka(section),
        _ => None,
    };
    let queue = queue(section);
    vec![output.unwrap_or_else(|| section.stand_in("output", name)).with(queue)]
}

/// Sends events to the section's label, or else to the one that it stands in.
fn reroute(section: &Section, own: &str, tag: Option<&str>) -> Node {
    let head = section.text("@label").map_or(own.into(), prefix);
    let tag = head + &tag.map_or("%{@tag}".into(), literal);
    output("reroute").maybe("tag", Some(tag).filter(|tag| tag != "%{@tag}"))
}

fn queue(plugin: &Section) -> Option<Node> {
    let (mut chunk, mut length, mut total, mut interval) = (None, None, None, None);
    let (mut on_disk, mut drops) = (false, false);
    for section in [plugin].into_iter().chain(plugin.child("buffer")) {
        let is_buffer = section.name == "buffer";
        let kind = section.text(if is_buffer { "@type" } else { "buffer_type" });
        on_disk |= kind.is_some_and(|kind| kind.starts_with("file"));
        chunk =
            bytes(section, "chunk_limit_size").or(bytes(section, "buffer_chunk_limit")).or(chunk);
        length = section
            .number("queue_limit_length")
            .or(section.number("buffer_queue_limit"))
            .or(length);
        total = bytes(section, "total_limit_size").or(total);
        interval = seconds(section, "flush_interval").or(interval);
        let action = section.text("overflow_action").or(section.text("buffer_queue_full_action"));
        drops |= action == Some("drop_oldest_chunk");
        if let Some(key) = [if is_buffer { "path" } else { "buffer_path" }]
            .into_iter()
            .find(|key| section.has(key))
        {
            section.note(
                key,
                "weir does not read Fluentd's buffer files: let Fluentd flush them before it stops",
            );
        }
        section.needless("retry_* max_retry_wait disable_retry_limit", "weir retries for ever");
        section.needless(
            "flush_* num_threads queued_chunks_limit_size chunk_limit_records chunk_full_threshold timekey* time_slice_wait try_flush_interval slow_flush_log_threshold compress",
            "weir's queues deliver as soon as they can",
        );
    }
    for secondary in plugin.all("secondary") {
        secondary.leave_out("weir retries for ever, and keeps what is refused as dead letters: do without <secondary>");
    }
    if chunk.is_some() && length.is_none() {
        plugin.note("", "weir's queues have no chunks, so their size limit is not needed");
    }
    let chunk = chunk.unwrap_or(if on_disk { 256 << 20 } else { 8 << 20 });
    let size =
        length.filter(|length| *length > 0).map(|length| chunk.saturating_mul(length)).or(total);
    node("queue")
        .maybe("max-size", size.or(on_disk.then_some(64 << 30)).map(Value::bytes))
        .maybe("flush-interval", interval.map(Value::seconds))
        .maybe("when-full", drops.then_some("drop-oldest"))
        .filled()
}

/// The keys that the time and the tag are added under.
fn inject(plugin: &Section) -> Vec<Node> {
    let old =
        |switch, key, default| plugin.is_on(switch).then(|| plugin.text(key).unwrap_or(default));
    let (mut time, mut tag) =
        (old("include_time_key", "time_key", "time"), old("include_tag_key", "tag_key", "tag"));
    if let Some(inject) = plugin.child("inject") {
        (time, tag) = (inject.text("time_key"), inject.text("tag_key"));
    }
    if time.is_some() {
        plugin.omit(
            "",
            "the added time is RFC 3339 in UTC: for another spelling, set it with modify",
        );
    }
    Node::default().maybe("time-key", time).maybe("tag-key", tag).children
}

/// The options for a formatter's lines. `usual` is the plugin's default.
fn lines(plugin: &Section, usual: &str) -> Vec<Node> {
    let old = || plugin.text("format").or(plugin.text("output_type").filter(|own| *own != "json"));
    let section = plugin.child("format").unwrap_or(plugin);
    let name = if section.name == "format" { section.text("@type") } else { old() };
    let json = Node::default().set("format", "json");
    let options = match name.unwrap_or(usual) {
        "json" => json.with(inject(plugin)),
        "stdout" if usual == "stdout" => Node::default(),
        "single_value" if section.text("message_key").is_none_or(|key| key == "message") => {
            Node::default().set("format", "text")
        }
        name => {
            section.omit("format", format!("weir has no format `{name}`, so each line is JSON with the time and the tag: see that its readers can take that"));
            json.set("time-key", "time").set("tag-key", "tag")
        }
    };
    options.children
}

fn stdout(section: &Section) -> Node {
    output("stdout").with(lines(section, "stdout"))
}

fn placeholder(name: &str) -> Option<String> {
    match name {
        "tag" => Some("@tag".into()),
        _ if name == "chunk_id" || name.starts_with("tag[") => None,
        _ => field(name),
    }
}

fn file(section: &Section) -> Option<Node> {
    let path =
        template(section.required("path"), |plain| plain.replace("%F", "%Y-%m-%d"), placeholder);
    let Some(path) = path.filter(|path| path.parse::<weir_event::Template>().is_ok()) else {
        section.omit("path", "`path` has an escape that weir's templates lack");
        return None;
    };
    let buffer = section.child("buffer");
    let is_timed = buffer.is_none_or(|own| {
        own.argument.is_empty() || own.argument.split(',').any(|key| key.trim() == "time")
    });
    let step = buffer.and_then(|buffer| seconds(buffer, "timekey")).unwrap_or(86400.0);
    let units =
        [(86400.0, "%Y%m%d"), (3600.0, "%Y%m%d%H"), (60.0, "%Y%m%d%H%M"), (0.0, "%Y%m%d%H%M%S")];
    let (unit, stamp) = units.into_iter().find(|(unit, _)| step >= *unit)?;
    let stamp = section.text("time_slice_format").unwrap_or(stamp);
    let has_time = path.replace("%{", "").contains('%');
    let suffix = section.text("path_suffix").unwrap_or(".log");
    let suffix = if section.switch("add_path_suffix") == Some(false) { "" } else { suffix };
    let mut path = match (path.contains('*'), has_time || !is_timed) {
        (true, _) => path.replacen('*', stamp, 1),
        (false, true) => path + &literal(suffix),
        (false, false) => format!("{path}.{stamp}{}", literal(suffix)),
    };
    let is_gzip = match section.text("compress") {
        Some("gz" | "gzip") => true,
        None | Some("text") => false,
        Some(other) => {
            section.omit("compress", format!("files are compressed with gzip, not {other}"));
            true
        }
    };
    if is_gzip {
        path += ".gz";
    }
    if !section.is_on("append") {
        section.note(
            "",
            "lines are appended to one file, where Fluentd numbers its chunks _0, _1 and so on",
        );
    }
    let is_utc = buffer.is_some_and(|buffer| buffer.is_on("timekey_use_utc"));
    let own_zone = buffer.and_then(|buffer| buffer.text("timekey_zone"));
    let file = output("file")
        .set("path", path)
        .set("time-zone", own_zone.unwrap_or(if is_utc { "UTC" } else { zone(section) }))
        .maybe("round", (step > unit && step < 86400.0).then(|| Value::seconds(step)))
        .maybe("gzip", is_gzip.then_some(true));
    if step > 86400.0 {
        section.omit("", "a file holds at most a day: for more, write a path with only %Y and %m");
    }
    Some(file.with(lines(section, "out_file")))
}

fn client_tls(section: &Section, keys: [&str; 3]) -> Node {
    let options = ["ca", "cert", "key"].into_iter().zip(keys);
    options.fold(node("tls"), |tls, (name, key)| tls.maybe(name, section.value(key)))
}

fn forward(section: &Section) -> Node {
    let (mut forward, servers) = (output("forward"), section.all("server"));
    if servers.is_empty() {
        section.omit("", "there is no <server>: write an `endpoint` for each");
    }
    for server in &servers {
        server.needless("name", "servers go by their address");
        let port = server.number("port").unwrap_or(24224);
        let host = server.required("host");
        let endpoint =
            if host == "localhost" { format!("{host}:{port}") } else { kdl::address(host, port) };
        forward = forward.set("endpoint", endpoint);
    }
    if let [only] = servers[..] {
        only.needless("weight", "there is one server");
    }
    let security = section.child("security");
    let first = servers.first().copied();
    let keys = [security, first].map(|own| own.and_then(|own| own.value("shared_key")));
    let [general, special] = keys;
    if special.is_some() && servers.len() > 1 {
        section.omit(
            "",
            "all endpoints get the first server's `shared_key`: give the servers one key",
        );
    }
    forward = forward.maybe("shared-key", special.or(general));
    forward = forward.maybe("self-hostname", security.and_then(|own| own.value("self_hostname")));
    forward = forward.with(first.filter(|server| server.has("username")).map(|server| {
        node("user")
            .maybe("name", server.value("username"))
            .maybe("password", server.value("password"))
    }));
    let keys = ["tls_cert_path", "tls_client_cert_path", "tls_client_private_key_path"];
    let tls = (section.text("transport") == Some("tls")).then(|| client_tls(section, keys));
    section.needless(
        "require_ack_response heartbeat_* phi_* hard_timeout recover_wait keepalive* send_timeout connect_timeout expire_dns_cache",
        "weir keeps its connection, and waits for acknowledgements",
    );
    forward
        .with(tls)
        .maybe("compress", section.text("compress").filter(|own| *own != "text").map(|_| "gzip"))
        .maybe("timeout", seconds(section, "ack_response_timeout").map(Value::seconds))
}

fn http(section: &Section) -> Node {
    let format = section.child("format");
    if let Some(format) = format.filter(|own| own.text("@type").is_some_and(|own| own != "json")) {
        format.omit("@type", "the http output sends only JSON: see that the server can take that");
    }
    if section.setting("endpoint").is_some_and(|own| own.text.contains("${")) {
        section.omit("endpoint", "a URL has no placeholders: write a block for each");
    }
    type Headers = serde_json::Map<String, serde_json::Value>;
    let written = section.text("headers").map(serde_json::from_str::<Headers>);
    if let Some(Err(_)) = written {
        section.omit("headers", "`headers` is not a JSON map: write them in a `headers` block");
    }
    let headers = written.into_iter().flatten().flatten().map(|(name, value)| {
        node(&name).arg(value.as_str().map_or_else(|| value.to_string(), String::from))
    });
    let headers = node("headers").with(headers).maybe("Content-Type", section.text("content_type"));
    let login =
        section.child("auth").filter(|auth| auth.text("method").is_none_or(|own| own == "basic"));
    let login =
        login.map(|auth| ["username", "password"].map(|key| auth.value(key).unwrap_or("".into())));
    section.needless(
        "open_timeout read_timeout ssl_timeout reuse_connections",
        "weir manages its connection",
    );
    output("http")
        .maybe("url", section.value("endpoint"))
        .maybe("method", section.text("http_method").map(str::to_uppercase))
        .set("format", if section.is_on("json_array") { "json-array" } else { "json" })
        .maybe("gzip", (section.text("compress") == Some("gzip")).then_some(true))
        .set("time-key", false)
        .with(headers.filled())
        .list("basic-auth", login.into_iter().flatten())
        .with(
            client_tls(
                section,
                ["tls_ca_cert_path", "tls_client_cert_path", "tls_private_key_path"],
            )
            .filled(),
        )
}

fn kafka(section: &Section) -> Option<Node> {
    // Without its TLS or its login, the output would send in the clear.
    if section
        .keys()
        .iter()
        .any(|key| key.starts_with("ssl_") || key.starts_with("sasl_") || *key == "username")
    {
        section.omit("", "write this as `output kafka`, with its `tls` and `sasl`");
        return None;
    }
    let topic =
        section.value("topic").or(section.value("default_topic")).unwrap_or("%{@tag}".into());
    section.needless("required_acks ack_timeout max_send_retries", "weir waits for all replicas");
    let kafka = output("kafka").list("brokers", list(section, "brokers")).set("topic", topic);
    let kafka =
        kafka.maybe("compression", section.text("compression_codec")).with(lines(section, "json"));
    Some(
        kafka
            .note("a record with no `time` field gets one, and its fields do not choose the topic"),
    )
}

fn exec(section: &Section, own: &str) -> Vec<Node> {
    let module = format!("./exec_filter_{}.wasm", section.place.line);
    let command = section.required("command");
    section.omit("command", format!("build `{command}` for WASI with `weir build --command PROGRAM -o {module}`. It is then started for each batch"));
    let mut exec = filter("exec").set("module", module);
    for (way, name) in [("in", "format"), ("out", "parse")] {
        let (format, keys) = match section.child(name) {
            Some(child) => (child.text("@type"), list(child, "keys")),
            None => (section.text(&format!("{way}_format")), list(section, &format!("{way}_keys"))),
        };
        let format = format.unwrap_or("tsv");
        exec = exec.set(&format!("{way}-format"), format);
        exec = exec.list(&format!("{way}-keys"), keys.into_iter().filter(|_| format == "tsv"));
    }
    let [time, tag] = ["time_key", "tag_key"].map(|key| {
        let both = section.text(key);
        let [inward, outward] = [("in", "inject"), ("out", "extract")].map(|(way, name)| {
            let new = section.child(name).and_then(|child| child.text(key));
            new.or(section.text(&format!("{way}_{key}"))).or(both)
        });
        if inward != outward {
            section.omit(
                "",
                format!(
                    "weir has one `{key}` for both directions: have the program use it for both"
                ),
            );
        }
        outward.or(inward)
    });
    if time.is_none() {
        exec = exec.note("results get the time of their batch's first event, not the clock's");
    }
    section.needless("num_children child_respawn", "the program is started for each batch");
    let fixed = section.text("tag").filter(|_| tag.is_none());
    vec![exec.maybe("time-key", time).maybe("tag-key", tag), reroute(section, own, fixed)]
}

fn rewrite(section: &Section, own: &str) -> Option<Vec<Node>> {
    let head = section.text("@label").map_or(own.into(), prefix);
    let mut retag = filter("retag");
    for rule in section.all("rule") {
        let (field, regex) = condition(rule)?;
        let tag =
            template(rule.required("tag"), literal, |name| (name == "tag").then(|| "@tag".into()));
        let tag =
            tag.filter(|tag| !tag.contains('$') && !tag.contains("__") && !rule.is_on("invert"))?;
        retag = retag.with([node("when")
            .arg(regex)
            .property("field", field)
            .property("tag", format!("{head}{tag}"))]);
    }
    let rest = node("tag").arg(UNRULED);
    Some(vec![retag.filled()?.with([rest]), output("reroute")])
}
