//! Sample values for tests, and generators for property tests.

use std::sync::Arc;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::deadline::Deadline;
use super::facts::*;
use super::item::Item;

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// With nothing known of its surroundings.
pub fn item(pod: Pod) -> Item {
    Item::new(pod.into(), &Evidence::default(), at(0))
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Default::default()
    }
}

prop_compose! {
    pub fn any_pod()(
        flags in any::<[bool; 12]>(),
        grace_seconds in select(vec![None, Some(0), Some(30), Some(-1)]),
        finalizers in subsequence(vec![JOB_TRACKING, "orphan", "foregroundDeletion", "example.com/x"], 0..3),
        phase in select(vec![Phase::Pending, Phase::Running, Phase::Succeeded, Phase::Failed, Phase::Unknown]),
    ) -> Pod {
        Pod {
            node: flags[0].then(|| "n".into()),
            deadline: if flags[1] { Deadline::At(Timestamp::UNIX_EPOCH) } else { Deadline::default() },
            grace_seconds,
            finalizers: Finalizers::new(finalizers.into_iter().map(Into::into).collect()),
            phase,
            has_status_reason: flags[2],
            phase_set_by_controller: flags[3],
            containers: Containers {
                any_running: flags[4],
                work_running: flags[4] && flags[9],
                any_maybe_lost: flags[5] && flags[10],
                any_maybe_shimless: flags[5] && flags[10] && flags[11],
                any_nonzero_exit: flags[5],
                all_terminated: flags[6],
                never_restart: flags[7],
                any_oom_killed: flags[5] && !flags[10] && flags[11],
                last_end: flags[9].then_some(0),
            },
            owning_job: flags[8].then(Default::default),
            ..Pod::default()
        }
    }
}

fn any_lookup() -> impl Strategy<Value = Lookup<()>> {
    select(vec![Lookup::Found(()), Lookup::Found(()), Lookup::Missing, Lookup::Unknown])
}

prop_compose! {
    pub fn any_evidence()(
        (node, namespace, job) in (any_lookup(), any_lookup(), any_lookup()),
        ready in select(vec![None, Some(Ready::True), Some(Ready::False), Some(Ready::Unknown)]),
        unreachable_taint in prop::bool::weighted(0.2),
        (failure, sandbox, only) in (any_lookup(), any::<bool>(), any::<bool>()),
    ) -> Evidence {
        Evidence {
            node: node.map(|()| Arc::new(Node { ready, unreachable_taint, ..Node::default() })),
            namespace,
            job,
            latest_kill_failure: failure.map(|()| KillFailure { sandbox, sandbox_only: sandbox && only, ..KillFailure::default() }),
            ..Evidence::default()
        }
    }
}
