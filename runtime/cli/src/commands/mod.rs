//! One module for each command, and the arguments that they share.

pub mod build;
pub mod graph;
pub mod import;
pub mod letters;
pub mod manual;
pub mod module;
pub mod progress;
pub mod queue;
pub mod reload;
pub mod run;
pub mod status;
pub mod tap;
pub mod test;
pub mod token;
pub mod top;

use anyhow::{Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::path::PathBuf;
use weir_node::{Access, Client};

/// Which node a command is for. Its token comes from `WEIR_TOKEN`, since arguments are public.
#[derive(clap::Args)]
pub struct Nodes {
    /// The node's data folder, configuration file or URL [default: this user's one running node, or
    /// else the packaged service]
    #[arg(long, env = "WEIR_NODE", value_name = "DATA_DIR_OR_URL")]
    node: Vec<String>,
    /// The certificates that an https node is checked against [default: the system's]
    #[arg(long, env = "WEIR_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
}

impl Nodes {
    fn all(&self) -> Vec<Access> {
        let access =
            |node| Access { node, token: std::env::var("WEIR_TOKEN").ok(), ca: self.ca.clone() };
        if self.node.is_empty() {
            vec![access(None)]
        } else {
            self.node.iter().cloned().map(Some).map(access).collect()
        }
    }

    async fn client(&self, or_stopped: bool) -> Result<Client> {
        if self.node.len() > 1 {
            bail!("this command takes one --node");
        }
        Client::new(self.all().remove(0), or_stopped).await
    }

    /// Makes a call to a running node.
    async fn call<T: DeserializeOwned>(&self, route: &str, query: &impl Serialize) -> Result<T> {
        self.client(false).await?.call(route, query, Default::default()).await
    }

    /// Makes a call that a stopped node's folder can answer too.
    async fn call_any<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &impl Serialize,
    ) -> Result<T> {
        self.client(true).await?.call(route, query, Default::default()).await
    }
}

/// Text as one part of a URL's path.
fn segment(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}
