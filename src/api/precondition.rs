//! The request bodies that tie a change to one pod.

use serde_json::{Value, json};

use super::resource::Resource;
use crate::procedure::note::PodRef;

/// The one pod that a change is for. Without the UID it would also hit a replacement of the same name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Precondition<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    /// Also refuses the change if the pod has changed since it was read.
    pub version: Option<&'a str>,
}

impl<'a> From<&'a PodRef> for Precondition<'a> {
    fn from(pod: &'a PodRef) -> Self {
        Self { namespace: &pod.namespace, name: &pod.name, uid: &pod.uid, version: None }
    }
}

impl Precondition<'_> {
    pub fn path(self) -> String {
        Resource::PODS.object_path(self.namespace, self.name)
    }

    pub fn delete_options(self, force: bool) -> Value {
        let mut options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": self.uid}});
        if let Some(version) = self.version {
            options["preconditions"]["resourceVersion"] = version.into();
        }
        if force {
            options["gracePeriodSeconds"] = 0.into();
        }
        options
    }

    /// The path and the body of an eviction.
    pub fn eviction(self) -> (String, Value) {
        let metadata = json!({"namespace": self.namespace, "name": self.name});
        let options = json!({"preconditions": {"uid": self.uid}});
        let body =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
        (format!("{}/eviction", self.path()), body)
    }

    pub fn finalizer_removal(self, index: usize, finalizer: &str) -> Value {
        let path = format!("/metadata/finalizers/{index}");
        let version =
            self.version.map(|version| json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
        let removal = [
            json!({"op": "test", "path": "/metadata/uid", "value": self.uid}),
            json!({"op": "test", "path": path, "value": finalizer}),
            json!({"op": "remove", "path": path}),
        ];
        removal.into_iter().chain(version).collect()
    }
}
