//! Reads the state that the plan decides on, afresh before every move.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::batches::Batches;
use super::nodes::{CLAIMABLE, LEASE_NAMESPACE, LEASES};
use super::{Vantage, has_status, health, jobs, nodes};
use crate::api::resource::Resource;
use crate::api::wire::{Raw, model};
use crate::diagnosis::diagnose;
use crate::diagnosis::facts::{self, Evidence, Lookup, Pod, Ready};
use crate::diagnosis::route::{Route, route};
use crate::procedure::note::PodRef;
use crate::procedure::observation::Observation;
use crate::procedure::provider::Instance;
use crate::procedure::scope::{Member, Role, Scope};
use crate::procedure::world::{LiveNode, LivePod, Supply, World};
use crate::survey::agent::Agents;
use crate::survey::evidence::{self, each};

pub(crate) use super::nodes::FIELD_MANAGER;

/// The boot ID of a Node that files do not hold. It is taken to exist, so that its steps can be shown.
pub(crate) const UNKNOWN_BOOT: &str = "unknown";

pub(crate) struct Observer<'a> {
    vantage: Vantage<'a>,
    pub scope: Scope,
    operator: String,
    /// Selected pods that wait for a repair get the node's steps all the same.
    pub escalate: bool,
    to_act: bool,
    /// Why the agent gave no report, by node.
    pub unreported: BTreeMap<String, String>,
    agents: Option<Agents>,
    batches: Batches,
    gone: BTreeSet<String>,
    observations: HashMap<String, Observation>,
    /// By UID, when a kubelet last wrote the pod's status.
    reported: HashMap<String, Timestamp>,
    claimable: HashMap<String, Option<Supply>>,
}

pub(super) type NodeFacts = HashMap<String, Lookup<Arc<facts::Node>>>;

impl<'a> Observer<'a> {
    /// `acting` is the operator, if changes will follow. It then also makes the reads that are too slow for advice.
    pub async fn new(vantage: Vantage<'a>, scope: Scope, acting: Option<&str>) -> anyhow::Result<Self> {
        let agents = match vantage.agents().await {
            Err(error) if acting.is_some() => return Err(error),
            found => found.unwrap_or_default(),
        };
        let (operator, to_act) = (acting.unwrap_or_default().into(), acting.is_some());
        let (escalate, unreported, batches, gone, observations, reported, claimable) = Default::default();
        Ok(Self {
            vantage,
            scope,
            operator,
            escalate,
            to_act,
            unreported,
            agents,
            batches,
            gone,
            observations,
            reported,
            claimable,
        })
    }

    pub fn has_agents(&self) -> bool {
        self.agents.is_some()
    }

    /// The agent is asked about every pod with `ask_all`, and otherwise only where it last saw nothing.
    pub async fn world(&mut self, ask_all: bool) -> anyhow::Result<World> {
        let (members, objects): (Vec<Member>, Vec<model::Pod>) = self.read_pods().await?.into_iter().unzip();
        let facts = |object: &model::Pod| {
            let pod = self.vantage.extractor.pod(object);
            pod.with_context(|| format!("{} is no longer being deleted", super::reference(object)))
        };
        let pods: Vec<Pod> = objects.iter().map(facts).collect::<anyhow::Result<_>>()?;
        let (nodes, node_facts) = self.read_nodes().await?;
        let evidence = evidence::for_routes(self.vantage.reader, &pods, &node_facts).await;
        self.ask_agents(&members, ask_all).await;

        let all = members.iter().zip(&objects).zip(pods.iter().zip(evidence));
        let pods =
            all.map(|((member, object), (pod, evidence))| self.live_pod(member, object, pod, evidence)).collect();
        let (scope, operator) = (self.scope.clone(), self.operator.clone());
        let mut world = World { scope, operator, now: self.vantage.now(), pods, nodes, jobs: Vec::new() };
        world.jobs = jobs::of(self.vantage, &world, &objects, self.to_act).await;
        if self.to_act {
            self.count_claimable(&mut world).await?;
            health::check(self.vantage, self.agents.as_ref(), &mut world, &node_facts).await;
        }
        Ok(world)
    }

    /// A cheap look during a wait: whether a pod or a node differs from `world`.
    pub async fn has_changed(&mut self, world: &World, pods: bool, nodes: bool) -> anyhow::Result<bool> {
        if pods {
            let now = self.read_pods().await?;
            if !now.iter().map(|(_, pod)| &pod.metadata.resource_version).eq(world.pods.iter().map(|pod| &pod.version))
            {
                return Ok(true);
            }
        }
        let state = |node: &Lookup<LiveNode>| {
            node.map(|node| (node.boot_id.clone(), node.ready, node.identity.clone(), node.note.clone()))
        };
        Ok(nodes && !self.read_nodes().await?.0.values().map(state).eq(world.nodes.values().map(state)))
    }

    /// Those that still exist under their UID.
    async fn read_pods(&mut self) -> anyhow::Result<Vec<(Member, model::Pod)>> {
        let members =
            Vec::from_iter(self.scope.members().into_iter().filter(|member| !self.gone.contains(&member.id.uid)));
        let mut names: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        members.iter().for_each(|Member { id, .. }| _ = names.entry(&id.namespace).or_default().insert(&id.name));
        let mut read = BTreeMap::new();
        for (namespace, names) in names {
            read.insert(namespace, self.batches.read(self.vantage, Resource::PODS, namespace, &names).await?);
        }
        let mut pods = Vec::new();
        for member @ Member { id, .. } in members {
            let object = read[&*id.namespace][&id.name].found();
            self.reported.extend(object.and_then(nodes::last_report).map(|time| (id.uid.clone(), time)));
            let object = object.map(|object| Raw::Parsed(object).decode::<model::Pod>());
            match object.transpose().with_context(|| format!("cannot read pod {id}"))? {
                // A note can be edited, so the pod is taken at its own word.
                Some(pod) if pod.metadata.uid == id.uid => {
                    pods.push((Member { id: super::reference(&pod), ..*member }, pod))
                }
                _ => _ = self.gone.insert(id.uid.clone()),
            }
        }
        Ok(pods)
    }

    async fn read_nodes(&self) -> anyhow::Result<(BTreeMap<String, Lookup<LiveNode>>, NodeFacts)> {
        let names = self.scope.nodes();
        let objects = match self.batches.read(self.vantage, Resource::NODES, "", &names).await {
            // The finalizer steps work without the right to read nodes.
            Err(error) if has_status(&error, 403) && self.scope.resumed.is_empty() && self.scope.ghosts.is_empty() => {
                names.iter().map(|&name| (name.to_owned(), Lookup::<Value>::Unknown)).collect()
            }
            read => read?,
        };
        let (mut live, mut facts) = (BTreeMap::new(), NodeFacts::new());
        for (name, object) in objects {
            let decoded = match object {
                Lookup::Found(object) => Lookup::Found(nodes::decode(self.vantage, &name, &object)?),
                Lookup::Unknown if !self.vantage.is_live() => {
                    let instance = Instance { node: name.clone(), ..Instance::default() };
                    Lookup::Found((
                        LiveNode { instance, boot_id: UNKNOWN_BOOT.into(), ..LiveNode::default() },
                        facts::Node::default(),
                    ))
                }
                other => other.map(|_| Default::default()),
            };
            facts.insert(name.clone(), decoded.map(|(_, facts)| Arc::new(facts.clone())));
            live.insert(name, decoded.map(|(node, _)| node.clone()));
        }
        self.read_leases(&mut live).await;
        Ok((live, facts))
    }

    async fn read_leases(&self, live: &mut BTreeMap<String, Lookup<LiveNode>>) {
        let silent =
            live.iter().filter(|(_, node)| node.found().is_some_and(|node| node.ready == Some(Ready::Unknown)));
        let names = silent.map(|(name, _)| &**name).collect();
        let leases = self.batches.read(self.vantage, LEASES, LEASE_NAMESPACE, &names).await.unwrap_or_default();
        let skew = self.vantage.reader.api().and_then(|api| api.contact().clock_skew_seconds).unwrap_or(0.0);
        let now = self.vantage.now() - SignedDuration::from_secs(skew as i64);
        for (name, lease) in leases {
            if let Some(Lookup::Found(node)) = live.get_mut(&name) {
                node.lease_is_fresh = nodes::is_fresh(&lease, now).or((!self.vantage.is_live()).then_some(false));
            }
        }
    }

    async fn ask_agents(&mut self, members: &[Member], all: bool) {
        let Some((agents, api)) = self.agents.as_ref().zip(self.vantage.reader.api()) else { return };
        let ask = async |Member { id, .. }: &Member| {
            let is_due = all || matches!(self.observations.get(&id.uid), Some(Observation::Nothing { .. }));
            let asked_at = self.vantage.now();
            (id.clone(), asked_at, if is_due { Some(agents.report(api, &id.node, &id.uid).await) } else { None })
        };
        let answers: Vec<(PodRef, _, _)> = each(members.iter().filter(|member| !member.id.node.is_empty()), ask).await;
        for (id, asked_at, answer) in answers {
            let report =
                answer.and_then(|answer| answer.map_err(|why| self.unreported.insert(id.node, why.to_string())).ok());
            let before = self.observations.remove(&id.uid).unwrap_or_default();
            self.observations.insert(id.uid, before.followed_by(report.as_ref(), asked_at));
        }
    }

    fn live_pod(&self, member: &Member, object: &model::Pod, pod: &Pod, mut evidence: Evidence) -> LivePod {
        if !self.vantage.is_live() && evidence.latest_kill_failure == Lookup::Unknown {
            evidence.latest_kill_failure = Lookup::Missing;
        }
        let mut gpus = self.vantage.extractor.gpus_by_resource(&object.spec);
        gpus.extend((!pod.claims.is_empty()).then(|| (CLAIMABLE.into(), 1)));
        let volumes = object.spec.volumes.iter().filter_map(|volume| {
            let model::VolumeSource { nfs, claim, csi, ephemeral, .. } = &volume.source;
            let is_shared = nfs.is_some() || csi.is_some() || ephemeral.is_some();
            claim.as_ref().map(|claim| claim.name.clone()).or(is_shared.then(|| volume.name.clone()))
        });
        LivePod {
            id: member.id.clone(),
            role: member.role,
            version: pod.resource_version.clone(),
            created: pod.created,
            reported: self.reported.get(&pod.uid).copied(),
            attempt_uid: pod.workload.attempt_uid.clone(),
            route: match route(pod, &evidence) {
                Route::Elsewhere(_) | Route::Doubt if self.escalate && member.role != Role::Neighbour => Route::Node,
                route => route,
            },
            may_be_running: diagnose(pod, &evidence).may_be_running,
            reads_running: pod.containers.any_running,
            stays_in_cgroup: pod.stays_in_its_cgroup(),
            observation: self.observations.get(&pod.uid).cloned().unwrap_or_default(),
            node_lock: pod.node_lock_holds(),
            finalizers: object.metadata.finalizers.clone(),
            namespace_missing: evidence.namespace.is_missing(),
            volumes: volumes.collect(),
            gpus,
        }
    }

    /// Once before the note is written, and then whenever the node's health is at stake.
    async fn count_claimable(&mut self, world: &mut World) -> anyhow::Result<()> {
        for (name, node) in &mut world.nodes {
            let Lookup::Found(node) = node else { continue };
            let mut pods = world.pods.iter().filter(|pod| pod.id.node == *name).peekable();
            let is_awaited =
                pods.peek().is_none() && node.note.as_ref().is_some_and(|note| note.devices.contains_key(CLAIMABLE));
            if is_awaited || pods.any(|pod| pod.gpus.contains_key(CLAIMABLE)) && !self.claimable.contains_key(name) {
                self.claimable.insert(name.clone(), nodes::claimable(self.vantage, name).await?);
            }
            node.gpus.extend(self.claimable.get(name).copied().flatten().map(|supply| (CLAIMABLE.into(), supply)));
        }
        Ok(())
    }
}
