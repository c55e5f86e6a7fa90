//! Reads the ResourceClaims of terminating pods. Claims are not watched: a cluster can have one for every pod.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use tokio::time::Instant;

use super::view::{SharedView, View};
use crate::api::claims;
use crate::api::client::Api;
use crate::api::extract::Extractor;

const REFRESH: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(8);
/// At most `BATCH` reads start in each `ROUND`.
const ROUND: Duration = Duration::from_millis(250);
const BATCH: usize = 12;
const CONCURRENCY: usize = 4;

/// Namespace and name.
type ClaimKey = (String, String);

#[derive(Debug, Default)]
pub(super) struct Claims(HashMap<ClaimKey, LastRead>);

#[derive(Debug)]
struct LastRead {
    /// From the last read that found the claim. A process keeps its devices whatever becomes of that object.
    gpus: Option<u32>,
    failed: bool,
    due: Instant,
}

impl Claims {
    pub fn gpus(&self, namespace: &str, name: &str) -> Option<u32> {
        self.0.get(&(namespace.into(), name.into()))?.gpus
    }
}

/// Forgets the claims that no pod needs, and returns those to read now: new ones first, from the most overdue pod on.
fn due(view: &mut View) -> Vec<ClaimKey> {
    let claims = view.pods.all().flat_map(|pod| {
        pod.claims.iter().map(|claim| (pod.deadline.sort_key(), (pod.namespace.to_string(), claim.name.clone())))
    });
    let mut needed: Vec<_> =
        claims.map(|(age, key)| (view.claims.0.get(&key).map(|read| read.due), age, key)).collect();
    let mut keys: HashSet<&ClaimKey> = HashSet::new();
    needed.sort_unstable();
    let now = Instant::now();
    let open = needed.iter().filter(|(due, _, key)| keys.insert(key) && due.is_none_or(|due| due <= now));
    let mut batch: Vec<ClaimKey> = open.map(|(_, _, key)| key.clone()).collect();
    view.claims.0.retain(|key, _| keys.contains(key));
    batch.truncate(BATCH);
    batch
}

/// Never returns. It becomes a source only with the first claim, so a cluster without any needs no permission.
pub(super) async fn follow(api: Api, view: SharedView, extractor: Extractor) {
    let mut source = None;
    loop {
        let batch = due(&mut view.lock());
        let read = |key: ClaimKey| async { (claims::read(&api, &key.0, &key.1).await, key) };
        let (mut answers, mut pause) = (futures::stream::iter(batch).map(read).buffer_unordered(CONCURRENCY), ROUND);
        while let Some((answer, key)) = answers.next().await {
            let mut view = view.lock();
            let source = *source.get_or_insert_with(|| {
                let source = view.sources.add(claims::NEWEST.within(None));
                view.sources.answered(source);
                source
            });
            let found = answer.as_ref().ok().and_then(Option::as_ref).map(|claim| extractor.claimed_gpus(claim));
            let gpus = found.or(view.claims.gpus(&key.0, &key.1));
            let due = Instant::now() + if gpus.is_some() { REFRESH } else { RETRY };
            view.claims.0.insert(key, LastRead { gpus, failed: answer.is_err(), due });
            if let Err(error) = answer {
                view.sources.failed(source, &error);
                pause += error.retry_after();
                break;
            }
        }
        drop(answers);
        if let Some(source) = source {
            let mut view = view.lock();
            if !view.claims.0.values().any(|read| read.failed) {
                view.sources.answered(source);
            }
        }
        tokio::time::sleep(pause).await;
    }
}
