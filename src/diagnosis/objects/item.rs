//! Such an object with its cause: the row behind the metrics, the JSON, the page and the terminal.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::cause::{ObjectCause, cause};
use super::facts::ObjectFacts;
use crate::diagnosis::deadline::Deadline;
use crate::diagnosis::item::overdue_text;

#[derive(Clone, Debug)]
pub(crate) struct ObjectItem {
    pub object: Arc<ObjectFacts>,
    pub cause: ObjectCause,
    /// `None` without a valid timestamp.
    pub overdue_seconds: Option<i64>,
    /// How many pods hold it, if they could be read.
    pub pods: Option<usize>,
}

impl ObjectFacts {
    pub fn is_stuck(&self, now: Timestamp, threshold: Duration) -> bool {
        self.deadline.as_ref().is_some_and(|deadline| deadline.is_stuck(now, threshold))
    }

    /// Such as `Node gpu-01` or `ResourceClaim ml/gpus`.
    pub fn title(&self) -> String {
        format!("{} {}", self.kind, qualified(&self.namespace, &self.name))
    }
}

pub(crate) fn qualified(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}") }
}

impl ObjectItem {
    pub fn new(object: Arc<ObjectFacts>, pods: Option<usize>, now: Timestamp) -> Self {
        let overdue = object.deadline.as_ref().and_then(|deadline| deadline.overdue(now));
        Self { cause: cause(object.reports, pods), overdue_seconds: overdue.map(|by| by.as_secs()), pods, object }
    }

    pub fn most_overdue_first(&self, other: &Self) -> Ordering {
        fn key(object: &ObjectFacts) -> impl Ord {
            (object.deadline.as_ref().map(Deadline::sort_key), object.kind, &object.namespace, &object.name)
        }
        key(&self.object).cmp(&key(&other.object))
    }

    pub fn overdue_text(&self) -> String {
        overdue_text(self.overdue_seconds)
    }
}

/// The public JSON shape. Fields may be added, and never renamed or removed.
impl Serialize for ObjectItem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ObjectFacts { kind, namespace, name, uid, deadline, finalizers, .. } = &*self.object;
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("kind", <&str>::from(kind))?;
        fields.serialize_entry("namespace", namespace)?;
        fields.serialize_entry("name", name)?;
        fields.serialize_entry("uid", uid)?;
        fields.serialize_entry("cause", &deadline.as_ref().map(|_| self.cause))?;
        fields.serialize_entry("overdue_seconds", &self.overdue_seconds)?;
        fields.serialize_entry("deletion_timestamp", &deadline.as_ref().map(ToString::to_string))?;
        fields.serialize_entry("finalizers", finalizers.names())?;
        fields.serialize_entry("pods", &self.pods)?;
        fields.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::objects::kind::ObjectKind;

    #[test]
    fn only_a_deleted_object_is_stuck_and_the_most_overdue_comes_first() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let claim = ObjectFacts::sample(ObjectKind::ResourceClaim, "gpus");
        let node = ObjectFacts::sample(ObjectKind::Node, "n");
        let node = ObjectFacts { namespace: String::new(), deadline: Some(Deadline::At(at(90))), ..node };
        let live = ObjectFacts { deadline: None, ..node.clone() };
        let stuck = [&claim, &node, &live].map(|object| object.is_stuck(at(100), Duration::from_mins(1)));
        assert_eq!(stuck, [true, false, false]);

        let mut items = [node, claim].map(|object| ObjectItem::new(object.into(), None, at(100)));
        items.sort_by(ObjectItem::most_overdue_first);
        let lines = items.map(|item| format!("{}: {}", item.object.title(), item.overdue_text()));
        assert_eq!(lines, ["ResourceClaim ml/gpus: 1m 40s", "Node n: 10s"]);
    }
}
