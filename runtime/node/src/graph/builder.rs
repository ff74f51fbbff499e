//! From a plan to a graph: each member's stage, queue and place on the way.

use super::{DEAD, Graph, Job, Member, Point};
use crate::api::Role;
use crate::life::{Life, Phases};
use crate::plan::{Delivery, Plan};
use crate::tenant::{Share, Tenant};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use weir_config::{Block, Component, Config, QueueSettings, WhenFull};
use weir_sources::Source;
use weir_store::{Overflow, Policy, Stage, Storage, Store};

impl Graph {
    /// A graph that shares with the `old` one all that has not changed. Nothing runs yet, and it
    /// has yet to [claim its queues](Graph::claim_queues).
    pub fn build(
        config: &Arc<Config>,
        plan: &mut Plan,
        store: &Store,
        phases: &Phases,
        old: Option<&Graph>,
    ) -> Graph {
        let (admin_tls, members) = (plan.admin_tls.take(), Vec::new());
        let mut builder =
            Builder { config, plan, store, phases, old, members, owner: 0, tenant: None };
        for source in &config.sources {
            builder.source(&source.component, &source.filters);
        }
        let top = config.filters.iter().enumerate().map(|(index, filter)| {
            builder.owner = builder.members.len();
            builder.filter(&filter.component, Point::Top(index + 1), true)
        });
        let top = top.collect();
        let blocks = config
            .blocks
            .iter()
            .enumerate()
            .map(|(index, block)| builder.block(index, block))
            .collect();
        (builder.tenant, builder.owner) = (None, builder.members.len());
        builder.add(Config::ROUTER, "router", Job::Router, Point::Top(0), None);

        let members = builder.members;
        let by_id = members
            .iter()
            .enumerate()
            .map(|(index, member)| (member.stage.id.clone(), index))
            .collect();
        let (patterns, routes) = (config.patterns.clone(), Mutex::default());
        let (config, taps) = (config.clone(), old.map(|old| old.taps.clone()).unwrap_or_default());
        Graph { config, admin_tls, members, top, blocks, taps, by_id, patterns, routes }
    }
}

struct Builder<'a> {
    config: &'a Config,
    plan: &'a mut Plan,
    store: &'a Store,
    phases: &'a Phases,
    old: Option<&'a Graph>,
    members: Vec<Member>,
    /// The index of the source, block or top-level filter that is being built.
    owner: usize,
    /// The tenant whose block is being built.
    tenant: Option<(Arc<Tenant>, &'a Block)>,
}

impl<'a> Builder<'a> {
    fn add(
        &mut self,
        id: &str,
        kind: &str,
        job: Job,
        next: Point,
        settings: Option<QueueSettings>,
    ) -> usize {
        let listens = matches!(job, Job::Source { source: Source::Listener(_), .. });
        let (mut most_letters, mut most_queued) = (u64::MAX, u64::MAX);
        if let Some((tenant, block)) = &self.tenant {
            most_letters =
                tenant.disk(Share::DeadLetters, 1 + block.filters.len() + block.outputs.len());
            most_queued = match job {
                Job::Block { .. } => tenant.disk(Share::Queue, 1),
                _ => tenant.disk(Share::Outputs, block.outputs.len()),
            };
            if settings.is_some_and(|settings| settings.in_memory) {
                most_queued =
                    most_queued.min(tenant.limits.memory / 4 / (1 + block.outputs.len() as u64));
            }
        }
        // A network sender must not be able to pause its source by sending what nothing takes.
        let overflow = if listens { Overflow::DropOldest } else { Overflow::Wait };
        let quota = Policy {
            storage: Storage::Disk,
            max_size: self.config.dead_letters.max_size.min(most_letters),
            overflow,
        };

        let policy = settings.map(|settings| {
            let storage = match settings.in_memory {
                true => Storage::Memory,
                false if listens => Storage::Intake,
                false => Storage::Disk,
            };
            let overflow = match settings.when_full {
                WhenFull::Wait => Overflow::Wait,
                WhenFull::DropNewest => Overflow::DropNewest,
                WhenFull::DropOldest => Overflow::DropOldest,
            };
            Policy { storage, max_size: settings.max_size.min(most_queued), overflow }
        });
        let role = job.role();
        let queue = policy.map(|_| self.store.queue(&role.queue_name(id)));
        let old = self.old.and_then(|old| old.member(id)).filter(|old| old.role() == role);
        let stage = old.map_or_else(
            || Stage::new(id.into(), self.store.queue(&format!("{DEAD}{id}"))).into(),
            |old| old.stage.clone(),
        );
        if let Some(queue) = queue.as_ref().filter(|_| old.is_none()) {
            stage.counts.lock().events_in = queue.status().events;
        }
        let fingerprint = self.plan.fingerprints.remove(id).unwrap_or_default();
        let module = self.plan.modules.remove(id);
        let is_unchanged = |old: &&Member| {
            old.fingerprint == fingerprint
                && old.queue == queue
                && old.module.as_ref().map(Arc::as_ptr) == module.as_ref().map(Arc::as_ptr)
        };
        let life = old
            .filter(is_unchanged)
            .map_or_else(|| Life::new(role, self.phases).into(), |old| old.life.clone());
        let (tenant, flush_interval) = (
            self.tenant.as_ref().map(|(tenant, _)| tenant.clone()),
            settings.and_then(|settings| settings.flush_interval),
        );
        self.members.push(Member {
            stage,
            life,
            fingerprint,
            owner: self.owner,
            steps: AtomicUsize::new(0),
            was_stuck: AtomicBool::new(false),
            kind: kind.into(),
            tenant,
            queue,
            flush_interval,
            next,
            job,
            module,
            policies: (quota, policy),
        });
        self.members.len() - 1
    }

    fn source(&mut self, component: &Component, filters: &[Component]) {
        self.owner = self.members.len();
        let source = self.plan.sources.remove(&component.id);
        let queue = matches!(source, Some(Source::Listener(_))).then_some(component.queue);
        let job =
            source.map_or(Job::Poller, |source| Job::Source { source, address: OnceLock::new() });
        self.add(&component.id, component.label(), job, self.first(filters, Point::Top(0)), queue);
        self.chain(filters, Point::Top(0));
    }

    /// Where events go from the member that is about to be added, which these filters will follow.
    fn first(&self, filters: &[Component], after: Point) -> Point {
        if filters.is_empty() { after } else { Point::Member(self.members.len() + 1) }
    }

    fn chain(&mut self, filters: &[Component], after: Point) {
        for (index, component) in filters.iter().enumerate() {
            self.filter(component, self.first(&filters[index + 1..], after), false);
        }
    }

    fn filter(&mut self, component: &Component, next: Point, is_top: bool) -> usize {
        let id = &component.id;
        let mark = Sha256::digest(id).first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        self.add(id, component.label(), Job::Filter { mark: mark.filter(|_| is_top) }, next, None)
    }

    /// Whether the running block has a queue, which steps that are under way may add to. One that
    /// goes on with a removed block's outputs needs a queue too, to wait for that one's events.
    fn had_queue(&self, block: &Block) -> bool {
        let Some(old) = self.old else { return false };
        let owners = block.outputs.iter().filter_map(|output| old.member(&output.id));
        let owners = owners.map(|output| &old.members[output.owner]);
        let is_removed = |it: &&Member| self.config.blocks.iter().all(|new| new.id != it.stage.id);
        let removed = owners.filter(|it| it.stage.id != block.id).filter(is_removed);
        let mut earlier = old.member(&block.id).into_iter().chain(removed);
        earlier.any(|it| it.role() == Role::Block && it.queue.is_some())
    }

    fn block(&mut self, index: usize, block: &'a Block) -> usize {
        self.tenant = self.plan.tenants.get(&block.id).map(|tenant| (tenant.clone(), block));
        let own = self.members.len();
        self.owner = own;
        let outputs = (own + 1 + block.filters.len()..).take(block.outputs.len()).collect();
        // A queue that has been taken out of the configuration stays until it is empty.
        let name = Role::Block.queue_name(&block.id);
        let has_leftovers = self
            .store
            .queues(&name)
            .iter()
            .any(|queue| queue.name() == name && queue.status().events > 0);
        let needs_queue = has_leftovers || self.had_queue(block);
        let queue = block.queue.or(needs_queue.then(QueueSettings::default));
        let kind = if block.tenant.is_some() { "tenant" } else { "match" };
        self.add(
            &block.id,
            kind,
            Job::Block { index, outputs },
            self.first(&block.filters, Point::Outputs(own)),
            queue,
        );
        self.chain(&block.filters, Point::Outputs(own));
        for output in &block.outputs {
            let delivery = self.plan.outputs.remove(&output.id).expect("the plan has every output");
            let queue =
                matches!(delivery, Delivery::Queued(_) | Delivery::Module).then_some(output.queue);
            self.add(&output.id, output.label(), Job::Output(delivery), Point::Top(0), queue);
        }
        own
    }
}
