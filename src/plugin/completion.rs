//! Completion for `kubectl stuck`. kubectl asks a program named `kubectl_complete-stuck`, which is a link to this one.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::{Arg, Args, Command, FromArgMatches};

use super::session::{FileFlags, SessionFlags};
use crate::api::connect::kubeconfigs;
use crate::api::resource::{Resource, is_object_name};
use crate::api::wire::model;
use crate::daemon;
use crate::report::{Cluster, evidence};
use crate::snapshot::Query;
use crate::text::is_unsafe;

/// The shell hangs for as long as this takes.
const PATIENCE: Duration = Duration::from_secs(5);

/// The answer to kubectl, or `None` if the program was started under its own name.
pub(super) fn for_kubectl(mut root: Command) -> Option<String> {
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    words.first()?.trim_end_matches(".exe").ends_with("kubectl_complete-stuck").then_some(())?;
    root.build();
    let (partial, before) = words[1..].split_last().map_or(("", &[][..]), |(last, before)| (last, before));
    let command = before.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(&root);
    let taking_value = |word: &str| {
        command
            .get_arguments()
            .find(|flag| flag.get_action().takes_values() && spellings(flag).any(|name| name == word))
    };
    let joined = partial.split_once('=').and_then(|(name, value)| Some((taking_value(name)?, value, before)));
    let apart = || {
        let (last, earlier) = before.split_last()?;
        Some((taking_value(last).filter(|flag| !flag.is_require_equals_set())?, partial, earlier))
    };
    let (flag, partial, before) =
        joined.or_else(apart).map_or((None, partial, before), |(flag, a, b)| (Some(flag), a, b));

    let typed = CommandLine { command, words: before };
    let candidates = match flag {
        Some(flag) => typed.values_of(flag),
        None if partial.starts_with('-') => Some(command.get_arguments().flat_map(spellings).collect()),
        None if ["explain", "recover"].contains(&command.get_name()) => typed.ask(stuck_pods),
        None => Some(command.get_subcommands().map(|command| command.get_name().into()).collect()),
    };
    // kubectl's directive: 0 lets the shell offer file names, and 4 does not.
    let directive = if flag.and_then(Arg::get_value_names).is_some_and(|names| names[0] == "FILE") { 0 } else { 4 };
    let offered =
        candidates.into_iter().flatten().filter(|word| word.starts_with(partial) && !word.contains(is_unsafe));
    Some(format!("{}:{directive}\n", offered.map(|word| word + "\n").collect::<String>()))
}

fn spellings(flag: &Arg) -> impl Iterator<Item = String> {
    flag.get_long().map(|long| format!("--{long}")).into_iter().chain(flag.get_short().map(|short| format!("-{short}")))
}

/// The words before the cursor.
struct CommandLine<'a> {
    command: &'a Command,
    words: &'a [String],
}

fn stuck_pods(cluster: Cluster, namespace: Option<&str>) -> Option<Vec<String>> {
    let pods = evidence::terminating(cluster, namespace, &Default::default()).ok()?.items;
    let pods = pods.into_iter().map(|pod| cluster.with_true_deadline(pod));
    Some(pods.filter(|pod| cluster.is_stuck(pod)).map(|pod| pod.name.into()).collect())
}

fn names_of(cluster: Cluster, resource: Resource) -> Option<Vec<String>> {
    let objects = cluster.snapshot.list::<model::Object>(&Query::all(resource, None))?.items;
    Some(objects.iter().map(|object| object.metadata.name.clone()).collect())
}

impl CommandLine<'_> {
    /// The flags that select the cluster or the files. The line is unfinished, so the rest need not parse.
    fn flags(&self) -> Option<(SessionFlags, FileFlags)> {
        let known = FileFlags::augment_args(SessionFlags::augment_args(Command::new("")));
        let (mut words, mut kept) = (self.words.iter(), vec![String::new()]);
        while let Some(word) = words.next() {
            let spells = |flag: &&Arg| {
                spellings(flag).any(|name| {
                    name == word.split('=').next().unwrap_or(word) || name.len() == 2 && word.starts_with(&name)
                })
            };
            let Some(flag) = self.command.get_arguments().find(spells) else { continue };
            let is_apart = flag.get_action().takes_values()
                && !flag.is_require_equals_set()
                && spellings(flag).any(|name| name == *word);
            let value = is_apart.then(|| words.next()).flatten();
            if known.get_arguments().any(|other| other.get_id() == flag.get_id()) {
                kept.extend([word].into_iter().chain(value).cloned());
            }
        }
        let matches = known.try_get_matches_from(kept).ok()?;
        Some((SessionFlags::from_arg_matches(&matches).ok()?, FileFlags::from_arg_matches(&matches).ok()?))
    }

    fn values_of(&self, flag: &Arg) -> Option<BTreeSet<String>> {
        let kubeconfig = || Some(kubeconfigs(self.flags()?.0.kubeconfig()).ok()?.1);
        Some(match flag.get_long()? {
            "context" => kubeconfig()?.contexts.into_iter().map(|entry| entry.name).collect(),
            "cluster" => kubeconfig()?.clusters.into_iter().map(|entry| entry.name).collect(),
            "user" => kubeconfig()?.auth_infos.into_iter().map(|entry| entry.name).collect(),
            "namespace" | "agent-namespace" => self.ask(|cluster, _| names_of(cluster, Resource::NAMESPACES))?,
            "node" => self.ask(|cluster, _| names_of(cluster, Resource::NODES))?,
            _ => flag.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
        })
    }

    /// `None` on any failure: an error has no place among the candidates.
    fn ask(&self, names: fn(Cluster, Option<&str>) -> Option<Vec<String>>) -> Option<BTreeSet<String>> {
        let (flags, files) = self.flags().filter(|(_, files)| !files.reads_standard_input())?;
        let everywhere = self.words.iter().any(|word| word == "-A" || word == "--all-namespaces");
        let read = async {
            let mut session = flags.open_one(&files).await.ok()?;
            session.source.use_protobuf_for(&[Resource::PODS, Resource::NODES]);
            let found = session.read(|cluster| names(cluster, session.scope(everywhere))).await?;
            Some(found.into_iter().filter(|name| is_object_name(name)).collect())
        };
        daemon::runtime().ok()?.block_on(async { tokio::time::timeout(PATIENCE, read).await.ok()? })
    }
}
