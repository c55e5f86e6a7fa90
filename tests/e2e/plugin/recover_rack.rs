//! A rack that has stopped answering, as an on-call engineer meets it.

use std::io::Write;
use std::process::Stdio;

use harness::objects::*;
use harness::process::Process;

use super::recovering::*;
use super::*;

#[test]
fn six_unreachable_nodes_take_one_run_though_three_stay_dead() {
    let plane = rack(0);
    let job = plane.job("train", &Pod::new("template"));
    let pod = |index| Pod::new(&format!("train-{index}")).node(&format!("node-{index}")).gpus(8);
    for index in 1..=6 {
        let name = format!("node-{index}");
        (index > 1).then(|| plane.node(&name));
        plane.make_unreachable(&name);
        let pod = pod(index).owner("Job", "train", &job);
        plane.plant(if index > 3 { pod.finalizers(&[JOB_TRACKING]) } else { pod }, 600);
    }
    stand_ins::install(&plane, "cwic", "");
    let line = format!("kubectl stuck recover -A --context {CONTEXT} --kubeconfig {}", plane.kubeconfig.display());
    let mut terminal = with_plugin(&plane, "script");
    let mut recovery =
        Process::start(terminal.args(["-qefc", &(line + " --timeout 20s"), "/dev/null"]).stdin(Stdio::piped()));
    let mut keys = recovery.child.stdin.take().unwrap();
    let mut answer = |question: &str, typed: &str| {
        wait::until(|| recovery.log(), |log| log.contains(question));
        writeln!(keys, "{typed}").unwrap();
    };
    answer("[cordon]", "y");
    answer("is off, enter its reference", "");
    answer("[reboot]", "y");
    wait::equal(|| reboots(&plane), 6);
    for index in 1..=3 {
        let name = format!("node-{index}");
        plane.set_boot_id(&name, "boot-2");
        plane.set_ready(&name, "True");
        run(plane.tool("kubectl").args(["taint", "node", &name, "node.kubernetes.io/unreachable-"])).ok();
        plane.force_delete(&pod(index).path());
    }
    answer("enter: off NODE", "off node-4,node-5,node-6=TICKET-7");
    answer("Record \"TICKET-7\"", "y");
    ["force-delete", "remove-finalizer", "uncordon"].iter().for_each(|_| writeln!(keys, "y").unwrap());
    let (status, output) = (recovery.exit_status(), recovery.log());
    assert!(status.success(), "{output}");
    assert_eq!((remaining(&plane).len(), marked(&plane)), (0, ["node-4", "node-5", "node-6"].map(String::from).into()));

    let plan = output.split("[cordon]").next().unwrap();
    assert!(plan.lines().count() <= 30 && output.lines().count() <= 120, "{output}");
    assert_has(plan, &["Job default/train counts a pod only once its kubelet reports its end", "None."]);
    assert!(!output.contains("ordinary deletion") && !output.contains("rebooted, enter"), "{output}");
}

#[test]
fn the_job_controller_counts_no_pod_that_loses_its_finalizer_before_it_has_ended() {
    let plane = rack(0);
    let _controller = plane.start_controller_manager("job");
    plane.job("train", &Pod::new("template").gpus(8));
    let pods = || plane.get("/api/v1/pods")["items"].take();
    let first = Pod(wait::until(|| pods()[0].clone(), Value::is_object));
    plane.make_unreachable("node-1");
    plane.delete(&first.path());
    let job = || plane.get("/apis/batch/v1/namespaces/default/jobs/train")["status"].take();
    wait::equal(|| job()["terminating"].take(), json!(1));
    let flags = "--approve cordon,force-delete,remove-finalizer --machine-off T-1 --timeout 2s --threshold 0";
    let output = stuck(&plane, &format!("recover {} {flags}", first.field("name"))).ok();
    assert_has(&output, &["never counts a pod that loses its job-tracking finalizer"]);
    let status = wait::until(job, |status| status["active"] == 1);
    assert_eq!((&status["failed"], &status["uncountedTerminatedPods"]), (&Value::Null, &json!({})));
}
