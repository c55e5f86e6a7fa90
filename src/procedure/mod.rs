//! From facts to the ordered steps of a recovery, their scope and their proof. Nothing here does I/O or reads a clock.

pub(crate) mod action;
pub(crate) mod note;
pub(crate) mod plan;
pub(crate) mod proof;
#[cfg(test)]
mod simulation;
pub(crate) mod world;
