//! Modules as outputs and sources, and plain programs as filters.
