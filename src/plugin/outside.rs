//! Commands for Iris and for the provider, as argument lists. No shell ever reads them.

use super::shell::{join, required};
use crate::diagnosis::workload::iris;
use crate::flags;

const DEFAULT_IRIS: &str = "iris";
const DEFAULT_REBOOT: &str = "cwic node reboot --force --message {message} {node}";
const DEFAULT_DESCRIBE: &str = "cwic node describe {node}";

/// A command as a user wrote it in a flag, split as a shell would split it.
#[derive(Clone, Debug)]
struct Words {
    text: String,
    words: Vec<String>,
}

fn words(text: &str) -> Result<Words, &'static str> {
    let words =
        shlex::split(text).filter(|words| !words.is_empty()).ok_or("expected a command, with its quotes closed")?;
    let for_a_shell = words.iter().any(|word| ["|", "||", "&&", ";", ">"].contains(&word.as_str()));
    if for_a_shell {
        Err("no shell runs this command: put pipes and sequences in a script")
    } else {
        Ok(Words { text: text.into(), words })
    }
}

fn node_command(text: &str) -> Result<Words, &'static str> {
    if text.contains("{node}") { words(text) } else { Err("it must contain {node}, where the node's name goes") }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Iris and the provider")]
pub(crate) struct Outside {
    /// How to run Iris, such as 'uv run iris'
    #[arg(long, env = "STUCK_POD_IRIS_COMMAND", value_name = "COMMAND", value_parser = words, default_value = DEFAULT_IRIS)]
    iris_command: Words,
    /// The name for iris --cluster [default: that of --iris-config]
    #[arg(long, value_name = "NAME")]
    iris_cluster: Option<String>,
    /// How to reboot a node; {node} and {message} are replaced
    #[arg(long, env = "STUCK_POD_REBOOT_COMMAND", value_name = "COMMAND", value_parser = node_command, default_value = DEFAULT_REBOOT)]
    reboot_command: Words,
    /// How to ask the provider about a node; {node} is replaced
    #[arg(long, env = "STUCK_POD_DESCRIBE_COMMAND", value_name = "COMMAND", value_parser = node_command, default_value = DEFAULT_DESCRIBE)]
    describe_command: Words,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum RetryPolicy {
    /// Stop the whole Iris job
    StopJob,
    /// Mark only this attempt as preempted, so that Iris retries it
    PreemptAttempt,
}

/// The exact attempt of a task ID, if a command can carry it. No argument can hold a NUL.
pub(crate) fn usable_attempt(task_id: &str) -> Option<String> {
    iris::attempt(task_id).filter(|attempt| !attempt.contains('\0'))
}

/// The arguments that apply `policy` to an attempt, or without one that inspect its job.
pub(crate) fn iris_arguments(policy: Option<RetryPolicy>, attempt: &str, older: bool) -> Vec<&str> {
    let job = iris::job(attempt).unwrap_or(attempt);
    match (policy, older) {
        (None, false) => vec!["job", "describe", job],
        (None, true) => vec!["job", "summary", job],
        (Some(RetryPolicy::StopJob), false) => vec!["job", "cancel", job],
        (Some(RetryPolicy::StopJob), true) => vec!["job", "stop", job],
        (Some(RetryPolicy::PreemptAttempt), false) => vec!["attempt", "preempt", attempt],
        (Some(RetryPolicy::PreemptAttempt), true) => vec!["job", "kick", attempt, "--state", "preempted"],
    }
}

impl Outside {
    pub fn with_default_cluster(&self, cluster: Option<&String>) -> Self {
        Self { iris_cluster: self.iris_cluster.as_ref().or(cluster).cloned(), ..self.clone() }
    }

    /// The flags that differ from their defaults.
    pub fn as_flags(&self) -> Vec<String> {
        let all = [
            ("iris-cluster", self.iris_cluster.as_deref().unwrap_or_default(), ""),
            ("iris-command", &self.iris_command.text, DEFAULT_IRIS),
            ("reboot-command", &self.reboot_command.text, DEFAULT_REBOOT),
            ("describe-command", &self.describe_command.text, DEFAULT_DESCRIBE),
        ];
        flags::spell_changed(all)
    }

    /// `None` if nothing names the Iris cluster: its default could hold another job of the same name.
    pub fn iris(&self, arguments: &[&str]) -> Option<Vec<String>> {
        let program = &self.iris_command.words;
        let names_cluster = program.iter().any(|word| word.starts_with("--cluster") || word.starts_with("--config"));
        let cluster = if names_cluster { None } else { Some(format!("--cluster={}", self.iris_cluster.as_ref()?)) };
        Some(program.iter().cloned().chain(cluster).chain(arguments.iter().map(|&word| word.into())).collect())
    }

    pub fn iris_line(&self, arguments: &[&str]) -> String {
        let unnamed =
            || format!("{} --cluster={} {}", join(&self.iris_command.words), required("IRIS_CLUSTER"), join(arguments));
        self.iris(arguments).map_or_else(unnamed, |command| join(&command))
    }

    pub fn reboot(&self, node: &str, pod: &str) -> Vec<String> {
        fill(&self.reboot_command, node, &format!("stuck pod {pod}"))
    }

    pub fn describe(&self, node: &str) -> Vec<String> {
        fill(&self.describe_command, node, "")
    }
}

fn fill(template: &Words, node: &str, message: &str) -> Vec<String> {
    template.words.iter().map(|word| word.replace("{node}", node).replace("{message}", message)).collect()
}
