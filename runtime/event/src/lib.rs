//! Events, with no I/O: how they are held ([`Batch`]), read ([`format`], [`json`],
//! [`msgpack`], [`forward`]), matched ([`Pattern`]) and turned into names ([`Template`]).
//!
//! Parsers write msgpack straight into a [`Builder`], and everything after them borrows those
//! bytes through the view in `weir_record`. Nothing here builds a tree of an event.

mod batch;
mod builder;
mod digits;
pub mod format;
#[cfg(not(target_family = "wasm"))]
pub mod forward;
#[cfg(not(target_family = "wasm"))]
pub mod gzip;
pub mod json;
#[cfg(not(target_family = "wasm"))]
pub mod msgpack;
mod pattern;
mod scan;
mod tag;
mod template;
pub mod text;
pub mod time;

pub use batch::{Batch, Label, Origin, Trail};
pub use builder::{Builder, Draft};
pub use pattern::{Pattern, PatternSet};
pub use tag::Tag;
pub use template::{Destination, Rounding, Template};
pub use weir_record as record;
pub use weir_record::{Entry, Invalid, Limits, Record, Time, Value};
