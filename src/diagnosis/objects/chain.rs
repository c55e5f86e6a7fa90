//! The tree from an object down to what must be repaired. Its JSON is public: fields may only be added.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::diagnosis::item::Item;

/// Something, and what it waits for.
#[derive(Debug, Serialize)]
pub(crate) struct Link {
    #[serde(flatten)]
    pub finding: Finding,
    pub children: Vec<Link>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Finding {
    Object(Remnant),
    Pod {
        namespace: String,
        name: String,
        /// `None` unless it is being deleted.
        verdict: Option<Item>,
        stuck: bool,
    },
    /// All that remains of one resource in a namespace.
    Resource {
        resource: String,
        count: usize,
        /// How many of them have each.
        finalizers: BTreeMap<String, usize>,
    },
    /// Siblings that are only counted.
    More {
        count: usize,
    },
    /// A condition that reports a fault, or what a deletion waits for.
    Condition {
        name: String,
        message: String,
        /// Its controller says that it holds the object on purpose.
        #[serde(skip)]
        is_a_refusal: bool,
    },
    /// A warning about the parent.
    Event {
        reason: String,
        count: i64,
        message: String,
    },
    /// A clone or a snapshot that is still being made of the parent, a claim.
    Copy {
        kind: &'static str,
        namespace: String,
        name: String,
        error: Option<String>,
    },
    /// A disruption budget that allows no eviction of the parent, a pod.
    Budget {
        namespace: String,
        name: String,
    },
    /// Pods that do not hold the parent, a Node, and would leave the API with it.
    Residents {
        count: usize,
    },
    ApiService {
        name: String,
        /// `None` if it could not be read, or must not be deleted.
        uid: Option<String>,
        message: String,
    },
    Service {
        namespace: String,
        name: String,
        exists: Option<bool>,
        ready_endpoints: Option<usize>,
    },
    Webhook {
        name: String,
        configuration: String,
        mutating: bool,
        /// Such as `DELETE configmaps`.
        intercepts: Vec<String>,
        /// False if it fails closed, and nothing shows whether it answers or applies.
        certain: bool,
    },
    ConversionWebhook {
        resource: String,
        error: Option<String>,
    },
    DetachError {
        driver: String,
        message: String,
    },
    /// More may hold the parent.
    Unseen {
        what: String,
        #[serde(skip)]
        may_hide_pods: bool,
    },
}

/// An object of any kind but Pod.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Remnant {
    pub kind: String,
    /// As kubectl takes it, such as `widgets.example.com`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub terminating: bool,
    /// In the object's own order, on which a patch depends.
    pub finalizers: Vec<String>,
    pub detail: String,
}

impl From<Finding> for Link {
    fn from(finding: Finding) -> Self {
        Self { finding, children: Vec::new() }
    }
}

impl Link {
    pub fn unseen(what: &str) -> Self {
        Finding::Unseen { what: what.into(), may_hide_pods: false }.into()
    }

    /// Pods, or something that leads to them.
    pub fn unseen_pods(what: &str) -> Self {
        Finding::Unseen { what: what.into(), may_hide_pods: true }.into()
    }

    /// Counts the siblings beyond those that are `shown`, if there are any.
    pub fn more(total: usize, shown: usize) -> Option<Self> {
        (total > shown).then(|| Finding::More { count: total - shown }.into())
    }

    /// Itself and all below it, parents first, each with its depth.
    pub fn walk(&self) -> Vec<(usize, &Self)> {
        let below = self.children.iter().flat_map(Self::walk).map(|(depth, link)| (depth + 1, link));
        std::iter::once((0, self)).chain(below).collect()
    }

    /// The objects that wait for nothing but their own finalizers.
    pub fn roots(&self) -> Vec<&Remnant> {
        use Finding::{Condition, DetachError, Event, Residents};
        // These describe an object, and are nothing that it waits for.
        let is_own = |child: &Self| {
            matches!(child.finding, DetachError { .. } | Condition { .. } | Event { .. } | Residents { .. })
        };
        let is_leaf = |link: &Self| match &link.finding {
            // A namespace's conditions tell of what is in it.
            Finding::Object(object) if object.kind == "Namespace" => link.children.is_empty(),
            _ => link.children.iter().all(is_own),
        };
        let leaves = self.walk().into_iter().filter(|(_, link)| is_leaf(link));
        let objects = leaves.filter_map(|(_, link)| match &link.finding {
            Finding::Object(object) => Some(object),
            _ => None,
        });
        objects.filter(|object| object.terminating && !object.finalizers.is_empty()).collect()
    }

    /// The objects that may lose a finalizer by hand. None while something is in sight that any finalizer may protect.
    pub fn last_resorts(&self) -> Vec<&Remnant> {
        let is_protected = self.walk().iter().any(|(_, link)| match link.finding {
            Finding::Pod { .. } | Finding::Residents { .. } | Finding::Copy { .. } => true,
            Finding::Unseen { may_hide_pods, .. } => may_hide_pods,
            Finding::Condition { is_a_refusal, .. } => is_a_refusal,
            _ => false,
        });
        self.roots().into_iter().filter(|object| !is_protected && !object.uid.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(name: &str, terminating: bool, children: Vec<Link>) -> Link {
        let (name, uid, finalizers) = (name.into(), "uid".into(), vec!["example.com/hold".into()]);
        Link {
            finding: Finding::Object(Remnant { name, uid, terminating, finalizers, ..Remnant::default() }),
            children,
        }
    }

    #[test]
    fn only_a_deleted_object_that_nothing_is_seen_or_feared_to_hold_may_lose_a_finalizer() {
        let pod = || Finding::Pod { namespace: "ml".into(), name: "p".into(), verdict: None, stuck: false }.into();
        let leaf = || object("leaf", true, vec![]);
        for (children, expected) in [
            (vec![], vec!["top"]),
            (vec![leaf()], vec!["leaf"]),
            (vec![object("live", false, vec![])], vec![]),
            (vec![Link::unseen("attachments")], vec![]),
            (vec![leaf(), Link::unseen("some kinds")], vec!["leaf"]),
            (vec![leaf(), Link::unseen_pods("pods")], vec![]),
            (vec![leaf(), object("claim", true, vec![pod()])], vec![]),
        ] {
            let tree = object("top", true, children);
            assert_eq!(tree.last_resorts().iter().map(|object| &object.name).collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn a_walk_gives_parents_first_with_their_depth_and_the_count_of_what_is_not_shown() {
        let more = [Link::more(7, 2), Link::more(2, 2), Link::more(1, 2)].into_iter().flatten().collect();
        let tree = object("top", true, vec![object("middle", true, more), Link::unseen("more")]);
        assert_eq!(Vec::from_iter(tree.walk().iter().map(|(depth, _)| *depth)), [0, 1, 2, 1]);
        assert!(matches!(tree.walk()[2].1.finding, Finding::More { count: 5 }));
    }
}
