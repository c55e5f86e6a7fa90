//! Which pod an operator's argument means, whether that pod is in the API or only in a note.

use super::note::PodRef;

/// With its namespace, if the argument held one.
pub(crate) type PodName = (Option<String>, String);

#[derive(Clone, Debug, Default)]
pub(crate) struct Arguments {
    /// `None` stands for all.
    pub namespace: Option<String>,
    pub names: Vec<PodName>,
    /// If there are any, a named pod must have one of them.
    pub uids: Vec<String>,
}

impl Arguments {
    /// Where to look for `name`. `None` stands for all.
    pub fn namespace_of<'a>(&'a self, (namespace, _): &'a PodName) -> Option<&'a str> {
        namespace.as_deref().or(self.namespace.as_deref())
    }

    /// Whether `pod` is the one that `name` means.
    pub fn means(&self, name: &PodName, pod: &PodRef) -> bool {
        self.namespace_of(name).is_none_or(|namespace| namespace == pod.namespace)
            && name.1 == pod.name
            && (self.uids.is_empty() || self.uids.contains(&pod.uid))
    }

    /// Whether a name carries its own namespace.
    pub fn are_qualified(&self) -> bool {
        self.names.iter().any(|(namespace, _)| namespace.is_some())
    }
}
