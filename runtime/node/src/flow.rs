//! The way of an event, from wherever it stands to the next queues.

use crate::detour::Exit;
use crate::graph::{Graph, Job, Member, Point, Route};
use crate::module::ModuleJob;
use crate::plan::Delivery;
use crate::sequencer::Work;
use crate::tap::{Side, Taps};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use weir_event::{Batch, Builder, Destination, Label, Limits, Origin, Tag, Template};
use weir_sandbox::{Refusal, Run};
use weir_store::letters::{Failure, Kind};

/// How often an event may come to the top-level filters.
const MOST_PASSES: u8 = 8;

/// Batches, and where each group of them stands.
type Agenda = VecDeque<(Point, Vec<Batch>)>;

impl Graph {
    /// Adds to a step all that follows from these batches.
    pub async fn flow(&self, from: Point, batches: Vec<Batch>, work: &mut Work) {
        let mut agenda = Agenda::from([(from, batches)]);
        while let Some((point, batches)) = agenda.pop_front() {
            match point {
                _ if batches.is_empty() => {}
                // Only replayed dead letters come to one output, and they must reach no other.
                Point::Member(index) if self.members[index].filter().is_none() => {
                    self.output(&[index], batches, work, &mut agenda)
                }
                _ if work.detour.is_overdue => work.detour.leave(Exit::Before(point), batches),
                Point::Top(first) => self.top(first, batches, work, &mut agenda).await,
                Point::Outputs(block) => {
                    self.leave(&self.members[block], batches, work, &mut agenda)
                }
                Point::Member(index) => {
                    let passed = filter(&self.taps, &self.members[index], batches, work).await;
                    match work.detour.is_overdue && !passed.is_empty() {
                        true => work.detour.leave(Exit::After(index), passed),
                        false => agenda.push_back((self.members[index].next, passed)),
                    }
                }
            }
        }
    }

    /// Adds a filter's tick to a step, and says whether that gave any events.
    pub async fn tick(
        &self,
        member: &Member,
        job: &ModuleJob,
        last: bool,
        work: &mut Work,
    ) -> bool {
        let Some(run) = job.tick(last, &own_label(member), work.id).await else { return false };
        let emitted = settle(&self.taps, member, job, 0, run, work);
        let has_emitted = !emitted.is_empty();
        self.flow(member.next, emitted, work).await;
        has_emitted
    }

    fn routes(&self, batches: &[Batch]) -> Vec<Arc<Route>> {
        let runs = batches.chunk_by(|a, b| a.label.tag == b.label.tag);
        runs.flat_map(|run| std::iter::repeat_n(self.route(&run[0].label.tag), run.len())).collect()
    }

    /// Runs the next top-level filter that any of the batches fits, or else sends them to their blocks.
    async fn top(&self, first: usize, batches: Vec<Batch>, work: &mut Work, agenda: &mut Agenda) {
        let routes = self.routes(&batches);
        let next_of = |(batch, route): (&Batch, &Arc<Route>)| {
            let is_new = |index: usize| {
                let mark = self.members[self.top[index]].mark();
                mark.is_none_or(|mark| !batch.label.trail.seen.contains(&mark))
            };
            route.filters.iter().copied().find(|&index| index >= first && is_new(index))
        };
        let nexts: Vec<Option<usize>> = batches.iter().zip(&routes).map(next_of).collect();
        let Some(next) = nexts.iter().flatten().copied().min() else {
            return self.enter(batches, &routes, work, agenda);
        };
        let (mut fitting, mut all) = (Vec::new(), Vec::new());
        for ((mut batch, own), order) in batches.into_iter().zip(nexts).zip(0..) {
            batch.label.trail.order = order;
            if own == Some(next) { &mut fitting } else { &mut all }.push(batch);
        }
        let member = &self.members[self.top[next]];
        all.append(&mut filter(&self.taps, member, fitting, work).await);
        all.sort_by_key(|batch| batch.label.trail.order);
        all.iter_mut().for_each(|batch| batch.label.trail.order = 0);
        agenda.push_back((Point::Top(next + 1), all));
    }

    fn enter(
        &self,
        batches: Vec<Batch>,
        routes: &[Arc<Route>],
        work: &mut Work,
        agenda: &mut Agenda,
    ) {
        let mut by_block: BTreeMap<usize, Vec<Batch>> = BTreeMap::new();
        for (batch, route) in batches.into_iter().zip(routes) {
            match route.blocks.first() {
                Some(&block) => by_block.entry(self.blocks[block]).or_default().push(batch),
                None => {
                    let reason = format!("no block matches the tag `{}`", batch.label.tag);
                    turn_back(
                        self.keeper(&batch.label.origin.source),
                        Failure { events: batch, kind: Kind::Unmatched, reason },
                        work,
                    );
                }
            }
        }
        for (index, batches) in by_block {
            let (block, count) = (&self.members[index], Batch::count(&batches));
            block.stage.counts.lock().events_in += count;
            match &block.queue {
                Some(queue) => work.append(batches, &[queue]),
                None => {
                    block.stage.counts.lock().events_out += count;
                    self.taps.offer(block, Side::Out, &batches);
                    agenda.push_back((block.next, batches));
                }
            }
        }
    }

    fn leave(&self, block: &Member, mut batches: Vec<Batch>, work: &mut Work, agenda: &mut Agenda) {
        let Job::Block { index, outputs } = &block.job else {
            unreachable!("only a block has outputs")
        };
        if block.tenant.is_some() {
            for batch in
                batches.extract_if(.., |batch| !self.route(&batch.label.tag).blocks.contains(index))
            {
                let reason =
                    format!("the tag `{}` is outside the tenant's pattern", batch.label.tag);
                turn_back(block, Failure { events: batch, kind: Kind::Escaped, reason }, work);
            }
        }
        self.output(outputs, batches, work, agenda);
    }

    fn output(&self, outputs: &[usize], batches: Vec<Batch>, work: &mut Work, agenda: &mut Agenda) {
        let (count, mut queues) = (Batch::count(&batches), Vec::new());
        for member in outputs.iter().map(|&index| &self.members[index]) {
            member.stage.counts.lock().events_in += count;
            self.taps.offer(member, Side::In, &batches);
            queues.extend(&member.queue);
            match &member.job {
                Job::Output(Delivery::Discard) => member.stage.counts.lock().dropped += count,
                Job::Output(Delivery::Reroute(tag)) => {
                    agenda.push_back((member.next, reroute(member, tag.clone(), &batches, work)))
                }
                _ => {}
            }
        }
        work.append(batches, &queues);
    }
}

/// The label of the events that a member's module makes, before it has their tags.
pub fn own_label(member: &Member) -> Label {
    let origin = Origin { source: member.stage.id.clone(), place: String::new() };
    Label::new(Tag::lossy(""), origin.into())
}

/// The dead letters of a module's refusals. Those that it made on purpose are of this kind.
pub fn failures(refused: &[Refusal], on_purpose: Kind) -> Vec<Failure> {
    let mut failures = Vec::new();
    for alike in refused.chunk_by(|a, b| (a.rejected, &a.reason) == (b.rejected, &b.reason)) {
        let kind = if alike[0].rejected { on_purpose } else { Kind::Failed };
        for events in Batch::joined(alike.iter().map(|refusal| refusal.event.clone()).collect()) {
            failures.push(Failure { events, kind, reason: alike[0].reason.clone() });
        }
    }
    failures
}

async fn filter(taps: &Taps, member: &Member, batches: Vec<Batch>, work: &mut Work) -> Vec<Batch> {
    let job = member.filter().expect("it is a filter");
    if work.detour.has_passed(member) {
        return batches;
    }
    let count = Batch::count(&batches);
    member.stage.counts.lock().events_in += work.detour.uncounted(member, count);
    taps.offer(member, Side::In, &batches);
    if let Some(upload) = &job.upload {
        upload.remember(&batches);
    }
    let run = job.filter(&batches, work.id).await;
    work.detour.is_overdue |= member.was_stuck.load(Relaxed);
    let Some(run) = run else {
        work.detour.leave(Exit::In(member.stage.clone()), batches);
        return Vec::new();
    };
    settle(taps, member, job, count, run, work)
}

/// Puts a filter's run on that many events into the step, and returns what it passed.
fn settle(
    taps: &Taps,
    member: &Member,
    job: &ModuleJob,
    count: u64,
    mut run: Run,
    work: &mut Work,
) -> Vec<Batch> {
    work.note_state(&job.space, &mut run);
    let (mut passed, refused) = (run.outcome.passed, run.outcome.refused);
    member.stage.count_filtered(count, Batch::count(&passed), refused.len() as u64);
    work.fail(&member.stage, &failures(&refused, Kind::Rejected));
    taps.offer(member, Side::Out, &passed);
    passed.iter_mut().for_each(|batch| batch.label.trail.seen.extend(member.mark()));
    passed
}

/// Makes dead letters of events that the member has already passed on.
fn turn_back(member: &Member, failure: Failure, work: &mut Work) {
    member.stage.take_back(failure.events.len() as u64);
    work.fail(&member.stage, &[failure]);
}

fn reroute(
    member: &Member,
    mut template: Option<Template>,
    batches: &[Batch],
    work: &mut Work,
) -> Vec<Batch> {
    let mut rerouted = Vec::new();
    for mut batch in batches.iter().cloned() {
        if batch.label.trail.reroutes + 1 >= MOST_PASSES {
            let reason =
                format!("it has been routed {MOST_PASSES} times: the reroutes form a loop");
            work.fail(&member.stage, &[Failure { events: batch, kind: Kind::Looped, reason }]);
            continue;
        }
        batch.label.trail.reroutes += 1;
        match &mut template {
            Some(template) if template.literal().is_none() => {
                member.stage.note("missing_fields", retag(&batch, template, &mut rerouted));
            }
            fixed => {
                batch.label.tag =
                    fixed.as_ref().and_then(Template::literal).map_or(batch.label.tag, Tag::lossy);
                rerouted.push(batch);
            }
        }
    }
    member.stage.counts.lock().events_out += Batch::count(&rerouted);
    rerouted
}

/// Gives each event the tag that the template makes for it, and returns how many fields were missing.
fn retag(batch: &Batch, template: &mut Template, out: &mut Vec<Batch>) -> u64 {
    let (mut builder, mut tag, mut missing) = (Builder::new(Limits::WIDEST), String::new(), 0);
    for entry in batch.entries() {
        builder.push(entry);
        tag.clear();
        missing += template.render(
            (&batch.label.tag, entry.time),
            |path| entry.record().raw_at(path),
            Destination::Text,
            &mut tag,
        );
        builder.tag_last(&tag, &batch.label);
    }
    builder.finish_cut(out);
    missing
}
