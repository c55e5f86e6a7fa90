//! The state that the plan decides on, from a fresh snapshot before every move.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Context;
use jiff::Timestamp;

use super::nodes::CLAIMABLE;
use super::seen::{Seen, SeenPod};
use super::witness::Witness;
use super::{all, findings, get, health, is_forbidden, jobs, nodes, reference, surroundings};
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::api::wire::objects::Managed;
use crate::diagnosis::cause::{Cause, node_cause};
use crate::diagnosis::diagnose;
use crate::diagnosis::facts::{Evidence, Finalizers, Lookup, Phase, Pod};
use crate::diagnosis::route::{Route, route};
use crate::procedure::history::Incident;
use crate::procedure::scope::{Member, Role, Scope};
use crate::procedure::world::{LiveNode, LivePod, World};
use crate::report::{Cluster, evidence};
use crate::snapshot::Snapshot;

pub(crate) use super::nodes::{FIELD_MANAGER, UNKNOWN_BOOT};

/// The names under which a kubelet writes: its own, or that of the program that it is built into.
const KUBELETS: [&str; 4] = ["kubelet", "k3s", "kubelite", "hyperkube"];

pub(crate) struct Observer {
    pub scope: Scope,
    /// Who will make changes. Without anyone, the reads that are too slow for advice are left out.
    operator: Option<String>,
    /// Selected pods that wait for a repair get the node's steps all the same.
    pub escalate: bool,
    pub taken_over: BTreeSet<(String, String)>,
    witness: Witness,
    pub seen: Seen,
}

/// `None` once no pod has the member's UID.
type MemberObject<'a> = (&'a Member, Option<Rc<model::Pod>>);

impl Observer {
    pub fn new(cluster: Cluster, scope: &Scope, operator: Option<&str>) -> anyhow::Result<Self> {
        let witness = Witness::find(cluster);
        operator.map_or(Ok(()), |_| witness.ensure_found())?;
        let operator = operator.map(Into::into);
        Ok(Self {
            scope: scope.clone(),
            operator,
            escalate: false,
            taken_over: BTreeSet::new(),
            witness,
            seen: Seen::default(),
        })
    }

    /// With `thorough` the costly evidence is read again too: the agent's reports, suspects, dependents and what a
    /// reboot would hit. Also returns what [`Self::seen`] is to be from now on.
    pub fn world(&self, cluster: Cluster, thorough: bool) -> anyhow::Result<(World, Seen)> {
        let mut seen = self.seen.clone();
        let (state, unseen) =
            cluster.snapshot.with_unseen(|| cluster.snapshot.once_read(|| self.state(cluster, thorough, &mut seen)));
        let (mut world, objects) = state.context("the pods and nodes have not been read yet")??;
        world.jobs = jobs::of(cluster, &world, &objects, self.operator.is_some());
        surroundings::read(cluster, &self.witness, &mut world, &mut seen, thorough)?;
        if self.operator.is_some() {
            count_claimable(cluster, &mut world, &mut seen)?;
            health::check(cluster, self.witness.agents(), &mut world, thorough);
        }
        Ok((world, Seen { unseen, ..seen }))
    }

    /// A cheap look during a wait: whether a pod or a node differs from `world`.
    pub fn has_changed(&self, cluster: Cluster, world: &World, pods: bool, nodes: bool) -> anyhow::Result<bool> {
        if pods {
            let now = self.pods(cluster.snapshot)?;
            let versions = now.iter().filter_map(|(_, pod)| Some(&pod.as_ref()?.metadata.resource_version));
            if !versions.eq(world.pods.iter().map(|pod| &pod.version)) {
                return Ok(true);
            }
        }
        let state = |node: &Lookup<LiveNode>| {
            node.map(|node| {
                let hold = (node.cordoned, node.is_tainted, node.marks.clone());
                (node.boot_id.clone(), node.ready, node.identity.clone(), node.note.clone(), hold)
            })
        };
        Ok(nodes && !self.nodes(cluster)?.values().map(state).eq(world.nodes.values().map(state)))
    }

    /// The world with only its pods and nodes, and the objects of its pods.
    fn state(&self, cluster: Cluster, thorough: bool, seen: &mut Seen) -> anyhow::Result<(World, Vec<Rc<model::Pod>>)> {
        let (members, nodes) = (self.pods(cluster.snapshot), self.nodes(cluster));
        let (members, nodes) = (members?, nodes?);
        for note in nodes.values().filter_map(|node| node.found()?.note.as_ref()) {
            note.traces.iter().filter(|(_, trace)| trace.seen).for_each(|(uid, _)| seen.recall(uid, &note.boot_id));
        }
        let (mut pods, mut objects) = (Vec::new(), Vec::new());
        for (member, object) in members {
            let Some(object) = object else {
                seen.pods.entry(member.id.uid.clone()).or_default().is_gone = true;
                continue;
            };
            // A note can be edited, so the pod is taken at its own word.
            let member = Member { id: reference(&object), role: member.role };
            if !member.id.node.is_empty() {
                seen.ask_agent(cluster, &self.witness, &member.id.node, &member.id.uid, thorough);
            }
            let known = seen.pods.entry(member.id.uid.clone()).or_default();
            if thorough {
                (known.repair, known.dependents) = (None, None);
            }
            let node = nodes.get(&member.id.node).unwrap_or(&Lookup::Unknown);
            pods.push(self.live_pod(cluster, member, &object, node, known)?);
            objects.push(object);
        }
        let world = World {
            scope: self.scope.clone(),
            operator: self.operator.clone().unwrap_or_default(),
            now: cluster.now,
            pods: pods.into_iter().collect(),
            nodes,
            escalate: self.escalate,
            taken_over: self.taken_over.clone(),
            ..World::default()
        };
        Ok((world, objects))
    }

    fn pods(&self, snapshot: &Snapshot) -> anyhow::Result<Vec<MemberObject<'_>>> {
        let is_gone = |member: &Member| self.seen.pods.get(&member.id.uid).is_some_and(|pod| pod.is_gone);
        let members = self.scope.members().into_iter().filter(|member| !is_gone(member));
        all(members.map(|member @ Member { id, .. }| {
            let object = get::<model::Pod>(snapshot, Resource::PODS, &id.namespace, &id.name)?;
            Ok((member, object.found().filter(|pod| pod.metadata.uid == id.uid).cloned()))
        }))
    }

    fn nodes(&self, cluster: Cluster) -> anyhow::Result<BTreeMap<String, Lookup<LiveNode>>> {
        // The finalizer steps work without the right to read nodes.
        let may_do_without = self.scope.resumed.is_empty() && self.scope.ghosts.is_empty();
        let node = |name: &str| match nodes::live(cluster, name) {
            Err(error) if is_forbidden(&error) && may_do_without => Ok((name.into(), Lookup::Unknown)),
            node => Ok((name.into(), node?)),
        };
        Ok(all(self.scope.nodes().into_iter().map(node))?.into_iter().collect())
    }

    fn live_pod(
        &self,
        cluster: Cluster,
        member: Member,
        object: &model::Pod,
        node: &Lookup<LiveNode>,
        known: &mut SeenPod,
    ) -> anyhow::Result<LivePod> {
        let pod = &cluster.pod(object).with_context(|| format!("{} is no longer being deleted", member.id))?;
        let facts = if *node == Lookup::Unknown { Lookup::Unknown } else { nodes::facts(cluster, &member.id.node) };
        let (node, observation) = (node.found(), known.observation.clone().unwrap_or_default());
        let evidence = Evidence {
            process_seen: observation.process(node.map(|node| &*node.boot_id)).is_some(),
            ..evidence::for_route(cluster, pod, facts)
        };
        let verdict = diagnose(pod, &evidence);
        let mut repair = None;
        let route = match route(pod, &evidence) {
            Route::Elsewhere(_) | Route::Doubt if self.escalate && member.role != Role::Neighbour => Route::Node,
            Route::Node
                if !self.escalate && node.is_some_and(|node| !node.is_down() && node.reboot_requested().is_none()) =>
            {
                repair = known.repair.get_or_insert_with(|| findings::repair(cluster, object, pod, &evidence)).clone();
                if repair.is_some() { Route::Elsewhere(verdict.cause) } else { Route::Node }
            }
            route => route,
        };
        let orphans = object.metadata.finalizers.iter().any(|name| name == Finalizers::ORPHAN);
        let dependents = orphans
            .then(|| known.dependents.get_or_insert_with(|| findings::dependents(cluster.snapshot, pod)).clone());
        known.reported = last_report(cluster.snapshot, object).or(known.reported);
        if !pod.phase.is_terminal() {
            let versions = [&pod.resource_version].into_iter().chain(node.map(|node| &node.version));
            known.unended_at = versions.max_by_key(|version| version.parse::<u64>().ok()).cloned();
        }
        let mut gpus = cluster.extractor.gpus_by_resource(&object.spec);
        gpus.extend((!pod.claims.is_empty()).then(|| (CLAIMABLE.into(), 1)));
        let is_unfinished =
            pod.phase == Phase::Pending || node_cause(pod, &evidence) == Some(Cause::SandboxTeardownFailed);
        Ok(LivePod {
            id: member.id,
            role: member.role,
            version: pod.resource_version.clone(),
            created: pod.created,
            reported: known.reported,
            attempt_uid: pod.workload.attempt_uid.clone(),
            route,
            repair,
            may_be_running: verdict.may_be_running,
            reads_running: pod.containers.any_running,
            is_observable: pod.has_a_plain_runtime() && !pod.can_leave_its_cgroup && !is_unfinished,
            observation,
            unanswered: known.unanswered.clone(),
            node_lock: pod.node_lock_holds(),
            finalizers: object.metadata.finalizers.clone(),
            has_no_dependents: dependents == Some(None),
            dependents: dependents.flatten().unwrap_or_default(),
            namespace_missing: evidence.namespace.is_missing(),
            volumes: shared_volumes(object),
            gpus,
            incident: incident(cluster, pod, verdict.cause, route != Route::Object, known),
        })
    }
}

fn shared_volumes(pod: &model::Pod) -> Vec<String> {
    let name = |volume: &model::Volume| {
        let model::VolumeSource { nfs, claim, csi, ephemeral, .. } = &volume.source;
        let is_shared = nfs.is_some() || csi.is_some() || ephemeral.is_some();
        claim.as_ref().map(|claim| claim.name.clone()).or(is_shared.then(|| volume.name.clone()))
    };
    pod.spec.volumes.iter().filter_map(name).collect()
}

fn incident(cluster: Cluster, pod: &Pod, cause: Cause, holds_gpus: bool, known: &mut SeenPod) -> Incident {
    let count = || cluster.snapshot.with_unseen(|| Evidence::claims_of(pod, &cluster).gpus(pod)).0;
    let workload = (!pod.workload.name.is_empty())
        .then(|| format!("{}/{}", pod.workload.kind, pod.workload.name.trim_start_matches('/')));
    let deadline = Some(pod.deadline.sort_key()).filter(|_| !pod.deadline.is_invalid());
    let incident = Incident {
        deadline,
        cause: cause.to_string(),
        workloads: workload.into_iter().collect(),
        gpus: if holds_gpus { *known.gpus.get_or_insert_with(count) } else { 0 },
        gpu_seconds: 0,
    };
    incident.carried(deadline.unwrap_or(cluster.now), cluster.now)
}

/// When a kubelet last wrote to this pod, by the API server's record. Without one, when it started the pod.
fn last_report(snapshot: &Snapshot, pod: &model::Pod) -> Option<Timestamp> {
    let managed = snapshot.try_get::<Managed>(Resource::PODS, &pod.metadata.namespace, &pod.metadata.name).ok()??;
    let of_kubelet = managed
        .metadata
        .writes
        .iter()
        .filter(|write| KUBELETS.contains(&&*write.manager) && write.subresource == "status");
    of_kubelet.filter_map(|write| write.time.timestamp()).max().or(pod.status.started.timestamp())
}

/// Once before the note is written, and then whenever the node's health is at stake.
fn count_claimable(cluster: Cluster, world: &mut World, seen: &mut Seen) -> anyhow::Result<()> {
    let is_due = |node: &&LiveNode| {
        let mut pods = world.pods_on(node.name()).peekable();
        let is_awaited = (pods.peek().is_none() || node.shows_a_reboot())
            && node.note.as_ref().is_some_and(|note| note.devices.contains_key(CLAIMABLE));
        is_awaited || pods.any(|pod| pod.gpus.contains_key(CLAIMABLE)) && !seen.claimable.contains_key(node.name())
    };
    let count = |node: &LiveNode| Ok((node.name().to_owned(), nodes::claimable(cluster, node.name())?));
    let counted = all(world.found_nodes().filter(is_due).map(count))?;
    seen.claimable.extend(counted);
    for (name, supply) in &seen.claimable {
        if let Some(Lookup::Found(node)) = world.nodes.get_mut(name) {
            node.gpus.extend(supply.map(|supply| (CLAIMABLE.into(), supply)));
        }
    }
    Ok(())
}
