//! `kubectl stuck recover`: carries out the procedure, with the operator's consent.

mod driver;
mod execute;
mod health;
mod journal;
mod observe;
mod operator;
mod outline;
mod references;
mod scope;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::flags;
use crate::plugin::output;
use crate::plugin::outside::{Outside, RetryPolicy};
use crate::plugin::session::{FileFlags, SessionFlags};
use crate::plugin::target::Target;
use crate::procedure::action::Step;
use driver::Driver;
use journal::Journal;
use operator::Operator;
use scope::Scope;

#[derive(Debug, clap::Args)]
pub(crate) struct RecoverFlags {
    /// NAME, pod/NAME or NAMESPACE/NAME
    #[arg(value_parser = Target::parse_pod)]
    pod: Target,
    /// Refuse to act on a pod with any other UID
    #[arg(long)]
    uid: Option<String>,
    /// Steps to take without asking; approving uncordon confirms that the node's health checks passed
    #[arg(long, value_name = "STEPS", value_delimiter = ',', value_parser = flags::variant::<Step>())]
    approve: Vec<Step>,
    /// Steps whose outside command you have run yourself
    #[arg(long, value_name = "STEPS", value_delimiter = ',', value_parser = outside_step)]
    by_hand: Vec<Step>,
    /// What the quiesce step does about Iris' retries
    #[arg(long, value_name = "POLICY")]
    retry_policy: Option<RetryPolicy>,
    /// Use the commands of an older Iris: job stop and job kick
    #[arg(long)]
    older_iris: bool,
    /// The provider's ticket or operation ID for a reboot that has finished; the boot ID is still checked
    #[arg(long, value_name = "[NODE=]REFERENCE", value_parser = references::parse)]
    rebooted: Vec<String>,
    /// The provider's ticket or operation ID for a machine that is off or destroyed; the Node must not be Ready
    #[arg(long, value_name = "[NODE=]REFERENCE", value_parser = references::parse)]
    machine_off: Vec<String>,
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

fn outside_step(text: &str) -> Result<Step, &'static str> {
    match text {
        "quiesce" => Ok(Step::Quiesce),
        "reboot" => Ok(Step::Reboot),
        _ => Err("expected quiesce or reboot; any other step done by hand is seen in the cluster"),
    }
}

pub(crate) async fn run(session: &SessionFlags, flags: &RecoverFlags) -> anyhow::Result<ExitCode> {
    ensure!(
        session.names_its_cluster(),
        "recover needs --context or --iris-config: the current context may not be the one you mean"
    );
    let session = session.open_for(&FileFlags::default(), &flags.pod).await?;
    let api = session.reader.api().context("recover needs a cluster")?;
    let outside = flags.outside.with_default_cluster(session.iris_cluster.as_ref());

    let scope = Scope::find(&session, api, &flags.pod.name, flags.uid.as_deref()).await?;
    let progress = references::from_flags(flags, &scope, api).await?;
    let explanations = outline::explanations(&session, api, &scope, &outside).await?;
    outline::show(&session, api, &scope, &progress, flags, &explanations).await?;
    if flags.dry_run {
        output::print("\nThis was a dry run. Nothing was changed.\n")?;
        return Ok(ExitCode::SUCCESS);
    }

    let journal =
        Journal::open(flags.journal.clone(), &flags.operator, session.kubectl.context.clone(), scope.target.clone())?;
    let driver =
        Driver { session: &session, api, scope, progress, flags, outside, operator: Operator::new(flags), journal };
    driver.run(&explanations).await
}
