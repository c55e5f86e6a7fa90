//! Kinds of objects, and their paths in the API.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Resource {
    /// The path of the API group and version.
    pub api: &'static str,
    pub plural: &'static str,
    pub kind: &'static str,
    pub namespaced: bool,
}

impl Resource {
    pub const PODS: Self = Self::namespaced("/api/v1", "pods", "Pod");
    pub const EVENTS: Self = Self::namespaced("/api/v1", "events", "Event");
    pub const SERVICES: Self = Self::namespaced("/api/v1", "services", "Service");
    pub const JOBS: Self = Self::namespaced("/apis/batch/v1", "jobs", "Job");
    pub const NODES: Self = Self::cluster_wide("/api/v1", "nodes", "Node");
    pub const NAMESPACES: Self = Self::cluster_wide("/api/v1", "namespaces", "Namespace");

    pub const fn namespaced(api: &'static str, plural: &'static str, kind: &'static str) -> Self {
        Self { api, plural, kind, namespaced: true }
    }

    pub const fn cluster_wide(api: &'static str, plural: &'static str, kind: &'static str) -> Self {
        Self { api, plural, kind, namespaced: false }
    }

    /// The objects in one namespace, or in all.
    pub fn within(self, namespace: Option<&str>) -> Collection {
        let namespace = namespace.filter(|_| self.namespaced).map(Into::into);
        Collection { resource: self, namespace, field_selector: String::new(), label_selector: String::new() }
    }

    /// `namespace` is ignored for a cluster-wide resource.
    pub fn object_path(self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.within(Some(namespace)).path(), encode(name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Collection {
    pub resource: Resource,
    pub namespace: Option<String>,
    pub field_selector: String,
    pub label_selector: String,
}

impl Collection {
    pub fn with_field(self, field: &str, value: &str) -> Self {
        Self { field_selector: format!("{field}={value}"), ..self }
    }

    pub fn path(&self) -> String {
        let Resource { api, plural, .. } = self.resource;
        match &self.namespace {
            Some(namespace) => format!("{api}/namespaces/{}/{plural}", encode(namespace)),
            None => format!("{api}/{plural}"),
        }
    }

    /// The path with the selectors and those of `parameters` that have a value.
    pub fn url(&self, parameters: &[(&str, &str)]) -> String {
        let selectors = [("fieldSelector", &*self.field_selector), ("labelSelector", &*self.label_selector)];
        let given = selectors.iter().chain(parameters).filter(|(_, value)| !value.is_empty());
        let query: Vec<String> = given.map(|(name, value)| format!("{name}={}", encode(value))).collect();
        format!("{}?{}", self.path(), query.join("&"))
    }
}

impl std::fmt::Display for Collection {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.resource.plural)?;
        self.namespace.as_ref().map_or(Ok(()), |namespace| write!(out, " in {namespace:?}"))
    }
}

fn encode(text: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// Whether a pod, node, namespace or Job could have this name. An owner reference can hold any text.
pub(crate) fn is_object_name(name: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 253
        && name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name.chars().all(|c| alphanumeric(c) || matches!(c, '-' | '.'))
}
