//! From facts to the ordered steps of a recovery, their scope and their proof. Nothing here does I/O or reads a clock.
//!
//! [`agenda::next`] is the procedure. `recover` carries out what it returns, and [`forecast::of`] plays it ahead for
//! `explain` and `--dry-run`.
//!
//! | Type | Meaning |
//! |---|---|
//! | `Action` | One thing to do to one node, job or pod, with all that it takes to do it. |
//! | `Stage` | The kind of an action. Stages are ordered, and the earliest that can go on comes first. |
//! | `Step` | One of the eight stages that need approval, by the name that `--approve` takes. The others ask a question, halt, make a dry run, update a note, lift the taint or run the operator's check. |
//! | `Move` | What the run does next: take the actions of one stage, ask for a step's approval, wait, stop or finish. |
//! | `Planned` | An action in a forecast, reduced to what is shown. It has no `Clearance`, so it cannot be carried out. |
//!
//! `resume.rs` decides which pods and nodes a run covers, from the selection and the notes on the Nodes.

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
