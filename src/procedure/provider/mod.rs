//! The providers whose machines can be rebooted. Adding one takes its file and a line in [`Provider::ALL`].

mod aws;
mod azure;
mod coreweave;
mod google;

/// A machine as its Node describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Instance {
    pub node: String,
    pub provider_id: String,
    /// From the Node's label.
    pub zone: String,
    /// The name of the provider whose labels the Node has.
    pub labelled_by: Option<&'static str>,
}

#[derive(Debug)]
pub(crate) struct Provider {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// What its provider IDs start with, before `://`.
    scheme: &'static str,
    /// What the keys of its Nodes' labels start with, if its provider IDs may not tell.
    label_prefix: Option<&'static str>,
    /// Whether its commands find the machine through the kubeconfig.
    pub reads_kubeconfig: bool,
    /// The zone, from the parts of a provider ID's path.
    zone: for<'a> fn(&[&'a str]) -> Option<&'a str>,
    /// `None` if the provider ID, of which it gets the parts, does not name a machine. It also gets the labelled zone.
    commands: fn(&[&str], &str) -> Option<MachineCommands>,
}

/// Argument lists, which may hold placeholders.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct MachineCommands {
    pub reboot: Vec<String>,
    pub describe: Vec<String>,
}

impl MachineCommands {
    /// Both end in the same arguments, which name the machine.
    fn new(reboot: &str, describe: &str, machine: &[&str]) -> Self {
        let words = |start: &str| start.split(' ').chain(machine.iter().copied()).map(Into::into).collect();
        Self { reboot: words(reboot), describe: words(describe) }
    }
}

impl Provider {
    pub const ALL: [&Self; 4] = [&coreweave::PROVIDER, &aws::PROVIDER, &google::PROVIDER, &azure::PROVIDER];

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.into_iter().find(|provider| provider.name == name)
    }

    /// The one that the instance's provider ID points to, or else its labels.
    pub fn of(instance: &Instance) -> Option<&'static Self> {
        let scheme = instance.provider_id.split_once("://").map(|(scheme, _)| scheme);
        Self::ALL.into_iter().find(|one| Some(one.scheme) == scheme).or_else(|| Self::named(instance.labelled_by?))
    }

    /// The name of the one whose label this is.
    pub fn of_label(key: &str) -> Option<&'static str> {
        Self::ALL
            .into_iter()
            .find(|one| one.label_prefix.is_some_and(|prefix| key.starts_with(prefix)))
            .map(|one| one.name)
    }

    pub fn commands(&self, instance: &Instance) -> Result<MachineCommands, String> {
        let is_own = Self::of(instance).is_some_and(|provider| provider.name == self.name);
        let parts = Some(instance.parts()).filter(|parts| is_own && parts.iter().all(|part| is_plain(part)));
        (self.commands)(&parts.unwrap_or_default(), if is_plain(&instance.zone) { &instance.zone } else { "" })
            .ok_or_else(|| {
                format!(
                    "the provider ID of {}, {:?}, names no {} machine",
                    instance.node, instance.provider_id, self.name
                )
            })
    }
}

pub(crate) const MACHINE_PLACEHOLDERS: [&str; 3] = ["{node}", "{provider_id}", "{instance}"];

impl Instance {
    fn parts(&self) -> Vec<&str> {
        let path = self.provider_id.split_once("://").map_or(&*self.provider_id, |(_, path)| path);
        path.split('/').filter(|part| !part.is_empty()).collect()
    }

    /// Replaces the placeholders in one pass, so that no value is read as one.
    pub fn fill(&self, template: &[String], message: &str) -> Result<Vec<String>, String> {
        let parts = self.parts();
        let zone = Provider::of(self).and_then(|provider| (provider.zone)(&parts)).unwrap_or(&self.zone);
        let values = [
            ("{node}", &*self.node),
            ("{message}", message),
            ("{provider_id}", &self.provider_id),
            ("{instance}", parts.last().unwrap_or(&"")),
            ("{zone}", zone),
        ];
        let fill = |word: &String| {
            let (mut rest, mut filled) = (&**word, String::new());
            let next = |rest: &str| values.iter().filter_map(|pair| Some((rest.find(pair.0)?, *pair))).min();
            while let Some((at, (placeholder, value))) = next(rest) {
                if placeholder != "{message}" && !is_plain(value) {
                    return Err(format!("Node {} gives no usable value for {placeholder}: {value:?}", self.node));
                }
                filled = filled + &rest[..at] + value;
                rest = &rest[at + placeholder.len()..];
            }
            Ok(filled + rest)
        };
        template.iter().map(fill).collect()
    }
}

/// A kubelet writes its own provider ID, which must not become a flag, or a file for the provider's program to read.
fn is_plain(value: &str) -> bool {
    value.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && !["file://", "fileb://"].iter().any(|scheme| value.starts_with(scheme))
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/()".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instance(provider_id: &str) -> Instance {
        Instance { node: "n".into(), provider_id: provider_id.into(), zone: "zone-9z".into(), labelled_by: None }
    }

    fn reboot(provider: &str, provider_id: &str) -> Result<String, String> {
        let provider = Provider::ALL.into_iter().find(|one| one.name == provider).unwrap();
        let instance = instance(provider_id);
        Ok(instance.fill(&provider.commands(&instance)?.reboot, "why")?.join(" "))
    }

    #[test]
    fn each_provider_finds_the_machine_in_its_provider_id() {
        let group = "/subscriptions/s/resourceGroups/mc_(g)/providers/Microsoft.Compute";
        for (provider, id, expected) in [
            ("coreweave", "", "cwic node reboot --force --message why n"),
            ("aws", "aws:///us-east-1a/i-0abc", "aws ec2 reboot-instances --region us-east-1 --instance-ids i-0abc"),
            ("aws", "aws:///us-west-2-lax-1a/i-1", "aws ec2 reboot-instances --region us-west-2 --instance-ids i-1"),
            ("aws", "aws:///us-gov-west-1b/i-1", "aws ec2 reboot-instances --region us-gov-west-1 --instance-ids i-1"),
            ("aws", "aws:////i-1", "aws ec2 reboot-instances --region zone-9 --instance-ids i-1"),
            ("gcp", "gce://p/europe-west4-a/vm", "gcloud compute instances reset vm --zone europe-west4-a --project p"),
            (
                "azure",
                &format!("azure://{group}/virtualMachines/vm"),
                &format!("az vm restart --ids {group}/virtualMachines/vm"),
            ),
            (
                "azure",
                &format!("azure://{group}/virtualMachineScaleSets/pool/virtualMachines/3"),
                "az vmss restart --instance-ids 3 --name pool --resource-group mc_(g) --subscription s",
            ),
        ] {
            assert_eq!(reboot(provider, id).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_provider_id_that_names_no_machine_gives_no_command() {
        for (provider, id) in [
            ("aws", ""),
            ("aws", "gce://p/us-east-1a/i-1"),
            ("aws", "aws:///us-east-1a/hash/fargate-ip-10"),
            ("aws", "aws:///us-east-1a/node"),
            ("aws", "aws:///zone/i-1"),
            ("gcp", "gce://p/zone/--all"),
            ("gcp", "gce://--flags-file/zone/vm"),
            ("azure", "azure:///subscriptions/s"),
            (
                "azure",
                "azure:///subscriptions/s/resourceGroups/@g/providers/p/virtualMachineScaleSets/p/virtualMachines/3",
            ),
        ] {
            assert!(reboot(provider, id).is_err(), "{id}");
        }
    }

    #[test]
    fn placeholders_are_filled_once_and_never_with_nothing() {
        let template = ["{node}:{instance}@{zone}".into(), "{provider_id}".into(), "{message}{other}".into()];
        let fill = |id: &str| instance(id).fill(&template, "{node}").map(|words| words.join(" "));
        assert_eq!(fill("gce://p/z/vm").unwrap(), "n:vm@z gce://p/z/vm {node}{other}");
        assert_eq!(fill("aws:///z/i-1").unwrap(), "n:i-1@z aws:///z/i-1 {node}{other}");
        assert_eq!(fill("metal://rack/7").unwrap(), "n:7@zone-9z metal://rack/7 {node}{other}");
        assert!(["", "x://a b", "file:///etc/passwd", "x://-y"].iter().all(|id| fill(id).is_err()));
    }
}
