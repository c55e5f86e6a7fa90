//! Commands for Iris and for the provider, as argument lists. No shell ever reads them.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::session::Session;
use super::shell::{join, required};
use crate::flags;
use crate::procedure::provider::{Commands, Instance, MACHINE_PLACEHOLDERS, Provider};

const DEFAULT_IRIS: &str = "iris";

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
    let names_a_machine = MACHINE_PLACEHOLDERS.iter().any(|placeholder| text.contains(placeholder));
    if names_a_machine {
        words(text)
    } else {
        Err("it must contain {node}, {instance} or {provider_id}, to name the machine")
    }
}

fn provider() -> impl TypedValueParser<Value = &'static Provider> {
    let value = |provider: &Provider| PossibleValue::new(provider.name).aliases(provider.aliases.iter().copied());
    PossibleValuesParser::new(Provider::ALL.map(value)).try_map(move |name| {
        Provider::ALL.into_iter().find(|one| value(one).matches(&name, true)).ok_or("unknown provider")
    })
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
    /// Whose commands reboot and describe a machine [default: the first]
    #[arg(long, env = "STUCK_POD_PROVIDER", value_name = "NAME", ignore_case = true, value_parser = provider())]
    provider: Option<&'static Provider>,
    /// How to reboot a node; {node}, {provider_id}, {instance}, {zone} and {message} are replaced [default: the provider's]
    #[arg(long, env = "STUCK_POD_REBOOT_COMMAND", value_name = "COMMAND", value_parser = node_command)]
    reboot_command: Option<Words>,
    /// How to ask the provider about a node, with the same placeholders [default: the provider's]
    #[arg(long, env = "STUCK_POD_DESCRIBE_COMMAND", value_name = "COMMAND", value_parser = node_command)]
    describe_command: Option<Words>,
}

/// One of the provider's commands, for one machine.
#[derive(Clone, Debug)]
pub(crate) struct ProviderCommand {
    pub words: Vec<String>,
    reads_kubeconfig: bool,
}

impl ProviderCommand {
    /// For pasting. One that may read the kubeconfig gets this session's, and not the current context.
    pub fn line(&self, session: &Session, namespace: &str) -> String {
        let wrapper = self.reads_kubeconfig.then(|| session.kubectl.plugin(namespace, &["with-context"]) + " -- ");
        wrapper.unwrap_or_default() + &join(&self.words)
    }
}

impl Outside {
    pub fn within(&self, session: &Session) -> Self {
        Self { iris_cluster: self.iris_cluster.clone().or(session.iris_cluster.clone()), ..self.clone() }
    }

    /// The flags that differ from their defaults.
    pub fn as_flags(&self) -> Vec<String> {
        let [reboot, describe] =
            [&self.reboot_command, &self.describe_command].map(|given| given.as_ref().map_or("", |words| &words.text));
        flags::spell_changed([
            ("iris-cluster", self.iris_cluster.as_deref().unwrap_or_default(), ""),
            ("iris-command", &self.iris_command.text, DEFAULT_IRIS),
            ("provider", self.provider.map_or("", |provider| provider.name), ""),
            ("reboot-command", reboot, ""),
            ("describe-command", describe, ""),
        ])
    }

    /// `None` if nothing names the Iris cluster: its default could hold another job of the same name.
    pub fn iris(&self, arguments: &[&str]) -> Option<Vec<String>> {
        let program = &self.iris_command.words;
        let names_cluster = program.iter().any(|word| word.starts_with("--cluster") || word.starts_with("--config"));
        let cluster = if names_cluster { None } else { Some(format!("--cluster={}", self.iris_cluster.as_ref()?)) };
        Some(program.iter().cloned().chain(cluster).chain(arguments.iter().map(|&word| word.into())).collect())
    }

    /// For pasting. Unless the job is `known` to be in the named Iris cluster, the reader must name one.
    pub fn iris_line(&self, arguments: &[&str], known: bool) -> String {
        match self.iris(arguments) {
            Some(command) if known => join(&command),
            _ => {
                format!("{} --cluster={} {}", join(&self.iris_command.words), required("IRIS_CLUSTER"), join(arguments))
            }
        }
    }

    pub fn reboot(&self, instance: &Instance, message: &str) -> Result<ProviderCommand, String> {
        self.fill(self.reboot_command.as_ref(), |commands| commands.reboot, instance, message)
    }

    pub fn describe(&self, instance: &Instance) -> Result<ProviderCommand, String> {
        self.fill(self.describe_command.as_ref(), |commands| commands.describe, instance, "")
    }

    fn fill(
        &self,
        given: Option<&Words>,
        choose: fn(Commands) -> Vec<String>,
        instance: &Instance,
        message: &str,
    ) -> Result<ProviderCommand, String> {
        let provider = self.provider.unwrap_or(Provider::ALL[0]);
        let template =
            given.map_or_else(|| provider.commands(instance).map(choose), |given| Ok(given.words.clone()))?;
        let reads_kubeconfig = given.is_some() || provider.reads_kubeconfig;
        Ok(ProviderCommand { words: instance.fill(&template, message)?, reads_kubeconfig })
    }

    /// Advice for a machine of another provider than the default's.
    pub fn suggestion(&self, instance: &Instance) -> Option<String> {
        let name =
            Provider::of(instance).map(|provider| provider.name).filter(|name| *name != Provider::ALL[0].name)?;
        (self.provider.is_none() && self.reboot_command.is_none()).then(|| {
            format!("The provider ID of {} points elsewhere than this command: pass --provider {name}.", instance.node)
        })
    }
}
