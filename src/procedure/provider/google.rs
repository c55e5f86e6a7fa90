//! Google Cloud, whose provider IDs are `gce://PROJECT/ZONE/INSTANCE`. Its reset is a hard one.

use super::{MachineCommands, Provider};

pub(super) const PROVIDER: Provider = Provider {
    name: "gcp",
    aliases: &["google", "google-cloud", "gce", "gke", "gcloud"],
    scheme: "gce",
    label_prefix: None,
    reads_kubeconfig: false,
    zone: |parts| parts.get(1).copied(),
    commands,
};

fn commands(parts: &[&str], _: &str) -> Option<MachineCommands> {
    let [project, zone, instance] = *parts else { return None };
    let machine = [instance, "--zone", zone, "--project", project];
    Some(MachineCommands::new("gcloud compute instances reset", "gcloud compute instances describe", &machine))
}
