//! Whether this user may run `explain` and `recover`.

use http::Method;
use serde_json::json;

use super::{Finding, fail, ok, unread, warn};
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::Resource;

const REVIEWS: Resource =
    Resource::cluster_wide("/apis/authorization.k8s.io/v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview");

/// The verb, the resource as kubectl names it, and its namespace if one is enough.
type Right = (&'static str, &'static str, &'static str);

const TO_EXPLAIN: [Right; 7] = [
    ("get", "pods", ""),
    ("list", "pods", ""),
    ("list", "events", ""),
    ("get", "nodes", ""),
    ("list", "nodes", ""),
    ("list", "poddisruptionbudgets.policy", ""),
    ("get", "leases.coordination.k8s.io", "kube-node-lease"),
];
const TO_RECOVER: [Right; 4] =
    [("patch", "nodes", ""), ("delete", "pods", ""), ("patch", "pods", ""), ("create", "pods/eviction", "")];

pub(super) async fn check(api: &Api) -> Finding {
    match (lacking(api, &TO_EXPLAIN).await, lacking(api, &TO_RECOVER).await) {
        (Err(error), _) | (_, Err(error)) => unread("your own rights", error),
        (Ok(some), _) if !some.is_empty() => fail(
            format!("explain would miss evidence: you may not {some}."),
            "Add yourself to the chart's pluginRoles.readers.",
        ),
        (_, Ok(some)) if !some.is_empty() => warn(
            format!("You can explain, but not recover: you may not {some}."),
            "If you are on call, add yourself to the chart's pluginRoles.recoverers.",
        ),
        _ => ok("You may explain and recover."),
    }
}

async fn lacking(api: &Api, rights: &[Right]) -> Result<String, ApiError> {
    let mut lacking = Vec::new();
    for (verb, name, namespace) in rights {
        let (resource, subresource) = name.split_once('/').unwrap_or((name, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let asked = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace});
        let review = json!({"spec": {"resourceAttributes": asked}});
        let answer = api.write(REVIEWS, Method::POST, &REVIEWS.within(None).path(), &review).await?;
        lacking.extend((answer["status"]["allowed"] != true).then(|| format!("{verb} {name}")));
    }
    Ok(lacking.join(", "))
}
