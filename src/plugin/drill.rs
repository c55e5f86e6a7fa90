//! `kubectl stuck drill`: a pod that never runs and cannot finish deleting, for as long as it takes a page to arrive.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use http::Method;
use serde_json::{Value, json};

use super::installs::{self, text};
use super::output::{self, notice};
use super::session::{FileFlags, SessionFlags};
use crate::api::client::Api;
use crate::api::precondition::Precondition;
use crate::api::resource::Resource;
use crate::api::wire::model;
use crate::diagnosis::drill::FINALIZER;
use crate::diagnosis::facts::Lookup;
use crate::{daemon, flags};

const NAME: &str = "stuck-pod-drill";

#[derive(Debug, clap::Args)]
pub(crate) struct DrillFlags {
    /// The exporter's --drill-namespace [default: that of the exporter that is installed, or else stuck-pod-exporter]
    #[arg(long, value_name = "NAME", value_parser = flags::namespace)]
    drill_namespace: Option<String>,
    /// How long to wait for your answer
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "15m")]
    timeout: Duration,
}

pub(crate) async fn run(session_flags: &SessionFlags, flags: &DrillFlags) -> anyhow::Result<ExitCode> {
    let session = session_flags.open_one(&FileFlags::default()).await?;
    let api = session.source.api().context("drill needs a cluster")?;
    let namespace = &match &flags.drill_namespace {
        Some(given) => given.clone(),
        None => namespace(api, session_flags.namespace.as_deref()).await?,
    };
    if remove(api, namespace, None).await? {
        output::print(&format!(
            "Removed {namespace}/{NAME}, which an earlier drill left or still waited on. For a new drill, run this again.\n"
        ))?;
        return Ok(ExitCode::SUCCESS);
    }
    // Whatever ends the wait, the pod is removed.
    let mut uid = None;
    let outcome = tokio::select! {
        biased;
        _ = daemon::stop_signal() => Err(anyhow!("the drill was interrupted")),
        _ = hang_up() => Err(anyhow!("the terminal was closed")),
        outcome = page(api, namespace, &mut uid, flags.timeout) => outcome,
    };
    remove(api, namespace, uid.as_deref())
        .await
        .context("the drill's pod is still there; run this again to remove it")?;
    outcome?;
    output::print("The drill passed. Its pod is removed, and its page will resolve.\n").map(|()| ExitCode::SUCCESS)
}

async fn hang_up() -> std::io::Result<()> {
    #[cfg(unix)]
    let mut signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    #[cfg(windows)]
    let mut signal = tokio::signal::windows::ctrl_close()?;
    signal.recv().await;
    Ok(())
}

async fn namespace(api: &Api, given: Option<&str>) -> anyhow::Result<String> {
    let found =
        installs::find(api, "exporter", given).await.context("cannot look for the exporter; pass --drill-namespace")?;
    let install = match &found[..] {
        [] if given.is_some() => {
            bail!("no exporter is installed in that namespace; leave out -n, or pass --drill-namespace")
        }
        [] => return Ok(flags::DEFAULT_DRILL_NAMESPACE.into()),
        [only] => only,
        all => bail!(
            "there are several exporters; choose with -n: {}",
            Vec::from_iter(all.iter().map(|one| installs::title(&one.0))).join(", ")
        ),
    };
    let namespace = install.drill_namespace();
    ensure!(
        install.watches(namespace),
        "the exporter does not watch {namespace}, where a drill counts: change the chart's namespaces or namespacesDenylist"
    );
    Ok(namespace.into())
}

async fn page(api: &Api, namespace: &str, uid: &mut Option<String>, timeout: Duration) -> anyhow::Result<()> {
    let pods = Resource::PODS.within(Some(namespace)).path();
    let made = api.write(Resource::PODS, Method::POST, &pods, &pod()).await;
    let made = made.with_context(|| format!("cannot create a pod in {namespace}"))?;
    let uid = uid.insert(text(&made["metadata"]["uid"]).into());
    delete(api, Precondition { namespace, name: NAME, uid, version: None }).await?;
    notice(&format!(
        "Made {namespace}/{NAME}. The alert StuckPodDrill should page whoever is on call within two minutes."
    ));
    eprint!("Wait for it. Did the page arrive? [y/N] ");
    let answer = tokio::time::timeout(timeout, answer()).await.unwrap_or_default();
    ensure!(
        ["y", "yes"].contains(&&*answer.trim().to_lowercase()),
        "no page was confirmed. Run kubectl stuck doctor --prometheus-url URL, and check Alertmanager's route for severity=critical"
    );
    Ok(())
}

/// At the end of the input there is no answer, and the page still gets its time.
async fn answer() -> String {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| std::io::stdin().lines().next()?.ok().map(|line| sender.send(line)));
    match receiver.await {
        Ok(line) => line,
        Err(_) => std::future::pending().await,
    }
}

/// No scheduler has this name. The rest is for Pod Security and quotas.
fn pod() -> Value {
    let least = json!({"cpu": "10m", "memory": "16Mi"});
    let container = json!({
        "name": "drill", "image": NAME, "imagePullPolicy": "Never", "resources": {"requests": least, "limits": least},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let spec = json!({
        "schedulerName": NAME, "automountServiceAccountToken": false, "containers": [container],
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": NAME, "finalizers": [FINALIZER]}, "spec": spec})
}

async fn delete(api: &Api, pod: Precondition<'_>) -> anyhow::Result<()> {
    let answer = api.write(Resource::PODS, Method::DELETE, &pod.path(), &pod.delete_options(false)).await;
    answer.map(drop).context("cannot delete the drill's pod")
}

/// Returns whether there was one. With a `uid`, that of a later drill stays.
async fn remove(api: &Api, namespace: &str, uid: Option<&str>) -> anyhow::Result<bool> {
    let found =
        api.get::<model::Pod>(Resource::PODS, namespace, NAME).await.context("cannot look for the drill's pod")?;
    let Lookup::Found(model::Pod { metadata, spec, .. }) = found else { return Ok(false) };
    if uid.is_some_and(|uid| uid != metadata.uid) {
        return Ok(false);
    }
    let index = metadata.finalizers.iter().position(|name| name == FINALIZER).filter(|_| spec.node.is_empty());
    let index = index.with_context(|| format!("{namespace}/{NAME} is no drill's pod, and is left alone"))?;
    let pod = Precondition { namespace, name: NAME, uid: &metadata.uid, version: None };
    delete(api, pod).await?;
    let answer = api.patch(Resource::PODS, &pod.path(), "json", &pod.finalizer_removal(index, FINALIZER)).await;
    answer.map(|_| true).context("cannot remove the drill's finalizer")
}
