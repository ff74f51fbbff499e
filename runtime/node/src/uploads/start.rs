//! What becomes of each name when the node starts or reloads.

use super::{Key, LOADING, Slot, Use, history};
use crate::graph::Graph;
use crate::node::Node;
use crate::tenant::Bill;
use futures_util::future::join_all;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use weir_sandbox::Module;
use weir_store::Store;

impl Node {
    /// Gives each name its uses in this graph, and starts to load the current version for those
    /// that do not have it. The future ends when that is done.
    pub fn load_uploads(self: &Arc<Self>, graph: &Graph) -> impl Future<Output = ()> + use<> {
        self.note_uses(graph);
        let (mut by_digest, mut initials) = (HashMap::<String, Vec<Slot>>::new(), HashMap::new());
        for slot in self.slots() {
            // A push that is saved after this look has the new uses before it.
            let Some(digest) = slot.history().current else {
                slot.keep_initial(&mut initials);
                continue;
            };
            let is_behind =
                |it: &Use| it.job.plugin.module().is_none_or(|own| own.digest != digest);
            slot.members().filter(is_behind).for_each(|it| it.suspend(LOADING));
            if !slot.is_loaded() {
                by_digest.entry(digest).or_default().push(slot);
            }
        }
        if let Ok(_alone) = self.uploads.saving.try_lock() {
            history::prune(&self.store, self.uploads.initials());
        }
        let loads = join_all(by_digest.into_iter().map(|all| tokio::spawn(load_for_all(all))));
        async { drop(loads.await) }
    }

    fn note_uses(&self, graph: &Graph) {
        let mut wanted: BTreeMap<Key, Vec<Use>> = BTreeMap::new();
        for member in &graph.members {
            let Some(job) = member.module.clone() else { continue };
            let Some(upload) = &job.upload else { continue };
            let key = (member.tenant_name().map(str::to_owned), upload.name.clone());
            let (id, tenant) = (member.stage.id.clone(), member.tenant.clone());
            wanted.entry(key).or_default().push(Use { id, tenant, job });
        }
        let mut all = self.uploads.uses.lock();
        for (_, gone) in all.extract_if(.., |key, _| !wanted.contains_key(key)) {
            gone.members.lock().clear();
        }
        for (key, members) in wanted {
            *all.entry(key).or_default().members.lock() = members;
        }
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
                Ok(module) => bill.meter.run(Slot::install(&module, slot.unloaded())).await,
                Err(reason) => {
                    tracing::error!("{}: {reason}", history::label(&slot.key));
                    slot.unloaded().iter().for_each(|it| it.suspend(&reason));
                }
            }
        })
    };
    join_all(slots.into_iter().map(take_up)).await;
}

impl Use {
    fn suspend(&self, reason: &str) {
        self.job.plugin.install_suspended(None, reason.into());
    }
}

impl Slot {
    fn unloaded(&self) -> Vec<Use> {
        self.members().filter(|it| it.job.plugin.module().is_none()).collect()
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.unloaded().is_empty()
    }

    /// Saves the initial version now: the build of the first push may well overwrite its file.
    fn keep_initial(&self, sizes: &mut HashMap<String, Option<usize>>) {
        let initial =
            self.members().find_map(|it| it.upload().initial.clone().zip(it.job.plugin.module()));
        let saved = self.uses.initial.lock().clone();
        let Some((path, module)) = &initial else { return *self.uses.initial.lock() = None };
        if saved.is_some_and(|(digest, _)| digest == module.digest) {
            return;
        }
        let size = sizes.entry(module.digest.clone()).or_insert_with(|| {
            copy(&self.node.store, path, &module.digest)
                .inspect_err(|error| {
                    tracing::warn!("there will be no rolling back to {}: {error}", path.display())
                })
                .ok()
        });
        *self.uses.initial.lock() = size.map(|size| (module.digest.clone(), size));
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
