//! Each file in `examples/` is a module that the end-to-end tests load by its name.
//!
//! Cargo finds them by itself, and builds them as programs, so each has an empty `main` that
//! nothing calls.
