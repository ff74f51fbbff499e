//! The versions of one name, as they are saved.

use super::Key;
use crate::api::{Refusal, Version};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::sync::Arc;
use weir_store::{Step, Store};

const SPACE: &str = "modules";
const MOST_VERSIONS: usize = 20;

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    pub current: Option<String>,
    /// Oldest first. A digest that is pushed again moves to the end.
    pub versions: Vec<Version>,
}

/// `NAME`, or `TENANT/NAME`. Neither can hold a slash.
pub fn label((tenant, name): &Key) -> String {
    tenant.iter().chain([name]).map(String::as_str).collect::<Vec<_>>().join("/")
}

/// The digest of the current version, if any has been pushed under this name.
pub fn current(store: &Store, tenant: Option<&str>, name: &str) -> Option<String> {
    History::load(store, &(tenant.map(str::to_owned), name.into())).current
}

/// Deletes the modules that no history has, apart from these.
pub fn prune(store: &Store, mut wanted: HashSet<String>) {
    let histories = store
        .values(SPACE)
        .into_values()
        .filter_map(|value| serde_json::from_slice::<History>(&value).ok());
    wanted.extend(histories.flat_map(|history| history.versions).map(|version| version.digest));
    store.prune_modules(|digest| wanted.contains(digest));
}

impl History {
    pub fn load(store: &Store, key: &Key) -> History {
        store
            .value(SPACE, label(key).as_bytes())
            .and_then(|value| serde_json::from_slice(&value).ok())
            .unwrap_or_default()
    }

    pub async fn save(&self, store: &Store, key: &Key) {
        let mut step = Step::overtaking();
        step.put(
            &Arc::from(SPACE),
            label(key),
            Some(serde_json::to_vec(self).expect("a history is plain data").into()),
        );
        store.commit(step).await;
    }

    /// The digest of the version that the current one replaced, whether or not that is kept.
    pub fn previous(&self) -> Option<&str> {
        self.version(self.current.as_ref()?)?.previous.as_deref()
    }

    pub fn version(&self, digest: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.digest == digest)
    }

    /// Makes a version the current one.
    pub fn add(&mut self, digest: &str, size: usize, who: &str) {
        let previous = self.current.replace(digest.into());
        self.versions.retain(|version| version.digest != digest);
        let (pushed_by, pushed_at) = (who.into(), jiff::Timestamp::now());
        self.versions.push(Version {
            digest: digest.into(),
            size: size as u64,
            pushed_by,
            pushed_at,
            previous,
            rolled_back_by: None,
        });
    }

    /// Forgets the oldest versions that do not fit, and says whether there were any. The current
    /// one stays, and the one that it replaced is the last to go.
    pub fn trim(&mut self, room: u64) -> bool {
        let (before, previous) = (self.versions.len(), self.previous().map(str::to_owned));
        while self.versions.len() > MOST_VERSIONS
            || self.versions.iter().map(|version| version.size).sum::<u64>() > room
        {
            let others = (0..self.versions.len())
                .filter(|&index| Some(&self.versions[index].digest) != self.current.as_ref());
            let is_previous =
                |&index: &usize| Some(&self.versions[index].digest) == previous.as_ref();
            let Some(oldest) = others.min_by_key(is_previous) else { break };
            self.versions.remove(oldest);
        }
        self.versions.len() < before
    }

    /// Makes an earlier version the current one, and returns its digest.
    pub fn roll_back(&mut self, to: Option<&str>, who: &str) -> Result<String, Refusal> {
        let current =
            self.versions.iter().position(|version| Some(&version.digest) == self.current.as_ref());
        let wanted = to.or(self.previous()).map(str::to_ascii_lowercase);
        let wanted =
            wanted.ok_or_else(|| Refusal::new(409, "there is no earlier version to go back to"))?;
        let wanted = wanted.trim_start_matches("sha256:");
        if wanted.is_empty() {
            return Err(Refusal::new(400, "`to` takes a digest, or its start"));
        }
        let digest = match &self
            .versions
            .iter()
            .filter(|version| version.digest.starts_with(wanted))
            .collect::<Vec<_>>()[..]
        {
            [version] => version.digest.clone(),
            [] => {
                return Err(Refusal::new(
                    404,
                    format!(
                        "no version that is kept has the digest {wanted}: see `weir module history`"
                    ),
                ));
            }
            _ => {
                return Err(Refusal::new(
                    409,
                    format!("several digests start with {wanted}: give more of it"),
                ));
            }
        };
        if let Some(current) = current.filter(|&current| self.versions[current].digest != digest) {
            self.versions[current].rolled_back_by = Some(who.into());
        }
        Ok(self.current.insert(digest).clone())
    }
}
