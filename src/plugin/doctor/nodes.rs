//! What a recovery would find on the nodes: an agent, a way to reboot, and other controllers.

use std::collections::BTreeSet;

use super::{Finding, fail, ok, unread, warn};
use crate::diagnosis::node_report::NoReport;
use crate::plugin::outside::Outside;
use crate::plugin::session::Session;
use crate::report::fleet::{self, Fleet, Machine};
use crate::text::first_names;

pub(super) async fn check(session: &Session, outside: &Outside) -> Vec<(&'static str, Finding)> {
    let Fleet { mut machines, no_agents } = match session.read(fleet::of).await {
        Ok(fleet) => fleet,
        Err(error) => return vec![("nodes", unread("the nodes", error))],
    };
    let controllers = controllers(&machines);
    if machines.iter().any(|machine| machine.has_gpus) {
        machines.retain(|machine| machine.has_gpus);
    }
    vec![
        ("agent", agent(&machines, no_agents)),
        ("provider", provider(session, outside, &machines)),
        ("controllers", controllers),
    ]
}

fn agent(machines: &[Machine], no_agents: Option<NoReport>) -> Finding {
    let uncovered =
        Vec::from_iter(machines.iter().filter(|one| !one.has_a_ready_agent).map(|one| one.instance.node.clone()));
    match no_agents {
        Some(NoReport::Absent(_)) => {
            ok("No agent is installed, which is optional. Ghosts are found by their events alone.")
        }
        Some(why) => {
            warn(format!("The agent was not checked: {why}."), "If none is installed, pass --agent-namespace=none.")
        }
        None if uncovered.is_empty() => ok(format!("An agent is ready on {0} of {0} nodes.", machines.len())),
        None => fail(
            format!("No agent is ready on {}.", first_names(uncovered.iter())),
            "Look at its pod there, and at the chart's agent.nodeSelector and agent.tolerations.",
        ),
    }
}

fn provider(session: &Session, outside: &Outside, machines: &[Machine]) -> Finding {
    let commands = Vec::from_iter(machines.iter().map(|machine| outside.reboot(session, &machine.instance, "")));
    let programs = BTreeSet::from_iter(commands.iter().flatten().filter_map(|command| command.words.first().cloned()));
    if let Some(program) = programs.iter().find(|program| which::which(program).is_err()) {
        return fail(
            format!("recover cannot reboot a node from here: {program} is not installed."),
            format!("Install {program}, or set STUCK_POD_REBOOT_COMMAND."),
        );
    }
    match commands.into_iter().find_map(Result::err) {
        Some(why) => warn(
            format!("recover has no reboot command: {why}."),
            "Set STUCK_POD_PROVIDER or STUCK_POD_REBOOT_COMMAND, or plan to reboot by hand.",
        ),
        None if programs.is_empty() => ok("There is no node to reboot."),
        None => {
            ok(format!("recover would reboot with {}. Your login to it was not tried.", first_names(programs.iter())))
        }
    }
}

fn controllers(machines: &[Machine]) -> Finding {
    let marks =
        Vec::from_iter(machines.iter().flat_map(|one| one.marks.iter().map(|mark| mark.on(&one.instance.node))));
    match marks.is_empty() {
        true => ok("No other controller is at work on a node."),
        false => warn(
            first_names(marks.iter()) + ".",
            "recover leaves such a node alone without --take-over. Agree on who repairs it.",
        ),
    }
}
