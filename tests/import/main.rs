//! Moving in from Fluentd and Flume, and the filters that such configurations need.

mod filters;
mod takeover;
