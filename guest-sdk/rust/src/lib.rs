//! Write weir filters in Rust.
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

mod config;
mod de;
mod error;
mod event;
mod filter;
pub mod host;
pub mod state;

pub use config::{ConfigError, List, Map, NoConfig, Parsed, Span};
pub use de::config as read_config;
pub use error::{Error, Result};
pub use event::Event;
pub use filter::{Emitter, Filter, Verdict};
pub use weir_macros::filter;
pub use weir_record::write::Binary;
pub use weir_record::{Array, Encode, Field, Path, Raw, Record, Time, Value};

#[doc(hidden)]
pub use filter::Driver;

/// The interface as `wit/` defines it, for modules that work on whole batches.
#[allow(clippy::undocumented_unsafe_blocks)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "filter",
        pub_export_macro: true,
        default_bindings_module: "::weir::bindings",
    });
}
