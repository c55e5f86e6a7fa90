//! etcd and kube-apiserver. With no kubelet, a deleted pod that is bound stays for good: a real stuck pod.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http::Reply;
use crate::pool::{self, Baseline};
use crate::process::{Process, command};
use crate::servers::{Programs, Servers};

pub const ADMIN_TOKEN: &str = "admin-token-of-the-test-plane";
pub const CONTEXT: &str = "loopback";

/// A control plane that no other test uses meanwhile.
pub struct Plane {
    /// For the administrator.
    pub kubeconfig: PathBuf,
    /// `None` only while the plane is dropped.
    servers: Option<Servers>,
    /// What to put back before the servers go to the next test. `None` if they never do.
    baseline: Option<Baseline>,
    dir: TempDir,
}

impl Deref for Plane {
    type Target = Servers;

    fn deref(&self) -> &Servers {
        self.servers.as_ref().unwrap()
    }
}

impl DerefMut for Plane {
    fn deref_mut(&mut self) -> &mut Servers {
        self.servers.as_mut().unwrap()
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        if let Some((servers, baseline)) = self.servers.take().zip(self.baseline.take()) {
            pool::give_back(servers, baseline);
        }
    }
}

impl Plane {
    /// An empty cluster, on the servers of an earlier test if there are any.
    pub fn start() -> Self {
        let (servers, baseline) = pool::take();
        Self::on(servers, Some(baseline))
    }

    pub fn start_with(api_server: &'static str) -> Self {
        Self::start_new(Programs { api_server, ..Programs::default() })
    }

    /// On servers that no other test has used or will use.
    pub fn start_new(programs: Programs) -> Self {
        Self::on(Servers::start(programs), None)
    }

    fn on(servers: Servers, baseline: Option<Baseline>) -> Self {
        let dir = TempDir::new().unwrap();
        servers.identity.save(dir.path());
        let mut plane = Self { kubeconfig: PathBuf::new(), servers: Some(servers), baseline, dir };
        plane.kubeconfig = plane.kubeconfig_with_token(ADMIN_TOKEN);
        plane
    }

    pub fn start_controller_manager(&self, controllers: &str) -> Process {
        Process::start(command("kube-controller-manager").arg("--kubeconfig").arg(&self.kubeconfig).args([
            &format!("--controllers={controllers}"),
            "--secure-port=0",
            "--leader-elect=false",
            "--node-monitor-period=1s",
            "--node-monitor-grace-period=8s",
            "--node-startup-grace-period=8s",
            "--node-eviction-rate=100",
        ]))
    }

    pub fn start_scheduler(&self) -> Process {
        Process::start(self.tool("kube-scheduler").args(["--secure-port=0", "--leader-elect=false"]))
    }

    /// A path in the plane's temporary directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name).to_str().unwrap().into()
    }

    pub fn kubeconfig_for(&self, server: &str, user: Value) -> PathBuf {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": CONTEXT,
            "clusters": [{"name": "c", "cluster": {"server": server, "certificate-authority": self.path("tls.crt")}}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": "c", "user": "u"}}],
        });
        self.write_file(&format!("kubeconfig-{}", SERIAL.fetch_add(1, Ordering::Relaxed)), config.to_string()).into()
    }

    pub fn kubeconfig_with_token(&self, token: &str) -> PathBuf {
        self.kubeconfig_for(&self.url, json!({"token": token}))
    }

    /// kubectl or helm, as the administrator.
    pub fn tool(&self, program: &str) -> Command {
        let mut tool = command(program);
        tool.env("HOME", self.dir.path()).arg("--kubeconfig").arg(&self.kubeconfig);
        tool
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let token = format!("Bearer {ADMIN_TOKEN}");
        self.client.send(
            method,
            &format!("{}{path}", self.url),
            &[headers, &[("authorization", &token)]].concat(),
            body,
        )
    }

    pub fn request(&self, method: &str, path: &str, body: &Value) -> Reply {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        self.send(method, path, &[("content-type", kind)], body.to_string().as_bytes())
    }

    pub fn exists(&self, path: &str) -> bool {
        self.send("GET", path, &[], &[]).status != 404
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, &[], &[]).json()
    }

    #[track_caller]
    pub fn post(&self, path: &str, object: Value) -> Value {
        self.request("POST", path, &object).json()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.request("PATCH", path, &patch).json()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        self.request("DELETE", path, &json!({})).json()
    }

    #[track_caller]
    pub fn force_delete(&self, path: &str) -> Value {
        self.request("DELETE", path, &json!({"gracePeriodSeconds": 0})).json()
    }
}
