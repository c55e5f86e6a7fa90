//! The next steps for an object: repair the root first, and remove one finalizer last.

use std::collections::BTreeMap;

use serde::Serialize;

use super::words::title;
use crate::api::precondition::Precondition;
use crate::diagnosis::facts::Finalizers;
use crate::diagnosis::objects::chain::{Finding, Link, Remnant};
use crate::diagnosis::objects::facts::ObjectFacts;
use crate::diagnosis::objects::finalizers::duty;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::plugin::output::escape_json;
use crate::plugin::session::Session;
use crate::report::objects::backends::API_SERVICES;
use crate::snapshot::Snapshot;

const MAX_COMMANDS: usize = 5;

/// In the order in which they are taken. The names are stable, for scripts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum RepairId {
    Wait,
    RepairApiService,
    RepairConversionWebhook,
    RepairWebhook,
    ExplainPod,
    StopPod,
    RepairDetach,
    ReleaseVolume,
    RepairController,
    CheckWebhook,
    SeeMore,
    DeleteApiService,
    RemoveFinalizer,
    KeepNamespace,
}

#[derive(Debug, Serialize)]
pub(super) struct Repair {
    id: RepairId,
    pub text: String,
    pub commands: Vec<String>,
}

/// Steps that read alike are one step, with the commands of all.
struct Repairs<'a> {
    session: &'a Session,
    is_excerpt: bool,
    steps: BTreeMap<(RepairId, String), Vec<String>>,
}

pub(super) fn all(
    session: &Session,
    snapshot: &Snapshot,
    object: &ObjectFacts,
    stuck: bool,
    tree: &Link,
) -> Vec<Repair> {
    let mut repairs = Repairs { session, is_excerpt: snapshot.is_excerpt(), steps: BTreeMap::new() };
    for (_, link) in tree.walk().into_iter().skip(1) {
        repairs.repair(link);
    }
    tree.roots().into_iter().for_each(|root| repairs.controllers(root));
    if object.kind == ObjectKind::Namespace && object.deadline.is_some() {
        repairs.namespace(object);
    }
    tree.last_resorts().into_iter().for_each(|root| repairs.last_resort(root));
    if object.deadline.is_some() && !stuck {
        repairs.add(RepairId::Wait, "It is not past the threshold yet, and may still go by itself.", []);
    }
    repairs.steps.into_iter().map(|((id, text), commands)| Repair { id, text, commands }).collect()
}

impl Repairs<'_> {
    fn add(&mut self, id: RepairId, text: impl Into<String>, commands: impl IntoIterator<Item = String>) {
        let known = self.steps.entry((id, text.into())).or_default();
        for command in commands {
            if known.len() < MAX_COMMANDS && !known.contains(&command) {
                known.push(command);
            }
        }
    }

    fn repair(&mut self, link: &Link) {
        let (session, kubectl) = (self.session, &self.session.kubectl);
        let backend = link.children.iter().filter_map(|child| match &child.finding {
            Finding::Service { namespace, .. } => {
                Some(kubectl.line(namespace, &["get", "services,endpointslices,pods"]))
            }
            _ => None,
        });
        let look = |resource: &str, name: &str| backend.chain([kubectl.line("", &["describe", resource, name])]);
        match &link.finding {
            Finding::ApiService { name, uid, .. } => {
                let text =
                    format!("Bring back the server behind APIService {name}. No namespace can go until it answers.");
                self.add(RepairId::RepairApiService, text, look("apiservice", name));
                if let Some(uid) = uid {
                    let text = format!(
                        "Only if that server was uninstalled for good, delete APIService {name}. Whatever it stored is not cleaned up."
                    );
                    let precondition = Precondition { namespace: "", name, uid, version: None };
                    self.add(
                        RepairId::DeleteApiService,
                        text,
                        [kubectl.delete_at(&API_SERVICES.object_path("", name), precondition, false)],
                    );
                }
            }
            Finding::ConversionWebhook { resource, .. } => {
                let text = format!(
                    "Bring back the conversion webhook of {resource}. Its objects cannot be deleted without it."
                );
                self.add(RepairId::RepairConversionWebhook, text, look("customresourcedefinition", resource));
            }
            Finding::Webhook { name, configuration, mutating, certain, .. } => {
                let kind = if *mutating { "mutatingwebhookconfiguration" } else { "validatingwebhookconfiguration" };
                let (id, text) = match certain {
                    true => (
                        RepairId::RepairWebhook,
                        format!("Bring back webhook {name}, or have its owner exempt these objects or remove it."),
                    ),
                    false => (RepairId::CheckWebhook, format!("Check that webhook {name} answers.")),
                };
                self.add(id, text, look(kind, configuration));
            }
            Finding::Pod { namespace, name, verdict: Some(_), .. } => self.add(
                RepairId::ExplainPod,
                "Resolve the terminating pods, each by its own steps. Then run this again.",
                [session.plugin_line(namespace, &["explain".into(), name.clone()])],
            ),
            Finding::Pod { namespace, name, verdict: None, .. } => self.add(
                RepairId::StopPod,
                "Some pods that hold it are not being deleted. Let them finish and go, or have their owners stop them.",
                [kubectl.line(namespace, &["get", "pod", name, "-o", "wide"])],
            ),
            Finding::DetachError { driver, .. } => {
                let text = format!(
                    "Clear the detach error: read the log of {driver}'s attacher, and look at the disk at the provider."
                );
                self.add(RepairId::RepairDetach, text, []);
            }
            Finding::Object(claim) if claim.kind == "PersistentVolumeClaim" && !claim.terminating => self.add(
                RepairId::ReleaseVolume,
                "A volume stays for as long as its claim does. Ask the claim's owner whether its data is still needed.",
                [kubectl.line(&claim.namespace, &["describe", "pvc", &claim.name])],
            ),
            Finding::Unseen { .. } => {
                self.add(
                    RepairId::SeeMore,
                    "More may hold it than is shown. Run this again with access to what could not be seen.",
                    [],
                );
            }
            _ => {}
        }
    }

    fn controllers(&mut self, root: &Remnant) {
        for finalizer in &root.finalizers {
            let text = match duty(&root.kind, finalizer).controller {
                Some(controller) => format!("Check {controller}, which should remove {finalizer}."),
                None => format!(
                    "Find the controller that owns {finalizer}, and repair or reinstall it so that it can clean up."
                ),
            };
            let about = format!("--field-selector=involvedObject.uid={}", root.uid);
            let namespace = if root.namespace.is_empty() { "default" } else { &root.namespace };
            let events = self.session.kubectl.line(namespace, &["get", "events", &about]);
            self.steps.entry((RepairId::RepairController, text)).or_insert(vec![events]);
        }
    }

    fn namespace(&mut self, namespace: &ObjectFacts) {
        if self.steps.keys().all(|(id, _)| matches!(id, RepairId::CheckWebhook | RepairId::SeeMore)) {
            let text = format!(
                "No fault shows below it. Check the namespace controller in kube-controller-manager, and the owner of each of: {}.",
                namespace.finalizers.names().join(", ")
            );
            self.add(RepairId::RepairController, text, []);
        }
        let text = "Leave the namespace's own spec alone: forcing it out orphans whatever is still in it.";
        self.add(RepairId::KeepNamespace, text, []);
    }

    fn last_resort(&mut self, root: &Remnant) {
        let precondition = Precondition { namespace: &root.namespace, name: &root.name, uid: &root.uid, version: None };
        for (index, finalizer) in root.finalizers.iter().enumerate().filter(|(_, name)| *name != Finalizers::ORPHAN) {
            let text = format!(
                "As a last resort, if its controller is gone for good, remove {finalizer} from {}. That orphans {}.",
                title(root),
                duty(&root.kind, finalizer).orphans
            );
            let patch = escape_json(&precondition.finalizer_removal(index, finalizer).to_string());
            // One word, since some kinds allow a name that reads as a flag.
            let target = format!("{}/{}", root.resource, root.name);
            let command =
                self.session.kubectl.line(precondition.namespace, &["patch", &target, "--type=json", "-p", &patch]);
            self.add(RepairId::RemoveFinalizer, text, [command]);
        }
        if self.is_excerpt {
            let text = "The files show only what was saved. Run this on the cluster before removing a finalizer.";
            self.add(RepairId::SeeMore, text, []);
        }
    }
}
