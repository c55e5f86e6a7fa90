//! What such an object is waiting for.

use serde::Serialize;
use strum::{Display, IntoStaticStr, VariantArray};

use super::facts::Reports;

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr, VariantArray, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum ObjectCause {
    DiscoveryFailed,
    PodsRemaining,
    ContentRemaining,
    DetachFailed,
    FinalizerPending,
}

/// The first that applies. `pods` is how many hold the object, if they could be read. They decide, since on
/// Kubernetes 1.34 every condition of a namespace reads False while a pod is in it.
pub(crate) fn cause(reports: Reports, pods: Option<usize>) -> ObjectCause {
    if reports.discovery_failed {
        ObjectCause::DiscoveryFailed
    } else if pods.map_or(reports.in_use, |count| count > 0) {
        ObjectCause::PodsRemaining
    } else if reports.content_remaining {
        ObjectCause::ContentRemaining
    } else if reports.detach_failed {
        ObjectCause::DetachFailed
    } else {
        ObjectCause::FinalizerPending
    }
}

impl ObjectCause {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::DiscoveryFailed => "It waits for an API group that does not answer.",
            Self::PodsRemaining => "Pods hold it.",
            Self::ContentRemaining => "Other objects in it hold it.",
            Self::DetachFailed => "The volume's driver failed to detach it.",
            Self::FinalizerPending => "A controller has not removed its finalizer.",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ObjectCause::*;
    use super::*;

    #[test]
    fn the_first_cause_that_applies_wins_and_pods_outrank_what_is_said_of_them() {
        let none = Reports::default();
        let all = Reports { discovery_failed: true, in_use: true, content_remaining: true, detach_failed: true };
        for (reports, pods, expected) in [
            (all, Some(1), DiscoveryFailed),
            (Reports { discovery_failed: false, ..all }, None, PodsRemaining),
            (Reports { discovery_failed: false, ..all }, Some(0), ContentRemaining),
            (none, Some(1), PodsRemaining),
            (Reports { detach_failed: true, ..none }, Some(0), DetachFailed),
            (none, None, FinalizerPending),
        ] {
            assert_eq!(cause(reports, pods), expected, "{reports:?} {pods:?}");
        }
    }

    #[test]
    fn each_cause_names_what_holds_the_object() {
        for &cause in ObjectCause::VARIANTS {
            let holder = match cause {
                DiscoveryFailed => "API group",
                PodsRemaining => "Pods",
                ContentRemaining => "Other objects",
                DetachFailed => "detach",
                FinalizerPending => "finalizer",
            };
            assert!(cause.meaning().contains(holder), "{cause}: {}", cause.meaning());
        }
    }
}
