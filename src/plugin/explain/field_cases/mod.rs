//! States modelled on public bug reports, from a dump to an explanation. The expected values are model-labelled.

mod devices;
mod quotes;
mod state;
mod table;

use harness::objects::SECRET;
use serde_json::{Value, json};

#[test]
fn each_state_gets_its_cause_and_its_suspects() {
    for (state, cause, suspects, words) in table::all() {
        let explanation = state.explain();
        let ids: Vec<String> = explanation.suspects.iter().map(|suspect| suspect.id.to_string()).collect();
        let found = (explanation.item.verdict.cause.into(), &*ids.join(" "));
        assert_eq!(found, (cause, suspects), "{}", state.dump());
        for word in words {
            assert!(explanation.suspects[0].evidence.contains(word), "no {word:?} in {:?}", explanation.suspects[0]);
        }
        assert!(!serde_json::to_string(&explanation).unwrap().contains(SECRET));
    }
}

#[test]
fn the_steps_follow_the_first_suspect_and_remove_nothing_from_a_node_without_proof() {
    for (state, cause, suspects, _) in table::all() {
        let explanation = state.explain();
        let steps = &explanation.advice.next_steps;
        let ids: Vec<&str> = steps.iter().map(|step| step.id).collect();
        let before_proof = ids.split(|id| *id == "proof").next().unwrap();
        let removes_unproven = before_proof.iter().any(|id| ["force-delete", "remove-finalizer"].contains(id));
        let is_torn_down = cause == "finalizer_pending" && suspects != "sandbox_runtime";
        assert_eq!(removes_unproven, is_torn_down, "{ids:?} for {}", state.dump());
        let has_no_use_for_a_reboot = is_torn_down
            || suspects == "virtual_node"
            || ["startup_pending", "sandbox_teardown_failed"].contains(&cause);
        assert!(!(has_no_use_for_a_reboot && ids.contains(&"reboot")), "{ids:?} for {}", state.dump());
        assert!(explanation.suspects.first().is_none_or(|suspect| steps[0].text == suspect.advice));
    }
}

#[test]
fn the_summary_of_each_state_fits_one_screen() {
    let wordy = state::state(|pod| pod.gpus(8)).kill_error("PodSandbox", &"long\n".repeat(200));
    for (state, cause, suspects, _) in
        table::all().chain([(wordy, "sandbox_teardown_failed", "sandbox_runtime", &[][..])])
    {
        let text = anstream::adapter::strip_str(&state.explain().summary()).to_string();
        assert!(text.lines().map(|line| line.len().div_ceil(80).max(1)).sum::<usize>() < 24, "{text}");
        assert!(text.lines().next().unwrap().contains(cause), "{text}");
        assert!(text.lines().all(|line| line.len() <= 80 || line.contains("kubectl ")), "{text}");
        assert!(text.contains(suspects.split(' ').next().unwrap()) && text.contains("kubectl "), "{text}");
        assert_eq!(text.contains("NOT safe"), cause != "finalizer_pending" || suspects == "sandbox_runtime", "{text}");
    }
}

#[test]
fn a_node_that_is_written_without_quotes_reads_the_same() {
    let answer = |gpus: Value, ready: Value| {
        let conditions = json!([{"type": "Ready", "status": ready}]);
        let status = json!({"allocatable": {"nvidia.com/gpu": gpus}, "conditions": conditions});
        let explanation = json!(state::state(|pod| pod).node(json!({"status": status})).explain());
        ["node_state", "reboot_impact", "scope"].map(|field| explanation[field].clone())
    };
    let quoted = answer(json!("8"), json!("True"));
    assert_eq!((&quoted[1]["allocatable_gpus"], &quoted[2]["nodes"]), (&json!(8), &json!(["node-1"])));
    assert_eq!(answer(json!(8), json!(true)), quoted);
}
