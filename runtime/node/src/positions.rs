//! Where a source's positions are kept, and how they follow a tail whose tag has been edited.
//!
//! A default id has the tag in it. So a tail with such an id and no positions takes those of its
//! files from the default id that no source has any more.

use bytes::Bytes;
use std::sync::Arc;
use weir_config::{Component, Config, Error};
use weir_sources::Reader;
use weir_store::{Step, Store, Values};

const PREFIX: &str = "positions/";
/// The key that says that a source has been started before.
const STARTED: Bytes = Bytes::new();

pub fn space(id: &str) -> Arc<str> {
    format!("{PREFIX}{id}").into()
}

/// Whether a tail may have got this id by default.
pub fn is_default(id: &str) -> bool {
    id == "tail" || id.starts_with("tail:")
}

/// The positions that a source would take over, by the id that has them.
fn legacies(
    store: &Store,
    config: &Config,
    source: &Component,
    reader: &dyn Reader,
) -> Vec<(String, Values)> {
    let is_orphan = |id: &&str| {
        is_default(id) && config.sources.iter().all(|source| source.component.id != *id)
    };
    let spaces = store.spaces(PREFIX);
    let orphans: Vec<&str> =
        spaces.iter().map(|space| &space[PREFIX.len()..]).filter(is_orphan).collect();
    let has_positions = || store.values(&space(&source.id)).keys().any(|key| *key != STARTED);
    if orphans.is_empty() || source.has_own_id() || has_positions() {
        return Vec::new();
    }
    let legacy = |id: &str| {
        let mut values = store.values(&space(id));
        values.retain(|key, _| *key != STARTED && reader.has_use_for(key));
        (!values.is_empty()).then(|| (id.to_owned(), values))
    };
    orphans.into_iter().filter_map(legacy).collect()
}

/// Refuses if it is not clear whose positions a tail should go on from.
pub fn check(
    store: &Store,
    config: &Config,
    readers: &[(&Component, &dyn Reader)],
) -> Result<(), Error> {
    let mut taken: Vec<(&str, String, Values)> = Vec::new();
    for &(source, reader) in readers {
        for (id, values) in legacies(store, config, source, reader) {
            let is_rival = |(heir, from, others): &&(&str, String, Values)| {
                (*heir == source.id || *from == id)
                    && others.keys().any(|key| values.contains_key(key))
            };
            let why = match taken.iter().find(is_rival) {
                Some((_, from, _)) if *from != id => {
                    format!("both `{from}` and `{id}` have positions in this tail's files")
                }
                Some((heir, ..)) => format!("both this tail and `{heir}` read the files of `{id}`"),
                None => {
                    taken.push((&source.id, id, values));
                    continue;
                }
            };
            return Err(source.place().error(why).help(format!(
                "to go on from where that one stopped, write id={id:?}; under any other id, the \
                 files are read again"
            )));
        }
    }
    Ok(())
}

/// A source's committed positions, with any that it takes over.
pub async fn load(
    store: &Store,
    config: &Config,
    source: &Component,
    reader: &dyn Reader,
) -> Values {
    let (own, mut step) = (space(&source.id), Step::default());
    for (id, values) in legacies(store, config, source, reader) {
        tracing::info!("{}: going on from the positions of `{id}`", source.id);
        let old = space(&id);
        if store.values(&old).keys().all(|key| *key == STARTED || values.contains_key(key)) {
            step.put(&old, STARTED, None);
        }
        step.put(&own, STARTED, Some(Bytes::new()));
        for (key, value) in values {
            step.put(&old, key.clone(), None);
            step.put(&own, key, Some(value));
        }
    }
    if !step.is_empty() {
        store.commit(step).await;
    }
    store.values(&own)
}
