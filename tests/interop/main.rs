//! weir against real servers and clients. `scripts/interop` runs these tests.

mod install;
mod server;
