//! Finds Kubernetes pods that have outlived their deletion deadline, and says why.
//!
//! The library holds the programs' entry points. The stable interface is their flags, routes, metrics and JSON.

mod cluster;
mod daemon;
mod diagnosis;
mod exporter;
mod flags;
mod plugin;
mod recovery;
mod report;
mod server;
mod text;

pub use exporter::run_exporter;
pub use plugin::run_plugin;
pub use recovery::releaser::run_releaser;
