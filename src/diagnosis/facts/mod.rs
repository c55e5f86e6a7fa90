//! What is known about a terminating pod and its surroundings.

mod evidence;
mod node;
mod pod;

pub(crate) use evidence::{Evidence, KillFailure, Lookup, Surroundings};
pub(crate) use node::{Fault, LastRecovery, Node, NodeState, Outage, Ready, Removal};
pub(crate) use pod::{Containers, DeviceClaim, Finalizers, JOB_TRACKING, OptIn, Owner, Phase, Pod, PodWrite};
