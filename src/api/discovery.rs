//! Which resources a server has.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResource, APIResourceList};
use serde::de::DeserializeOwned;

use super::client::Api;
use super::error::ApiError;
use super::resource::Resource;
use super::wire::DecodeError;

const DISCOVERY: Resource = Resource::cluster_wide("/apis", "discovery", "APIResourceList");
const CONCURRENCY: usize = 16;
/// The server gives up on a back end that does not answer only after half a minute.
const GROUP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub(crate) struct Served {
    pub group: String,
    pub kind: String,
    pub plural: String,
    /// The preferred one first.
    pub versions: Vec<Resource>,
}

impl Served {
    /// As kubectl takes it, and as its CustomResourceDefinition is named.
    pub fn name(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Discovery {
    pub resources: Vec<Served>,
    /// Each `group/version` that did not answer.
    pub failures: Vec<(String, ApiError)>,
}

async fn document<T: DeserializeOwned>(api: &Api, path: &str) -> Result<T, ApiError> {
    Ok(serde_json::from_value(api.read(DISCOVERY, path).await?).map_err(DecodeError::from)?)
}

/// The first of `versions` that the server has. A resource that has only one is taken to be there.
pub(crate) async fn first_served(api: &Api, versions: &[Resource]) -> Result<Option<Resource>, ApiError> {
    if let [only] = versions {
        return Ok(Some(*only));
    }
    for &version in versions {
        match document::<APIResourceList>(api, version.api).await {
            Ok(list) if list.resources.iter().any(|resource| resource.name == version.plural) => {
                return Ok(Some(version));
            }
            Err(error) if error.code() != Some(404) => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}

/// Those that the namespace controller deletes. A group that fails hides no other.
///
/// The names are never freed, so this is for a command and not for a daemon.
pub(crate) async fn namespaced_resources(api: &Api) -> Result<Discovery, ApiError> {
    let groups = document::<APIGroupList>(api, "/apis").await?.groups;
    // That group shows the core group's events a second time.
    let versions = groups.into_iter().filter(|group| group.name != "events.k8s.io").flat_map(preferred_first);
    let ask = async |version: String| {
        let path = if version == "v1" { "/api/v1".into() } else { format!("/apis/{version}") };
        let mut answer = api.within(GROUP_TIMEOUT, document::<APIResourceList>(&api.once(), &path)).await;
        if answer.as_ref().is_err_and(|error| error.code() == Some(429)) {
            answer = document(api, &path).await;
        }
        (version, path, answer)
    };
    let mut answers = futures::stream::iter(["v1".into()].into_iter().chain(versions)).map(ask).buffered(CONCURRENCY);
    let mut discovery = Discovery::default();
    while let Some((version, path, answer)) = answers.next().await {
        match answer {
            Ok(list) => {
                let (group, path) = (version.split_once('/').map_or("", |(group, _)| group), &*path.leak());
                list.resources.into_iter().filter(is_content).for_each(|resource| discovery.add(group, path, resource));
            }
            Err(error) => discovery.failures.push((version, error)),
        }
    }
    Ok(discovery)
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
    fn add(&mut self, group: &str, path: &'static str, APIResource { name: plural, kind, .. }: APIResource) {
        let version = Resource::namespaced(path, plural.clone().leak(), kind.clone().leak());
        match self.resources.iter_mut().find(|known| known.group == group && known.plural == plural) {
            Some(known) => known.versions.push(version),
            None => self.resources.push(Served { group: group.into(), kind, plural, versions: vec![version] }),
        }
    }
}
