//! Times a module on a sample, which is repeated to the size of a busy node's calls.

use crate::events::CALL_SIZE;
use crate::rig::Rig;
use crate::{Case, Compiled, Setup, events};
use anyhow::{Result, bail, ensure};
use serde::Serialize;
use std::time::{Duration, Instant};
use weir_event::{Batch, Builder};
use weir_sandbox::{World, thread_cpu_time};

/// What one instance did. The time includes crossing the boundary and checking the reply.
#[derive(Default, Serialize)]
pub struct Measurement {
    pub sample: String,
    /// Those that it was given, or that a source made.
    pub events: u64,
    pub passed: u64,
    pub dead_letters: u64,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub events_per_cpu_second: f64,
    /// The instance's memory after the warm-up, and at the end.
    pub warm_memory_bytes: u64,
    pub memory_bytes: u64,
}

impl Case {
    /// Runs for about this long, after a warm-up of a fifth of that. The runtime must have one thread.
    pub async fn bench(
        &self,
        module: &Compiled,
        setup: &Setup,
        time: Duration,
    ) -> Result<Measurement> {
        let rig = module.start(self.config.as_deref(), setup).await?;
        let steps = match rig.world {
            World::Source => vec![Vec::new()],
            _ => events::steps(filled(self.events(&rig, &setup.tag)?, &rig)),
        };
        let warm_memory_bytes = measure(&rig, &steps, time / 5).await?.memory_bytes;
        let measured = measure(&rig, &steps, time).await?;
        ensure!(measured.events > 0, "the source made no events after its warm-up");
        rig.plugin.shut_down().await;
        Ok(Measurement { sample: self.name.clone(), warm_memory_bytes, ..measured })
    }
}

/// The events over and over, until they fill a call.
fn filled(sample: Vec<Batch>, rig: &Rig) -> Vec<Batch> {
    if sample.iter().map(|batch| batch.bytes().len()).sum::<usize>() >= CALL_SIZE {
        return sample;
    }
    let (mut builder, mut batches) = (Builder::new(rig.limits), Vec::new());
    while builder.size() < CALL_SIZE {
        for batch in &sample {
            for entry in batch.entries() {
                builder.push(entry);
                builder.tag_last(&batch.label.tag, &batch.label);
            }
        }
    }
    builder.finish_cut(&mut batches);
    batches
}

async fn measure(rig: &Rig, steps: &[Vec<Batch>], time: Duration) -> Result<Measurement> {
    let (start, cpu_start) = (Instant::now(), thread_cpu_time());
    let mut total = Measurement::default();
    for batches in steps.iter().cycle() {
        let step = rig.step(batches.clone()).await?;
        if let Some(reason) = step.retry {
            bail!("the module asks to be tried again: {reason}");
        }
        let (given, passed) = (Batch::count(batches), Batch::count(&step.outcome.passed));
        let refused = step.outcome.refused.len() as u64;
        total.events += if matches!(rig.world, World::Source) { passed } else { given };
        total.passed += if matches!(rig.world, World::Output) { given - refused } else { passed };
        total.dead_letters += refused;
        if start.elapsed() >= time {
            break;
        }
    }
    total.seconds = start.elapsed().as_secs_f64();
    total.cpu_seconds = (thread_cpu_time() - cpu_start).as_secs_f64();
    total.events_per_cpu_second = total.events as f64 / total.cpu_seconds;
    total.memory_bytes = rig.plugin.environment.memory.used();
    Ok(total)
}
