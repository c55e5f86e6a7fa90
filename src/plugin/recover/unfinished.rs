//! `kubectl stuck recoveries`: the recoveries whose notes are still on a node.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use serde::Serialize;

use crate::plugin::document::{Document, Entry};
use crate::plugin::output::{self, notice};
use crate::plugin::session::{FileFlags, Session, SessionFlags};
use crate::procedure::note::{self, JobKey, Note, PodRef};
use crate::procedure::scope::Role;
use crate::report::recovery::notes;
use crate::text::counted;

#[derive(Debug, clap::Args)]
pub(crate) struct RecoveriesFlags {
    /// Changes nothing: recoveries are listed for the whole cluster
    #[arg(short = 'A', long, hide = true)]
    all_namespaces: bool,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: RecoveriesFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum RecoveriesFormat {
    Text,
    Json,
}

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Serialize)]
struct Recovery<'a> {
    target: &'a PodRef,
    operator: &'a str,
    started: &'a str,
    nodes: Vec<NodeProgress<'a>>,
    resume: String,
    /// How many more pods it began with than its notes list.
    unlisted_pods: usize,
    #[serde(skip)]
    first: &'a Note,
}

#[derive(Serialize)]
struct NodeProgress<'a> {
    node: &'a str,
    /// The last step that the note records.
    state: &'static str,
    pods: &'a [PodRef],
}

pub(crate) async fn run(session: &SessionFlags, flags: &RecoveriesFlags) -> anyhow::Result<ExitCode> {
    let session = session.open_one(&FileFlags::default()).await?;
    let all = session.read(|cluster| notes::all(cluster.snapshot)).await?;
    let (mut by_target, mut status) = (BTreeMap::<&str, Vec<(&str, &Note)>>::new(), ExitCode::SUCCESS);
    for (node, note) in &all {
        match note {
            Ok(note) => by_target.entry(&note.target.uid).or_default().push((node, note)),
            Err(error) => {
                notice(&format!("error: {error:#}"));
                status = ExitCode::FAILURE;
            }
        }
    }
    let mut recoveries = Vec::from_iter(by_target.values().filter_map(|notes| describe(&session, notes)));
    recoveries.sort_by_key(|recovery| recovery.started);
    match flags.output {
        RecoveriesFormat::Json => output::print(&output::json(&serde_json::json!({"items": recoveries}))?)?,
        RecoveriesFormat::Text if all.is_empty() => notice("No recovery is unfinished."),
        RecoveriesFormat::Text => output::print(&Vec::from_iter(recoveries.iter().map(text)).join("\n"))?,
    }
    Ok(status)
}

fn describe<'a>(session: &Session, notes: &[(&'a str, &'a Note)]) -> Option<Recovery<'a>> {
    let (_, first) = notes.iter().min_by_key(|(_, note)| &note.started)?;
    let nodes = notes.iter().map(|&(node, note)| NodeProgress { node, state: state(note), pods: &note.pods });
    Some(Recovery {
        target: &first.target,
        operator: &first.operator,
        started: &first.started,
        nodes: nodes.collect(),
        resume: resume(session, notes),
        unlisted_pods: note::unlisted(notes.iter().map(|(_, note)| *note)),
        first,
    })
}

fn state(note: &Note) -> &'static str {
    match note {
        Note { off_reference: Some(_), .. } => "off",
        _ if !note.cleared.is_empty() => "pods removed",
        Note { reboot_reference: Some(_), .. } => "rebooted",
        Note { reboot_requested: Some(_), .. } => "reboot requested",
        _ if !note.quiesced.is_empty() => "quiesced",
        _ => "cordoned",
    }
}

/// One pod for each selected job. Where that pod was left out, another of its job or gang stands in for it, so that
/// the retry policy reaches no further.
fn pods_to_name<'a>(notes: &[(&str, &'a Note)]) -> BTreeSet<&'a PodRef> {
    let listed: BTreeSet<&String> = notes.iter().flat_map(|(_, note)| note.listed()).collect();
    let mut noted: Vec<(Role, &PodRef)> =
        notes.iter().flat_map(|(_, note)| note.pods.iter().map(|pod| (note.role_of(&pod.uid), pod))).collect();
    noted.sort_by_key(|(role, _)| *role);
    let mut stand_ins: BTreeMap<JobKey, &PodRef> = BTreeMap::new();
    noted.iter().for_each(|(_, pod)| _ = stand_ins.entry(pod.job_key()).or_insert(pod));

    let mut by_job: BTreeMap<JobKey, &PodRef> = BTreeMap::new();
    for pod in notes.iter().flat_map(|(_, note)| &note.selected) {
        let job = pod.job_key();
        let named = if listed.contains(&pod.uid) { Some(pod) } else { stand_ins.get(&job).copied() };
        if let Some(named) = named {
            by_job.entry(job).or_insert(named);
        }
    }
    if !by_job.is_empty() {
        return by_job.into_values().collect();
    }
    let target = &notes[0].1.target;
    let closest = stand_ins.get(&target.job_key()).copied().or(noted.first().map(|(_, pod)| *pod));
    [closest.filter(|_| !listed.contains(&target.uid)).unwrap_or(target)].into()
}

fn resume(session: &Session, notes: &[(&str, &Note)]) -> String {
    let pods = &Vec::from_iter(pods_to_name(notes))[..];
    let mut words = vec!["recover".to_owned()];
    if notes.iter().all(|(_, note)| note.pods.is_empty()) {
        words.push(format!("--node={}", Vec::from_iter(notes.iter().map(|(node, _)| *node)).join(",")));
    } else if let [pod] = pods {
        words.extend([pod.name.clone(), "--uid".into(), pod.uid.clone()]);
    } else {
        words.extend(pods.iter().flat_map(|pod| [format!("pod/{pod}"), format!("--uid={}", pod.uid)]));
    }
    let spans_nodes = notes.len() > 1 || notes.iter().any(|(_, note)| !note.others.is_empty());
    words.extend(spans_nodes.then(|| "--whole-recovery".into()));
    let is_shared = pods.iter().all(|pod| pod.namespace == pods[0].namespace);
    let namespace = if is_shared { &pods[0].namespace } else { "" };
    session.plugin_line(namespace, &words)
}

/// Tells the operator of `count` pods that are missing from the recovery of `note`, and the way on.
pub(super) fn about_unlisted(count: usize, note: &Note) -> Option<String> {
    let selectors = note.selection.as_ref().map(|text| format!(" ({text})")).unwrap_or_default();
    (count > 0).then(|| {
        format!(
            "No note lists {} of this recovery, which may have been interrupted between two cordons. To cover \
             any that are still stuck, run the first selection again{selectors}.",
            counted(count, "pod")
        )
    })
}

fn text(recovery: &Recovery) -> String {
    let Recovery { target, operator, started, nodes, resume, unlisted_pods, first } = recovery;
    let mut document = Document::new(format!("Recovery of {target}, begun by {operator} at {started}"));
    document.section(
        "Nodes",
        nodes.iter().map(|NodeProgress { node, state, pods }| {
            let pods = pods.iter().map(|pod| format!(", {pod}"));
            format!("{node}: {state}{}", String::from_iter(pods))
        }),
    );
    document.section(
        "Resume",
        [Entry { text: "Add your flags for the scheduler and the provider.".into(), commands: vec![resume.clone()] }],
    );
    document.section("Left out", about_unlisted(*unlisted_pods, first));
    document.text()
}
