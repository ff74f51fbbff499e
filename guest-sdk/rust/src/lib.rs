//! Write weir filters, outputs and sources in Rust.
//!
//! ```
//! use weir::{Event, Result, Verdict};
//!
//! #[weir::filter]
//! fn classify(event: &mut Event) -> Result<Verdict> {
//!     if event.str("path") == Some("/healthz") {
//!         return Ok(Verdict::Drop);
//!     }
//!     let status = event.require_int("status")?;
//!     event.set("status_class", format_args!("{}xx", status / 100));
//!     Ok(Verdict::Keep)
//! }
//! # fn main() {}
//! ```
//!
//! An [`Event`] is a lazy view: a field is decoded when it is read, and the fields that a filter
//! leaves alone are copied as bytes. [`Event::parse`] and [`Event::replace`] go through serde
//! types instead. An `Err` makes a dead letter of that event alone, as it was before the filter.
//!
//! An [`Output`] gets events from its queue. An `Err` has them offered again later:
//!
//! ```
//! use weir::{Events, Result};
//!
//! #[weir::output]
//! fn print(events: &Events) -> Result<()> {
//!     for (index, event) in events.iter().enumerate() {
//!         match event.str("message") {
//!             Some(message) => println!("{}: {message:?}", event.tag()),
//!             None => events.refuse(index, "it has no message"),
//!         }
//!     }
//!     Ok(())
//! }
//! # fn main() {}
//! ```
//!
//! A [`Source`] is polled, and says when to poll it again. Its position survives a restart:
//!
//! ```
//! use std::time::Duration;
//! use weir::{Emitter, Result, Time};
//!
//! #[weir::source]
//! fn count(position: &mut u64, out: &mut Emitter) -> Result<Duration> {
//!     *position += 1;
//!     let mut event = out.event("count", Time::now());
//!     event.set("number", *position);
//!     out.emit(event);
//!     Ok(Duration::from_secs(1))
//! }
//! # fn main() {}
//! ```
//!
//! Both reach the network through [`http`] or `std::net`, as far as their sandbox grants it.

mod arena;
mod config;
mod de;
mod emitter;
mod error;
mod event;
mod export;
mod filter;
pub mod host;
pub mod http;
mod outlet;
mod output;
mod ser;
mod source;
pub mod state;

pub use config::{ConfigError, List, Map, NoConfig, Parsed, Size, Span};
pub use de::config as read_config;
pub use emitter::Emitter;
pub use error::{Error, Result};
pub use event::Event;
pub use filter::{Filter, Verdict};
pub use output::{Events, Output};
pub use source::Source;
pub use weir_macros::{filter, output, source};
pub use weir_record::write::Binary;
pub use weir_record::{Array, Encode, Entries, Field, Path, Raw, Record, Time, Value};

#[doc(hidden)]
pub use {filter::Driver, output::OutputDriver, source::SourceDriver};

/// A duration as the interface takes it.
fn milliseconds(duration: std::time::Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

/// The interface as `wit/` defines it, for modules that work on whole batches. The filter's world
/// is at the top, and the other two share its imports.
#[allow(clippy::undocumented_unsafe_blocks)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "filter",
        pub_export_macro: true,
        default_bindings_module: "::weir::bindings",
    });

    pub mod output {
        wit_bindgen::generate!({
            path: "../../wit",
            world: "output",
            pub_export_macro: true,
            default_bindings_module: "::weir::bindings::output",
            with: {
                "weir:plugin/types@1.0.0": crate::bindings::weir::plugin::types,
                "weir:plugin/host@1.0.0": crate::bindings::weir::plugin::host,
                "weir:plugin/state@1.0.0": crate::bindings::weir::plugin::state,
            },
        });
    }

    pub mod source {
        wit_bindgen::generate!({
            path: "../../wit",
            world: "source",
            pub_export_macro: true,
            default_bindings_module: "::weir::bindings::source",
            with: {
                "weir:plugin/types@1.0.0": crate::bindings::weir::plugin::types,
                "weir:plugin/host@1.0.0": crate::bindings::weir::plugin::host,
                "weir:plugin/state@1.0.0": crate::bindings::weir::plugin::state,
            },
        });
    }
}
