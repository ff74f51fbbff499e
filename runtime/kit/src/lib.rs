//! Creates, builds, tests and times modules.
//!
//! The SDKs travel inside the program. Each [`Language`] turns a [`Job`] into a module's bytes with
//! that language's own tools, which it installs once into the user's cache. A [`Case`] then runs
//! sample events through the [`Compiled`] module, in the sandbox that a node would use.

mod bench;
mod case;
mod component;
mod events;
mod job;
mod lang;
mod results;
mod rig;
mod scaffold;
mod sdk;
mod tool;

pub use bench::Measurement;
pub use case::Case;
pub use job::{Job, Kind, Recipe, build, is_source, module_name};
pub use lang::Language;
pub use results::{Results, Testing};
pub use rig::{Compiled, Setup};
pub use scaffold::scaffold;
