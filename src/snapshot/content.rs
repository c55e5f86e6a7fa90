//! The metadata of the objects of every kind in a namespace.

use std::collections::BTreeMap;
use std::rc::Rc;

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;

pub(crate) use super::discovery::ResourceType;
use super::objects::Object;
use super::query::Only;
use super::{Failure, Key, Query, Snapshot, kinds};
use crate::api::resource::Resource;
use crate::api::wire::model;

#[derive(Default)]
pub(crate) struct Content {
    pub resources: Vec<Listed>,
    /// Each `group/version` whose discovery failed, and why.
    pub silent_groups: Vec<(String, String)>,
    /// Why objects may be missing.
    pub gaps: Vec<String>,
}

pub(crate) struct Listed {
    pub served: ResourceType,
    objects: Vec<Rc<Object>>,
    /// Of the preferred version. The objects may still be whole, from another.
    pub error: Option<Failure>,
}

impl Listed {
    /// One at a time, since there can be very many.
    pub fn metadata(&self) -> impl Iterator<Item = model::Metadata> {
        self.objects.iter().filter_map(|object| Some(object.raw().decode::<model::Object>().ok()?.metadata))
    }
}

impl Snapshot {
    /// Without a `namespace`, at least the objects whose namespace the snapshot does not hold.
    pub fn content(&self, namespace: Option<&str>) -> Content {
        let mut content = if self.is_excerpt() { self.held_content(namespace) } else { self.listed_content(namespace) };
        for Listed { served, objects, .. } in &content.resources {
            let errors = objects.iter().filter_map(|object| object.raw().decode::<model::Object>().err());
            content.gaps.extend(errors.map(|error| format!("a {}: {error}", served.kind)));
        }
        content
    }

    /// One of the listed objects with its status, unless it is of the core group, which has the Secrets.
    pub fn with_status(&self, listed: &Listed, namespace: &str, name: &str) -> Option<Rc<Value>> {
        let Listed { served, error, .. } = listed;
        if !served.group.contains('.') || error.is_some() {
            return None;
        }
        let table = kinds::table(&format!("{}/", served.group), &served.kind);
        let version = served.versions.first().copied().unwrap_or(Resource::namespaced("", "", ""));
        // Only a few objects are asked for, by a command that ends soon.
        let query = Query::all(Resource { kind: table.leak(), ..version }, Some(namespace)).by(Key::Name, name);
        self.list_details(&query).pop()
    }

    fn listed_content(&self, namespace: Option<&str>) -> Content {
        let mut content = Content::default();
        let discovery = match self.discovery() {
            Ok(discovery) => discovery,
            Err(failure) => return Content { gaps: vec![format!("the API groups: {failure}")], ..content },
        };
        for (version, failure) in &discovery.failures {
            content.gaps.push(format!("the API group {version}: {failure}"));
            if !is_refusal(failure) {
                content.silent_groups.push((version.clone(), failure.to_string()));
            }
        }
        let mut forbidden = Vec::new();
        for served in &discovery.resources {
            let (objects, error) = self.in_any_version(served, namespace, &mut content.gaps);
            match error.as_ref().filter(|_| objects.is_none()) {
                Some(failure) if is_refusal(failure) => forbidden.push(served.name()),
                Some(failure) => content.gaps.push(format!("{}: {failure}", served.name())),
                None => {}
            }
            content.resources.push(Listed { served: served.clone(), objects: objects.unwrap_or_default(), error });
        }
        if !forbidden.is_empty() {
            content.gaps.push(format!("{}: forbidden to list", forbidden.join(", ")));
        }
        content
    }

    /// With a conversion webhook down, only the version in which the objects are stored can be listed.
    fn in_any_version(
        &self,
        served: &ResourceType,
        namespace: Option<&str>,
        gaps: &mut Vec<String>,
    ) -> (Option<Vec<Rc<Object>>>, Option<Failure>) {
        let mut error = None;
        for &version in &served.versions {
            let mut query = Query::all(version, namespace);
            query.filter.only = namespace.is_none().then_some(Only::Orphans);
            match self.coverage(&query) {
                Ok(left_out) => {
                    gaps.extend(left_out);
                    return (Some(self.objects.matching(&query).0), error);
                }
                Err(failure) if failure.is_pending => return (None, None),
                Err(failure) => error = error.or(Some(failure)),
            }
        }
        (None, error)
    }

    fn held_content(&self, namespace: Option<&str>) -> Content {
        let mut by_kind: BTreeMap<_, Vec<Rc<Object>>> = BTreeMap::new();
        for (table, place, _, object) in self.objects.all() {
            if !place.is_empty() && namespace.is_none_or(|name| name == place) {
                by_kind.entry(kinds::group_and_kind(table)).or_default().push(object.clone());
            }
        }
        let listed = |((group, kind), objects): ((&str, &str), _)| {
            let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "", kind)).plural;
            let served = ResourceType { group: group.into(), kind: kind.into(), plural, versions: Vec::new() };
            Listed { served, objects, error: None }
        };
        Content { resources: by_kind.into_iter().map(listed).collect(), ..Content::default() }
    }
}

fn is_refusal(failure: &Failure) -> bool {
    matches!(failure.code, Some(401 | 403))
}
