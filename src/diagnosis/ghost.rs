//! The one rule for ghosts: pods that have left the API, and that their kubelet failed to kill.

use jiff::Timestamp;

use super::facts::{KillFailure, Lookup, Node};
use super::node_report::NodeReport;

/// A kubelet retries after twice its `--runtime-request-timeout`: 4 minutes by default, 30 on AKS.
pub(crate) const LIFETIME_SECONDS: i64 = 35 * 60;
/// Two retries at the default, since the kubelet's rate limit can drop every second event.
const RECENT_SECONDS: i64 = 10 * 60;
const MAX_CLOCK_SKEW_SECONDS: i64 = 10 * 60;

/// The pod that an event is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EventSubject {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// Empty if the event names none.
    pub node: String,
}

/// The kubelet knows a static pod by a hash of its manifest, which no pod in the API has as its UID.
pub(crate) fn is_static_pod(uid: &str) -> bool {
    uid.len() == 32 && uid.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// What is known of a pod with a failed kill on record. The defaults stand for "not known".
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts<'a> {
    /// The latest.
    pub failure: KillFailure,
    pub uid: &'a str,
    pub in_api: Lookup<()>,
    pub node: Lookup<&'a Node>,
    /// The node's boot at the time of the failure.
    pub boot_id: Option<&'a str>,
    /// When it ended in order, or an unfinished recovery had proof that it had stopped, in Unix seconds.
    pub stopped_at: Option<i64>,
    pub agent: Option<&'a NodeReport>,
}

/// Why a pod counts as a ghost, from the strongest evidence to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    ProcessSeen,
    ContainerKillFails,
    SandboxTeardownFails,
    /// The failure is recent, but the node cannot be read, or its readiness has changed without a reboot.
    AwaitsNextFailure,
    /// The failure is not recent, or may be from an earlier boot.
    Stale,
}

impl Status {
    pub fn is_confirmed(self) -> bool {
        matches!(self, Self::ProcessSeen | Self::ContainerKillFails | Self::SandboxTeardownFails)
    }

    /// A sandbox calls for a repair of the network plugin instead.
    pub fn needs_reboot(self) -> bool {
        matches!(self, Self::ProcessSeen | Self::ContainerKillFails)
    }

    /// What the alert follows. A process in state D can make its node's readiness flap, which must not silence it.
    pub fn is_active(self) -> bool {
        self != Self::Stale
    }
}

/// The first that applies. `None` if the pod is no ghost.
pub(crate) fn status(pod: &Facts, now: Timestamp) -> Option<Status> {
    let failure = pod.failure;
    let node = pod.node.found();
    let same_boot = node.and_then(|node| node.is_in_boot(pod.boot_id?));
    let readiness_changed = node.is_some_and(|node| !node.kept_readiness_since(failure.second));

    let has_ended = same_boot == Some(false)
        || pod.agent.is_some_and(NodeReport::shows_nothing_left)
        || pod
            .stopped_at
            .max(node.and_then(|node| node.proven_gone_at(pod.uid)))
            .is_some_and(|stopped| failure.second <= stopped)
        || age(failure, now) >= LIFETIME_SECONDS
        || is_in_the_future(failure, now);

    if is_static_pod(pod.uid) || !pod.in_api.is_missing() {
        None
    } else if pod.agent.is_some_and(NodeReport::sees_a_process) {
        Some(Status::ProcessSeen)
    } else if has_ended {
        None
    } else if !is_recent(failure, now) || (readiness_changed && same_boot.is_none()) {
        Some(Status::Stale)
    } else if readiness_changed || pod.node == Lookup::Unknown {
        Some(Status::AwaitsNextFailure)
    } else if failure.sandbox_only {
        Some(Status::SandboxTeardownFails)
    } else {
        Some(Status::ContainerKillFails)
    }
}

/// Such an event would never age, and would hide the pod's real failures. Leave it out before merging them.
pub(crate) fn is_in_the_future(failure: KillFailure, now: Timestamp) -> bool {
    age(failure, now) <= -MAX_CLOCK_SKEW_SECONDS
}

/// The kubelet's next attempt is not overdue yet.
fn is_recent(failure: KillFailure, now: Timestamp) -> bool {
    let gap = failure.previous_second.map_or(0, |previous| failure.second - previous);
    age(failure, now) < RECENT_SECONDS.max(gap * 3 / 2)
}

fn age(failure: KillFailure, now: Timestamp) -> i64 {
    now.as_second() - failure.second
}

#[cfg(test)]
mod tests {
    use super::Status::*;
    use super::*;
    use crate::diagnosis::node_report::Process;
    use crate::diagnosis::samples::at;

    const MINUTE: i64 = 60;
    const STATIC: &str = "0123456789abcdef0123456789abcdef";

    /// A pod that has left the API, and whose kill failed once, at time 0.
    fn gone(node: &Node) -> Facts<'_> {
        Facts { in_api: Lookup::Missing, node: Lookup::Found(node), ..Facts::default() }
    }

    #[test]
    fn a_ghost_is_confirmed_until_a_retry_is_overdue_and_ends_after_35_minutes() {
        let node = Node::default();
        // Minutes since the failure before, seconds since the latest.
        let table = [
            (None, -10 * MINUTE, None),
            (None, -MINUTE, Some(ContainerKillFails)),
            (None, 10 * MINUTE - 1, Some(ContainerKillFails)),
            (None, 10 * MINUTE, Some(Stale)),
            (None, 35 * MINUTE - 1, Some(Stale)),
            (None, 35 * MINUTE, None),
            (Some(4), 10 * MINUTE - 1, Some(ContainerKillFails)),
            (Some(4), 10 * MINUTE, Some(Stale)),
            (Some(10), 15 * MINUTE - 1, Some(ContainerKillFails)),
            (Some(10), 15 * MINUTE, Some(Stale)),
            (Some(30), 35 * MINUTE - 1, Some(ContainerKillFails)),
            (Some(30), 35 * MINUTE, None),
        ];
        for (gap, age, expected) in table {
            let mut pod = gone(&node);
            pod.failure.previous_second = gap.map(|minutes| -minutes * MINUTE);
            assert_eq!(status(&pod, at(age)), expected, "gap {gap:?}, age {age}");
        }
    }

    #[test]
    fn each_fact_has_its_effect_on_a_fresh_failure() {
        let node = Node { boot_id: "boot".into(), ready_changed: Some(-1), ..Node::default() };
        let flapped = Node { ready_changed: Some(0), ..node.clone() };
        let without_boot_id = Node::default();
        let recovered = Node { proven: [("u".into(), 0), ("early".into(), -1)].into(), ..node.clone() };
        let pod = gone(&node);
        let sandbox = KillFailure { sandbox: true, sandbox_only: true, ..pod.failure };
        let nothing = NodeReport::default();
        let partial = NodeReport { partial: true, ..NodeReport::default() };

        let table = [
            (pod, Some(ContainerKillFails)),
            (Facts { failure: sandbox, ..pod }, Some(SandboxTeardownFails)),
            (Facts { uid: STATIC, ..pod }, None),
            (Facts { in_api: Lookup::Found(()), ..pod }, None),
            (Facts { in_api: Lookup::Unknown, ..pod }, None),
            (Facts { boot_id: Some("boot"), ..pod }, Some(ContainerKillFails)),
            (Facts { boot_id: Some("earlier"), ..pod }, None),
            (Facts { boot_id: Some("earlier"), ..gone(&without_boot_id) }, Some(ContainerKillFails)),
            (Facts { stopped_at: Some(0), ..pod }, None),
            (Facts { stopped_at: Some(-1), ..pod }, Some(ContainerKillFails)),
            (Facts { agent: Some(&nothing), ..pod }, None),
            (Facts { agent: Some(&partial), ..pod }, Some(ContainerKillFails)),
            (Facts { uid: "u", ..gone(&recovered) }, None),
            (Facts { uid: "early", ..gone(&recovered) }, Some(ContainerKillFails)),
            (Facts { uid: "other", ..gone(&recovered) }, Some(ContainerKillFails)),
            (gone(&flapped), Some(Stale)),
            (Facts { boot_id: Some("boot"), ..gone(&flapped) }, Some(AwaitsNextFailure)),
            (Facts { node: Lookup::Unknown, ..pod }, Some(AwaitsNextFailure)),
            (Facts { node: Lookup::Missing, ..pod }, Some(ContainerKillFails)),
        ];
        for (pod, expected) in table {
            assert_eq!(status(&pod, at(MINUTE)), expected, "{pod:?}");
        }
    }

    #[test]
    fn a_process_that_the_agent_sees_outranks_every_sign_of_an_end() {
        let node = Node { boot_id: "later".into(), ready_changed: Some(5), ..Node::default() };
        let report = NodeReport { processes: vec![Process::default()], ..NodeReport::default() };
        let pod = Facts { agent: Some(&report), boot_id: Some("boot"), stopped_at: Some(5), ..gone(&node) };
        let now = at(50 * MINUTE);
        assert_eq!(status(&pod, now), Some(ProcessSeen));
        assert_eq!(status(&Facts { uid: STATIC, ..pod }, now), None);
        assert_eq!(status(&Facts { in_api: Lookup::Found(()), ..pod }, now), None);
    }
}
