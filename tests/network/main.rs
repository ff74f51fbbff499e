//! The network sources and outputs, against peers that the tests provide.

mod http_output;
mod http_output_peer;
mod opentsdb;
