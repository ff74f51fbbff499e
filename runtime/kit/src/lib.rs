//! Creates, builds, tests and times modules.
//!
//! The SDKs travel inside the program. Each [`Language`] turns a [`Job`] into a module's bytes with
//! that language's own tools, which it installs once into the user's cache.

pub mod component;
mod job;
mod lang;
mod scaffold;
mod sdk;
pub mod tool;

pub use job::{Job, Kind, Recipe, build, is_source, module_name};
pub use lang::Language;
pub use scaffold::scaffold;
