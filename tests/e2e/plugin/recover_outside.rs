//! The commands that `recover` gives to Iris and to the provider.

use harness::objects::*;
use harness::process::{Process, Signal};

use super::recovering::*;
use super::*;

#[test]
fn a_job_that_was_resubmitted_under_the_same_id_is_not_stopped() {
    let plane = rack(0);
    let attempt = |name: &str, id: &str, uid: &str| Pod::new(name).iris(id).env("IRIS_ATTEMPT_UID", uid);
    plane.plant(attempt("wedged", "/user/job/0:0", "first"), 600);
    let resubmitted = plane.create(attempt("again", "/user/job/0:0", "second").node("elsewhere"));
    for policy in ["stop-job", "preempt-attempt"] {
        let output = stuck(&plane, &format!("recover wedged {}", EVERYTHING.replace("stop-job", policy))).failed();
        assert_has(&output, &["default/again (attempt /user/job/0:0) belongs to a later submission"]);
    }
    let explained = stuck(&plane, "explain wedged").ok();
    assert!(explained.contains("Do NOT stop or preempt it") && !explained.contains("job cancel"), "{explained}");
    assert!(stand_ins::calls(&plane).is_empty());

    plane.force_delete(&resubmitted.path());
    plane.create(attempt("retry", "/user/job/0:1", "third").node("elsewhere"));
    assert_has(&recover(&plane, "").failed(), &["Live pods of job /user/job: default/retry (attempt /user/job/0:1)"]);
    assert_eq!(iris_calls(&plane), ["job cancel /user/job"]);

    plane.create(attempt("again", "/user/job/0:0", "fourth").node("elsewhere"));
    recover(&plane, "--rebooted OP-1").ok();
}

#[test]
fn an_attempt_that_is_already_over_is_no_failure_and_any_other_refusal_is() {
    let (plane, _) = wedged();
    let preempt = || {
        stuck(&plane, "recover wedged --approve cordon,quiesce --retry-policy preempt-attempt --iris-cluster prod")
            .failed()
    };
    stand_ins::install(&plane, "iris", "echo 'Error: connection refused' >&2; exit 1");
    assert_has(&preempt(), &["connection refused", "failed with exit status: 1"]);
    stand_ins::install(
        &plane,
        "iris",
        "echo 'rejected: /user/job/0: attempt 3 is not current (current is 4)' >&2; exit 1",
    );
    assert_has(&preempt(), &["already over", "step delete is not approved"]);
}

#[test]
fn the_prompt_takes_a_policy_as_the_flag_spells_it() {
    let (plane, _) = wedged();
    on_terminal(&plane, "recover wedged --iris-cluster prod", "y\npreempt-attempt\ny\nn\n").failed();
    assert_eq!(iris_calls(&plane), ["attempt preempt /user/job/0:3"]);
}

#[test]
fn every_command_gets_the_chosen_context_and_none_the_current_one() {
    let plane = rack(0);
    plane.namespace("iris");
    plane.plant(member("train", 1).namespace("iris"), 600);
    plane.plant(member("train", 1), 600);
    let mut config = parse(run(plane.tool("kubectl").args(["config", "view", "--raw", "-o", "json"])).ok());
    config["contexts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "other", "context": {"cluster": "none", "user": "none"}}));
    config["current-context"] = "other".into();
    let kubeconfig = plane.write_file("two-contexts", config.to_string());
    let seen = plane.path("seen");
    let record = format!(
        "KUBECONFIG=$GIVEN_KUBECONFIG kubectl config view --minify -o 'jsonpath={{.current-context}} {{..namespace}};' >>{}",
        seen.display()
    );
    ["iris", "cwic"].iter().for_each(|name| stand_ins::install(&plane, name, &record));
    let with_config = |settings: &str, arguments: &str| {
        let file =
            plane.write_file("prod.yaml", format!("platform: {{coreweave: {{kubeconfig_path: /absent, {settings}}}}}"));
        run(with_plugin(&plane, PLUGIN)
            .env("KUBECONFIG", &kubeconfig)
            .args(arguments.split(' '))
            .args(["--iris-config", &file]))
    };
    let recover = "recover train-1 --approve cordon,quiesce,delete,reboot --retry-policy stop-job --timeout 8s";
    assert_has(&with_config("region: x", recover).failed(), &["has no kube_context, so recover needs --context"]);
    let foreign = with_config("kube_context: loopback", &format!("{recover} -n default")).failed();
    assert_has(&foreign, &["in namespace default may belong to another Iris cluster", "nothing was changed"]);
    assert!(marked(&plane).is_empty());

    let explained = parse(with_config("kube_context: loopback", "explain train-1 -o json").ok());
    let reboot = explained["next_steps"].as_array().unwrap().iter().find(|step| step["id"] == "reboot").unwrap();
    run(with_plugin(&plane, "sh").args(["-c", reboot["commands"][0].as_str().unwrap()])).ok();
    with_config("kube_context: loopback", recover).failed();
    assert_eq!(std::fs::read_to_string(seen).unwrap(), "loopback iris;".repeat(3));
}

#[test]
fn the_provider_comes_from_the_node_and_where_nothing_tells_there_is_no_command() {
    let plane = rack(0);
    for (node, provider_id, start) in [
        ("aws", "aws:///eu-west-1b/i-0abc", "aws ec2 reboot-instances --region eu-west-1"),
        ("google", "gce://p/z/vm", "gcloud compute instances reset vm"),
        ("laptop", "kind://docker/kind/worker", ""),
        ("bare", "", ""),
    ] {
        plane.node(node);
        plane.patch(&node_path(node), json!({"metadata": {"labels": null}, "spec": {"providerID": provider_id}}));
        plane.plant(Pod::new(node).node(node).grace(0), 600);
        let explained = parse(stuck(&plane, &format!("explain {node} -o json")).ok());
        let commands = printed(&explained, "reboot");
        assert!(commands.concat().starts_with(start) && commands.is_empty() == start.is_empty(), "{commands:?}");
        assert!(!explained.to_string().contains("cwic"));
    }
    let refusal = stuck(&plane, "recover laptop --approve cordon,reboot").failed();
    assert_has(&refusal, &["nothing was changed", "--provider", "--reboot-command", "--by-hand"]);
    let file = plane.write_file("east.yaml", "platform: {coreweave: {kube_context: loopback, namespace: default}}");
    assert_has(&stuck(&plane, &format!("explain bare --full --iris-config {file}")).ok(), &["cwic node reboot"]);
    assert!(marked(&plane).is_empty() && stand_ins::calls(&plane).is_empty());
}

#[test]
fn a_flag_outranks_the_node_and_a_command_gets_its_placeholders() {
    let (plane, _) = wedged();
    plane.patch(&node_path("node-1"), json!({"spec": {"providerID": "aws:///eu-west-1b/i-0abc"}}));
    assert_has(&recover(&plane, "--provider gcp").failed(), &["names no gcp machine", "nothing was changed"]);
    assert_has(&recover(&plane, "--provider AWS --iris-command no-iris").failed(), &["no-iris is not installed"]);
    assert!(marked(&plane).is_empty());

    ["aws", "reset"].iter().for_each(|name| stand_ins::install(&plane, name, "exit 1"));
    recover(&plane, "").failed();
    recover(&plane, "--reboot-command reset\t{instance}\t{zone}\t{provider_id}").failed();
    let expected = [
        "aws ec2 reboot-instances --region eu-west-1 --instance-ids i-0abc",
        "reset i-0abc eu-west-1b aws:///eu-west-1b/i-0abc",
    ];
    assert_eq!(stand_ins::lines(&plane)[1..], expected);
}

#[test]
fn a_later_submission_shows_in_a_pod_that_has_failed() {
    let plane = rack(0);
    let attempt = |name: &str, id: &str| Pod::new(name).iris(id).env("IRIS_ATTEMPT_UID", name);
    plane.plant(attempt("wedged", "/user/job/0:0"), 600);
    plane.create(attempt("again", "/user/job/0:0").node("elsewhere").state("Failed", terminated(1, "Error")));
    plane.create(attempt("its-retry", "/user/job/0:1").node("elsewhere"));
    assert_has(&recover(&plane, "").failed(), &["default/again (attempt /user/job/0:0) belongs to a later submission"]);
    assert!(stand_ins::calls(&plane).is_empty());
}

#[test]
fn iris_gets_the_file_that_was_named_and_azure_a_plain_restart() {
    let (plane, _) = wedged();
    let machine = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/vm";
    plane.patch(&node_path("node-1"), json!({"spec": {"providerID": format!("azure://{machine}")}}));
    stand_ins::install(&plane, "az", "exit 1");
    std::fs::create_dir(plane.path("dir")).unwrap();
    let file = plane.write_file("dir/east.yaml", "platform: {coreweave: {kube_context: loopback, namespace: default}}");
    let flags = "--approve cordon,quiesce,delete,reboot --retry-policy stop-job --timeout 2s --provider azure";
    let arguments = format!("recover wedged {flags} --iris-config dir/east.yaml");
    let output = run(plugin_as(&plane, &plane.kubeconfig, &arguments).current_dir(plane.path(""))).failed();
    let expected = [format!("iris --config {file} job cancel /user/job"), format!("az vm restart --ids {machine}")];
    assert_eq!(stand_ins::lines(&plane), expected, "{output}");
}

#[test]
fn no_credential_stays_on_disk_however_a_run_ends_during_the_providers_command() {
    for signal in [Signal::INT, Signal::KILL] {
        let plane = rack(0);
        plane.plant(Pod::new("wedged").grace(0), 600);
        let (running, temporary) = (plane.path("running"), tempfile::tempdir().unwrap());
        let script = "grep -q token $GIVEN_KUBECONFIG && touch RUNNING; while [ -e RUNNING ]; do sleep 0.1; done";
        stand_ins::install(&plane, "cwic", &script.replace("RUNNING", running.to_str().unwrap()));
        // Tests that run in the background pass on an ignored SIGINT.
        let mut plugin = with_plugin(&plane, "env");
        plugin.args(["--default-signal", PLUGIN, "recover", "wedged", "--approve=cordon,reboot", "--context", CONTEXT]);
        plugin.arg("--kubeconfig").arg(&plane.kubeconfig);
        let mut recovery = Process::start(plugin.env("TMPDIR", temporary.path()));
        wait::eventually(|| running.exists());
        recovery.signal(signal);
        assert!(!recovery.exit_status().success());
        assert_eq!(std::fs::read_dir(&temporary).unwrap().count(), 0);
    }
}
