//! How a configuration's stages are connected, found without starting any of them.

use crate::api::Role;
use serde::{Deserialize, Serialize};
use weir_config::{Block, Component, Config, FromNode, Kind};

#[derive(Default, Serialize, Deserialize)]
pub struct Topology {
    pub stages: Vec<Vertex>,
    pub edges: Vec<Edge>,
}

#[derive(Serialize, Deserialize)]
pub struct Vertex {
    pub id: String,
    pub role: Role,
    /// As the configuration names it, such as `tail` or `(upload)redact`.
    pub kind: String,
    /// The id of the block that it is in, or is.
    pub block: Option<String>,
    /// The tags that a block or a top-level filter takes, or the one that a reroute gives.
    pub tags: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Edge {
    pub from: String,
    pub to: String,
    /// Whether it leads back, from a reroute.
    pub back: bool,
}

impl Topology {
    /// That of one tenant's block, or of the whole configuration.
    pub fn of(config: &Config, tenant: Option<&str>) -> Topology {
        let mut all = Topology::default();
        if let Some(name) = tenant {
            let is_own = |block: &&Block| block.tenant.as_ref().is_some_and(|it| it.name == name);
            config.blocks.iter().filter(is_own).for_each(|block| all.block(block, Config::ROUTER));
            return all;
        }
        let tops = config.filters.iter().map(|filter| &*filter.component.id);
        let tops: Vec<&str> = tops.chain([Config::ROUTER]).collect();
        for source in &config.sources {
            all.add(&source.component, Role::Source, None, None);
            let last = all.chain(&source.component.id, &source.filters, None);
            all.link(last, tops[0], false);
        }
        for (filter, next) in config.filters.iter().zip(&tops[1..]) {
            all.add(&filter.component, Role::Filter, None, Some(filter.matches.clone()));
            all.link(&filter.component.id, next, false);
        }
        let (id, kind) = (Config::ROUTER.into(), "router".into());
        all.stages.push(Vertex { id, role: Role::Block, kind, block: None, tags: None });
        for block in &config.blocks {
            all.link(Config::ROUTER, &block.id, false);
            all.block(block, tops[0]);
        }
        all
    }

    /// `top` is where rerouted events go.
    fn block(&mut self, block: &Block, top: &str) {
        self.stages.push(Vertex {
            id: block.id.clone(),
            role: Role::Block,
            kind: if block.tenant.is_some() { "tenant" } else { "match" }.into(),
            block: Some(block.id.clone()),
            tags: Some(block.matches.clone()),
        });
        let last = self.chain(&block.id, &block.filters, Some(&block.id));
        for output in &block.outputs {
            let reroutes = output.name() == Some("reroute");
            let tag = output.options.member("tag").filter(|_| reroutes);
            let tag = tag.and_then(|tag| String::from_node(tag).ok());
            self.add(output, Role::Output, Some(&block.id), tag);
            self.link(last, &output.id, false);
            if reroutes {
                self.link(&output.id, top, true);
            }
        }
    }

    /// Adds filters in a row after a stage, and returns the row's last stage.
    fn chain<'a>(&mut self, first: &'a str, row: &'a [Component], block: Option<&str>) -> &'a str {
        row.iter().fold(first, |last, filter| {
            self.add(filter, Role::Filter, block, None);
            self.link(last, &filter.id, false);
            &filter.id
        })
    }

    fn add(
        &mut self,
        component: &Component,
        role: Role,
        block: Option<&str>,
        tags: Option<String>,
    ) {
        let kind = match &component.kind {
            Kind::Named(name) => name.clone(),
            // The operator's folders are nothing that a tenant needs to know.
            Kind::File { path, .. } => path.file_name().unwrap_or_default().display().to_string(),
            Kind::Upload { name, .. } => format!("(upload){name}"),
        };
        let kind = if component.exec.is_some() { format!("exec {kind}") } else { kind };
        let (id, block) = (component.id.clone(), block.map(str::to_owned));
        self.stages.push(Vertex { id, role, kind, block, tags });
    }

    fn link(&mut self, from: &str, to: &str, back: bool) {
        self.edges.push(Edge { from: from.into(), to: to.into(), back });
    }
}
