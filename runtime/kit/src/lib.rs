//! Creates, builds, tests and times modules.
