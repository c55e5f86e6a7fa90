//! KubeRay. It labels a RayJob's submitter and RayCluster with their origin, and not that cluster's pods.

use super::{Marks, Scheduler};

const CLUSTER: &str = "ray.io/cluster";
const ORIGIN_KIND: &str = "ray.io/originated-from-crd";
const ORIGIN_NAME: &str = "ray.io/originated-from-cr-name";
/// On the pods of a RayService.
const SERVE: &str = "ray.io/serve";
/// On a head pod: `kuberay_version=...;kuberay_crd=RayJob`.
const USAGE_TAGS: &str = "RAY_USAGE_STATS_EXTRA_TAGS";
/// The characters of Kubernetes' random suffixes. With no vowel, 0, 1 or 3, a chosen name rarely ends in five of them.
const RANDOM: &str = "bcdfghjklmnpqrstvwxz2456789";

pub(super) const SCHEDULER: Scheduler =
    Scheduler { owner, shared_labels: &[CLUSTER], variables: &[USAGE_TAGS], ..Scheduler::DEFAULT };

fn owner<'a>(pod: &Marks<'a>) -> Option<(&'a str, &'a str)> {
    if let Some(origin) = pod.label(ORIGIN_KIND).zip(pod.label(ORIGIN_NAME)) {
        return Some(origin);
    }
    let cluster = pod.label(CLUSTER).or(pod.owned_by("RayCluster"))?;
    let tags = pod.environment.value(None, USAGE_TAGS).unwrap_or_default();
    Some(match parent(cluster).filter(|_| !tags.ends_with("kuberay_crd=RayCluster")) {
        Some(name) if pod.label(SERVE).is_some() || tags.ends_with("=RayService") => ("RayService", name),
        Some(name) => ("RayJob", name),
        None => ("RayCluster", cluster),
    })
}

/// KubeRay names the clusters that it makes `<parent>-<random>`, and earlier `<parent>-raycluster-<random>`.
fn parent(cluster: &str) -> Option<&str> {
    let (name, suffix) = cluster.rsplit_once('-')?;
    (suffix.len() == 5 && suffix.chars().all(|c| RANDOM.contains(c)))
        .then(|| name.strip_suffix("-raycluster").unwrap_or(name))
}
