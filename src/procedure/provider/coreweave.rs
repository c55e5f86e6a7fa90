//! CoreWeave. Without `--force`, `cwic` asks before it reboots a node that has work.

use super::{MachineCommands, Provider};

pub(super) const PROVIDER: Provider = Provider {
    name: "coreweave",
    aliases: &["cwic"],
    scheme: "coreweave",
    label_prefix: Some("node.coreweave.cloud/"),
    reads_kubeconfig: true,
    zone: |_| None,
    commands: |_, _| {
        Some(MachineCommands::new("cwic node reboot --force --message {message}", "cwic node describe", &["{node}"]))
    },
};
