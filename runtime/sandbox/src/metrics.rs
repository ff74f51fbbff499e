//! A module's own counters and gauges.

use parking_lot::Mutex;
use std::collections::BTreeMap;

const MOST_NAMES: usize = 100;

#[derive(Default)]
pub struct Metrics(Mutex<BTreeMap<String, f64>>);

impl Metrics {
    /// Changes a metric, unless its name is not valid or is one too many.
    pub(crate) fn update(
        &self,
        name: String,
        change: impl FnOnce(&mut f64),
    ) -> Result<(), &'static str> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        if name.len() > 64
            || !name.starts_with(|c: char| !c.is_ascii_digit())
            || !name.bytes().all(allowed)
        {
            return Err(
                "a metric is ignored, since its name is not up to 64 letters, digits and `_`",
            );
        }
        let mut values = self.0.lock();
        if values.len() == MOST_NAMES && !values.contains_key(&name) {
            return Err("a metric is ignored, since the module has 100 already");
        }
        change(values.entry(name).or_default());
        Ok(())
    }

    pub fn values(&self) -> BTreeMap<String, f64> {
        self.0.lock().clone()
    }
}
