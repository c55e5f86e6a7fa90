//! Leader election through a Lease. Expiry is judged by the local monotonic clock, so clock skew does not matter.

use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::builder::BoolishValueParser;
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::server::metrics::Families;
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::Resource;
use crate::diagnosis::facts::Lookup;
use crate::flags;
use crate::index::Tasks;

const LEASES: Resource = Resource::namespaced("/apis/coordination.k8s.io/v1", "leases", "Lease");

/// Others take over a Lease that has not changed for this long.
const DURATION: Duration = Duration::from_secs(15);
/// The holder stops acting this long after it began its last renewal, well before anyone takes over.
const VALIDITY: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub(crate) struct LeaseFlags {
    /// Change the cluster; without this it only reports
    #[arg(long, env = "STUCK_POD_APPLY", value_parser = BoolishValueParser::new())]
    apply: bool,
    /// The Lease through which one replica acts at a time [default: the program's name]
    #[arg(long, env = "STUCK_POD_LEASE_NAME", value_name = "NAME")]
    lease_name: Option<String>,
    /// The Lease's namespace [default: the pod's own, or the context's]
    #[arg(long, env = "STUCK_POD_LEASE_NAMESPACE", value_name = "NAME", value_parser = flags::namespace)]
    lease_namespace: Option<String>,
}

impl LeaseFlags {
    /// `None` without `--apply`.
    pub fn contend(self, program: &str, api: &Api, tasks: &mut Tasks) -> Option<Leadership> {
        let leadership = self.apply.then(Leadership::default)?;
        let namespace = self.lease_namespace.unwrap_or_else(|| api.default_namespace());
        tasks.spawn(leadership.clone().run(api.clone(), namespace, self.lease_name.unwrap_or(program.into())));
        Some(leadership)
    }
}

impl Families<'_> {
    pub fn lease(&mut self, prefix: &str, lease: Option<&Leadership>) -> std::fmt::Result {
        let (applies, leads) = (u32::from(lease.is_some()), u32::from(lease.is_some_and(Leadership::is_held)));
        self.gauge(&format!("{prefix}_apply"), "1 if it was started with --apply.", Some(applies))?;
        self.gauge(&format!("{prefix}_leader"), "1 while this replica holds the Lease.", Some(leads))?;
        let help = "1 while the API server answers fast enough for the Lease to be held.";
        self.gauge(&format!("{prefix}_lease_up"), help, lease.map(|lease| u32::from(lease.0.lock().usable)))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Leadership(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    /// When the last renewal began.
    renewed: Option<Instant>,
    /// The server answers about the Lease, and fast enough for it to be held without a gap.
    usable: bool,
}

impl Leadership {
    pub fn is_held(&self) -> bool {
        self.0.lock().renewed.is_some_and(|renewed| renewed.elapsed() < VALIDITY)
    }

    /// Never returns.
    async fn run(self, api: Api, namespace: String, name: String) {
        let identity = format!("{}_{:016x}", std::env::var("HOSTNAME").unwrap_or_default(), fastrand::u64(..));
        let seen = (Value::Null, Instant::now());
        let (mut candidate, mut failing) = (Candidate { api, namespace, name, identity, seen, own: None }, false);
        loop {
            let (was_held, began) = (self.is_held(), Instant::now());
            let problem = match candidate.try_acquire().await {
                Ok(Attempt { won, asked }) => {
                    self.0.lock().renewed = won.then_some(asked);
                    let took = asked.elapsed();
                    (2 * took >= VALIDITY).then(|| format!("the API server takes {} s to answer", took.as_secs()))
                }
                Err(error) => Some(error.to_string()),
            };
            if let Some(problem) = problem.as_ref().filter(|_| !failing) {
                tracing::warn!("cannot use Lease {}/{}: {problem}; retrying", candidate.namespace, candidate.name);
            }
            failing = problem.is_some();
            self.0.lock().usable = !failing;
            if self.is_held() && !was_held {
                tracing::info!("this replica is now the leader");
            }
            tokio::time::sleep(INTERVAL.saturating_sub(began.elapsed())).await;
        }
    }
}

struct Candidate {
    api: Api,
    namespace: String,
    name: String,
    identity: String,
    /// The Lease's resource version, and when it was first seen.
    seen: (Value, Instant),
    /// The Lease as this replica last wrote it. Renewing that needs no read, which matters when the server is slow.
    own: Option<Value>,
}

struct Attempt {
    won: bool,
    /// When the last request began.
    asked: Instant,
}

impl Candidate {
    async fn try_acquire(&mut self) -> Result<Attempt, ApiError> {
        let asked = Instant::now();
        let current = match self.own.take() {
            Some(own) => Lookup::Found(own),
            None => self.api.get::<Value>(LEASES, &self.namespace, &self.name).await?,
        };
        let (method, url, mut lease) = match current {
            Lookup::Found(lease) => (Method::PUT, LEASES.object_path(&self.namespace, &self.name), lease),
            _ => (Method::POST, LEASES.within(Some(&self.namespace)).path(), json!({"metadata": {"name": self.name}})),
        };
        if lease["metadata"]["resourceVersion"] != self.seen.0 {
            self.seen = (lease["metadata"]["resourceVersion"].clone(), Instant::now());
        }
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        if !holder.is_empty() && holder != self.identity && self.seen.1.elapsed() < DURATION {
            return Ok(Attempt { won: false, asked });
        }
        let (asked, now) = (Instant::now(), format!("{:.6}", jiff::Timestamp::now()));
        lease["spec"] =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
        self.own = match self.api.write(LEASES, method, &url, &lease).await {
            Err(error) if error.code() == Some(409) => None,
            answer => Some(answer?),
        };
        Ok(Attempt { won: self.own.is_some(), asked })
    }
}
