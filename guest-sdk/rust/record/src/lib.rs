//! The encoding of events, and a lazy view of it.
//!
//! An *entry* is the msgpack array `[time, record]`, with the time as Fluent Forward's
//! `EventTime`, and a batch is a run of entries. In a valid batch every string is UTF-8, every
//! map has distinct string keys, and size and nesting are within [`Limits`].
//!
//! Bytes are checked once, by [`validate`]. The views ([`Entries`], [`Record`], [`Value`]) borrow
//! those bytes, decode only what is asked for, and cannot fail.

mod keys;
mod path;
mod pen;
mod read;
mod recall;
mod time;
mod validate;
mod view;
pub mod write;

pub use keys::{KeyHash, KeyScope, Keys, is_same};
pub use path::Path;
pub use pen::Pen;
pub use read::{Reader, Token, token};
pub use recall::Recall;
pub use time::Time;
pub use validate::{Invalid, Limits, split_record, validate, validate_record};
pub use view::{Array, Entries, Entry, Field, Fields, Raw, Record, Value};
pub use write::Encode;
