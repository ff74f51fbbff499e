use super::Nodes;
use crate::print;
use anyhow::{Result, bail, ensure};
use weir_node::{TapNotice, TapOrder};

#[derive(clap::Args)]
pub struct Tap {
    /// The id of a stage, or a pattern in which * is any text [default: every stage]
    #[arg(value_name = "STAGE")]
    stages: Vec<String>,
    /// Show only events whose tag fits this pattern
    #[arg(long, value_name = "PATTERN")]
    tag: Option<String>,
    /// Show what goes into a filter
    #[arg(long)]
    before: bool,
    /// Show what comes out of a filter, which is the default without --before
    #[arg(long)]
    after: bool,
    /// End after this many events
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<u64>,
    /// The most events a second from each stage; 0 is no limit [default: 100, or 0 with --limit]
    #[arg(long, value_name = "COUNT")]
    rate: Option<u32>,
    /// End after this long, such as 10s
    #[arg(long)]
    duration: Option<String>,
    /// Show only this tenant's stages
    #[arg(long)]
    tenant: Option<String>,
    #[command(flatten)]
    nodes: Nodes,
}

impl Tap {
    pub async fn run(self) -> Result<()> {
        let Tap { stages, tag, before, after, limit, rate, duration, tenant, nodes } = self;
        let stage = (!stages.is_empty()).then(|| stages.join("\n"));
        let order = TapOrder { tenant, stage, tag, before, after, limit, rate, duration };
        let mut is_complete = false;
        // Standard output gets events alone, so that it can be the input of `weir test`.
        let show = |line: &str| {
            if !line.starts_with(r#"{"notice":"#) {
                return print::line(line);
            }
            match serde_json::from_str(line)? {
                TapNotice::Stages { count } => remark("tapping", count as u64, "stage", ""),
                TapNotice::Missed { over_rate, too_slow } => {
                    let losses = [(over_rate, " over --rate"), (too_slow, " while falling behind")];
                    for (count, why) in losses.into_iter().filter(|(count, _)| *count > 0) {
                        remark("missed", count, "event", why);
                    }
                }
                TapNotice::End { error: Some(error) } => bail!("the tap has ended: {error}"),
                TapNotice::End { error: None } => is_complete = true,
            }
            Ok(())
        };
        nodes.client(false).await?.lines("GET /v1/tap", &order, show).await?;
        ensure!(is_complete, "the node broke off its answer");
        Ok(())
    }
}

fn remark(verb: &str, count: u64, noun: &str, rest: &str) {
    print::remark(format_args!("{verb} {}{rest}", print::counted(count, noun)));
}
