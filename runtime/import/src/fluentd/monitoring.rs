//! The sources through which Fluentd is watched. Together they become one `metrics` block.

use super::kind;
use crate::kdl::{self, Node, node};
use crate::section::Section;

/// Those that serve HTTP, with their default ports. An earlier one is nearer to weir's listener.
const SERVERS: [(&str, u64); 2] = [("prometheus", 24231), ("monitor_agent", 24220)];

const COLLECTORS: [&str; 3] =
    ["prometheus_monitor", "prometheus_output_monitor", "prometheus_tail_monitor"];

/// Whether the source is one for [`convert`].
pub fn is_monitor(source: &Section) -> bool {
    let kind = written_kind(source);
    kind == "debug_agent"
        || COLLECTORS.contains(&kind)
        || SERVERS.iter().any(|(server, _)| *server == kind)
}

/// The type, without the remarks that [`kind`] makes each time that it is called.
fn written_kind(source: &Section) -> &str {
    let key = if source.has("@type") { "@type" } else { "type" };
    source.settings.iter().rfind(|setting| setting.key == key).map_or("", |setting| &setting.text)
}

pub fn convert(monitors: &[&Section]) -> Vec<Node> {
    let server = SERVERS.into_iter().find_map(|(name, port)| {
        Some((monitors.iter().position(|own| written_kind(own) == name)?, port))
    });
    let one = |(index, section): (usize, &&Section)| {
        let kind = kind(section);
        match server {
            Some((chosen, port)) if chosen == index => {
                return section.finish(metrics(section, kind, port));
            }
            _ if kind == "debug_agent" => section.leave_out(
                "`debug_agent` opens Fluentd's Ruby to a debugger: use `weir top` and `weir tap`",
            ),
            _ if COLLECTORS.contains(&kind) => section.leave_out(format!(
                "`{kind}` is not needed: a `metrics` block reports every stage, queue and file, under weir's own names and labels"
            )),
            _ => section.leave_out(format!(
                "weir has one `metrics` listener: point the clients of this `{kind}` at that"
            )),
        }
        section.finish(Node::default())
    };
    monitors.iter().enumerate().map(one).collect()
}

fn metrics(section: &Section, kind: &str, port: u64) -> Node {
    let host = section.text("bind").unwrap_or("0.0.0.0");
    let address = kdl::address(host, section.number("port").unwrap_or(port));
    let advice = match kind {
        "prometheus" => "weir's metrics have other names: change your dashboards and alerts",
        _ => "weir serves no /api/plugins.json: read /metrics here, or `weir status --json`",
    };
    section.omit("", advice);
    if section.text("metrics_path").is_some_and(|path| path != "/metrics") {
        section.omit("metrics_path", "weir serves its metrics at /metrics: scrape that");
    }
    section.needless("aggregated_metrics_path", "weir is one process");
    let transport = section.child("transport").filter(|transport| transport.argument == "tls");
    let tls = transport.or(section.child("ssl").filter(|ssl| ssl.is_on("enable")));
    if let Some(tls) = tls {
        tls.leave_out(
            "the `metrics` listener has no TLS: put it on loopback behind a proxy, and then delete the `/-`",
        );
    }
    // What was served only over TLS must not come to be served without it.
    Node { is_disabled: tls.is_some(), ..node("metrics").set("listen", address) }
}
