//! The plugin's read-only commands, and what they print.

pub(crate) mod document;
pub(crate) mod explain;
pub(crate) mod kubectl;
pub(crate) mod list;
pub(crate) mod output;
pub(crate) mod outside;
mod secrets;
pub(crate) mod shell;
