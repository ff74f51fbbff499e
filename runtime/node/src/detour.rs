//! How a step's events go over to a newer graph: from a filter that a reload has retired, and after
//! they have waited out a reload at one that was stuck.
//!
//! They go on through each filter of their source or block that they have not passed yet. So a
//! reload frees the events that a broken filter holds, and none skips a filter.

use crate::api::Role;
use crate::graph::{Graph, Job, Member, Point};
use crate::life::Seat;
use crate::node::Node;
use crate::sequencer::Work;
use std::collections::VecDeque;
use std::sync::Arc;
use weir_config::Config;
use weir_event::Batch;
use weir_store::Stage;
use weir_store::letters::{Failure, Kind};

/// Where events have left their graph.
pub enum Exit {
    /// In a retired filter, which has counted them and not filtered them.
    In(Arc<Stage>),
    /// After the filter with this index.
    After(usize),
    Before(Point),
}

/// The id and the kind of a filter. Another kind under the same id is another filter.
type Passed = (String, String);

/// What a step notes for its detours.
#[derive(Default)]
pub struct Detour {
    /// Whether the step has waited out a reload, so that all its events must leave their graph.
    pub is_overdue: bool,
    /// The events that have done so, since the last look.
    left: Vec<(Exit, Vec<Batch>)>,
    /// The filters that the events now on their way have passed in an older graph.
    passed: Vec<Passed>,
    /// The stage that has counted them as coming in, and how many they are.
    counted: Option<(Arc<Stage>, u64)>,
}

impl Detour {
    /// Whether the events now on their way go round this filter. It says so once.
    pub fn has_passed(&mut self, filter: &Member) -> bool {
        let is_same = |(id, kind): &Passed| *id == filter.stage.id && *kind == filter.kind;
        let position = self.passed.iter().position(is_same);
        position.map(|position| self.passed.swap_remove(position)).is_some()
    }

    /// How many of the events that come to a filter it has yet to count.
    pub fn uncounted(&mut self, filter: &Member, count: u64) -> u64 {
        let is_due = |(stage, counted): &mut (Arc<Stage>, u64)| {
            Arc::ptr_eq(stage, &filter.stage) && *counted <= count
        };
        count - self.counted.take_if(is_due).map_or(0, |(_, counted)| counted)
    }

    /// Takes batches out of their graph, until the step [follows](follow) them.
    pub fn leave(&mut self, exit: Exit, batches: Vec<Batch>) {
        self.left.push((exit, batches));
    }

    /// Notes where each of those stands in the graph that they were on.
    fn locate(&mut self, graph: &Arc<Graph>, all: &mut VecDeque<Waiting>) {
        for (exit, batches) in self.left.drain(..) {
            let is_counted = matches!(exit, Exit::In(_));
            let at = |id: &str| graph.index_of(id).expect("the stage is in this graph");
            // The member that they are at, and the first one that they have not passed.
            let (index, end) = match exit {
                Exit::In(stage) => (at(&stage.id), at(&stage.id)),
                Exit::After(index) => (index, index + 1),
                Exit::Before(Point::Member(index)) => (index, index),
                Exit::Before(Point::Top(_)) => (at(Config::ROUTER), at(Config::ROUTER)),
                Exit::Before(Point::Outputs(block)) => match &graph.members[block].job {
                    Job::Block { outputs, .. } => (block, outputs[0]),
                    _ => unreachable!("only a block has outputs"),
                },
            };
            let before = graph.members[graph.members[index].owner..end].iter().skip(1);
            let before = before.map(|filter| (filter.stage.id.clone(), filter.kind.clone()));
            let passed = before.chain(self.passed.iter().cloned()).collect();
            all.push_back(Waiting { graph: graph.clone(), index, is_counted, passed, batches });
        }
        self.passed.clear();
        self.is_overdue = false;
        // They have not come back to the filter that counted them.
        if let Some((stage, count)) = self.counted.take() {
            stage.counts.lock().events_out += count;
        }
    }
}

/// Batches that have left their graph.
struct Waiting {
    graph: Arc<Graph>,
    index: usize,
    /// Whether that member has counted them as coming in, and not yet as going out.
    is_counted: bool,
    passed: Vec<Passed>,
    batches: Vec<Batch>,
}

impl Waiting {
    fn stage(&self) -> &Arc<Stage> {
        &self.graph.members[self.index].stage
    }

    /// None if their source is gone, or the block in whose queue they were. Their step began at `start`.
    fn way_on(&self, node: &Node, start: &Seat) -> Option<(Seat, Point)> {
        let owner = &self.graph.members[self.graph.members[self.index].owner];
        // A block may have got its queue after they came in. A tenant's events never leave it.
        let began_here = start.graph.members[start.member().owner].stage.id == owner.stage.id;
        let is_bound = owner.queue.is_some() && began_here || owner.tenant.is_some();
        // Events bear the marks of the top-level filters that have seen them.
        let routed = || Some((node.seat(Config::ROUTER, Role::Block)?, Point::Top(0)));
        match (owner.role(), node.seat(&owner.stage.id, owner.role())) {
            (Role::Filter, _) => routed(),
            (_, Some(seat)) => {
                let next = seat.member().next;
                Some((seat, next))
            }
            (Role::Block, None) if !is_bound => routed(),
            _ => None,
        }
    }

    /// Takes off the marks of the top-level filters whose ids belong to other kinds in this graph.
    fn unmark(&mut self, new: &Graph) {
        let is_replaced =
            |old: &&Member| new.member(&old.stage.id).is_some_and(|it| it.kind != old.kind);
        let top = self.graph.top.iter().map(|&index| &self.graph.members[index]);
        for mark in top.filter(is_replaced).filter_map(Member::mark) {
            self.batches.iter_mut().for_each(|it| it.label.trail.seen.retain(|own| *own != mark));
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

    /// Closes the counts of those, when they stay in their input and will be counted again.
    pub fn give_back(&self) {
        for waiting in self.stranded.iter().filter(|waiting| waiting.is_counted) {
            waiting.stage().counts.lock().events_out += Batch::count(&waiting.batches);
        }
    }

    /// Makes dead letters of those.
    pub fn keep_stranded(&self, work: &mut Work) {
        for waiting in &self.stranded {
            let failure = |events: &Batch| Failure {
                events: events.clone(),
                kind: Kind::Failed,
                reason: "a reload removed its way while the event waited for a filter".into(),
            };
            if !waiting.is_counted {
                waiting.stage().counts.lock().events_in += Batch::count(&waiting.batches);
            }
            work.fail(waiting.stage(), &waiting.batches.iter().map(failure).collect::<Vec<_>>());
        }
    }
}

/// Adds to a step all that follows from the events that have left their graph.
pub async fn follow(node: &Node, seat: Seat, work: &mut Work) -> Way {
    let mut all = VecDeque::new();
    work.detour.locate(&seat.graph, &mut all);
    let mut way = Way { seats: vec![seat], stranded: Vec::new() };
    while let Some(mut waiting) = all.pop_front() {
        let Some((seat, point)) = waiting.way_on(node, &way.seats[0]) else {
            way.stranded.push(waiting);
            continue;
        };
        waiting.unmark(&seat.graph);
        let count = Batch::count(&waiting.batches);
        work.detour.counted = waiting.is_counted.then(|| (waiting.stage().clone(), count));
        work.detour.passed = waiting.passed;
        Box::pin(seat.graph.flow(point, waiting.batches, work)).await;
        work.detour.locate(&seat.graph, &mut all);
        way.seats.push(seat);
    }
    way
}
