//! Leader election through a Lease. Expiry is judged by the local monotonic clock, so clock skew does not matter.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::Resource;
use crate::diagnosis::facts::Lookup;

const LEASES: Resource = Resource::namespaced("/apis/coordination.k8s.io/v1", "leases", "Lease");

/// Others take over a Lease that has not changed for this long.
const DURATION: Duration = Duration::from_secs(15);
/// The holder stops acting this long after it began its last renewal, well before anyone takes over.
const VALIDITY: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub(super) struct Leadership(Arc<Mutex<Option<Instant>>>);

impl Leadership {
    pub fn is_held(&self) -> bool {
        self.0.lock().is_some_and(|renewed| renewed.elapsed() < VALIDITY)
    }

    /// Never returns.
    pub async fn contend(self, api: Api, namespace: String, name: String) {
        let identity = format!("{}_{:016x}", std::env::var("HOSTNAME").unwrap_or_default(), fastrand::u64(..));
        let (mut contender, mut failing) =
            (Contender { api, namespace, name, identity, seen: (Value::Null, Instant::now()) }, false);
        loop {
            let (was_held, began) = (self.is_held(), Instant::now());
            let outcome = contender.claim().await;
            match &outcome {
                Ok(won) => *self.0.lock() = won.then_some(began),
                Err(error) if !failing => {
                    tracing::warn!("cannot use Lease {}/{}: {error}; retrying", contender.namespace, contender.name)
                }
                Err(_) => {}
            }
            failing = outcome.is_err();
            if self.is_held() && !was_held {
                tracing::info!("this replica is now the leader");
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

struct Contender {
    api: Api,
    namespace: String,
    name: String,
    identity: String,
    /// The Lease's resource version, and when it was first seen.
    seen: (Value, Instant),
}

impl Contender {
    /// Whether this replica holds the Lease now.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let (method, url, mut lease) = match self.api.get::<Value>(LEASES, &self.namespace, &self.name).await? {
            Lookup::Found(lease) => (Method::PUT, LEASES.object_path(&self.namespace, &self.name), lease),
            _ => (Method::POST, LEASES.within(Some(&self.namespace)).path(), json!({"metadata": {"name": self.name}})),
        };
        if lease["metadata"]["resourceVersion"] != self.seen.0 {
            self.seen = (lease["metadata"]["resourceVersion"].clone(), Instant::now());
        }
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        if !holder.is_empty() && holder != self.identity && self.seen.1.elapsed() < DURATION {
            return Ok(false);
        }
        let now = format!("{:.6}", jiff::Timestamp::now());
        lease["spec"] =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
        match self.api.write(LEASES, method, &url, &lease).await {
            Err(error) if error.code() == Some(409) => Ok(false),
            answer => answer.map(|_| true),
        }
    }
}
