//! Each operator's pods, as its source labels them.

use super::*;
use crate::diagnosis::facts::OptIn;

/// A pod in words: `@Kind/name` is its owner, `a:key=value` an annotation, `e:NAME=value` a variable, `f:name` a
/// finalizer, and anything else a label.
#[derive(Default)]
struct Sketch {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    variables: BTreeMap<String, String>,
    finalizers: Vec<String>,
    owner: Option<Owner>,
}

impl Environment for Sketch {
    fn value(&self, _: Option<&str>, variable: &str) -> Option<&str> {
        self.variables.get(variable).map(String::as_str)
    }
}

fn ask<T>(namespace: &str, words: &str, question: impl Fn(&Marks) -> T) -> T {
    let mut pod = Sketch::default();
    let pair = |text: &str| text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
    for word in words.replace("K/", "kueue.x-k8s.io/").split_whitespace() {
        match (word.split_at(2), word.strip_prefix('@').and_then(|owner| owner.split_once('/'))) {
            (_, Some((kind, name))) => {
                pod.owner = Some(Owner { kind: kind.into(), name: name.into(), uid: name.into() })
            }
            (("a:", rest), _) => pod.annotations.extend(pair(rest)),
            (("e:", rest), _) => pod.variables.extend(pair(rest)),
            (("f:", rest), _) => pod.finalizers.push(rest.into()),
            _ => pod.labels.extend(pair(word)),
        }
    }
    let Sketch { labels, annotations, finalizers, owner, .. } = &pod;
    question(&Marks { namespace, labels, annotations, finalizers, owner: owner.as_ref(), environment: &pod })
}

#[test]
fn the_workload_is_the_top_owner_as_its_user_knows_it() {
    for (pod, expected) in [
        ("", "/"),
        ("@Job/train", "Job/train"),
        ("job-name=orphan", "Job/orphan"),
        ("@Job/nightly-29460000", "CronJob/nightly"),
        ("@Job/backup-20301231", "Job/backup-20301231"),
        ("@ReplicaSet/web-5d4f pod-template-hash=5d4f", "Deployment/web"),
        ("@ReplicaSet/web-blue", "ReplicaSet/web-blue"),
        ("@StatefulSet/db", "StatefulSet/db"),
        ("@Job/j e:IRIS_TASK_ID=/u/job/child/3:1", "IrisJob//u/job/child"),
        ("e:IRIS_TASK_ID=odd", "/"),
        ("@Job/run-workers-0 jobset.sigs.k8s.io/jobset-name=run", "JobSet/run"),
        ("jobset.sigs.k8s.io/jobset-name=run trainer.kubeflow.org/trainjob-ancestor-step=trainer", "TrainJob/run"),
        ("@PyTorchJob/bert", "PyTorchJob/bert"),
        ("training.kubeflow.org/job-name=bert training.kubeflow.org/operator-name=tfjob-controller", "TFJob/bert"),
        (
            "@Job/a-launcher training.kubeflow.org/job-name=a training.kubeflow.org/operator-name=mpi-operator",
            "MPIJob/a",
        ),
        ("@StatefulSet/llm-0 leaderworkerset.sigs.k8s.io/name=llm", "LeaderWorkerSet/llm"),
        ("@Job/mpi volcano.sh/job-name=mpi", "VolcanoJob/mpi"),
        ("@Job/tune ray.io/originated-from-crd=RayJob ray.io/originated-from-cr-name=tune", "RayJob/tune"),
        ("@RayCluster/tune-x7k2p", "RayJob/tune"),
        ("ray.io/cluster=tune-raycluster-x7k2p", "RayJob/tune"),
        ("ray.io/cluster=chat-x7k2p ray.io/serve=true", "RayService/chat"),
        ("ray.io/cluster=chat-x7k2p e:RAY_USAGE_STATS_EXTRA_TAGS=kuberay_crd=RayService", "RayService/chat"),
        ("ray.io/cluster=dev-x7k2p e:RAY_USAGE_STATS_EXTRA_TAGS=kuberay_crd=RayCluster", "RayCluster/dev-x7k2p"),
        ("ray.io/cluster=team-alpha", "RayCluster/team-alpha"),
        ("ray.io/cluster=team-xl", "RayCluster/team-xl"),
    ] {
        let Workload { kind, name, .. } = ask("ml", pod, Workload::of);
        assert_eq!(format!("{kind}/{name}"), expected, "{pod}");
    }
}

#[test]
fn the_queue_is_kueues_or_volcanos() {
    for pod in
        ["K/queue-name=q", "K/local-queue-name=q", "volcano.sh/queue-name=q", "a:scheduling.volcano.sh/queue-name=q"]
    {
        assert_eq!(ask("ml", pod, Workload::of).queue, "q", "{pod}");
    }
}

#[test]
fn a_gang_is_the_pods_that_are_admitted_or_restarted_together() {
    let lws = |group| format!("leaderworkerset.sigs.k8s.io/name=llm leaderworkerset.sigs.k8s.io/group-index={group}");
    for (first, second, together) in [
        ("K/pod-group-name=g", "K/pod-group-name=g", true),
        ("K/pod-group-name=g", "a:K/pod-group-name=g", true),
        ("K/pod-group-name=g", "K/pod-group-name=h", false),
        ("K/pod-group-name=g a:K/pod-group-name=h", "K/pod-group-name=g", false),
        ("@Job/a a:K/workload=w", "@Job/b a:K/workload=w", true),
        ("@Job/a a:K/workload=w", "@Job/a a:K/workload=v", false),
        ("@Job/a a:K/workload=pod-w", "@Job/a a:K/workload=pod-w", true),
        ("f:K/managed a:K/workload=pod-w", "f:K/managed a:K/workload=pod-w", false),
        ("@Job/a K/podset=main", "@Job/a K/podset=main", true),
        ("@Job/a K/podset=main", "@Job/b K/podset=main", false),
        ("@Job/a", "@Job/a", false),
        ("@Job/a f:K/managed", "@Job/a f:K/managed", true),
        ("@Job/a K/podset=a e:IRIS_TASK_ID=/u/j/0", "@Job/a K/podset=a e:IRIS_TASK_ID=/u/j/1", true),
        ("f:K/managed a:K/workload=job-w", "f:K/managed a:K/workload=job-w", true),
        ("@Job/a K/podset=a ray.io/cluster=a", "@Job/a K/podset=a ray.io/cluster=a", false),
        ("@ReplicaSet/a K/queue-name=q", "@ReplicaSet/a K/queue-name=q", false),
        ("f:K/managed e:IRIS_TASK_ID=/u/j/0", "f:K/managed e:IRIS_TASK_ID=/u/j/1", false),
        (
            "@Job/a K/podset=a jobset.sigs.k8s.io/jobset-name=s",
            "@Job/b K/podset=b jobset.sigs.k8s.io/jobset-name=s",
            true,
        ),
        ("jobset.sigs.k8s.io/jobset-name=s jobset.sigs.k8s.io/jobset-uid=1", "jobset.sigs.k8s.io/jobset-name=s", false),
        ("@PyTorchJob/a", "@PyTorchJob/a", true),
        ("@PyTorchJob/a", "@TFJob/a", false),
        (&lws(0), &lws(0), true),
        (&lws(0), &lws(1), false),
        ("a:scheduling.k8s.io/group-name=g", "a:scheduling.k8s.io/group-name=g", true),
        ("a:scheduling.k8s.io/group-name=podgroup-1", "a:scheduling.k8s.io/group-name=podgroup-1", false),
    ] {
        let pod = ask("ml", first, Workload::of);
        assert_eq!(pod.shares_gang_with(&ask("ml", second, Workload::of)), together, "{first} and {second}");
        assert!(!pod.shares_gang_with(&ask("other", second, Workload::of)));
    }
}

#[test]
fn a_gang_is_selected_by_a_label_that_all_its_pods_have() {
    for (pod, expected) in [
        ("job-name=a K/pod-group-name=g", "kueue.x-k8s.io/pod-group-name=g"),
        ("job-name=a K/queue-name=q a:K/pod-group-name=g", "kueue.x-k8s.io/queue-name=q"),
        ("job-name=a a:K/pod-group-name=g", ""),
        ("job-name=a jobset.sigs.k8s.io/jobset-name=s", "jobset.sigs.k8s.io/jobset-name=s"),
        ("job-name=a a:K/workload=job-a-1", "job-name=a"),
        ("job-name=a a:K/workload=appwrapper-b-1 K/local-queue-name=q", "kueue.x-k8s.io/local-queue-name=q"),
        ("@TFJob/a training.kubeflow.org/job-name=a", "training.kubeflow.org/job-name=a"),
        ("a:scheduling.k8s.io/group-name=g volcano.sh/job-name=a", "volcano.sh/job-name=a"),
        ("a:scheduling.k8s.io/group-name=g ray.io/cluster=a", "ray.io/cluster=a"),
        (
            "leaderworkerset.sigs.k8s.io/name=a leaderworkerset.sigs.k8s.io/group-index=0",
            "leaderworkerset.sigs.k8s.io/name=a",
        ),
        ("e:IRIS_TASK_ID=/u/j/0 iris.job_id=u.j K/pod-group-name=g", "kueue.x-k8s.io/pod-group-name=g"),
    ] {
        assert_eq!(ask("ml", pod, gang_selector), expected, "{pod}");
    }
}

#[test]
fn a_job_is_selected_by_its_scheduler_s_label_if_the_pod_has_it() {
    for (pod, expected) in [
        ("e:IRIS_TASK_ID=/u/j/0 iris.job_id=u.j K/pod-group-name=g", "iris.job_id=u.j"),
        ("e:IRIS_TASK_ID=/u/j/0 K/pod-group-name=g", ""),
        ("job-name=a iris.job_id=u.j", ""),
    ] {
        assert_eq!(ask("ml", pod, job_selector), expected, "{pod}");
    }
}

#[test]
fn a_dump_keeps_what_a_scheduler_reads_and_nothing_else() {
    let variables = ["IRIS_TASK_ID", "IRIS_ATTEMPT_UID", "RAY_USAGE_STATS_EXTRA_TAGS", "TOKEN", ""];
    assert_eq!(variables.map(reads_variable), [true, true, true, false, false]);
    assert_eq!(variables.map(task::is_id_variable), [true, false, false, false, false]);
    assert_eq!(["kueue.x-k8s.io/workload", "secret", ""].map(reads_annotation), [true, false, false]);
}

#[test]
fn a_task_gives_its_exact_attempt_only_if_a_command_can_carry_it() {
    let task = |id: &str| ask("ml", &format!("e:IRIS_TASK_ID={id}"), |pod| Task::of(pod.environment));
    for (id, attempt, pasted) in
        [("/u/j/0", Some("/u/j/0:0"), "/u/j/0:0"), ("odd", None, "odd"), ("/u/\0/0", None, "/u/\0/0")]
    {
        let task = task(id).unwrap();
        assert_eq!((task.attempt().as_deref(), &*task.for_pasting()), (attempt, pasted));
        assert_eq!([task.to_string(), format!("{task:?}")], [format!("Iris {id}"), format!("Iris {id}")]);
    }
    assert_eq!([1024, 1025].map(|length| task(&"x".repeat(length)).unwrap().fits_in_a_label()), [true, false]);
    assert!(task("").is_none() && task("a") == task("a") && task("a") != task("b"));
    for (one, other, same_job) in [("/u/j/0", "/u/j/1", true), ("/u/j/0", "/u/k/0", false), ("odd", "odd", false)] {
        assert_eq!(task(one).unwrap().shares_job_with(task(other).as_ref()), same_job, "{one} {other}");
    }
    assert_eq!(["/u/j/0", "odd"].map(task::scheduler_name), ["Iris", "an unknown scheduler"]);
    assert_eq!(["/u/j/0", "odd"].map(task::job_of), [Some("/u/j"), None]);
    assert_eq!(ask("ml", "e:IRIS_ATTEMPT_UID=7f", Workload::of).attempt_uid, "7f");
}

#[test]
fn kueue_tells_where_a_pod_was_admitted_and_what_its_owner_allows() {
    for (pod, expected) in [
        ("K/queue-name=q a:K/workload=w", Some(("q", Some("w")))),
        ("K/podset=main", Some(("", None))),
        ("f:K/managed", Some(("", None))),
        ("f:example.com/hold", None),
    ] {
        let found = ask("ml", pod, |pod| kueue::queued_as(pod, None));
        assert_eq!(found.as_ref().map(|(queue, workload)| (&**queue, workload.as_deref())), expected, "{pod}");
    }
    for (pod, expected) in [
        ("a:K/safe-to-forcefully-delete=true", Some(OptIn::MarkFailedAndDelete)),
        ("a:K/safe-to-forcefully-terminate=true", Some(OptIn::MarkFailed)),
        ("a:K/safe-to-forcefully-delete=yes", None),
    ] {
        assert_eq!(ask("ml", pod, kueue::opt_in), expected, "{pod}");
    }
}

#[test]
fn quota_is_held_until_the_workload_has_finished() {
    for (condition, status, expected) in
        [("Admitted", "True", Some("q")), ("Finished", "False", Some("q")), ("Finished", "True", None)]
    {
        let quota = serde_json::json!({"admission": {"clusterQueue": "q"}, "conditions": [{"type": condition, "status": status}]});
        assert_eq!(serde_json::from_value::<kueue::QuotaStatus>(quota).unwrap().held_in(), expected);
    }
}
