//! The members of a running node, and how they are connected.

mod builder;

use crate::api::Role;
use crate::life::Life;
use crate::module::ModuleJob;
use crate::plan::{Delivery, Fingerprint};
use crate::tenant::Tenant;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use weir_config::Config;
use weir_event::{PatternSet, Tag};
use weir_net::Tls;
use weir_sources::Source;
use weir_store::{Policy, Queue, Stage};

/// The prefixes of the queues that hold a stage's dead letters, and those that are being replayed.
pub const DEAD: &str = "dead/";
pub const REPLAY: &str = "replay/";

/// A place on the way of an event.
#[derive(Clone, Copy)]
pub enum Point {
    /// The filter or output with this index among the members.
    Member(usize),
    /// The top-level filters from this one on, and then the blocks.
    Top(usize),
    /// The outputs of the block with this index among the members.
    Outputs(usize),
}

/// A source, filter, block or output.
pub struct Member {
    /// The same in each graph that has its id.
    pub stage: Arc<Stage>,
    /// The same in each graph that has it unchanged.
    pub life: Arc<Life>,
    pub fingerprint: Fingerprint,
    /// The index of the source or block that it belongs to, or else its own.
    pub owner: usize,
    /// How many steps have a [seat](crate::life::Seat) here.
    pub steps: AtomicUsize,
    /// Whether it is a filter that was stuck when a reload replaced this graph. The steps that it
    /// holds may go on days later, and must not do so by a configuration that is long gone.
    pub was_stuck: AtomicBool,
    /// Such as `tail`, or a module's name.
    pub kind: String,
    pub tenant: Option<Arc<Tenant>>,
    /// Where its events wait for it.
    pub queue: Option<Queue>,
    pub flush_interval: Option<Duration>,
    /// Where its events go on.
    pub next: Point,
    pub job: Job,
    pub module: Option<Arc<ModuleJob>>,
    /// Those of its dead letters, and of its queue.
    policies: (Policy, Option<Policy>),
}

pub enum Job {
    Source {
        source: Source,
        address: OnceLock<SocketAddr>,
    },
    /// A source that is a module.
    Poller,
    Filter {
        /// What a top-level filter leaves in the trail of the events that it has seen.
        mark: Option<u64>,
    },
    /// With its index among the blocks, and those of its outputs among the members.
    Block {
        index: usize,
        outputs: Vec<usize>,
    },
    Output(Delivery),
    Router,
}

/// The indexes of the top-level filters, and of the blocks, whose patterns a tag fits.
pub struct Route {
    pub filters: Vec<usize>,
    pub blocks: Vec<usize>,
}

pub struct Graph {
    pub config: Arc<Config>,
    pub admin_tls: Option<Tls>,
    /// In the order of an event's way.
    pub members: Vec<Member>,
    /// The indexes among the members of the top-level filters, and of the blocks.
    pub top: Vec<usize>,
    pub blocks: Vec<usize>,
    /// The same for all of a node's graphs.
    pub taps: Arc<crate::tap::Taps>,
    by_id: HashMap<String, usize>,
    patterns: (PatternSet, PatternSet),
    routes: Mutex<HashMap<Tag, Arc<Route>>>,
}

impl Member {
    pub fn role(&self) -> Role {
        self.job.role()
    }

    /// Its module, if it is a filter.
    pub fn filter(&self) -> Option<&ModuleJob> {
        self.module.as_deref().filter(|_| self.role() == Role::Filter)
    }

    pub fn mark(&self) -> Option<u64> {
        if let Job::Filter { mark } = self.job { mark } else { None }
    }

    pub fn tenant_name(&self) -> Option<&str> {
        self.tenant.as_ref().map(|tenant| &*tenant.limits.name)
    }

    /// The path that it alone may write to, if it has one.
    pub fn destination(&self) -> Option<String> {
        let Job::Output(Delivery::Queued(settings)) = &self.job else { return None };
        settings.destination("")
    }

    /// Waits until it has been opened, if it is a native output or a reader.
    pub async fn begun(&self) {
        if let Job::Output(Delivery::Queued(_)) | Job::Source { source: Source::Reader(_), .. } =
            self.job
        {
            self.life.begun.cancelled().await;
        }
    }

    /// Makes a retired output give up a delivery that is under way.
    pub fn abandon(&self) {
        self.life.abandoned.cancel();
        if let Job::Output(Delivery::Queued(settings)) = &self.job {
            settings.abandon();
        }
    }

    /// Why it cannot do its work, if that is so.
    pub fn problem(&self) -> Option<String> {
        let paused = || {
            self.stage
                .letters
                .status()
                .full
                .then(|| "its dead letters are at their quota: replay or purge them".into())
        };
        self.stage.problem().or_else(|| self.module.as_ref()?.plugin.suspension()).or_else(paused)
    }
}

impl Job {
    fn role(&self) -> Role {
        match self {
            Job::Source { .. } | Job::Poller => Role::Source,
            Job::Filter { .. } => Role::Filter,
            Job::Block { .. } | Job::Router => Role::Block,
            Job::Output(_) => Role::Output,
        }
    }
}

impl Graph {
    /// Makes its members the owners of their queues.
    pub fn claim_queues(&self) {
        for Member { stage, queue, policies: (quota, policy), .. } in &self.members {
            stage.letters.clone().claim(*quota);
            if let Some((queue, policy)) = queue.clone().zip(*policy) {
                queue.claim(policy);
            }
        }
    }

    pub fn member(&self, id: &str) -> Option<&Member> {
        self.index_of(id).map(|index| &self.members[index])
    }

    /// The problem of a member, or of one of its own filters.
    pub fn hold_up(&self, member: &Member) -> Option<String> {
        let next = |member: &&Member| match member.next {
            Point::Member(index) => Some(&self.members[index]),
            _ => None,
        };
        std::iter::successors(Some(member), next).find_map(Member::problem)
    }

    pub fn index_of(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    /// The member that keeps the unmatched events of this source.
    pub fn keeper(&self, source: &str) -> &Member {
        &self.members[self.index_of(source).unwrap_or(self.members.len() - 1)]
    }

    pub fn route(&self, tag: &Tag) -> Arc<Route> {
        if let Some(route) = self.routes.lock().get(tag) {
            return route.clone();
        }
        let route = Arc::new(Route {
            filters: self.patterns.0.matches(tag),
            blocks: self.patterns.1.matches(tag),
        });
        let mut routes = self.routes.lock();
        // Senders can make up any number of tags.
        if routes.len() >= 16_384 {
            routes.clear();
        }
        routes.insert(tag.clone(), route.clone());
        route
    }
}
