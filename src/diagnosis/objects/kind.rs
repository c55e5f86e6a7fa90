//! The kinds whose deletion is followed to its root.

use strum::{Display, IntoStaticStr, VariantArray};

/// Displayed as Kubernetes spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, IntoStaticStr, VariantArray)]
pub(crate) enum ObjectKind {
    Namespace,
    Node,
    PersistentVolumeClaim,
    PersistentVolume,
    VolumeAttachment,
    ResourceClaim,
}

impl ObjectKind {
    /// Takes every spelling that kubectl does.
    pub fn parse(word: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|kind| spells(word, kind.into(), kind.short_name(), kind.group()))
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::VolumeAttachment => "storage.k8s.io",
            Self::ResourceClaim => "resource.k8s.io",
            Self::Namespace | Self::Node | Self::PersistentVolumeClaim | Self::PersistentVolume => "",
        }
    }

    fn short_name(self) -> Option<&'static str> {
        match self {
            Self::Namespace => Some("ns"),
            Self::Node => Some("no"),
            Self::PersistentVolumeClaim => Some("pvc"),
            Self::PersistentVolume => Some("pv"),
            Self::VolumeAttachment | Self::ResourceClaim => None,
        }
    }
}

pub(crate) fn spells_pod(word: &str) -> bool {
    spells(word, "Pod", Some("po"), "")
}

/// A name in any case, singular, plural or short, and then perhaps `.group` or `.version.group`.
fn spells(word: &str, kind: &str, short_name: Option<&str>, group: &str) -> bool {
    let (word, singular) = (word.trim().to_lowercase(), kind.to_lowercase());
    let (name, qualifier) = word.split_once('.').unwrap_or((&word, group));
    let after_version = qualifier.split_once('.').filter(|(version, _)| version.starts_with('v'));
    (name == singular || name.strip_suffix('s') == Some(&singular) || Some(name) == short_name)
        && after_version.map_or(qualifier, |(_, group)| group) == group
}

#[cfg(test)]
mod tests {
    use super::ObjectKind::*;
    use super::*;

    #[test]
    fn a_kind_is_spelt_as_for_kubectl() {
        for (word, expected) in [
            ("ns", Some(Namespace)),
            (" Nodes", Some(Node)),
            ("pvc", Some(PersistentVolumeClaim)),
            ("persistentvolume.v1.", Some(PersistentVolume)),
            ("volumeattachments.storage.k8s.io", Some(VolumeAttachment)),
            ("ResourceClaim.v1beta1.resource.k8s.io", Some(ResourceClaim)),
            ("nodes.longhorn.io", None),
            ("pod", None),
        ] {
            assert_eq!(ObjectKind::parse(word), expected, "{word}");
        }
        assert_eq!(["po", "Pods", "pods.metrics.k8s.io", "pv"].map(spells_pod), [true, true, false, false]);
    }
}
