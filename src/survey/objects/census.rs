//! Passes over the metadata of every object in a namespace, or in all, and keeps only a tally for each resource.

use std::collections::BTreeMap;

use futures::StreamExt;
use kube::core::{ApiResource, GroupVersionKind};

use crate::api::client::Api;
use crate::api::discovery::{self, Served};
use crate::api::error::ApiError;
use crate::api::list::{Freshness, list};
use crate::api::resource::Collection;
use crate::api::wire::{DecodeError, Encoding, Raw, model};
use crate::survey::dump::Dump;
use crate::survey::reader::{Origin, Reader};

const CONCURRENCY: usize = 8;
const PAGE_SIZE: u32 = 2000;

#[derive(Default)]
pub(super) struct Census<T> {
    pub resources: Vec<Counted<T>>,
    /// Each `group/version` whose discovery failed, and why.
    pub silent_groups: Vec<(String, String)>,
    /// Why objects may be missing from the tallies.
    pub gaps: Vec<String>,
}

#[derive(Default)]
pub(super) struct Counted<T> {
    pub served: Served,
    pub tally: T,
    /// Of the preferred version. The tally may still be whole, from another.
    pub error: Option<ApiError>,
}

pub(super) async fn take<T: Default>(
    reader: &Reader,
    namespace: Option<&str>,
    count: impl Fn(&mut T, &Served, model::Metadata),
) -> Census<T> {
    let count = |tally: &mut T, served: &Served, object: Raw| {
        object.decode().map(|object: model::Object| count(tally, served, object.metadata))
    };
    match &reader.origin {
        Origin::Cluster(api) => of_cluster(api, namespace, &count).await,
        Origin::Files(dump) => of_files(dump, namespace, &count),
    }
}

type Count<'a, T> = &'a dyn Fn(&mut T, &Served, Raw) -> Result<(), DecodeError>;

async fn of_cluster<T: Default>(api: &Api, namespace: Option<&str>, count: Count<'_, T>) -> Census<T> {
    let mut census = Census::default();
    let discovery = discovery::namespaced_resources(api).await;
    let discovery = discovery.map_err(|error| census.gaps.push(format!("the API groups: {error}"))).unwrap_or_default();
    for (version, error) in discovery.failures {
        census.gaps.push(format!("the API group {version}: {error}"));
        census.silent_groups.extend((!is_refusal(&error)).then(|| (version, error.to_string())));
    }
    let lists = futures::stream::iter(discovery.resources).map(|served| any_version(api, served, namespace, count));
    let mut forbidden = Vec::new();
    for (counted, whole) in lists.buffered(CONCURRENCY).collect::<Vec<_>>().await {
        match counted.error.as_ref().filter(|_| !whole) {
            Some(error) if is_refusal(error) => forbidden.push(counted.served.name()),
            Some(error) => census.gaps.push(format!("{}: {error}", counted.served.name())),
            None => {}
        }
        census.resources.push(counted);
    }
    census.gaps.extend((!forbidden.is_empty()).then(|| format!("{}: forbidden to list", forbidden.join(", "))));
    census
}

fn is_refusal(error: &ApiError) -> bool {
    matches!(error.code(), Some(401 | 403))
}

/// With a conversion webhook down, only the version in which the objects are stored can be listed.
async fn any_version<T: Default>(
    api: &Api,
    served: Served,
    namespace: Option<&str>,
    count: Count<'_, T>,
) -> (Counted<T>, bool) {
    let attempt = async |api: Api, collection: &Collection| {
        let (mut tally, mut decoded) = (T::default(), Ok(()));
        let each = |object: Raw| decoded = decoded.clone().and(count(&mut tally, &served, object));
        list(&api.metadata_only(), collection, Freshness::Latest(PAGE_SIZE), Encoding::Json, each).await?;
        Ok::<_, ApiError>(decoded.map(|()| tally)?)
    };
    let mut error = None;
    for version in &served.versions {
        let collection = version.within(namespace);
        let mut answer = attempt(api.once(), &collection).await;
        // A cache that cannot convert its objects answers 429 for good.
        if answer.as_ref().is_err_and(|error| error.code() == Some(429) && !error.to_string().contains("initializing"))
        {
            answer = attempt(api.clone(), &collection).await;
        }
        match answer {
            Ok(tally) => return (Counted { served: served.clone(), tally, error }, true),
            Err(failure) => error = error.or(Some(failure)),
        }
    }
    (Counted { served: served.clone(), tally: T::default(), error }, false)
}

fn of_files<T: Default>(dump: &Dump, namespace: Option<&str>, count: Count<'_, T>) -> Census<T> {
    let (mut census, mut resources) = (Census::default(), BTreeMap::new());
    for (group, kind, object) in dump.content(namespace) {
        let Counted { served, tally, .. } = resources.entry((group, kind)).or_insert_with(|| {
            let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "", kind)).plural;
            let served = Served { group: group.into(), kind: kind.into(), plural, versions: Vec::new() };
            Counted { served, ..Counted::default() }
        });
        census.gaps.extend(count(tally, served, object).err().map(|error| format!("a {kind}: {error}")));
    }
    census.resources = resources.into_values().collect();
    census
}
