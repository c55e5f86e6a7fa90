//! The conversation with Kubernetes: connection, requests, bytes to objects, and objects to facts.

pub(crate) mod claims;
pub(crate) mod client;
pub(crate) mod connect;
pub(crate) mod discovery;
pub(crate) mod error;
pub(crate) mod extract;
pub(crate) mod list;
pub(crate) mod objects;
pub(crate) mod precondition;
pub(crate) mod resource;
mod retry;
pub(crate) mod secrets;
pub(crate) mod selector;
pub(crate) mod wire;
