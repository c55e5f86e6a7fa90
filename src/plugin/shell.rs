//! Quoting for commands that are printed to be pasted.

use crate::text::is_unsafe;

/// One shell word, with no unsafe character on the screen.
pub(crate) fn quote(word: &str) -> String {
    if !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,@+".contains(c))
        && !word.starts_with('=')
    {
        return word.into();
    }
    if !word.contains(is_unsafe) {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    let octal = |c: char| c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect::<String>();
    let escaped: String =
        word.chars().map(|c| if is_unsafe(c) || "'\\%!-".contains(c) { octal(c) } else { c.into() }).collect();
    // printf works in every shell, but a substitution drops final newlines.
    if word.ends_with('\n') { format!("$'{escaped}'") } else { format!("\"$(printf '{escaped}')\"") }
}

pub(crate) fn join(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// A word that makes the shell refuse the command until `variable` is set.
pub(crate) fn required(variable: &str) -> String {
    format!("\"${{{variable}:?}}\"")
}

/// A command as a user wrote it in a flag, split as a shell would split it.
#[derive(Clone, Debug)]
pub(crate) struct Words {
    pub text: String,
    pub words: Vec<String>,
}

pub(crate) fn words(text: &str) -> Result<Words, &'static str> {
    let words =
        shlex::split(text).filter(|words| !words.is_empty()).ok_or("expected a command, with its quotes closed")?;
    let for_a_shell = words.iter().any(|word| ["|", "||", "&&", ";", ">"].contains(&word.as_str()));
    if for_a_shell {
        Err("no shell runs this command: put pipes and sequences in a script")
    } else {
        Ok(Words { text: text.into(), words })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::diagnosis::samples::seeded;

    proptest! {
        #![proptest_config(seeded(40))]

        #[test]
        fn a_real_shell_reads_back_every_word(words in prop::collection::vec("[ -~\n\r\t\u{1b}\u{9b}\u{202e}é]{0,12}", 20)) {
            for shell in ["sh", "bash"] {
                let words: Vec<&String> = words.iter().filter(|word| shell == "bash" || !word.ends_with('\n')).collect();
                let line = format!("printf '%s\\0' {}", join(&words));
                prop_assert!(!line.contains(is_unsafe));
                let output = std::process::Command::new(shell).args(["-c", &line]).output().unwrap().stdout;
                prop_assert_eq!(String::from_utf8(output).unwrap(), words.iter().map(|word| format!("{word}\0")).collect::<String>());
            }
        }
    }
}
