//! What an argument of `explain` or `recover` names.

use crate::api::resource::is_object_name;
use crate::diagnosis::objects::kind::{ObjectKind, spells_pod};
use crate::flags;

const KINDS: &str = "pod, namespace, node, pvc, pv, volumeattachment and resourceclaim";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    /// `None` for a pod.
    pub kind: Option<ObjectKind>,
    /// Only if the argument holds it.
    pub namespace: Option<String>,
    pub name: String,
}

impl Target {
    /// Takes `NAME`, `KIND/NAME`, `NAMESPACE/POD`, and `KIND/NAMESPACE/NAME` for a namespace that is named like a kind.
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_kind = |word| spells_pod(word) || ObjectKind::parse(word).is_some();
        let (kind, namespace, name) = match text.trim().split('/').collect::<Vec<_>>()[..] {
            [name] => (None, None, name),
            [kind, name] if is_kind(kind) => (ObjectKind::parse(kind), None, name),
            [namespace, name] if flags::namespace(namespace).is_ok() => (None, Some(namespace), name),
            [kind, namespace, name] if is_kind(kind) => (ObjectKind::parse(kind), Some(namespace), name),
            _ => {
                return Err(format!(
                    "expected POD, NAMESPACE/POD or KIND/NAME; other kinds than {KINDS} are not supported"
                ));
            }
        };
        if !is_object_name(name) {
            return Err(format!("that is not a {}'s name", kind.map_or("pod", Into::into)));
        }
        Ok(Self { kind, namespace: namespace.map(flags::namespace).transpose()?, name: name.into() })
    }

    /// The end of an error, for a word before the slash that was taken as a namespace. Otherwise empty.
    pub fn if_it_was_a_kind(&self) -> String {
        let word = self.namespace.as_ref().filter(|_| self.kind.is_none());
        word.map(|word| format!(". If {word} is a kind, it is not supported: the kinds are {KINDS}"))
            .unwrap_or_default()
    }

    /// For a command that takes only pods.
    pub fn parse_pod(text: &str) -> Result<Self, String> {
        let target = Self::parse(text)?;
        match target.kind {
            Some(kind) => Err(format!("that is a {kind}, not a pod; `explain` shows which pods hold it")),
            None => Ok(target),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_before_the_slash_is_a_kind_or_else_a_namespace() {
        use ObjectKind::*;
        for (text, kind, namespace) in [
            (" a\n", None, None),
            ("Pods/a", None, None),
            ("pods.v1./a", None, None),
            ("ml/a", None, Some("ml")),
            ("po/node/a", None, Some("node")),
            ("ns/a", Some(Namespace), None),
            ("NODES/a", Some(Node), None),
            ("pvc/ml/a", Some(PersistentVolumeClaim), Some("ml")),
            ("PersistentVolume/a", Some(PersistentVolume), None),
            ("volumeattachment.storage.k8s.io/a", Some(VolumeAttachment), None),
            ("resourceclaims.v1beta1.resource.k8s.io/a", Some(ResourceClaim), None),
        ] {
            let expected = Target { kind, namespace: namespace.map(Into::into), name: "a".into() };
            assert_eq!(Target::parse(text), Ok(expected), "{text}");
        }
        for text in ["", "/a", "ml/", "ml/A", "a/b/c", "nodes.longhorn.io/a", "pod/ml/a/b", "ns/../a"] {
            assert!(Target::parse(text).is_err(), "{text}");
        }
        assert!(Target::parse_pod("node/a").is_err());
    }
}
