//! A module's own counters and gauges.

use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};

const MOST_NAMES: usize = 100;

#[derive(Default)]
pub struct Metrics(Mutex<BTreeMap<String, Value>>);

#[derive(Default)]
struct Value {
    number: f64,
    is_gauge: bool,
}

/// What a call does to one metric.
#[derive(Default)]
pub(crate) struct Change {
    pub set: Option<f64>,
    pub add: f64,
}

/// The changes of a call. They wait for it to succeed, since its events are otherwise run again.
#[derive(Default)]
pub(crate) struct Changes(BTreeMap<String, Change>);

fn entry<T: Default>(map: &mut BTreeMap<String, T>, name: String) -> Result<&mut T, &'static str> {
    if map.len() == MOST_NAMES && !map.contains_key(&name) {
        return Err("a metric is ignored, since the module has 100 already");
    }
    Ok(map.entry(name).or_default())
}

impl Changes {
    /// The change to a metric, unless its name is not valid or is one too many.
    pub fn of(&mut self, name: String) -> Result<&mut Change, &'static str> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        if name.len() > 64
            || !name.starts_with(|c: char| !c.is_ascii_digit())
            || !name.bytes().all(allowed)
        {
            return Err(
                "a metric is ignored, since its name is not up to 64 letters, digits and `_`",
            );
        }
        entry(&mut self.0, name)
    }
}

impl Metrics {
    /// Makes the changes that there is room for.
    pub(crate) fn apply(&self, changes: Changes) -> Result<(), &'static str> {
        let mut result = Ok(());
        for (name, Change { set, add }) in changes.0 {
            match entry(&mut self.0.lock(), name) {
                Ok(value) => {
                    value.number = set.unwrap_or(value.number) + add;
                    value.is_gauge |= set.is_some();
                }
                Err(why) => result = Err(why),
            }
        }
        result
    }

    pub fn values(&self) -> BTreeMap<String, f64> {
        self.0.lock().iter().map(|(name, value)| (name.clone(), value.number)).collect()
    }

    /// The names that have ever been set. The others have only been added to.
    pub fn gauges(&self) -> BTreeSet<String> {
        self.0.lock().iter().filter(|(_, it)| it.is_gauge).map(|(name, _)| name.clone()).collect()
    }
}
