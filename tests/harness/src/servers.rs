//! The processes of a control plane: etcd and kube-apiserver.

use std::path::Path;

use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http::{Client, Identity};
use crate::plane::ADMIN_TOKEN;
use crate::process::{Process, command, free_port};

#[derive(Clone, Copy)]
pub struct Programs {
    pub api_server: &'static str,
    pub etcd: &'static str,
    /// The API server reaches pods only through [`crate::tunnel`].
    pub tunnel: bool,
    /// Pods get their tokens, which takes a controller to make the default service accounts.
    pub admits_service_accounts: bool,
    /// More flags for the API server.
    pub flags: &'static [String],
}

impl Default for Programs {
    fn default() -> Self {
        Self { api_server: "kube-apiserver", etcd: "etcd", tunnel: false, admits_service_accounts: false, flags: &[] }
    }
}

pub struct Servers {
    pub api_server: Process,
    pub etcd: Process,
    pub url: String,
    pub client: Client,
    pub identity: Identity,
    pub(crate) restarted: bool,
    launch: Launch,
}

struct Launch {
    programs: Programs,
    etcd_ports: [u16; 2],
    port: u16,
    dir: TempDir,
}

impl Launch {
    fn etcd(&self) -> Process {
        let [clients, peers] = self.etcd_ports.map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = Process::start(command(self.programs.etcd).current_dir(&self.dir).args([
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
        let accounts = if self.programs.admits_service_accounts { "" } else { ",ServiceAccount" };
        let tunnel = self.programs.tunnel.then(|| crate::tunnel::configure(self.dir.path()));
        let mut server = Process::start(
            command(self.programs.api_server).current_dir(&self.dir).args(tunnel).args(self.programs.flags).args([
                &format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_ports[0]),
                &format!("--secure-port={}", self.port),
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--tls-cert-file=tls.crt",
                "--tls-private-key-file=tls.key",
                "--token-auth-file=tokens.csv",
                "--allow-privileged",
                "--authorization-mode=RBAC",
                "--service-account-issuer=loopback",
                "--service-account-key-file=tls.pub",
                "--service-account-signing-key-file=tls.key",
                "--service-cluster-ip-range=10.96.0.0/24",
                // Usually no controller runs to create default service accounts or to lift a new node's taint.
                &format!("--disable-admission-plugins=TaintNodesByCondition{accounts}"),
            ]),
        );
        let answers = |path: &str| {
            let url = format!("https://127.0.0.1:{}{path}", self.port);
            client.send("GET", &url, &[("authorization", &format!("Bearer {ADMIN_TOKEN}"))], &[]).status == 200
        };
        server.wait_until(600, || answers("/readyz") && answers("/api/v1/namespaces/default"));
        server
    }
}

impl Servers {
    pub(crate) fn start(programs: Programs) -> Self {
        let (dir, identity) = (TempDir::new().unwrap(), Identity::generate());
        identity.save(dir.path());
        std::fs::write(dir.path().join("tokens.csv"), format!("{ADMIN_TOKEN},admin,admin,system:masters\n")).unwrap();
        let launch = Launch { programs, etcd_ports: [free_port(), free_port()], port: free_port(), dir };
        let (client, url) = (Client::new(Some(&identity)), format!("https://127.0.0.1:{}", launch.port));
        let (etcd, api_server) = (launch.etcd(), launch.api_server(&client));
        Self { api_server, etcd, url, client, identity, restarted: false, launch }
    }

    pub(crate) fn directory(&self) -> &Path {
        self.launch.dir.path()
    }

    pub fn restart_api_server(&mut self) {
        self.api_server.kill();
        self.restarted = true;
        self.api_server = self.launch.api_server(&self.client);
    }

    /// Restarts everything on an empty etcd, whose revisions start again from 1.
    pub fn restart_empty(&mut self) {
        self.api_server.kill();
        self.etcd.kill();
        std::fs::remove_dir_all(self.directory().join("etcd")).unwrap();
        self.etcd = self.launch.etcd();
        self.restart_api_server();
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
