//! Kubeflow's training operators, whose replicas form one distributed run.

use super::{Marks, Scheduler, jobset};

const JOB_NAME: &str = "training.kubeflow.org/job-name";
/// Such as `pytorchjob-controller` or `mpi-operator`.
const OPERATOR: &str = "training.kubeflow.org/operator-name";
const KINDS: [&str; 7] = ["PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob", "MXJob"];
/// A TrainJob makes a JobSet of its own name. Its pods show that only if the runtime's template has this label.
const TRAINER_STEP: &str = "trainer.kubeflow.org/trainjob-ancestor-step";

pub(super) const SCHEDULER: Scheduler = Scheduler { owner, gang, shared_labels: &[JOB_NAME], ..Scheduler::DEFAULT };

fn owner<'a>(pod: &Marks<'a>) -> Option<(&'a str, &'a str)> {
    let train_job = || Some(("TrainJob", pod.label(TRAINER_STEP).and(pod.label(jobset::NAME))?));
    training_job(pod).or_else(train_job)
}

fn gang(pod: &Marks) -> Option<String> {
    training_job(pod).map(|(kind, name)| format!("{kind}/{name}"))
}

fn training_job<'a>(pod: &Marks<'a>) -> Option<(&'a str, &'a str)> {
    // An MPIJob's launcher is owned by a Job, so the labels have to tell.
    let labelled = |kind: &str| {
        let (framework, _) = pod.label(OPERATOR)?.split_once('-')?;
        kind.trim_end_matches("Job").eq_ignore_ascii_case(framework.trim_end_matches("job")).then_some(())?;
        pod.label(JOB_NAME)
    };
    KINDS.into_iter().find_map(|kind| Some((kind, pod.owned_by(kind).or_else(|| labelled(kind))?)))
}
