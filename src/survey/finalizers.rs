//! Who owns each finalizer, and whether admission would let it go.

use serde::Serialize;

use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::Resource;
use crate::api::secrets::without_secrets;
use crate::api::tie::Tie;
use crate::api::wire::model;
use crate::diagnosis::facts::{Finalizers, JOB_TRACKING};
use crate::diagnosis::workload::kueue;
use crate::survey::reader::Reader;

pub(crate) const MAX_DESCRIBED: usize = 32;

#[derive(Debug, Serialize)]
pub(crate) struct Finalizer {
    pub name: String,
    pub controller: Option<&'static str>,
    /// Only with `--probe`.
    pub probe: Option<Probe>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Probe {
    pub accepted: bool,
    pub message: String,
}

pub(crate) fn controller(finalizer: &str) -> Option<&'static str> {
    Some(match finalizer {
        JOB_TRACKING => "the Job controller in kube-controller-manager",
        kueue::FINALIZER => kueue::CONTROLLER,
        _ if Finalizers::is_garbage_collector(finalizer) => "the garbage collector in kube-controller-manager",
        "workflows.argoproj.io/status" => "the Argo Workflows controller",
        "flyte/flytek8s" | "flyte.org/finalizer-k8s" => "FlytePropeller",
        _ if finalizer.starts_with("chaos-mesh") => "Chaos Mesh's controller manager",
        _ => return None,
    })
}

pub(crate) async fn describe(reader: &Reader, pod: &model::Pod, with_probe: bool) -> Vec<Finalizer> {
    let mut described = Vec::new();
    for (index, name) in pod.metadata.finalizers.iter().enumerate().take(MAX_DESCRIBED) {
        let probe = match reader.api().filter(|_| with_probe) {
            Some(api) => probe(api, pod, index).await.map_err(|reason| reader.note_unseen(reason)).ok(),
            None => None,
        };
        described.push(Finalizer { name: name.clone(), controller: controller(name), probe });
    }
    described
}

/// A server-side dry run of removing one finalizer. Admission runs, and nothing is stored.
///
/// Fails if the request did not get as far as admission.
pub(crate) async fn probe(api: &Api, pod: &model::Pod, index: usize) -> Result<Probe, String> {
    let model::Metadata { namespace, name, uid, finalizers, .. } = &pod.metadata;
    let tie = Tie { namespace, name, uid, version: None };
    let (url, patch) = (format!("{}?dryRun=All", tie.path()), tie.finalizer_removal(index, &finalizers[index]));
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
pub(crate) fn refusal(pod: &model::Pod, error: &ApiError) -> String {
    without_secrets(pod, &error.to_string()).lines().next().unwrap_or_default().into()
}
