//! The state that the plan decides on, from a fresh snapshot before every move.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::Context;
use jiff::Timestamp;

use super::nodes::CLAIMABLE;
use super::{agents, all, get, health, is_forbidden, jobs, nodes, reference};
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::api::wire::objects::Managed;
use crate::diagnosis::diagnose;
use crate::diagnosis::facts::Lookup;
use crate::diagnosis::route::{Route, route};
use crate::procedure::note::PodRef;
use crate::procedure::observation::Observation;
use crate::procedure::scope::{Member, Role, Scope};
use crate::procedure::world::{LiveNode, LivePod, Supply, World};
use crate::report::agent::Agents;
use crate::report::{Cluster, evidence};
use crate::snapshot::Snapshot;

pub(crate) use super::nodes::{FIELD_MANAGER, UNKNOWN_BOOT};

pub(crate) struct Observer {
    pub scope: Scope,
    /// Who will make changes. Without anyone, the reads that are too slow for advice are left out.
    operator: Option<String>,
    /// Selected pods that wait for a repair get the node's steps all the same.
    pub escalate: bool,
    agents: Option<Agents>,
    pub seen: Seen,
}

/// What earlier snapshots have shown that a later one may not.
#[derive(Clone, Default)]
pub(crate) struct Seen {
    /// Why the agent gave no report, by node.
    pub unreported: BTreeMap<String, String>,
    /// What could not be read of the latest.
    pub unseen: Vec<String>,
    /// By UID, as are the next two.
    gone: BTreeSet<String>,
    observations: HashMap<String, Observation>,
    /// When a kubelet last wrote the pod's status.
    reported: HashMap<String, Timestamp>,
    /// By node.
    claimable: HashMap<String, Option<Supply>>,
}

/// `None` once no pod has the member's UID.
type MemberObject<'a> = (&'a Member, Option<Rc<model::Pod>>);

impl Observer {
    pub fn new(cluster: Cluster, scope: &Scope, operator: Option<&str>) -> anyhow::Result<Self> {
        let agents = match agents(cluster) {
            Err(error) if operator.is_some() => return Err(error),
            found => found.unwrap_or_default(),
        };
        let operator = operator.map(Into::into);
        Ok(Self { scope: scope.clone(), operator, escalate: false, agents, seen: Seen::default() })
    }

    pub fn has_agents(&self) -> bool {
        self.agents.is_some()
    }

    /// The agent is asked about every pod with `ask_all`, and otherwise only where it last saw nothing.
    /// Also returns what [`Self::seen`] is to be from now on.
    pub fn world(&self, cluster: Cluster, ask_all: bool) -> anyhow::Result<(World, Seen)> {
        let mut seen = self.seen.clone();
        let (state, unseen) =
            cluster.snapshot.with_unseen(|| cluster.snapshot.once_read(|| self.state(cluster, ask_all, &mut seen)));
        let (mut world, objects) = state.context("the pods and nodes have not been read yet")??;
        world.jobs = jobs::of(cluster, &world, &objects, self.operator.is_some());
        if self.operator.is_some() {
            count_claimable(cluster, &mut world, &mut seen)?;
            health::check(cluster, self.agents.as_ref(), &mut world);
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
            node.map(|node| (node.boot_id.clone(), node.ready, node.identity.clone(), node.note.clone()))
        };
        Ok(nodes && !self.nodes(cluster)?.values().map(state).eq(world.nodes.values().map(state)))
    }

    /// The world without its jobs and its health checks, and the objects of its pods.
    fn state(&self, cluster: Cluster, ask_all: bool, seen: &mut Seen) -> anyhow::Result<(World, Vec<Rc<model::Pod>>)> {
        let (members, nodes) = (self.pods(cluster.snapshot), self.nodes(cluster));
        let (members, nodes) = (members?, nodes?);
        let (mut pods, mut objects) = (Vec::new(), Vec::new());
        for (member, object) in members {
            let Some(object) = object else {
                seen.gone.insert(member.id.uid.clone());
                continue;
            };
            // A note can be edited, so the pod is taken at its own word.
            let member = Member { id: reference(&object), role: member.role };
            seen.reported.extend(last_report(cluster.snapshot, &member.id).map(|time| (member.id.uid.clone(), time)));
            self.ask_agent(cluster, &member.id, ask_all, seen);
            let has_node = nodes.get(&member.id.node).is_some_and(|node| *node != Lookup::Unknown);
            pods.push(self.live_pod(cluster, member, &object, has_node, seen)?);
            objects.push(object);
        }
        let (scope, operator) = (self.scope.clone(), self.operator.clone().unwrap_or_default());
        Ok((
            World { scope, operator, now: cluster.now, pods: pods.into_iter().collect(), nodes, jobs: Vec::new() },
            objects,
        ))
    }

    fn pods(&self, snapshot: &Snapshot) -> anyhow::Result<Vec<MemberObject<'_>>> {
        let members = self.scope.members().into_iter().filter(|member| !self.seen.gone.contains(&member.id.uid));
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

    fn ask_agent(&self, cluster: Cluster, pod: &PodRef, ask_all: bool, seen: &mut Seen) {
        let Some(agents) = self.agents.as_ref().filter(|_| !pod.node.is_empty()) else { return };
        let before = seen.observations.remove(&pod.uid).unwrap_or_default();
        let is_due = ask_all || matches!(before, Observation::Nothing { .. });
        let now = match is_due.then(|| agents.report(cluster.snapshot, &pod.node, &pod.uid)) {
            Some(Ok((report, asked_at))) => before.followed_by(Some(&report), asked_at.unwrap_or(cluster.now)),
            Some(Err(why)) => {
                seen.unreported.insert(pod.node.clone(), why.to_string());
                before.followed_by(None, cluster.now)
            }
            None => before.followed_by(None, cluster.now),
        };
        seen.observations.insert(pod.uid.clone(), now);
    }

    fn live_pod(
        &self,
        cluster: Cluster,
        member: Member,
        object: &model::Pod,
        has_node: bool,
        seen: &Seen,
    ) -> anyhow::Result<LivePod> {
        let pod =
            &cluster.extractor.pod(object).with_context(|| format!("{} is no longer being deleted", member.id))?;
        let node = if has_node { nodes::facts(cluster, &member.id.node) } else { Lookup::Unknown };
        let mut evidence = evidence::for_route(cluster, pod, node);
        if cluster.snapshot.is_excerpt() && evidence.latest_kill_failure == Lookup::Unknown {
            evidence.latest_kill_failure = Lookup::Missing;
        }
        let mut gpus = cluster.extractor.gpus_by_resource(&object.spec);
        gpus.extend((!pod.claims.is_empty()).then(|| (CLAIMABLE.into(), 1)));
        let volumes = object.spec.volumes.iter().filter_map(|volume| {
            let model::VolumeSource { nfs, claim, csi, ephemeral, .. } = &volume.source;
            let is_shared = nfs.is_some() || csi.is_some() || ephemeral.is_some();
            claim.as_ref().map(|claim| claim.name.clone()).or(is_shared.then(|| volume.name.clone()))
        });
        Ok(LivePod {
            id: member.id,
            role: member.role,
            version: pod.resource_version.clone(),
            created: pod.created,
            reported: seen.reported.get(&pod.uid).copied(),
            attempt_uid: pod.workload.attempt_uid.clone(),
            route: match route(pod, &evidence) {
                Route::Elsewhere(_) | Route::Doubt if self.escalate && member.role != Role::Neighbour => Route::Node,
                route => route,
            },
            may_be_running: diagnose(pod, &evidence).may_be_running,
            reads_running: pod.containers.any_running,
            stays_in_cgroup: pod.stays_in_its_cgroup(),
            observation: seen.observations.get(&pod.uid).cloned().unwrap_or_default(),
            node_lock: pod.node_lock_holds(),
            finalizers: object.metadata.finalizers.clone(),
            namespace_missing: evidence.namespace.is_missing(),
            volumes: volumes.collect(),
            gpus,
        })
    }
}

/// When a kubelet last wrote to this pod, by the API server's record.
fn last_report(snapshot: &Snapshot, pod: &PodRef) -> Option<Timestamp> {
    let managed = snapshot.try_get::<Managed>(Resource::PODS, &pod.namespace, &pod.name).ok()??;
    let of_kubelet = managed.metadata.writes.iter().filter(|write| write.manager == "kubelet");
    of_kubelet.filter_map(|write| write.time.timestamp()).max()
}

/// Once before the note is written, and then whenever the node's health is at stake.
fn count_claimable(cluster: Cluster, world: &mut World, seen: &mut Seen) -> anyhow::Result<()> {
    let is_due = |node: &&LiveNode| {
        let mut pods = world.pods_on(node.name()).peekable();
        let is_awaited =
            pods.peek().is_none() && node.note.as_ref().is_some_and(|note| note.devices.contains_key(CLAIMABLE));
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
