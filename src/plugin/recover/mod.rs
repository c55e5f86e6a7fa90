//! `kubectl stuck recover`: carries out the procedure, with the operator's consent.

mod changes;
mod commands;
mod consent;
mod departures;
mod driver;
mod events;
mod execute;
mod incident;
mod journal;
mod operator;
mod outline;
mod overview;
mod references;
mod summary;
pub(crate) mod unfinished;
mod waiting;
mod way_on;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};

use super::output::{self, notice};
use super::outside::Outside;
use super::selecting::{SELECTORS, SelectionFlags, node_name};
use super::session::{FileFlags, Session, SessionFlags};
use super::target::Target;
use crate::flags;
use crate::procedure::action::{Action, Stage, Step};
use crate::procedure::note::PodRef;
use crate::procedure::progress::Progress;
use crate::procedure::resume::{self, FoundScope};
use crate::procedure::world::World;
use crate::procedure::{forecast, health};
use crate::report::recovery::observer::Observer;
use crate::report::recovery::scope;
use crate::report::recovery::selection::Selection;
use crate::snapshot::Failure;
use commands::{Commands, RetryPolicy};
use driver::Driver;
use journal::{History, Journal};
use outline::Outline;

const PARALLEL: usize = 20;
const TIMEOUT: Duration = Duration::from_mins(20);

#[derive(Debug, clap::Args)]
pub(crate) struct RecoverFlags {
    /// NAME, pod/NAME or NAMESPACE/NAME
    #[arg(value_name = "POD", value_parser = Target::parse_pod, required_unless_present_any = SELECTORS)]
    pods: Vec<Target>,
    #[command(flatten)]
    selection: SelectionFlags,
    /// Refuse to act on a named pod with any other UID; repeatable
    #[arg(long, requires = "pods")]
    uid: Vec<String>,
    /// Take no step on these nodes or their pods
    #[arg(long, value_name = "NODES", value_delimiter = ',', value_parser = node_name)]
    leave_out: Vec<String>,
    /// Refuse a plan that takes steps on more nodes
    #[arg(long, value_name = "N")]
    max_nodes: Option<usize>,
    /// The most reboots that may be under way at once
    #[arg(long, value_name = "N", default_value = "20")]
    parallel: NonZeroUsize,
    /// Also reboot for a pod that calls for a repair, for a ghost that is not confirmed, or a node of the control plane
    #[arg(long)]
    escalate: bool,
    /// Reboot under the pods and disruption budgets that the plan shows, and evict none
    #[arg(long)]
    skip_drain: bool,
    /// Take steps on a node though another controller is at work on it
    #[arg(long)]
    take_over: bool,
    /// Free a node in spite of the health checks that the plan shows as failing
    #[arg(long)]
    accept_degraded: bool,
    /// Show the whole diagnosis, each UID and each kubectl equivalent
    #[arg(long)]
    full: bool,
    /// Also cover the other nodes of each unfinished recovery that the selection touches
    #[arg(long)]
    whole_recovery: bool,
    /// Steps to take without asking, for what the plan shows; approving uncordon confirms the node's health checks
    #[arg(long, value_name = "STEPS", value_delimiter = ',', value_parser = flags::variant::<Step>())]
    approve: Vec<Step>,
    /// Steps whose outside command you run yourself
    #[arg(long, value_name = "STEPS", value_delimiter = ',', value_parser = outside_step)]
    by_hand: Vec<Step>,
    /// What the quiesce step does about the scheduler's retries of the selected pods' jobs
    #[arg(long, value_name = "POLICY")]
    retry_policy: Option<RetryPolicy>,
    /// The provider's ticket or operation ID for a reboot that has finished; the boot ID is still checked
    #[arg(long, value_name = "[NODES=]REFERENCE", value_parser = references::parse)]
    rebooted: Vec<String>,
    /// The provider's ticket or operation ID for a machine that is off or destroyed; its kubelet must be silent
    #[arg(long, value_name = "[NODES=]REFERENCE", value_parser = references::parse)]
    machine_off: Vec<String>,
    /// Your record of a look at the node that found no process, VM, mount or device of the pod
    #[arg(long, value_name = "[NODES=]REFERENCE", value_parser = references::parse)]
    inspected: Vec<String>,
    /// Show the diagnosis and the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The longest that any one wait or outside command may take
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "20m")]
    timeout: Duration,
    /// Append-only record of each change [default: $XDG_STATE_HOME/kubectl-stuck/journal.jsonl]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Your name, for the journal and the note on the node
    #[arg(long, env = "USER", value_name = "NAME", default_value = "unknown")]
    operator: String,
    #[command(flatten)]
    outside: Outside,
}

impl RecoverFlags {
    /// Whether what is alike for several nodes is said once.
    fn is_grouped(&self, world: &World) -> bool {
        !self.full && world.nodes.len() > outline::MAX_EXPLAINED
    }

    /// An action as the terminal shows it. The journal always has the UID.
    fn shown(&self, action: &Action) -> String {
        match action.topic().pod().filter(|_| !self.full) {
            Some(pod) => action.to_string().replace(&format!(" (UID {})", pod.uid), ""),
            None => action.to_string(),
        }
    }
}

fn outside_step(text: &str) -> Result<Step, &'static str> {
    match text {
        "quiesce" => Ok(Step::Quiesce),
        "reboot" => Ok(Step::Reboot),
        _ => Err("expected quiesce or reboot; any other step done by hand is seen in the cluster"),
    }
}

pub(crate) async fn run(session_flags: &SessionFlags, flags: &RecoverFlags) -> anyhow::Result<ExitCode> {
    session_flags.require_a_named_cluster()?;
    let session = session_flags.open_one(&FileFlags::default()).await?;
    let api = session.source.api().context("recover needs a cluster")?;
    let mut selection = flags.selection.selection(session_flags, &session, &flags.pods)?;
    selection.arguments.uids.clone_from(&flags.uid);
    selection.whole_recovery = flags.whole_recovery;
    let history = History::read(flags.journal.clone(), session.kubectl.context.clone())?;

    let again = way_on::again(&session, flags, &selection);
    let offer = |_: &anyhow::Error| way_on::show(&again, [].into_iter());
    let found = find(&session, &selection, &history, flags).await;
    let found = found.inspect_err(|error| {
        if error.is::<Failure>() {
            offer(error)
        }
    })?;
    let Some(FoundScope { mut scope, newcomers, set_aside, .. }) = found else {
        return Ok(ExitCode::SUCCESS);
    };
    let mut progress = Progress::default();
    progress.references = references::from_flags(flags, &scope, api).await?;
    (progress.attended, progress.parallel, progress.machines) =
        (operator::is_present(), Some(flags.parallel.get()), history.machines());
    progress.quiesces_by_hand = flags.by_hand.contains(&Step::Quiesce);
    progress.reboots_by_hand = flags.by_hand.contains(&Step::Reboot);
    (progress.skips_drain, progress.verifies) = (flags.skip_drain, flags.outside.verifies());
    for node in flags.leave_out.iter().filter(|node| !set_aside.contains(node)) {
        ensure!(
            scope.nodes().contains(&**node),
            "--leave-out names {node}, but this recovery covers {:?}",
            scope.nodes()
        );
        scope.leave_out(node);
    }

    let mut observer =
        session.read(|cluster| Observer::new(cluster, &scope, Some(&flags.operator))).await.inspect_err(offer)?;
    observer.escalate = flags.escalate;
    history.sightings().for_each(|(uid, boot_id)| observer.seen.recall(&uid, &boot_id));
    let mut world = driver::observe(&session, api, &mut observer, true).await.inspect_err(offer)?;
    if flags.take_over {
        (observer.taken_over, world.taken_over) = (world.all_marks(), world.all_marks());
    }
    progress.note_machines(&world);
    let failing =
        HashMap::from_iter(world.found_nodes().map(|node| (node.name().into(), health::failing(node, &progress))));
    if flags.accept_degraded {
        progress.accepted.clone_from(&failing);
    }
    let forecast =
        forecast::of(&world, &progress).map_err(|reason| driver::unread(&observer, &reason)).inspect_err(offer)?;
    let commands = Commands::new(&session, flags, &world);
    let obstacles = commands.obstacles(&world, &forecast);
    let outline = Outline {
        session: &session,
        flags,
        world: &world,
        forecast: &forecast,
        commands: &commands,
        failing: &failing,
    };
    let explanations = outline.show(&newcomers, &set_aside, &observer.seen.unreported, &obstacles).await?;

    let nodes = forecast::nodes(&forecast).len();
    if let Some(limit) = flags.max_nodes.filter(|limit| nodes > *limit) {
        bail!("the plan takes steps on {nodes} nodes, and --max-nodes is {limit}; nothing was changed");
    }
    if flags.dry_run {
        output::print("\nThis was a dry run. Nothing was changed.\n")?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some((step, reason)) = obstacles.iter().find(|(step, _)| flags.approve.contains(step)) {
        bail!("step {step} cannot be taken, so nothing was changed: {reason}");
    }
    for node in forecast.iter().filter(|one| one.stage == Stage::Verify).filter_map(|one| world.node(one.topic.node()?))
    {
        commands
            .verify(node)
            .map_err(|reason| anyhow!("your check cannot be run, so nothing was changed: {reason}"))?;
    }
    progress.show(forecast.iter().flat_map(|one| &one.hits));
    let shown = forecast.iter().filter_map(|one| Some((one.stage.step()?, one.topic.clone())));
    progress
        .approved_in_advance
        .extend(shown.filter(|(step, _)| flags.approve.contains(step) || flags.by_hand.contains(step)));

    let driver = Driver {
        session: &session,
        api,
        flags,
        observer,
        progress,
        commands,
        journal: Journal::open(history, &flags.operator, world.scope.target.clone())?,
        by_hand: Default::default(),
        left_out: Default::default(),
        conflicts: Default::default(),
        running: Default::default(),
        events: events::Events::new(&world),
        findings: Default::default(),
        waiting: Default::default(),
        again,
        unfinished: Vec::new(),
    };
    driver.run(world, &explanations).await
}

/// `None`, with a word on why, if there is nothing to recover.
async fn find(
    session: &Session,
    selection: &Selection,
    history: &History,
    flags: &RecoverFlags,
) -> anyhow::Result<Option<FoundScope>> {
    let selected = session.read(|cluster| selection.read(cluster)).await?;
    let earlier = history.earlier_runs();
    let mut finding = session.read(|cluster| scope::find(cluster, selection, &selected, &earlier)).await?;
    let covered = Vec::from_iter(finding.scope.nodes().into_iter().map(String::from));
    for node in selection.nodes.iter().filter(|node| selection.is_by_node_alone() && !covered.contains(node)) {
        if let Some(pod) = session.read(|cluster| scope::stuck_elsewhere(cluster, node)).await? {
            notice(&format!("{pod} is stuck on {node}, in another namespace. To select it, pass -A or -n."));
        } else if flags.escalate {
            let unknown = || "a pod that has left the API, of which only the operator knows".into();
            finding.scope.ghosts.insert(node.clone(), finding.possible_ghosts.remove(node).unwrap_or_else(unknown));
            if finding.scope.target == PodRef::default() {
                finding.scope.target = PodRef::of_node(node);
            }
        } else if let Some(ghost) = finding.possible_ghosts.get(node) {
            notice(&resume::about_possible_ghost(node, ghost));
        } else {
            notice(&format!(
                "{node} has no stuck pod, no unfinished recovery, and no recent failure to kill a deleted pod. If a \
                 process outlived its pod there, pass --escalate."
            ));
        }
    }
    if finding.scope.is_empty() {
        notice("No stuck pod and no unfinished recovery matches. Nothing was changed.");
    }
    Ok(Some(finding).filter(|finding| !finding.scope.is_empty()))
}
