//! A module as an output. A failure may be the server's doing, so events wait through it, unless
//! the module shows that it can deliver others.

use crate::plugin::{Turn, size_of, take};
use crate::{Module, Outcome, Plugin, Refusal, Retry, Run};
use std::collections::VecDeque;
use std::sync::Arc;
use weir_event::Batch;

/// Why a call has delivered nothing.
enum Undelivered {
    /// The module asks for another try, cannot start, or has run out of time.
    Wait(Retry),
    /// Its instance has failed.
    Broke { reason: String, module: Arc<Module>, was_fresh: bool },
}

fn put_back(call: Vec<Batch>, batches: &mut VecDeque<Batch>) {
    call.into_iter().rev().for_each(|batch| batches.push_front(batch));
}

impl Plugin {
    /// A call to an output carries about this much at most.
    pub const DELIVERY_SIZE: usize = 1 << 20;
    /// An output that breaks on this many events in a row is taken to be broken itself.
    pub const MOST_SUSPECTS: usize = 16;

    /// Delivers some of the batches, and takes those away. The run has any that were refused.
    pub async fn deliver(&self, batches: &mut VecDeque<Batch>, step: u64) -> Result<Run, Retry> {
        let (mut outcome, mut turn) = (Outcome::default(), None);
        loop {
            let limit = self.inner.lock().call_size.unwrap_or(Plugin::DELIVERY_SIZE);
            let call = take(batches, limit, 2 * limit);
            let Err(undelivered) = self.offer(&call, &mut outcome, &mut turn).await else {
                self.call_size(Plugin::DELIVERY_SIZE);
                break;
            };
            let (count, size) = (Batch::count(&call), size_of(&call));
            put_back(call, batches);
            match undelivered {
                Undelivered::Wait(retry) => return Err(retry),
                Undelivered::Broke { .. } if count > 1 => {
                    self.inner.lock().call_size = Some(size / 4)
                }
                Undelivered::Broke { was_fresh: false, .. } => {}
                Undelivered::Broke { reason, module, .. } => {
                    if self.get_past_suspects(batches, &mut outcome, &mut turn).await {
                        break;
                    }
                    self.note_suspension(&module, &reason);
                    return Err(reason.into());
                }
            }
        }
        Ok(self.finish(outcome, turn, step))
    }

    /// Looks for an event that is delivered, among the first. Each one before it that breaks the
    /// module then too is to blame, and is refused. Says whether there was such an event.
    async fn get_past_suspects<'a>(
        &'a self,
        batches: &mut VecDeque<Batch>,
        outcome: &mut Outcome,
        turn: &mut Turn<'a>,
    ) -> bool {
        let (mut suspects, mut has_delivered) = (take(batches, 0, 0), false);
        while !has_delivered && suspects.len() < Plugin::MOST_SUSPECTS && !batches.is_empty() {
            let event = take(batches, 0, 0);
            match self.offer(&event, outcome, turn).await {
                Ok(()) => has_delivered = true,
                Err(Undelivered::Broke { .. }) => suspects.extend(event),
                Err(Undelivered::Wait(_)) => {
                    put_back(event, batches);
                    break;
                }
            }
        }
        let mut suspects = VecDeque::from(suspects);
        while has_delivered && let Some(event) = suspects.pop_front() {
            let mut result = self.offer(std::slice::from_ref(&event), outcome, turn).await;
            if let Err(Undelivered::Broke { was_fresh: false, .. }) = result {
                result = self.offer(std::slice::from_ref(&event), outcome, turn).await;
            }
            match result {
                Ok(()) => {}
                Err(Undelivered::Broke { reason, module, .. }) => {
                    self.count(&module, 1, 1);
                    outcome.refused.push(Refusal { event, rejected: false, reason });
                    self.inner.lock().call_size = None;
                }
                Err(Undelivered::Wait(_)) => {
                    suspects.push_front(event);
                    break;
                }
            }
        }
        put_back(suspects.into(), batches);
        has_delivered
    }

    /// One call on the current version.
    async fn offer<'a>(
        &'a self,
        call: &[Batch],
        outcome: &mut Outcome,
        turn: &mut Turn<'a>,
    ) -> Result<(), Undelivered> {
        let suspend = |module: &Arc<Module>, reason: String| {
            self.note_suspension(module, &reason);
            Undelivered::Wait(reason.into())
        };
        let taken = self.instance(turn).await;
        let (mut instance, _slot) =
            taken.map_err(|(module, error)| suspend(&module, error.to_string()))?;
        let (module, was_fresh) = (instance.module.clone(), instance.is_fresh);
        let result = instance.deliver(call).await;
        let has_timed_out = instance.has_timed_out();
        self.end_call(instance, result.is_ok(), matches!(result, Ok(Ok(_))));
        match result {
            Ok(Ok(more)) => {
                self.count(&module, Batch::count(call), more.refused.len() as u64);
                outcome.append(more);
                Ok(())
            }
            Ok(Err(retry)) => {
                self.count(&module, 0, 0);
                Err(Undelivered::Wait(retry))
            }
            // A silent server looks the same as an endless loop, so no event is blamed for this.
            Err(reason) if has_timed_out => {
                self.inner.lock().call_size = Some(size_of(call) / 4);
                Err(suspend(&module, reason))
            }
            Err(reason) => Err(Undelivered::Broke { reason, module, was_fresh }),
        }
    }
}
