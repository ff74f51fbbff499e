//! Events as JSON text, for script engines: the host's side of `wit/text.wit`.
//!
//! The guest never decodes msgpack. It asks for the fields that it touches ([`show`]) and answers
//! with edits ([`edit`]), which are applied to the original bytes ([`merge`]).
//!
//! Each import takes time in proportion to the call's events or to the text that it is given. That
//! time is the guest's own, since it is spent inside the guest's call.

mod edit;
mod imports;
mod merge;
mod script;
mod show;
#[cfg(test)]
mod tests;

use crate::host::Host;
use std::hash::{BuildHasher, RandomState};
use wasmtime::component::{HasSelf, Linker};
use weir_event::record::{Entries, Reader};
use weir_event::{Batch, Time};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        interfaces: "
            import weir:plugin/text@1.0.0;
            import weir:plugin/script@1.0.0;
        ",
        imports: {
            "weir:plugin/script.print": async | trappable,
            "weir:plugin/script.fetch": async | trappable,
            default: trappable,
        },
    });
}

pub fn add_to_linker(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    bindings::weir::plugin::text::add_to_linker::<_, HasSelf<_>>(linker, |host| host)?;
    bindings::weir::plugin::script::add_to_linker::<_, HasSelf<_>>(linker, |host| host)
}

/// What a guest has handed over as text. It is not validated yet.
#[derive(Default)]
pub struct Made {
    /// The index of the batch that each run of entries came from, and its new tag.
    pub passed: Vec<(u32, Option<String>, Vec<u8>)>,
    pub emitted: Vec<(String, Vec<u8>)>,
    pub position: Option<Vec<u8>>,
}

/// An instance's current call.
pub struct Call {
    /// Starts each string that stands for another kind of value. A sender must not be able to
    /// guess it, or it could change the type of a field that a filter copies.
    marker: String,
    events: Events,
    made: Made,
    /// What `made` counts for against the bound on a call's output.
    size: usize,
}

impl Default for Call {
    fn default() -> Call {
        // Each `RandomState` has keys of its own, derived from the system's randomness.
        let marker = format!("~{:016x}", RandomState::new().hash_one(()));
        Call { marker, events: Events::default(), made: Made::default(), size: 0 }
    }
}

impl Call {
    /// Lets the guest read these batches.
    pub fn open(&mut self, batches: &[Batch]) {
        self.events = Events { batches: batches.to_vec(), places: Vec::new() };
    }

    /// Ends the call.
    pub fn close(&mut self) -> Made {
        (self.events, self.size) = Default::default();
        std::mem::take(&mut self.made)
    }
}

/// A call's events, by number.
#[derive(Default)]
struct Events {
    batches: Vec<Batch>,
    /// Each one's batch and bytes. Only a guest that asks for text pays for finding them.
    places: Vec<(u32, std::ops::Range<usize>)>,
}

#[derive(Clone, Copy)]
struct Event<'a> {
    batch: u32,
    time: Time,
    /// The whole entry.
    bytes: &'a [u8],
    /// Stands at the record, and ends with it.
    record: Reader<'a>,
}

impl Events {
    /// The events from this number on.
    fn from(&mut self, first: usize) -> impl ExactSizeIterator<Item = Event<'_>> {
        if self.places.is_empty() {
            for (index, batch) in (0..).zip(&self.batches) {
                let mut end = 0;
                self.places.extend(batch.entries().map(|entry| {
                    end += entry.bytes().len();
                    (index, end - entry.bytes().len()..end)
                }));
            }
        }
        self.places[first.min(self.places.len())..].iter().map(|(batch, range)| {
            let bytes = &self.batches[*batch as usize].bytes()[range.clone()];
            // SAFETY: that is one entry of a batch.
            let mut record = unsafe { Entries::trusted(bytes) }.reader();
            let time = record.entry().expect("an entry starts there");
            Event { batch: *batch, time, bytes, record }
        })
    }
}
