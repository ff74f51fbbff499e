//! A push: every check, then the swap, then the probation.

use super::{Slot, history, trial};
use crate::api::{PushOrder, Pushed, Refusal};
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};
use weir_sandbox::{Module, Tally};

const UPLOAD_TIME: Duration = Duration::from_secs(300);

impl Slot {
    pub async fn push(self, body: Body, order: PushOrder, who: String) -> Result<Pushed, Refusal> {
        let probation = order.probation.as_deref().map(|text| {
            weir_config::parse_duration(text)
                .ok_or_else(|| Refusal::new(400, "`probation` takes a duration, such as 60s"))
        });
        let probation = probation.transpose()?;
        let turn = self.turn().await;
        let bytes = self.receive(body).await?;
        // A tenant pays for one push before it starts the next.
        crate::tenant::metered(self.tenant(), async {}).await;
        let (digest, previous) = (Module::digest_of(&bytes), self.entry().digest);
        let mut pushed = Pushed { digest: digest.clone(), previous, ..Pushed::default() };
        let is_loaded = self.members().all(|(_, job, _)| job.filter.module().is_some());
        if is_loaded && self.history().current.as_ref() == Some(&digest) {
            return Ok(pushed);
        }
        let module = self.compile(bytes.clone(), &digest).await?;
        for (member, job, upload) in self.members() {
            trial::run(member, job, upload, &module, &order, &mut pushed).await?;
        }
        if order.dry_run {
            return Ok(pushed);
        }
        self.save(bytes, &digest, &who, probation.is_some()).await?;
        let before = self.tally();
        self.install(&module).await;
        tracing::info!("{who} pushed {} as {}", &digest[..12], history::label(&self.key));
        drop(turn);
        match probation {
            Some(time) => self.watch(&module, before, time).await.map(|()| pushed),
            None => Ok(pushed),
        }
    }

    async fn receive(&self, body: Body) -> Result<Bytes, Refusal> {
        let limit = self.node.config.admin.max_upload_size;
        let too_large = || {
            Refusal::new(
                413,
                format!("the module is larger than max-upload-size, which is {limit} bytes"),
            )
        };
        if body.size_hint().lower() > limit {
            return Err(too_large());
        }
        let bytes = match timeout(UPLOAD_TIME, axum::body::to_bytes(body, limit as usize)).await {
            Ok(Ok(bytes)) => bytes,
            Ok(Err(error))
                if std::error::Error::source(&error)
                    .is_some_and(|cause| cause.is::<http_body_util::LengthLimitError>()) =>
            {
                return Err(too_large());
            }
            _ => return Err(Refusal::new(400, "the upload was broken off, or took too long")),
        };
        match self.room() {
            room if bytes.len() as u64 > room => Err(Refusal::new(
                413,
                format!(
                    "the module is larger than its share of the tenant's `disk`, which is {room} bytes"
                ),
            )),
            _ => Ok(bytes),
        }
    }

    /// The module's file is durable before the commit that names it.
    async fn save(
        &self,
        bytes: Bytes,
        digest: &str,
        who: &str,
        needs_way_back: bool,
    ) -> Result<(), Refusal> {
        let (store, mut history, mut files) =
            (self.node.graph.store.clone(), self.history(), Vec::new());
        // The initial version becomes the first, so that there is a way back to it.
        let initial = self
            .members()
            .find_map(|(_, job, upload)| upload.initial.as_ref().zip(job.filter.module()));
        if let Some((path, module)) =
            initial.filter(|(_, module)| history.current.is_none() && module.digest != digest)
            && let Some(bytes) =
                std::fs::read(path).ok().filter(|bytes| Module::digest_of(bytes) == module.digest)
        {
            history.add(&module.digest, bytes.len(), "the configuration");
            files.push((module.digest.clone(), Bytes::from(bytes)));
        }
        if history.current.as_deref() != Some(digest) {
            history.add(digest, bytes.len(), who);
        }
        files.push((digest.into(), bytes));
        let is_trimmed = history.trim(self.room());
        if needs_way_back && history.versions.len() < 2 && is_trimmed {
            return Err(Refusal::new(
                413,
                "the tenant's `disk` has no room for both versions, so a probation could not roll back",
            ));
        }
        let _alone = self.node.uploads.saving.lock().await;
        let folder = store.clone();
        let saved = tokio::task::spawn_blocking(move || {
            files.iter().try_for_each(|(digest, bytes)| folder.save_module(digest, bytes))
        });
        saved
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| Refusal::new(507, format!("cannot save the module: {error}")))?;
        history.save(&store, &self.key).await;
        if is_trimmed {
            let _ = tokio::task::spawn_blocking(move || history::prune(&store)).await;
        }
        Ok(())
    }

    fn tally(&self) -> Tally {
        let tallies = self.members().map(|(_, job, _)| job.filter.tally());
        tallies.fold(Tally::default(), |sum, own| Tally {
            events: sum.events + own.events,
            failed: sum.failed + own.failed,
        })
    }

    /// Rolls back as soon as the version fails more often than chance would explain.
    async fn watch(
        &self,
        module: &Arc<Module>,
        before: Tally,
        time: Duration,
    ) -> Result<(), Refusal> {
        let (end, old_rate) =
            (Instant::now() + time, before.failed as f64 / before.events.max(1) as f64);
        while Instant::now() < end {
            sleep(Duration::from_millis(50)).await;
            let _turn = self.turn().await;
            if self.history().current.as_ref() != Some(&module.digest) {
                return Err(Refusal::new(409, "the version was replaced during its probation"));
            }
            let Tally { events, failed } = self.tally();
            let expected = old_rate * events as f64;
            let suspension = self
                .members()
                .find_map(|(_, job, _)| job.filter.suspension())
                .filter(|_| events > 0);
            let why = match suspension {
                Some(reason) => format!("it was suspended: {reason}"),
                None if failed as f64 > expected + 4.0 * expected.sqrt()
                    && failed as f64 >= expected + f64::from(old_rate > 0.0) * 2.0 =>
                {
                    format!(
                        "it failed on {failed} of {events} events, against {} of {} before",
                        before.failed, before.events
                    )
                }
                None => continue,
            };
            let outcome = match self.roll_back_in_turn(None, "its probation").await {
                Ok(back) => format!("It has been rolled back to {}", &back.digest[..12]),
                Err(refusal) => format!("It stays, since {}", refusal.error),
            };
            return Err(Refusal::new(
                409,
                format!(
                    "the version did not pass its probation: {why}. {outcome}. Its dead letters wait for `weir dead-letters replay`"
                ),
            ));
        }
        Ok(())
    }
}
