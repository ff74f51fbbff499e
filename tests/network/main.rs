//! The network sources and outputs, against peers that the tests provide.
