//! Waits that overlap, each with its own time limit, and what the terminal shows of them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use super::driver::Driver;
use super::operator;
use crate::plugin::output::notice;
use crate::procedure::action::{Stage, Wait};
use crate::procedure::agenda;
use crate::procedure::observation::SPAN;
use crate::procedure::proof::Claim;
use crate::procedure::world::World;

/// How long a kubelet, a controller or a slow node gets before the next step is offered, unless `--timeout` is shorter.
const GRACE: Duration = Duration::from_mins(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Of the waits that begin together, this many are described.
const MAX_ANNOUNCED: usize = 3;
/// Begins a line with which the operator declares machines off during a wait.
const OFF: &str = "off";

#[derive(Default)]
pub(super) struct Waits {
    since: HashMap<Wait, Instant>,
    announced: HashSet<String>,
    /// Each node's state as the terminal last showed it.
    shown: BTreeMap<String, &'static str>,
}

impl Driver<'_> {
    /// `None` for a wait that ends by other means.
    fn limit(&self, wait: &Wait) -> Option<Duration> {
        match wait {
            Wait::Command(_) | Wait::Cordons(_) => None,
            Wait::SecondReport(_) => Some(SPAN.unsigned_abs() * 3),
            Wait::Cleanup(_) | Wait::Eviction(_) | Wait::Deletion(_) | Wait::Controllers(_) | Wait::Stragglers(..) => {
                Some(self.flags.timeout.min(GRACE))
            }
            Wait::Namespace(_)
            | Wait::Drain(_)
            | Wait::Turn(_)
            | Wait::Boot(_)
            | Wait::Removal(_)
            | Wait::Health(_) => Some(self.flags.timeout),
        }
    }

    /// Returns when a wait has run out, a command has ended, or the cluster may have changed.
    pub(super) async fn wait(&mut self, waits: &BTreeMap<Wait, String>, world: &World) -> anyhow::Result<()> {
        let now = Instant::now();
        waits.keys().for_each(|wait| _ = self.waiting.since.entry(wait.clone()).or_insert(now));
        self.announce(waits, world);
        let deadlines =
            Vec::from_iter(waits.keys().filter_map(|wait| Some((wait, self.waiting.since[wait] + self.limit(wait)?))));
        // `world` was read before this call, so a wait that ends now has had its last look.
        let expired =
            Vec::from_iter(deadlines.iter().filter(|(_, deadline)| *deadline <= now).map(|(wait, _)| (*wait).clone()));
        if !expired.is_empty() {
            self.progress.expired.extend(expired);
            return Ok(());
        }
        let latest = waits
            .keys()
            .filter(|wait| !matches!(wait, Wait::Stragglers(..)))
            .map(|wait| self.waiting.since[wait])
            .max()
            .unwrap_or(now);
        let deadline = deadlines.iter().map(|(_, deadline)| *deadline).min().unwrap_or(now + LONGEST_PAUSE);
        let any = |test: fn(&Wait) -> bool| waits.keys().any(test);
        let silent = self.silent_nodes(waits, world);
        loop {
            let pause = (latest.elapsed() / 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            tokio::select! {
                Some(ended) = self.running.join_next() => return self.settle(ended?).await,
                typed = operator::interjection(OFF), if !silent.is_empty() => {
                    return self.take_reference(Claim::Off, Some(typed), &silent).await.map(drop);
                }
                () = tokio::time::sleep_until(deadline.min(Instant::now() + pause).into()) => {}
            }
            let (pods, nodes) = (
                any(|wait| matches!(wait, Wait::Cleanup(_) | Wait::Deletion(_) | Wait::Controllers(_))),
                any(|wait| matches!(wait, Wait::Boot(_) | Wait::Removal(_) | Wait::Command(_))),
            );
            let needs_a_full_read = any(|wait| {
                matches!(
                    wait,
                    Wait::Namespace(_)
                        | Wait::Drain(_)
                        | Wait::Eviction(_)
                        | Wait::Turn(_)
                        | Wait::Health(_)
                        | Wait::SecondReport(_)
                )
            });
            if needs_a_full_read || Instant::now() >= deadline {
                return Ok(());
            }
            self.session.source.refresh();
            if self.session.read(|cluster| self.observer.has_changed(cluster, world, pods, nodes)).await? {
                return Ok(());
            }
        }
    }

    /// Those that are waited for and may be off. The operator is told how to say so.
    fn silent_nodes<'a>(&mut self, waits: &'a BTreeMap<Wait, String>, world: &World) -> Vec<&'a str> {
        let awaited = waits.keys().filter_map(|wait| match wait {
            Wait::Boot(node) | Wait::Removal(node) => Some(&**node),
            _ => None,
        });
        let silent = Vec::from_iter(awaited.filter(|node| self.progress.attended && world.may_be_off(node)));
        let hint = format!("If the provider says that a machine stays off, enter: {OFF} NODE,NODE=REFERENCE");
        if !silent.is_empty() && self.waiting.announced.insert(hint.clone()) {
            notice(&hint);
        }
        silent
    }

    fn announce(&mut self, waits: &BTreeMap<Wait, String>, world: &World) {
        let new = Vec::from_iter(waits.iter().filter(|(_, what)| self.waiting.announced.insert((*what).clone())));
        let most = if self.flags.is_grouped(world) { 1 } else { MAX_ANNOUNCED };
        for (wait, what) in new.iter().take(most) {
            let limit = self.limit(wait).unwrap_or(self.flags.timeout);
            notice(&format!("Waiting up to {} for {what}.", humantime::format_duration(limit)));
            match wait {
                Wait::Namespace(name) => {
                    notice(&format!("    {}", self.session.kubectl.line(name, &["create", "namespace", name])))
                }
                Wait::Boot(node)
                    if !self.progress.did_to_node(Stage::Reboot, node) || self.progress.reboots_by_hand =>
                {
                    let reboot = self.flags.outside.reboot(self.session, &world.instance(node), &self.commands.message);
                    let reboot = self.commands.line(reboot).unwrap_or("use its console".into());
                    notice(&format!("If the provider has no such request, reboot by hand: {reboot}"))
                }
                _ => {}
            }
        }
        if new.len() > most {
            notice(&format!("Waiting for {} more like these.", new.len() - most));
        }
    }

    /// On a terminal, and for several nodes: which of them is at which step, whenever that changes.
    pub(super) fn show_progress(&mut self, world: &World) {
        if world.nodes.len() < 2 || !std::io::stderr().is_terminal() {
            return;
        }
        let states = agenda::states(world, &self.progress);
        if states != self.waiting.shown {
            let mut by_state: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
            states.iter().for_each(|(node, state)| by_state.entry(state).or_default().push(node));
            let parts = by_state.iter().map(|(state, nodes)| format!("{state}: {}", nodes.join(", ")));
            notice(&format!("[progress] {}", Vec::from_iter(parts).join(" | ")));
            self.waiting.shown = states;
        }
    }
}
