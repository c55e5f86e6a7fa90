//! What `recover` shows before it starts and after it ends.

use super::journal::{Event, Journal};
use super::scope::Scope;
use super::{RecoverFlags, observe};
use crate::api::client::Api;
use crate::diagnosis::route::Route;
use crate::plugin::document::{Document, Entry};
use crate::plugin::explain::{Explanation, Subject, explain};
use crate::plugin::output;
use crate::plugin::outside::Outside;
use crate::plugin::session::Session;
use crate::procedure::action::{Action, Step};
use crate::procedure::plan;
use crate::procedure::world::{LivePod, Progress, World};

/// One for each node: that of the named pod if it is there, or else of another that remains.
pub(super) async fn explanations(
    session: &Session,
    api: &Api,
    scope: &Scope,
    outside: &Outside,
) -> anyhow::Result<Vec<Explanation>> {
    let mut all: Vec<Explanation> = Vec::new();
    for id in std::iter::once(&scope.named).chain(&scope.pods) {
        if all.iter().all(|known| known.item.node_name() != id.node)
            && let Some(object) = observe::read_exactly(api, id).await?
            && let Some(subject) = Subject::of(session, object).await
        {
            all.push(explain(session, &subject, outside, false).await);
        }
    }
    Ok(all)
}

/// Prints the diagnosis and the plan.
pub(super) async fn show(
    session: &Session,
    api: &Api,
    scope: &Scope,
    progress: &Progress,
    flags: &RecoverFlags,
    explanations: &[Explanation],
) -> anyhow::Result<()> {
    for explanation in explanations {
        output::print(&(explanation.diagnosis().text() + "\n"))?;
    }
    let world = observe::world(session, api, scope, &flags.operator).await?;
    let mut document = Document::new(format!("Recovery of {}", scope.target));
    let notes = world.nodes().filter_map(|node| Some((node, node.note.as_ref()?)));
    document.section(
        "So far",
        notes.map(|(node, note)| {
            let cordon = if node.cordon_is_ours() {
                "This procedure cordoned it"
            } else {
                "This procedure will not uncordon it"
            };
            let began =
                format!("{} began on {} at {}, in boot {:?}", note.operator, node.name, note.started, note.boot_id);
            let sentences = [
                Some(began),
                Some(cordon.into()),
                (!note.quiesced.is_empty()).then(|| format!("Iris has stopped {}", note.quiesced.join(", "))),
                note.reboot_requested.as_ref().map(|when| format!("A reboot was requested {when}")),
            ];
            sentences.into_iter().flatten().collect::<Vec<_>>().join(". ") + "."
        }),
    );
    document.section(
        "Pods",
        scope.pods.iter().map(|id| match world.pods.iter().find(|pod| pod.id.uid == id.uid) {
            Some(pod) => format!("{id} (UID {}): {}", id.uid, why(pod)),
            None => format!("{id} (UID {}) is gone. A pod that has taken its name is left alone.", id.uid),
        }),
    );
    let first = plan::next(&world, progress);
    if !matches!(first, Action::Stop(_)) {
        document.numbered(
            "Plan",
            steps(&world).into_iter().map(|(step, text)| {
                let approved = if flags.by_hand.contains(&step) {
                    " (by hand)"
                } else if flags.approve.contains(&step) {
                    " (approved)"
                } else {
                    ""
                };
                format!("{step}{approved}: {text}")
            }),
        );
    }
    document.section(
        "First",
        match first {
            Action::Stop(reason) => Some(format!("Stop: {reason}")),
            Action::Wait(_, what) => Some(format!("Wait for {what}")),
            other => other.approval().map(|(_, change)| change),
        },
    );
    output::print(&(document.text() + "\n"))
}

fn why(pod: &LivePod) -> String {
    match pod.route {
        Route::Elsewhere(cause) => cause.meaning().into(),
        Route::Node if !pod.may_be_running => {
            format!("it has stopped, and {} has not finished tearing it down.", pod.id.node)
        }
        Route::Node if pod.finalizers.is_empty() => format!("it may be running on {}.", pod.id.node),
        Route::Node => format!(
            "it may be running on {}. That, and not its finalizer, calls for node-level steps; approving the cordon step agrees to them.",
            pod.id.node
        ),
        Route::Object => "nothing of it runs, so no node is touched for it.".into(),
    }
}

/// The steps that can come up. Any of them falls away if the pods go sooner.
fn steps(world: &World) -> Vec<(Step, &'static str)> {
    let any = |test: &dyn Fn(&LivePod) -> bool| world.pods.iter().any(test);
    let cordon = any(&|pod| world.needs_cordon(pod));
    let reboot = any(&|pod| {
        pod.route == Route::Node && pod.may_be_running && world.node_of(pod).is_some() && !world.is_rebooting(pod)
    });
    let uncordon = world.nodes().any(|node| node.cordon_is_ours() || cordon && !node.cordoned);
    let force = if any(&|pod| pod.may_be_running) {
        "only with proof that the machine rebooted or is off"
    } else {
        "remove what is left"
    };
    let steps = [
        (cordon, Step::Cordon, "keep retries off the nodes, and note their boot IDs"),
        (
            any(&|pod| world.attempt_to_quiesce(pod).is_some()),
            Step::Quiesce,
            "stop the Iris job, or preempt the attempt",
        ),
        (
            any(&|pod| pod.is_safe_to_delete() && !world.is_rebooting(pod)),
            Step::Delete,
            "ask for an ordinary deletion, and watch",
        ),
        (reboot, Step::Reboot, "through the provider, unless the machine is off"),
        (any(&|pod| pod.node_lock || pod.finalizers.is_empty()), Step::ForceDelete, force),
        (
            any(&|pod| !pod.finalizers.is_empty()),
            Step::RemoveFinalizer,
            "one at a time, under the same rule, after its controller has had time",
        ),
        (uncordon, Step::Uncordon, "after the health checks, and only where this procedure cordoned"),
    ];
    steps.into_iter().filter(|(applies, ..)| *applies).map(|(_, step, text)| (step, text)).collect()
}

pub(super) fn outcome(world: &World) -> String {
    let nodes = world.nodes().filter(|node| node.cordoned).map(|node| match &node.note {
        Some(note) if note.off_reference.is_some() => format!(
            " {} is off and stays cordoned. Take off any out-of-service taint before it returns, then run this again.",
            node.name
        ),
        _ => format!(" {} stays cordoned, since its cordon is not known to be this procedure's.", node.name),
    });
    format!("Every pod is gone.{}", nodes.collect::<String>())
}

pub(super) fn summary(scope: &Scope, journal: &Journal) -> String {
    let mut document = Document::new(format!("Incident summary for {}", scope.target));
    document.section(
        "Pods",
        scope.pods.iter().map(|pod| {
            let attempt = pod.attempt.as_ref().map(|attempt| format!(", Iris attempt {attempt}")).unwrap_or_default();
            format!("{pod} (UID {}) on {}{attempt}", pod.uid, if pod.node.is_empty() { "no node" } else { &pod.node })
        }),
    );
    let entries = &journal.entries;
    let timeline = entries.iter().enumerate().filter_map(|(index, entry)| {
        let answered = || entries.get(index + 1).is_some_and(|next| matches!(next.event, Event::Done | Event::Failed));
        let label = match entry.event {
            Event::Intent if answered() => return None,
            Event::Done if entry.step.is_none() => return None,
            Event::Intent => "Interrupted, outcome unknown: ",
            Event::Failed => "Failed: ",
            Event::Stopped => "Stopped: ",
            _ => "",
        };
        let text = format!("{} {}: {label}{}", entry.time, entry.operator, entry.text);
        Some(Entry { text, commands: entry.command.iter().cloned().collect() })
    });
    document.section("Timeline", timeline);
    document.section("Journal", [journal.path.display().to_string()]);
    format!("\n{}", document.text())
}
