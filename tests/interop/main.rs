//! weir against real servers and clients. `scripts/interop` runs these tests.

mod forward;
mod hdfs;
mod hdfs_cluster;
mod hdfs_imported;
mod install;
mod kafka;
mod opentsdb;
mod server;
