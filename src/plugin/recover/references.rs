//! The provider's word as the operator gives it. It is half of every proof, so a slip must not pass for it.

use anyhow::{bail, ensure};

use super::RecoverFlags;
use super::scope::Scope;
use crate::api::client::Api;
use crate::api::resource::{Resource, is_object_name};
use crate::diagnosis::facts::Lookup;
use crate::procedure::action::Step;
use crate::procedure::world::Progress;

pub(super) const NOT_A_NODE: &str = "a node's name is no reference: give the provider's ticket or operation ID";

/// An unset variable in a script must not pass for the provider's word.
pub(super) fn parse(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    match text.len() {
        _ if text.is_empty() || text.ends_with('=') && !text.ends_with("==") => {
            Err("the provider's reference is empty")
        }
        1025.. => Err("a reference is at most 1,024 bytes"),
        _ => Ok(text.into()),
    }
}

pub(super) async fn from_flags(flags: &RecoverFlags, scope: &Scope, api: &Api) -> anyhow::Result<Progress> {
    let mut progress = Progress { rebooted_by_hand: flags.by_hand.contains(&Step::Reboot), ..Progress::default() };
    let nodes = scope.nodes();
    for (given, words) in [(&flags.rebooted, &mut progress.rebooted), (&flags.machine_off, &mut progress.off)] {
        for text in given {
            // A mistyped or forgotten node must not turn the word for one machine into the word for another.
            let named = text.split_once('=').map(|(node, reference)| (node.trim().to_lowercase(), reference.trim()));
            let (node, reference) = match named.filter(|(node, _)| is_object_name(node)) {
                Some(named) => named,
                None if nodes.len() > 1 => bail!("this recovery covers {nodes:?}: write {text:?} as NODE=REFERENCE"),
                None => (scope.named.node.clone(), &**text),
            };
            ensure!(nodes.contains(&*node), "{text:?} is a reference for {node:?}, but this recovery covers {nodes:?}");

            let name = reference.to_lowercase().trim_start_matches("node/").to_owned();
            let is_node = nodes.contains(&*name)
                || is_object_name(&name) && matches!(api.get(Resource::NODES, "", &name).await, Ok(Lookup::Found(())));
            ensure!(!is_node, "{NOT_A_NODE}, as in {node}=TICKET-123");
            words.insert(node, reference.into());
        }
    }
    Ok(progress)
}
