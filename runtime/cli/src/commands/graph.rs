use super::Nodes;
use crate::print;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use weir_config::Config;
use weir_event::text::{printable, shortened};
use weir_node::api::{Role, Scope};
use weir_node::{Topology, Vertex};

/// The most bytes in a line of a label.
const LONGEST_LINE: usize = 80;

#[derive(clap::Args)]
pub struct Graph {
    /// A configuration file, which need not be running [default: what the node is running]
    config: Option<PathBuf>,
    /// Show only this tenant's block
    #[arg(long)]
    tenant: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    nodes: Nodes,
}

impl Graph {
    pub async fn run(self) -> Result<()> {
        let topology = match &self.config {
            Some(file) => Topology::of(&Config::load(file)?, self.tenant.as_deref()),
            None => {
                self.nodes.call("GET /v1/graph", &Scope { tenant: self.tenant.clone() }).await?
            }
        };
        if let Some(name) = self.tenant {
            ensure!(!topology.stages.is_empty(), "the configuration has no tenant `{name}`");
        }
        if self.json {
            return print::json(&topology);
        }
        dot(&topology).iter().try_for_each(print::line)
    }
}

fn dot(topology: &Topology) -> Vec<String> {
    let mut lines = Vec::from(
        [
            "digraph weir {",
            r##"  graph [rankdir=LR, fontname="Helvetica", style=rounded, color="#b0b7c3"]"##,
            r##"  node [shape=box, style="filled,rounded", fontname="Helvetica", fontsize=11]"##,
            r##"  edge [color="#57606a"]"##,
        ]
        .map(String::from),
    );
    for group in topology.stages.chunk_by(|a, b| a.block == b.block) {
        match &group[0].block {
            None => lines.extend(group.iter().map(|stage| format!("  {}", vertex(stage)))),
            Some(block) => {
                lines.push(format!("  subgraph {} {{", quoted(&format!("cluster {block}"))));
                lines.extend(group.iter().map(|stage| format!("    {}", vertex(stage))));
                lines.push("  }".into());
            }
        }
    }
    lines.extend(topology.edges.iter().map(|edge| {
        let style = if edge.back { " [style=dashed, constraint=false]" } else { "" };
        format!("  {} -> {}{style}", quoted(&edge.from), quoted(&edge.to))
    }));
    lines.push("}".into());
    lines
}

fn vertex(stage: &Vertex) -> String {
    let (id, role, kind) = (&stage.id, stage.role.name(), &stage.kind);
    if id == Config::ROUTER {
        let look = r##"shape=diamond, style=filled, fillcolor="#eaeef2""##;
        return format!(r#"{} [label="first\nmatch", {look}]"#, quoted(id));
    }
    let tags = |word| stage.tags.as_ref().map(|tags| format!("{word} {tags}"));
    let (colour, what, tags) = match stage.role {
        Role::Source => ("#d3f2dc", format!("{role} {kind}"), None),
        Role::Filter => ("#fff1c2", format!("{role} {kind}"), tags("match")),
        Role::Block => ("#eaeef2", tags(kind).unwrap_or_default(), None),
        Role::Output => ("#d6e9ff", format!("{role} {kind}"), tags("tag")),
    };
    // In a label, Graphviz reads `&lt;` and its like as characters.
    let line = |text: &String| escaped(&shortened(text, LONGEST_LINE)).replace('&', "&amp;");
    let label: Vec<String> = [id, &what].into_iter().chain(&tags).map(line).collect();
    format!(r#"{} [label="{}", fillcolor="{colour}"]"#, quoted(id), label.join(r"\n"))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", escaped(text))
}

/// A lone backslash would hide the closing quote, or start an escape such as `\N`.
fn escaped(text: &str) -> String {
    printable(text).replace('\\', r"\\").replace('"', "\\\"")
}
