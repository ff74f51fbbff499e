//! The network sources and outputs, against peers that the tests provide.

mod forward_output;
mod forward_peer;
mod forward_source;
mod http_output;
mod http_output_peer;
mod http_source;
mod opentsdb;
