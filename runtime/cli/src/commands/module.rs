use super::build::How;
use super::{Nodes, segment};
use crate::print::{self, or_dash, row, short};
use anyhow::{Context, Result, ensure};
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use weir_node::api::{LogLine, LogOrder, ModuleEntry, PushOrder, Pushed, RollbackOrder, Scope};
use weir_node::{Access, Client};

#[derive(clap::Subcommand)]
pub enum Module {
    /// Check a version and make it the current one. With several --node, on each in turn
    Push {
        #[command(flatten)]
        slot: Slot,
        /// A module, or the folder or single file to build it from
        file: PathBuf,
        #[command(flatten)]
        how: How,
        /// Push it even if it fails on recent events that the current version does not fail on
        #[arg(long)]
        force: bool,
        /// Change nothing, and show how its output differs on recent events
        #[arg(long, conflicts_with = "probation")]
        dry_run: bool,
        /// Wait this long, and roll back if the failure rate rises
        #[arg(long, value_name = "DURATION")]
        probation: Option<String>,
    },
    /// Show each name that can be pushed to, with its current version
    List {
        #[command(flatten)]
        nodes: Nodes,
        /// Only this tenant's
        #[arg(long)]
        tenant: Option<String>,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Show the versions that are kept, oldest first
    History {
        #[command(flatten)]
        slot: Slot,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Go back one version. The module's state stays as it is
    Rollback {
        #[command(flatten)]
        slot: Slot,
        /// Go to the version whose digest starts with this
        #[arg(long, value_name = "DIGEST")]
        to: Option<String>,
    },
    /// Show what a filter has logged, and its failures. NAME may also be any filter's id
    Logs {
        #[command(flatten)]
        slot: Slot,
        /// Keep printing new lines
        #[arg(long, short)]
        follow: bool,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub struct Slot {
    /// The name in `(upload)NAME`
    name: String,
    /// The tenant that it belongs to. A tenant's token needs none
    #[arg(long)]
    tenant: Option<String>,
    #[command(flatten)]
    nodes: Nodes,
}

impl Slot {
    fn route(&self, method: &str, rest: &str) -> String {
        format!("{method} /v1/modules/{}{rest}", segment(&self.name))
    }

    /// Does something on each node in turn, until one fails.
    async fn on_each(&self, act: impl AsyncFn(&Client, &str) -> Result<()>) -> Result<()> {
        let all = self.nodes.all();
        for access in &all {
            let node = access.node.clone().filter(|_| all.len() > 1);
            let prefix = node.as_ref().map(|node| format!("{node}: ")).unwrap_or_default();
            let result =
                async { act(&Client::new(Access::clone(access), false).await?, &prefix).await }
                    .await;
            match node {
                Some(node) => result.with_context(|| format!("stopped at {node}"))?,
                None => result?,
            }
        }
        Ok(())
    }

    async fn push(&self, file: &Path, how: &How, order: PushOrder) -> Result<()> {
        let scope = Scope { tenant: self.tenant.clone() };
        file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
        // Read or built once, so that every node gets the same version, and only after a node has
        // answered, so that a wrong name or token costs no build.
        let module = OnceCell::new();
        self.on_each(async |client, prefix| {
            let entry: ModuleEntry =
                client.call(&self.route("GET", ""), &scope, Default::default()).await?;
            let bytes = match module.get() {
                Some(bytes) => bytes,
                None => {
                    let bytes = how.module(file, entry.max_size.saturating_add(1))?;
                    module.get_or_init(|| bytes)
                }
            };
            ensure!(bytes.len() as u64 <= entry.max_size, entry.too_large());
            let pushed: Pushed =
                client.call(&self.route("PUT", ""), &order, bytes.clone().into()).await?;
            if pushed.untried > 0 {
                let count = pushed.untried;
                print::remark(format_args!(
                    "{prefix}{count} recent events were left untried: it is slow, or they need the network"
                ));
            }
            if !order.dry_run {
                if pushed.tried == 0
                    && !order.force
                    && pushed.previous.as_ref().is_some_and(|previous| *previous != pushed.digest)
                {
                    print::remark(format_args!("{prefix}there were no recent events to try it on"));
                }
                return self.report(&pushed, prefix);
            }
            for difference in &pushed.differences {
                print::line(format_args!("  {}", difference.event))?;
                difference
                    .current
                    .iter()
                    .try_for_each(|line| print::line(format_args!("- {line}")))?;
                difference.new.iter().try_for_each(|line| print::line(format_args!("+ {line}")))?;
                print::line("")?;
            }
            print::line(format_args!(
                "{prefix}{} would be accepted; it differs on {} of {} recent events",
                short(&pushed.digest),
                pushed.differing,
                pushed.tried
            ))
        })
        .await
    }

    fn report(&self, pushed: &Pushed, prefix: &str) -> Result<()> {
        let (name, digest) = (&self.name, &pushed.digest);
        match &pushed.previous {
            Some(previous) if previous == digest => {
                print::line(format_args!("{prefix}{name} is already {digest}"))
            }
            Some(previous) => print::line(format_args!(
                "{prefix}{name} is now {digest} (it was {})",
                short(previous)
            )),
            None => print::line(format_args!("{prefix}{name} is now {digest}")),
        }
    }

    async fn history(&self, json: bool) -> Result<()> {
        let entry: ModuleEntry =
            self.nodes.call(&self.route("GET", ""), &Scope { tenant: self.tenant.clone() }).await?;
        let is_current = |digest: &String| Some(digest) == entry.digest.as_ref();
        if json {
            return entry.versions.iter().try_for_each(|version| {
                let mut object = serde_json::to_value(version)?;
                object["current"] = is_current(&version.digest).into();
                print::json(&object)
            });
        }
        print::list(
            false,
            &entry.versions,
            "DIGEST\tSIZE\tPUSHED AT\tPUSHED BY\tSTATE",
            |version| {
                let state = match &version.rolled_back_by {
                    _ if is_current(&version.digest) => "current".into(),
                    who => or_dash(who.as_ref().map(|who| format!("rolled back by {who}"))),
                };
                row![
                    short(&version.digest),
                    print::size(version.size),
                    print::time(version.pushed_at),
                    version.pushed_by,
                    state
                ]
            },
        )
    }
}

impl Module {
    pub async fn run(self) -> Result<()> {
        match self {
            Module::Push { slot, file, how, force, dry_run, probation } => {
                slot.push(
                    &file,
                    &how,
                    PushOrder { tenant: slot.tenant.clone(), force, dry_run, probation },
                )
                .await
            }
            Module::List { nodes, tenant, json } => {
                let entries: Vec<ModuleEntry> =
                    nodes.call("GET /v1/modules", &Scope { tenant }).await?;
                print::list(json, &entries, "NAME\tTENANT\tCURRENT\tVERSIONS\tUSED BY", |entry| {
                    row![
                        entry.name,
                        or_dash(entry.tenant.as_ref()),
                        or_dash(entry.digest.as_deref().map(short)),
                        entry.versions.len(),
                        entry.uses.join(", ")
                    ]
                })
            }
            Module::History { slot, json } => slot.history(json).await,
            Module::Rollback { slot, to } => {
                let (route, order) = (
                    slot.route("POST", "/rollback"),
                    RollbackOrder { tenant: slot.tenant.clone(), to },
                );
                slot.on_each(async |client, prefix| {
                    slot.report(&client.call(&route, &order, Default::default()).await?, prefix)
                })
                .await
            }
            Module::Logs { slot, follow, json } => {
                let show = |text: &str| {
                    let line: LogLine = serde_json::from_str(text)?;
                    let level = format!("{:?}", line.level).to_uppercase();
                    if json {
                        print::line(text)
                    } else {
                        print::line(format_args!(
                            "{:.3} {level:5} {}: {}",
                            line.time, line.stage, line.text
                        ))
                    }
                };
                let order = LogOrder { tenant: slot.tenant.clone(), follow };
                let client = slot.nodes.client(false).await?;
                client.lines(&slot.route("GET", "/logs"), &order, show).await?;
                ensure!(!follow, "the log has ended, since the token has expired or been revoked");
                Ok(())
            }
        }
    }
}
