//! The watches and the in-memory view that they feed, for all programs but the agent.

mod claims;
mod directory;
pub(crate) mod ghosts;
pub(crate) mod gpu_time;
mod jobs;
mod kill_failures;
pub(crate) mod objects;
pub(crate) mod outages;
mod pods;
pub(crate) mod removals;
pub(crate) mod removed;
pub(crate) mod snapshot;
pub(crate) mod sources;
pub(crate) mod stores;
pub(crate) mod terminating;
pub(crate) mod view;
mod watch;
pub(crate) mod watched;

/// Tasks that run for as long as the process does.
pub(crate) type Tasks = tokio::task::JoinSet<()>;
