use super::build::How;
use crate::print::{self, row};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::time::Duration;
use weir_event::Tag;
use weir_kit::{Case, Compiled, Results, Setup, Testing};

/// The most lines of one sample's differences that are shown.
const MOST_SHOWN: usize = 200;
const LARGEST_MODULE: u64 = 512 << 20;

/// A module, and what to run it on.
#[derive(clap::Args)]
struct Subject {
    /// The module's folder, its single source file, or a built module
    #[arg(default_value = ".")]
    path: PathBuf,
    /// JSON lines, or text in a .log file; - is standard input [default: each in samples/]
    #[arg(long, short, value_name = "FILE")]
    input: Option<PathBuf>,
    /// The configuration to take its options from [default: samples/NAME.kdl or samples/weir.kdl]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Which of the configuration's modules it stands in for, if there are several
    #[arg(long)]
    id: Option<String>,
    /// The tag of the events that have none
    #[arg(long, default_value = "test")]
    tag: Tag,
    /// Let it reach what the configuration's allow-tcp and allow-http name
    #[arg(long)]
    allow_network: bool,
    #[command(flatten)]
    how: How,
}

impl Subject {
    async fn load(self) -> Result<(Compiled, Vec<Case>, Setup)> {
        let path = &self.path;
        let bytes = self.how.module(path, LARGEST_MODULE + 1)?;
        ensure!(bytes.len() as u64 <= LARGEST_MODULE, "{} is larger than 512 MiB", path.display());
        let module = Compiled::new(bytes).await;
        let module = module.with_context(|| format!("cannot load {}", path.display()))?;
        let cases = Case::find(path, &module, self.input.as_deref(), self.config.as_deref())?;
        Ok((module, cases, Setup { id: self.id, allow_network: self.allow_network, tag: self.tag }))
    }
}

#[derive(clap::Args)]
pub struct Test {
    #[command(flatten)]
    subject: Subject,
    /// Accept the results, and write them to NAME.expected
    #[arg(long)]
    update: bool,
    /// Leave this field out of the results, since it differs from run to run
    #[arg(long, value_name = "FIELD")]
    ignore: Vec<String>,
    /// How many times to poll a source
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    polls: u16,
}

impl Test {
    pub async fn run(self) -> Result<()> {
        let input = self.subject.input.clone();
        let is_piped = input.as_ref().is_some_and(|input| input == "-");
        ensure!(!(is_piped && self.update), "--update needs the events in a file");
        let (module, cases, setup) = self.subject.load().await?;
        let testing = Testing { polls: self.polls.into(), ignored: self.ignore };
        let mut failed = 0;
        for case in &cases {
            let results = case.test(&module, &setup, &testing).await;
            let results = results.with_context(|| format!("in the sample {}", case.name))?;
            let remarks = results.remarks.iter().flat_map(|remark| remark.lines());
            remarks
                .for_each(|line| print::remark(format_args!("  {}", line.replace('\t', "    "))));
            let is_compared = |file: &&PathBuf| self.update || input.is_none() || file.exists();
            let Some(expected) = case.expected.as_ref().filter(is_compared) else {
                results.lines.iter().try_for_each(print::line)?;
                ensure!(!results.has_failed, "the module failed on some of its work");
                continue;
            };
            let (verdict, shown) = judge(&results, expected, self.update)?;
            failed += usize::from(!shown.is_empty());
            // Whoever has stopped reading must still get the status.
            let _ = report(verdict, case, &shown);
        }
        let count = cases.len();
        ensure!(failed == 0, "{failed} of {count} samples differ; --update accepts the results");
        Ok(())
    }
}

/// A word for how a sample went, and what is wrong with it.
fn judge(results: &Results, expected: &Path, update: bool) -> Result<(&'static str, Vec<String>)> {
    let shown = if expected.exists() {
        results.diff(expected)?
    } else {
        let lines = results.lines.iter().map(|line| format!("+ {line}"));
        [format!("there is no {} yet", expected.display())].into_iter().chain(lines).collect()
    };
    if shown.is_empty() {
        Ok(("ok", shown))
    } else if update {
        results.save(expected).map(|()| ("updated", Vec::new()))
    } else {
        Ok(("FAILED", shown))
    }
}

fn report(verdict: &str, case: &Case, shown: &[String]) -> Result<()> {
    print::line(format_args!("{verdict} {}", case.name))?;
    shown.iter().take(MOST_SHOWN).try_for_each(print::line)?;
    match shown.len().saturating_sub(MOST_SHOWN) {
        0 => Ok(()),
        more => print::line(format_args!("and {more} more lines")),
    }
}

#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    subject: Subject,
    /// How long to time each sample
    #[arg(long, default_value = "3s", value_parser = duration)]
    duration: Duration,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

fn duration(text: &str) -> Result<Duration> {
    weir_config::parse_duration(text).context("write a duration above zero, such as 10s")
}

impl Bench {
    pub async fn run(self) -> Result<()> {
        let (module, cases, setup) = self.subject.load().await?;
        let mut measured = Vec::new();
        for case in &cases {
            let measurement = case.bench(&module, &setup, self.duration).await;
            measured.push(measurement.with_context(|| format!("in the sample {}", case.name))?);
        }
        let header = "SAMPLE\tEVENTS/CPU-S\tCPU/EVENT\tEVENTS\tPASSED\tDEAD LETTERS\tMEMORY";
        print::list(self.json, &measured, header, |it| {
            row![
                it.sample,
                format!("{:.0}", it.events_per_cpu_second),
                format!("{:.2} µs", 1e6 / it.events_per_cpu_second),
                it.events,
                it.passed,
                it.dead_letters,
                format!(
                    "{} to {}",
                    print::size(it.warm_memory_bytes),
                    print::size(it.memory_bytes)
                )
            ]
        })
    }
}
