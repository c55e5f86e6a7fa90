//! Finds Kubernetes pods that have outlived their deletion deadline, and says why.
//!
//! The library holds the programs' entry points. The stable interface is their flags, routes, metrics and JSON.

mod agent;
mod api;
mod daemon;
mod diagnosis;
mod exporter;
mod flags;
mod index;
mod plugin;
mod procedure;
mod quarantine;
mod releaser;
mod report;
mod snapshot;
mod text;

pub use agent::run_agent;
pub use exporter::run_exporter;
pub use plugin::run_plugin;
pub use quarantine::run_quarantine;
pub use releaser::run_releaser;
