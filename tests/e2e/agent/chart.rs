//! The agent as the chart deploys it.

use harness::daemon::Daemon;
use harness::machine::Machine;
use harness::process::run;
use serde_json::json;

use super::deployed::DAEMON_SET;
use super::{AGENT, unknown_uid};
use crate::cluster;
use crate::deployment::helm_install;

#[test]
fn the_chart_gives_the_agent_the_least_privilege_that_works() {
    let plane = cluster();
    let install = |agent| {
        helm_install(&plane, "stuck-pod-exporter", json!({"agent": agent}));
        plane.exists(DAEMON_SET).then(|| plane.get(DAEMON_SET)["spec"]["template"]["spec"].clone())
    };
    assert_eq!(install(json!({})), None);

    let spec = install(json!({"enabled": true})).unwrap();
    let (container, mounts) = (&spec["containers"][0]["securityContext"], &spec["containers"][0]["volumeMounts"]);
    let capabilities = json!({"drop": ["ALL"], "add": ["SYS_PTRACE", "DAC_READ_SEARCH"]});
    let expected =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": capabilities});
    assert_eq!((container, &spec["tolerations"]), (&expected, &json!([{"operator": "Exists"}])));
    assert!(mounts.as_array().unwrap().iter().all(|mount| mount["readOnly"] == true));
    let rules = |account: &str| {
        let account = format!("--as=system:serviceaccount:monitoring:{account}");
        let table = run(plane.tool("kubectl").args(["auth", "can-i", "--list", &account])).ok();
        Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")))
    };
    let (mut granted, anyone) = (rules("stuck-pod-agent"), rules("anyone"));
    granted.retain(|rule| !anyone.contains(rule));
    assert_eq!(granted, ["pods [] [] [list watch]"]);

    let spec = install(json!({"enabled": true, "inspectProcesses": false})).unwrap();
    assert_eq!(spec["securityContext"]["runAsUser"], 65532);
    assert_eq!(spec["containers"][0]["securityContext"]["capabilities"], json!({"drop": ["ALL"]}));
}

#[test]
fn the_auth_filter_guards_reports_unless_they_are_opened() {
    let (plane, machine) = (cluster(), Machine::default());
    let statuses = |agent: Daemon| {
        ["/metrics".into(), format!("/api/v1/pods/{}", unknown_uid(1))].map(|path| agent.get(&path).status)
    };
    let start = |flags| machine.start_agent(AGENT, &plane.kubeconfig, "node-1", flags).ready();
    assert_eq!(statuses(start(&["--auth-filter"])), [401, 401]);
    assert_eq!(statuses(start(&["--auth-filter", "--open-reports"])), [401, 200]);
}
