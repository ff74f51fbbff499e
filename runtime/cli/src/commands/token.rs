use super::{Nodes, segment};
use crate::print::{self, or_dash, row};
use anyhow::Result;
use weir_node::api::{self, NewToken, Scope, TokenOrder};

#[derive(clap::Subcommand)]
pub enum Token {
    /// Make a token and print it. Only its hash is kept
    #[command(group = clap::ArgGroup::new("role").required(true).multiple(true))]
    Create {
        /// For this tenant's modules, status, logs and dead letters
        #[arg(long, group = "role", conflicts_with = "admin")]
        tenant: Option<String>,
        /// For the whole node
        #[arg(long, group = "role")]
        admin: bool,
        /// It changes nothing, and sees no event's content
        #[arg(long, group = "role")]
        read_only: bool,
        /// A name for `list` and for the history of modules
        #[arg(long)]
        name: Option<String>,
        /// A duration such as 30d, or a time
        #[arg(long)]
        expires: Option<String>,
        #[command(flatten)]
        nodes: Nodes,
    },
    /// Show the tokens that the node knows
    List {
        #[command(flatten)]
        nodes: Nodes,
        /// Print one JSON object a line, with the whole hash
        #[arg(long)]
        json: bool,
    },
    /// Make a token useless on this node
    Revoke {
        /// Its id or its name, or the token itself
        id: String,
        #[command(flatten)]
        nodes: Nodes,
    },
}

impl Token {
    pub async fn run(self) -> Result<()> {
        match self {
            Token::Create { tenant, admin, read_only, name, expires, nodes } => {
                let new: NewToken = nodes
                    .call_any(
                        "POST /v1/tokens",
                        &TokenOrder { tenant, admin, read_only, name, expires },
                    )
                    .await?;
                print::line(new.token)
            }
            Token::List { nodes, json } => {
                let tokens: Vec<api::Token> =
                    nodes.call_any("GET /v1/tokens", &Scope::default()).await?;
                print::list(json, &tokens, "ID\tNAME\tFOR\tCREATED\tEXPIRES\tSTATE", |token| {
                    let role = token
                        .tenant
                        .as_ref()
                        .map_or("admin".into(), |tenant| format!("tenant {tenant}"));
                    let created = token.created.map_or("in the configuration".into(), print::time);
                    let state = match token.expires {
                        _ if token.revoked => "revoked",
                        Some(end) if end <= jiff::Timestamp::now() => "expired",
                        _ if token.read_only => "read-only",
                        _ => "valid",
                    };
                    row![
                        token.id,
                        or_dash(token.name.as_ref()),
                        role,
                        created,
                        or_dash(token.expires.map(print::time)),
                        state
                    ]
                })
            }
            Token::Revoke { id, nodes } => {
                let id = id.trim().to_owned();
                // A token stays out of the URL.
                let id = if id.starts_with("weir_") && id.len() > 64 {
                    api::token_hash(&id)
                } else {
                    id
                };
                let token: api::Token = nodes
                    .call_any(&format!("DELETE /v1/tokens/{}", segment(&id)), &Scope::default())
                    .await?;
                print::line(format_args!("revoked {}", token.id))
            }
        }
    }
}
