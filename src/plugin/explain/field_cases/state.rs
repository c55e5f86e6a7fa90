//! Small dumps, written a line at a time.

use std::rc::Rc;

use clap::Parser;
use harness::objects::*;
use serde_json::{Value, json};

use crate::api::wire::Raw;
use crate::plugin::explain::{Explanation, diagnose};
use crate::plugin::outside::Outside;
use crate::plugin::session::{FileFlags, SessionFlags};
use crate::report::gang::Gangs;

/// The pod `default/p` on the Ready node `node-1`, and the objects around it.
#[derive(Clone)]
pub struct Scene {
    pod: Pod,
    node: Value,
    others: Vec<Value>,
}

pub fn state(pod: impl FnOnce(Pod) -> Pod) -> Scene {
    let deleted = json!({"metadata": {"uid": "u", "deletionTimestamp": ago(600), "deletionGracePeriodSeconds": 30}});
    let node = json!({"kind": "Node", "metadata": {"name": "node-1"}, "status": {"conditions": [ready("True")]}});
    Scene { pod: pod(Pod::new("p").with(deleted)), node, others: Vec::new() }
}

pub fn ready(status: &str) -> Value {
    json!({"type": "Ready", "status": status})
}

impl Scene {
    pub fn node(mut self, patch: Value) -> Self {
        merge(&mut self.node, patch);
        self
    }

    pub fn and(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.others.extend(objects);
        self
    }

    /// Each is later than the one before.
    pub fn event(self, reason: &str, message: &str) -> Self {
        let number = self.others.len();
        self.and([json!({
            "kind": "Event", "metadata": {"namespace": "default", "name": format!("e{number}")},
            "involvedObject": {"uid": "u"}, "reason": reason, "message": message, "lastTimestamp": ago(500 - 10 * number as i64),
        })])
    }

    pub fn kill_error(self, of: &str, detail: &str) -> Self {
        self.event(
            "FailedKillPod",
            &format!("error killing pod: failed to \"Kill{of}\" with Kill{of}Error: {detail:?}"),
        )
    }

    pub fn dump(&self) -> String {
        [&self.pod.0, &self.node].into_iter().chain(&self.others).map(|object| format!("---\n{object}\n")).collect()
    }

    pub fn explain(&self) -> Explanation {
        #[derive(Parser)]
        struct CaseFlags {
            #[command(flatten)]
            session: SessionFlags,
            #[command(flatten)]
            files: FileFlags,
            #[command(flatten)]
            outside: Outside,
        }
        let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
        std::fs::write(&file, self.dump()).unwrap();
        let flags = CaseFlags::parse_from(["explain", "--now", &ago(0), "-f", file.path().to_str().unwrap()]);
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let session = flags.session.open_one(&flags.files).await.unwrap();
            let pod = || Rc::new(Raw::Parsed(&self.pod.0).decode().unwrap());
            let mut explanation =
                session.read(|cluster| diagnose(&session, cluster, &Gangs::default(), pod())).await.unwrap();
            explanation.advise(&session, &flags.outside).await;
            explanation
        })
    }
}

pub fn ended(pod: Pod) -> Pod {
    pod.state("Running", terminated(0, "Completed"))
}

pub fn starting(pod: Pod) -> Pod {
    pod.state("Pending", json!({"waiting": {"reason": "ContainerCreating"}}))
}

pub fn spec(patch: Value) -> Value {
    json!({"spec": patch})
}

pub fn task(patch: Value) -> Value {
    let mut container = json!({"name": "task", "image": "trainer"});
    merge(&mut container, patch);
    spec(json!({"containers": [container]}))
}

pub fn volume(mut source: Value) -> Value {
    source["name"] = json!("data");
    spec(json!({"volumes": [source]}))
}

pub fn claiming(pod: Pod, names: &[&str]) -> Pod {
    let entries: Vec<Value> =
        names.iter().map(|name| json!({"name": name, "resourceClaimTemplateName": "t"})).collect();
    let made: Vec<Value> = names.iter().map(|name| json!({"name": name, "resourceClaimName": name})).collect();
    pod.with(json!({"spec": {"resourceClaims": entries}, "status": {"resourceClaimStatuses": made}}))
}

pub fn claim(name: &str, driver: &str, devices: u32) -> Value {
    let results: Vec<Value> =
        (0..devices).map(|n| json!({"driver": driver, "pool": "a", "device": format!("d{n}")})).collect();
    json!({
        "apiVersion": "resource.k8s.io/v1beta1", "kind": "ResourceClaim", "metadata": {"namespace": "default", "name": name},
        "status": {"allocation": {"devices": {"results": results}}},
    })
}

pub fn webhook(operation: &str, resource: &str, policy: &str, endpoints: Value) -> [Value; 2] {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
    let service = json!({"service": {"namespace": "gate", "name": "gate"}});
    let hook = json!({"name": "gate.example.com", "failurePolicy": policy, "clientConfig": service, "rules": [rule]});
    let slice = json!({"namespace": "gate", "name": "gate-1", "labels": {"kubernetes.io/service-name": "gate"}});
    [
        json!({"kind": "ValidatingWebhookConfiguration", "metadata": {"name": "gate"}, "webhooks": [hook]}),
        json!({"kind": "EndpointSlice", "metadata": slice, "endpoints": endpoints}),
    ]
}

pub fn dead_webhook(operation: &str, resource: &str) -> [Value; 2] {
    webhook(operation, resource, "Fail", Value::Null)
}
