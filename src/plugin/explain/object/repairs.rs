//! The next steps for an object: repair the root first, and remove one finalizer last.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::words::title;
use crate::api::precondition::Precondition;
use crate::diagnosis::facts::Finalizers;
use crate::diagnosis::objects::cause::ObjectCause;
use crate::diagnosis::objects::chain::{Finding, Link, Remnant};
use crate::diagnosis::objects::facts::ObjectFacts;
use crate::diagnosis::objects::finalizers::duty;
use crate::diagnosis::objects::kind::ObjectKind;
use crate::plugin::output::escape_json;
use crate::plugin::session::Session;
use crate::report::objects::backends::API_SERVICES;
use crate::report::objects::chain::Trace;
use crate::snapshot::Snapshot;

const MAX_COMMANDS: usize = 5;

/// In the order in which they are taken. The names are stable, for scripts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum RepairId {
    KeepData,
    Wait,
    RepairApiService,
    RepairConversionWebhook,
    RepairWebhook,
    ExplainPod,
    FreeBudget,
    StopPod,
    FinishCopy,
    MeetCondition,
    RepairDetach,
    ReleaseVolume,
    DrainNode,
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

pub(super) fn all(session: &Session, snapshot: &Snapshot, trace: &Trace, stuck: bool) -> Vec<Repair> {
    let (Trace { item, tree, disks }, object) = (trace, &*trace.item.object);
    let mut repairs = Repairs { session, is_excerpt: snapshot.is_excerpt(), steps: BTreeMap::new() };
    tree.children.iter().for_each(|link| repairs.follow(link, true));
    tree.roots().into_iter().for_each(|root| repairs.controllers(root));
    match &tree.finding {
        _ if object.deadline.is_none() => {}
        _ if object.kind == ObjectKind::Namespace => repairs.namespace(object, tree),
        // Its attachments hold it only if its controller waits for them.
        Finding::Object(node) if object.kind == ObjectKind::Node && item.cause == ObjectCause::FinalizerPending => {
            repairs.controllers(node)
        }
        _ => {}
    }
    if let Some(text) = disks.warning() {
        repairs.add(RepairId::KeepData, text, disks.retain().map(|arguments| session.kubectl.line("", &arguments)));
    }
    let last_resorts = tree.last_resorts();
    last_resorts.iter().for_each(|root| repairs.last_resort(root, &last_resorts));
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

    /// An object that is not being deleted waits for nothing, so the pods that use it have no cause to stop.
    fn follow(&mut self, link: &Link, is_waited_for: bool) {
        if is_waited_for || !matches!(link.finding, Finding::Pod { verdict: None, .. }) {
            self.repair(link);
        }
        let is_staying = matches!(&link.finding, Finding::Object(object) if !object.terminating);
        link.children.iter().for_each(|child| self.follow(child, is_waited_for && !is_staying));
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
                "These pods still hold it, and are not being deleted. Let them finish, or stop their workloads.",
                [kubectl.line(namespace, &["get", "pod", name, "-o", "wide"])],
            ),
            Finding::Budget { namespace, name } => self.add(
                RepairId::FreeBudget,
                format!(
                    "Disruption budget {name} refuses the drain. Have its owner add a replica, or relax the budget."
                ),
                [kubectl.line(namespace, &["describe", &format!("poddisruptionbudget/{name}")])],
            ),
            Finding::Copy { kind, namespace, name, .. } => self.add(
                RepairId::FinishCopy,
                format!("{kind} {name} still reads from this disk. Wait for it to finish, or delete {name} if it is not needed."),
                [kubectl.line(namespace, &["describe", &format!("{}/{name}", kind.to_lowercase())])],
            ),
            Finding::Condition { name, message, is_a_refusal: true } => self.add(
                RepairId::MeetCondition,
                format!("A controller holds the deletion on purpose. Do what its condition asks. {name}: {message}"),
                [],
            ),
            Finding::Residents { .. } => self.add(
                RepairId::DrainNode,
                "Drain the node before it goes. Otherwise Kubernetes forgets its pods while they still run.",
                [],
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
            let text = about_controller(&root.kind, finalizer);
            let about = format!("--field-selector=involvedObject.uid={}", root.uid);
            let namespace = if root.namespace.is_empty() { "default" } else { &root.namespace };
            let events = self.session.kubectl.line(namespace, &["get", "events", &about]);
            self.steps.entry((RepairId::RepairController, text)).or_insert(vec![events]);
        }
    }

    fn namespace(&mut self, namespace: &ObjectFacts, tree: &Link) {
        let (mut reported, mut seen) = (Vec::new(), BTreeSet::new());
        for link in &tree.children {
            match &link.finding {
                Finding::Condition { message, .. } => reported.push(&**message),
                Finding::Resource { finalizers, .. } => seen.extend(finalizers.keys().map(String::as_str)),
                Finding::Pod { verdict: Some(pod), .. } => {
                    seen.extend(pod.pod.finalizers.names().iter().map(String::as_str))
                }
                _ => {}
            }
        }
        for finalizer in reported.iter().flat_map(|message| finalizers_in(message)).filter(|name| !seen.contains(name))
        {
            self.add(RepairId::RepairController, about_controller("", finalizer), []);
        }
        if self.steps.keys().all(|(id, _)| matches!(id, RepairId::CheckWebhook | RepairId::SeeMore)) {
            let text = match reported.is_empty() {
                true => format!(
                    "No fault shows below it. Check the namespace controller in kube-controller-manager, and the owner of each of: {}.",
                    namespace.finalizers.names().join(", ")
                ),
                false => format!("Look at what the namespace controller reports: {}", reported.join(". ")),
            };
            self.add(RepairId::RepairController, text, []);
        }
        let text = "Do not remove the finalizer in the namespace's own spec: that orphans whatever is still in it.";
        self.add(RepairId::KeepNamespace, text, []);
    }

    /// A finalizer that says it protects something stays until `all` the others are gone, since it may mean one of them.
    fn last_resort(&mut self, root: &Remnant, all: &[&Remnant]) {
        let may_protect = |name: &String| {
            let has_others = all.iter().any(|other| !other.finalizers.contains(name));
            has_others && name.contains("protect") && duty(&root.kind, name).controller.is_none()
        };
        let precondition = Precondition { namespace: &root.namespace, name: &root.name, uid: &root.uid, version: None };
        for (index, finalizer) in
            root.finalizers.iter().enumerate().filter(|(_, name)| *name != Finalizers::ORPHAN && !may_protect(name))
        {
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

fn about_controller(kind: &str, finalizer: &str) -> String {
    match duty(kind, finalizer).controller {
        Some(controller) => format!("Check {controller}, which should remove {finalizer}."),
        None => {
            format!("Find the controller that owns {finalizer}, and repair or reinstall it so that it can clean up.")
        }
    }
}

/// The namespace controller writes `... has finalizers remaining: NAME in 2 resource instances, NAME in ...`.
fn finalizers_in(message: &str) -> impl Iterator<Item = &str> {
    let list = message.split_once("finalizers remaining: ").map_or("", |(_, list)| list);
    list.split(", ").filter_map(|entry| Some(entry.split_once(" in ")?.0))
}
