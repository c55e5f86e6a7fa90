//! ResourceClaims, from a cluster or from files.

use std::collections::{BTreeSet, HashMap};

use super::evidence::each;
use super::reader::Reader;
use crate::api::claims;
use crate::api::extract::Extractor;
use crate::api::wire::model;
use crate::diagnosis::facts::Lookup;

/// `None`, with a note, if the claim cannot be read.
pub(crate) async fn read(reader: &Reader, namespace: &str, name: &str) -> Option<model::ResourceClaim> {
    let problem = match reader.api() {
        _ if name.is_empty() => "a pod's status does not name its claim".into(),
        Some(api) => match claims::read(api, namespace, name).await {
            Ok(Some(claim)) => return Some(claim),
            Ok(None) => format!("{name} does not exist"),
            Err(error) if error.code() == Some(403) => "forbidden; grant get on resourceclaims".into(),
            Err(error) => error.to_string(),
        },
        None => match reader.get(claims::NEWEST, namespace, name).await {
            Lookup::Found(claim) => return Some(claim),
            Lookup::Missing => format!("{name} is not in the files"),
            Lookup::Unknown => return None,
        },
    };
    reader.note_unseen(format!("resourceclaims: {problem}"));
    None
}

/// By namespace and name, for those that can be read.
pub(super) async fn gpus<'a>(
    reader: &Reader,
    extractor: &Extractor,
    claims: impl Iterator<Item = (&'a str, &'a str)>,
) -> HashMap<(&'a str, &'a str), u32> {
    let count =
        async |claim: (&'a str, &'a str)| Some((claim, extractor.claimed_gpus(&read(reader, claim.0, claim.1).await?)));
    let counts: Vec<_> = each(claims.collect::<BTreeSet<_>>(), count).await;
    counts.into_iter().flatten().collect()
}
