//! What counts as a GPU.

use serde_json::{Value, json};

use super::state::*;

#[test]
fn every_kind_of_accelerator_is_counted_and_no_memory_or_time_is() {
    let counted = [
        "nvidia.com/gpu.shared",
        "nvidia.com/mig-3g.40gb",
        "amd.com/cpx_nps4",
        "gpu.intel.com/xe",
        "habana.ai/gaudi",
        "aws.amazon.com/neuron",
        "google.com/tpu",
    ];
    let not_counted =
        ["nvidia.com/gpumem", "nvidia.com/gpucores", "gpu.intel.com/millicores", "gpu.intel.com/memory.max", "rdma/ib"];
    for (resource, gpus) in counted.map(|name| (name, 4)).into_iter().chain(not_counted.map(|name| (name, 0))) {
        let state = state(|pod| pod.with(task(json!({"resources": {"limits": {resource: "4"}}}))));
        assert_eq!(state.explain().item.gpus, gpus, "{resource}");
    }
}

#[test]
fn a_claim_adds_its_gpus_once_or_else_is_unresolved() {
    let extended = |resource: &str| {
        let made = json!({"resourceClaimName": "a", "requestMappings": [{"resourceName": resource}]});
        let limits = task(json!({"resources": {"limits": {resource: "2"}}}));
        state(|pod| pod.with(limits).with(json!({"status": {"extendedResourceClaimStatus": made}})))
    };
    let gpus = |count| claim("a", "gpu.nvidia.com", count);
    let twice = spec(
        json!({"resourceClaims": [{"name": "x", "resourceClaimName": "a"}, {"name": "y", "resourceClaimName": "a"}]}),
    );
    let status =
        |made: Value| state(|pod| claiming(pod, &["a"]).with(json!({"status": {"resourceClaimStatuses": made}})));
    for (state, expected) in [
        (state(|pod| claiming(pod, &["a", "b"])).and([gpus(4), claim("b", "compute-domain.nvidia.com", 1)]), [4, 0]),
        (state(|pod| claiming(pod.gpus(1), &["a", "b"])).and([gpus(4)]), [5, 1]),
        (state(|pod| claiming(pod, &["a"])), [0, 1]),
        (state(|pod| pod.with(twice)).and([gpus(2)]), [2, 0]),
        (extended("nvidia.com/gpu").and([gpus(2)]), [2, 0]),
        (extended("nvidia.com/gpu"), [2, 1]),
        (extended("deviceclass.resource.kubernetes.io/gpu.nvidia.com").and([gpus(2)]), [2, 0]),
        (status(json!([{"name": "a"}])), [0, 0]),
        (status(json!([])), [0, 1]),
    ] {
        let item = state.explain().item;
        assert_eq!([item.gpus, item.unresolved_claims], expected, "{}", state.dump());
    }
}

#[test]
fn a_part_of_a_gpu_that_is_given_by_annotation_counts_as_one() {
    for (annotations, gpus) in [
        (json!({"gpu-fraction": "0.25"}), 1),
        (json!({"gpu-memory": "2000", "gpu-fraction-num-devices": "2"}), 2),
        (json!({"gpu-fraction": "0", "gpu-fraction-num-devices": "2"}), 0),
    ] {
        let state = state(|pod| pod.with(json!({"metadata": {"annotations": annotations}})));
        assert_eq!(state.explain().item.gpus, gpus, "{annotations}");
    }
}
