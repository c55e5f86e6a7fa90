//! The only code that reads Kubernetes, and the in-memory view that it feeds.

pub(crate) mod api;
pub(crate) mod connect;
pub(crate) mod dump;
pub(crate) mod error;
pub(crate) mod extract;
mod jobs;
mod kill_failures;
pub(crate) mod list;
mod pods;
pub(crate) mod reader;
pub(crate) mod resource;
pub(crate) mod selector;
pub(crate) mod snapshot;
pub(crate) mod sources;
pub(crate) mod stores;
pub(crate) mod survey;
pub(crate) mod view;
mod watch;
pub(crate) mod wire;
