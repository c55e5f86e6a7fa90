//! One read of a cluster or a dump, for the plugin.

pub(crate) mod admission;
pub(crate) mod agent;
pub(crate) mod blocks;
pub(crate) mod claims;
pub(crate) mod clues;
pub(crate) mod dump;
pub(crate) mod events;
pub(crate) mod evidence;
pub(crate) mod fellows;
pub(crate) mod finalizers;
pub(crate) mod impact;
mod kinds;
pub(crate) mod objects;
pub(crate) mod reader;
pub(crate) mod recording;
pub(crate) mod recovery;
pub(crate) mod webhooks;
