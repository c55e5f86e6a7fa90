//! `drill` and its pod. `tests/system` follows its page.

use std::process::Stdio;

use harness::process::{Process, Signal, run_with_input};

use super::*;
use crate::deployment::helm_install;
use crate::{cluster, exporter};

const POD: &str = "/api/v1/namespaces/monitoring/pods/stuck-pod-drill";

#[test]
fn the_pod_counts_in_no_other_series_and_is_removed_however_the_drill_ends() {
    let plane = cluster();
    let operator = json!({"kind": "ServiceAccount", "namespace": "default", "name": "operator"});
    helm_install(&plane, "ops", json!({"pluginRoles": {"recoverers": [operator]}}));
    plane.patch(
        "/api/v1/namespaces/monitoring",
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    let (kubeconfig, exporter) =
        (plane.kubeconfig_with_token(&plane.user("operator")), exporter(&plane, &["--drill-namespace", "monitoring"]));
    let drill = |flags: &str| plugin_as(&plane, &kubeconfig, format!("drill {flags}").trim());
    let series = || {
        ["stuck_pod_drill", "stuck_pods", "stuck_pod_deletion_lateness_seconds_count"]
            .map(|name| exporter.metrics().value(name).unwrap())
    };
    let waiting = || {
        let process = Process::start(drill("").stdin(Stdio::piped()));
        wait::equal(series, [1., 0., 0.]);
        process
    };
    let is_over = || wait::equal(|| (plane.exists(POD), series()), (false, [0.; 3]));

    let end = |mut process: Process, signal| {
        process.signal(signal);
        assert_eq!(process.exit_status().code(), Some(1));
    };
    end(waiting(), Signal::INT);
    is_over();
    let first = waiting();
    assert_has(&run(&mut drill("")).ok(), &["an earlier drill left"]);
    is_over();
    let second = waiting();
    end(first, Signal::TERM);
    assert!(plane.exists(POD), "the first drill removed the second's pod");
    end(second, Signal::HUP);
    is_over();
    assert_has(&run(&mut drill("-n default")).failed(), &["no exporter is installed in that namespace"]);
    assert_has(&run_with_input(&mut drill(""), "Yes\r\n").ok(), &["The drill passed"]);
    assert_has(&run_with_input(&mut drill(""), "n\n").failed(), &["no page was confirmed"]);
    assert_has(&run(&mut drill("--timeout 0.5s")).failed(), &["no page was confirmed"]);
    is_over();

    plane.patch(
        "/api/v1/namespaces/monitoring",
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": null}}}),
    );
    plane.create(Pod::new("stuck-pod-drill").namespace("monitoring"));
    assert_has(&run(&mut drill("")).failed(), &["is left alone"]);
    helm_install(&plane, "ops", json!({"namespaces": ["default"]}));
    assert_has(&stuck(&plane, "drill").failed(), &["does not watch monitoring"]);
}

#[test]
fn a_release_in_the_default_namespace_takes_no_drill_from_there() {
    let rendered = |flags: &[&str]| {
        let mut helm = command("helm");
        helm.args(["template", "--kubeconfig", "/dev/null", "-n", "default"])
            .arg(harness::process::repository("deploy/chart"));
        run(helm.args(flags)).ok()
    };
    assert_has(&rendered(&[]), &["--drill-namespace=stuck-pod-exporter\n"]);
    assert_has(&rendered(&["--set", "drillNamespace=ops"]), &["--drill-namespace=ops\n"]);
}

#[test]
fn the_k9s_plugin_explains_the_selected_pod() {
    let plane = cluster();
    plane.plant(Pod::new("wedged"), 600);
    stand_ins::install(&plane, "less", "cat");
    let file: Value = serde_saphyr::from_str(include_str!("../../../deploy/k9s/plugins.yaml")).unwrap();
    let plugin = &file["plugins"]["stuck-explain"];
    let fill = |word: &Value| {
        word.as_str().unwrap().replace("$CONTEXT", CONTEXT).replace("$NAMESPACE", "default").replace("$NAME", "wedged")
    };
    let mut shortcut = with_plugin(&plane, plugin["command"].as_str().unwrap());
    shortcut.args(plugin["args"].as_array().unwrap().iter().map(fill)).env("KUBECONFIG", &plane.kubeconfig);
    assert_has(&run(&mut shortcut).ok(), &["Pod default/wedged is stuck"]);
}
