//! `kubectl stuck explain`.

mod blockers;
mod command;
#[cfg(test)]
mod field_cases;
mod ghost;
mod node_report;
pub(super) mod object;
mod render;
mod several;
mod steps;
mod summary;

use std::rc::Rc;

use serde::Serialize;

use crate::api::wire::model;
use crate::diagnosis::controllers::Mark;
use crate::diagnosis::facts::{Evidence, Lookup, Pod};
use crate::diagnosis::item::Item;
use crate::diagnosis::liveness::liveness;
use crate::diagnosis::node_report::NodeReport;
use crate::diagnosis::quarantine::Quarantine;
use crate::diagnosis::suspects::Suspect;
use crate::diagnosis::workload::iris;
use crate::diagnosis::workload::task::Task;
use crate::plugin::outside::Outside;
use crate::plugin::probe;
use crate::plugin::session::Session;
use crate::report::gang::{Gangs, HealthyMember};
use crate::report::recovery::selection::{Selected, Selection};
use crate::report::recovery::witness::Witness;
use crate::report::{Cluster, blocks, events, evidence, finalizers, impact, quotes, suspects, webhooks};
pub(crate) use command::{ExplainFlags, run};
use node_report::OnTheNode;

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Debug, Serialize)]
pub(crate) struct Explanation {
    #[serde(flatten)]
    pub item: Item,
    #[serde(skip)]
    object: Rc<model::Pod>,
    #[serde(skip)]
    evidence: Evidence,
    /// A read has failed that could have shown a process.
    #[serde(skip)]
    lacks_evidence: bool,
    context: Option<String>,
    observed_at: String,
    pub stuck: bool,
    /// The rule behind `may_be_running`.
    liveness: &'static str,
    /// The latest warnings and the faults that the cluster reports, in its own words.
    cluster_says: Vec<String>,
    /// Strongest first.
    pub suspects: Vec<Suspect>,
    /// Those that are at work on its node.
    other_controllers: Vec<Mark>,
    /// `None` unless one holds its node.
    quarantine: Option<Box<Quarantine>>,
    containers: Vec<ShownContainer>,
    #[serde(flatten)]
    on_the_node: OnTheNode,
    blockers: Vec<blockers::Blocker>,
    /// What waits for the pod.
    blocks: Vec<blocks::Blocked>,
    events: Vec<events::ShownEvent>,
    finalizer_details: Vec<finalizers::Finalizer>,
    /// `None` if they could not be read.
    webhooks: Option<Vec<webhooks::Webhook>>,
    #[serde(skip)]
    task: Option<ShownTask>,
    iris: Option<ShownTask>,
    /// The other stuck pods of its gang.
    gang: Vec<Item>,
    /// The rest of its gang, whose GPUs idle while they wait for it.
    gang_healthy: Vec<HealthyMember>,
    gang_idle_gpus: u64,
    /// False if pods of its gang or job may be missing here.
    gang_complete: bool,
    reboot_impact: Option<impact::Impact>,
    #[serde(flatten)]
    advice: steps::Advice,
    unseen: Vec<String>,
}

#[derive(Debug, Serialize)]
struct ShownContainer {
    name: String,
    state: String,
}

#[derive(Debug, Serialize)]
struct ShownTask {
    #[serde(skip)]
    scheduler: &'static str,
    /// At its full length.
    task_id: String,
    attempt: Option<String>,
    job: Option<String>,
    other_stuck_pods: Vec<Item>,
}

/// Everything but the next steps. `None` unless the pod is terminating.
pub(crate) fn diagnose(
    session: &Session,
    cluster: Cluster,
    gangs: &Gangs,
    object: Rc<model::Pod>,
) -> Option<Explanation> {
    let pod = cluster.pod(&object)?;
    let (explanation, unseen) = cluster.snapshot.with_unseen(|| findings(cluster, gangs, object, &pod));
    Some(Explanation { context: session.kubectl.context.clone(), unseen, ..explanation })
}

fn findings(cluster: Cluster, gangs: &Gangs, object: Rc<model::Pod>, pod: &Pod) -> Explanation {
    let (snapshot, task) = (cluster.snapshot, Task::of(&*object));
    let on_the_node = OnTheNode::of(cluster, pod);
    let evidence = Evidence {
        job: pod.owning_job.as_ref().map(|_| evidence::owning_job(snapshot, pod)).unwrap_or_default(),
        process_seen: on_the_node.node_report.as_ref().is_some_and(NodeReport::sees_a_process),
        ..Evidence::about(pod, &cluster)
    };
    let (events, webhooks) = (events::of(snapshot, &object), webhooks::matching(snapshot, &object));
    let matching = webhooks.as_deref().unwrap_or_default();
    let known = suspects::Known { object: &object, pod, evidence: &evidence, events: &events, webhooks: matching };
    let members = gangs.members(cluster, &object);
    let healthy = Vec::from_iter(members.healthy.iter().filter(|member| member.uid != pod.uid).cloned());
    let bound = healthy.iter().filter(|member| !member.node.is_empty());
    let select = |related_by: fn(&Pod, &Pod) -> bool| {
        let others = members.stuck.iter().filter(|other| other.pod.uid != pod.uid);
        others.filter(|other| related_by(pod, &other.pod)).cloned().collect()
    };
    let shown = |task: &Task| ShownTask {
        scheduler: task.scheduler.name(),
        task_id: task.id.to_string(),
        attempt: task.attempt(),
        job: task.job().map(Into::into),
        other_stuck_pods: select(same_job),
    };
    let node = pod.node.as_ref().filter(|_| !evidence.node.is_missing());
    let is_unread = |node: &str| {
        evidence::kill_failure_for_route(cluster, pod) == Lookup::Unknown
            || Witness::find(cluster).about(snapshot, node, &pod.uid).unanswered.is_some()
    };
    Explanation {
        lacks_evidence: pod.node.as_deref().is_some_and(is_unread),
        item: Item::new(pod.clone().into(), &evidence, cluster.now),
        context: None,
        observed_at: format!("{:.0}", cluster.now),
        stuck: cluster.is_stuck(pod),
        liveness: liveness(pod, &evidence).meaning(),
        cluster_says: quotes::of(snapshot, &object, &events, cluster.now),
        suspects: suspects::of(snapshot, known),
        other_controllers: evidence.node.found().map(|node| node.marks.to_vec()).unwrap_or_default(),
        quarantine: evidence.node.found().and_then(|node| node.quarantine.clone()).filter(|one| one.holds()),
        containers: containers(&object.status),
        on_the_node,
        blockers: blockers::all(pod, &evidence),
        blocks: blocks::of(snapshot, &object, pod),
        events: events::shown(&object, &events),
        finalizer_details: finalizers::describe(&object),
        webhooks,
        iris: iris::own(task.as_ref()).map(shown),
        task: task.as_ref().map(shown),
        gang: select(same_gang),
        gang_idle_gpus: bound.map(|member| u64::from(member.gpus)).sum(),
        gang_healthy: healthy,
        gang_complete: members.complete,
        reboot_impact: node.map(|node| impact::of(cluster, node, &pod.namespace, |uid| uid == pod.uid)),
        advice: steps::Advice::default(),
        unseen: Vec::new(),
        object,
        evidence,
    }
}

impl Explanation {
    /// Tries the removal of each finalizer as a dry run.
    async fn probe(&mut self, session: &Session) {
        let Some(api) = session.source.api() else { return };
        for (index, finalizer) in self.finalizer_details.iter_mut().enumerate() {
            match probe::removal(api, &self.object, index).await {
                Ok(probe) => finalizer.probe = Some(probe),
                Err(reason) => self.unseen.push(reason),
            }
        }
        self.unseen.sort_unstable();
        self.unseen.dedup();
    }

    /// Adds the next steps for this pod alone.
    async fn advise(&mut self, session: &Session, outside: &Outside) {
        let Pod { namespace, name, uid, .. } = &*self.item.pod;
        let question = steps::Question {
            session,
            outside,
            selection: &Selection::of_pod(&self.object),
            selected: &Selected { stuck: vec![self.object.clone()], ..Selected::default() },
            explained: std::slice::from_ref(self),
            arguments: vec![name.to_string(), "--uid".into(), uid.clone()],
            namespace,
        };
        self.advice = steps::advise(&question).await;
    }
}

fn same_job(a: &Pod, b: &Pod) -> bool {
    a.task.as_ref().is_some_and(|task| task.shares_job_with(b.task.as_ref()))
}

fn same_gang(a: &Pod, b: &Pod) -> bool {
    a.workload.shares_gang_with(&b.workload)
}

fn containers(status: &model::PodStatus) -> Vec<ShownContainer> {
    let describe = |status: &model::ContainerStatus| ShownContainer {
        name: status.name.clone(),
        state: match (&status.state.running, &status.state.terminated) {
            (Some(()), _) => "running".into(),
            (None, Some(end)) => {
                format!("terminated with exit code {} ({})", end.exit_code, end.reason).replace(" ()", "")
            }
            (None, None) => "waiting".into(),
        },
    };
    status.containers.iter().chain(&status.init_containers).chain(&status.ephemeral_containers).map(describe).collect()
}
