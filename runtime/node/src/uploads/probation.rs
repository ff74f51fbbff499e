//! Watches a new version, and rolls it back if it fails more often than the one before.

use super::Slot;
use crate::api::Refusal;
use crate::tenant::Bill;
use std::time::{Duration, Instant};
use weir_sandbox::Tally;

const INTERVAL: Duration = Duration::from_millis(50);

impl Slot {
    /// What the current version has been through, in all its uses.
    pub(super) fn tally(&self) -> Tally {
        let tallies = self.members().map(|it| it.job.plugin.tally());
        tallies.fold(Tally::default(), |sum, own| Tally {
            events: sum.events + own.events,
            failed: sum.failed + own.failed,
        })
    }

    pub(super) async fn watch(
        &self,
        digest: &str,
        before: Tally,
        time: Duration,
    ) -> Result<(), Refusal> {
        let end = Instant::now() + time;
        let (why, _turn) = loop {
            tokio::time::sleep(INTERVAL).await;
            let turn = self.turn().await;
            if self.history().current.as_deref() != Some(digest) {
                return Err(Refusal::new(409, "the version was replaced during its probation"));
            }
            // A call that has failed in time counts, however long it takes to find the event.
            let mut failing = self.members().filter_map(|it| it.job.plugin.failing());
            let is_over = Instant::now() >= end && failing.all(|(since, _)| since > end);
            let now = self.tally();
            // Until its first call, it may only be waiting for the old version's memory.
            let has_run = self.members().any(|it| it.job.plugin.has_run());
            let suspension = self.members().find_map(|it| it.job.plugin.suspension());
            let why = match suspension {
                Some(reason) if has_run || Instant::now() >= end => {
                    format!("it was suspended: {reason}")
                }
                _ if has_risen(before, now) => format!(
                    "it failed on {} of {} events, against {} of {} before",
                    now.failed, now.events, before.failed, before.events
                ),
                _ if is_over => return Ok(()),
                _ => continue,
            };
            break (why, turn);
        };
        let bill = Bill::new(self.tenant());
        let outcome =
            match bill.meter.run(self.roll_back_in_turn(None, "its probation", &bill)).await {
                Ok(back) => format!("It has been rolled back to {}", &back.digest[..12]),
                Err(refusal) => format!("It stays, since {}", refusal.error),
            };
        let letters = "Any dead letters wait for `weir dead-letters replay`";
        Err(Refusal::new(
            409,
            format!("the version did not pass its probation: {why}. {outcome}. {letters}"),
        ))
    }
}

/// Whether there are more failures than chance explains: four standard deviations and at least two
/// over what the earlier rate gives, or any at all where there were none.
fn has_risen(before: Tally, now: Tally) -> bool {
    if before.failed == 0 {
        return now.failed > 0;
    }
    let rate = before.failed as f64 / before.events as f64;
    let expected = rate * now.events as f64;
    // The earlier rate is itself only a sample.
    let variance = expected * (1.0 - rate) * (1.0 + now.events as f64 / before.events as f64);
    now.failed as f64 >= expected + (4.0 * variance.sqrt()).max(2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rise_is_told_from_chance() {
        for (before, now, expected) in [
            ((0, 0), (0, 100), false),
            ((0, 1000), (1, 1_000_000), true),
            ((10, 1000), (1, 1), false),
            ((10, 1000), (3, 3), true),
            ((10, 1000), (14, 1000), false),
            ((10, 1000), (40, 1000), true),
            ((10, 1000), (12_000, 1_000_000), false),
            ((10_000, 1_000_000), (12_000, 1_000_000), true),
            ((50, 50), (1000, 1000), false),
        ] {
            let tally = |(failed, events)| Tally { failed, events };
            assert_eq!(has_risen(tally(before), tally(now)), expected, "{before:?}, then {now:?}");
        }
    }
}
