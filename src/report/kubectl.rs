//! kubectl commands that name their cluster, and the request bodies that tie a change to one pod.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::output::escape_json;
use super::shell::{join, quote, required};
use crate::cluster::resource::Resource;

#[derive(Clone, Debug)]
pub(crate) struct Kubectl {
    /// Comes before the program.
    environment: String,
    flags: String,
    pub context: Option<String>,
}

/// The one pod that a change is for. Without the UID it would also hit a replacement of the same name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tie<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    /// Also refuses the change if the pod has changed since it was read.
    pub version: Option<&'a str>,
}

impl Tie<'_> {
    pub fn path(self) -> String {
        Resource::PODS.object_path(self.namespace, self.name)
    }

    pub fn delete_options(self, force: bool) -> Value {
        let mut options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": self.uid}});
        if let Some(version) = self.version {
            options["preconditions"]["resourceVersion"] = version.into();
        }
        if force {
            options["gracePeriodSeconds"] = 0.into();
        }
        options
    }

    pub fn finalizer_removal(self, index: usize, finalizer: &str) -> Value {
        let path = format!("/metadata/finalizers/{index}");
        let version =
            self.version.map(|version| json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
        let removal = [
            json!({"op": "test", "path": "/metadata/uid", "value": self.uid}),
            json!({"op": "test", "path": path, "value": finalizer}),
            json!({"op": "remove", "path": path}),
        ];
        removal.into_iter().chain(version).collect()
    }
}

impl Kubectl {
    pub fn connected(kubeconfigs: &[PathBuf], context: Option<String>) -> Self {
        let paths: Vec<_> = kubeconfigs.iter().map(|path| path.to_string_lossy()).collect();
        // --kubeconfig takes one file only.
        let (environment, file) = match &paths[..] {
            [] => Default::default(),
            [path] => (String::new(), format!(" --kubeconfig {}", quote(path))),
            paths => (format!("KUBECONFIG={} ", quote(&paths.join(":"))), String::new()),
        };
        let named = context.as_deref().map(|name| format!(" --context {}", quote(name)));
        Self { environment, flags: file + &named.unwrap_or_default(), context }
    }

    /// Files do not say which cluster they are from, so what no flag gave is left for the reader to set.
    pub fn for_files(kubeconfig: Option<&Path>, context: Option<String>) -> Self {
        let (environment, file) = match kubeconfig {
            Some(path) => (String::new(), format!(" --kubeconfig {}", quote(&path.to_string_lossy()))),
            // The variable can name several files, which the flag cannot.
            None => (format!("KUBECONFIG={} ", required("KUBECONFIG")), String::new()),
        };
        let named = context.as_deref().map_or_else(|| required("CONTEXT"), quote);
        Self { environment, flags: format!("{file} --context {named}"), context }
    }

    pub fn line(&self, namespace: &str, arguments: &[&str]) -> String {
        format!("{}kubectl{} -n {} {}", self.environment, self.flags, quote(namespace), join(arguments))
    }

    /// kubectl passes a plugin only the flags that follow its name.
    pub fn plugin(&self, namespace: &str, arguments: &[&str]) -> String {
        format!("{}kubectl stuck {}{} -n {}", self.environment, join(arguments), self.flags, quote(namespace))
    }

    /// `kubectl delete pod` has no precondition, so this sends the request itself.
    pub fn delete(&self, pod: Tie, force: bool) -> String {
        let request = self.line(pod.namespace, &["delete", "--raw", &pod.path(), "-f", "-"]);
        // The answer is the whole pod, with its environment.
        format!("printf %s {} | {request} >/dev/null", quote(&escape_json(&pod.delete_options(force).to_string())))
    }

    pub fn remove_finalizer(&self, pod: Tie, index: usize, finalizer: &str) -> String {
        let patch = escape_json(&pod.finalizer_removal(index, finalizer).to_string());
        self.line(pod.namespace, &["patch", "pod", pod.name, "--type=json", "-p", &patch])
    }
}
