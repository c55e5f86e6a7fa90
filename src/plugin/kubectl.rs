//! kubectl commands that name their cluster.

use std::path::{Path, PathBuf};

use super::connection::ConnectionFlags;
use super::output::escape_json;
use super::shell::{join, quote, required};
use crate::api::precondition::Precondition;

#[derive(Clone, Debug)]
pub(crate) struct Kubectl {
    /// Comes before the program.
    environment: String,
    flags: String,
    pub context: Option<String>,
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

    /// With the same identity and server.
    pub fn with(self, connection: &ConnectionFlags) -> Self {
        Self { flags: self.flags + &connection.spelled(), ..self }
    }

    pub fn line(&self, namespace: &str, arguments: &[&str]) -> String {
        format!("{}kubectl{}{} {}", self.environment, self.flags, namespace_flag(namespace), join(arguments))
    }

    /// kubectl passes a plugin only the flags that follow its name.
    pub fn plugin(&self, namespace: &str, arguments: &[&str]) -> String {
        format!("{}kubectl stuck {}{}{}", self.environment, join(arguments), self.flags, namespace_flag(namespace))
    }

    /// `kubectl delete pod` has no precondition, so this sends the request itself.
    pub fn delete(&self, pod: Precondition, force: bool) -> String {
        self.delete_at(&pod.path(), pod, force)
    }

    pub fn delete_at(&self, path: &str, object: Precondition, force: bool) -> String {
        self.send("delete", object.namespace, path, &object.delete_options(force))
    }

    /// `kubectl drain` would take whichever pods are there by then.
    pub fn evict(&self, pod: Precondition) -> String {
        let (path, body) = pod.eviction();
        self.send("create", pod.namespace, &path, &body)
    }

    fn send(&self, verb: &str, namespace: &str, path: &str, body: &serde_json::Value) -> String {
        let request = self.line(namespace, &[verb, "--raw", path, "-f", "-"]);
        // The answer can be the whole object, and a pod's has its environment.
        format!("printf %s {} | {request} >/dev/null", quote(&escape_json(&body.to_string())))
    }

    pub fn remove_finalizer(&self, pod: Precondition, index: usize, finalizer: &str) -> String {
        let patch = escape_json(&pod.finalizer_removal(index, finalizer).to_string());
        self.line(pod.namespace, &["patch", "pod", pod.name, "--type=json", "-p", &patch])
    }
}

/// Nothing for a cluster-wide object.
fn namespace_flag(namespace: &str) -> String {
    if namespace.is_empty() { String::new() } else { format!(" -n {}", quote(namespace)) }
}
