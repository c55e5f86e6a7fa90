//! Who removes a finalizer from an object that is no pod, and what is left behind if someone else does.

pub(crate) const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub(crate) const CLONE_PROTECTION: &str = "provisioner.storage.kubernetes.io/cloning-protection";
pub(crate) const SNAPSHOT_PROTECTION: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";

/// Whether the controller of this finalizer on a Node is known to evict its pods first.
pub(crate) fn waits_for_a_drain(finalizer: &str) -> bool {
    finalizer.starts_with("karpenter.sh/")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Duty {
    /// `None` unless it is well known.
    pub controller: Option<&'static str>,
    pub orphans: &'static str,
}

pub(crate) fn duty(kind: &str, finalizer: &str) -> Duty {
    const MANAGER: Option<&str> = Some("kube-controller-manager");
    let (controller, orphans) = match finalizer {
        CLAIM_PROTECTION => {
            (MANAGER, "any mount that is left: the volume is released, and may be deleted with its data")
        }
        CLONE_PROTECTION => (Some("the CSI driver's provisioner"), "any clone that is still being made of it"),
        SNAPSHOT_PROTECTION => (Some("the snapshot controller"), "any snapshot that is still being taken of it"),
        "kubernetes.io/pv-protection" => (MANAGER, "the disk and its data, which nothing will then reclaim"),
        "kubernetes.io/pv-controller" => (MANAGER, "the disk, which stays at the provider and is still billed"),
        "external-provisioner.volume.kubernetes.io/finalizer" => {
            (Some("the CSI driver's provisioner"), "the disk, which stays at the provider and is still billed")
        }
        _ if finalizer.starts_with("external-attacher/") => (
            Some("the CSI driver's attacher"),
            "the disk's attachment to its machine: a second one can corrupt it, so first see at the provider that it is detached",
        ),
        "resource.kubernetes.io/delete-protection" => {
            (MANAGER, "devices that are still prepared on their node, and can then be handed out again")
        }
        "service.kubernetes.io/load-balancer-cleanup" => {
            (Some("the cloud controller manager"), "the load balancer, which stays at the provider and is still billed")
        }
        "foregroundDeletion" => (MANAGER, "its dependents, until they are collected in the background"),
        "orphan" => (MANAGER, "nothing, but the dependents that were meant to stay are deleted"),
        _ if kind == "Node" => (None, "the machine, which may go on running and being billed"),
        _ => (None, "whatever its controller made for it, in the cluster or outside"),
    };
    Duty { controller, orphans }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finalizer_is_told_with_its_controller_and_what_its_removal_leaves() {
        for (kind, finalizer, controller, left) in [
            ("PersistentVolumeClaim", CLAIM_PROTECTION, "kube-controller-manager", "any mount"),
            ("PersistentVolume", "kubernetes.io/pv-protection", "kube-controller-manager", "the disk and its data"),
            ("PersistentVolume", "kubernetes.io/pv-controller", "kube-controller-manager", "the disk, which"),
            (
                "PersistentVolume",
                "external-provisioner.volume.kubernetes.io/finalizer",
                "the CSI driver's provisioner",
                "the disk",
            ),
            ("VolumeAttachment", "external-attacher/disk", "the CSI driver's attacher", "the disk's attachment"),
            ("ResourceClaim", "resource.kubernetes.io/delete-protection", "kube-controller-manager", "devices"),
            ("Service", "service.kubernetes.io/load-balancer-cleanup", "the cloud controller manager", "the load"),
            ("Node", "foregroundDeletion", "kube-controller-manager", "its dependents"),
            ("Node", "orphan", "kube-controller-manager", "nothing"),
            ("Node", "example.com/hold", "", "the machine"),
            ("Widget", "example.com/hold", "", "whatever"),
        ] {
            let duty = duty(kind, finalizer);
            assert!(duty.controller.unwrap_or_default() == controller && duty.orphans.starts_with(left), "{duty:?}");
        }
    }
}
