//! Which resources the cluster has.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResource, APIResourceList};
use serde::de::DeserializeOwned;

use super::query::METADATA;
use super::reads::Document;
use super::{Failure, Snapshot, kinds};
use crate::api::error::ApiError;
use crate::api::resource::Resource;

#[derive(Clone, Debug, Default)]
pub(crate) struct ResourceType {
    pub group: String,
    pub kind: String,
    pub plural: String,
    /// For its objects' metadata. The preferred one first.
    pub versions: Vec<Resource>,
}

impl ResourceType {
    /// As kubectl takes it, and as its CustomResourceDefinition is named.
    pub fn name(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }
}

/// The resources that the namespace controller deletes.
#[derive(Default)]
pub(super) struct Discovery {
    pub resources: Vec<ResourceType>,
    /// Each `group/version` that did not answer.
    pub failures: Vec<(String, Failure)>,
}

impl Snapshot {
    /// The newest version of `resource` that the cluster has, if it has any. Fails only while that is pending.
    pub fn served(&self, resource: Resource) -> Result<Option<Resource>, Failure> {
        let versions = kinds::versions(resource);
        if versions.is_empty() {
            return Ok(Some(resource));
        }
        for api in versions {
            match self.parsed::<APIResourceList>(Document::Resources(api.into())) {
                Ok(list) if list.resources.iter().any(|one| one.name == resource.plural) => {
                    return Ok(Some(Resource { api, ..resource }));
                }
                Err(failure) if failure.is_pending => return Err(failure),
                // The read that follows says what is wrong.
                Err(failure) if failure.code != Some(404) => return Ok(Some(resource)),
                _ => {}
            }
        }
        Ok(None)
    }

    /// A group that fails hides no other.
    pub(super) fn discovery(&self) -> Result<&Discovery, Failure> {
        if let Some(known) = self.discovery.get() {
            return Ok(known);
        }
        let mut groups = self.parsed::<APIGroupList>(Document::Groups)?.groups;
        // That group shows the core group's events a second time.
        groups.retain(|group| group.name != "events.k8s.io");
        let mut discovery = Discovery::default();
        for version in ["v1".into()].into_iter().chain(groups.into_iter().flat_map(preferred_first)) {
            let path = if version == "v1" { "/api/v1".into() } else { format!("/apis/{version}") };
            match self.parsed::<APIResourceList>(Document::Resources(path.clone())) {
                // A command discovers once, so the names are kept for good.
                Ok(list) => discovery.add(path.leak(), list.resources),
                Err(failure) => discovery.failures.push((version, failure)),
            }
        }
        match discovery.failures.iter().find(|(_, failure)| failure.is_pending) {
            Some((_, pending)) => Err(pending.clone()),
            None => Ok(self.discovery.get_or_init(|| discovery)),
        }
    }

    fn parsed<T: DeserializeOwned>(&self, document: Document) -> Result<T, Failure> {
        T::deserialize(&self.document(document)?.document).map_err(|error| ApiError::Decode(error.into()).into())
    }
}

fn preferred_first(mut group: APIGroup) -> impl Iterator<Item = String> {
    group.versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
    group.versions.into_iter().map(|version| version.group_version)
}

fn is_content(resource: &APIResource) -> bool {
    let allows = |verb: &str| resource.verbs.iter().any(|allowed| allowed == verb);
    resource.namespaced && !resource.name.contains('/') && allows("list") && allows("delete")
}

impl Discovery {
    fn add(&mut self, api: &'static str, resources: Vec<APIResource>) {
        let group = kinds::group_of(api);
        for APIResource { name: plural, kind, .. } in resources.into_iter().filter(is_content) {
            let version = Resource::namespaced(api, plural.clone().leak(), METADATA);
            match self.resources.iter_mut().find(|known| known.group == group && known.plural == plural) {
                Some(known) => known.versions.push(version),
                None => {
                    self.resources.push(ResourceType { group: group.into(), kind, plural, versions: vec![version] })
                }
            }
        }
    }
}
