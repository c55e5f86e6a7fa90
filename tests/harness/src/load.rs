//! Fills etcd with copies of one object, which is many times faster than the API.

use std::ops::Range;

use serde_json::{Value, json};

use crate::objects::{Pod, ago, node_path};
use crate::plane::Plane;

/// Stands for the serial number in a template. Copies put seven digits in its place, so every length stays right.
pub const SERIAL: &str = "9876543";
const NODE: &str = "node-1234567";

pub fn node_name(number: usize) -> String {
    format!("node-{number:07}")
}

/// An object's record as the API server wrote it, in protobuf.
pub struct Template {
    key: String,
    uid: String,
    record: Vec<u8>,
    /// Where the serial number and the node's name stand in the record.
    places: [Vec<usize>; 2],
}

impl Template {
    fn take(plane: &Plane, key: String, uid: &str) -> Self {
        let mut record = plane.etcd_get(&key);
        plane.etcd_delete(&key);
        let find = |record: &[u8], text: &str| -> Vec<usize> {
            record
                .windows(text.len())
                .enumerate()
                .filter(|(_, window)| *window == text.as_bytes())
                .map(|(at, _)| at)
                .collect()
        };
        for at in find(&record, uid) {
            record[at..][..SERIAL.len()].copy_from_slice(SERIAL.as_bytes());
        }
        Self {
            key,
            uid: format!("{SERIAL}{}", &uid[SERIAL.len()..]),
            places: [find(&record, SERIAL), find(&record, NODE)],
            record,
        }
    }

    /// The pod's name must hold [`SERIAL`]. A terminating one is past its deadline within a second.
    pub fn pod(plane: &Plane, pod: Pod, terminating: bool) -> Self {
        let pod = if terminating { plane.strand(pod.node(NODE)) } else { plane.create(pod.node(NODE)) };
        Self::take(plane, pod.etcd_key(), pod.uid())
    }

    pub fn node(plane: &Plane, status: Value) -> Self {
        let name = format!("node-{SERIAL}");
        plane.node(&name);
        let node = plane.patch(&format!("{}/status", node_path(&name)), json!({"status": status}));
        Self::take(plane, format!("/registry/minions/{name}"), node["metadata"]["uid"].as_str().unwrap())
    }

    /// An event about the copy of `pod` that has the same number.
    pub fn event(plane: &Plane, pod: &Self, reason: &str, message: &str) -> Self {
        let name = format!("event-{SERIAL}");
        let event = json!({
            "metadata": {"name": name}, "type": "Warning", "reason": reason, "message": message,
            "involvedObject": {"kind": "Pod", "namespace": "default", "uid": pod.uid},
        });
        let event = plane.post("/api/v1/namespaces/default/events", event);
        Self::take(plane, format!("/registry/events/default/{name}"), event["metadata"]["uid"].as_str().unwrap())
    }

    pub fn config_map(plane: &Plane, namespace: &str) -> Self {
        let name = format!("map-{SERIAL}");
        let map =
            plane.post(&format!("/api/v1/namespaces/{namespace}/configmaps"), json!({"metadata": {"name": name}}));
        Self::take(plane, format!("/registry/configmaps/{namespace}/{name}"), map["metadata"]["uid"].as_str().unwrap())
    }

    /// Writes one copy for each number, spread over `nodes` nodes. Writing a copy again is an update.
    pub fn write(&self, plane: &Plane, numbers: Range<usize>, nodes: usize) {
        numbers.for_each(|number| plane.etcd_put(&[self.copy(number, nodes)]));
    }

    /// Faster, but only for when no client watches: a batch shares one revision, and a watch that resumed
    /// inside it would miss the rest.
    pub fn write_in_batches(&self, plane: &Plane, numbers: Range<usize>, nodes: usize) {
        for batch in numbers.collect::<Vec<_>>().chunks(100) {
            plane.etcd_put(&batch.iter().map(|&number| self.copy(number, nodes)).collect::<Vec<_>>());
        }
    }

    /// Writes pods in batches, so only before any client watches.
    /// Returns once the API server's cache has them all, and terminating ones are past their deadline.
    pub fn fill(&self, plane: &Plane, count: usize, nodes: usize) {
        let last = count - 1;
        self.write_in_batches(plane, 0..last, nodes);
        // With a revision to itself, it reaches the cache after every batch.
        self.write(plane, last..count, nodes);

        let key = self.key(last);
        let (namespace, name) = key.strip_prefix("/registry/pods/").unwrap().split_once('/').unwrap();
        let cached = format!("/api/v1/namespaces/{namespace}/pods/{name}?resourceVersion=0");
        crate::wait::eventually(|| plane.exists(&cached));
        let deadline = plane.get(&cached)["metadata"]["deletionTimestamp"].take();
        crate::wait::eventually(|| deadline.as_str().is_none_or(|deadline| *deadline <= *ago(0)));
    }

    pub fn key(&self, number: usize) -> String {
        self.key.replace(SERIAL, &format!("{number:07}"))
    }

    fn copy(&self, number: usize, nodes: usize) -> (String, Vec<u8>) {
        let mut record = self.record.clone();
        for (places, text) in self.places.iter().zip([format!("{number:07}"), node_name(number % nodes)]) {
            places.iter().for_each(|&at| record[at..][..text.len()].copy_from_slice(text.as_bytes()));
        }
        (self.key(number), record)
    }
}
