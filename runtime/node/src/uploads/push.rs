//! A push: every check, then the swap, then the probation.

use super::{Slot, history};
use crate::admin::Caller;
use crate::api::{PushOrder, Pushed, Refusal};
use crate::tenant::Bill;
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use std::time::Duration;
use tokio::time::timeout;
use weir_sandbox::{Module, Tally};

const UPLOAD_TIME: Duration = Duration::from_secs(300);

impl Slot {
    pub async fn push(
        self,
        body: Body,
        order: PushOrder,
        caller: Caller,
    ) -> Result<Pushed, Refusal> {
        let probation = order.probation.as_deref().map(|text| {
            weir_config::parse_duration(text)
                .ok_or_else(|| Refusal::new(400, "`probation` takes a duration, such as 60s"))
        });
        let probation = probation.transpose()?;
        let bill = self.bill(&caller).await;
        let (pushed, before) = bill.meter.run(self.swap(body, &order, &caller, &bill)).await?;
        drop(bill);
        if let Some((time, before)) = probation.zip(before) {
            self.watch(&pushed.digest, before, time).await?;
        }
        Ok(pushed)
    }

    /// If there was a swap, this also returns the tally of the version before.
    async fn swap(
        &self,
        body: Body,
        order: &PushOrder,
        caller: &Caller,
        bill: &Bill<'_>,
    ) -> Result<(Pushed, Option<Tally>), Refusal> {
        let bytes = self.receive(body).await?;
        let (digest, bytes) = bill.blocking(move || (Module::digest_of(&bytes), bytes)).await;
        let module = self.compile(bytes.clone(), &digest, bill).await?;
        // Only now, so that a rollback never waits for an upload or for the compiler.
        let _turn = self.turn().await;
        let mut pushed = Pushed { digest, previous: self.entry().digest, ..Pushed::default() };
        let is_current =
            self.is_loaded() && self.history().current.as_ref() == Some(&pushed.digest);
        if !is_current {
            self.try_out(&module, order, &mut pushed).await?;
        }
        if order.dry_run {
            return Ok((pushed, None));
        }
        caller.check_again()?;
        // Also if it is current, which mends a file that has been damaged.
        self.save(bytes, &pushed.digest, &caller.name, order.probation.is_some(), bill).await?;
        if is_current {
            return Ok((pushed, None));
        }
        let before = self.tally();
        Slot::install(&module, self.members().collect()).await;
        let (who, label) = (&caller.name, history::label(&self.key));
        tracing::info!("{who} pushed {} as {label}", &pushed.digest[..12]);
        Ok((pushed, Some(before)))
    }

    async fn receive(&self, body: Body) -> Result<Bytes, Refusal> {
        let too_large = || Refusal::new(413, self.entry().too_large());
        if body.size_hint().lower() > self.max_size() {
            return Err(too_large());
        }
        match timeout(UPLOAD_TIME, axum::body::to_bytes(body, self.max_size() as usize)).await {
            Ok(Ok(bytes)) => Ok(bytes),
            Ok(Err(error))
                if std::error::Error::source(&error)
                    .is_some_and(|cause| cause.is::<http_body_util::LengthLimitError>()) =>
            {
                Err(too_large())
            }
            _ => Err(Refusal::new(400, "the upload was broken off, or took too long")),
        }
    }

    /// The module's file is durable before the commit that names it.
    async fn save(
        &self,
        bytes: Bytes,
        digest: &str,
        who: &str,
        needs_way_back: bool,
        bill: &Bill<'_>,
    ) -> Result<(), Refusal> {
        let (uploads, mut history) = (&self.node.uploads, self.history());
        let initial = self.uses.initial.lock().clone();
        if let (None, Some((initial, size))) = (&history.current, initial) {
            history.add(&initial, size, "the configuration");
        }
        if history.current.as_deref() != Some(digest) {
            history.add(digest, bytes.len(), who);
        }
        let is_trimmed = history.trim(self.room());
        if needs_way_back && is_trimmed && history.versions.len() < 2 {
            return Err(Refusal::new(
                413,
                "the tenant's `disk` has no room for both versions, so a probation could not roll back",
            ));
        }
        let _alone = uploads.saving.lock().await;
        let (store, name) = (uploads.store.clone(), digest.to_owned());
        bill.blocking(move || store.save_module(&name, &bytes))
            .await
            .map_err(|error| Refusal::new(507, format!("cannot save the module: {error}")))?;
        history.save(&uploads.store, &self.key).await;
        if is_trimmed {
            let node = self.node.clone();
            bill.blocking(move || history::prune(&node.uploads.store, node.uploads.initials()))
                .await;
        }
        Ok(())
    }
}
