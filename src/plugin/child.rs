//! Other programs, each started with this session's cluster as the only one that it can find.

use std::process::{ExitCode, Output, Stdio};

use anyhow::Context;
use tokio::process::Command;

use super::private_file::PrivateFile;
use super::session::{FileFlags, Session, SessionFlags};

pub(crate) struct Child {
    pub command: Command,
    program: String,
    _kubeconfig: PrivateFile,
}

impl Child {
    pub fn new(session: &Session, namespace: &str, words: &[String]) -> anyhow::Result<Self> {
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let kubeconfig = session.child_kubeconfig(namespace)?;
        let mut command = Command::new(program);
        command.args(arguments).env("KUBECONFIG", &kubeconfig.path).kill_on_drop(true);
        command.env_remove("KUBERNETES_SERVICE_HOST").env_remove("KUBERNETES_SERVICE_PORT");
        Ok(Self { command, program: program.clone(), _kubeconfig: kubeconfig })
    }

    /// Keeps what it prints for the caller.
    pub fn captured(mut self) -> Self {
        self.command.stdout(Stdio::piped()).stderr(Stdio::piped());
        self
    }

    pub async fn run(mut self) -> anyhow::Result<Output> {
        let child = self.command.spawn().with_context(|| format!("cannot run {}", self.program))?;
        Ok(child.wait_with_output().await?)
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct WithContextFlags {
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

/// `kubectl stuck with-context`.
pub(crate) async fn run(session: &SessionFlags, flags: &WithContextFlags) -> anyhow::Result<ExitCode> {
    let session = session.open_one(&FileFlags::default()).await?;
    let output = Child::new(&session, session.namespace_for_commands(), &flags.command)?.run().await?;
    Ok(output.status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
