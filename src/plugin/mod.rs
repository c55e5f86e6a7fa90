//! The `kubectl-stuck` program.

mod child;
mod completion;
mod connection;
mod doctor;
mod document;
mod drill;
mod dump;
mod explain;
mod installs;
mod kubectl;
mod list;
mod output;
mod outside;
mod private_file;
mod probe;
mod recover;
mod scheduler;
mod selecting;
mod session;
mod shell;
mod target;

use std::process::ExitCode;

use clap::CommandFactory;

use crate::{daemon, flags};
use dump::DumpFlags;
use explain::ExplainFlags;
use list::ListFlags;
use recover::RecoverFlags;
use session::SessionFlags;

/// Finds pods that have outlived their deletion deadline, says why, and recovers them safely.
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl-stuck", bin_name = "kubectl stuck", version)]
struct PluginFlags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    session: SessionFlags,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the stuck pods, most overdue first (read-only)
    List(ListFlags),
    /// Show why pods or other objects are stuck, and what to do about it (read-only)
    Explain(Box<ExplainFlags>),
    /// Save what list and explain need, without secrets, for a ticket (read-only)
    Dump(DumpFlags),
    /// Walk through the recovery of one pod or many, asking before each step
    Recover(Box<RecoverFlags>),
    /// List the recoveries that were begun and not finished (read-only)
    Recoveries(recover::unfinished::RecoveriesFlags),
    /// Check the install, and say how to fix what is wrong (read-only)
    Doctor(Box<doctor::DoctorFlags>),
    /// Send a test page, with a pod that never runs
    Drill(drill::DrillFlags),
    /// Run a program whose kubeconfig holds only the chosen context and namespace
    WithContext(child::WithContextFlags),
    /// Print a shell's completion script for kubectl-stuck
    Completion { shell: clap_complete::Shell },
}

/// Runs `kubectl-stuck` with the process's arguments.
///
/// Exits with 1 on an error or an incomplete answer, 2 on a bad flag, and 3 if `--exit-code` found stuck pods.
pub fn run_plugin() -> ExitCode {
    if let Some(candidates) = completion::for_kubectl(PluginFlags::command()) {
        return output::print(&candidates).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let PluginFlags { command, session } = flags::parse();
    let run = async {
        match command {
            Command::List(flags) => list::run(&session, &flags).await,
            Command::Explain(flags) => explain::run(&session, &flags).await.map(|()| ExitCode::SUCCESS),
            Command::Dump(flags) => dump::run(&session, &flags).await.map(|()| ExitCode::SUCCESS),
            Command::Recover(flags) => recover::run(&session, &flags).await,
            Command::Recoveries(flags) => recover::unfinished::run(&session, &flags).await,
            Command::Doctor(flags) => doctor::run(&session, &flags).await,
            Command::Drill(flags) => drill::run(&session, &flags).await,
            Command::WithContext(flags) => child::run(&session, &flags).await,
            Command::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut PluginFlags::command(), "kubectl-stuck", &mut script);
                output::print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
            }
        }
    };
    daemon::runtime().and_then(|runtime| runtime.block_on(run)).unwrap_or_else(|error| flags::fail(&error))
}
