//! What becomes of each name when the node starts.

use super::{Slot, history};
use crate::node::Node;
use crate::tenant::Bill;
use futures_util::future::join_all;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use weir_sandbox::Module;
use weir_store::Store;

impl Node {
    /// Starts to load every current version. The future ends when that is done.
    pub fn load_uploads(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        let (mut by_digest, mut initials) = (HashMap::<String, Vec<Slot>>::new(), HashMap::new());
        for key in self.uploads.uses.keys() {
            let slot = Slot { node: self.clone(), graph: self.graph(), key: key.clone() };
            match slot.history().current {
                Some(digest) => {
                    slot.suspend("its current version is being loaded");
                    by_digest.entry(digest).or_default().push(slot);
                }
                None => slot.keep_initial(&mut initials),
            }
        }
        history::prune(&self.store, self.uploads.initials());
        let loads = join_all(by_digest.into_iter().map(|all| tokio::spawn(load_for_all(all))));
        async { drop(loads.await) }
    }
}

/// Many tenants may have the same version, which is read and compiled once, at nobody's cost.
async fn load_for_all((digest, slots): (String, Vec<Slot>)) {
    let loaded = slots[0].load(&digest, &Bill::new(None)).await.map_err(|refusal| refusal.error);
    let take_up = |slot: Slot| {
        let (digest, loaded) = (digest.clone(), loaded.clone());
        tokio::spawn(async move {
            let _turn = slot.turn().await;
            // A push may have come first.
            if slot.is_loaded() || slot.history().current != Some(digest) {
                return;
            }
            let bill = Bill::new(slot.tenant());
            match loaded {
                Ok(module) => bill.meter.run(slot.install(&module)).await,
                Err(reason) => {
                    tracing::error!("{}: {reason}", history::label(&slot.key));
                    slot.suspend(&reason);
                }
            }
        })
    };
    join_all(slots.into_iter().map(take_up)).await;
}

impl Slot {
    fn suspend(&self, reason: &str) {
        self.members().for_each(|(_, job, _)| job.plugin.install_suspended(None, reason.into()));
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.members().all(|(_, job, _)| job.plugin.module().is_some())
    }

    /// Saves the initial version now: the build of the first push may well overwrite its file.
    fn keep_initial(&self, sizes: &mut HashMap<String, Option<usize>>) {
        let initial = self
            .members()
            .find_map(|(_, job, upload)| upload.initial.as_ref().zip(job.plugin.module()));
        let Some((path, module)) = initial else { return };
        let size = sizes.entry(module.digest.clone()).or_insert_with(|| {
            copy(&self.node.store, path, &module.digest)
                .inspect_err(|error| {
                    tracing::warn!("there will be no rolling back to {}: {error}", path.display())
                })
                .ok()
        });
        if let Some(size) = *size {
            let _ = self.uses().initial.set((module.digest.clone(), size));
        }
    }
}

/// Puts a file in the module store unless it is there, and returns its size.
fn copy(store: &Store, path: &Path, digest: &str) -> anyhow::Result<usize> {
    let is_whole = |bytes: &Vec<u8>| Module::digest_of(bytes) == digest;
    if let Some(saved) = store.read_module(digest).ok().filter(is_whole) {
        return Ok(saved.len());
    }
    let bytes = std::fs::read(path)?;
    anyhow::ensure!(is_whole(&bytes), "it has changed since it was loaded");
    store.save_module(digest, &bytes)?;
    Ok(bytes.len())
}
