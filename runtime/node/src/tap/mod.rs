//! Copies of live events, for whoever is watching.
//!
//! A lane leaves a copy in a tap's bounded [`inbox`] and goes on: it never waits for a reader. The
//! call's own task, in [`session`], makes JSON of what it finds there. Taps choose stages by id as
//! each batch passes, so they hold no graph, and a reload changes nothing for them.

mod choice;
mod inbox;
mod session;

pub use session::Session;

use crate::graph::Member;
use choice::Choice;
use inbox::Inbox;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use weir_event::Batch;

/// Whether events are going into a stage or coming out of it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    In,
    Out,
}

/// What a tap is to show.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TapOrder {
    pub tenant: Option<String>,
    /// Ids or patterns, with line feeds between them, which no id has.
    pub stage: Option<String>,
    /// A pattern.
    pub tag: Option<String>,
    /// Which sides of filters. Neither means `after`.
    pub before: bool,
    pub after: bool,
    pub limit: Option<u64>,
    /// Events a second for each side of each stage, or 0 for no limit.
    pub rate: Option<u32>,
    pub duration: Option<String>,
}

/// A line of a tap that is not an event.
#[derive(Serialize, Deserialize)]
#[serde(tag = "notice", rename_all = "lowercase")]
pub enum TapNotice {
    /// How many stages it is on: at first, and whenever a reload changes that.
    Stages { count: usize },
    /// The events that it has left out since the last such notice.
    Missed { over_rate: u64, too_slow: u64 },
    /// With the reason, unless it has reached its limit or its duration.
    End { error: Option<String> },
}

struct Tap {
    choice: Choice,
    inbox: Mutex<Inbox>,
}

/// A node's open taps.
#[derive(Default)]
pub struct Taps {
    count: AtomicUsize,
    /// By the tenant that they are confined to, so that its taps cost no other's lanes anything.
    open: RwLock<HashMap<String, Vec<Arc<Tap>>>>,
}

/// The key of the taps that may see any stage. No tenant has this name.
const WHOLE_NODE: &str = "";

impl Taps {
    /// Shows batches to the taps that want them.
    #[inline]
    pub fn offer(&self, member: &Member, side: Side, batches: &[Batch]) {
        if self.count.load(Relaxed) > 0 {
            self.copy(member, side, batches);
        }
    }

    #[cold]
    fn copy(&self, member: &Member, side: Side, batches: &[Batch]) {
        let open = self.open.read();
        let scopes = [WHOLE_NODE].into_iter().chain(member.tenant_name());
        for tap in scopes.filter_map(|scope| open.get(scope)).flatten() {
            if tap.choice.has_side(member, side) && tap.choice.has_stage(member) {
                let runs = batches.chunk_by(|a, b| a.label.tag == b.label.tag);
                for run in runs.filter(|run| tap.choice.has_tag(&run[0].label.tag)) {
                    tap.inbox.lock().put(&member.stage.id, side, run);
                }
            }
        }
    }

    fn open(self: &Arc<Self>, tap: &Arc<Tap>) -> Opened {
        self.open.write().entry(tap.scope().into()).or_default().push(tap.clone());
        self.count.fetch_add(1, Relaxed);
        Opened(self.clone(), tap.clone())
    }
}

impl Tap {
    fn scope(&self) -> &str {
        self.choice.tenant.as_deref().unwrap_or(WHOLE_NODE)
    }
}

/// Closes a tap when it is dropped.
struct Opened(Arc<Taps>, Arc<Tap>);

impl Drop for Opened {
    fn drop(&mut self) {
        let Opened(taps, own) = self;
        taps.count.fetch_sub(1, Relaxed);
        let mut open = taps.open.write();
        open.entry(own.scope().into()).or_default().retain(|tap| !Arc::ptr_eq(tap, own));
        open.retain(|_, taps| !taps.is_empty());
    }
}
