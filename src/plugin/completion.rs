//! Completion for `kubectl stuck`. kubectl asks a program named `kubectl_complete-stuck`, which is a link to this one.

/// The answer to kubectl, or `None` if the program was started under its own name.
pub(super) fn for_kubectl(mut root: clap::Command) -> Option<String> {
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    words.first()?.ends_with("kubectl_complete-stuck").then_some(())?;
    root.build();
    let (partial, before) = words[1..].split_last().map_or(("", &[][..]), |(last, before)| (last, before));
    let command = before.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(&root);
    let spellings = |flag: &clap::Arg| {
        flag.get_long()
            .map(|long| format!("--{long}"))
            .into_iter()
            .chain(flag.get_short().map(|short| format!("-{short}")))
    };
    let awaiting_value = command
        .get_arguments()
        .find(|flag| flag.get_action().takes_values() && spellings(flag).any(|name| before.last() == Some(&name)));
    let candidates: Vec<String> = match awaiting_value {
        Some(flag) => flag.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
        None if partial.starts_with('-') => command.get_arguments().flat_map(spellings).collect(),
        None => command.get_subcommands().map(|command| command.get_name().into()).collect(),
    };
    // kubectl's directive: 0 lets the shell offer file names, and 4 does not.
    let directive = if candidates.is_empty() && awaiting_value.is_some() { 0 } else { 4 };
    let lines: String =
        candidates.iter().filter(|word| word.starts_with(partial)).map(|word| format!("{word}\n")).collect();
    Some(format!("{lines}:{directive}\n"))
}
