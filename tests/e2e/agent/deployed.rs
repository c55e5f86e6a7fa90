//! The chart's agent, where the API server's pod proxy reaches it.

use std::collections::HashMap;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use harness::daemon::Daemon;
use harness::machine::Machine;
use harness::objects::Pod;
use harness::plane::Plane;
use serde_json::{Value, json};

use crate::deployment::helm_install;

pub const DAEMON_SET: &str = "/apis/apps/v1/namespaces/monitoring/daemonsets/stuck-pod-agent";

/// A control plane with the Ready node `node-1`.
pub struct Network {
    pub plane: Plane,
    /// From a pod's address to the loopback address that stands in for it.
    routes: Arc<Mutex<HashMap<String, String>>>,
}

impl Network {
    pub fn start() -> Self {
        let routes = Arc::<Mutex<HashMap<String, String>>>::default();
        let known = routes.clone();
        let plane = harness::tunnel::plane(move |target| {
            TcpStream::connect(known.lock().unwrap().get(target).ok_or(std::io::ErrorKind::HostUnreachable)?)
        });
        plane.node("node-1");
        Self { plane, routes }
    }

    /// In the namespace `monitoring`.
    pub fn install_chart(&self) {
        helm_install(&self.plane, "stuck-pod-exporter", json!({"agent": {"enabled": true}}));
    }

    /// Creates the DaemonSet's pod on `node`, with a real agent on `machine` behind it.
    pub fn start_agent(&self, node: &str, machine: &Machine) -> Daemon {
        let kubeconfig = self.plane.kubeconfig_with_token(&self.plane.token_of("monitoring", "stuck-pod-agent"));
        let agent = machine.start_agent(super::AGENT, &kubeconfig, node, &[]).ready();
        self.run(pod_of(&self.plane.get(DAEMON_SET), &format!("agent-{node}")).node(node), &agent.address);
        agent
    }

    /// Creates a running pod whose port 8080 leads to `address`.
    pub fn run(&self, pod: Pod, address: &str) -> Pod {
        let mut routes = self.routes.lock().unwrap();
        let ip = format!("192.0.2.{}", routes.len() + 1);
        routes.insert(format!("{ip}:8080"), address.into());
        self.plane.create(pod.with(json!({"status": {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}]}})))
    }
}

/// As the DaemonSet controller makes it, on `node-1`.
pub fn pod_of(set: &Value, name: &str) -> Pod {
    let field = |name: &str| set["metadata"][name].as_str().unwrap();
    let pod = Pod(set["spec"]["template"].clone()).with(json!({"metadata": {"name": name}}));
    pod.namespace(field("namespace")).node("node-1").owner("DaemonSet", field("name"), field("uid"))
}
