//! ResourceClaims, in whichever version the server has.

use super::client::Api;
use super::error::ApiError;
use super::resource::{Resource, is_object_name};
use super::wire::model;
use crate::diagnosis::facts::Lookup;

const fn version(api: &'static str) -> Resource {
    Resource::namespaced(api, "resourceclaims", "ResourceClaim")
}

pub(crate) const NEWEST: Resource = version("/apis/resource.k8s.io/v1");
/// Those of Kubernetes 1.34, 1.33, 1.32 and 1.31. Earlier ones do not list their devices.
pub(crate) const VERSIONS: [Resource; 4] = [
    NEWEST,
    version("/apis/resource.k8s.io/v1beta2"),
    version("/apis/resource.k8s.io/v1beta1"),
    version("/apis/resource.k8s.io/v1alpha3"),
];

/// `None` if no version has it. Each is tried every time, since a cluster is upgraded under a running program.
pub(crate) async fn read(api: &Api, namespace: &str, name: &str) -> Result<Option<model::ResourceClaim>, ApiError> {
    if !is_object_name(name) {
        return Ok(None);
    }
    for version in VERSIONS {
        match api.get(version, namespace, name).await {
            Ok(Lookup::Found(claim)) => return Ok(Some(claim)),
            // A version that is not served answers 404 in plain text.
            Err(error) if error.code() != Some(404) => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}
