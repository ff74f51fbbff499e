use crate::Event;
use crate::arena::Arena;
use crate::bindings::weir::plugin::types::Batch;
use weir_record::Time;

/// Takes the events of a source's poll or a filter's tick.
pub struct Emitter<'a> {
    arena: &'a Arena,
    pub(crate) batches: Vec<Batch>,
}

impl<'a> Emitter<'a> {
    pub(crate) fn new(arena: &'a Arena) -> Emitter<'a> {
        Emitter { arena, batches: Vec::new() }
    }

    /// An event with no fields, to fill and then [`emit`](Emitter::emit).
    pub fn event(&self, tag: &str, time: Time) -> Event<'a> {
        let mut event = Event::new(self.arena, "", time);
        event.set_tag(tag);
        event
    }

    /// Passes an event on.
    pub fn emit(&mut self, event: Event) {
        for event in [&event].into_iter().chain(&event.emitted) {
            if self.batches.last().is_none_or(|batch| batch.tag != event.tag()) {
                self.batches.push(Batch { tag: event.tag().to_owned(), entries: Vec::new() });
            }
            event.write(&mut self.batches.last_mut().expect("one was just added").entries);
        }
    }
}
