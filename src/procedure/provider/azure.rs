//! Azure, whose provider IDs hold a resource ID. `az vm restart --force` would redeploy the VM, which wipes its local disks.

use super::{MachineCommands, Provider};

pub(super) const PROVIDER: Provider = Provider {
    name: "azure",
    aliases: &["az", "aks"],
    scheme: "azure",
    label_prefix: None,
    reads_kubeconfig: false,
    zone: |_| None,
    commands,
};

fn commands(parts: &[&str], _: &str) -> Option<MachineCommands> {
    match *parts {
        [_, _, _, _, _, _, _, _] => {
            let id = format!("/{}", parts.join("/"));
            Some(MachineCommands::new("az vm restart", "az vm get-instance-view", &["--ids", &id]))
        }
        [_, subscription, _, group, _, _, _, set, _, _] => Some(MachineCommands::new(
            "az vmss restart --instance-ids {instance}",
            "az vmss get-instance-view --instance-id {instance}",
            &["--name", set, "--resource-group", group, "--subscription", subscription],
        )),
        _ => None,
    }
}
