//! Which pods, nodes and Iris jobs a run of `recover` reaches.

use harness::objects::*;

use super::recovering::*;
use super::*;

fn gang_across_both_nodes(plane: &Plane) {
    plane.node("node-2");
    for index in [1, 2] {
        let pod = Pod::new(&format!("member-{index}")).node(&format!("node-{index}")).finalizers(&[KUEUE]);
        plane.plant(pod.label("kueue.x-k8s.io/pod-group-name", "gang"), 600);
    }
}

#[test]
fn a_neighbours_gang_is_cordoned_whole_and_any_of_the_pods_finishes_the_recovery() {
    let (plane, _) = wedged();
    gang_across_both_nodes(&plane);
    assert_has(&stuck(&plane, "recover wedged --approve cordon").failed(), &["step quiesce"]);
    assert_eq!([marks(&plane, "node-1"), marks(&plane, "node-2")], [(true, true); 2]);

    ["node-1", "node-2"].iter().for_each(|node| plane.set_boot_id(node, "boot-2"));
    stuck(&plane, &format!("recover member-2 {EVERYTHING} --rebooted node-1=OP-1 --rebooted node-2=OP-2")).ok();
    assert_eq!([marks(&plane, "node-1"), marks(&plane, "node-2")], [(false, false); 2]);
}

#[test]
fn a_job_in_another_namespace_is_never_sent_to_this_iris_cluster() {
    let (plane, _) = wedged();
    plane.namespace("another");
    plane.plant(Pod::new("foreign").namespace("another").iris("/user/job/1:0"), 600);
    assert_has(&recover(&plane, "").failed(), &["/user/job/1:0 in namespace another", "--by-hand quiesce"]);
    assert_has(&recover(&plane, "--by-hand quiesce").failed(), &["pass --rebooted"]);
    assert_eq!(stand_ins::lines(&plane).iter().filter(|call| call.starts_with("iris")).count(), 1);
}
