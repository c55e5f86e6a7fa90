//! References as the operator gives them. Each is half of a proof, so a slip must not pass for one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};

use super::RecoverFlags;
use crate::api::client::Api;
use crate::api::resource::Resource;
use crate::diagnosis::facts::Lookup;
use crate::plugin::selecting::node_name;
use crate::procedure::proof::Claim;
use crate::procedure::scope::Scope;

/// An unset variable in a script must not pass for a reference.
pub(super) fn parse(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let (nodes, reference) = split(text);
    match reference.len() {
        0 => Err("the reference is empty"),
        _ if nodes.is_empty() && text.starts_with('=') => Err("no node comes before the ="),
        _ if reference.starts_with('-') => Err("a reference does not start with -"),
        1025.. => Err("a reference is at most 1,024 bytes"),
        _ => Ok(text.into()),
    }
}

/// The nodes before an `=`, and the reference. A reference can hold an `=` of its own, or end in two.
fn split(text: &str) -> (Vec<String>, &str) {
    let named = text.split_once('=').filter(|(_, rest)| *rest != "=").and_then(|(nodes, reference)| {
        let names = nodes.split([',', ' ']).filter(|name| !name.is_empty()).map(node_name);
        Some((names.collect::<Result<Vec<_>, _>>().ok()?, reference.trim()))
    });
    named.unwrap_or((Vec::new(), text))
}

/// The nodes that `text` is for, and the reference. `unnamed` are those that it is for if it names none.
pub(super) async fn resolve(
    text: &str,
    nodes: &BTreeSet<&str>,
    unnamed: &[&str],
    api: &Api,
) -> anyhow::Result<(Vec<String>, String)> {
    // A mistyped or forgotten node must not turn the word for one machine into the word for another.
    let (mut named, reference) = split(text);
    if named.is_empty() {
        ensure!(
            !unnamed.is_empty(),
            "this recovery covers {nodes:?}: write {text:?} as NODE=REFERENCE or NODE,NODE=REFERENCE"
        );
        named.extend(unnamed.iter().map(|&name| name.to_owned()));
    }
    if let Some(node) = named.iter().find(|node| !nodes.contains(&***node)) {
        bail!("{text:?} is a reference for {node:?}, but this recovery covers {nodes:?}");
    }
    for name in reference.split(',').filter_map(|word| node_name(word).ok()).take(2) {
        let is_node =
            nodes.contains(&*name) || matches!(api.get(Resource::NODES, "", &name).await, Ok(Lookup::Found(())));
        ensure!(
            !is_node,
            "a node's name is no reference: give a ticket or operation ID, as in {}=TICKET-123",
            named[0]
        );
    }
    Ok((named, reference.into()))
}

pub(super) async fn from_flags(
    flags: &RecoverFlags,
    scope: &Scope,
    api: &Api,
) -> anyhow::Result<BTreeMap<(Claim, String), String>> {
    let (nodes, mut references) = (scope.nodes(), BTreeMap::new());
    let only = Vec::from_iter(nodes.iter().copied().filter(|_| nodes.len() == 1));
    for (claim, given) in
        [(Claim::Rebooted, &flags.rebooted), (Claim::Off, &flags.machine_off), (Claim::Inspected, &flags.inspected)]
    {
        for text in given {
            let (named, reference) = resolve(text, &nodes, &only, api).await?;
            references.extend(named.into_iter().map(|node| ((claim, node), reference.clone())));
        }
    }
    Ok(references)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_are_split_from_the_reference_as_people_type_them() {
        for (text, nodes, reference) in [
            ("OP-1", "", "OP-1"),
            ("a=OP=1", "a", "OP=1"),
            ("A, node/b = OP-1", "a b", "OP-1"),
            ("b3A==", "", "b3A=="),
            ("https://example.com/?id=1", "", "https://example.com/?id=1"),
        ] {
            let (named, rest) = split(text);
            assert_eq!((&*named.join(" "), rest), (nodes, reference));
        }
        assert!(
            ["", " ", "a=", "a,b= ", "=OP-1", "-node-2", &"X".repeat(1025)].iter().all(|text| parse(text).is_err())
        );
    }
}
