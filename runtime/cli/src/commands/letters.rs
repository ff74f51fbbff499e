use super::Nodes;
use crate::print::{self, row};
use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;
use weir_event::text::shortened;
use weir_node::api::{Affected, LetterGroup, Selector};

/// A table is cut off here unless `--limit` says otherwise.
const SHOWN: usize = 100;

#[derive(clap::Subcommand)]
pub enum DeadLetters {
    /// Print each one, with its reason and its event
    List {
        #[command(flatten)]
        choice: Choice,
        /// Print at most this many [default: 100 in a table, and all as JSON]
        #[arg(long)]
        limit: Option<usize>,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Count them by stage and kind
    Summary {
        #[command(flatten)]
        choice: Choice,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Put them back into the stage that failed
    Replay(Choice),
    /// Delete them
    Purge(Choice),
}

#[derive(clap::Args)]
pub struct Choice {
    #[command(flatten)]
    nodes: Nodes,
    /// Those of this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Those of the stage with this id
    #[arg(long)]
    stage: Option<String>,
    /// unparsed, too-large, unmatched, rejected, failed, refused, looped or escaped
    #[arg(long)]
    kind: Option<String>,
    /// Those whose tag fits this pattern
    #[arg(long)]
    tag: Option<String>,
    /// Those that failed since a time, or within a duration such as 2h
    #[arg(long)]
    since: Option<String>,
    /// The one with this id; can be repeated
    #[arg(long)]
    id: Vec<String>,
    /// All of them
    #[arg(long)]
    all: bool,
}

#[derive(Deserialize)]
struct Listed<'a> {
    id: String,
    kind: String,
    reason: String,
    stage: String,
    failed_at: jiff::Timestamp,
    tag: String,
    #[serde(borrow)]
    record: &'a RawValue,
}

impl Choice {
    fn selector(&self) -> Selector {
        Selector {
            tenant: self.tenant.clone(),
            stage: self.stage.clone(),
            kind: self.kind.clone(),
            tag: self.tag.clone(),
            since: self.since.clone(),
            id: (!self.id.is_empty()).then(|| self.id.join(",")),
            all: self.all,
            limit: None,
        }
    }

    async fn list(&self, limit: Option<usize>, json: bool) -> Result<()> {
        let (client, route) = (self.nodes.client(true).await?, "GET /v1/dead-letters");
        if json {
            return client
                .lines(route, &Selector { limit, ..self.selector() }, |line| print::line(line))
                .await;
        }
        let mut rows = Vec::new();
        let add = |line: &str| {
            let letter: Listed = serde_json::from_str(line)?;
            let (reason, record) =
                (shortened(&letter.reason, 300), shortened(letter.record.get(), 200));
            rows.push(row![
                letter.id,
                print::time(letter.failed_at),
                letter.stage,
                letter.kind,
                letter.tag,
                reason,
                record
            ]);
            Ok(())
        };
        client
            .lines(route, &Selector { limit: limit.or(Some(SHOWN)), ..self.selector() }, add)
            .await?;
        let is_cut = limit.is_none() && rows.len() == SHOWN;
        print::table("ID\tFAILED AT\tSTAGE\tKIND\tTAG\tREASON\tRECORD", rows)?;
        if is_cut {
            print::remark(format_args!(
                "These are the first {SHOWN}. See --limit, --json and `weir dead-letters summary`."
            ));
        }
        Ok(())
    }

    async fn change(&self, route: &str, verb: &str) -> Result<()> {
        let affected: Affected = self.nodes.call_any(route, &self.selector()).await?;
        print::line(format_args!(
            "{verb} {}{}",
            print::counted(affected.events, "dead letter"),
            affected.note.map(|note| format!("; {note}")).unwrap_or_default()
        ))
    }
}

impl DeadLetters {
    pub async fn run(self) -> Result<()> {
        match self {
            DeadLetters::List { choice, limit, json } => choice.list(limit, json).await,
            DeadLetters::Summary { choice, json } => {
                let groups: Vec<LetterGroup> = choice
                    .nodes
                    .call_any("GET /v1/dead-letters/summary", &choice.selector())
                    .await?;
                print::list(
                    json,
                    &groups,
                    "STAGE\tKIND\tCOUNT\tOLDEST\tNEWEST\tLATEST REASON",
                    |group| {
                        let reason = print::or_dash(
                            group.reason.as_ref().map(|reason| shortened(reason, 300)),
                        );
                        row![
                            group.stage,
                            group.kind,
                            group.count,
                            print::time(group.oldest),
                            print::time(group.newest),
                            reason
                        ]
                    },
                )
            }
            DeadLetters::Replay(choice) => {
                choice.change("POST /v1/dead-letters/replay", "replayed").await
            }
            DeadLetters::Purge(choice) => {
                choice.change("POST /v1/dead-letters/purge", "purged").await
            }
        }
    }
}
