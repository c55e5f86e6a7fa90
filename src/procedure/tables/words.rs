//! The words that reach the operator, the journal and the provider.

use std::collections::BTreeSet;

use strum::VariantArray;

use super::*;
use crate::procedure::action::{Step, Topic};

#[test]
fn a_pod_a_node_and_a_job_are_each_named_in_their_own_way() {
    let (pod, node) = (PodRef { attempt: Some("/u/job/3:1".into()), ..id("a", "n") }, PodRef::of_node("n"));
    assert_eq!((pod.job(), node.job()), (Some("/u/job"), None));
    assert_eq!([pod.with_attempt(), node.with_attempt()], ["ml/a (attempt /u/job/3:1)", "node n"]);
    assert_eq!([pod.reboot_message(), node.reboot_message()], ["stuck pod ml/a", "process of a deleted pod"]);
    assert_ne!(node.uid, PodRef::of_node("m").uid);
    assert_ne!(pod.scheduler_name(), node.scheduler_name());

    let job = Topic::Job { namespace: "ml".into(), id: "/u/job".into() };
    let topics = [Topic::Node("n".into()), job, Topic::Pod(pod.clone()), Topic::Finalizer(pod, "x".into())];
    assert_eq!(topics.map(|topic| topic.to_string()), ["n", "/u/job", "ml/a", "x of ml/a"]);
}

#[test]
fn no_two_steps_have_the_same_purpose() {
    assert_eq!(BTreeSet::from_iter(Step::VARIANTS.iter().map(|step| step.purpose())).len(), Step::VARIANTS.len());
}
