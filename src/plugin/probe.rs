//! Asks admission whether it would let a finalizer go.

use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::precondition::Precondition;
use crate::api::resource::Resource;
use crate::api::secrets::without_secrets;
use crate::api::wire::model;
use crate::report::finalizers::Probe;

/// A server-side dry run of removing one finalizer. Admission runs, and nothing is stored.
///
/// Fails if the request did not get as far as admission.
pub(super) async fn removal(api: &Api, pod: &model::Pod, index: usize) -> Result<Probe, String> {
    let model::Metadata { namespace, name, uid, finalizers, .. } = &pod.metadata;
    let precondition = Precondition { namespace, name, uid, version: None };
    let (url, patch) =
        (format!("{}?dryRun=All", precondition.path()), precondition.finalizer_removal(index, &finalizers[index]));
    match api.patch(Resource::PODS, &url, "json", &patch).await {
        Ok(_) => Ok(Probe { accepted: true, message: "admission would accept its removal".into() }),
        // A webhook can answer 403 too.
        Err(error) if error.code().is_none() || error.to_string().contains("cannot patch resource") => {
            Err(format!("a dry run of removing a finalizer: {}", refusal(pod, &error)))
        }
        Err(error) => Ok(Probe { accepted: false, message: refusal(pod, &error) }),
    }
}

/// Why a change to `pod` was refused. The first line only: the rest can be a diff of the whole spec.
pub(super) fn refusal(pod: &model::Pod, error: &ApiError) -> String {
    without_secrets(pod, &error.to_string()).lines().next().unwrap_or_default().into()
}
