//! The words that reach the operator, the journal and the provider.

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
fn the_plan_has_the_manual_s_steps_in_its_order_and_says_of_each_what_the_manual_does() {
    let manual = include_str!("../../../docs/recovery.md");
    let table = manual.lines().skip_while(|line| !line.starts_with("| Step |")).skip(2);
    let rows = Vec::from_iter(table.map_while(|row| row.strip_prefix("| `")?.split_once("` | ")));
    let names = Vec::from_iter(Step::VARIANTS.iter().map(Step::to_string));
    assert_eq!(names, Vec::from_iter(rows.iter().map(|(name, _)| *name)));

    let key_words =
        ["taint", "preempt", "ordinary deletion", "budgets", "provider", "proof", "one at a time", "health"];
    assert_eq!(key_words.len(), rows.len());
    for ((step, (_, description)), words) in Step::VARIANTS.iter().zip(rows).zip(key_words) {
        assert!(description.contains(words), "the manual does not say {words:?} of {step}");
        assert!(step.purpose().contains(words), "the plan does not say {words:?} of {step}");
    }
}
