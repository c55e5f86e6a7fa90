//! etcd and kube-apiserver. With no kubelet, a deleted pod that is bound stays for good: a real stuck pod.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http::{Client, Identity, Reply};
use crate::process::{Process, command, free_port};

pub const ADMIN_TOKEN: &str = "admin-token-of-the-test-plane";
pub const CONTEXT: &str = "loopback";

pub struct Plane {
    pub api_server: Process,
    pub etcd: Process,
    pub url: String,
    /// For the administrator.
    pub kubeconfig: PathBuf,
    pub client: Client,
    pub identity: Identity,
    launch: Launch,
    dir: TempDir,
}

struct Launch {
    program: &'static str,
    etcd_ports: [u16; 2],
    port: u16,
    dir: PathBuf,
}

impl Launch {
    fn etcd(&self) -> Process {
        let [clients, peers] = self.etcd_ports.map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = Process::start(command("etcd").current_dir(&self.dir).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8000000000",
            "--max-request-bytes=10000000",
            "--election-timeout=500",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
        ]));
        etcd.wait_until(120, || crate::http::get(&format!("{clients}/health")).status == 200);
        etcd
    }

    fn api_server(&self, client: &Client) -> Process {
        let mut server = Process::start(command(self.program).current_dir(&self.dir).args([
            &format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_ports[0]),
            &format!("--secure-port={}", self.port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=loopback",
            "--service-account-key-file=tls.pub",
            "--service-account-signing-key-file=tls.key",
            "--service-cluster-ip-range=10.96.0.0/24",
            // No controller runs here to create default service accounts or to lift a new node's taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]));
        let answers = |path: &str| {
            let url = format!("https://127.0.0.1:{}{path}", self.port);
            client.send("GET", &url, &[("authorization", &format!("Bearer {ADMIN_TOKEN}"))], &[]).status == 200
        };
        server.wait_until(600, || answers("/readyz") && answers("/api/v1/namespaces/default"));
        server
    }
}

impl Plane {
    pub fn start() -> Self {
        Self::start_with("kube-apiserver")
    }

    pub fn start_with(program: &'static str) -> Self {
        let (dir, identity) = (TempDir::new().unwrap(), Identity::generate());
        let tokens = format!("{ADMIN_TOKEN},admin,admin,system:masters\n");
        let files =
            [("tls.crt", identity.certificate()), ("tls.key", identity.key()), ("tls.pub", identity.public_key())];
        for (name, text) in files.into_iter().chain([("tokens.csv", tokens)]) {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        let launch =
            Launch { program, etcd_ports: [free_port(), free_port()], port: free_port(), dir: dir.path().into() };
        let (client, url) = (Client::new(Some(&identity)), format!("https://127.0.0.1:{}", launch.port));
        let (etcd, api_server) = (launch.etcd(), launch.api_server(&client));
        let mut plane = Self { api_server, etcd, url, kubeconfig: PathBuf::new(), client, identity, launch, dir };
        plane.kubeconfig = plane.kubeconfig_for(&plane.url, json!({"token": ADMIN_TOKEN}));
        plane
    }

    pub fn restart_api_server(&mut self) {
        self.api_server.kill();
        self.api_server = self.launch.api_server(&self.client);
    }

    /// Restarts everything on an empty etcd, whose revisions start again from 1.
    pub fn restart_empty(&mut self) {
        self.api_server.kill();
        self.etcd.kill();
        std::fs::remove_dir_all(self.path("etcd")).unwrap();
        self.etcd = self.launch.etcd();
        self.restart_api_server();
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

    /// Calls etcd's JSON gateway.
    pub fn etcd_call(&self, method: &str, request: Value) -> Value {
        let url = format!("http://127.0.0.1:{}/v3/kv/{method}", self.launch.etcd_ports[0]);
        self.client.send("POST", &url, &[], request.to_string().as_bytes()).json()
    }

    pub fn etcd_get(&self, key: &str) -> Vec<u8> {
        let answer = self.etcd_call("range", json!({"key": BASE64_STANDARD.encode(key)}));
        BASE64_STANDARD.decode(answer["kvs"][0]["value"].as_str().unwrap()).unwrap()
    }

    /// At most 128 records.
    pub fn etcd_put(&self, records: &[(String, Vec<u8>)]) {
        let put = |(key, value): &(String, Vec<u8>)| json!({"request_put": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(value)}});
        self.etcd_call("txn", json!({"success": records.iter().map(put).collect::<Vec<_>>()}));
    }

    pub fn etcd_delete(&self, key: &str) {
        self.etcd_call("deleterange", json!({"key": BASE64_STANDARD.encode(key)}));
    }

    /// Throws away etcd's history.
    pub fn compact(&self) {
        self.etcd_put(&[("/compaction-marker".into(), vec![1])]);
        let revision = self.etcd_call("range", json!({"key": "AA=="}))["header"]["revision"].clone();
        self.etcd_call("compaction", json!({"revision": revision, "physical": true}));
    }
}
