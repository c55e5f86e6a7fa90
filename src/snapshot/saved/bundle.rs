//! Where `oc adm must-gather` and troubleshoot.sh's `support-bundle` put objects, among thousands of other files.

use jiff::Timestamp;

use crate::snapshot::kinds::Kind;

/// Too large to be worth reading, or needed only from a cluster.
const PASSED_OVER: [&str; 3] = ["customresourcedefinitions", "clusterrolebindings", "daemonsets"];
/// troubleshoot.sh's names, where they are not the API's.
const RENAMED: [(&str, &str); 5] = [
    ("pvs", "persistentvolumes"),
    ("pvcs", "persistentvolumeclaims"),
    ("pod-disruption-budgets", "poddisruptionbudgets"),
    ("mutating-webhook-configurations", "mutatingwebhookconfigurations"),
    ("validating-webhook-configurations", "validatingwebhookconfigurations"),
];

/// What its path says about a file of a bundle.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct BundleMember<'a> {
    /// The bundle's folder, with its final slash.
    pub root: &'a str,
    pub kind: &'static Kind,
    pub namespace: Option<&'a str>,
    pub content: MemberContent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MemberContent {
    /// Every object of the kind, in the namespace if there is one.
    List,
    Objects,
    /// Why the collector could not list the kind.
    Errors,
}

impl<'a> BundleMember<'a> {
    pub fn at(path: &'a str) -> Option<Self> {
        let (stem, extension) = path.rsplit_once('.')?;
        let parts: Vec<&str> = stem.split('/').collect();
        let (depth, group, plural, namespace, content) = match (extension, &parts[..]) {
            ("json", [.., "cluster-resources", name]) => match name.strip_suffix("-errors") {
                Some(name) => (2, None, name, None, MemberContent::Errors),
                // A collector that is told its namespaces saves only those.
                None if *name == "namespaces" => (2, None, *name, None, MemberContent::Objects),
                None => (2, None, *name, None, MemberContent::List),
            },
            ("json", [.., "cluster-resources", name, namespace]) => {
                (3, None, *name, Some(*namespace), MemberContent::List)
            }
            ("yaml", [.., "cluster-scoped-resources", group, plural]) => {
                (3, Some(group), *plural, None, MemberContent::List)
            }
            ("yaml", [.., "cluster-scoped-resources", group, plural, _]) => {
                (4, Some(group), *plural, None, MemberContent::Objects)
            }
            ("yaml", [.., "namespaces", namespace, "pods", pod, name]) if pod == name => {
                (5, None, "pods", Some(*namespace), MemberContent::Objects)
            }
            ("yaml", [.., "namespaces", namespace, name]) if namespace == name => {
                (3, None, "namespaces", None, MemberContent::Objects)
            }
            ("yaml", [.., "namespaces", namespace, group, plural]) => {
                (4, Some(group), *plural, Some(*namespace), MemberContent::List)
            }
            ("yaml", [.., "namespaces", namespace, group, plural, _]) => {
                (5, Some(group), *plural, Some(*namespace), MemberContent::Objects)
            }
            _ => return None,
        };
        let plural = RENAMED.iter().find(|(name, _)| *name == plural).map_or(plural, |(_, plural)| plural);
        let kind = Kind::with_plural(plural).filter(|_| !PASSED_OVER.contains(&plural))?;
        let in_group = group.is_none_or(|group| *group == if kind.group.is_empty() { "core" } else { kind.group });
        let root = &path[..parts[..parts.len() - depth].iter().map(|part| part.len() + 1).sum()];
        in_group.then_some(Self { root, kind, namespace, content })
    }

    /// Anyone might keep a namespace's manifest in `namespaces/NAME/NAME.yaml`.
    pub fn proves_a_bundle(&self) -> bool {
        self.kind.name != "Namespace"
    }
}

/// When the collection ended, from a must-gather's `timestamp` file: lines such as `2026-03-01 04:00:00.5 +0000 UTC`.
pub(super) fn gathered_at(text: &str) -> Option<Timestamp> {
    let time = |line: &str| line.split(' ').take(3).collect::<Vec<_>>().join(" ");
    text.lines().filter_map(|line| Timestamp::strptime("%Y-%m-%d %H:%M:%S%.f %z", time(line)).ok()).max()
}
