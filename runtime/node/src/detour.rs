//! What becomes of a step's events at a filter that a reload has retired.
//!
//! They go on in the new graph, through each filter of their source or block that they have not
//! passed yet. So a reload frees the events that a broken filter holds, and none skips a filter.

use crate::api::Role;
use crate::graph::{Graph, Member, Point};
use crate::life::Seat;
use crate::node::Node;
use crate::sequencer::Work;
use std::collections::VecDeque;
use std::sync::Arc;
use weir_config::Config;
use weir_event::Batch;
use weir_store::Stage;
use weir_store::letters::{Failure, Kind};

/// What a step notes for its detours.
#[derive(Default)]
pub struct Detour {
    /// What retired filters have left, since the last look.
    left: Vec<(Arc<Stage>, Vec<Batch>)>,
    /// The filters that the events now on their way have passed in an older graph.
    passed: Vec<String>,
    /// The stage that has counted them as coming in, and how many they are.
    counted: Option<(Arc<Stage>, u64)>,
}

impl Detour {
    /// Whether the events now on their way go round this filter. It says so once.
    pub fn has_passed(&mut self, filter: &Member) -> bool {
        let position = self.passed.iter().position(|id| *id == filter.stage.id);
        position.map(|position| self.passed.swap_remove(position)).is_some()
    }

    /// How many of the events that come to a filter it has yet to count.
    pub fn uncounted(&mut self, filter: &Member, count: u64) -> u64 {
        let is_due = |(stage, counted): &mut (Arc<Stage>, u64)| {
            Arc::ptr_eq(stage, &filter.stage) && *counted <= count
        };
        count - self.counted.take_if(is_due).map_or(0, |(_, counted)| counted)
    }

    /// Takes the batches that a retired filter has not filtered.
    pub fn leave(&mut self, filter: &Member, batches: Vec<Batch>) {
        self.left.push((filter.stage.clone(), batches));
    }

    /// Notes where each of those stands in the graph that they were on.
    fn locate(&mut self, graph: &Arc<Graph>, all: &mut VecDeque<Waiting>) {
        for (stage, batches) in self.left.drain(..) {
            let index = graph.index_of(&stage.id).expect("the filter is in this graph");
            let before = &graph.members[graph.members[index].owner..index];
            let before = before.iter().skip(1).map(|filter| filter.stage.id.clone());
            let passed = before.chain(self.passed.iter().cloned()).collect();
            all.push_back(Waiting { graph: graph.clone(), index, passed, batches });
        }
        self.passed.clear();
        // They have not come back to the filter that counted them.
        if let Some((stage, count)) = self.counted.take() {
            stage.counts.lock().events_out += count;
        }
    }
}

/// Batches at a retired filter.
struct Waiting {
    graph: Arc<Graph>,
    index: usize,
    passed: Vec<String>,
    batches: Vec<Batch>,
}

impl Waiting {
    fn stage(&self) -> &Arc<Stage> {
        &self.graph.members[self.index].stage
    }

    /// None if their source is gone, or the block in whose queue they were.
    fn way_on(&self, node: &Node) -> Option<(Seat, Point)> {
        let owner = &self.graph.members[self.graph.members[self.index].owner];
        // Events bear the marks of the top-level filters that have seen them.
        let routed = || Some((node.seat(Config::ROUTER, Role::Block)?, Point::Top(0)));
        match (owner.role(), node.seat(&owner.stage.id, owner.role())) {
            (Role::Filter, _) => routed(),
            (_, Some(seat)) => {
                let next = seat.member().next;
                Some((seat, next))
            }
            (Role::Block, None) if owner.queue.is_none() => routed(),
            _ => None,
        }
    }
}

/// The way that a step has taken. Its graphs keep their queues for as long as this exists.
pub struct Way {
    seats: Vec<Seat>,
    stranded: Vec<Waiting>,
}

impl Way {
    /// Whether some events have nowhere to go.
    pub fn is_stranded(&self) -> bool {
        !self.stranded.is_empty()
    }

    /// Makes dead letters of those.
    pub fn keep_stranded(&self, work: &mut Work) {
        for waiting in &self.stranded {
            let failure = |events: &Batch| Failure {
                events: events.clone(),
                kind: Kind::Failed,
                reason: "a reload removed the filter while the event waited for it".into(),
            };
            work.fail(waiting.stage(), &waiting.batches.iter().map(failure).collect::<Vec<_>>());
        }
    }
}

/// Adds to a step all that follows from the events that retired filters have left.
pub async fn follow(node: &Node, seat: Seat, work: &mut Work) -> Way {
    let mut all = VecDeque::new();
    work.detour.locate(&seat.graph, &mut all);
    let mut way = Way { seats: vec![seat], stranded: Vec::new() };
    while let Some(waiting) = all.pop_front() {
        let Some((seat, point)) = waiting.way_on(node) else {
            way.stranded.push(waiting);
            continue;
        };
        work.detour.counted = Some((waiting.stage().clone(), Batch::count(&waiting.batches)));
        work.detour.passed = waiting.passed;
        Box::pin(seat.graph.flow(point, waiting.batches, work)).await;
        work.detour.locate(&seat.graph, &mut all);
        way.seats.push(seat);
    }
    way
}
