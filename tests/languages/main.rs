//! The conformance suite in each language, and the commands that make and test modules.
//!
//! `cargo test --workspace --test languages python::` runs one language.

#[macro_use]
mod suite;
#[macro_use]
mod compiled;
#[macro_use]
mod scripts;

mod c;
mod commands;
mod go;
mod js;
mod python;
mod rust;
