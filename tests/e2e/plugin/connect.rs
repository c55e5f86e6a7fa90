//! Each way to connect, beside the real kubectl.

use std::io::{BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;

use harness::certificates::{Authority, ExtendedKeyUsagePurpose, date_time_ymd};
use harness::http::Request;
use harness::objects::Pod;
use harness::plane::{ADMIN_TOKEN, Plane};
use harness::process::run;
use harness::proxy::{Fault, Proxy};
use harness::servers::Programs;
use serde_json::{Value, json};

use super::{PLUGIN, assert_has, parse, stuck, with_plugin};

/// kubectl and the plugin, each about to list the pods. `flags` are split at spaces.
fn both(plane: &Plane, kubeconfig: &Path, flags: &str) -> [Command; 2] {
    [("kubectl", "get pods"), (PLUGIN, "list")].map(|(program, verb)| {
        let mut command = with_plugin(plane, program);
        command
            .args(verb.split(' '))
            .args(flags.split_whitespace())
            .args(["-o", "name", "--kubeconfig"])
            .arg(kubeconfig);
        command
    })
}

/// Both see the pod, or both fail and the plugin's error has `refusal`.
#[track_caller]
fn assert_alike(commands: [Command; 2], refusal: Option<&str>) {
    let [kubectl, plugin] = commands.map(|mut command| run(&mut command));
    match refusal {
        None => assert_eq!([kubectl.ok(), plugin.ok()], ["pod/p\n"; 2]),
        Some(cause) => {
            kubectl.failed();
            assert_has(&plugin.failed(), &[cause]);
        }
    }
}

/// A user whose credential plugin answers with `status`, and adds a line to the file `runs`.
fn plugin_user(plane: &Plane, status: Value) -> Value {
    let version = "client.authentication.k8s.io/v1beta1";
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string();
    let arguments = json!(["-c", r#"echo >>"$0"; printf %s "$ANSWER""#, plane.path("runs")]);
    json!({"token": "", "exec": {"apiVersion": version, "command": "sh", "args": arguments, "env": [{"name": "ANSWER", "value": answer}]}})
}

#[test]
fn certificates_and_credential_plugins_are_judged_as_kubectl_judges_them() {
    let directory = tempfile::tempdir().unwrap();
    let file = |name: &str| directory.path().join(name);
    let servers = [
        ("own.test", Authority::create(&file("own"), "own.test", |_| {})),
        ("misnamed.test", Authority::create(&file("misnamed"), "other.test", |_| {})),
        ("old.test", Authority::create(&file("old"), "old.test", |made| made.not_after = date_time_ymd(2020, 1, 1))),
        (
            "client.test",
            Authority::create(&file("client"), "client.test", |made| {
                made.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]
            }),
        ),
    ];
    let own = &servers[0].1;
    let flags = servers.iter().map(|(name, it)| format!("--tls-sni-cert-key={},{}:{name}", it.certificate, it.key));
    let flags = Vec::from_iter(flags.chain([format!("--client-ca-file={}", own.certificate)]));
    let plane = Plane::start_new(Programs { flags: flags.leak(), ..Programs::default() });
    plane.plant(Pod::new("p"), 600);

    for (server, trusted, refusal) in [
        (0, 0, None),
        (0, 1, Some("--certificate-authority")),
        (1, 1, Some("not valid for name")),
        (2, 2, Some("Expired")),
        (3, 3, Some("InvalidPurpose")),
    ] {
        let flags = format!(
            "--tls-server-name {} --certificate-authority {}",
            servers[server].0, servers[trusted].1.certificate
        );
        assert_alike(both(&plane, &plane.kubeconfig, &flags), refusal);
    }
    assert_alike(both(&plane, &plane.kubeconfig, "--tls-server-name old.test --insecure-skip-tls-verify"), None);

    let (certificate, key) = own.sign_v1(&file("v1"));
    let v1 = plane.kubeconfig_for(&plane.url, json!({"client-certificate": certificate, "client-key": key}));
    assert_alike(both(&plane, &v1, ""), None);

    let [certificate, key] = [certificate, key].map(|path| std::fs::read_to_string(path).unwrap());
    for status in [
        json!({"token": ADMIN_TOKEN}),
        json!({"token": ADMIN_TOKEN, "expirationTimestamp": "2100-01-01T00:00:00Z"}),
        json!({"clientCertificateData": certificate, "clientKeyData": key}),
    ] {
        for mut command in both(&plane, &plane.kubeconfig_for(&plane.url, plugin_user(&plane, status)), "") {
            plane.write_file("runs", "");
            assert_eq!(run(&mut command).ok(), "pod/p\n");
            assert_eq!(std::fs::read_to_string(plane.path("runs")).unwrap().len(), 1, "{:?}", command.get_program());
        }
    }
}

#[test]
fn a_credential_plugin_runs_again_when_its_token_has_expired_or_is_refused() {
    let plane = crate::cluster();
    for first in
        [json!({"token": "revoked"}), json!({"token": ADMIN_TOKEN, "expirationTimestamp": "2020-01-01T00:00:00Z"})]
    {
        let mut user = plugin_user(&plane, first);
        let later = plugin_user(&plane, json!({"token": ADMIN_TOKEN}))["exec"]["env"][0]["value"].clone();
        let script = r#"[ -s "$0" ] && ANSWER=$1; echo >>"$0"; printf %s "$ANSWER""#;
        user["exec"]["args"] = json!(["-c", script, plane.write_file("runs", ""), later]);

        let exporter = crate::start_exporter(&plane.kubeconfig_for(&plane.url, user), &[]);
        harness::wait::eventually(|| exporter.synced());
        assert_eq!(std::fs::read_to_string(plane.path("runs")).unwrap().len(), 2);
    }
}

/// Leads every tunnel to `server`. Returns its address, and the requests that it gets.
fn connect_proxy(server: String) -> (String, mpsc::Receiver<Request>) {
    let (listener, (seen, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            Request::read(&mut BufReader::new(&client)).map(|request| seen.send(request));
            let server = TcpStream::connect(&server).unwrap();
            let _ = (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        }
    });
    (address, requests)
}

#[test]
fn proxies_and_connection_flags_work_as_in_kubectl() {
    let plane = crate::cluster();
    plane.plant(Pod::new("p"), 600);
    let (address, requests) = connect_proxy(plane.url.replace("https://", ""));
    let (behind, with_password) =
        ("--server https://cluster.test --tls-server-name localhost", format!("http://u:p%40@{address}"));
    for (flags, proxy, no_proxy, authorization) in [
        (behind, &address, "", Some(None)),
        (behind, &with_password, "other.test,", Some(Some("Basic dTpwQA=="))),
        ("", &with_password, "other.test,", None),
    ] {
        for mut command in both(&plane, &plane.kubeconfig, flags) {
            assert_eq!(run(command.envs([("HTTPS_PROXY", &**proxy), ("NO_PROXY", no_proxy)])).ok(), "pod/p\n");
            let last = requests.try_iter().last();
            assert_eq!(
                last.as_ref().map(|request| request.headers.get("proxy-authorization").map(|text| &**text)),
                authorization
            );
        }
    }

    let (url, authority) = (&plane.url, plane.path("tls.crt"));
    let mixed = json!({
        "current-context": "wrong", "contexts": [{"name": "wrong", "context": {"cluster": "dead", "user": "stranger"}}],
        "clusters": [
            {"name": "dead", "cluster": {"server": "https://127.0.0.1:1"}},
            {"name": "live", "cluster": {"server": url, "certificate-authority": authority}},
        ],
        "users": [{"name": "stranger", "user": {"token": "unknown"}}, {"name": "admin", "user": {"token": ADMIN_TOKEN}}],
    });
    let (mixed, empty) = (plane.write_file("mixed", mixed.to_string()), plane.write_file("empty", ""));
    let direct = format!("--server {url} --token {ADMIN_TOKEN}");
    for (kubeconfig, flags, refusal) in [
        (&mixed, "--cluster live --user admin".into(), None),
        (&mixed, "--cluster live".into(), Some("401")),
        (&mixed, "--cluster gone".into(), Some("no cluster \"gone\"")),
        (&mixed, "--cluster live --user gone".into(), Some("no user \"gone\"")),
        (&mixed, format!("--cluster live --token {ADMIN_TOKEN} --request-timeout 0"), None),
        (&mixed, "--cluster live --user admin --as nobody".into(), Some("User \"nobody\" cannot list")),
        (&mixed, "--cluster live --user admin --as nobody --as-group a --as-group system:masters".into(), None),
        (&mixed, "--cluster live --user admin --as-group system:masters".into(), Some("need --as")),
        (&empty, format!("{direct} --certificate-authority {}", authority.display()), None),
        (&empty, format!("{direct} --insecure-skip-tls-verify=true"), None),
        (&empty, format!("{direct} --insecure-skip-tls-verify=false"), Some("--certificate-authority")),
    ] {
        assert_alike(both(&plane, kubeconfig.as_ref(), &flags), refusal);
    }

    let slow = Proxy::start(&plane);
    slow.set(|request| if request.url.contains("/pods") { Fault::Trickle(1) } else { Fault::None });
    assert_alike(both(&plane, &slow.kubeconfig, "--request-timeout 1s"), Some("--request-timeout"));

    let identity = format!("--token {ADMIN_TOKEN} --as nobody --as-group system:masters");
    let explained = stuck(&plane, &format!("explain p -o json {identity}")).ok();
    assert!(!explained.contains(ADMIN_TOKEN));
    let steps = parse(explained)["next_steps"].as_array().unwrap().clone();
    let commands = steps.iter().flat_map(|step| step["commands"].as_array().unwrap()).filter_map(Value::as_str);
    let commands: Vec<&str> = commands.filter(|line| line.contains("kubectl ")).collect();
    commands
        .iter()
        .for_each(|line| assert_has(line, &[r#"--as nobody --as-group system:masters --token "${TOKEN:?}""#]));
    let reading = commands.iter().find(|line| line.contains(" get ") || line.contains(" describe ")).unwrap();
    run(with_plugin(&plane, "sh").env("TOKEN", ADMIN_TOKEN).args(["-c", reading])).ok();
}
