//! The manual against the programs: the tutorial's commands, the flags, the series and the links.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use harness::demo::Demo;
use harness::process::{command, repository, run, run_with_input};
use harness::{http, wait};
use regex::Regex;

fn programs() -> &'static Path {
    Path::new(crate::EXPORTER).parent().unwrap()
}

fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let all = walkdir::WalkDir::new(repository(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| (path.clone(), std::fs::read_to_string(path).unwrap());
    all.filter(|path| path.extension().is_some_and(|found| found == extension)).map(read).collect()
}

fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// `...` stands for any text.
fn has_lines(text: &str, lines: &str) -> bool {
    let text = anstream::adapter::strip_str(text).to_string();
    lines.lines().all(|line| {
        Regex::new(&regex::escape(line).replace(r"\.\.\.", ".*").replace(".* ", ".*").replace(" .*", ".*"))
            .unwrap()
            .is_match(&text)
    })
}

#[test]
fn the_tutorial_s_commands_print_what_it_shows() {
    let (demo, tutorial) = (Demo::start(programs()), include_str!("../../docs/tutorial.md"));
    let blocks = |kind: &'static str| tutorial.split("```").filter_map(move |block| block.strip_prefix(kind));
    let alerts = || http::get(&format!("{}/api/v1/alerts", demo.prometheus.url)).text().replace("\\\"", "\"");
    wait::until(alerts, |alerts| has_lines(alerts, blocks("text\n").next().unwrap()));

    let steps = Vec::from_iter(
        blocks("console\n").flat_map(|block| block.split("$ ").skip(1)).map(|step| step.split_once('\n').unwrap()),
    );
    assert_eq!(steps.len(), 6);
    for (line, expected) in steps {
        let typed = if line.contains(" recover ") { "y\ny\ny\nDEMO-1\ny\ny\n" } else { "" };
        let script = format!("{}{line}", demo.environment);
        let output = || run_with_input(command("script").args(["-qec", &script, "/dev/null"]), typed).stdout;
        wait::within(if typed.is_empty() { 30 } else { 0 }, output, |output| has_lines(output, expected));
    }
}

#[test]
fn the_manual_names_no_flag_that_no_program_has() {
    let help = |program: &str, words: &[&str]| run(command(programs().join(program)).args(words).arg("--help")).ok();
    let daemons = ["exporter", "quarantine", "releaser", "agent"].map(|name| help(&format!("stuck-pod-{name}"), &[]));
    let commands = ["list", "explain", "dump", "recover", "recoveries", "doctor", "drill"]
        .map(|name| help("kubectl-stuck", &[name]));
    let real = found(r"(--[a-z][a-z-]+)", &(daemons.concat() + &commands.concat()));
    let of_others =
        ["--api-versions", "--force", "--ignored", "--reuse-values", "--runtime-request-timeout"].map(String::from);
    for (path, text) in files("docs", "md") {
        let unknown = Vec::from_iter(
            found(r"`(--[a-z][a-z-]+)[^`]*`", &text)
                .into_iter()
                .filter(|flag| !real.contains(flag) && !of_others.contains(flag)),
        );
        assert_eq!(unknown, [""; 0], "{}", path.display());
    }
}

#[test]
fn every_series_and_alert_is_in_the_manual_and_no_other() {
    let manual = String::from_iter(files("docs", "md").into_iter().map(|(_, text)| text));
    let source = String::from_iter(files("src", "rs").into_iter().map(|(_, text)| text));
    let served = found(r#""(stuck_(?:pod|object)s?(?:_[a-z_]+)?)",\s+(?:"[A-Z1]|help)"#, &source);
    assert!(served.len() > 30);
    let is_described = |name: &&String| {
        manual.contains(*name) || name.splitn(4, '_').nth(3).is_some_and(|end| manual.contains(&format!("`{end}")))
    };
    assert_eq!(Vec::from_iter(served.iter().filter(|name| !is_described(name))), [""; 0]);
    let is_served = |name: &String| {
        source.contains(name.trim_end_matches("_total").trim_end_matches('_'))
            || name
                .splitn(4, '_')
                .last()
                .is_some_and(|end| source.contains(&format!("\"{}\"", end.trim_end_matches("_total"))))
    };
    assert_eq!(
        Vec::from_iter(found(r"`(stuck_(?:pod|object)[a-z_]*)", &manual).into_iter().filter(|name| !is_served(name))),
        [""; 0]
    );

    let rules = found(r"- alert: (\w+)", include_str!("../../deploy/prometheus/rules.yaml"));
    assert_eq!(found(r"(?m)^\| `(Stuck\w+)` \|", include_str!("../../docs/alerts.md")), rules);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = [files("docs", "md"), files("README.md", "md"), files("CHANGELOG.md", "md")].concat();
    let mut broken = Vec::new();
    for (path, text) in pages {
        for link in found(r"\]\(([^):]+)\)", &text) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let headings = || found(r"(?m)^#+ (.*)", &std::fs::read_to_string(&target).unwrap());
            let slug = |heading: &String| {
                heading
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
            };
            if !target.exists() || !anchor.is_empty() && !headings().iter().any(|heading| slug(heading) == anchor) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
