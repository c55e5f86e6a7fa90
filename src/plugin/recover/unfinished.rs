//! `kubectl stuck recoveries`: the recoveries whose notes are still on a node.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use serde::Serialize;

use crate::plugin::document::{Document, Entry};
use crate::plugin::output::{self, notice};
use crate::plugin::session::{FileFlags, Session, SessionFlags};
use crate::procedure::note::{Note, PodRef};
use crate::survey::recovery::notes;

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
    let all = notes::all(session.vantage()).await?;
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

/// By the pods that were selected, or else by others of their gangs, so that the retry policy reaches no further.
fn resume(session: &Session, notes: &[(&str, &Note)]) -> String {
    let noted = || notes.iter().flat_map(|(_, note)| note.pods.iter().map(move |pod| (note.role_of(&pod.uid), pod)));
    let stand_in = |pod: &PodRef| {
        let is_listed = notes.iter().any(|(_, note)| note.lists(pod));
        let closest = noted().min_by_key(|(role, other)| (other.job() != pod.job(), *role)).map(|(_, other)| other);
        closest.filter(|_| !is_listed).unwrap_or(pod).clone()
    };
    let pods = BTreeSet::from_iter(notes[0].1.selected_pods().iter().map(stand_in));
    let pods = &Vec::from_iter(pods)[..];
    let mut words = vec!["recover".to_owned()];
    if noted().next().is_none() {
        words.push(format!("--node={}", Vec::from_iter(notes.iter().map(|(node, _)| *node)).join(",")));
    } else if let [pod] = pods {
        words.extend([pod.name.clone(), "--uid".into(), pod.uid.clone()]);
    } else {
        words.extend(pods.iter().flat_map(|pod| [format!("pod/{pod}"), format!("--uid={}", pod.uid)]));
    }
    let is_shared = pods.iter().all(|pod| pod.namespace == pods[0].namespace);
    let namespace = if is_shared { &pods[0].namespace } else { "" };
    session.plugin_line(namespace, &words)
}

fn text(recovery: &Recovery) -> String {
    let Recovery { target, operator, started, nodes, resume } = recovery;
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
    document.text()
}
