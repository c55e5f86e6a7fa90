//! Which version of a resource a server has.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;

use super::client::Api;
use super::error::ApiError;
use super::resource::Resource;
use super::wire::DecodeError;

pub(crate) const DISCOVERY: Resource = Resource::cluster_wide("/apis", "discovery", "APIResourceList");

/// The first of `versions` that the server has. A resource that has only one is taken to be there.
pub(crate) async fn first_served(api: &Api, versions: &[Resource]) -> Result<Option<Resource>, ApiError> {
    if let [only] = versions {
        return Ok(Some(*only));
    }
    for &version in versions {
        let document = match api.read(DISCOVERY, version.api).await {
            Err(error) if error.code() == Some(404) => continue,
            answer => answer?,
        };
        let list: APIResourceList = serde_json::from_value(document).map_err(DecodeError::from)?;
        if list.resources.iter().any(|resource| resource.name == version.plural) {
            return Ok(Some(version));
        }
    }
    Ok(None)
}
