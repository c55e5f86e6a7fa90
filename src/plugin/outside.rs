//! Commands for a scheduler and for the provider, as argument lists. No shell ever reads them.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::scheduler::SchedulerFlags;
use super::session::Session;
use super::shell::{Words, join, words};
use crate::flags;
use crate::procedure::provider::{Instance, MACHINE_PLACEHOLDERS, MachineCommands, Provider};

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
#[command(next_help_heading = "The scheduler and the provider")]
pub(crate) struct Outside {
    #[command(flatten)]
    pub schedulers: SchedulerFlags,
    #[arg(help = format!("Whose commands reboot and describe a machine [default: {}]", Provider::ALL[0].name))]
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
    /// The flags that differ from their defaults.
    pub fn as_flags(&self, session: &Session) -> Vec<String> {
        let [reboot, describe] =
            [&self.reboot_command, &self.describe_command].map(|given| given.as_ref().map_or("", |words| &words.text));
        let of_provider = flags::spell_changed([
            ("provider", self.provider.map_or("", |provider| provider.name), ""),
            ("reboot-command", reboot, ""),
            ("describe-command", describe, ""),
        ]);
        [self.schedulers.as_flags(session), of_provider].concat()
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
        choose: fn(MachineCommands) -> Vec<String>,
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
