//! Verdicts from plain facts. Nothing here does I/O, reads a clock or knows a Kubernetes client.

pub(crate) mod advice;
pub(crate) mod cause;
pub(crate) mod classification;
pub(crate) mod controllers;
pub(crate) mod deadline;
pub(crate) mod drill;
pub(crate) mod facts;
pub(crate) mod ghost;
pub(crate) mod gpus;
pub(crate) mod item;
pub(crate) mod liveness;
pub(crate) mod node_report;
pub(crate) mod objects;
pub(crate) mod quarantine;
pub(crate) mod route;
#[cfg(test)]
pub(crate) mod samples;
pub(crate) mod suspects;
#[cfg(test)]
mod tables;
pub(crate) mod workload;

use cause::Cause;
use classification::Classification;
use facts::{Evidence, NodeState, Pod};

/// The three answers that the on-call engineer needs, and the state of the node behind them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub classification: Classification,
    pub cause: Cause,
    pub may_be_running: bool,
    /// `None` for an unbound pod.
    pub node_state: Option<NodeState>,
}

/// The one function from which the exporter and the plugin get their verdicts.
pub(crate) fn diagnose(pod: &Pod, evidence: &Evidence) -> Verdict {
    Verdict {
        classification: classification::classify(pod),
        cause: cause::cause(pod, evidence),
        may_be_running: liveness::liveness(pod, evidence).may_be_running(),
        node_state: pod.node.as_ref().map(|_| evidence.node_state()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::facts::Lookup;
    use super::samples::{any_evidence, any_pod, seeded};
    use super::*;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn a_bound_pod_with_a_running_container_may_be_running(mut pod in any_pod(), evidence in any_evidence()) {
            pod.node = Some("n".into());
            pod.containers.any_running = true;
            prop_assert!(diagnose(&pod, &evidence).may_be_running);
        }

        #[test]
        fn an_unbound_pod_never_runs_or_blames_a_node(mut pod in any_pod(), evidence in any_evidence()) {
            pod.node = None;
            let verdict = diagnose(&pod, &evidence);
            prop_assert!(!verdict.may_be_running && verdict.node_state.is_none());
            prop_assert!(!verdict.cause.to_string().starts_with("node_"));
        }

        #[test]
        fn an_unknown_source_never_yields_a_missing_cause(mut pod in any_pod(), evidence in any_evidence()) {
            pod.owning_job = Some(Default::default());
            let blind = Evidence { node: Lookup::Unknown, namespace: Lookup::Unknown, job: Lookup::Unknown, ..evidence };
            prop_assert!(!diagnose(&pod, &blind).cause.to_string().ends_with("_missing"));
        }

        #[test]
        fn losing_evidence_never_clears_a_pod(pod in any_pod(), evidence in any_evidence()) {
            let (seen, blind) = (diagnose(&pod, &evidence), diagnose(&pod, &Evidence::default()));
            prop_assert_eq!(seen.classification, blind.classification);
            let is_unjudged = matches!(route::route(&pod, &Evidence::default()), route::Route::Unread(_));
            prop_assert!(blind.may_be_running || is_unjudged || !seen.may_be_running);

            let known = Evidence { latest_kill_failure: Lookup::Unknown, ..evidence };
            prop_assert!(pod.node.is_none() || route::route(&pod, &known) != route::Route::Object);
        }

        #[test]
        fn a_phase_written_by_a_controller_is_no_evidence(mut pod in any_pod(), evidence in any_evidence()) {
            pod.node = Some("n".into());
            pod.phase_set_by_controller = true;
            pod.containers.all_terminated = false;
            prop_assert!(diagnose(&pod, &evidence).may_be_running);
        }

        #[test]
        fn a_finalizer_does_not_change_liveness(mut pod in any_pod(), evidence in any_evidence()) {
            let before = diagnose(&pod, &evidence).may_be_running;
            pod.finalizers = facts::Finalizers::new(vec!["example.com/hold".into()]);
            prop_assert_eq!(diagnose(&pod, &evidence).may_be_running, before);
        }
    }
}
