//! The commands with which a run that has stopped goes on.

use std::collections::BTreeSet;

use clap::ValueEnum;
use regex::Regex;

use super::RecoverFlags;
use crate::plugin::output::notice;
use crate::plugin::session::Session;
use crate::plugin::shell::required;
use crate::procedure::action::Step;
use crate::report::recovery::selection::Selection;

/// For many nodes, each refusal names its own flag.
const MAX_OFFERS: usize = 4;

/// This run as a command to paste, without any credential that was typed.
pub(super) fn again(session: &Session, flags: &RecoverFlags, selection: &Selection) -> String {
    let names = |steps: &[Step]| Vec::from_iter(steps.iter().map(ToString::to_string));
    let policy = flags.retry_policy.and_then(|policy| policy.to_possible_value()).map(|value| value.get_name().into());
    let valued: [(&str, Vec<String>); 12] = [
        ("uid", flags.uid.clone()),
        ("leave-out", flags.leave_out.clone()),
        ("max-nodes", Vec::from_iter(flags.max_nodes.map(|count| count.to_string()))),
        ("parallel", Vec::from_iter((flags.parallel.get() != super::PARALLEL).then(|| flags.parallel.to_string()))),
        ("approve", Vec::from_iter((!flags.approve.is_empty()).then(|| names(&flags.approve).join(",")))),
        ("by-hand", names(&flags.by_hand)),
        ("retry-policy", Vec::from_iter(policy)),
        ("rebooted", flags.rebooted.clone()),
        ("machine-off", flags.machine_off.clone()),
        ("inspected", flags.inspected.clone()),
        ("timeout", Vec::from_iter((flags.timeout != super::TIMEOUT).then(|| flags.timeout.as_secs_f64().to_string()))),
        ("journal", Vec::from_iter(flags.journal.iter().map(|path| path.display().to_string()))),
    ];
    let valued = valued.iter().flat_map(|(flag, values)| values.iter().map(move |value| format!("--{flag}={value}")));
    let switches = [
        ("--escalate", flags.escalate),
        ("--skip-drain", flags.skip_drain),
        ("--take-over", flags.take_over),
        ("--accept-degraded", flags.accept_degraded),
        ("--whole-recovery", flags.whole_recovery),
        ("--full", flags.full),
    ];
    let words = (["recover".into()].into_iter())
        .chain(flags.selection.spelled(selection))
        .chain(valued)
        .chain(switches.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.into()))
        .chain(flags.outside.as_flags(session));
    let namespace = if selection.arguments.are_qualified() { "" } else { session.namespace_for_commands() };
    session.plugin_line(namespace, &Vec::from_iter(words))
}

/// A refusal offers a flag in the words "pass --FLAG".
pub(super) fn show<'a>(again: &str, refusals: impl Iterator<Item = &'a String>) {
    let offer = r"pass (--(?:escalate|skip-drain|take-over|accept-degraded|(?:approve|by-hand) [a-z-]+|(?:rebooted|machine-off|inspected) [a-z0-9.-]+=REFERENCE))";
    let offer = Regex::new(offer).expect("the pattern is valid");
    let offers = BTreeSet::from_iter(
        refusals.flat_map(|refusal| offer.captures_iter(refusal)).map(|found| found.extract::<1>().1[0]),
    );
    notice(&format!("Once that is fixed, go on with: {again}"));
    for flag in offers.into_iter().take(MAX_OFFERS) {
        // The word itself must not pass for a reference.
        let flag = flag.replace("=REFERENCE", &format!("={}", required("REFERENCE")));
        notice(&format!("Or, with the flag that it asks for: {again} {flag}"));
    }
}
