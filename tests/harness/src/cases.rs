//! The ways in which pods get stuck in the field, each with the verdict that it must get.

use serde_json::json;

use crate::objects::*;
use crate::plane::Plane;

/// Classification, cause and whether the pod may be running.
pub type Verdict = (&'static str, &'static str, bool);

/// Sets up every case. Returns the name and verdict of each stuck pod, sorted; `within-long-grace` is not stuck.
pub fn strand_all(plane: &Plane) -> Vec<(String, Verdict)> {
    ["node-1", "powered-off", "stalled"].iter().for_each(|name| plane.node(name));
    plane.make_unreachable("powered-off");
    plane.set_ready("stalled", "False");
    plane.namespace("finalized");

    let mut expected = Vec::new();
    let mut expect = |pod: Pod, verdict: Verdict| {
        expected.push((pod.field("name").to_owned(), verdict));
        pod
    };
    let mut case = |pod: Pod, verdict: Verdict| expect(plane.strand(pod), verdict);
    let stopped = || terminated(143, "Error");

    let pod = case(Pod::new("wedged").gpus(8).iris("/user/job/0:3"), ("node_cleanup", "container_kill_failed", true));
    plane.event(&pod, "FailedKillPod", KILL_CONTAINER);
    let pod = Pod::new("wedged-in-gang").gpus(8).iris("/user/gang/1:0").finalizers(&[KUEUE]);
    plane.event(&case(pod, ("finalizer", "container_kill_failed", true)), "FailedKillPod", KILL_CONTAINER);
    let pod = Pod::new("uninterruptible").with(json!({
        "spec": {"containers": [{"name": "a", "image": "i"}, {"name": "b", "image": "i"}]},
        "status": {"containerStatuses": [container_status("a", stopped()), container_status("b", running())]},
    }));
    case(pod, ("node_cleanup", "containers_running", true));
    case(Pod::new("on-powered-off-node").node("powered-off"), ("node_cleanup", "node_unreachable", true));
    case(Pod::new("on-stalled-node").node("stalled"), ("node_cleanup", "node_not_ready", true));
    case(Pod::new("on-deleted-node").node("gone"), ("node_cleanup", "node_missing", true));
    let pod = case(
        Pod::new("network-plugin").state("Running", stopped()),
        ("node_cleanup", "sandbox_teardown_failed", false),
    );
    plane.event(&pod, "FailedKillPod", KILL_SANDBOX);
    let volumes = json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
    case(Pod::new("storage-driver").finished().with(volumes), ("terminal", "kubelet_cleanup_pending", false));
    let pod =
        Pod::new("job-deleted").node("gone").grace(0).finalizers(&[JOB_TRACKING]).owner("Job", "deleted", "job-uid");
    case(pod.state("Failed", stopped()), ("finalizer", "job_missing", false));
    case(
        Pod::new("forgotten-gang").grace(0).finalizers(&[KUEUE]).finished(),
        ("finalizer", "finalizer_pending", false),
    );
    case(
        Pod::new("orphaned").namespace("finalized").finalizers(&["example.com/hold"]),
        ("finalizer", "namespace_missing", true),
    );
    plane.force_finalize_namespace("finalized");
    case(
        Pod::new("marked-failed").node("powered-off").state("Failed", running()),
        ("terminal", "node_unreachable", true),
    );
    let pulling = json!({"waiting": {"reason": "ContainerCreating"}});
    case(Pod::new("image-pull").state("Pending", pulling), ("node_cleanup", "startup_pending", true));
    let lost = terminated(137, "ContainerStatusUnknown");
    case(Pod::new("runtime-lost-track").state("Running", lost), ("node_cleanup", "containers_running", true));
    let pod = Pod::new("crash-loop").node("powered-off").with(json!({"spec": {"restartPolicy": "Always"}}));
    case(pod.state("Running", stopped()), ("node_cleanup", "node_unreachable", true));
    case(Pod::new("overflowed-grace").grace(9_999_999_999), ("invalid_timestamp", "bad_timestamp", true));
    let pod = Pod::new("foreground").grace(0).finalizers(&["foregroundDeletion"]).finished();
    plane.request("POST", "/api/v1/namespaces/default/pods", &pod.0).json();
    plane.request("DELETE", &pod.path(), &json!({"propagationPolicy": "Foreground"})).json();
    expect(plane.set_status(&pod), ("finalizer", "garbage_collector_pending", false));

    let unscheduled =
        Pod::new("never-scheduled").node("").with(json!({"status": {"phase": "Pending", "containerStatuses": []}}));
    expect(plane.plant(unscheduled, 600), ("unbound", "api_cleanup_pending", false));
    plane.plant(Pod::new("within-long-grace").grace(1800), 29 * 60 - 1800 - 240);
    expect(
        plane.plant(Pod::new("past-long-grace").grace(1800), 33 * 60 - 1800),
        ("node_cleanup", "containers_running", true),
    );
    expected.sort();
    expected
}

/// A small GPU cluster on a bad night, for the demo, the example dump and the screenshots.
pub fn strand_realistic(plane: &Plane) {
    ["gpu-01", "gpu-02", "gpu-03", "cpu-01"].iter().for_each(|name| plane.node(name));
    plane.make_unreachable("gpu-03");
    plane.namespace("training");
    plane
        .post("/apis/scheduling.k8s.io/v1/priorityclasses", json!({"metadata": {"name": "production"}, "value": 1000}));
    let pod = |name: &str, node: &str| Pod::new(name).namespace("training").node(node).grace(30);
    // Admission learns of the class a moment later.
    let probe = pod("probe", "").with(json!({"spec": {"priorityClassName": "production"}})).0;
    crate::wait::equal(|| plane.request("POST", "/api/v1/namespaces/training/pods?dryRun=All", &probe).status, 201);

    let wedged = pod("pretrain-70b-0", "gpu-01").gpus(8).iris("/research/pretrain-70b/0:3");
    let wedged = plane.plant(wedged.with(json!({"spec": {"priorityClassName": "production"}})), 2 * 86400 + 7200);
    plane.event(&wedged, "FailedKillPod", KILL_CONTAINER);
    let member = pod("finetune-1", "gpu-02").gpus(4).iris("/research/sweep/finetune/1:0").finalizers(&[KUEUE]);
    plane.plant(member.label("kueue.x-k8s.io/pod-group-name", "finetune"), 4 * 3600 + 900);
    plane.plant(pod("eval-7", "gpu-03").gpus(2).iris("/evals/nightly/7:1"), 2400);
    let tracked =
        pod("tokenize-x7k2p", "cpu-01").grace(0).finalizers(&[JOB_TRACKING]).owner("Job", "tokenize", "deleted-job");
    plane.plant(tracked.state("Failed", terminated(1, "Error")), 6 * 3600);
    plane.plant(pod("checkpoint-upload", "cpu-01").finished(), 720);
    plane.create(pod("notebook", "gpu-01").with(json!({"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}]}})));
}
