//! Tries a new version on a filter's configuration and recent events, beside the current one.

use super::Slot;
use crate::api::{Difference, PushOrder, Pushed, Refusal};
use std::sync::Arc;
use std::time::{Duration, Instant};
use weir_event::{Batch, Time, json, text, time};
use weir_sandbox::{Module, Outcome, StartError, Trial};

/// After this much processor time, or this long in all, no further event is tried.
const CPU_TIME: Duration = Duration::from_secs(5);
const TIME: Duration = Duration::from_secs(20);
const MOST_DIFFERENCES: usize = 20;

impl Slot {
    /// Refuses a version that cannot take the place of the current one in every use.
    pub(super) async fn try_out(
        &self,
        module: &Arc<Module>,
        order: &PushOrder,
        pushed: &mut Pushed,
    ) -> Result<(), Refusal> {
        if self.members().len() == 0 {
            return Err(Refusal::new(404, "a reload has taken the name out of the configuration"));
        }
        for member in self.members() {
            let (job, upload) = (&member.job, member.upload());
            let environment = &job.plugin.environment;
            let mut new = Trial::new(module.clone(), environment);
            let mut current = job.plugin.module().map(|module| Trial::new(module, environment));
            let recent = if order.force && !order.dry_run {
                Vec::new()
            } else {
                upload.recent.lock().0.iter().cloned().collect()
            };
            let result = compare(&mut new, &mut current, recent, order, pushed).await;
            result.map_err(|why| Refusal::new(422, format!("{}: {why}", member.id)))?;
        }
        Ok(())
    }
}

async fn compare(
    new: &mut Trial,
    current: &mut Option<Trial>,
    recent: Vec<Batch>,
    order: &PushOrder,
    pushed: &mut Pushed,
) -> Result<(), String> {
    new.start().await.map_err(|error| match error {
        StartError::Config { key, message } if key.is_empty() => {
            format!("the module refuses its configuration: {message}")
        }
        StartError::Config { key, message } => format!(
            "the module refuses its option `{}`: {message}",
            text::shortened(&key.join("."), 200)
        ),
        error => error.to_string(),
    })?;
    let (start, mut regression) = (Instant::now(), None);
    let events: Vec<Batch> = recent.iter().flat_map(Batch::singles).collect();
    for (index, event) in events.iter().enumerate() {
        let used: Duration = current.iter().chain([&*new]).map(Trial::cpu_time).sum();
        if used > CPU_TIME || start.elapsed() > TIME {
            pushed.untried += (events.len() - index) as u64;
            break;
        }
        tokio::task::yield_now().await;
        let result = new.filter(event).await;
        if new.has_asked_for_network() {
            pushed.untried += 1;
            continue;
        }
        pushed.tried += 1;
        if result.is_ok() && !order.dry_run {
            continue;
        }
        let old_result = match current {
            Some(current) => Some(current.filter(event).await),
            None => None,
        };
        if let (Err(reason), None | Some(Ok(_))) = (&result, &old_result) {
            let event = text::shortened(&lines(event, None).concat(), 300).into_owned();
            let which = if old_result.is_some() {
                "a recent event, and the current one does not"
            } else {
                "a waiting event"
            };
            regression.get_or_insert(format!(
                "the new version fails on {which}: {reason}\nThe event: {event}\nTo push it all the same, add --force"
            ));
        }
        if !order.dry_run && regression.is_some() {
            break;
        }
        let (current, new) = (
            old_result.map(|result| describe(event, result)).unwrap_or_default(),
            describe(event, result),
        );
        if order.dry_run && current != new {
            pushed.differing += 1;
            if pushed.differences.len() < MOST_DIFFERENCES {
                pushed.differences.push(Difference {
                    event: shown(lines(event, None)).concat(),
                    current: shown(current),
                    new: shown(new),
                });
            }
        }
    }
    regression.filter(|_| !order.force).map_or(Ok(()), Err)
}

/// What an answer has room for.
fn shown(lines: Vec<String>) -> Vec<String> {
    lines.iter().take(20).map(|line| text::shortened(line, 4 << 10).into_owned()).collect()
}

fn describe(event: &Batch, result: Result<Outcome, String>) -> Vec<String> {
    let outcome = match result {
        Ok(outcome) => outcome,
        Err(reason) => return vec![format!("failed: {reason}")],
    };
    let time = event.entries().next().map(|entry| entry.time);
    let passed = outcome.passed.iter().flat_map(|batch| lines(batch, time));
    let all: Vec<String> = passed
        .chain(outcome.refused.iter().map(|refusal| format!("rejected: {}", refusal.reason)))
        .take(100)
        .collect();
    if all.is_empty() { vec!["dropped".into()] } else { all }
}

/// Each event's tag and record, and its time if that is not the one that it had.
fn lines(batch: &Batch, had: Option<Time>) -> Vec<String> {
    let line = |entry: weir_event::Entry| {
        let time = had
            .filter(|had| *had != entry.time)
            .map(|_| format!("{} ", time::timestamp(entry.time)));
        format!(
            "{}{}: {}",
            time.unwrap_or_default(),
            batch.label.tag,
            text::shortened(&json::to_text(entry.raw_record()), 64 << 10)
        )
    };
    batch.entries().take(100).map(line).collect()
}
