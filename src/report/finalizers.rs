//! Who owns each finalizer.

use serde::Serialize;

use crate::api::wire::model;
use crate::diagnosis::facts::{Finalizers, JOB_TRACKING};
use crate::diagnosis::workload::kueue;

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

pub(crate) fn describe(pod: &model::Pod) -> Vec<Finalizer> {
    let describe = |name: &String| Finalizer { name: name.clone(), controller: controller(name), probe: None };
    pod.metadata.finalizers.iter().take(MAX_DESCRIBED).map(describe).collect()
}
