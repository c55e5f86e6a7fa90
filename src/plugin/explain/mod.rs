//! `kubectl stuck explain`.

mod blockers;
mod command;
#[cfg(test)]
mod field_cases;
mod node_report;
pub(super) mod object;
mod render;
mod several;
mod steps;
mod summary;

use serde::Serialize;

use crate::api::wire::model;
use crate::diagnosis::facts::{Evidence, Lookup, Pod};
use crate::diagnosis::item::Item;
use crate::diagnosis::liveness::liveness;
use crate::diagnosis::suspects::Suspect;
use crate::diagnosis::workload::iris;
use crate::diagnosis::workload::task::Task;
use crate::plugin::outside::Outside;
use crate::plugin::session::Session;
use crate::survey::recovery::selection::{Selected, Selection};
use crate::survey::{self, clues, events, fellows, finalizers, impact, webhooks};
pub(crate) use command::{ExplainFlags, pod, run};
use node_report::OnTheNode;

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Debug, Serialize)]
pub(crate) struct Explanation {
    #[serde(flatten)]
    pub item: Item,
    context: Option<String>,
    observed_at: String,
    pub stuck: bool,
    /// The rule behind `may_be_running`.
    liveness: &'static str,
    /// Strongest first.
    pub suspects: Vec<Suspect>,
    containers: Vec<ShownContainer>,
    #[serde(flatten)]
    on_the_node: OnTheNode,
    blockers: Vec<blockers::Blocker>,
    /// What waits for the pod.
    blocks: Vec<survey::blocks::Blocked>,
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
    gang_healthy: Vec<fellows::HealthyMember>,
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

/// A terminating pod: as it was read, its facts, and the evidence about it.
pub(crate) struct Subject {
    pub object: model::Pod,
    pub pod: Pod,
    pub evidence: Evidence,
    pub on_the_node: OnTheNode,
}

impl Subject {
    /// `None` unless the pod is terminating.
    pub async fn of(session: &Session, object: model::Pod) -> Option<Self> {
        let pod = session.extractor.pod(&object)?;
        let mut evidence =
            survey::evidence::gather(&session.reader, &session.extractor, std::slice::from_ref(&pod)).await.pop()?;
        if pod.owning_job.is_some() && evidence.job == Lookup::Unknown {
            evidence.job = survey::evidence::owning_job(&session.reader, &pod).await;
        }
        Some(Self { object, pod, evidence, on_the_node: OnTheNode::default() })
    }
}

/// The diagnosis, without advice.
pub(crate) async fn explain(session: &Session, subject: &Subject, probe: bool) -> Explanation {
    let Subject { object, pod, evidence, on_the_node } = subject;
    let (reader, task) = (&session.reader, Task::of(object));
    let (blocks, events, finalizer_details, webhooks, fellows, reboot_impact) = tokio::join!(
        survey::blocks::of(reader, object, pod),
        events::of(reader, object),
        finalizers::describe(reader, object, probe),
        webhooks::matching(reader, object),
        fellows::of(reader, &session.extractor, object, session.now(), session.threshold),
        async {
            Some(
                impact::of(reader, &session.extractor, pod.node.as_ref().filter(|_| !evidence.node.is_missing())?, pod)
                    .await,
            )
        },
    );
    let known =
        clues::Known { object, pod, evidence, events: &events, webhooks: webhooks.as_deref().unwrap_or_default() };
    let suspects = clues::suspects(reader, known).await;
    let bound = fellows.healthy.iter().filter(|member| !member.node.is_empty());
    let select = |related_by: fn(&Pod, &Pod) -> bool| {
        fellows.stuck.iter().filter(|other| related_by(pod, &other.pod)).cloned().collect()
    };
    let shown = |task: &Task| ShownTask {
        scheduler: task.scheduler.name(),
        task_id: task.id.to_string(),
        attempt: task.attempt(),
        job: task.job().map(Into::into),
        other_stuck_pods: select(same_job),
    };
    Explanation {
        item: Item::new(pod.clone().into(), evidence, session.now()),
        context: session.kubectl.context.clone(),
        observed_at: format!("{:.0}", session.now()),
        stuck: session.is_stuck(pod),
        liveness: liveness(pod, evidence).meaning(),
        suspects,
        containers: containers(&object.status),
        on_the_node: on_the_node.clone(),
        blockers: blockers::all(pod, evidence),
        blocks,
        events: events::shown(object, &events),
        finalizer_details,
        webhooks,
        iris: iris::own(task.as_ref()).map(shown),
        task: task.as_ref().map(shown),
        gang: select(same_gang),
        gang_idle_gpus: bound.map(|member| u64::from(member.gpus)).sum(),
        gang_healthy: fellows.healthy,
        gang_complete: fellows.complete,
        reboot_impact,
        advice: steps::Advice::default(),
        unseen: reader.take_unseen(),
    }
}

/// The diagnosis of one pod, and its next steps.
async fn explain_one(session: &Session, subject: Subject, outside: &Outside, probe: bool) -> Explanation {
    let (Pod { namespace, name, uid, .. }, object) = (subject.pod.clone(), subject.object.clone());
    let selection = Selection {
        namespace: Some(namespace.clone()),
        names: vec![(None, name.clone())],
        uids: vec![uid.clone()],
        ..Selection::default()
    };
    let selected = Selected { stuck: vec![object], ..Selected::default() };
    let explanation = explain(session, &subject, probe).await;
    let (explained, arguments) = ([(subject, explanation)], vec![name, "--uid".into(), uid]);
    let question = steps::Question {
        session,
        outside,
        selection: &selection,
        selected: &selected,
        explained: &explained,
        arguments,
        namespace: &namespace,
    };
    let advice = steps::advise(&question).await;
    let [(_, explanation)] = explained;
    Explanation { advice, ..explanation }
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
