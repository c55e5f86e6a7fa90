//! AWS, whose provider IDs are `aws:///ZONE/INSTANCE`, where the zone may be empty.
//! EC2 has no reset: it turns an ignored reboot into a hard one after a few minutes.

use super::{MachineCommands, Provider};

pub(super) const PROVIDER: Provider = Provider {
    name: "aws",
    aliases: &["ec2", "eks"],
    scheme: "aws",
    label_prefix: None,
    reads_kubeconfig: false,
    zone: |parts| parts.split_last()?.1.first().copied(),
    commands,
};

fn commands(parts: &[&str], labelled_zone: &str) -> Option<MachineCommands> {
    let (zone, instance) = match *parts {
        [zone, instance] => (zone, instance),
        [instance] => (labelled_zone, instance),
        _ => return None,
    };
    // The region ends with the zone's first number, as in us-east-1a and us-west-2-lax-1a.
    let number = zone.find(|c: char| c.is_ascii_digit())?;
    let end = zone[number..].find(|c: char| !c.is_ascii_digit()).map_or(zone.len(), |length| number + length);
    let machine = ["--region", &zone[..end], "--instance-ids", instance];
    let describe = "aws ec2 describe-instance-status --include-all-instances";
    instance.starts_with("i-").then(|| MachineCommands::new("aws ec2 reboot-instances", describe, &machine))
}
