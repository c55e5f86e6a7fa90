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
    /// Whose commands reboot and describe a machine [default: the one that its Node shows]
    #[arg(long, env = "STUCK_POD_PROVIDER", value_name = "NAME", ignore_case = true, value_parser = provider())]
    provider: Option<&'static Provider>,
    /// How to reboot a node; {node}, {provider_id}, {instance}, {zone} and {message} are replaced [default: the provider's]
    #[arg(long, env = "STUCK_POD_REBOOT_COMMAND", value_name = "COMMAND", value_parser = node_command)]
    reboot_command: Option<Words>,
    /// How to ask the provider about a node, with the same placeholders [default: the provider's]
    #[arg(long, env = "STUCK_POD_DESCRIBE_COMMAND", value_name = "COMMAND", value_parser = node_command)]
    describe_command: Option<Words>,
    /// Your own check of a node, with the same placeholders; the node stays cordoned unless it succeeds
    #[arg(long, env = "STUCK_POD_VERIFY_COMMAND", value_name = "COMMAND", value_parser = node_command)]
    verify_command: Option<Words>,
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
        let [reboot, describe, verify] = [&self.reboot_command, &self.describe_command, &self.verify_command]
            .map(|given| given.as_ref().map_or("", |words| &words.text));
        let of_provider = flags::spell_changed([
            ("provider", self.provider.map_or("", |provider| provider.name), ""),
            ("reboot-command", reboot, ""),
            ("describe-command", describe, ""),
            ("verify-command", verify, ""),
        ]);
        [self.schedulers.as_flags(session), of_provider].concat()
    }

    pub fn reboot(&self, session: &Session, instance: &Instance, message: &str) -> Result<ProviderCommand, String> {
        match &self.reboot_command {
            Some(given) => own(given, instance, message),
            None => self.of_provider(session, |commands| commands.reboot, instance, message),
        }
    }

    pub fn describe(&self, session: &Session, instance: &Instance) -> Result<ProviderCommand, String> {
        match &self.describe_command {
            Some(given) => own(given, instance, ""),
            None => self.of_provider(session, |commands| commands.describe, instance, ""),
        }
    }

    pub fn verifies(&self) -> bool {
        self.verify_command.is_some()
    }

    pub fn verify(&self, instance: &Instance, message: &str) -> Result<ProviderCommand, String> {
        own(self.verify_command.as_ref().ok_or("there is no --verify-command")?, instance, message)
    }

    fn of_provider(
        &self,
        session: &Session,
        choose: fn(MachineCommands) -> Vec<String>,
        instance: &Instance,
        message: &str,
    ) -> Result<ProviderCommand, String> {
        let configured = || Provider::named(session.cluster_file.provider?);
        let provider = self.provider.or_else(|| Provider::of(instance)).or_else(configured).ok_or_else(|| {
            format!("nothing tells which provider runs {}: pass --provider or --reboot-command", instance.node)
        })?;
        let words = instance.fill(&choose(provider.commands(instance)?), message)?;
        Ok(ProviderCommand { words, reads_kubeconfig: provider.reads_kubeconfig })
    }
}

fn own(given: &Words, instance: &Instance, message: &str) -> Result<ProviderCommand, String> {
    Ok(ProviderCommand { words: instance.fill(&given.words, message)?, reads_kubeconfig: true })
}
