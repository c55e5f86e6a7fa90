//! How the plugin reads a cluster: nothing twice, and many objects in few requests.

use std::collections::BTreeSet;

use harness::cases;
use harness::objects::*;
use harness::proxy::{Fault, Proxy};

use super::dump::{assert_same_answers, comparable};
use super::*;
use crate::cluster;

/// More than are read one by one, whatever their kind.
const MANY: usize = 70;

/// The output, and the URLs that it took.
fn watched(plane: &Plane, arguments: &str, fault: fn(&str) -> Fault) -> (Output, Vec<String>) {
    let proxy = Proxy::start(plane);
    proxy.set(move |request| fault(&request.url));
    let output = run(&mut plugin_as(plane, &proxy.kubeconfig, arguments));
    (output, proxy.requests(|_| true).into_iter().map(|request| request.url).collect())
}

#[track_caller]
fn assert_nothing_twice(arguments: &str, urls: &[String]) {
    let mut seen = BTreeSet::new();
    let repeated = Vec::from_iter(urls.iter().filter(|url| !seen.insert(*url)));
    assert!(repeated.is_empty(), "{arguments}: {repeated:#?}");
}

/// On each node a wedged pod with a Job and a gang of its own, and a healthy member of that gang. They are spread
/// over namespaces. Every tenth has lost its Job and its Node.
fn crowd() -> Plane {
    let plane = cluster();
    (0..20).for_each(|team| plane.namespace(&format!("team-{team}")));
    for index in 0..MANY {
        let (node, namespace, job) = (format!("n{index}"), format!("team-{}", index % 20), format!("job-{index}"));
        let member = |name: String| {
            Pod::new(&name).namespace(&namespace).node(&node).gpus(4).label("kueue.x-k8s.io/pod-group-name", &job)
        };
        let mut uid = "deleted".to_owned();
        if index % 10 != 0 {
            plane.node(&node);
            let template = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}});
            let object = json!({"metadata": {"name": job}, "spec": {"template": template}});
            let object = plane.post(&format!("/apis/batch/v1/namespaces/{namespace}/jobs"), object);
            uid = object["metadata"]["uid"].as_str().unwrap().into();
        }
        let wedged = plane.plant(member(format!("wedged-{index}")).owner("Job", &job, &uid), 600);
        plane.event(&wedged, "FailedKillPod", KILL_CONTAINER);
        plane.create(member(format!("healthy-{index}")));
    }
    plane.create(Pod::new("unrelated").namespace("team-0"));
    plane
}

#[test]
fn no_request_is_made_twice() {
    let plane = Plane::start();
    cases::strand_all(&plane);
    let pods = ["wedged", "wedged-in-gang", "on-deleted-node", "network-plugin", "storage-driver", "job-deleted"];
    let others = ["explain -A", "explain -A --node powered-off", "recover wedged-in-gang --dry-run", "dump -A"];
    for arguments in pods.map(|pod| format!("explain {pod}")).into_iter().chain(others.map(String::from)) {
        let (output, urls) = watched(&plane, &format!("{arguments} --threshold 0"), |_| Fault::None);
        output.ok();
        assert_nothing_twice(&arguments, &urls);
    }
}

#[test]
fn many_pods_take_few_requests_and_get_the_answers_that_each_gets_alone() {
    let plane = crowd();
    let (output, urls) = watched(&plane, "explain -A -o json", |_| Fault::None);
    assert!(urls.len() <= 20, "{urls:#?}");
    assert_nothing_twice("explain -A", &urls);
    let together = comparable(parse(output.ok()));
    assert_eq!(together["items"].as_array().unwrap().len(), MANY);
    for (namespace, pod) in [("team-0", "wedged-0"), ("team-3", "wedged-23"), ("team-9", "wedged-69")] {
        let mut alone = comparable(parse(stuck(&plane, &format!("explain {namespace}/{pod} -o json")).ok()));
        merge(&mut alone, json!({"next_steps": []}));
        alone["scope"] = Value::Null;
        assert_eq!(together["items"].as_array().unwrap().iter().find(|item| item["pod"] == pod), Some(&alone));
    }

    // Someone who may get a Job need not be allowed to list them.
    let no_list = |url: &str| if url.contains("/jobs?") { Fault::Status(403, "x: y") } else { Fault::None };
    let (output, urls) = watched(&plane, "explain -A -o json", no_list);
    assert_eq!(comparable(parse(output.ok()))["items"], together["items"]);
    assert_nothing_twice("explain -A", &urls);

    // A wide list that fails says nothing about any of those that it stood for.
    let no_events = |url: &str| if url.contains("/events?") { Fault::Status(403, "x: y") } else { Fault::None };
    let blind = parse(watched(&plane, "explain -A -o json", no_events).0.ok());
    assert!(blind["items"].as_array().unwrap().iter().all(|item| item["unseen"].to_string().contains("events")));
    assert_has(&blind["next_steps"].to_string(), &["until the rest can be read"]);

    let questions = ["explain -A -n default", "explain team-3/wedged-23", "explain -n team-5 --node n5", "list -A"]
        .map(String::from);
    assert!(!assert_same_answers(&plane, &plane.kubeconfig, "-A", &questions).contains("unrelated"));
}

#[test]
fn a_dump_of_many_jobs_holds_no_task_of_another() {
    let plane = cluster();
    let task = |job: &str| Pod::new(job).iris(&format!("/user/{job}/0:0")).label("iris.job_id", job);
    for index in 0..MANY {
        plane.plant(task(&format!("job-{index}")), 600);
    }
    plane.create(task("unrelated").node("elsewhere"));
    plane.create(Pod::new("retry").node("elsewhere").iris("/user/job-7/0:1").label("iris.job_id", "job-7"));
    let dump = assert_same_answers(&plane, &plane.kubeconfig, "-A", &["explain default/job-7".into()]);
    assert!(dump.contains("retry") && !dump.contains("unrelated"));
}
