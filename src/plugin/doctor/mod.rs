//! `kubectl stuck doctor`: checks an install from the exporter to the page, and changes nothing.

mod exporter;
mod nodes;
mod operator;
mod prometheus;
mod rights;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;

use super::installs::{self, Install};
use super::output;
use super::outside::Outside;
use super::session::{FileFlags, SessionFlags};
use crate::text::printable;

#[derive(Debug, clap::Args)]
pub(crate) struct DoctorFlags {
    /// Also ask this Prometheus about the scrape and the rules, such as http://localhost:9090
    #[arg(long, value_name = "URL", value_parser = prometheus::url)]
    prometheus_url: Option<http::Uri>,
    /// Output format
    #[arg(short, long, value_enum, ignore_case = true, default_value = "text")]
    output: Format,
    #[command(flatten)]
    outside: Outside,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
struct Finding {
    status: Status,
    message: String,
    /// Empty if all is well.
    fix: String,
}

fn ok(message: impl Into<String>) -> Finding {
    Finding { status: Status::Ok, message: message.into(), fix: String::new() }
}

fn warn(message: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { status: Status::Warn, message: message.into(), fix: fix.into() }
}

fn fail(message: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { status: Status::Fail, ..warn(message, fix) }
}

/// What could not be read does not pass.
fn unread(what: &str, error: impl std::fmt::Display) -> Finding {
    fail(format!("Cannot read {what}: {error}."), "Run this as a user with the chart's role stuck-pod-reader.")
}

/// The public JSON shape. Fields may be added, and never renamed or removed.
#[derive(Debug, Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

pub(crate) async fn run(session_flags: &SessionFlags, flags: &DoctorFlags) -> anyhow::Result<ExitCode> {
    let session = session_flags.open_one(&FileFlags::default()).await?;
    let api = session.source.api().context("doctor needs a cluster")?;
    let mut checks = Vec::new();
    let found = installs::find(api, "exporter", session_flags.namespace.as_deref()).await;
    match &found {
        Err(error) => checks.push(("exporter", unread("Deployments", error))),
        Ok(all) if all.is_empty() => {
            let fix = "Install the chart, as the README shows, or leave out -n to look everywhere.";
            checks.push(("exporter", fail("No stuck-pod-exporter is installed.", fix)));
        }
        Ok(all) => {
            for install in all {
                checks.extend(exporter::check(&session, api, install, flags.prometheus_url.is_some()).await);
                checks.extend(operator::check(api, install).await);
            }
            for namespace in BTreeSet::from_iter(all.iter().map(Install::namespace)) {
                checks.extend(exporter::check_controllers(&session, api, namespace).await);
            }
        }
    }
    if let Some(url) = &flags.prometheus_url {
        let clusters = BTreeSet::from_iter(found.iter().flatten().map(|install| install.flag("cluster-name")));
        checks.extend(prometheus::check(url, if clusters.is_empty() { [None].into() } else { clusters }).await);
    }
    checks.push(("rights", rights::check(api).await));
    checks.extend(nodes::check(&session, &flags.outside).await);

    let checks = Vec::from_iter(checks.into_iter().map(|(name, finding)| Check { name, finding }));
    let passed = checks.iter().all(|check| check.finding.status != Status::Fail);
    output::print(&match flags.output {
        Format::Json => output::json(&serde_json::json!({"ok": passed, "checks": checks}))?,
        Format::Text => checks.iter().map(line).collect(),
    })?;
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn line(Check { name, finding: Finding { status, message, fix } }: &Check) -> String {
    let status = match status {
        Status::Ok => "ok",
        Status::Warn => "warn",
        Status::Fail => "FAIL",
    };
    let fix = if fix.is_empty() { String::new() } else { format!(" Fix: {fix}") };
    format!("{status:5} {name:13} {}\n", printable(&format!("{message}{fix}")))
}
