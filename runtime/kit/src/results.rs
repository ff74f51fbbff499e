//! What a module makes of a sample, as lines of JSON that can be kept and compared.

use crate::job::read;
use crate::rig::Rig;
use crate::{Case, Compiled, Setup, events, sdk};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use similar::{Algorithm, DiffTag};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};
use weir_event::{Batch, Time, json, time};
use weir_sandbox::{Level, World};

/// A module's log takes this many lines at once, and later ones only by luck.
const MOST_PRINTED: u64 = 100;
/// After this, a diff is still right, but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// How a case is run.
pub struct Testing {
    /// How many times a source is polled.
    pub polls: usize,
    /// Fields that are left out of the results, since they differ from run to run.
    pub ignored: Vec<String>,
}

#[derive(Default)]
pub struct Results {
    pub lines: Vec<String>,
    /// The module's log and counters, and why events failed. Nothing is expected of these.
    pub remarks: Vec<String>,
    /// Whether it failed on an event, or a call is to be tried again.
    pub has_failed: bool,
}

struct Writer<'a> {
    results: Results,
    testing: &'a Testing,
    started: Time,
    /// The sample's own times since `started`, which will be the same in a later run.
    given: BTreeSet<Time>,
}

impl Case {
    /// Runs the sample on a fresh start of the module.
    pub async fn test(&self, module: &Compiled, setup: &Setup, how: &Testing) -> Result<Results> {
        // A guest's clock may be coarser than the host's.
        let started = Time::new(Time::now().seconds().into(), 0).expect("it was in range");
        let rig = module.start(self.config.as_deref(), setup).await?;
        let steps = match rig.world {
            World::Source => vec![Vec::new(); how.polls],
            _ => events::steps(self.events(&rig, &setup.tag)?),
        };
        let times = steps.iter().flatten().flat_map(Batch::entries).map(|entry| entry.time);
        let given = times.filter(|time| *time >= started).collect();
        let mut writer = Writer { results: Results::default(), testing: how, started, given };
        let ran = writer.run(&rig, steps).await;
        writer.log(&rig);
        match ran {
            Ok(()) => Ok(writer.results),
            Err(error) => Err(anyhow::anyhow!("{error:#}\n{}", writer.results.remarks.join("\n"))),
        }
    }
}

impl Writer<'_> {
    async fn run(&mut self, rig: &Rig, steps: Vec<Vec<Batch>>) -> Result<()> {
        let mut refusals = Vec::new();
        for batches in steps {
            let count = Batch::count(&batches) as usize;
            let step = rig.step(batches).await?;
            step.outcome.passed.iter().for_each(|batch| self.events(json!({}), batch));
            if let Some(reason) = step.retry {
                self.results.lines.push(json!({"kind": "retry"}).to_string());
                self.fail(format!("to be tried again: {reason}"));
            } else if matches!(rig.world, World::Output) {
                let delivered = count - step.outcome.refused.len();
                self.results.lines.push(json!({"delivered": delivered}).to_string());
            }
            refusals.extend(step.outcome.refused);
        }
        rig.finish().await?.iter().for_each(|batch| self.events(json!({}), batch));
        for refusal in refusals {
            let head = if refusal.rejected {
                let kind = if rig.world == World::Output { "refused" } else { "rejected" };
                json!({"kind": kind, "reason": refusal.reason})
            } else {
                // A traceback changes with every edit, so it is shown and not compared.
                self.fail(format!("an event failed: {}", refusal.reason));
                json!({"kind": "failed"})
            };
            self.events(head, &refusal.event);
        }
        Ok(())
    }

    fn fail(&mut self, why: String) {
        self.results.has_failed = true;
        if !self.results.remarks.contains(&why) && self.results.remarks.len() < 10 {
            self.results.remarks.push(why);
        }
    }

    fn events(&mut self, mut head: Value, batch: &Batch) {
        let present = self.started..=Time::now();
        head["tag"] = json!(batch.label.tag);
        for entry in batch.entries() {
            head["time"] = match present.contains(&entry.time) && !self.given.contains(&entry.time)
            {
                true => "now".into(),
                false => time::timestamp(entry.time).to_string().into(),
            };
            let mut line = head.to_string().into_bytes();
            line.pop();
            line.extend(b",\"record\":{");
            let is_ignored = |key: &str| self.testing.ignored.iter().any(|field| field == key);
            json::write_fields(&mut entry.raw_record().reader(), &mut line, is_ignored);
            line.pop_if(|byte| *byte == b',');
            line.extend(b"}}");
            self.results.lines.push(String::from_utf8(line).expect("JSON is UTF-8"));
        }
    }

    /// What an output prints is all there is to see of its work, so that is a result.
    fn log(&mut self, rig: &Rig) {
        let environment = &rig.plugin.environment;
        let is_output = matches!(rig.world, World::Output);
        for line in environment.log.lines(0) {
            if is_output && line.level == Level::Info && line.number < MOST_PRINTED {
                self.results.lines.push(json!({"printed": line.text}).to_string());
            } else {
                let level = format!("{:?}", line.level).to_lowercase();
                self.results.remarks.push(format!("{level}: {}", line.text));
            }
        }
        let metrics = environment.metrics.values().into_iter();
        self.results
            .remarks
            .extend(metrics.map(|(name, value)| format!("metric: {name} = {value}")));
    }
}

impl Results {
    pub fn save(&self, file: &Path) -> Result<()> {
        let text: String = self.lines.iter().flat_map(|line| [line, "\n"]).collect();
        sdk::write(file, text.as_bytes())
    }

    /// How these differ from those in a file, in lines to show. There are none if they agree.
    pub fn diff(&self, file: &Path) -> Result<Vec<String>> {
        let expected = events::lines(&read(file)?);
        let expected = expected.with_context(|| format!("cannot read {}", file.display()))?;
        // Spacing and escapes do not count. The order of keys does, and so does 5.0 against 5.
        let plain = |line: &String| parse(line).map_or_else(|| line.clone(), |it| it.to_string());
        let old: Vec<_> = expected.iter().map(|(_, line)| plain(line)).collect();
        let new: Vec<_> = self.lines.iter().map(plain).collect();
        let deadline = Some(Instant::now() + DIFF_TIME);
        let mut shown = Vec::new();
        for edit in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
            let (gone, came) = (edit.old_range(), edit.new_range());
            if edit.tag() == DiffTag::Equal {
                continue;
            }
            for at in 0..gone.len().max(came.len()) {
                let (was, is) = (old[gone.clone()].get(at), new[came.clone()].get(at));
                let place = expected.get(gone.end.min(gone.start + at)).map(|(number, _)| *number);
                let end = || expected.last().map_or(1, |(number, _)| number + 1);
                shown.push(format!("{}:{}", file.display(), place.unwrap_or_else(end)));
                shown.extend(was.map(|line| format!("- {line}")));
                shown.extend(is.map(|line| format!("+ {line}")));
                if let Some((was, is)) =
                    was.and_then(|it| parse(it)).zip(is.and_then(|it| parse(it)))
                {
                    explain("", Some(&was), Some(&is), &mut shown);
                }
            }
        }
        Ok(shown)
    }
}

fn parse(line: &str) -> Option<Value> {
    serde_json::from_str(line).ok()
}

/// Names each field that differs, since long lines are hard to compare by eye.
fn explain(path: &str, was: Option<&Value>, is: Option<&Value>, shown: &mut Vec<String>) {
    if let (Some(Value::Object(was)), Some(Value::Object(is))) = (was, is) {
        let added = is.keys().filter(|key| !was.contains_key(*key));
        for key in was.keys().chain(added) {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            explain(&path, was.get(key), is.get(key), shown);
        }
        let kept = was.keys().filter(|key| is.contains_key(*key));
        if kept.ne(is.keys().filter(|key| was.contains_key(*key))) {
            let whose = if path.is_empty() { "the line" } else { path };
            shown.push(format!("    {whose}: its keys are in another order"));
        }
        return;
    }
    let [was, is] = [was, is].map(|it| it.map_or_else(|| "nothing".into(), Value::to_string));
    if was != is {
        shown.push(format!("    {path}: expected {was}, got {is}"));
    }
}
