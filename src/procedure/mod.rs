//! From facts to the ordered steps of a recovery, their scope and their proof. Nothing here does I/O or reads a clock.
//!
//! [`agenda::next`] is the procedure. `recover` carries out what it returns, and [`forecast::of`] plays it ahead for
//! `explain` and `--dry-run`.

pub(crate) mod action;
pub(crate) mod agenda;
pub(crate) mod arguments;
pub(crate) mod departed;
pub(crate) mod forecast;
pub(crate) mod health;
pub(crate) mod history;
pub(crate) mod note;
mod noting;
pub(crate) mod observation;
pub(crate) mod occupancy;
pub(crate) mod permit;
mod plan;
mod pods;
pub(crate) mod progress;
pub(crate) mod proof;
pub(crate) mod provider;
pub(crate) mod resume;
pub(crate) mod scope;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tables;
pub(crate) mod world;
