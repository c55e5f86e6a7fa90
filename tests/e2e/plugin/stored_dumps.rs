//! Dumps of every version open whole. No server is needed.
//!
//! Beside each `NAME.json` in `tests/fixtures/dump-v*`, `NAME.txt` has questions and their answers. The facts in those
//! are as the release that saved the dump gave them. Change an answer only for a rule or a wording that has changed.

use std::process::Command;

use harness::process::{command, repository, run};

use super::PLUGIN;

/// Begins the line of a question.
const PROMPT: &str = "$$$ ";
/// Ends a question that is asked on a terminal, where the text is shorter.
const ON_A_TERMINAL: &str = " (on a terminal)";

fn invocation(program: &str, dump: &str, question: &str) -> Command {
    let file = format!("{dump}.json");
    if let Some(arguments) = question.strip_suffix(ON_A_TERMINAL) {
        let mut script = command("script");
        script.args(["-qec", &format!("'{program}' {arguments} -f {file}"), "/dev/null"]);
        script
    } else {
        let mut plugin = command(program);
        plugin.args(question.split(' ')).args(["-f", &file]);
        plugin
    }
}

/// The question and all that `program` answers, as the fixture has them.
fn transcript(program: &str, folder: &str, dump: &str, question: &str) -> String {
    let output = run(invocation(program, dump, question).current_dir(repository(folder)));
    let stdout = output.stdout.replace("\r\n", "\n");
    let code = output.code.unwrap();
    format!("{question}\n{stdout}--- exit {code}\n{}", output.stderr)
}

fn assert_answers_are_unchanged(version: u8, dump: &str) {
    let folder = format!("tests/fixtures/dump-v{version}");
    let stored = std::fs::read_to_string(repository(&format!("{folder}/{dump}.txt"))).unwrap();
    let answers = Vec::from_iter(stored.split(PROMPT).skip(1));
    assert!(!answers.is_empty());

    let mut differences = Vec::new();
    for expected in answers {
        let question = expected.lines().next().unwrap();
        let found = transcript(PLUGIN, &folder, dump, question);
        if found != expected {
            let same = expected.lines().zip(found.lines()).take_while(|(old, new)| old == new).count();
            let [old, new] = [expected, &found].map(|text| text.lines().nth(same).unwrap_or("(the end)"));
            differences.push(format!("{question}, line {same}:\n- {old}\n+ {new}"));
        }
    }
    assert!(differences.is_empty(), "{dump}.json:\n{}", differences.join("\n"));
}

#[test]
fn a_gang_with_its_surroundings() {
    assert_answers_are_unchanged(1, "gang");
}

#[test]
fn claims_and_volumes() {
    assert_answers_are_unchanged(1, "claims");
}

#[test]
fn a_stuck_namespace() {
    assert_answers_are_unchanged(1, "namespace");
}

#[test]
fn an_agents_report() {
    assert_answers_are_unchanged(1, "agent");
}

#[test]
fn one_pod() {
    assert_answers_are_unchanged(1, "one-pod");
}

#[test]
fn one_namespace_of_several() {
    assert_answers_are_unchanged(1, "one-namespace");
}

#[test]
fn all_namespaces() {
    assert_answers_are_unchanged(1, "all-namespaces");
}

#[test]
fn reads_that_were_forbidden() {
    assert_answers_are_unchanged(1, "forbidden");
}

#[test]
fn a_cluster_in_version_2() {
    assert_answers_are_unchanged(2, "cluster");
}
